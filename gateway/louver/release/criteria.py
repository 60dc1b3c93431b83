"""What each class of an anonymised table must meet, measured for all classes at once.

k counts people (Sweeney, 2002). Distinct and entropy l-diversity (Machanavajjhala et al., 2007) and
p-sensitivity (Truta and Vinay, 2006) do not count NULL as a value. t-closeness (Li, Li and
Venkatasubramanian, 2007) is by earth mover's distance: along the ranks of numbers and times, and with all
other values equally far apart. (epsilon, m)-anonymity is that of Li, Tao and Xiao (2008).

Where people have several rows, each criterion must hold both by rows and with each person weighing the
same, so that one person's many rows cannot stand in for the diversity of a class.
"""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.release import Flags, Floats, Integers
from louver.release.columns import Column, renumbered

# Larger than the rounding in a sum of floats, so that a checker that adds in another order agrees.
_SLACK: Final = 1e-9


class Amount(NamedTuple):
    """With `relative`, `size` is a part of something else, and was given as a percentage."""

    size: float
    relative: bool = False

    def __str__(self) -> str:
        return f"{self.size * 100:g}%" if self.relative else f"{self.size:g}"


class Criteria(NamedTuple):
    k: int
    l: int | None = None  # noqa: E741
    entropy: bool = False
    p: int | None = None
    t: float | None = None
    epsilon: Amount | None = None
    m: int | None = None

    def terms(self) -> dict[str, str]:
        given = {name: str(value) for name, value in self._asdict().items() if value is not None}
        del given["entropy"]
        return {"entropy l" if name == "l" and self.entropy else name: value for name, value in given.items()}


class People(NamedTuple):
    """`codes` numbers each row's person from 0. A row with no sure person has the code `total`."""

    kind: str
    codes: Integers
    total: int

    @classmethod
    def one_a_row(cls, rows: int) -> "People":
        return cls("person", np.arange(rows), rows)

    def among(self, rows: Integers, classes: Integers, count: int) -> Integers:
        """How many people each class has."""
        if self.total == len(self.codes):
            return np.bincount(classes, minlength=count)
        tally = Tally.of(classes, self.codes[rows], count, self.total + 1)
        return tally.distinct(self.total)

    def weights(self, rows: Integers, classes: Integers) -> Floats:
        """A person weighs 1 in each of their classes, shared among their rows there."""
        own = self.codes[rows]
        pairs = renumbered(classes * (self.total + 1) + own)
        return (own < self.total) / np.bincount(pairs)[pairs]


class Tally(NamedTuple):
    """How many rows of each class have each value, in order of both, leaving out the zeros."""

    classes: Integers
    values: Integers
    rows: np.ndarray
    size: int

    @classmethod
    def of(
        cls, classes: Integers, values: Integers, size: int, width: int, weights: Floats | None = None
    ) -> "Tally":
        keys = classes * width + values
        if weights is not None:
            found, places = np.unique(keys, return_inverse=True)
            rows = np.bincount(places, weights)
        elif size * width > 4 * len(keys):
            found, rows = np.unique(keys, return_counts=True)
        else:
            rows = np.bincount(keys)
            found, rows = np.flatnonzero(rows), rows[rows > 0]
        return cls(*np.divmod(found, width), rows, size)

    def total(self, amounts: np.ndarray) -> Floats:
        return np.bincount(self.classes, amounts, self.size).astype(np.float64)

    def distinct(self, below: int) -> Integers:
        """How many distinct values under the code `below` each class has.

        With weights, it is how many values can at least each be had by a different person. The weights are
        a fractional matching of people to values, and the largest whole matching is never smaller.
        """
        return np.ceil(self.total(self.rows.clip(0, 1) * (self.values < below)) - _SLACK).astype(np.int64)

    def entropy(self, below: int) -> Floats:
        rows = self.rows * (self.values < below)
        totals = self.total(rows).clip(_SLACK)
        entropy: Floats = np.log(totals) - self.total(rows * np.log(rows.clip(_SLACK))) / totals
        return entropy

    def distance(self, overall: Floats, ordered: bool) -> Floats:
        """The earth mover's distance from the shares in `overall`."""
        sizes = self.total(self.rows).clip(_SLACK)
        if not ordered or len(overall) < 3:
            return self.total((self.rows / sizes[self.classes] - overall[self.values]).clip(0))
        # From one of its values to the next, a class's cumulative share is level, and the table's
        # crosses it at most once.
        level = (np.cumsum(self.rows) - (np.cumsum(sizes) - sizes)[self.classes]) / sizes[self.classes]
        rising = np.cumsum(overall)
        area = np.append(0, np.cumsum(rising))
        first = np.diff(self.classes, prepend=-1) > 0
        start, stop = self.values, np.where(np.roll(first, -1), len(overall), np.roll(self.values, -1))
        cross = np.searchsorted(rising, level).clip(start, stop)
        between = level * (2 * cross - start - stop) + area[start] + area[stop] - 2 * area[cross]
        return self.total(between + first * area[start]) / (len(overall) - 1)

    def nearness(self, numbers: Floats, epsilon: Amount) -> Floats:
        """The largest part of a class that lies within `epsilon` of one of its values."""
        placed = self.values < len(numbers)
        classes, own, width = self.classes[placed], numbers[self.values[placed]], len(numbers) + 2
        size = np.abs(np.nan_to_num(own, posinf=0, neginf=0))
        reach = (epsilon.size * size if epsilon.relative else epsilon.size) + size * 1e-15
        keys, before = self.classes * width + self.values, np.append(0, np.cumsum(self.rows))
        low = np.searchsorted(keys, classes * width + np.searchsorted(numbers, own - reach))
        high = np.searchsorted(keys, classes * width + np.searchsorted(numbers, own + reach, "right"))
        most = np.zeros(self.size)
        np.maximum.at(most, classes, before[high] - before[low])
        return most / np.maximum(self.total(self.rows), 1)


class Measure(NamedTuple):
    """One criterion, with each class's figure and whether that passes. In `says`, # stands for a figure."""

    term: str
    says: str
    figures: np.ndarray
    met: Flags


class Judge:
    """Holds one table's classes to the criteria. Closeness is to that table's own distribution."""

    def __init__(self, criteria: Criteria, people: Sequence[People], sensitive: Sequence[Column]) -> None:
        self.criteria, self.people, self.sensitive = criteria, people, sensitive
        rows = np.arange(len(people[0].codes))
        self._repeated = [
            own for own in people if 0 < own.total < len(rows) and criteria != Criteria(criteria.k)
        ]
        whole = self._weighings(rows, np.zeros_like(rows))
        self._overall = [[shares_of(column, weights) for column in sensitive] for weights in whole]

    def _weighings(self, rows: Integers, classes: Integers) -> list[Floats | None]:
        return [None, *(own.weights(rows, classes) for own in self._repeated)]

    def only(self, rows: Integers) -> "Judge":
        """The judge of the table that has only those rows."""
        people = []
        for kind, codes, count in self.people:
            found, own = np.unique(codes[rows], return_inverse=True)
            people.append(People(kind, own, int((found < count).sum())))
        return Judge(self.criteria, people, [column.only(rows) for column in self.sensitive])

    def passes(self, rows: Integers, classes: Integers, count: int) -> Flags:
        met: Flags = np.logical_and.reduce([measure.met for measure in self._measures(rows, classes, count)])
        return met

    def require_possible(self) -> None:
        """Refuses criteria that the whole table fails as one class, as no grouping can then meet them."""
        rows = np.arange(len(self.people[0].codes))
        for term, says, figures, met in self._measures(rows, np.zeros_like(rows), 1):
            if not met[0]:
                wanted = f"{term} = {self.criteria.terms()[term]}"
                hint = "Name the kind of people to protect with --person." if self.people[1:] else None
                message = f"{wanted} is impossible: {says.replace('#', f'{figures[0]:,.7g}', 1)}"
                raise Refusal(BAD_VALUE, message, hint if term == "k" else None)

    def _measures(self, rows: Integers, classes: Integers, count: int) -> Iterator[Measure]:
        wanted = self.criteria
        for people in self.people:
            found, kind = (
                people.among(rows, classes, count),
                f" of kind {people.kind}" * (len(self.people) > 1),
            )
            yield Measure("k", f"the table has only # people{kind}", found, found >= wanted.k)
        if wanted == Criteria(wanted.k):
            return
        for weights, shares in zip(self._weighings(rows, classes), self._overall, strict=True):
            for column, overall in zip(self.sensitive, shares, strict=True):
                tally = Tally.of(classes, column.codes[rows], count, len(column.texts), weights)
                name = column.name + ", with each person counted once" * (weights is not None)
                yield from self._of_secret(tally, column, overall, name)

    def _of_secret(self, tally: Tally, column: Column, overall: Floats, name: str) -> Iterator[Measure]:
        wanted = self.criteria
        for term, least in (("entropy l" if wanted.entropy else "l", wanted.l), ("p", wanted.p)):
            if least:
                found = tally.distinct(column.known)
                yield Measure(term, f"there are only # distinct values of {name}", found, found >= least)
        if wanted.l and wanted.entropy:
            spread = np.exp(tally.entropy(column.known))
            says = f"the whole table reaches only # for {name}"
            yield Measure("entropy l", says, spread, spread >= wanted.l - _SLACK)
        if wanted.t is not None:
            far = tally.distance(overall, column.ordered)
            yield Measure("t", f"# for {name}", far, far <= max(wanted.t - _SLACK, _SLACK))
        if wanted.epsilon and wanted.m:
            near = tally.nearness(column.numbers, wanted.epsilon)
            says = f"a share of # of all rows lies within {wanted.epsilon} of one value of {name}"
            yield Measure("m", says, near, near * wanted.m <= 1 + _SLACK)


def shares_of(column: Column, weights: Floats | None = None) -> Floats:
    amounts = np.bincount(column.codes, weights, len(column.texts))
    return amounts / (float(amounts.sum()) or 1)
