"""Sorts each part of a query by what its rows are about.

- `public` rows are about nobody.
- Each `personal` row comes from the rows of one person.
- `tied` rows come from the rows of the person whom an enclosing query is at.
- `noisy` rows are aggregates across people, or are computed from those.

A column's links name what it identifies: the person, or a key that leads to one. Links only decide
what is allowed and what is said. The person is tracked by real identifiers whatever they say.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

from louver.sql.fitting import VisibleTable
from louver.sql.tree import (
    Call,
    Cast,
    Column,
    Derived,
    Expr,
    Join,
    Node,
    Query,
    Relation,
    Select,
    SetOperation,
    Subquery,
    Visible,
)
from louver.sql.view import View
from louver.sql.walk import conjuncts, id_of, leaves, outer_columns, walk
from louver.statistics.rows.people import PERSON, links_of
from louver.statistics.terms import T, refuse

Kind = Literal["public", "personal", "tied", "noisy"]
Links = frozenset[str]
NO_LINKS: Final[Links] = frozenset()


class Shape(NamedTuple):
    """With `releases`, this very query aggregates across people. `tie` is a relation of an enclosing one."""

    kind: Kind
    links: tuple[Links, ...] = ()
    releases: bool = False
    tie: int | None = None


class Shapes:
    """A query must be asked about before those inside it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._queries: dict[int, tuple[Query, Shape]] = {}
        self._relations: dict[int, Shape] = {}

    def of(self, query: Query) -> Shape:
        if id(query) not in self._queries:
            self._queries[id(query)] = query, self._shape(query)
        return self._queries[id(query)][1]

    def links(self, value: Expr) -> Links:
        while isinstance(value, Cast) and value.type.size is None and _keeps_values(value):
            value = value.operand
        shape = self._relations.get(value.relation) if isinstance(value, Column) else None
        return (
            shape.links[value.index]
            if isinstance(value, Column) and shape and shape.kind == "personal"
            else NO_LINKS
        )

    def is_person(self, value: Expr) -> bool:
        return PERSON in self.links(value)

    def linked(self, conditions: Iterable[Expr]) -> list[tuple[int, int]]:
        """The pairs of relations whose rows these conditions already hold to one person."""
        equal = (part.args for part in conditions if isinstance(part, Call) and part.name == "=")
        return [(relation_of(a), relation_of(b)) for a, b in equal if self.links(a) & self.links(b)]

    def is_one_persons(self, select: Select, relations: Sequence[int]) -> bool:
        """Whether `select`, as written, pairs rows of these relations only if they are one person's."""
        pairs = self.linked(part for condition in _conditions(select) for part in conjuncts(condition))
        return len(merged([*map(set, pairs), *({relation} for relation in relations)])) <= 1

    def is_personal(self, node: Node) -> bool:
        """Whether an expression or a FROM clause reads people's rows."""
        used = [column.relation for column in outer_columns(node)]
        used += map(id_of, leaves(node)) if isinstance(node, Relation) else ()
        return any(self._relations.get(own, Shape("public")).kind == "personal" for own in used)

    def _shape(self, query: Query) -> Shape:
        if isinstance(query, SetOperation):
            left, right = self.of(query.left), self.of(query.right)
            if left.kind == right.kind == "personal":
                return Shape("personal", tuple(a & b for a, b in zip(left.links, right.links, strict=True)))
            if "personal" in (left.kind, right.kind):
                raise refuse(
                    f"{query.operator.upper()} cannot combine people's rows with rows that are about nobody",
                    "Aggregate the people's rows first.",
                )
            return Shape(_joint({left.kind, right.kind}))
        own = (
            {id_of(leaf): self._relation(leaf).kind for leaf in leaves(query.source)}
            if isinstance(query, Select)
            else {}
        )
        if not isinstance(query, Select) or "personal" not in own.values():
            inner = {
                self.of(node.query).kind for node in walk(query, subqueries=False) if type(node) is Subquery
            }
            if "personal" in inner:
                raise refuse(
                    "a subquery on people's rows cannot decide rows that are not that person's own",
                    "Aggregate in the subquery, or join the tables and aggregate the result.",
                )
            return Shape(_joint({*own.values(), *inner}))
        for pair in self.linked([*conjuncts(query.where), *inner_conditions(query.source)]):
            if len(outer := [relation for relation in pair if relation not in own]) == 1:
                return Shape("tied", tie=outer[0])
        keys = query.group if query.group is not None else query.outputs if query.distinct else None
        if keys is not None and not any(map(self.links, keys)):
            return Shape("noisy", releases=True)
        return Shape("personal", tuple(map(self.links, query.outputs)))

    def _relation(self, relation: Relation) -> Shape:
        shape = Shape("public")
        if isinstance(relation, Derived):
            shape = self.of(relation.query)
        elif isinstance(relation, Visible) and (table := self._view.tables[relation.table]).private:
            shape = Shape("personal", self._columns(table))
        self._relations[id_of(relation)] = shape
        return shape

    def _columns(self, table: VisibleTable) -> tuple[Links, ...]:
        links = links_of(table, self._view)
        distinct = (c.clear or bool(c.keyed and c.keyed.keeps_equality) for c in table.columns)
        return tuple(
            links.get(c.stored.name, NO_LINKS) if kept else NO_LINKS
            for c, kept in zip(table.columns, distinct, strict=True)
        )


def merged(sets: Iterable[set[T]]) -> list[set[T]]:
    """Unites those that overlap."""
    united: list[set[T]] = []
    for one in sets:
        touching = [other for other in united if other & one]
        united = [other for other in united if not other & one] + [one.union(*touching)]
    return united


def products(select: Select) -> int:
    """How many of its relations no equality joins to the others, or to the outer row that it is about."""
    many = {id_of(leaf) for leaf in leaves(select.source) if not _is_per_row(leaf)}
    outer = {0} if outer_columns(select) else set()
    tests = (node for condition in _conditions(select) for node in walk(condition, subqueries=False))
    equal = (test for test in tests if isinstance(test, Call) and test.name in ("=", "is distinct from"))
    pairs = (
        {column.relation if column.relation in many else 0 for column in outer_columns(test)}
        for test in equal
    )
    return max(
        len([team for team in merged([*pairs, outer, *({own} for own in many)]) if team & (many | outer)])
        - 1,
        0,
    )


def _is_per_row(relation: Relation) -> bool:
    """Whether it has one row, or is made for each row before it and checked there."""
    if not isinstance(relation, Derived) or not isinstance(query := relation.query, Select):
        return False
    return query.group == () or query.source is None or bool(outer_columns(query))


def _conditions(select: Select) -> list[Expr]:
    joins = (node.on for node in walk(select, subqueries=False) if type(node) is Join)
    return [condition for condition in (select.where, *joins) if condition]


def _joint(kinds: set[Kind]) -> Kind:
    return "tied" if "tied" in kinds else "noisy" if "noisy" in kinds else "public"


def _keeps_values(cast: Cast) -> bool:
    source, target = cast.operand.type, cast.type
    return target.category == "S" or (source.name.startswith("int") and target.category == "N")


def relation_of(column: Expr) -> int:
    return next(node.relation for node in walk(column) if type(node) is Column)


def inner_conditions(source: Relation | None) -> list[Expr]:
    """The conditions of joins that every row of `source` passes."""
    if not isinstance(source, Join) or source.kind == "full":
        return []
    sides = {"inner": (source.left, source.right), "left": (source.left,), "right": (source.right,)}[
        source.kind
    ]
    own = conjuncts(source.on) if source.kind == "inner" else []
    return own + [part for side in sides for part in inner_conditions(side)]
