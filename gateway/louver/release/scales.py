"""How a quasi-identifier's values are generalised, and what that loses.

A cell is a value, `[lo, hi]`, `{a|b}`, a hierarchy's node, or `*`, and always covers the value that it
replaces. NULL is a value like any other, which only `*` covers. Loss is the normalised certainty penalty
(Xu et al., 2006): the part of the column's range, or of its values, that a generalised cell covers.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Final, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.errors import BAD_VALUE, Refusal
from louver.names import meant
from louver.release import Floats, Integers
from louver.release.columns import Column, column_of
from louver.release.criteria import Tally, shares_of
from louver.release.writing import spelled
from louver.sql.literals import canonical
from louver_connectors.types import NUMBERS, NUMERIC, TEXT, SqlType
from louver_connectors.values.columns import joined
from louver_policies.hierarchies import read_hierarchy
from louver_policies.reading import Unreadable

ANYTHING: Final = "*"
_AUTOMATIC_RANGES: Final = (16, 8, 4, 2)


class Cells(NamedTuple):
    """A generalised column, and what each row of it lost.

    `rows` is how many rows each value seems to have, if each is spread evenly over what its cell covers.
    """

    column: Column
    loss: Floats
    rows: Floats


class Scale:
    """`nodes` gives each value's ancestor at each level, from itself to the root. Kin are side by side.

    Only a hierarchy has `names`, which has the shape of `nodes`. Its column's values are in its own order.
    """

    def __init__(self, column: Column, nodes: Integers, names: Sequence[Sequence[str | None]] = ()) -> None:
        self.column, self.nodes, self.names = column, nodes, names
        self.ranged = column.ordered and not names
        self.size = len(column.texts)
        finite = column.numbers[np.isfinite(column.numbers)] / 2 if self.ranged else np.zeros(0)
        low, high = (finite[0], finite[-1]) if len(finite) else (0, 0)
        self._places = np.append(((column.numbers / 2).clip(low, high) - low) / (high - low or 1), [0, 0])
        # The loss of each value at each level.
        self.losses = np.array([self._level_loss(level) for level in nodes])

    def _level_loss(self, nodes: Integers) -> Floats:
        low, high = np.searchsorted(nodes, nodes), np.searchsorted(nodes, nodes, "right") - 1
        return self._run_loss(low, high)

    def _run_loss(self, low: Integers, high: Integers) -> Floats:
        return self.range_loss(low, high) if self.ranged else (high > low) * (high - low + 1) / self.size

    def span_loss(self, low: Integers, high: Integers) -> Floats:
        """The loss of the narrowest cell that covers these two values and all between them."""
        return self.losses[self.level(low, high), low] if self.names else self._run_loss(low, high)

    def class_loss(self, rows: Integers, classes: Integers) -> Floats:
        return self._extent(self.column.codes[rows], classes)[-1]

    def _extent(self, codes: Integers, classes: Integers) -> tuple[Tally, Integers, Floats]:
        """The classes' values, the offset at which each class's values begin, and each class's loss."""
        tally = Tally.of(classes, codes, int(classes.max()) + 1, self.size)
        offsets = np.searchsorted(tally.classes, np.arange(tally.size + 1))
        low, high = tally.values[offsets[:-1]], tally.values[offsets[1:] - 1]
        if self.names or self.ranged:
            return tally, offsets, self.span_loss(low, high)
        return (
            tally,
            offsets,
            np.where(high >= self.column.known, 1, np.diff(offsets) / self.size) * (high > low),
        )

    def range_loss(self, low: Integers, high: Integers) -> Floats:
        placed = high < len(self.column.numbers)
        return np.where(placed, self._places[high] - self._places[low], high > low)

    def level(self, low: Integers, high: Integers) -> Integers:
        """The lowest level at which these two values, and so all between them, have one ancestor."""
        levels: Integers = (self.nodes.take(low, axis=1) != self.nodes.take(high, axis=1)).sum(axis=0)
        return levels

    def cells(self, classes: Integers, least_level: int = 0) -> Cells:
        """The narrowest cell that covers each class."""
        tally, offsets, loss = self._extent(self.column.codes, classes)
        low, high = tally.values[offsets[:-1]], tally.values[offsets[1:] - 1]
        texts, sizes = spelled(self.column.texts, self.column.type), tally.total(tally.rows)
        if self.names:
            level = self.level(low, high).clip(least_level)
            names = pa.array([name for own in self.names for name in own], pa.string())
            cells, loss = names.take(level * self.size + low), self.losses[level, low]
            nodes = (self.nodes + np.arange(len(self.nodes))[:, None] * self.size).ravel()
            own = nodes[level * self.size + low]
            low, high = (
                np.searchsorted(nodes, own) % self.size,
                (np.searchsorted(nodes, own + 1) - 1) % self.size,
            )
        else:
            if self.ranged:
                anything = high >= len(self.column.numbers)
                several = joined("[", texts.take(low), ", ", texts.take(high), "]")
            else:
                anything = loss == 1
                members = pc.replace_substring_regex(texts, r"([\\|])", r"\\\1").take(tally.values)
                several = joined("{", pc.binary_join(pa.ListArray.from_arrays(offsets, members), "|"), "}")
            cells = pc.if_else(low == high, texts.take(low), pc.if_else(anything, ANYTHING, several))
        shown = column_of(self.column.name, TEXT, [cells])
        if self.names or self.ranged:
            each = sizes / (high - low + 1)
            rows = np.cumsum(
                np.bincount(low, each, self.size + 1) - np.bincount(high + 1, each, self.size + 1)
            )
        else:
            rows = np.bincount(tally.values, (sizes / np.diff(offsets))[tally.classes], self.size)
        return Cells(shown._replace(codes=shown.codes[classes]), loss[classes], rows[: self.size].clip(0))


def scales_of(
    columns: Mapping[str, Column], quasi: Sequence[str], hierarchies: Sequence[tuple[str, Path]]
) -> list[Scale]:
    """`hierarchies` pairs a column's name, as the user typed it, with a file."""
    files: dict[str, Path] = {}
    for typed, path in hierarchies:
        name = meant(typed, dict(zip(quasi, quasi, strict=True)))
        if name is None or name in files:
            cause = "more than one" if name else "a hierarchy, but is no quasi-identifier"
            raise Refusal(BAD_VALUE, f"--hierarchy: {typed} is given {cause}")
        files[name] = path
    return [
        _in_hierarchy(columns[name], files[name]) if name in files else _automatic(columns[name])
        for name in quasi
    ]


def _automatic(column: Column) -> Scale:
    codes = np.arange(len(column.texts))
    levels = [codes]
    if placed := len(column.numbers):
        shares = shares_of(column)[:placed]
        middles = (np.cumsum(shares) - shares / 2) / shares.sum()
        for count in _AUTOMATIC_RANGES:
            if count < placed:
                levels.append(np.append((middles * count).astype(np.int64), count + codes[placed:]))
    return Scale(column, np.array([*levels, np.zeros_like(codes)]))


def _in_hierarchy(column: Column, path: Path) -> Scale:
    ancestors: dict[object, list[str]] = {}
    try:
        for value, *above in read_hierarchy(path):
            if ancestors.setdefault(meaning(value, column.type), above) is not above:
                raise Unreadable(f'lists "{value}" twice')
    except Unreadable as cause:
        raise Refusal(BAD_VALUE, f"the hierarchy {path} {cause}") from None
    texts: list[str | None] = spelled(column.texts, column.type).to_pylist()
    found = [ancestors.get(meaning(text, column.type)) if text and text.strip() else [] for text in texts]
    if missing := [text for text, above in zip(texts, found, strict=True) if above is None]:
        others = f" and {len(missing) - 1:,} more" * (len(missing) > 1)
        message = f'the hierarchy {path} lacks the value "{missing[0]}" of column {column.name}{others}'
        forms = " Write numbers as 1200.5, and dates as 2020-01-31." * column.ordered
        raise Refusal(BAD_VALUE, message, f"Each row is a value and then its ancestors.{forms}")
    # What follows the root is a remark.
    ways = [list(filter(None, takewhile(ANYTHING.__ne__, above or ()))) for above in found]
    depth = max(map(len, ways)) + 2
    # From the root down. A value with fewer ancestors stands for itself on the levels that it lacks.
    paths = [
        (ANYTHING, *way[::-1], *[text] * (depth - 1 - len(way)))
        for text, way in zip(texts, ways, strict=True)
    ]
    order = sorted(range(len(paths)), key=lambda code: ([(n is None, n) for n in paths[code][:-1]], code))
    paths = [paths[code] for code in order]
    nodes = [
        np.cumsum([0, *(one[:length] != other[:length] for one, other in pairwise(paths))])
        for length in range(depth, 0, -1)
    ]
    codes = np.argsort(order)[column.codes]
    numbers = np.append(column.numbers, [np.nan] * (len(order) - len(column.numbers)))[order]
    in_order = Column(column.name, column.type, codes, column.texts.take(order), numbers)
    return Scale(in_order, np.array(nodes), list(zip(*paths, strict=True))[::-1])


def meaning(text: str, type: SqlType) -> object:
    """A key that is equal for all the ways in which a person may write one value of that type."""
    if type.category in "BND":
        with suppress(Refusal):
            if type.name not in NUMBERS:
                return canonical(text, type.bare)
            number = canonical(text, NUMERIC)
            return number.rstrip("0").rstrip(".") if "." in number else number
    return normalize("NFC", text.strip())
