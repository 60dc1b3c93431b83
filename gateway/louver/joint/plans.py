"""Brings the parties' plans of one query into step, so that each takes the same noisy steps on its own rows.

Each party plans under its own policy and catalog, which may know more or less: a range, a list of values, a
unique key. All take the least that any knows. An outline holds only what its party's user could learn from
EXPLAIN, and whatever another party says in one can cost accuracy but no privacy.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.tree import Column, Query, Visible
from louver.sql.view import View
from louver.sql.walk import walk
from louver.statistics.aggregates import Product, Statistic, Sum
from louver.statistics.grouping.groups import Groups, Key, in_order
from louver.statistics.grouping.received import received
from louver.statistics.measures.caps import Bands
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE
from louver.statistics.planning import Plan
from louver.statistics.releasing import Release
from louver.statistics.terms import Row
from louver_connectors.types import INTEGERS
from louver_policies.version import digest

_Band = Annotated[int, Meta(ge=-1000, le=1000)]


class Reach(Struct, frozen=True):
    """`Bands`, as another party may give them."""

    unit: Annotated[float, Meta(ge=1e-100, le=1e100)]
    lowest: _Band
    highest: _Band
    declared: bool

    @classmethod
    def of(cls, bands: Bands) -> "Reach":
        return cls(bands.unit, bands.lowest, bands.highest, bands.declared)


class _Summed(Struct, frozen=True):
    """`first` is the position of the first equal sum in its release."""

    first: int
    label: str
    reach: Reach


class _Values(Struct, frozen=True):
    low: float
    high: float
    scale: int | None
    declared: bool


class _Measured(Struct, frozen=True):
    low: float
    high: float
    values: _Values | None


class _Release(Struct, frozen=True):
    """`form` must be the same at all parties."""

    form: list[str]
    keys: list[str]
    single: bool
    groups: list[tuple[Row, bool]] | None
    sums: list[_Summed]
    statistics: list[_Measured]


class Outline(Struct, frozen=True):
    """`masks` has a digest of the mask on each column that the query reads."""

    masks: dict[str, str]
    releases: list[_Release]


class _Shared(Sum, frozen=True):
    """Two sums are measured as one only if every party finds them equal."""

    slot: int


def check_joint(plan: Plan, separate: bool) -> None:
    """Refuses what would not be the sum of the parties' own totals."""
    for release in plan.releases:
        if any(key.keyed for key in release.keys):
            raise Refusal(UNSUPPORTED, "parties cannot group by a token or hash, as each has keys of its own")
        for statistic in release.statistics:
            of_people = statistic.kind == "total" and statistic.sums[0].label.startswith("count(distinct ")
            if statistic.kind == "distinct" or (of_people and not separate):
                raise Refusal(
                    UNSUPPORTED,
                    f"{statistic.sums[0].label} cannot be joint: what two parties hold would count twice",
                    "People can be counted so where the policies say `people: separate`. "
                    "`louver joint match` counts those whom two parties share.",
                )


def outline(plan: Plan, query: Query, view: View) -> Outline:
    nodes = list(walk(query))
    tables = {node.id: view.tables[node.table] for node in nodes if isinstance(node, Visible)}
    read = ((tables[n.relation], n.index) for n in nodes if isinstance(n, Column) and n.relation in tables)
    masks = {f"{t.name}.{t.columns[i].name}": digest(t.columns[i].grant.mask) for t, i in read}
    return Outline(masks, [_outline(release) for release in plan.releases])


def in_step(plan: Plan, outlines: Mapping[str, Outline], me: str) -> Plan:
    own = outlines[me]
    # All parties find this or none, and the plan then keeps what has been compiled for it.
    if all(other == own for other in outlines.values()):
        return plan
    for party, other in outlines.items():
        if difference := next(_differences(own, other), None):
            raise Refusal(UNSUPPORTED, f"parties {me} and {party} differ in {difference}")
    alike = zip(*(each.releases for each in outlines.values()), strict=True)
    steps = [_merged(step, next(alike)) if isinstance(step, Release) else step for step in plan.steps]
    return plan._replace(steps=steps)


def widest(reaches: Sequence[Reach]) -> Bands:
    declared = all(reach.declared for reach in reaches)
    unit = max(reach.unit for reach in reaches) if declared else 1
    shifts = [(reach, math.log2(reach.unit / unit) * BANDS_PER_OCTAVE) for reach in reaches]
    lowest = min(reach.lowest + math.floor(shift) for reach, shift in shifts)
    return Bands(unit, lowest, max(reach.highest + math.ceil(shift) for reach, shift in shifts), declared)


def _sums(release: Release) -> list[Sum]:
    return [
        total
        for statistic in release.statistics
        for total in (
            *statistic.sums,
            *(s for p in statistic.products for s in (p.both, p.one, p.other, p.rows)),
        )
    ]


def _outline(release: Release) -> _Release:
    sums, groups = _sums(release), release.groups
    return _Release(
        [f"{s.kind} {s.name} {s.fraction} {s.shown} {len(s.products)}" for s in release.statistics],
        [_spelling(key) for key in release.keys],
        release.single,
        groups and [(row, row in groups.optional) for row in groups.rows],
        [_Summed(sums.index(total), total.label, Reach.of(total.bands)) for total in sums],
        [
            _Measured(s.low, s.high, _Values(v.low, v.high, v.scale, v.declared) if (v := s.value) else None)
            for s in release.statistics
        ],
    )


def _spelling(key: Key) -> str:
    """A name for the key's type. Two types have the same name if equal values have equal texts in both."""
    type = key.type
    if type.enum:
        return f"one of {', '.join(type.enum.labels)}"
    if type.name in INTEGERS or (type.name == "numeric" and type.scale == 0):
        return "a whole number"
    if type.name == "numeric" and type.scale:
        return f"a number with {type.scale} decimals"
    return "text" if type.category == "S" else type.bare.display


def _differences(own: Outline, other: Outline) -> Iterator[str]:
    for column, mask in own.masks.items():
        if other.masks.get(column, mask) != mask:
            yield f"the mask on {column}, so their totals would not add up"
    forms = [
        [(r.form, len(r.keys), len(r.sums), len(r.statistics)) for r in o.releases] for o in (own, other)
    ]
    if forms[0] != forms[1]:
        yield "how they read this query: their tables need the same columns, and the same kinds of people"
    for one, another in zip(own.releases, other.releases, strict=True):
        for position, kinds in enumerate(zip(one.keys, another.keys, strict=True), 1):
            if kinds[0] != kinds[1]:
                yield f"the type of grouping key {position}, {kinds[0]} and {kinds[1]}: cast it"


def _merged(release: Release, outlines: Sequence[_Release]) -> Release:
    slots: dict[tuple[int, ...], int] = {}

    def shared(total: Sum, alike: Sequence[_Summed]) -> Sum:
        # Where a column is known never to be NULL, its count goes by the name of count(*).
        label = max((each.label for each in alike), key=lambda label: (label != "count(*)", label))
        slot = slots.setdefault(tuple(each.first for each in alike), len(slots))
        return _Shared(total.total, widest([each.reach for each in alike]), label, slot)

    sums = map(shared, _sums(release), zip(*(each.sums for each in outlines), strict=True))

    def measured(own: Statistic, alike: Sequence[_Measured]) -> Statistic:
        value, ranges = own.value, [each.values for each in alike if each.values]
        scales = [each.scale for each in ranges if each.scale is not None]
        return replace(
            own,
            sums=tuple(next(sums) for _ in own.sums),
            products=tuple(Product(next(sums), next(sums), next(sums), next(sums)) for _ in own.products),
            low=min(each.low for each in alike),
            high=max(each.high for each in alike),
            value=value
            and replace(
                value,
                low=min(each.low for each in ranges),
                high=max(each.high for each in ranges),
                scale=max(scales) if len(scales) == len(ranges) else None,
                declared=all(each.declared for each in ranges),
            ),
        )

    statistics = zip(*(each.statistics for each in outlines), strict=True)
    groups = _groups(release.keys, [each.groups for each in outlines])
    # What this party's policy leaves out of its own list stays out, whatever another lists.
    kept = release.groups.conditions() if release.groups and release.groups != groups else []
    return dataclasses.replace(
        release,
        rows=release.rows.kept(*kept),
        groups=groups,
        statistics=list(map(measured, release.statistics, statistics)),
        single=all(each.single for each in outlines),
    )


def _groups(keys: Sequence[Key], lists: Sequence[list[tuple[Row, bool]] | None]) -> Groups | None:
    """Every group that any party lists, or None if some party cannot list its groups."""
    listed = [each for each in lists if each is not None]
    if len(listed) < len(lists):
        return None
    rows = list(dict.fromkeys(row for each in listed for row, _ in each))
    sure = {row for each in listed for row, optional in each if not optional}
    same = all(each == listed[0] for each in listed)
    return Groups(
        keys,
        rows if same else in_order(keys, received([key.type for key in keys], rows)),
        frozenset(rows) - sure,
    )
