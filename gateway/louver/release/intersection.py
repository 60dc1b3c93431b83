"""What several releases of one table reveal together (Ganta, Kasiviswanathan and Smith, 2008).

Someone who knows a person's quasi-identifiers finds the classes that cover them in each release. Only
the people who fit all of those cells are left to hide among, and only the secrets that all have.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from louver.errors import BAD_VALUE, Refusal
from louver.names import column_meant, meant
from louver.release import Flags, Integers, Progress
from louver.release.columns import Column, classes_of, column_of, shuffled
from louver.release.criteria import People, Tally
from louver.release.scales import ANYTHING, Scale, meaning
from louver.reports.page import Section, percent
from louver.sql.fitting import VisibleTable
from louver.sql.literals import canonical

_MOST_TRIED, _FEWEST_TRIED, _ROWS_LOOKED_AT = 1000, 200, 200_000_000
_RANGE: Final = re.compile(r"\[(.+), (.+)\]")
_MEMBER: Final = re.compile(r"((?:\\.|[^\\|])*)\|", re.DOTALL)


class Intersection(Struct, frozen=True):
    """What an attacker with all the releases learns of `tried` people, of whom `found` are in every one.

    Of those found, `alone` match nobody else and `under_k` match fewer than k people. `disclosed` counts,
    by column, those whose secret is down to one value, though each release by itself left several.
    """

    tried: int
    found: int
    k: int
    smallest_crowd: int
    alone: int
    under_k: int
    disclosed: dict[str, int]

    def section(self, names: Sequence[str]) -> Section:
        def of_found(count: int) -> str:
            return f"{count:,} ({percent(count / (self.found or 1))})"

        facts = {
            f"In each release, of {self.tried:,} people tried": f"{self.found:,}",
            f"Left among fewer than {self.k} people": of_found(self.under_k),
            "Left alone": of_found(self.alone),
            "Smallest crowd that is left": f"{self.smallest_crowd:,}",
            **{f"Newly disclosed: {name}": of_found(count) for name, count in self.disclosed.items()},
        }
        note = f"For someone who also holds {', '.join(names)}. The people were drawn at random."
        return Section("Intersection with earlier releases", facts, [note])


class _Covers(NamedTuple):
    """Which of a scale's values each cell of a column covers: from `low` to `high`, or only its `members`."""

    low: Integers
    high: Integers
    members: dict[int, Integers]

    def holding(self, value: int) -> Flags:
        holds = (self.low <= value) & (value <= self.high)
        for cell in self.members.keys() & np.flatnonzero(holds).tolist() if self.members else ():
            holds[cell] = value in self.members[cell]
        return holds

    def held(self, cell: int, values: Integers) -> Flags:
        if cell in self.members:
            return np.isin(values, self.members[cell])
        return (values >= int(self.low[cell])) & (values <= int(self.high[cell]))


class Release:
    """A release, read against the table that it was made from."""

    def __init__(self, name: str, columns: Mapping[str, Column], scales: Sequence[Scale]) -> None:
        self._columns = columns
        self._scales = [scale for scale in scales if meant(scale.column.name, columns)]
        if not self._scales:
            raise Refusal(BAD_VALUE, f"{name} has none of the quasi-identifiers as a column")
        shown = [column_meant(scale.column.name, columns, name) for scale in self._scales]
        self._classes = classes_of([column.codes for column in shown], len(shown[0].codes))
        firsts = np.unique(self._classes, return_index=True)[1]
        self._cells = [column.codes[firsts] for column in shown]
        self._covers = [_covers(name, *pair) for pair in zip(shown, self._scales, strict=True)]
        parts = zip(self._covers, self._cells, self._scales, strict=True)
        self._widths = sum((own.high - own.low + 1)[cells] / scale.size for own, cells, scale in parts)

    def secrets(self, secret: Column) -> list[set[object]] | None:
        """The values of `secret` in each class, or None if the release lacks that column."""
        if (column := meant(secret.name, self._columns)) is None:
            return None
        values = [text and meaning(text.removeprefix("'"), secret.type) for text in column.texts.to_pylist()]
        tally = Tally.of(self._classes, column.codes, len(self._cells[0]), len(values))
        found: list[set[object]] = [set() for _ in range(tally.size)]
        for number, value in zip(tally.classes.tolist(), tally.values.tolist(), strict=True):
            found[number].add(values[value])
        return found

    def covering(self, row: int) -> Integers:
        classes = np.arange(len(self._cells[0]))
        for scale, covers, cells in zip(self._scales, self._covers, self._cells, strict=True):
            classes = classes[covers.holding(int(scale.column.codes[row]))[cells[classes]]]
        return classes

    def fitting(self, classes: Integers, rows: Integers) -> Integers:
        """The ones among the table's `rows` that the narrowest of `classes` covers."""
        narrowest = classes[np.asarray(self._widths)[classes].argmin()]
        for scale, covers, cells in zip(self._scales, self._covers, self._cells, strict=True):
            rows = rows[covers.held(int(cells[narrowest]), scale.column.codes[rows])]
        return rows


def generalized_in(releases: Iterable[Mapping[str, Column]], table: VisibleTable) -> list[str]:
    """The table's columns of which some release has generalised cells."""
    found = {
        name: column
        for columns in releases
        for name, column in columns.items()
        if pc.match_substring_regex(column.texts, r"^(\*|\[.+, .+\]|\{.*\|.*\})$").true_count
    }
    columns = (column for column in table.columns if column.type.category in "BDENS")
    return [column.name for column in columns if meant(column.name, found)]


def intersect(
    releases: Sequence[Release], people: People, sensitive: Sequence[Column], k: int, progress: Progress
) -> Intersection:
    everyone = shuffled(len(people.codes))
    owners, firsts = np.unique(people.codes[everyone], return_index=True)
    most = min(max(_ROWS_LOOKED_AT // len(everyone), _FEWEST_TRIED), _MOST_TRIED)
    tried = everyone[firsts[owners < people.total]][shuffled(people.total)[:most]]
    secrets = {column.name: [release.secrets(column) for release in releases] for column in sensitive}
    crowds, disclosed = [], dict.fromkeys(secrets, 0)
    for done, row in enumerate(tried.tolist()):
        progress(f"intersecting: {done:,} of {len(tried):,} people")
        covering, rows = [release.covering(row) for release in releases], np.arange(len(everyone))
        if not all(map(len, covering)):
            continue
        for release, classes in zip(releases, covering, strict=True):
            rows = release.fitting(classes, rows)
        crowds.append(len(np.setdiff1d(people.codes[rows], [people.total])))
        for name, lists in secrets.items():
            pairs = zip(lists, covering, strict=True)
            each = [set().union(*(own[number] for number in classes)) for own, classes in pairs if own]
            disclosed[name] += bool(each) and len(set.intersection(*each)) == 1 < min(map(len, each))
    small = sum(crowd < k for crowd in crowds)
    return Intersection(len(tried), len(crowds), k, min(crowds, default=0), crowds.count(1), small, disclosed)


def _covers(release: str, shown: Column, scale: Scale) -> _Covers:
    column, cells = scale.column, shown.texts.to_pylist()
    covers = _Covers(np.zeros(len(cells), np.int64), np.full(len(cells), -1), {})
    named: dict[object, set[int]] = defaultdict(set)
    first = len(column.numbers) if scale.ranged else 0
    for texts in scale.names or [column.texts[first:].to_pylist()]:
        for code, text in enumerate(texts, first):
            named[meaning(text, column.type) if text else None].add(code)
    ranges = {}
    for number, cell in enumerate(cells):
        cell = cell and cell.removeprefix("'")
        codes = named.get(meaning(cell, column.type) if cell else None)
        if cell == ANYTHING:
            covers.high[number] = scale.size - 1
        elif not codes and cell and column.ordered:
            ranges[number] = found.groups() if (found := _RANGE.fullmatch(cell)) else (cell, cell)
        elif not codes and cell and cell[0] + cell[-1] == "{}":
            members = (re.sub(r"\\(.)", r"\1", member) for member in _MEMBER.findall(f"{cell[1:-1]}|"))
            codes = set().union(*(named.get(meaning(m, column.type) if m else None, ()) for m in members))
        if codes and cell != ANYTHING:
            _cover(covers, number, np.array(sorted(codes)))
    _cover_ranges(covers, ranges, scale)
    strange = (covers.high < 0) & shown.texts.is_valid().to_numpy(zero_copy_only=False)
    if strange[shown.codes].sum() * 5 > len(shown.codes):
        message = f'{release} has "{cells[strange.argmax()]}" for {column.name}, which covers no value of it'
        raise Refusal(BAD_VALUE, message, "If it was made with a hierarchy, give that with --hierarchy.")
    return covers


def _cover(covers: _Covers, cell: int, codes: Integers) -> None:
    if len(codes):
        covers.low[cell], covers.high[cell] = codes[0], codes[-1]
        if codes[-1] - codes[0] >= len(codes):
            covers.members[cell] = codes


def _cover_ranges(covers: _Covers, ranges: Mapping[int, Sequence[str]], scale: Scale) -> None:
    column, ends = scale.column, {}
    for cell, texts in ranges.items():
        try:
            ends[cell] = [canonical(text, column.type.bare) for text in texts]
        except Refusal:
            continue
    if not ends:
        return
    read = column_of(column.name, column.type, [pa.array([end for pair in ends.values() for end in pair])])
    low, high = np.append(read.numbers, np.nan)[read.codes].reshape(-1, 2).T
    if scale.ranged:
        covers.low[list(ends)] = np.searchsorted(column.numbers, low)
        covers.high[list(ends)] = np.searchsorted(column.numbers, high, "right") - 1
    else:
        for cell, least, most in zip(ends, low, high, strict=True):
            _cover(covers, cell, np.flatnonzero((least <= column.numbers) & (column.numbers <= most)))
