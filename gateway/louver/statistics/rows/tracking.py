"""Rewrites the FROM and WHERE under an aggregate so that each row has one person, and nothing can fail.

The invariant: the rows of one person are a function of that person's rows in the store, of public
tables, and of values already released. So two personal relations meet only on equal people; grouping,
DISTINCT and windows are also by person; and whatever would let one person's rows move another's is
refused. Ties in any order are broken by value, since an engine's own order may follow other people.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.sql.failure import can_fail
from louver.sql.tree import (
    Aggregate,
    Call,
    Column,
    Derived,
    Expr,
    Join,
    Keyed,
    Query,
    Relation,
    Scan,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    Values,
    Visible,
    Window,
)
from louver.sql.view import View
from louver.sql.walk import TRUE, conjoin, conjuncts, id_of, leaves, outer_columns, text_of
from louver.statistics.expanding import over_seconds, renumber
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.totality import make_total
from louver.statistics.expressions.within import fold_rows, interchangeable, needs_total_order
from louver.statistics.rows.columns import Columns
from louver.statistics.rows.knowledge import Known
from louver.statistics.rows.parents import joined_to_parents, same_person
from louver.statistics.rows.people import People, is_unique, stored_name, way_of
from louver.statistics.rows.shapes import Shapes, inner_conditions, products, relation_of
from louver.statistics.rows.tables import Table, combined, compared, listed, only_appends, only_value, through
from louver.statistics.terms import holds, refuse, unsupported
from louver_connectors.types import FLOAT8
from louver_policies.model import Person

SAME_PERSON: Final = (
    "A join of people's rows pairs only rows of the same person, which may change its result."
)


class Source(NamedTuple):
    """`single` says that no person has two rows. Every row passes `conditions`, which are meanings."""

    relation: Relation | None
    person: Expr | None = None
    single: bool = False
    conditions: tuple[Expr, ...] = ()


class Tracker(Columns):
    """`public` holds the rewritten relations that are about nobody.

    `released` gives the values of the one row of a noisy query.
    """

    def __init__(
        self, view: View, timezone: str, shapes: Shapes, released: Callable[[Query], Sequence[Safe]]
    ) -> None:
        super().__init__(view.dialect, timezone)
        self.public: dict[int, Relation] = {}
        self._united = False
        self._products = 0
        self.notices: list[str] = []
        self._view, self._shapes, self._released = view, shapes, released
        self._people = People(view)
        self._persons: dict[int, Expr] = {}
        self._children: dict[int, bool] = {}
        self._subqueries: dict[int, tuple[Subquery, Safe]] = {}

    def rows(self, select: Select) -> tuple[Source, Expr | None]:
        """The FROM and the WHERE of `select`."""
        conditions = [*conjuncts(select.where), *inner_conditions(select.source)]
        children = joined_to_parents(select.source, conditions, self._view) if select.source else {}
        self._children |= children
        source = self._relation(select.source) if select.source else Source(None)
        owned: list[Expr] = []
        if children:
            assert source.person
            traced = (self._persons[child] for child, enforced in children.items() if not enforced)
            owned = [same_person(person, source.person) for person in traced]
            self._persons |= dict.fromkeys(children, source.person)
        self._check_pairs(select)
        meanings = tuple(filter(None, map(self.meaning, conditions)))
        where = conjoin([*(self.value(part).expr for part in conjuncts(select.where)), *owned])
        return source._replace(conditions=source.conditions + meanings), where

    def value(self, node: Expr, window: Callable[[Window], Safe] | None = None, clamps: bool = True) -> Safe:
        def special(part: Expr) -> Safe | None:
            match part:
                case Column():
                    return self._values[part.relation, part.index]
                case Subquery():
                    if id(part) not in self._subqueries:
                        self._subqueries[id(part)] = part, self._subquery(part)
                    return self._subqueries[id(part)][1]
                case Aggregate(args=(arg,)) if part.type.name == "interval" and self._is_difference(arg):
                    return self.value(over_seconds(part))
                case Aggregate():
                    return fold_rows(part, self.value, self.dialect)
                case Window() if window:
                    return window(part)
                case Keyed():
                    return Safe(replace(part, operand=self.value(part.operand).expr))
            return None

        return make_total(node, special, self.vast, clamps)

    def _is_difference(self, interval: Expr) -> bool:
        """Whether it lies between two timestamps, so that its seconds say all about it."""
        meant = self.meaning(interval)
        return isinstance(meant, Call) and meant.name == "-" and meant.args[0].type.category == "D"

    def _check_pairs(self, select: Select) -> None:
        personal = [id_of(leaf) for leaf in leaves(select.source) if id_of(leaf) in self._persons]
        if not self._shapes.is_one_persons(select, personal):
            self.notices.append(SAME_PERSON)
        self._products += products(select)
        if self._products > 1:
            raise refuse(
                "statistics allow only one join or subquery with no equality",
                "Its run time could tell of one person. Join the tables on equal columns.",
            )

    # FROM

    def _relation(self, node: Relation) -> Source:
        match node:
            case Join():
                return self._join(node)
            case Visible() if node.id in self._children:
                source = self._visible(node)
                self._persons |= {node.id: source.person} if source.person else {}
                return Source(source.relation)
            case Visible():
                source = self._visible(node)
            case Derived():
                source = self._derived(node)
            case Scan():
                self._scan(node)
                return Source(node)
            case _:
                raise unsupported(
                    "a set-returning function or a system table", "List the values with VALUES."
                )
        assert source.relation
        if source.person:
            self._persons[node.id] = source.person
        elif isinstance(node, Visible) or (
            self._shapes.of(node.query).kind == "public" and not outer_columns(node)
        ):
            self.public[node.id] = source.relation
        return source

    def _visible(self, node: Visible) -> Source:
        table = self._view.tables[node.table]
        traced = table.private and not self._children.get(node.id)
        way = way_of(table.grant.rule, self._view) if traced else None
        real: tuple[str, ...] = (stored_name(table.store, way.column, self._view),) if way else ()
        starts = [start for name in real if (start := self._view.stored.column(table.scan, name))]
        relation: Relation = replace(node, real=real)
        values = [
            unknown(Column(column.type, node.id, i), self.vast) for i, column in enumerate(table.columns)
        ]
        if any(column.may_fail for column in table.columns) or (table.filter and can_fail(table.filter)):
            # The policy's own SQL must not fail on one person either.
            self._scan(table.scan)
            guarded = {i: self.value(c.value) for i, c in enumerate(table.columns) if c.may_fail}
            outputs = (guarded[i].expr if i in guarded else c.value for i, c in enumerate(table.columns))
            where = table.filter and self.value(table.filter).expr
            relation = Derived(node.id, renumber(Select((*outputs, *starts), table.scan, where)))
            for index, value in guarded.items():
                values[index] = through(value, node.id, index)
        for index, (column, value) in enumerate(zip(table.columns, values, strict=True)):
            self._leaf(Column(column.type, node.id, index), value, column)
        if not traced:
            return Source(relation)
        assert way
        owned = self._people.own(relation, Column(starts[0].type, node.id, len(values)), way)
        return Source(
            *owned,
            single=isinstance(way, Person) and is_unique(table.store, *real) and owned.person.type != FLOAT8,
        )

    def _derived(self, node: Derived) -> Source:
        shape = self._shapes.of(node.query)
        if shape.kind == "noisy":
            if not (isinstance(node.query, Select) and node.query.group == () and not node.query.having):
                raise refuse(
                    "a table of aggregates across people cannot be joined back to people's rows",
                    "Ask for them first and write them into this query, or use one with no GROUP BY.",
                )
            values = self._released(node.query)
            table = Table(Select(tuple(value.expr for value in values)), values, [Known()] * len(values))
        else:
            table = self._query(node.query)
        for index, (type, value, meant) in enumerate(
            zip(node.query.types, table.values, table.meanings, strict=True)
        ):
            self._values[node.id, index] = through(value, node.id, index)
            if isinstance(meant, Known):
                self.known[Column(type, node.id, index)] = meant
            elif table.personal:
                self._meanings[node.id, index] = meant
            else:
                self.known[Column(type, node.id, index)] = Known(keyed=self.is_keyed(meant))
        relation = replace(node, query=table.query)
        if not table.personal:
            return Source(relation)
        person = Column(table.query.types[-1], node.id, len(table.values))
        return Source(relation, person, table.single, table.conditions)

    def _join(self, node: Join) -> Source:
        left, right = self._relation(node.left), self._relation(node.right)
        assert left.relation and right.relation
        on = [self.value(part).expr for part in conjuncts(node.on)]
        kept = {"inner": (), "left": (left,), "right": (right,), "full": (left, right)}[node.kind]
        person = (right.person if node.kind == "right" else left.person) or right.person
        if left.person and right.person:
            on.append(holds("=", left.person, right.person))
            if node.kind == "full":
                person = Call(left.person.type, "coalesce", (left.person, right.person))
        elif (left.person or right.person) and not all(side.person for side in kept):
            raise refuse(
                "an outer join cannot keep rows about nobody, as one person could remove many of them",
                "Aggregate a column of the joined people's table, or join inner: empty groups appear anyway.",
            )
        if kept:
            padded = {"left": node.right, "right": node.left}.get(node.kind, node)
            self._pad(set(map(id_of, leaves(padded))))
        conditions = (
            left.conditions + right.conditions if not kept else kept[0].conditions if len(kept) == 1 else ()
        )
        joined = Join(node.kind, left.relation, right.relation, conjoin(on))
        # A full join can give a person one unmatched row from each side.
        return Source(joined, person, left.single and right.single and node.kind != "full", conditions)

    # Queries

    def _query(self, node: Query) -> Table:
        if isinstance(node, Select):
            return self._select(node)
        if isinstance(node, SetOperation):
            return self._set_operation(node)
        assert isinstance(node, Values)
        return listed([[self.value(cell) for cell in row] for row in node.rows])

    def _select(self, node: Select) -> Table:
        shape = self._shapes.of(node)
        source, where = self.rows(node)
        person = source.person
        if shape.tie is not None and person:
            where, person = conjoin([*conjuncts(where), holds("=", person, self._persons[shape.tie])]), None
        own = [self._persons[id_of(leaf)] for leaf in leaves(node.source) if id_of(leaf) in self._persons]

        def by_person(keys: Sequence[Expr], what: str) -> tuple[Expr, ...]:
            if person and not any(map(self._shapes.links, keys)):
                raise refuse(
                    f"{what} across people would let one person's rows change another's",
                    "Do it within each person, by the column that names them, or after aggregating.",
                )
            forms = (interchangeable(form.expr) for key in keys for form in self._forms(key, window))
            return tuple(dict.fromkeys((*forms, *([person] if person else []))))

        orders: set[object] = set()

        def window(call: Window) -> Safe:
            order = [replace(key, value=self.value(key.value).expr) for key in call.order]
            if needs_total_order(call):
                orders.add((call.partition, call.order))
                order += self._tie_breaks(node)
            if len(orders) > 1:
                raise unsupported("more than one order of rows for windows", "Give each its own subquery.")
            over = replace(call, partition=by_person(call.partition, "a window"), order=tuple(order))
            return fold_rows(over, self.value, self.dialect)

        values = [self.value(output, window) for output in node.outputs]
        group = node.group
        if group is not None:
            group = tuple(dict.fromkeys((*by_person(group, "GROUP BY"), *(own if person else ()))))
        if node.distinct:
            by_person(node.outputs, "DISTINCT")
        if node.limit or node.offset:
            by_person((), "LIMIT")
            if not all((text_of(count) or "").isdigit() for count in (node.limit, node.offset) if count):
                raise unsupported("a LIMIT or OFFSET that is not a count")
        distinct_on = by_person(node.distinct_on, "DISTINCT ON") if node.distinct_on else ()
        order: list[SortKey] = []
        if distinct_on or node.limit or node.offset:
            order = [replace(key, value=self.value(key.value, window).expr) for key in node.order]
            order = [*map(SortKey, distinct_on), *(key for key in order if key.value not in distinct_on)]
            ties = () if node.with_ties else zip(node.outputs, values, strict=True)
            order += [SortKey(v.expr) if node.distinct else self._tie_break(o, v) for o, v in ties]
        outputs = (*(value.expr for value in values), *([person] if person else []))
        having = node.having and self.value(node.having).expr
        select = replace(
            node,
            outputs=outputs or (TRUE,),
            source=source.relation,
            where=where,
            group=group,
            having=having,
            distinct_on=distinct_on,
            order=tuple(order),
        )
        keys = node.group or node.distinct_on or (node.outputs if node.distinct else ())
        single = source.single or (
            bool(keys) and all(map(self._shapes.is_person, keys)) and not (self.padded or self._united)
        )
        meanings = [
            self.meaning(output) or Known(self.describe(output), keyed=type(output) is Subquery)
            for output in node.outputs
        ]
        return Table(select, values, meanings, bool(person), single, source.conditions)

    def _tie_breaks(self, select: Select) -> list[SortKey]:
        """Rows that are equal in all of these cannot be told apart by `select`."""
        own = {id_of(leaf) for leaf in leaves(select.source)}
        used = (c for c in outer_columns(replace(select, source=None, where=None)) if c.relation in own)
        keys = dict.fromkeys(used if select.group is None else select.group)
        return list(dict.fromkeys(self._tie_break(key, form) for key in keys for form in self._forms(key)))

    def _forms(self, key: Expr, window: Callable[[Window], Safe] | None = None) -> list[Safe]:
        """A key as it is given on, and as a condition sees it."""
        return [self.value(key, window, clamps) for clamps in (True, False)]

    def _tie_break(self, written: Expr, value: Safe) -> SortKey:
        # A person's identifier may be a token, which cannot be sorted; among their rows it has one value.
        settles = self._shapes.is_person(written) and not self._united
        return SortKey(holds("is null", value.expr) if settles else interchangeable(value.expr))

    def _set_operation(self, node: SetOperation) -> Table:
        shape = self._shapes.of(node)
        if shape.kind == "personal" and not only_appends(node) and not any(shape.links):
            raise refuse(
                f"{node.operator.upper()} across people would let one person's rows change another's",
                "Use UNION ALL, or select the column that names the person too.",
            )
        self._united = True
        return combined(node, [self._query(side) for side in (node.left, node.right)], self.as_known)

    def _subquery(self, node: Subquery) -> Safe:
        shape = self._shapes.of(node.query)
        if shape.kind == "noisy" and node.kind == "scalar":
            return self._released(node.query)[0]
        equal = (node.operator, node.kind) in (("=", "any"), ("<>", "all"))
        linked = [
            o for o, links in zip(node.operands, shape.links, strict=False) if self._shapes.links(o) & links
        ]
        if shape.kind == "noisy" or (shape.kind == "personal" and not (equal and linked)):
            raise refuse(
                "this subquery would let other people's rows decide each row",
                "Match it to the outer row's person, or make it one aggregate that needs no outer row.",
            )
        if node.kind == "array":
            raise unsupported("ARRAY")
        query = node.query
        if node.kind == "exists" and isinstance(query, Select) and query.group is None and not query.distinct:
            self._shapes.of(query := replace(query, outputs=(TRUE,)))
        table = self._query(query)
        if node.kind == "exists":
            return Safe(replace(node, query=table.query))
        if (
            node.kind == "scalar"
            and isinstance(query, Select)
            and (query.group == () or text_of(query.limit or TRUE) == "1")
            and not query.with_ties
        ):
            return replace(table.values[0], expr=replace(node, type=table.query.types[0], query=table.query))
        if node.kind == "scalar":
            return only_value(table, self.dialect)
        person = self._persons[relation_of(linked[0])] if table.personal else None
        operands = [self.value(operand, clamps=False) for operand in node.operands]
        return compared(node, operands, table, person, self.vast)
