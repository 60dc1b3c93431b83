"""From a statement's text to a template: lexed, parsed, bound, traced for the guard and then planned.

A template serves every statement that differs from its own only in the constants that it lifted out.
The cache of them is bounded.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.attributes import Attributes, attribute_text
from louver.sql.binding import BoundQuery, bind, refusing_deep_trees
from louver.sql.explaining import explain_words
from louver.sql.exposure.readings import Reading, readings
from louver.sql.fitting import VisibleTable
from louver.sql.lexing import MAX_STATEMENT, lex
from louver.sql.lifting import Shape, constant_starts, lift, value_of, without_constants
from louver.sql.names import LOOK_UPS, MARGIN, RoleNames
from louver.sql.parsing import Parsed, parse
from louver.sql.plan import Fetch, Plan, Planning, tables_of
from louver.sql.system.catalog import SystemCatalog
from louver.sql.system.erasing import erase
from louver.sql.tree import Call, Constant, Parameter, Query
from louver.sql.walk import walk
from louver_connectors.types import TEXT, SqlType

# Characters of SQL that one cache holds; the trees made from them are some hundred times as large.
MAX_CACHED = 500_000
MAX_RECORDED = 4000

# The clauses that drop rows. Each one that is left to the gateway means that more rows are fetched.
_SHRINKING = re.compile(r"\b(?:WHERE|JOIN|LIMIT)\b")

Declared = tuple[SqlType | None, ...]


class Field(Struct, frozen=True):
    name: str
    type: SqlType


_EXPLAINED = (Field("QUERY PLAN", TEXT),)


@dataclass(eq=False, slots=True)
class Template:
    """`plan` is None where it depends on the values of parameters, on look-ups or on noise.

    `recorded` is the statement without its constants. `lifted` are the pieces that are parameters.
    """

    kind: Literal["rows", "statistics"]
    explain: bool
    declared: Declared
    bound: BoundQuery
    fields: tuple[Field, ...]
    tables: Sequence[VisibleTable]
    recorded: str
    lifted: frozenset[int]
    looks_up: bool
    reading: Reading
    plan: Plan | None = None
    # Set where running the statement is no more than this one query of the store.
    only_fetch: Fetch | None = None
    # The plan for the values that it last ran with, as a prepared statement is often run with the same.
    last: tuple[object, Plan] | None = None


@dataclass(eq=False)
class Templates:
    """Those of one view, time zone and search path. `attributes` are set where plans have them written in.

    `find` and `keep` belong to one thread; `make` may run on any.
    """

    planning: Planning
    catalog: SystemCatalog
    path: tuple[str, ...]
    attributes: Attributes | None = None
    _fixed: dict[tuple[Shape, Declared], tuple[int, ...]] = field(default_factory=dict)
    _cached: dict[object, Template] = field(default_factory=dict)
    _size: int = 0

    def find(self, sql: str, declared: Declared = ()) -> tuple[Template | None, list[str]]:
        """The template, if one is cached, and the statement's pieces."""
        if len(sql) > MAX_STATEMENT or "\0" in sql:
            return None, []
        shape, pieces = lift(sql)
        key = (shape, declared)
        if (fixed := self._fixed.get(key)) is None:
            return None, pieces
        return self._cached.get((key, *[pieces[number] for number in fixed]) if fixed else key), pieces

    def keep(self, sql: str, declared: Declared, template: Template) -> None:
        if len(sql) > MAX_CACHED // 4:
            return
        shape, pieces = lift(sql)
        key = (shape, declared)
        fixed = tuple(number for number in range(len(pieces)) if number not in template.lifted)
        # Which pieces are lifted can itself depend on one that is not, such as a quoted name.
        if self._fixed.setdefault(key, fixed) != fixed:
            return
        self._cached[(key, *[pieces[number] for number in fixed]) if fixed else key] = template
        self._size += len(sql)
        if self._size > MAX_CACHED:
            self._cached.clear()
            self._fixed.clear()
            self._size = 0

    @refusing_deep_trees()
    def make(self, sql: str, declared: Declared = ()) -> Template:
        lexemes = lex(sql)
        skipped = explain_words(lexemes)
        starts = {} if skipped else constant_starts(sql, lexemes)
        bound = self._bind(parse(sql, lexemes[skipped:]), declared, starts)
        nodes = walk(bound.query)
        tables = tables_of(nodes, self.planning.view)
        calls = {node.name for node in nodes if type(node) is Call}
        private = any(table.private for table in tables)
        if MARGIN in calls and not private:
            raise Refusal(
                UNSUPPORTED, f"{MARGIN} applies only to private statistics, and this query is exact"
            )
        ways = readings(bound.query, self.planning.view) if tables and not (private or skipped) else iter(())
        template = Template(
            kind="statistics" if private else "rows",
            explain=bool(skipped),
            declared=declared,
            bound=bound,
            fields=_EXPLAINED if skipped else tuple(map(Field, bound.names, bound.query.types)),
            tables=tables,
            recorded=without_constants(sql, lexemes)[:MAX_RECORDED],
            lifted=frozenset(int(n.key) for n in nodes if type(n) is Parameter and n.origin == "literal"),
            looks_up=bool(calls & LOOK_UPS),
            reading=next(ways, Reading(bound.query)),
        )
        if not (private or template.looks_up):
            self._add_plan(template, sql, ways)
        if (plan := template.plan) and not plan.finish and tables and not skipped:
            template.only_fetch = plan.fetches[""]
        return template

    def _bind(self, parsed: Parsed, declared: Declared, starts: Mapping[int, int]) -> BoundQuery:
        names = RoleNames(self.planning.view, self.catalog, self.path)
        try:
            bound = bind(parsed, names, declared, starts)
        except Refusal:
            # Two constants that must be equal, as in SELECT and GROUP BY, are not once they are parameters.
            if not starts:
                raise
            return self._bind(parsed, declared, {})
        return bound._replace(query=erase(bound.query)) if names.used_catalog else bound

    def _add_plan(self, template: Template, sql: str, other_ways: Iterable[Reading]) -> None:
        """Where the store cannot run the template's reading whole, one of the `other_ways` may replace it."""
        query, reading = template.bound.query, template.reading
        varies = bool(template.lifted or template.bound.parameter_types)
        if reading.query is not query:
            with suppress(Refusal):
                if (plan := self._general_plan(reading.query, varies)) and not plan.finish:
                    template.plan = plan
                    return
            template.reading = self._least_hindering(sql, query, [reading, *other_ways])
        template.plan = self._general_plan(template.reading.query, varies)

    def _general_plan(self, query: Query, varies: bool) -> Plan | None:
        """One plan for all values. None if the gateway would use one, as the store might once it is known."""
        try:
            plan = self.planning.plan(query, known=self.attribute if self.attributes is not None else None)
        except Refusal:
            if varies:
                return None
            raise
        left = plan.finish.parameters if plan.finish else ()
        return None if any(each.origin in ("client", "literal") for each in left) else plan

    def _least_hindering(self, sql: str, query: Query, ways: Sequence[Reading]) -> Reading:
        """The first way that leaves the gateway no more work than the query without marks would."""
        pieces = lift(sql)[1]

        def known(parameter: Parameter) -> Constant | None:
            if parameter.origin == "literal":
                return Constant(parameter.type, value_of(pieces[int(parameter.key)]))
            return self.attribute(parameter)

        def work_left(query: Query) -> float:
            try:
                finish = self.planning.plan(query, known=known).finish
            except Refusal:
                return math.inf
            return len({*_SHRINKING.findall(finish.query.sql)}) + 1 if finish else 0

        least = work_left(query)
        return next((way for way in ways if work_left(way.query) <= least), ways[0])

    def attribute(self, parameter: Parameter) -> Constant | None:
        if parameter.origin != "attribute" or self.attributes is None:
            return None
        return Constant(parameter.type, attribute_text(parameter, self.attributes))
