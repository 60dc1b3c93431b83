"""A statement that is bound and, where one plan serves for all its values, planned; and a cache of them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.attributes import Attributes, attribute_text
from louver.sql.binding import BoundQuery, bind
from louver.sql.fitting import VisibleTable
from louver.sql.lexing import MAX_STATEMENT, Lexeme, lex
from louver.sql.lifting import Shape, constant_starts, lift, value_of, without_constants
from louver.sql.names import LOOK_UPS, MARGIN, RoleNames
from louver.sql.parsing import Parsed, parse
from louver.sql.plan import Fetch, Plan, Planning, tables_of
from louver.sql.reading import Reading, readings
from louver.sql.system.catalog import SystemCatalog
from louver.sql.system.erasing import erase
from louver.sql.tree import Call, Constant, Parameter, Query
from louver.sql.walk import walk
from louver_connectors.types import TEXT, SqlType

# Characters of SQL that one cache holds; the trees made from them are some hundred times as large.
MAX_CACHED = 500_000
MAX_RECORDED = 4000

# What takes rows away, as the gateway's engine is given it. In the store, it makes a fetch smaller.
_SHRINKING = re.compile(r"\b(?:WHERE|JOIN|LIMIT)\b")

Declared = tuple[SqlType | None, ...]


class Field(Struct, frozen=True):
    name: str
    type: SqlType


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
        shape, pieces = lift(sql)
        key = (shape, declared)
        fixed = tuple(number for number in range(len(pieces)) if number not in template.lifted)
        # Which pieces are lifted can itself depend on one that is not, such as a quoted name.
        if self._fixed.setdefault(key, fixed) != fixed or len(sql) > MAX_CACHED // 4:
            return
        self._cached[(key, *[pieces[number] for number in fixed]) if fixed else key] = template
        self._size += len(sql)
        if self._size > MAX_CACHED:
            self._cached.clear()
            self._fixed.clear()
            self._size = 0

    def make(self, sql: str, declared: Declared = ()) -> Template:
        lexemes = lex(sql)
        skipped = _explain_words(lexemes)
        parsed = parse(sql, lexemes[skipped:])
        starts = {} if skipped else constant_starts(sql, lexemes)
        try:
            bound = self._bind(parsed, declared, starts)
        except Refusal:
            # Two constants that must be equal, as in SELECT and GROUP BY, are not once they are parameters.
            if not starts:
                raise
            bound = self._bind(parsed, declared, {})
        nodes = list(walk(bound.query))
        tables = tables_of(nodes, self.planning.view)
        calls = {node.name for node in nodes if type(node) is Call}
        private = any(table.private for table in tables)
        if MARGIN in calls and not private:
            raise Refusal(
                UNSUPPORTED, f"{MARGIN} applies only to private statistics, and this query is exact"
            )
        fields = (
            tuple(map(Field, bound.names, bound.query.types)) if not skipped else (Field("QUERY PLAN", TEXT),)
        )
        lifted = frozenset(
            int(node.key) for node in nodes if type(node) is Parameter and node.origin == "literal"
        )
        recorded = without_constants(sql, lexemes)[:MAX_RECORDED]
        kind: Literal["rows", "statistics"] = "statistics" if private else "rows"
        ways = readings(bound.query, self.planning.view) if tables and not (private or skipped) else iter(())
        reading = next(ways, Reading(bound.query))
        template = Template(
            kind,
            bool(skipped),
            declared,
            bound,
            fields,
            tables,
            recorded,
            lifted,
            bool(calls & LOOK_UPS),
            reading,
        )
        if not private and not template.looks_up:
            varies = bool(lifted or bound.parameter_types)
            if reading.query is not bound.query:
                with suppress(Refusal):
                    template.plan = self._general_plan(reading.query, varies)
                if template.plan is None or template.plan.finish:
                    template.plan = None
                    template.reading = self._least_hindering(sql, bound.query, [reading, *ways])
            template.plan = template.plan or self._general_plan(template.reading.query, varies)
        if (plan := template.plan) and not plan.finish and tables and not skipped:
            template.only_fetch = plan.fetches[""]
        return template

    def _bind(self, parsed: Parsed, declared: Declared, starts: Mapping[int, int]) -> BoundQuery:
        names = RoleNames(self.planning.view, self.catalog, self.path)
        bound = bind(parsed, names, declared, starts)
        return bound._replace(query=erase(bound.query)) if names.used_catalog else bound

    def _general_plan(self, query: Query, varies: bool) -> Plan | None:
        """With the values known, more may run in the store; so a plan without them must run there whole."""
        try:
            plan = self.planning.plan(query, known=self.attribute if self.attributes is not None else None)
        except Refusal:
            if varies:
                return None
            raise
        return None if varies and plan.finish else plan

    def _least_hindering(self, sql: str, query: Query, ways: Sequence[Reading]) -> Reading:
        """The first way whose marks keep no work from the store that the query alone would give it."""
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


def _explain_words(lexemes: Sequence[Lexeme]) -> int:
    """How many lexemes EXPLAIN and its options take."""
    if lexemes[0][:2] != ("word", "explain"):
        return 0
    words = [lexeme.text for lexeme in lexemes]
    count = 1
    if words[1] == "(" and words[2] not in ("select", "with", "values", "table", "(") and ")" in words:
        count = words.index(")") + 1
    while words[count] in ("analyze", "analyse", "verbose"):
        count += 1
    for word, value in pairwise(words[1 : count + 1]):
        if word in ("analyze", "analyse") and value not in ("false", "off", "0"):
            raise Refusal(
                UNSUPPORTED, "EXPLAIN ANALYZE is not supported", "Plain EXPLAIN shows Louver's plan."
            )
        if word == "format" and value != "text":
            raise Refusal(UNSUPPORTED, "EXPLAIN gives only text")
    return count
