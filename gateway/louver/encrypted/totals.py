"""Sums of products of encrypted columns, for each cell of rows. They are exact, and cannot wrap.

The worker adds chunks slot by slot onto sheets, where each slot gathers rows of one cell. The owner
decrypts the sheets and adds up each cell's slots. That shows partial sums, of the owner's own data.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import Any, Final, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from louver.encrypted.profiles import DIGIT_BITS, Cipher, Ciphertext, carry, dump
from louver.encrypted.tables import Column
from louver.errors import TOO_BIG, Refusal

# A column's name, and whether it stands for 1 where the column is NULL rather than for its value.
Term: TypeAlias = tuple[tuple[str, bool], ...]
# Which term, and its digits' decimal places and power of the base.
Unit: TypeAlias = tuple[int, int, int]
Cells: TypeAlias = NDArray[np.int32]

LEFT_OUT: Final = -2
# The answer is too large, and would not be in a profile that can multiply.
CRAMPED: Final = "55000"
_EMPTY: Final = -1
# A chunk costs a multiplication for each sheet that it is parted among.
_MOST_PARTS: Final = 64
_MOST_BYTES: Final = 240 << 20
_HALF_WORD: Final = 30


class Sheet(msgspec.Struct):
    cells: bytes
    sums: list[tuple[Unit, bytes]]


class Exact(NamedTuple):
    """Exact fractions: an array of Python's integers, over one denominator."""

    numerators: NDArray[Any]
    denominator: int


class _Sum(msgspec.Struct):
    ciphertext: Ciphertext
    bound: int


class _Sums:
    """Adds ciphertexts of one unit together, and starts another before one could wrap."""

    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._sums: dict[Unit, list[_Sum]] = defaultdict(list)

    def add(self, unit: Unit, piece: _Sum) -> None:
        sums = self._sums[unit]
        if sums and (bound := sums[-1].bound + piece.bound) <= self._cipher.profile.capacity:
            sums[-1] = _Sum(self._cipher.seal.add(sums[-1].ciphertext, piece.ciphertext, True), bound)
        else:
            sums.append(piece)

    def __iter__(self) -> Iterator[tuple[Unit, _Sum]]:
        return ((unit, one) for unit, sums in self._sums.items() for one in sums)


class _OpenSheet:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._cells: Cells = np.full(cipher.profile.slots, _EMPTY, np.int32)
        self._sums = _Sums(cipher)

    def take(self, pieces: _Sums, cells: Cells, waiting: Cells, may_part: bool) -> Cells | None:
        """Adds those of a chunk's `cells` that are `waiting` and fit here. Gives what then waits, if any."""
        mask, rest = None, None
        # Rows are sorted, so a chunk is often just like the one before it.
        if waiting is not cells or self._cells.tobytes() != cells.tobytes():
            wanted = waiting >= 0 if may_part else waiting != _EMPTY
            fits = wanted & ((self._cells == waiting) | (self._cells == _EMPTY))
            if not np.array_equal(fits, wanted):
                if not (may_part and fits.any()):
                    return waiting
                rest = np.where(fits, _EMPTY, waiting)
            if not np.array_equal(fits, cells != _EMPTY):
                mask = self._cipher.seal.encodeInt(fits.astype(np.int64))
            np.copyto(self._cells, cells, where=fits)
        for unit, piece in pieces:
            if mask is not None:
                piece = _Sum(self._cipher.seal.multiply_plain(piece.ciphertext, mask, True), piece.bound)
            self._sums.add(unit, piece)
        return rest

    def size(self) -> int:
        polynomials: int = sum(one.ciphertext.size() for _, one in self._sums)
        return polynomials * self._cipher.profile.ciphertext_bytes // 2

    def closed(self) -> Sheet:
        return Sheet(
            self._cells.astype("<i4").tobytes(), [(unit, dump(one.ciphertext)) for unit, one in self._sums]
        )


def add_up(
    cipher: Cipher, segments: Iterable[tuple[Cells, Mapping[str, Column]]], terms: Sequence[Term], count: int
) -> list[Sheet]:
    """The worker's side. Each segment comes with the cell of each of its rows, from `count` cells."""
    slots = cipher.profile.slots
    may_part = cipher.profile.lanes == 1 and count <= _MOST_PARTS
    sheets: list[_OpenSheet] = []
    for of_rows, columns in segments:
        for chunk, start in enumerate(range(0, len(of_rows), slots)):
            cells = np.full(slots, _EMPTY, np.int32)
            cells[: len(of_rows) - start] = of_rows[start : start + slots]
            if cells.max() < 0:
                continue
            pieces = _products(cipher, columns, chunk, terms)
            waiting: Cells | None = cells
            for sheet in sheets if may_part else sheets[-1:]:
                if waiting is not None:
                    waiting = sheet.take(pieces, cells, waiting, may_part)
            if waiting is not None:
                sheets.append(_OpenSheet(cipher))
                sheets[-1].take(pieces, cells, waiting, may_part)
                if sum(sheet.size() for sheet in sheets) > _MOST_BYTES:
                    message = f"the encrypted answer would be over the limit of {_MOST_BYTES >> 20} MB"
                    code = CRAMPED if count <= _MOST_PARTS and not may_part else TOO_BIG
                    raise Refusal(code, message, "Ask for fewer groups or aggregates at a time.")
    return [sheet.closed() for sheet in sheets]


def _products(cipher: Cipher, columns: Mapping[str, Column], chunk: int, terms: Sequence[Term]) -> _Sums:
    """Each term of one chunk, digit by digit. Nothing is relinearised, which saves keys and noise."""
    loaded = {name: list(map(cipher.load, column.chunks[chunk])) for name, column in columns.items()}
    largest, pieces = 1 << DIGIT_BITS - 1, _Sums(cipher)
    made: dict[tuple[tuple[str, int], ...], Ciphertext] = {}

    def multiplied(digits: tuple[tuple[str, int], ...]) -> Ciphertext:
        if digits not in made:
            last = loaded[digits[-1][0]][digits[-1][1]]
            made[digits] = cipher.seal.multiply(multiplied(digits[:-1]), last, True) if digits[1:] else last
        return made[digits]

    for number, term in enumerate(terms):
        values = [(name, columns[name].shape) for name, absence in term if not absence]
        absences = [(name, columns[name].shape.digits) for name, absence in term if absence]
        if all(columns[name].shape.nullable for name, _ in absences):
            places, lowest = (
                sum(shape.places for _, shape in values),
                sum(shape.lowest for _, shape in values),
            )
            # The bound also limits how much noise is added up, so a count of NULLs has that of a digit.
            bound = largest ** max(len(values), 1)
            for digits in product(*([(name, at) for at in range(shape.digits)] for name, shape in values)):
                piece = _Sum(multiplied(tuple(sorted([*digits, *absences]))), bound)
                pieces.add((number, places, lowest + sum(at for _, at in digits)), piece)
    return pieces


def read(cipher: Cipher, sheets: Iterable[Sheet], terms: int, count: int) -> list[Exact]:
    """The owner's side: each term's total in each of `count` cells."""
    # In two halves, as a cell's total may not fit in 64 bits.
    halves: dict[Unit, NDArray[np.int64]] = defaultdict(lambda: np.zeros((2, count), np.int64))
    for sheet in sheets:
        cells = np.frombuffer(sheet.cells, "<i4")
        cells, used = cells[cells >= 0].astype(np.intp), cells >= 0
        for unit, data in sheet.sums:
            for total, half in zip(
                halves[unit], carry(cipher.decrypt(data)[: len(used)][used], _HALF_WORD), strict=True
            ):
                np.add.at(total, cells, half)
    parts: list[list[tuple[Fraction, Exact]]] = [[] for _ in range(terms)]
    for (term, places, power), both in halves.items():
        low, high = both.astype(object)
        worth = Fraction(2) ** (power * DIGIT_BITS) / 10**places
        parts[term].append((worth, Exact(low + (high << _HALF_WORD), 1)))
    return [weighted(part, count) for part in parts]


def weighted(parts: Sequence[tuple[Fraction, Exact]], count: int) -> Exact:
    """The sum of `parts`, each times its weight."""
    denominator = math.lcm(*(weight.denominator * part.denominator for weight, part in parts))
    total = np.zeros(count, object)
    for weight, part in parts:
        total += part.numerators * int(weight * denominator / part.denominator)
    return Exact(total, denominator)
