"""From a bound query to a plan. The order of the steps is written here and nowhere else.

Every refusal is raised here or when the plan's queries are compiled, before any charge, and from the
text, the policy, the catalog and public tables alone.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.errors import TOO_BIG, Refusal
from louver.sql.tree import Aggregate, Call, Constant, Expr, Local, Node, Query, Select, Visible
from louver.sql.view import View
from louver.sql.walk import columns_of, find, map_children, new_id, outer_columns, walk
from louver.statistics.aggregates import Reader, Statistic, scaled
from louver.statistics.constants import fold_constants, is_probe, over_no_rows
from louver.statistics.expanding import (
    after_grouping,
    aggregates_of,
    expand,
    fingerprint,
    in_seconds,
    over_groups,
)
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.grouping.domains import public_groups
from louver.statistics.grouping.groups import Key, key_value, returnable
from louver.statistics.margins import Margin, Margins
from louver.statistics.measures.totals import Rows
from louver.statistics.releasing import Release
from louver.statistics.rows.padding import joined_inner
from louver.statistics.rows.shapes import Shapes
from louver.statistics.rows.tracking import Tracker
from louver.statistics.terms import Ask, Steps, refuse
from louver_connectors.types import BOOL, FLOAT8, NUMBERS, TIMESTAMP, TIMESTAMPTZ

MAX_STATISTICS: Final = 200
MAX_CELLS: Final = 300_000
# A percentile draws noise for each group about this many times.
_PROBES: Final = 30
EMPTY_GROUPS: Final = (
    "Groups are listed from the policy and the query, so some may have no rows. "
    "To keep those with people, group with HAVING count(*) above its margin."
)


class Released(Expr, frozen=True):
    """A value from the one row of the plan's step at `step`."""

    step: int
    index: int


class Plan(NamedTuple):
    """A step is a release, or a query over earlier ones whose values later ones use.

    `finish` gives the answer and then the margins of its columns at `noisy`. It is None for a probe.
    """

    steps: Sequence[Release | Query] = ()
    finish: Query | None = None
    noisy: Sequence[int] = ()
    notices: Sequence[str] = ()

    @property
    def releases(self) -> list[Release]:
        return [step for step in self.steps if isinstance(step, Release)]

    @property
    def is_free(self) -> bool:
        """Whether it reads no person's row."""
        return not any(release.weights for release in self.releases)

    @property
    def has_threshold(self) -> bool:
        return any(release.groups is None for release in self.releases)


def make_plan(query: Query, view: View, timezone: str, pure: bool) -> Steps[Plan]:
    """`query` has no WITH. With `pure`, there is no delta to spend."""
    query = expand((yield from fold_constants(query, timezone)))
    if is_probe(query):
        return Plan()
    planner = _Planner(view, timezone, pure)
    finish, noisy = planner.margins.carry(finished := planner.finish(query))
    steps: list[Release | Query] = []
    for step in planner.steps:
        if isinstance(step, _Draft):
            groups = yield from public_groups(step.release.keys, step.keys, step.tracker, step.conditions)
            if groups is None and pure:
                raise refuse(
                    "this budget has no delta, so the groups of a query must be public",
                    "List the key's values with IN or CASE, give it a range, or have the policy list them.",
                )
            steps.append(release := dataclasses.replace(step.release, groups=groups))
            if groups and groups.keys and (not release.statistics or find(finished, Aggregate)):
                planner.notices.append(EMPTY_GROUPS)
            _check_cells(release)
            yield from _check_zones(release)
        else:
            steps.append(step)
    return Plan(steps, finish, noisy, list(dict.fromkeys(planner.notices)))


def _check_cells(release: Release) -> None:
    each = sum(_PROBES if statistic.kind == "quantile" else 1 for statistic in release.statistics)
    if release.groups and len(release.groups.rows) * each > MAX_CELLS:
        message = (
            f"an answer may have at most {MAX_CELLS:,} noisy cells, and a percentile counts as {_PROBES}"
        )
        raise Refusal(TOO_BIG, message, "Ask for fewer groups or aggregates.")


def _check_zones(release: Release) -> Steps[None]:
    """A store that lacks a time zone would fail only once some person's row reached it."""
    calls = (node for query in release.trial_queries for node in walk(query) if isinstance(node, Call))
    moment = Constant(TIMESTAMPTZ, "2000-01-01 00:00:00+00")
    if zones := {
        Call(TIMESTAMP, call.name, (call.args[0], moment)) for call in calls if call.name == "timezone"
    }:
        yield Ask(Select(tuple(zones)), private=True)


class _Draft(NamedTuple):
    """A release whose groups are yet to be listed."""

    release: Release
    keys: Sequence[Expr]
    tracker: Tracker
    conditions: Sequence[Expr]


class _Planner:
    def __init__(self, view: View, timezone: str, pure: bool) -> None:
        self._pure = pure
        self.steps: list[_Draft | Query] = []
        self.notices: list[str] = []
        self.margins = Margins()
        self._view, self._timezone, self._shapes = view, timezone, Shapes(view)
        self._made: dict[str, Release] = {}

    def finish(self, query: Query) -> Query:
        """`query` over noisy tables and public ones."""
        shape = self._shapes.of(query)
        if shape.kind == "public":
            return query
        if shape.kind != "noisy":
            raise self._not_aggregated(query)
        if shape.releases:
            assert isinstance(query, Select)
            query = over_no_rows(query) or self._release(in_seconds(query))
            self._shapes.of(query)
        return map_children(query, self._below)

    def _below(self, node: Node) -> Node:
        return self.finish(node) if isinstance(node, Query) else map_children(node, self._below)

    def _not_aggregated(self, query: Query) -> Refusal:
        tables = (self._view.tables[node.table] for node in walk(query) if isinstance(node, Visible))
        name = next(table.grant.rule.name for table in tables if table.private)
        start = f"role {self._view.role.name} gets statistics only"
        if any(
            isinstance(node, Select) and (node.group or node.distinct)
            for node in walk(query, subqueries=False)
        ):
            return refuse(
                f"{start}, and each group of this query holds one person's rows",
                "Group by something that many people share, or aggregate these groups in an outer query.",
            )
        return refuse(
            f"{start}: try SELECT count(*) FROM {name}",
            "Use count, sum, avg or another aggregate, with GROUP BY if you like.",
        )

    def _released(self, query: Query) -> list[Safe]:
        finished, _ = self.margins.carry(self.finish(query))
        self.steps.append(finished)
        self.notices.append("An inner aggregate has noise of its own, whose effect the margins leave out.")
        types = (FLOAT8 if type.name in NUMBERS else type for type in query.types)
        return [unknown(Released(type, len(self.steps) - 1, index)) for index, type in enumerate(types)]

    def _release(self, select: Select) -> Select:
        if outer_columns(
            replace(select, outputs=(*(select.group or ()), *aggregates_of(select)), having=None, order=())
        ):
            raise refuse(
                "an aggregate across people cannot depend on a row of an outer query",
                "Compute it for all such rows at once with GROUP BY, and join the results.",
            )
        if select.group is None:
            select = replace(select, group=tuple(dict.fromkeys(select.outputs)), distinct=False)
        written = select.group or ()
        aggregates = [node for node in aggregates_of(select) if isinstance(node, Aggregate)]
        divisions = (
            n for n in walk(after_grouping(select), subqueries=False) if isinstance(n, Call) and n.name == "/"
        )
        quotients = [(scaled(node.args[0])[1], scaled(node.args[1])[1]) for node in divisions]
        pairs = [
            pair for pair in dict.fromkeys(quotients) if pair[0] != pair[1] and all(map(_is_additive, pair))
        ]
        # A WITH query that is read twice is released once.
        name = fingerprint(
            Select(
                (*aggregates, *(part for pair in pairs for part in pair)),
                select.source,
                select.where,
                written,
            )
        )
        if name not in self._made:
            uses = [
                node for node in walk(after_grouping(select), subqueries=False) if isinstance(node, Aggregate)
            ]
            within = [part for pair in quotients if pair in pairs for part in pair]
            shown = [uses.count(node) > within.count(node) for node in aggregates]
            self._made[name] = self._draft(select, dict(zip(aggregates, shown, strict=True)), pairs)
        release = self._made[name]
        table = Local(new_id(), release.name, release.types)
        own = columns_of(table.id, release.types)
        keys, values, margins = own[: len(written)], own[len(written) :: 2], own[len(written) + 1 :: 2]
        columns: dict[Expr, Expr] = dict(zip((*written, *aggregates), (*keys, *values), strict=False))
        for statistic, value, margin in zip(release.statistics, values, margins, strict=True):
            noises = {*statistic.sums, *(s for p in statistic.products for s in (p.one, p.other, p.rows))}
            self.margins.columns[table.id, value.index] = Margin(margin, frozenset(noises))
        for (above, below), value in zip(pairs, values[len(aggregates) :], strict=True):
            self.margins.ratios[columns[above], columns[below]] = self.margins.columns[table.id, value.index]
        groupings = (node for node in aggregates_of(select) if isinstance(node, Call))
        return over_groups(select, table, columns | {node: Constant(node.type, "0") for node in groupings})

    def _draft(
        self, select: Select, aggregates: dict[Aggregate, bool], pairs: Sequence[tuple[Expr, Expr]]
    ) -> Release:
        tracker = Tracker(self._view, self._timezone, self._shapes, self._released)
        source, where = tracker.rows(joined_inner(select, list(aggregates), self._shapes))
        assert source.relation and source.person
        written = select.group or ()
        keyed = [tracker.is_keyed(key) and key.type != BOOL for key in written]
        keys = [
            Key(key_value(tracker.value(key), flag), key.type, flag)
            for key, flag in zip(written, keyed, strict=True)
        ]
        keys = [returnable(key, self._view.dialect) for key in keys]
        reader = Reader(tracker, self._shapes, source.single, grouped=bool(written))
        read: dict[Expr, Statistic] = {
            node: replace(reader.statistic(node), shown=shown) for node, shown in aggregates.items()
        }
        ratios = (
            Statistic("ratio", "/", FLOAT8, (read[above].sums[0], read[below].sums[0]))
            for above, below in pairs
        )
        statistics = [*read.values(), *ratios]
        if len(statistics) + sum(len(release.statistics) for release in self._made.values()) > MAX_STATISTICS:
            raise Refusal(
                TOO_BIG,
                f"a query may have at most {MAX_STATISTICS} aggregates across people",
                "They share its spend.",
            )
        one_group = source.single and all(key.expr.type.category in "NSD" and not key.keyed for key in keys)
        grouping = tuple(key.expr for key in keys)
        rows = Rows(source.relation, where, source.person, grouping, self._view.dialect, one_group)
        release = Release(
            f"release{len(self.steps)}", rows, keys, None, statistics, source.single, self._pure
        )
        self.steps.append(_Draft(release, written, tracker, source.conditions))
        self.notices += tracker.notices
        return release


def _is_additive(node: Expr) -> bool:
    return isinstance(node, Aggregate) and node.name in ("sum", "count") and not node.distinct
