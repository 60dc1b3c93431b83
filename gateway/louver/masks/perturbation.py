"""`noise` and `random`. Each reads a value, a space and the row's key, and those alone fix its result.

The draw is uniform: on the column's own grid where it has one, and never past the type's range.
"""

import struct
from decimal import Decimal
from functools import partial
from math import ceil, floor, isfinite
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.masks.aes import Aes, Counts, Words
from louver.masks.digests import LONGEST
from louver.masks.ranges import from_units, range_of, scale_of, to_units
from louver.masks.rows import lengths_of, one_by_one, piecewise, to_octets, to_rows
from louver_connectors.types import SqlType
from louver_connectors.values.columns import as_texts
from louver_connectors.values.numbers import float4_text, float8_text
from louver_policies.masks import Noise, Random

# Up to this many choices, a 64-bit draw is as good as uniform.
_FEW: Final = 2**48
_DIGITS: Final = 18
_NOT_FINITE: Final = ("NaN", "Infinity", "-Infinity")


def _decimals(number: Decimal) -> int:
    return len(f"{number:f}".partition(".")[2])


class _Draws:
    """A number is digested as a float, so that no store's way of writing it matters."""

    def __init__(self, key: bytes) -> None:
        self._aes = Aes(key)

    def one(self, number: float, row_key: str) -> int:
        return self._aes.digest(
            struct.pack(">d", number + 0.0 if isfinite(number) else 0.0) + row_key.encode()
        )

    def many(self, numbers: np.ndarray, row_keys: pa.StringArray) -> Words:
        """The high half of each of `one`'s results."""
        prefixed = pc.binary_join_element_wise(" " * 8, row_keys, "")
        lengths = lengths_of(prefixed)
        rows = to_rows(prefixed, lengths).copy()
        rows[:, :8] = to_octets(np.where(np.isfinite(numbers), numbers + 0.0, 0.0).view(np.uint64)[None])
        high: Words = self._aes.digests(rows, lengths)[0]
        return high


def _unpacked(packed: pa.StringArray) -> tuple[pa.StringArray, pa.StringArray]:
    pairs = pc.split_pattern(packed, " ", max_splits=1)
    return pc.list_element(pairs, 0), pc.list_element(pairs, 1)


class FloatPerturbation:
    def __init__(self, key: bytes, mask: Noise | Random, column: SqlType) -> None:
        self._draws, self._mask, self._type = _Draws(key), mask, column
        self._width: type[np.floating] = np.float32 if column.name == "float4" else np.float64
        self._text = float4_text if column.name == "float4" else float8_text

    def _moved(self, numbers: np.ndarray, draws: Words) -> np.ndarray:
        mask, share = self._mask, (draws >> 11) * 2.0**-53
        if isinstance(mask, Random):
            return (float(mask.low) + share * float(mask.high - mask.low)).astype(self._width)
        most = float(np.finfo(self._width).max)
        with np.errstate(all="ignore"):
            moved = numbers + (2 * share - 1) * float(mask.amount) * (abs(numbers) if mask.relative else 1.0)
        return np.where(np.isfinite(numbers), moved.clip(-most, most), numbers).astype(self._width)

    def one(self, value: str) -> str:
        text, _, row_key = value.partition(" ")
        number = float(self._width(text))
        draw = np.array([self._draws.one(number, row_key) >> 64], np.uint64)
        return self._text(float(self._moved(np.array([number]), draw)[0]))

    def many(self, values: pa.StringArray) -> pa.StringArray:
        return piecewise(values, [(lengths_of(values) > LONGEST, one_by_one(self.one))], self._many)

    def _many(self, values: pa.StringArray) -> pa.StringArray:
        texts, row_keys = _unpacked(values)
        numbers = pc.cast(texts, pa.float64()).to_numpy().astype(self._width).astype(np.float64)
        return as_texts(
            pa.array(self._moved(numbers, self._draws.many(numbers, row_keys))), self._type, "UTC"
        )


class ExactPerturbation:
    def __init__(self, key: bytes, mask: Noise | Random, type: SqlType) -> None:
        self._draws, self._mask = _Draws(key), mask
        self._scale, self._range = scale_of(type), range_of(type)
        # In a column with no scale, a result has the decimals of the mask's numbers, or more of its own.
        written = (
            (mask.low, mask.high) if isinstance(mask, Random) else () if mask.relative else (mask.amount,)
        )
        self._least_scale = max(map(_decimals, written), default=0) if self._scale is None else self._scale

    def _choices(self, units: int, scale: int) -> tuple[int, int]:
        """The least result, and how many there are."""
        mask = self._mask
        if isinstance(mask, Random):
            low = ceil(to_units(mask.low, scale))
            return low, floor(to_units(mask.high, scale)) - low + 1
        parts, whole = mask.amount.as_integer_ratio()
        reach = abs(units) * parts // whole if mask.relative else floor(to_units(mask.amount, scale))
        return units - reach, 2 * reach + 1

    def one(self, value: str) -> str:
        text, _, row_key = value.partition(" ")
        number, scale, units = Decimal(text), self._least_scale, 0
        if isinstance(self._mask, Noise):
            if text in _NOT_FINITE:
                return text
            scale = max(scale, _decimals(number)) if self._scale is None else scale
            units = int(to_units(number, scale))
        low, count = self._choices(units, scale)
        draw = self._draws.one(float(number), row_key)
        units = low + ((draw >> 64) % count if count < _FEW else draw * count >> 128)
        return from_units(min(max(units, self._range[0]), self._range[1]) if self._range else units, scale)

    def many(self, values: pa.StringArray) -> pa.StringArray:
        """In numpy where all of the arithmetic fits 64 bits, and otherwise value by value."""
        singly = one_by_one(self.one)
        if lengths_of(values).max() > LONGEST:
            return singly(values)
        scales = self._scales(values)
        fitting = (scale for scale in np.unique(scales).tolist() if 0 <= scale <= _DIGITS)
        return piecewise(values, [(scales == scale, partial(self._many, scale)) for scale in fitting], singly)

    def _scales(self, values: pa.StringArray) -> Counts:
        """The scale of each result, as `one` finds it; -1 where that takes more than counting digits."""
        if self._scale is not None or isinstance(self._mask, Random):
            return np.full(len(values), self._least_scale)
        decimals = pc.struct_field(pc.extract_regex(values, r"^-?[0-9]+\.?(?P<decimals>[0-9]*) "), 0)
        own = pc.max_element_wise(pc.binary_length(decimals), self._least_scale, skip_nulls=False)
        scales: Counts = own.fill_null(-1).to_numpy()
        return scales

    def _many(self, scale: int, values: pa.StringArray) -> pa.StringArray:
        texts, row_keys = _unpacked(values)
        singly = one_by_one(self.one)
        try:
            exact = pc.cast(texts, pa.decimal128(_DIGITS, scale))
        except pa.ArrowInvalid:
            return singly(values)
        units = np.frombuffer(exact.buffers()[1], np.int64)[: 2 * len(values) : 2]
        largest = max(int(abs(units).max()), 1)
        least, count = self._choices(-largest, scale)
        parts = self._mask.amount.as_integer_ratio() if isinstance(self._mask, Noise) else (1,)
        if count >= _FEW or max(abs(least), largest * max(parts)) >= 2**62:
            return singly(values)
        # The same arithmetic serves for arrays, now that it is known not to overflow.
        lows, counts = self._choices(units, scale)  # type: ignore[arg-type]
        draws = self._draws.many(pc.cast(texts, pa.float64()).to_numpy(), row_keys)
        moved = lows + (draws % np.asarray(counts, np.int64).view(np.uint64)).view(np.int64)
        if self._range:
            moved = moved.clip(max(self._range[0], -(2**63)), min(self._range[1], 2**63 - 1))
        if scale == 0:
            return pc.cast(pa.array(moved), pa.string())
        words = pa.py_buffer(np.stack([moved, moved >> 63], axis=1))
        results = pa.Array.from_buffers(pa.decimal128(38, scale), len(moved), [None, words])
        return as_texts(results, SqlType("numeric", scale=scale), "UTC")
