"""Decides what runs in the store, and what is finished in the embedded engine.

The store gets each largest part that its dialect can write and that looks inside no token. The
rest reads those parts' rows as `Local` relations, by which time they are masked and filtered.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec.structs import replace

from louver.errors import TOO_BIG, Refusal
from louver.sql.failure import can_fail
from louver.sql.staging import Stage, last_values, split_conditions, split_select
from louver.sql.tree import Column, Derived, Expr, Local, Node, Query, Scan, Select, Subquery, Window
from louver.sql.walk import (
    TRUE,
    columns_of,
    conjuncts,
    find,
    id_of,
    is_closed,
    leaves,
    map_children,
    new_id,
    outer_columns,
    walk,
)

F = TypeVar("F")

# Each part that is offered to the store is written out in full, so a large FROM may be written many times.
MAX_TRIED_NODES = 2_000_000


class Placement(Generic[F]):
    """`fetch` makes a store query of a tree, or gives None.

    `fetches` holds those that `place` used, and `fetched` their trees, by the relations that stand for them.
    """

    def __init__(self, fetch: Callable[[Query], F | None]) -> None:
        self.fetches: dict[str, F] = {}
        self.fetched: dict[int, Query] = {}
        self._fetch = fetch
        self._tried = 0

    def place(self, query: Query) -> Query:
        """An equal query with no `Scan` in it."""
        if not find(query, Scan):
            return query
        if local := self._fetched(new_id(), query):
            return Select(columns_of(local.id, local.types), local)
        return self.place_parts(query)

    def place_parts(self, query: Query) -> Query:
        """The same, for a query that the store cannot run whole."""
        if isinstance(query, Select) and self._runs(Select((TRUE,), query.source)):
            for split in (self._after_limit, self._after_grouping, self._after_joins):
                outer = split(query)
                if (
                    outer
                    and isinstance(inner := outer.source, Derived)
                    and (local := self._fetched(inner.id, inner.query))
                ):
                    return replace(self._below(replace(outer, source=None), query), source=local)
        return map_children(query, lambda child: self._part(child, query))

    def _below(self, node: Select, whole: Query) -> Select:
        return map_children(node, lambda child: self._part(child, whole))

    def _part(self, node: Node, whole: Query) -> Node:
        if isinstance(node, Query):
            return self.place(node)
        if isinstance(node, Derived) and (local := self._fetched(node.id, node.query)):
            return local
        if isinstance(node, Scan):
            # Only a policy's own SQL that the store cannot run leaves a table bare.
            used = {column.index for column in find(whole, Column) if column.relation == node.id}
            columns = (
                Column(c.type, node.id, i) if i in used else TRUE for i, c in enumerate(node.table.columns)
            )
            return self._fetched(node.id, Select(tuple(columns), node)) or node
        return map_children(node, lambda child: self._part(child, whole))

    def _try(self, query: Query) -> F | None:
        self._tried += len(walk(query))
        if self._tried > MAX_TRIED_NODES:
            raise Refusal(TOO_BIG, "the statement is too complex", "Split it into smaller ones.")
        return self._fetch(query) if is_closed(query) else None

    def _runs(self, query: Query) -> bool:
        return self._try(query) is not None

    def _fetched(self, relation: int, query: Query) -> Local | None:
        if not find(query, Scan) or (fetch := self._try(query)) is None:
            return None
        name = f"fetch{len(self.fetches) + 1}"
        self.fetches[name], self.fetched[relation] = fetch, query
        return Local(relation, name, query.types)

    def _inside(self, select: Select) -> Callable[[Expr], bool]:
        """Part of an expression goes to the store only if it cannot fail, as a CASE may be guarding it."""
        whole = set(last_values(select))
        rows = Select((), select.source, group=select.group, grouping_sets=select.grouping_sets)

        def inside(value: Expr) -> bool:
            worth = bool(outer_columns(value)) or any(type(node) in (Window, Scan) for node in walk(value))
            return (
                worth
                and (value in whole or not can_fail(value))
                and self._runs(replace(rows, outputs=(value,)))
            )

        return inside

    def _after_limit(self, select: Select) -> Select | None:
        """Only the outputs are left, which are computed row by row and so keep the store's order."""
        if select.distinct or not (select.limit or select.offset or select.order or select.distinct_on):
            return None
        stage = Stage(select, self._inside(select))
        outputs = tuple(map(stage.after_grouping, select.outputs))
        if any(isinstance(node, Window | Subquery) for output in outputs for node in walk(output)):
            return None
        return Select(outputs, stage.source(select))

    def _after_grouping(self, select: Select) -> Select | None:
        return split_select(select, self._inside(select))

    def _after_joins(self, select: Select) -> Select | None:
        own = {id_of(leaf) for leaf in leaves(select.source)}
        left = {
            part for part in conjuncts(select.where) if not self._runs(Select((TRUE,), select.source, part))
        }
        # Without a condition that joins two tables, the store would send every pair of their rows.
        if any(len({column.relation for column in outer_columns(part)} & own) > 1 for part in left):
            return None
        return split_conditions(select, lambda part: part not in left)[0]
