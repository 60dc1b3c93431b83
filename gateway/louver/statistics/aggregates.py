"""Turns each aggregate into a statistic: what must be summed for each person, and how it is then read."""

from __future__ import annotations

import math
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import replace

from louver.sql.dialects.writer import signature
from louver.sql.tree import Aggregate, Call, Cast, Constant, Expr
from louver.sql.walk import TRUE, conjoin, conjuncts, text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import LARGEST, Safe
from louver.statistics.expressions.times import MOMENTS, on_calendar
from louver.statistics.expressions.within import (
    SPREADS,
    as_numeric,
    exact_sum,
    fraction_of,
    interchangeable,
    summable,
)
from louver.statistics.measures.caps import Bands
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE
from louver.statistics.rows.shapes import Shapes
from louver.statistics.rows.tracking import Tracker
from louver.statistics.terms import holds, only, refuse, whole
from louver_connectors.types import FLOAT8, INT4, INT8, NUMBERS, NUMERIC, TEXT, SqlType

# Caps are sought between these powers of two, and up to so many rows of one person.
SMALLEST_OCTAVE: Final = -30
LARGEST_OCTAVE: Final = 64
_ROWS_OCTAVE: Final = 24
# Which pairs of its two arguments each of these needs the covariance of.
PAIRED: Final = {
    **dict.fromkeys(("covar_pop", "covar_samp"), ((0, 1),)),
    **dict.fromkeys(("corr", "regr_r2"), ((0, 1), (0, 0), (1, 1))),
    **dict.fromkeys(("regr_slope", "regr_intercept"), ((0, 1), (1, 1))),
}
_TRY: Final = "Try count, sum, avg, variance, stddev, corr, percentile_cont, min or max."


class Sum(Struct, frozen=True):
    """`total` aggregates one person's rows in one group. `label` names it to users."""

    total: Expr
    bands: Bands
    label: str


class Product(Struct, frozen=True):
    """The sum of `one` times `other`, over the rows that `rows` counts."""

    both: Sum
    one: Sum
    other: Sum
    rows: Sum


class Statistic(Struct, frozen=True):
    """A `total` has one sum and a `ratio` two; a `spread` is the aggregate `name` of its `products`.

    A `distinct` counts the different values of its sum's `total`, which is a row. A `quantile` finds the
    `value` at `fraction`. The true answer is within `low` and `high`. A total that is not `shown` is only
    part of a ratio.
    """

    kind: Literal["total", "ratio", "spread", "distinct", "quantile"]
    name: str
    type: SqlType
    sums: tuple[Sum, ...] = ()
    products: tuple[Product, ...] = ()
    value: Safe | None = None
    fraction: float = 0
    low: float = -math.inf
    high: float = math.inf
    shown: bool = True


def band_of(size: float) -> int:
    return math.ceil(math.log2(size) * BANDS_PER_OCTAVE)


def scaled(value: Expr) -> tuple[float, Expr]:
    """`value` as a constant factor times something, with casts, guards and NULLIF(..., 0) seen through."""
    match value:
        case Call(name="case", args=(_, operand, Constant(text=None))):
            return scaled(operand)
        case Cast(operand=operand) if value.type.name in NUMBERS and operand.type.name in NUMBERS:
            return scaled(operand)
        case Call(name="nullif", args=(operand, Constant(text=str(zero)))) if (
            value.type.name in NUMBERS and not float(zero)
        ):
            return scaled(operand)
        case Call(
            name="*", args=(Constant(text=str(text)), operand) | (operand, Constant(text=str(text)))
        ) if value.type.name in NUMBERS:
            factor, rest = scaled(operand)
            return float(text) * factor, rest
    return 1, value


class Reader:
    """Reads the aggregates of one query. With `single`, no person has two rows."""

    def __init__(self, tracker: Tracker, shapes: Shapes, single: bool, grouped: bool) -> None:
        self._tracker, self._shapes, self._single = tracker, shapes, single
        self._counts = Bands(1, 0, 0 if single else _ROWS_OCTAVE * BANDS_PER_OCTAVE, declared=True)
        self._grouped = grouped
        self._filters: list[Expr | None] = [None]

    def statistic(self, node: Aggregate) -> Statistic:
        name, type = node.name, node.type
        condition = node.filter and self._tracker.value(node.filter).expr
        given = [key.value for key in node.order] if node.within_group else list(node.args)
        self._filters += [condition] * (condition not in self._filters)
        filtered = f" in filter {self._filters.index(condition)}" if condition else ""
        if name == "count":
            return self._count(node, condition, filtered)
        kinds = {arg.type.name for arg in given}
        if name in ("min", "max", "percentile_cont", "percentile_disc") and kinds <= NUMBERS | MOMENTS:
            return self._quantile(node, given[0], condition)
        if node.distinct or not kinds <= NUMBERS or name not in ("sum", "avg", *SPREADS, *PAIRED):
            what = f"{name}(DISTINCT ...)" if node.distinct else signature(replace(node, args=tuple(given)))
            if name in ("bool_or", "bool_and", "every"):
                raise refuse(f"{what} cannot be made private, as one person decides it", "Count with FILTER.")
            by_value = "Count by that value with GROUP BY."
            raise refuse(
                f"{what} cannot be made private", by_value if name in ("min", "max", "mode") else _TRY
            )
        values = [summable(self._tracker.value(arg)) for arg in given]
        # corr and its kin take double precision, to which PostgreSQL turns a numeric by way of text.
        bare = [arg.operand if isinstance(arg, Cast) and arg.type == FLOAT8 else arg for arg in given]
        exact = [as_numeric(arg, self._tracker.value, self._tracker.dialect) for arg in bare]
        present = [holds("is not null", n or value.expr) for n, value in zip(exact, values, strict=True)]
        condition = conjoin([*conjuncts(condition), *(present if len(given) > 1 else ())])
        exact = [numeric and only(condition, numeric) for numeric in exact]
        values = [replace(value, expr=only(condition, value.expr)) for value in values]
        labels = [self._tracker.describe(arg) + " in pairs" * (len(given) > 1) + filtered for arg in given]
        sums = list(map(self._sum, values, exact, (f"sum({label})" for label in labels)))
        low, high = (values[0].low, values[0].high) if values[0].declared else (-math.inf, math.inf)
        if name == "sum":
            return Statistic("total", name, type, (sums[0],), low=0 if low >= 0 else -math.inf)
        rows = self._rows(exact[0] or values[0].expr, labels[0])
        if name == "avg":
            return Statistic("ratio", name, type, (sums[0], rows), low=low, high=high)

        def product(a: int, b: int) -> Product:
            one, other = exact[a], exact[b]
            numeric = one and other and Call(NUMERIC, "*", (one, other))
            label = f"the spread of {labels[a]}" + f" with {labels[b]}" * (a != b)
            return Product(
                self._sum(maths.multiply(values[a], values[b]), numeric, label), sums[a], sums[b], rows
            )

        products = tuple(product(*pair) for pair in PAIRED.get(name, ((0, 0),)))
        ends = {"corr": (-1, 1), "regr_r2": (0, 1)}.get(name, (-math.inf, math.inf))
        if name in SPREADS:
            ends = (0, high - low if name.startswith("stddev") else (high - low) ** 2)
        return Statistic("spread", name, type, products=products, low=ends[0], high=ends[1])

    def _rows(self, value: Expr, label: str) -> Sum:
        while isinstance(value, Cast):
            value = value.operand
        if value in self._tracker.never_null or text_of(value) is not None:
            return Sum(Aggregate(INT8, "count", ()), self._counts, "count(*)")
        return Sum(Aggregate(INT8, "count", (value,)), self._counts, f"count({label})")

    def _count(self, node: Aggregate, condition: Expr | None, filtered: str) -> Statistic:
        given = node.args[0] if node.args else TRUE
        fields = given.args if isinstance(given, Call) and given.name == "row" else ()
        # A row is counted whatever its fields hold.
        value = self._tracker.value(given) if node.args and not fields else Safe(TRUE)
        label = (self._tracker.describe(given) if node.args else "*") + filtered
        present = conjoin([*conjuncts(condition), holds("is not null", value.expr)])
        if not node.distinct:
            counted = only(present, whole(1)) if condition else value.expr
            return Statistic("total", "count", node.type, (self._rows(counted, label),), low=0)
        label = f"count(distinct {label})"
        if self._shapes.is_person(given):
            bands = self._counts if self._grouped else replace(self._counts, highest=0)
            people = Sum(Aggregate(INT8, "max", (only(present, whole(1)),)), bands, label)
            return Statistic("total", "count", node.type, (people,), low=0)
        first = only(condition, whole(1) if fields else maths.settled(value).expr)
        rest = (interchangeable(maths.settled(self._tracker.value(field)).expr) for field in fields)
        counting = Sum(Call(SqlType("record"), "row", (first, *rest)), self._counts, label)
        return Statistic("distinct", "count", node.type, (counting,), low=0)

    def _sum(self, value: Safe, numeric: Expr | None, label: str) -> Sum:
        declared = value.declared and 1 / LARGEST < value.size < LARGEST
        unit = value.size if declared else 1
        least = 2.0**SMALLEST_OCTAVE * min(unit, 1) if value.scale is None else 10.0 ** -min(value.scale, 9)
        most = max(min(value.size * (1 if self._single else 2**_ROWS_OCTAVE), 2**LARGEST_OCTAVE), unit)
        bands = Bands(unit, min(band_of(least / unit), 0), band_of(most / unit), declared)
        own = Aggregate(FLOAT8, "max", (maths.tame(value, LARGEST**2).expr,))
        return Sum(
            own if self._single else exact_sum(value, own, self._tracker.dialect, numeric).expr, bands, label
        )

    def _quantile(self, node: Aggregate, given: Expr, condition: Expr | None) -> Statistic:
        fraction = {"min": 0.0, "max": 1.0}.get(node.name)
        if fraction is None:
            fraction = 1 - fraction_of(node) if node.order[0].descending else fraction_of(node)
        value = self._tracker.value(given)
        if given.type.name == "date":
            days = Call(INT4, "-", (on_calendar(value.expr), Constant(given.type, "1970-01-01")))
            value = Safe(days, -4e5, 3e6, 1, 0)
        elif given.type.name in MOMENTS:
            seconds = Call(FLOAT8, "date_part", (Constant(TEXT, "epoch"), on_calendar(value.expr)))
            value = Safe(seconds, -4e10, 3e11, 1e-24)
        value = maths.within(maths.settled(value), -LARGEST, LARGEST)
        value = replace(value, expr=only(condition, value.expr))
        low, high = (value.low, value.high) if value.declared else (-math.inf, math.inf)
        # For an extreme, each person has one value in each group: their own extreme.
        bands = replace(self._counts, highest=0) if fraction in (0, 1) and not self._grouped else self._counts
        rows = Sum(
            Aggregate(INT8, "count", ()), bands, f"the rows in {node.name}({self._tracker.describe(given)})"
        )
        return Statistic("quantile", node.name, node.type, (rows,), (), value, fraction, low, high)
