"""Sums and counts, and what follows from them: averages, ratios, variances and covariances.

A sum that is to be divided by another is measured twice where there are people enough. A rough ratio
r comes first. Then the store clips each person's residual, x - r * n, which is far smaller than their
x, and the sum is r * n plus the noisy residuals. Products are summed about the released means in the
same way. For them r can often come from the first read, which gives the covariance within each person.
That saves a read of the store, and so do `slices`, from which the gateway can clip the residuals itself.

Each step is one clipped sum with the sensitivity that `clipping` gives, and the factors that it sends
to the store are released values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.sql.tree import Cast
from louver.statistics.aggregates import Product, Statistic, Sum, band_of
from louver.statistics.measures import caps
from louver.statistics.measures.caps import Bands, Cap, Floats
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, Band, clipped, edge
from louver.statistics.measures.estimates import Estimate
from louver.statistics.measures.measuring import Cells, Measuring
from louver.statistics.measures.purse import Purse
from louver.statistics.measures.slices import WIDTH, Slices
from louver.statistics.measures.totals import ROOM, Factor, Measure
from louver.statistics.terms import Steps, compute
from louver_connectors.types import FLOAT8

# Residuals are worth a second step with this many people to a deviation of the noise, unless the cap
# is this many times what the divisor's cap would add at the mean.
_CROWD: Final = 40
_SKEW: Final = 4
_ROUGH_PERCENT: Final = 7
# The spread within people is worth this much of a purse where they are this many, with this many rows.
_WITHIN_PERCENT: Final = 12
_GREAT_CROWD: Final = 150
_FEW_ROWS: Final = 4
# The part of a residual's cap by which a rough mean may be off.
_SLIGHT: Final = 0.15
# Slices serve where a residual's cap is this many times what their width can add to it.
_SHARP: Final = 3


def plain(total: Sum) -> Measure:
    return [(total.total, Factor(1 / total.bands.unit))]


def within_people(product: Product) -> Measure:
    """A person's sample covariance times their rows."""
    rows = Cast(FLOAT8, product.rows.total)
    own = compute(
        "-", compute("*", product.both.total, rows), compute("*", product.one.total, product.other.total)
    )
    return [(compute("/", own, compute("nullif", compute("-", rows, 1), 0)), Factor(1))]


class _Target(NamedTuple):
    """A sum of `terms`, each with a factor for every group and then the usual one."""

    label: str
    terms: Mapping[Sum, Floats]
    bands: Bands
    purse: Purse

    def less(self, total: Sum, factors: Floats) -> _Target:
        return self._replace(terms={**self.terms, total: self.terms.get(total, 0) - factors})


class _Residual(NamedTuple):
    """What is left of a total after `ratio` times its `divisor`. `rough` is a cap to fall back on."""

    target: _Target
    divisor: Sum
    ratio: Floats
    rough: Cap


class _Total(NamedTuple):
    """`limit` is the cap on one person, and `spread` that on their residual if there was one."""

    estimate: Estimate
    cap: Cap
    limit: float
    spread: float = math.inf


_Name = Sum | Product
_Residuals = dict[_Name, _Residual]


class Moments:
    """`divisors` gives the sum by which each other is mostly divided. No divisor has one itself."""

    def __init__(
        self, measuring: Measuring, purses: Mapping[object, Purse], divisors: Mapping[Sum, Sum]
    ) -> None:
        self._measuring, self._purses, self._divisors = measuring, dict(purses), divisors
        self._totals: dict[object, _Total] = {}
        self._centres: dict[Product, tuple[Floats, Floats]] = {}

    def measure(
        self, cells: Mapping[_Name, Cells], products: Sequence[Product], slices: Mapping[Sum, Slices]
    ) -> Steps[None]:
        """`cells` are those of each sum, measured `plain`, and perhaps of products `within_people`.

        A sum that has `slices` has them with its divisor.
        """
        ones, residuals = np.ones(self._measuring.size + 1), _Residuals()
        for total in sorted((s for s in cells if isinstance(s, Sum)), key=self._divisors.__contains__):
            target = _Target(total.label, {total: ones}, total.bands, self._purses[total])
            residuals |= self._first(total, target, cells[total], self._divisors.get(total))
        for total, own in slices.items():
            if total in residuals:
                residuals |= self._from_slices(total, residuals.pop(total), own)
        products = [p for p in products if {p.one, p.other, p.rows} <= self._totals.keys()]
        likely = {p: found for p in products if p in cells and (found := self._likely(p, cells[p]))}
        # Products are read about the rough means, together with the residuals. They are read again only
        # if the residuals then move a mean much.
        about: dict[_Name, _Target] = {product: self._about_means(product) for product in products}
        guessed: _Residuals = {
            p: rough._replace(target=about[p].less(p.rows, rough.ratio)) for p, rough in likely.items()
        }
        read = yield from self._read(about, residuals | guessed)
        self._refine(residuals, read)
        if any(map(self._has_moved, products)):
            about, guessed = {product: self._about_means(product) for product in products}, {}
            read = yield from self._read(about, {})
        self._refine(guessed, read)
        residuals = {}
        for product in products:
            if product not in guessed:
                residuals |= self._first(product, about[product], read[product], product.rows)
        self._refine(residuals, (yield from self._read({}, residuals)))

    def _read(self, about: Mapping[_Name, _Target], residuals: _Residuals) -> Steps[dict[_Name, Cells]]:
        targets = {**about, **{name: residual.target for name, residual in residuals.items()}}
        if not targets:
            return {}
        measures = [
            [
                (total.total, self._measuring.factor(_bounded(f / t.bands.unit)))
                for total, f in t.terms.items()
            ]
            for t in targets.values()
        ]
        cells = yield from self._measuring.read(measures)
        return dict(zip(targets, cells, strict=True))

    def _first(self, name: _Name, target: _Target, cells: Cells, divisor: Sum | None) -> _Residuals:
        """Releases the total: for good, or else roughly, and then gives the residual that is to follow."""
        measuring, own = self._measuring, self._measuring.own(cells)
        if (cap := measuring.cap(target.label, own, target.bands, target.purse)) is None:
            return {}
        if not (divisor and divisor in self._totals and self._is_worth_centring(cap, divisor, target.purse)):
            measuring.state(target.label, cap, target.bands)
            self._totals[name] = self._release(own, cap, target)
            return {}
        self._totals[name] = rough = self._release(own, cap, target, _ROUGH_PERCENT)
        ratio = self._centre(rough.estimate, self._totals[divisor].estimate)
        bands = Bands(target.bands.unit, cap.band - 30 * BANDS_PER_OCTAVE, cap.band + 8 * BANDS_PER_OCTAVE)
        rest = target._replace(bands=bands, purse=Purse(target.purse.rest()))
        return {name: _Residual(rest.less(divisor, ratio), divisor, ratio, cap)}

    def _from_slices(self, total: Sum, residual: _Residual, slices: Slices) -> _Residuals:
        """Releases the residual; or gives it back to be read, if it is too small for the slices to show."""
        target, ratio = residual.target, residual.ratio
        own = self._measuring.own(slices.cells(1, _bounded(-ratio[:-1] / target.bands.unit)))
        cap = self._residual_cap(residual, own)
        blur = WIDTH * np.abs(ratio).max() * self._totals[residual.divisor].limit
        if target.bands.unit * edge(cap.band) < _SHARP * blur:
            return {total: residual._replace(target=target._replace(purse=Purse(target.purse.rest())))}
        self._settle(total, residual, own, cap)
        return {}

    def _refine(self, residuals: _Residuals, cells: Mapping[_Name, Cells]) -> None:
        for name, residual in residuals.items():
            own = self._measuring.own(cells[name])
            self._settle(name, residual, own, self._residual_cap(residual, own))

    def _residual_cap(self, residual: _Residual, own: Sequence[Sequence[Band]]) -> Cap:
        target = residual.target
        return caps.choose_cap(self._measuring.people(own), target.bands, target.purse) or residual.rough

    def _settle(self, name: _Name, residual: _Residual, own: Sequence[Sequence[Band]], cap: Cap) -> None:
        target, by = residual.target, self._totals[residual.divisor].estimate
        self._measuring.state(target.label, cap, target.bands, " away from the mean")
        rest = self._release(own, cap, target, sizes=by.value)
        whole = rest.estimate + by * Estimate(residual.ratio[:-1])
        self._totals[name] = self._totals.get(name, rest)._replace(estimate=whole, spread=rest.limit)

    def _likely(self, product: Product, cells: Cells) -> _Residual | None:
        """The product's mean within people, which needs no centre, as a guess at its mean across them."""
        measuring, purse, rows = self._measuring, self._purses[product], self._totals[product.rows]
        if rows.limit < _FEW_ROWS or not self._is_crowd(rows.cap.people, _GREAT_CROWD, purse):
            return None
        bands = self._product_bands(product)
        target = _Target(product.both.label, {}, bands, Purse(purse.take(_WITHIN_PERCENT)))
        cap = caps.choose_cap(measuring.people(own := measuring.own(cells)), bands, target.purse)
        self._purses[product] = Purse(purse.rest())
        if cap is None or not self._is_worth_centring(cap, product.rows, self._purses[product]):
            return None
        ratio = self._centre(self._release(own, cap, target).estimate, rows.estimate)
        return _Residual(target, product.rows, ratio, cap)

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

    def _is_worth_centring(self, cap: Cap, divisor: Sum, purse: Purse) -> bool:
        below = self._totals[divisor]
        people = below.cap.people if math.isfinite(below.cap.people) else below.estimate.value.sum()
        even = bool(cap.mass * _SKEW > (below.cap.mass or people))
        return even and self._is_crowd(min(cap.people, people), _CROWD, purse)

    def _is_crowd(self, people: float, least: float, purse: Purse) -> bool:
        return bool(people > least * purse.deviation * self._measuring.size**0.25)

    def _centre(self, total: Estimate, divisor: Estimate) -> Floats:
        """The ratio of all groups together, but its own for each group that clearly differs from that."""
        own = total.over(divisor, positive=False)
        centre = np.full(len(own.value) + 1, total.value.sum() / (divisor.value.sum() or 1))
        differing = self._measuring.addressable(np.abs(own.value - centre[-1]) / own.margin - 1)
        centre[differing] = own.value[differing]
        return _bounded(centre)

    def _means(self, product: Product) -> tuple[Floats, Floats]:
        one, other, rows = (
            self._totals[part].estimate for part in (product.one, product.other, product.rows)
        )
        return self._centre(one, rows), self._centre(other, rows)

    def _about_means(self, product: Product) -> _Target:
        a, b = self._centres[product] = self._means(product)
        terms = {product.both: np.ones_like(a), product.rows: a * b, product.one: -b}
        target = _Target(product.both.label, terms, self._product_bands(product), self._purses[product])
        return target.less(product.other, a)

    def _product_bands(self, product: Product) -> Bands:
        limits = self._totals[product.one].limit * self._totals[product.other].limit
        highest = band_of(limits) + 12 * BANDS_PER_OCTAVE
        return Bands(1, highest - 64 * BANDS_PER_OCTAVE, highest)

    def _has_moved(self, product: Product) -> bool:
        """Whether a mean that the product was read about is off by enough to widen its cap."""
        moves = (
            np.abs(new - old).max()
            for new, old in zip(self._means(product), self._centres[product], strict=True)
        )
        spreads = (self._totals[total].spread for total in (product.one, product.other))
        rows = self._totals[product.rows].limit
        return any(move * rows > _SLIGHT * spread for move, spread in zip(moves, spreads, strict=True))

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


def _bounded(factors: Floats) -> Floats:
    """Held to sizes by which the store can multiply a sum without overflow or underflow."""
    return np.where(np.abs(factors) < 1 / ROOM, 0, np.clip(np.nan_to_num(factors), -ROOM, ROOM))
