"""A column's marginal as a few bars. Their edges are round, and a rare value is never named."""

import math
from collections.abc import Mapping
from typing import Final

import numpy as np

from louver.release import Flags, Floats
from louver.release.columns import Column
from louver.release.numbers import step_of, units_of
from louver.release.writing import spelled
from louver.reports.page import Plot

MOST_PLOTS: Final = 16
# A value that fewer people have is rare.
COMMON: Final = 10
_BARS: Final = 8


def marginal(column: Column, rows: Mapping[str, np.ndarray], nameable: Flags) -> Plot:
    """Plots each series of `rows`, which count the rows with each value. The first decides the bars."""
    first = next(iter(rows.values()))
    numbers = np.append(column.numbers, [np.nan] * (len(first) - len(column.numbers)))
    placed = np.flatnonzero(np.isfinite(numbers) & (first > 0))
    if len(placed) > _BARS and column.type.name != "time":
        labels, bars = _ranges(column, numbers, placed[np.argsort(numbers[placed])], first)
    else:
        named = np.argsort(-first * nameable, kind="stable")[
            : min(_BARS, int((nameable & (first > 0)).sum()))
        ]
        named = named[np.argsort(numbers[named], kind="stable")]
        texts = spelled(column.texts.take(named), column.type).to_pylist()
        labels = [*("NULL" if text is None else text for text in texts), "others"]
        bars = np.full(len(first), len(named))
        bars[named] = np.arange(len(named))
    shares = {name: np.bincount(bars, own, len(labels)) / (own.sum() or 1) for name, own in rows.items()}
    count = len(labels) - all(own[-1] < 1e-12 for own in shares.values())
    return Plot(column.name, labels[:count], {name: own[:count].tolist() for name, own in shares.items()})


def _ranges(
    column: Column, numbers: Floats, placed: np.ndarray, rows: Floats
) -> tuple[list[str], np.ndarray]:
    unit = units_of(column.type)
    ends = np.searchsorted(np.cumsum(rows[placed]) / rows[placed].sum(), [0.02, 0.98])
    low, high = numbers[placed[ends]] / unit
    least = max(high / _BARS - low / _BARS, step_of(column.type) / unit, abs(high) * 1e-9, 1e-300)
    if column.type.category == "D":
        calendar = "Y" if least > 200 else "M" if least > 20 else "D"
        first, last = np.array([low, high]).astype("datetime64[D]").astype(f"datetime64[{calendar}]")
        dates = np.arange(first + 1, last + 2, math.ceil((int((last - first).astype(int)) + 1) / _BARS))
        edges, names = dates.astype("datetime64[D]").astype(np.float64), list(map(str, dates))
    else:
        power = 10.0 ** math.floor(math.log10(least))
        width = next(power * times for times in (1, 2, 5, 10, 20) if power * times >= least)
        start = math.floor(low / width) + 1
        edges = width * np.arange(start, max(high // width, start) + 1)
        names = [f"{edge:,.12g}" for edge in edges]
    labels = [f"under {names[0]}", *(f"from {name}" for name in names)]
    bars = np.where(np.isnan(numbers), len(labels), np.searchsorted(edges, numbers / unit, "right"))
    return [*labels, "NULL"], bars
