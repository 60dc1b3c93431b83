"""A query that `tracking` has rewritten, and the ways to list, combine and read such queries.

Where rows are people's, the person goes with each row and takes part in every match.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from louver.sql.tree import (
    Aggregate,
    Column,
    Expr,
    Query,
    Select,
    SetOperation,
    Subquery,
    Values,
)
from louver.sql.walk import TRUE, conjoin
from louver.statistics.expressions.arithmetic import Safe, either
from louver.statistics.expressions.totality import alike, comparable
from louver.statistics.expressions.within import fold_rows, interchangeable
from louver.statistics.rows.knowledge import Known
from louver.statistics.terms import cases, holds, subquery, whole
from louver_connectors.store import DialectName
from louver_connectors.types import BOOL, INT8


class Table(NamedTuple):
    """If it is `personal`, the person is one more column of `query`.

    A column with no meaning has what is known of it instead.
    """

    query: Query
    values: Sequence[Safe]
    meanings: Sequence[Expr | Known]
    personal: bool = False
    single: bool = False
    conditions: tuple[Expr, ...] = ()


def through(value: Safe, relation: int, index: int) -> Safe:
    """`value` as a column of the subquery that gives it."""
    return replace(value, expr=Column(value.expr.type, relation, index))


def listed(cells: Sequence[Sequence[Safe]]) -> Table:
    """VALUES."""
    columns = [alike(column) for column in zip(*cells, strict=True)]
    rows = tuple(zip(*([cell.expr for cell in column] for column in columns), strict=True))
    values = [either(column[0].expr, column) for column in columns]
    return Table(Values(rows, tuple(v.expr.type for v in values)), values, [Known()] * len(values))


def only_appends(node: SetOperation) -> bool:
    return node.all and node.operator == "union"


def combined(node: SetOperation, tables: Sequence[Table], known_of: Callable[[Expr | Known], Known]) -> Table:
    """`node` over these two tables."""
    sides = [subquery(table.query) for table in tables]
    lateral = [
        [through(v, side.id, i) for i, v in enumerate(t.values)]
        for t, (side, _) in zip(tables, sides, strict=True)
    ]
    pairs = [alike(pair) for pair in zip(*lateral, strict=True)]
    for pair in () if only_appends(node) else pairs:
        interchangeable(pair[0].expr)
    left, right = (
        Select((*(pair[position].expr for pair in pairs), *columns[len(pairs) :]), side)
        for position, (side, columns) in enumerate(sides)
    )
    meanings = []
    for both in zip(tables[0].meanings, tables[1].meanings, strict=True):
        one, other = map(known_of, both)
        texts = one.values and other.values and tuple(dict.fromkeys(one.values + other.values))
        meanings.append(
            Known(one.name, texts, closed=one.closed and other.closed, keyed=one.keyed or other.keyed)
        )
    values = [either(pair[0].expr, pair) for pair in pairs]
    return Table(
        SetOperation(node.operator, node.all, left, right, left.types),
        values,
        meanings,
        tables[0].personal,
    )


def only_value(table: Table, dialect: DialectName) -> Safe:
    """A scalar subquery, which is NULL where PostgreSQL would fail for having several rows."""
    inner, (column, *_) = subquery(table.query)
    value = through(table.values[0], inner.id, 0)
    least = fold_rows(Aggregate(column.type, "min", (column,)), lambda _: value, dialect)
    alone = cases((holds("=", Aggregate(INT8, "count", ()), whole(1)), least.expr))
    return replace(least, expr=Subquery(alone.type, "scalar", Select((alone,), inner, group=())))


def compared(node: Subquery, operands: Sequence[Safe], table: Table, person: Expr | None, vast: bool) -> Safe:
    """ANY or ALL over `table`. If that is personal, it is IN or NOT IN, among the rows of `person`."""
    inner, columns = subquery(table.query)
    values = [through(value, inner.id, index) for index, value in enumerate(table.values)]
    pairs = [comparable(pair, vast) for pair in zip(operands, values, strict=True)]
    if person is None:
        choices = Select(tuple(pair[1] for pair in pairs), inner)
        return Safe(replace(node, query=choices, operands=tuple(pair[0] for pair in pairs)))
    same = [holds("=", *pair) for pair in (*pairs, (columns[-1], person))]
    found = Subquery(BOOL, "exists", Select((TRUE,), inner, conjoin(same)))
    return Safe(found if node.kind == "any" else holds("not", found))
