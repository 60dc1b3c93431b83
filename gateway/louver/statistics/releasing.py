"""One aggregation across people: divides its cost, chooses its groups, and gives its noisy table."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Final

import numpy as np

from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise
from louver.sql.tree import Query
from louver.statistics.aggregates import Product, Statistic, Sum
from louver.statistics.grouping.groups import MOST_GROUPS_BAND, Groups, Key, select_groups, threshold
from louver.statistics.measures.clipping import COVERAGE, GRID
from louver.statistics.measures.estimates import Estimate
from louver.statistics.measures.measuring import Cells, Measuring, figure, read_cells
from louver.statistics.measures.moments import Moments, plain, within_people
from louver.statistics.measures.purse import Purse
from louver.statistics.measures.quantiles import Quantile, Slots, logarithmic, slots_query, slotted
from louver.statistics.measures.slices import Slices, read_slices, slices_query
from louver.statistics.measures.totals import Measure, Rows, distinct_query, totals_query
from louver.statistics.terms import Ask, Held, Row, Steps
from louver_connectors.types import FLOAT8, INTEGERS, SqlType

# Shares of the cost. A divisor needs little, as its error matters only in the second order.
_OWN: Final = 10
_DIVISOR: Final = 3
_MEAN: Final = 6
_SEARCH: Final = 20
# Each group and sum has hundreds of slices, and too many take longer to fetch than a second read.
_MOST_SLICED: Final = 16
_SELECTION: Final = "selection"
_EPOCH: Final = datetime(1970, 1, 1)
_BITS: Final = {"int2": 15, "int4": 31, "int8": 63}


@dataclass(frozen=True)
class Release:
    """The table `name` has the keys, then the value and the margin of each statistic.

    `groups` is None where they must be chosen privately. With `single`, no person has two rows. With
    `pure`, norms are L1.
    """

    name: str
    rows: Rows
    keys: Sequence[Key]
    groups: Groups | None
    statistics: Sequence[Statistic]
    single: bool
    pure: bool

    @property
    def types(self) -> tuple[SqlType, ...]:
        return (
            *(key.type for key in self.keys),
            *(type for s in self.statistics for type in (s.type, FLOAT8)),
        )

    @property
    def voters(self) -> int:
        return 0 if self.single else MOST_GROUPS_BAND

    @cached_property
    def divisors(self) -> dict[Sum, Sum]:
        pairs = [(s.sums[0], s.sums[1]) for s in self.statistics if s.kind == "ratio"]
        pairs += [(total, p.rows) for s in self.statistics for p in s.products for total in (p.one, p.other)]
        below = {divisor for _, divisor in pairs}
        return {total: divisor for total, divisor in reversed(pairs) if total not in below}

    @cached_property
    def weights(self) -> dict[object, int]:
        """Each sum, product and searched statistic, and the selection of groups, with its share."""
        weights: dict[object, int] = {}
        divisors = self.divisors
        for statistic in self.statistics:
            needs: list[tuple[object, int]] = []
            if statistic.kind == "total" and statistic.shown:
                # A sum that is rebuilt from its residuals is only as good as their divisor.
                needs = [
                    (total, _OWN) for total in (statistic.sums[0], divisors.get(statistic.sums[0])) if total
                ]
            elif statistic.kind == "ratio":
                needs = [(statistic.sums[0], _OWN), (statistic.sums[1], _DIVISOR)]
            elif statistic.kind in ("distinct", "quantile"):
                needs = [(statistic, _SEARCH if statistic.kind == "quantile" else _OWN)]
            for product in statistic.products:
                needs += [
                    (product, _SEARCH),
                    (product.one, _MEAN),
                    (product.other, _MEAN),
                    (product.rows, _DIVISOR),
                ]
            for part, weight in needs:
                weights[part] = max(weights.get(part, 0), weight)
        if self.groups is None:
            weights[_SELECTION] = 3 + sum(weights.values()) * 2 // 5
        return weights

    @property
    def sums(self) -> list[Sum]:
        return [part for part in self.weights if isinstance(part, Sum)]

    @property
    def products(self) -> list[Product]:
        return [part for part in self.weights if isinstance(part, Product)]

    @cached_property
    def first_measures(self) -> dict[Sum | Product, Measure]:
        within = [] if self.single else self.products
        return {**{total: plain(total) for total in self.sums}, **{p: within_people(p) for p in within}}

    @cached_property
    def sliced(self) -> dict[Sum, Sum | None]:
        """Each sum with the count that divides it, if to read them in slices can save the second read.

        Slices hold nobody whose count is zero, so it must count each row that adds to the sum.
        """
        means = {statistic.sums for statistic in self.statistics if statistic.name == "avg"}
        counts = {x: n for x, n in self.divisors.items() if (x, n) in means or n.label == "count(*)"}
        pairs = {total: counts.get(total) for total in self.sums if total not in counts.values()}
        few = self.groups and len(self.groups.rows) * len(pairs) <= _MOST_SLICED
        undivided = not self.keys or (self.single and self.rows.one_group)
        return pairs if few and undivided and counts and counts == self.divisors and not self.products else {}

    @cached_property
    def first_query(self) -> Query:
        measures = list(self.first_measures.values())
        if self.groups is None:
            return totals_query(self.rows, [*measures, ()], self.pure, self.voters)
        rows = self.rows.kept(*self.groups.conditions())
        if self.sliced:
            return slices_query(rows, [(plain(x), plain(n) if n else ()) for x, n in self.sliced.items()])
        return totals_query(rows, measures, self.pure)

    @cached_property
    def trial_queries(self) -> list[Query]:
        """All that the store will be asked, but for queries that differ from these only in arithmetic."""
        queries = [self.first_query] if self.sums or self.groups is None else []
        if unread := [product.both for product in self.products if product not in self.first_measures]:
            queries.append(totals_query(self.rows, list(map(plain, unread)), self.pure))
        searched = [part for part in self.weights if isinstance(part, Statistic)]
        queries += (
            distinct_query(self.rows, s.sums[0].total, self.pure) for s in searched if s.kind == "distinct"
        )
        quantiles = {slotted(s): s for s in searched if s.kind == "quantile"}
        return queries + [slots_query(self.rows, each, logarithmic(0)) for each in quantiles.values()]

    def forecast(self, cost: Cost) -> list[str]:
        """What can be said of the answer before anything is spent."""
        weights = self.weights
        lines = []
        if self.groups is None:
            level = threshold(Purse(cost).split(weights)[_SELECTION].rest(), self.voters).level / GRID
            lines.append(f"Groups: private; the threshold is about {math.ceil(level):,} people in a group")
        elif self.keys:
            count = len(self.groups.rows) - len(self.groups.optional)
            lines.append(f"Groups: public; all {count:,} appear, with no threshold")
        if weights.keys() - {_SELECTION}:
            part = min(_OWN / sum(weights.values()), 1) * (1 if self.single else 0.78)
            margin = Noise(cost.share(part), GRID).margin(COVERAGE) / GRID
            each = "" if self.single else ", times the cap on one person's rows, which is chosen privately"
            lines.append(f"Margin of a count: about ±{figure(margin)}{each}")
        return lines


def release_table(release: Release, cost: Cost, notices: list[str]) -> Steps[Held]:
    weights, groups, sums = release.weights, release.groups, release.sums
    purses = Purse(cost).split(weights)
    measures = release.first_measures
    cells: list[Cells] = []
    slices: dict[Sum, Slices] = {}
    if groups is None or (sums and groups.rows):
        rows = yield Ask(release.first_query, private=True)
        if groups and (sliced := release.sliced):
            slices = dict(zip(sliced, read_slices(groups, rows, len(sliced)), strict=True))
            counts = {by: slices[total] for total, by in sliced.items() if by}
            cells = [slices[s].cells(1, 0) if s in slices else counts[s].cells(0, 1) for s in sums]
        else:
            cells = read_cells(release.keys, rows, len(measures) + (groups is None))
    if groups is None:
        selecting = purses[_SELECTION].rest()
        level = math.ceil(threshold(selecting, release.voters).level / GRID)
        notices.append(
            f"Small groups may be missing: one needs about {level:,} people to appear. "
            "All groups appear where the policy lists a key's values, or the query does with IN."
        )
        groups = select_groups(release.keys, cells.pop(), selecting, release.voters)
    if not groups.rows:
        return Held(release.name, release.types, [])
    measuring = Measuring(release.rows, groups, cost.pure)
    if cost.parties and cost.parties.adopted and release.groups is None and sums:
        # The first query left out each group of one person, and another party may have named such a group.
        cells = yield from measuring.read(list(measures.values()))
    moments = Moments(measuring, purses, release.divisors)
    yield from moments.measure(dict(zip(measures, cells, strict=True)), release.products, slices)
    columns: list[Sequence[str | None]] = []
    searched: dict[Statistic, Estimate | None] = {}
    first_slots: dict[Hashable, Slots] = {}
    for statistic in release.statistics:
        if statistic in searched:
            estimate = searched[statistic]
        elif statistic.kind == "distinct":
            estimate = yield from measuring.count_distinct(statistic.sums[0], purses[statistic])
        elif statistic.kind == "quantile":
            estimate = yield from Quantile(measuring, statistic, purses[statistic], first_slots).estimate()
        else:
            estimate = moments.estimate(statistic)
        searched[statistic] = estimate
        columns += _written(statistic, estimate, measuring.size)
    notices += _notices(measuring, release.statistics)
    table = (
        (*row, *(column[group] for column in columns))
        for group, row in enumerate(groups.rows)
        if measuring.peopled[group] or row not in groups.optional
    )
    return Held(release.name, release.types, list(table))


def _notices(measuring: Measuring, statistics: Sequence[Statistic]) -> Iterator[str]:
    few = "Too few people stood out from the noise to"
    more = "More spend is needed: try SET louver.spend = 5, or ask about more people."
    if measuring.caps:
        yield f"Cap on one person: {'; '.join(measuring.caps)}."
    if measuring.guessed:
        guessed = ", ".join(measuring.guessed)
        yield f"{few} choose a cap for {guessed}, which may be too low by more than its margin. {more}"
    if measuring.starved:
        yield f"{few} measure {', '.join(measuring.starved)}, so it is NULL. {more}"
    if any(statistic.kind == "quantile" and statistic.fraction in (0, 1) for statistic in statistics):
        yield "min and max are extreme percentiles: some people lie beyond them, a few perhaps far beyond."


def _written(statistic: Statistic, estimate: Estimate | None, size: int) -> tuple[Row, Row]:
    """The values and the margins, as text."""
    if estimate is None:
        return (None,) * size, (None,) * size
    values = np.clip(estimate.value, statistic.low, statistic.high)
    margins = np.minimum(estimate.margin, np.maximum(values - statistic.low, statistic.high - values))
    cells = [
        (_text(value, margin, statistic.type), repr(float(f"{margin * 1.005:.3g}")))
        if abs(value) + margin < 1e150
        else (None, None)
        for value, margin in zip(values.tolist(), margins.tolist(), strict=True)
    ]
    return tuple(value for value, _ in cells), tuple(margin for _, margin in cells)


def _text(value: float, margin: float, type: SqlType) -> str:
    if type.name in INTEGERS:
        return str(min(max(round(value), -(2 ** _BITS[type.name])), 2 ** _BITS[type.name] - 1))
    if type.category == "D":
        seconds = round(value) * 86400 if type.name == "date" else round(value)
        moment = _EPOCH + timedelta(seconds=min(max(seconds, -3e10), 2.2e11))
        return (
            str(moment.date()) if type.name == "date" else f"{moment}{'+00' * (type.name == 'timestamptz')}"
        )
    if type.scale is not None:
        # Ten digits are left free for arithmetic, where numerics have 38.
        most = 10.0 ** ((type.size or 28) - type.scale) * (1 - 1e-15) - 10.0**-type.scale
        return f"{round(min(max(value, -most), most), type.scale) + 0.0:.{type.scale}f}"
    # Digits far below the margin would only look exact.
    decimals = 3 - math.floor(math.log10(margin)) if margin else 6
    return np.format_float_positional(round(value, max(decimals, 0)) + 0.0, trim="-")
