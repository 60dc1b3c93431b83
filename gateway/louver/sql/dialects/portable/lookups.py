"""Lets indexes serve conditions on columns that are read through a conversion.

A conversion, such as to an exact collation, hides a column from its index. So beside a condition goes
a `Hint` on the column as stored. It follows from the condition, so it changes no result.
"""

from collections.abc import Callable

from msgspec.structs import replace

from louver.sql.dialects.portable.lowering import COMPARISONS
from louver.sql.dialects.portable.shapes import contains
from louver.sql.tree import (
    Call,
    Cast,
    Column,
    Constant,
    Derived,
    Expr,
    Join,
    Node,
    Parameter,
    Query,
    Scan,
    Select,
    Subquery,
    Window,
)
from louver.sql.walk import TRUE, conjoin, conjuncts, rewrite, walk
from louver_connectors.catalog import StoreColumn
from louver_connectors.types import BOOL

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "="}
_WIDENINGS = frozenset({("varchar", "text"), ("text", "varchar"), ("date", "timestamp")})


class Stored(Expr, frozen=True):
    """A table's column before any conversion."""

    operand: Column
    column: StoreColumn


class Hint(Expr, frozen=True):
    """`stored operator others`, where `operator` is a comparison or `in`. It may be written as true."""

    operator: str
    stored: Stored
    others: tuple[Expr, ...]


def _unwidened(value: Expr) -> Expr:
    while isinstance(value, Cast) and (value.operand.type.name, value.type.name) in _WIDENINGS:
        value = value.operand
    return value


class Lookups:
    """What is known of one statement's columns. `converted` picks those that need hints."""

    def __init__(self, query: Query, converted: Callable[[StoreColumn], bool]) -> None:
        self._converted = converted
        self._origins: dict[tuple[int, int], tuple[int, StoreColumn]] = {}
        self._stored: dict[tuple[int, int], Stored] = {}
        self._pinned: set[tuple[int, str | None]] = set()
        self._bounded: set[tuple[int, str | None]] = set()
        self._indexed: set[tuple[int, str | None]] = set()
        self._pads_with_nulls = False
        for node in walk(query):
            if isinstance(node, Scan):
                usable = (i for i in node.table.indexes if node.unordered or i.name not in node.avoid)
                self._indexed.update((node.id, index.columns[0]) for index in usable)
                for position, column in enumerate(node.table.columns):
                    self._origins[node.id, position] = node.id, column
                    if converted(column):
                        operand = Column(column.type, node.id, position)
                        self._stored[node.id, position] = Stored(column.type, operand, column)
            self._pads_with_nulls |= isinstance(node, Join) and node.kind != "inner"
        for node in walk(query):
            if isinstance(node, Select):
                self._note_pins(node.where)
        self.query = rewrite(query, self._visit)

    def never_null(self, value: Expr) -> bool:
        origin = self._origin(value)
        return bool(origin and not origin[1].nullable and not self._pads_with_nulls)

    def looks_up(self, scan: Scan, column: str | None) -> bool:
        """Whether a condition holds the column to one value, or to a list of them."""
        return (scan.id, column) in self._pinned

    def bounds(self, scan: Scan, column: str | None) -> bool:
        """Whether a condition holds the column to a range."""
        return (scan.id, column) in self._bounded

    def _origin(self, value: Expr) -> tuple[int, StoreColumn] | None:
        value = _unwidened(value)
        return self._origins.get((value.relation, value.index)) if isinstance(value, Column) else None

    def as_stored(self, value: Expr) -> Stored | None:
        value = _unwidened(value)
        return self._stored.get((value.relation, value.index)) if isinstance(value, Column) else None

    def _visit(self, node: Node) -> Node:
        match node:
            case Derived(query=Select() as select) if not node.barrier and _passes_rows_on(select):
                return replace(node, query=self._expose(node.id, select))
            case Select(where=Expr() as where):
                return replace(node, where=self._hinted(where))
            case Join(on=Expr() as on):
                return replace(node, on=self._hinted(on))
        return node

    def _expose(self, relation: int, select: Select) -> Select:
        """Adds the stored form of each converted column to a subquery that the engine will merge."""
        outputs = list(select.outputs)
        for position, value in enumerate(select.outputs):
            if origin := self._origin(value):
                self._origins[relation, position] = origin
            if stored := self.as_stored(value):
                self._stored[relation, position] = replace(
                    stored, operand=Column(stored.type, relation, len(outputs))
                )
                outputs.append(stored)
        return replace(select, outputs=tuple(outputs))

    def _note_pins(self, where: Expr | None) -> None:
        for condition in conjuncts(where):
            if isinstance(condition, Call) and condition.name in (*_MIRRORED, "in"):
                noted = self._pinned if condition.name in ("=", "in") else self._bounded
                for one, other in (condition.args[:2], condition.args[1::-1]):
                    if (origin := self._origin(one)) and isinstance(_unwidened(other), Constant | Parameter):
                        noted.add((origin[0], origin[1].name))

    def _hinted(self, condition: Expr) -> Expr:
        """Only below AND and OR, where a condition that is NULL may as well be false."""
        if isinstance(condition, Subquery):
            return self._probing(condition)
        if not isinstance(condition, Call):
            return condition
        name, args = condition.name, condition.args
        if name in ("and", "or"):
            return replace(condition, args=tuple(map(self._hinted, args)))
        if (name not in COMPARISONS and name != "in") or name == "<>" or contains(args, Subquery):
            return condition
        readings = [(name, args)] + ([] if name == "in" else [(_MIRRORED[name], args[::-1])])
        hints = []
        for operator, (value, *others) in readings:
            if stored := self.as_stored(value):
                twin = self.as_stored(others[0]) if len(others) == 1 else None
                alike = twin and twin.column.native.split()[-1:] == stored.column.native.split()[-1:]
                hints.append(Hint(BOOL, operator, stored, (twin,) if twin and alike else tuple(others)))
        return Call(BOOL, "and", (*hints, condition)) if hints else condition

    def _probing(self, node: Subquery) -> Expr:
        """For rows that are looked up, IN becomes EXISTS, which probes an index and reads no whole table."""
        query = node.query
        if (node.kind, node.operator, len(node.operands)) != ("any", "=", 1) or not isinstance(query, Select):
            return node
        other = self._origin(query.outputs[0])
        if (
            not (other and self._origin(node.operands[0]) and _passes_rows_on(query))
            or (other[0], other[1].name) not in self._indexed
        ):
            return node
        inside = {part.id for part in walk(query) if isinstance(part, Scan)}
        if all(scan in inside for scan, _ in self._pinned & self._indexed):
            return node
        match = self._hinted(Call(BOOL, "=", (query.outputs[0], node.operands[0])))
        where = conjoin([*conjuncts(query.where), match])
        return Subquery(BOOL, "exists", replace(query, outputs=(TRUE,), where=where))


def _passes_rows_on(select: Select) -> bool:
    merges = select.group is not None or select.distinct or select.limit or select.offset
    return not merges and not contains(select.outputs, Window)
