"""What is known of each column under an aggregate: its rewritten value, its meaning, and public facts.

A meaning is an expression as the user wrote it, but over the columns in `known`, with the subqueries
between them seen through.
"""

from typing import Final

from msgspec.structs import replace

from louver.sql.fitting import VisibleColumn
from louver.sql.tree import Aggregate, Call, Cast, Column, Constant, Expr, Scan, Subquery, Window
from louver.sql.walk import outer_columns, substitute, walk
from louver.statistics.expressions.arithmetic import LARGEST, Safe, unknown
from louver.statistics.expressions.casts import unpadded
from louver.statistics.rows.knowledge import Known, known_of
from louver.statistics.rows.padding import is_null
from louver_connectors.store import DialectName
from louver_connectors.types import NUMBERS, TEXT

_LARGEST_MEANING: Final = 300
_LONGEST_NAME: Final = 80


class Columns:
    """`vast` says that the store's numerics have no limit."""

    def __init__(self, dialect: DialectName, timezone: str) -> None:
        self.dialect, self.vast, self._timezone = dialect, dialect == "postgres", timezone
        self.known: dict[Column, Known] = {}
        self.never_null: set[Expr] = set()
        self.padded: set[int] = set()
        self._values: dict[tuple[int, int], Safe] = {}
        self._meanings: dict[tuple[int, int], Expr] = {}

    def meaning(self, node: Expr) -> Expr | None:
        if any(isinstance(part, Aggregate | Window | Subquery) for part in walk(node, subqueries=False)):
            return None
        meant = substitute(
            node, lambda n: self._meanings.get((n.relation, n.index)) if type(n) is Column else None
        )
        return meant if sum(1 for _ in walk(meant)) <= _LARGEST_MEANING else None

    def describe(self, node: Expr) -> str:
        """Roughly as written, but for aliases, which a replay may change."""
        match node:
            case Column():
                meant = self._meanings.get((node.relation, node.index))
                return self.describe(meant) if meant else self.known[node].name or "..."
            case Constant():
                return node.text or "NULL"
            case Cast():
                return self.describe(node.operand)
            case Call(name="+" | "-" | "*" | "/" | "%" | "^", args=(_, _)):
                parts = (f"({part})" if " " in part else part for part in map(self.describe, node.args))
                return f" {node.name} ".join(parts)[:_LONGEST_NAME]
            case Call() | Aggregate() | Window():
                inner = self.describe(node.args[0]) if len(node.args) == 1 else "..." if node.args else "*"
                return f"{node.name}({inner})"
        return "..."

    def is_keyed(self, node: Expr) -> bool:
        meant = self.meaning(node)
        return meant is None or any(self.known[part].keyed for part in walk(meant) if type(part) is Column)

    def _scan(self, node: Scan) -> None:
        for index, column in enumerate(node.table.columns):
            self._values[node.id, index] = unknown(Column(column.type, node.id, index), self.vast)
            self.known[Column(column.type, node.id, index)] = Known()

    def _leaf(self, node: Column, value: Safe, column: VisibleColumn) -> None:
        self.known[node] = known = known_of(column, self._timezone)
        if known.between and node.type.name in NUMBERS:
            low, high = (min(max(round(float(end), 30), -LARGEST), LARGEST) for end in known.between)
            value = replace(value, between=(low, high))
        if node.type.name == "bpchar" and node.type.size is None and not column.keyed:
            value = Safe(unpadded(node))
        if (column.stored.loose or column.collation_may_fail) and self.vast and not column.keyed:
            # A collation of its own can fail once a row is met, or let one person choose a group's spelling.
            value = Safe(Call(value.expr.type, "collate", (value.expr, Constant(TEXT, "C"))))
        if column.clear and not column.stored.nullable:
            self.never_null.add(node)
        self._values[node.relation, node.index] = value

    def _pad(self, relations: set[int]) -> None:
        """Notes that an outer join can make all the columns of these relations NULL."""
        self.padded |= relations
        self.never_null.clear()
        for place, meant in list(self._meanings.items()):
            inner = frozenset(column.relation for column in outer_columns(meant))
            if place[0] in relations and not is_null(meant, inner):
                known = replace(self.as_known(meant), name=self.describe(meant))
                self.known[Column(self._meanings.pop(place).type, *place)] = known

    def as_known(self, meant: Expr | Known) -> Known:
        if isinstance(meant, Constant):
            return Known(values=(meant.text,), closed=True)
        if isinstance(meant, Expr):
            return self.known[meant] if isinstance(meant, Column) else Known(keyed=self.is_keyed(meant))
        return meant
