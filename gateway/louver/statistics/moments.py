"""Sums and counts, and what follows from them: averages, ratios, variances and covariances.

A sum that is to be divided by another is measured twice where there are people enough. A rough ratio
r comes first. Then the store clips each person's residual, x - r * n, which is far smaller than their
x, and the sum is r * n plus the noisy residuals. Products are summed about the released means in the
same way. Each step is one clipped sum with the sensitivity that `clipping` gives, and the factors that
it sends to the store are released values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.statistics import caps
from louver.statistics.aggregates import Product, Statistic, Sum, band_of
from louver.statistics.caps import Bands, Cap, Floats
from louver.statistics.clipping import BANDS_PER_OCTAVE, Band, clipped, edge
from louver.statistics.estimates import Estimate
from louver.statistics.measuring import Cells, Measuring
from louver.statistics.purse import Purse
from louver.statistics.terms import Steps
from louver.statistics.totals import ROOM, Factor, Measure

# Residuals are worth a second step with this many people to a deviation of the noise, unless the cap
# is this many times what the divisor's cap would add at the mean.
_CROWD: Final = 40
_SKEW: Final = 4
_ROUGH_PERCENT: Final = 7


def plain(total: Sum) -> Measure:
    return [(total.total, Factor(1 / total.bands.unit))]


class _Target(NamedTuple):
    """A sum of `terms`, each with a factor for every group and then the usual one."""

    label: str
    terms: Mapping[Sum, Floats]
    bands: Bands
    purse: Purse
    divisor: Sum | None


class _Total(NamedTuple):
    estimate: Estimate
    cap: Cap
    limit: float


class Moments:
    """`divisors` gives the sum by which each other is mostly divided. No divisor has one itself."""

    def __init__(
        self, measuring: Measuring, purses: Mapping[object, Purse], divisors: Mapping[Sum, Sum]
    ) -> None:
        self._measuring, self._purses, self._divisors = measuring, purses, divisors
        self._totals: dict[object, _Total] = {}
        self._centres: dict[Product, tuple[Floats, Floats]] = {}

    def measure(self, cells: Mapping[Sum, Cells], products: Sequence[Product]) -> Steps[None]:
        """`cells` are those of each sum, measured `plain`."""
        ones = np.ones(self._measuring.size + 1)
        sums = sorted(cells, key=self._divisors.__contains__)
        targets = {
            s: _Target(s.label, {s: ones}, s.bands, self._purses[s], self._divisors.get(s)) for s in sums
        }
        yield from self._settle(dict(targets.items()), [cells[total] for total in sums])
        about: dict[object, _Target] = {}
        for product in products:
            if all(total in self._totals for total in (product.one, product.other, product.rows)):
                about[product] = self._about_means(product)
        if about:
            yield from self._settle(about, (yield from self._read(list(about.values()))))

    def _read(self, targets: Sequence[_Target]) -> Steps[list[Cells]]:
        return self._measuring.read(list(map(self._measure, targets)), [(t.bands, t.purse) for t in targets])

    def _measure(self, target: _Target) -> Measure:
        unit = target.bands.unit
        return [(total.total, self._measuring.factor(_roomy(f / unit))) for total, f in target.terms.items()]

    def _settle(self, targets: Mapping[object, _Target], cells: Sequence[Cells]) -> Steps[None]:
        measuring = self._measuring
        residuals: dict[object, tuple[_Target, Floats]] = {}
        for (name, target), own in zip(targets.items(), map(measuring.own, cells), strict=True):
            if (cap := measuring.cap(target.label, own, target.bands, target.purse)) is None:
                continue
            divisor = self._totals.get(target.divisor)
            if not (target.divisor and divisor and self._is_worth_centring(cap, divisor, target.purse)):
                measuring.state(target.label, cap, target.bands)
                self._totals[name] = self._release(own, cap, target)
                continue
            self._totals[name] = rough = self._release(own, cap, target, _ROUGH_PERCENT)
            ratio = self._centre(rough.estimate, divisor.estimate)
            terms = {**target.terms, target.divisor: target.terms.get(target.divisor, 0) - ratio}
            bands = Bands(
                target.bands.unit, cap.band - 30 * BANDS_PER_OCTAVE, cap.band + 8 * BANDS_PER_OCTAVE
            )
            residuals[name] = (
                target._replace(terms=terms, bands=bands, purse=Purse(target.purse.rest())),
                ratio,
            )
        if not residuals:
            return
        cells = yield from self._read([target for target, _ in residuals.values()])
        for (name, (target, ratio)), own in zip(residuals.items(), map(measuring.own, cells), strict=True):
            rough, by = self._totals[name], self._totals[target.divisor].estimate
            cap = caps.choose_cap(measuring.people(own), target.bands, target.purse) or rough.cap
            measuring.state(target.label, cap, target.bands, " away from the mean")
            residual = self._release(own, cap, target, sizes=by.value).estimate
            self._totals[name] = rough._replace(estimate=residual + by * Estimate(ratio[:-1]))

    def _release(
        self,
        cells: Sequence[Sequence[Band]],
        cap: Cap,
        target: _Target,
        percent: int = 0,
        sizes: Floats | None = None,
    ) -> _Total:
        cost = target.purse.take(percent) if percent else target.purse.rest()
        totals = [clipped(cell, cap.band) for cell in cells]
        unit = target.bands.unit
        return _Total(self._measuring.noisy(totals, cap, unit, cost, sizes), cap, unit * edge(cap.band))

    def _is_worth_centring(self, cap: Cap, divisor: _Total, purse: Purse) -> bool:
        people = divisor.cap.people if math.isfinite(divisor.cap.people) else divisor.estimate.value.sum()
        enough = min(cap.people, people) > _CROWD * purse.deviation * self._measuring.size**0.25
        return bool(enough and cap.mass * _SKEW > (divisor.cap.mass or people))

    def _centre(self, total: Estimate, divisor: Estimate) -> Floats:
        """The ratio of all groups together, but its own for each group that clearly differs from that."""
        own = total.over(divisor, positive=False)
        centre = np.full(len(own.value) + 1, total.value.sum() / (divisor.value.sum() or 1))
        differing = self._measuring.addressable(np.abs(own.value - centre[-1]) / own.margin - 1)
        centre[differing] = own.value[differing]
        return _roomy(centre)

    def _about_means(self, product: Product) -> _Target:
        one, other, rows = (self._totals[total] for total in (product.one, product.other, product.rows))
        a, b = self._centres[product] = (
            self._centre(one.estimate, rows.estimate),
            self._centre(other.estimate, rows.estimate),
        )
        terms = {product.both: np.ones_like(a), product.rows: a * b, product.one: -b}
        terms[product.other] = terms.get(product.other, 0) - a
        highest = band_of(one.limit * other.limit) + 12 * BANDS_PER_OCTAVE
        bands = Bands(1, highest - 64 * BANDS_PER_OCTAVE, highest)
        return _Target(product.both.label, terms, bands, self._purses[product], product.rows)

    def estimate(self, statistic: Statistic) -> Estimate | None:
        needed = [*statistic.sums, *statistic.products]
        if not all(part in self._totals for part in needed):
            return None
        if statistic.kind == "total":
            return self._totals[needed[0]].estimate
        if statistic.kind == "ratio":
            return self._ratio(statistic.sums[0], statistic.sums[1], positive=statistic.name == "avg")
        name, first = statistic.name, statistic.products[0]
        both, *spreads = map(self._covariance, statistic.products)
        if name in ("corr", "regr_r2"):
            correlation = both.over((spreads[0] * spreads[1]).root())
            return correlation if name == "corr" else correlation * correlation
        if spreads:
            slope = both.over(spreads[0])
            return (
                slope
                if name == "regr_slope"
                else self._ratio(first.one, first.rows) - slope * self._ratio(first.other, first.rows)
            )
        if not name.endswith("_pop"):
            rows = np.maximum(self._totals[first.rows].estimate.value, 2)
            both = both * Estimate(rows / (rows - 1))
        return both.root() if name.startswith("stddev") else both

    def _ratio(self, above: object, below: Sum, positive: bool = True) -> Estimate:
        total, divisor = self._totals[above], self._totals[below]
        ratio = total.estimate.over(divisor.estimate, positive)
        # Nothing is known of the divisor's share that a guessed cap cut off.
        return ratio.widened(np.abs(ratio.value)) if divisor.cap.guessed or total.cap.guessed else ratio

    def _covariance(self, product: Product) -> Estimate:
        one, other = (
            self._ratio(total, product.rows) - Estimate(centre[:-1])
            for total, centre in zip((product.one, product.other), self._centres[product], strict=True)
        )
        return self._ratio(product, product.rows) - one * other


def _roomy(factors: Floats) -> Floats:
    """As the store can multiply by them."""
    return np.where(np.abs(factors) < 1 / ROOM, 0, np.clip(np.nan_to_num(factors), -ROOM, ROOM))
