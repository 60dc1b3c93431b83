"""A query after binding: every name resolved, every expression typed, every conversion spelled out.

The tree is the allow-list. It can say nothing but a read, and a `Call` exists only for a function or
operator that the signature table lists. Nodes are frozen and compare by value.

A relation in FROM has a number, and a `Column` names that number and a position, so the user's
aliases are gone and a reference to an outer query needs nothing special.
"""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from louver.masks.keyed import KeyedMask
from louver_connectors.catalog import StoreTable
from louver_connectors.types import SqlType


class Node(Struct, frozen=True):
    pass


class Expr(Node, frozen=True):
    type: SqlType


class Column(Expr, frozen=True):
    relation: int
    index: int


class Constant(Expr, frozen=True):
    """`text` is PostgreSQL's input form for the type, as the user wrote it; None is NULL."""

    text: str | None


class Parameter(Expr, frozen=True):
    """A value that is known only when the plan runs.

    It is the client's `$key`, the `key`th literal of the statement, an attribute of the user, a fact
    of the session, or the constant `key` itself. With `token`, the value is a token, and the
    parameter stands for its real value, or NULL if it has none.
    """

    origin: Literal["client", "literal", "attribute", "session", "constant"]
    key: int | str
    token: KeyedMask | None = None


class Cast(Expr, frozen=True):
    operand: Expr


class Call(Expr, frozen=True):
    """A function or operator under PostgreSQL's name, its arguments cast to the signature's types.

    Syntax that is no function in PostgreSQL has these names:

    - `and`, `or` (any number of arguments), `not`, `is null`, `is not null`, `is true`, `is false`,
      `is distinct from`;
    - `in` (the value, then the list); an operator followed by ` any` or ` all` (a value, an array);
    - `case` (condition, result, ..., and always the ELSE); `coalesce`, `nullif`, `greatest`, `least`;
    - `row` (field names are in the type); `field` (a record, a constant position from 0);
    - `array` (elements); `[]` (array, subscripts); `[:]` (array, low, high); `grouping`;
    - `collate` (text, a constant name); `current_date`, `localtimestamp` and their kin.

    BETWEEN is two comparisons. LIKE and ILIKE are `~~` and `~~*`, with backslash as the escape.
    EXTRACT is `extract` and AT TIME ZONE is `timezone`, each with the unit or zone first.
    """

    name: str
    args: tuple[Expr, ...]


class Keyed(Expr, frozen=True):
    """A keyed mask on a value from the store. No store ever runs one."""

    operand: Expr
    mask: KeyedMask


class SortKey(Node, frozen=True):
    value: Expr
    descending: bool = False
    nulls_first: bool = False


class Aggregate(Expr, frozen=True):
    """`count(*)` has no arguments. With `within_group`, `order` holds what is aggregated."""

    name: str
    args: tuple[Expr, ...]
    distinct: bool = False
    filter: Expr | None = None
    order: tuple[SortKey, ...] = ()
    within_group: bool = False


class Bound(Node, frozen=True):
    """One end of a window frame. An `offset` of None is UNBOUNDED."""

    side: Literal["preceding", "current row", "following"]
    offset: Expr | None = None


class Frame(Node, frozen=True):
    unit: Literal["rows", "range", "groups"]
    start: Bound
    end: Bound
    exclude: Literal["current row", "group", "ties"] | None = None


class Window(Expr, frozen=True):
    """An aggregate or a window function, OVER a window."""

    name: str
    args: tuple[Expr, ...]
    filter: Expr | None = None
    partition: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    frame: Frame | None = None


class Subquery(Expr, frozen=True):
    """`operands` and `operator` belong to `any` and `all`; IN is `=` with `any`."""

    kind: Literal["scalar", "exists", "array", "any", "all"]
    query: Query
    operands: tuple[Expr, ...] = ()
    operator: str = "="


class Relation(Node, frozen=True):
    """Something in FROM."""


class Visible(Relation, frozen=True):
    """A table as the role sees it, by its key in the view.

    After its masked columns come the real values of the store's columns that `real` names. No SQL
    can ask for those; statistics use them to track people.
    """

    id: int
    table: tuple[str, str]
    real: tuple[str, ...] = ()


class Scan(Relation, frozen=True):
    """A table of the store, unmasked. The order of its rows may not come from an index in `avoid`.

    `unordered` says that it may follow a protected value all the same, so that the planner must hide it.
    """

    id: int
    table: StoreTable
    avoid: tuple[str, ...] = ()
    unordered: bool = False


class Local(Relation, frozen=True):
    """Rows that the gateway holds, as a table of the embedded engine with columns `c0`, `c1`, ..."""

    id: int
    name: str
    types: tuple[SqlType, ...]


class Derived(Relation, frozen=True):
    """A subquery. Nothing outside a `barrier` may be evaluated on a row that the subquery drops."""

    id: int
    query: Query
    lateral: bool = False
    barrier: bool = False


class CteRef(Relation, frozen=True):
    id: int
    cte: int
    types: tuple[SqlType, ...]


class TableFunction(Relation, frozen=True):
    """Calls that return sets, read side by side; always lateral.

    A call whose type is a record gives a column for each field, and `ordinality` adds a last one.
    """

    id: int
    calls: tuple[Call, ...]
    ordinality: bool = False


class Join(Relation, frozen=True):
    """An inner join with no condition is a cross join."""

    kind: Literal["inner", "left", "right", "full"]
    left: Relation
    right: Relation
    on: Expr | None = None


class Query(Node, frozen=True):
    @property
    def types(self) -> tuple[SqlType, ...]:
        raise NotImplementedError


class Select(Query, frozen=True):
    """`group` is None where nothing is aggregated, and empty where all rows are one group.

    `grouping_sets` holds positions in `group`. Expressions after the grouping repeat the group's
    keys by value; they never name an output.
    """

    outputs: tuple[Expr, ...]
    source: Relation | None = None
    where: Expr | None = None
    group: tuple[Expr, ...] | None = None
    grouping_sets: tuple[tuple[int, ...], ...] | None = None
    having: Expr | None = None
    distinct: bool = False
    distinct_on: tuple[Expr, ...] = ()
    order: tuple[SortKey, ...] = ()
    limit: Expr | None = None
    offset: Expr | None = None
    with_ties: bool = False

    @property
    def types(self) -> tuple[SqlType, ...]:
        return tuple(output.type for output in self.outputs)


class SetOperation(Query, frozen=True):
    """Both sides already have the types in `columns`. ORDER BY and LIMIT go in a `Select` around it."""

    operator: Literal["union", "intersect", "except"]
    all: bool
    left: Query
    right: Query
    columns: tuple[SqlType, ...]

    @property
    def types(self) -> tuple[SqlType, ...]:
        return self.columns


class Values(Query, frozen=True):
    rows: tuple[tuple[Expr, ...], ...]
    columns: tuple[SqlType, ...]

    @property
    def types(self) -> tuple[SqlType, ...]:
        return self.columns


class Cte(Node, frozen=True):
    id: int
    query: Query
    recursive: bool = False
    materialized: bool = False


class With(Query, frozen=True):
    ctes: tuple[Cte, ...]
    body: Query

    @property
    def types(self) -> tuple[SqlType, ...]:
        return self.body.types
