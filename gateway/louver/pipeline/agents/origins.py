"""Which columns each output of a query is made of. An alias or a function hides that from detection."""

from collections.abc import Iterator, Sequence
from typing import Final

from louver.sql.fitting import VisibleColumn
from louver.sql.tree import (
    Aggregate,
    Call,
    Column,
    Cte,
    CteRef,
    Derived,
    Expr,
    Query,
    Select,
    SetOperation,
    Subquery,
    TableFunction,
    Values,
    Visible,
    Window,
    With,
)
from louver.sql.view import View
from louver.sql.walk import children, walk
from louver_connectors.types import NUMBERS

# A length, an age or a comparison is about a value, and holds no part of it.
MEASURES: Final = NUMBERS | {"bool", "interval"}


class Origins:
    def __init__(self, query: Query, view: View) -> None:
        nodes = walk(query)
        self._query, self._view = query, view
        self._ctes = {node.id: node.query for node in nodes if isinstance(node, Cte)}
        self._relations = {
            node.id: node for node in nodes if isinstance(node, Visible | Derived | CteRef | TableFunction)
        }

    def of(self, index: int) -> tuple[list[VisibleColumn], bool]:
        """The columns that this output may hold parts of, and whether it holds just their values."""
        waiting, columns, unchanged = list(_outputs(self._query, index)), [], True
        seen: set[Column] = set()
        for value in waiting:
            if not isinstance(value, Column):
                unchanged = False
                waiting += () if value.type.name in MEASURES else _operands(value)
            elif value not in seen:
                seen.add(value)
                match self._relations.get(value.relation):
                    case Visible(table=table):
                        columns.append(self._view.tables[table].columns[value.index])
                    case Derived(query=query):
                        waiting += _outputs(query, value.index)
                    case CteRef(cte=cte):
                        waiting += _outputs(self._ctes[cte], value.index)
                    case TableFunction(calls=calls):
                        waiting += calls
                    case _:
                        unchanged = False
        return columns, unchanged


def _outputs(query: Query, index: int) -> Iterator[Expr]:
    waiting = [query]
    for part in waiting:
        match part:
            case Select():
                yield part.outputs[index]
            case With():
                waiting.append(part.body)
            case SetOperation():
                waiting += part.left, part.right
            case Values():
                yield from (row[index] for row in part.rows)


def _operands(value: Expr) -> Sequence[Expr]:
    match value:
        case Subquery():
            return list(_outputs(value.query, 0))
        case Aggregate(within_group=True):
            return [key.value for key in value.order]
        case Aggregate() | Window() | Call():
            return value.args
    return [child for child in children(value) if isinstance(child, Expr)]
