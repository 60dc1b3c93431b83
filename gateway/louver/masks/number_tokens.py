"""Tokens of whole numbers and of uuids. Tokens are released, so nothing here may ever change.

A number is permuted within its band. The numbers that fit 32 bits make two bands, one of each sign.
Beyond them a band holds the numbers of one sign and one count of digits, and is cut where 64 bits end.
So a token fits every type that holds its value and all of `integer`, and all such types agree.
"""

import re
from collections.abc import Sequence
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.masks.aes import Words
from louver.masks.ff1 import Ff1, Tweaks, to_words
from louver.masks.rows import FEW, from_rows, lengths_of, one_by_one, to_hex, to_rows

UUID: Final = re.compile("[0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12}")
UUID_LENGTH: Final = 36

# No shape of a text begins with this byte, as it is not UTF-8.
_UUID_TWEAK: Final = b"\xffuuid"
_NUMBER_TWEAK: Final = b"\xffnumber"
_WHOLE: Final = re.compile("0|-?[1-9][0-9]{0,999}")
_HYPHENS: Final = [8, 12, 16, 20]


def _band(number: int) -> tuple[int, int, bytes]:
    """The first number of the band, its size, and its tweak."""
    if -(2**31) <= number < 2**31:
        first, stop = (-(2**31), 0) if number < 0 else (0, 2**31)
    else:
        digits = len(str(abs(number)))
        low, high = 10 ** (digits - 1), 10**digits
        first, stop = (1 - high, 1 - low) if number < 0 else (low, high)
        for cut in (-(2**63), -(2**31), 2**31, 2**63):
            first, stop = (max(first, cut), stop) if cut <= number else (first, min(stop, cut))
    return first, stop - first, _NUMBER_TWEAK + str(first).encode()


class NumberTokens:
    def __init__(self, ff1: Ff1) -> None:
        self._ff1 = ff1

    def one(self, value: str, back: bool = False) -> str:
        if value == "NaN":
            return value
        number = int(value)
        first, size, tweak = _band(number)
        return str(first + self._ff1.permute(number - first, size, tweak, back))

    def reverse(self, token: str) -> str | None:
        return self.one(token, back=True) if token == "NaN" or _WHOLE.fullmatch(token) else None

    def reverse_many(self, tokens: Sequence[str]) -> list[str | None]:
        return _reversed(self, tokens, _WHOLE)

    def many(self, values: pa.StringArray, back: bool = False) -> pa.StringArray:
        try:
            numbers = pc.cast(values, pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            return one_by_one(lambda value: self.one(value, back))(values)
        tokens, rows = np.empty_like(numbers), np.arange(len(numbers))
        while len(rows):
            first, size, tweak = _band(int(numbers[rows[0]]))
            offsets = (numbers[rows] - first).view(np.uint64)
            inside = offsets < size
            bits = np.array([(size - 1).bit_length()])
            images = self._ff1.permute_many(
                offsets[inside][None], to_words(size - 1), bits, Tweaks.of(tweak), back
            )
            tokens[rows[inside]] = images[0].view(np.int64) + first
            rows = rows[~inside]
        return pc.cast(pa.array(tokens), pa.string())


def to_uuid(number: int) -> str:
    digits = f"{number:032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def to_uuids(numbers: Words) -> pa.StringArray:
    return from_rows(np.insert(to_hex(numbers), _HYPHENS, ord("-"), axis=1))


class UuidTokens:
    def __init__(self, ff1: Ff1) -> None:
        self._ff1 = ff1

    def one(self, value: str, back: bool = False) -> str:
        return to_uuid(self._ff1.permute(int(value.replace("-", ""), 16), 2**128, _UUID_TWEAK, back))

    def reverse(self, token: str) -> str | None:
        return self.one(token, back=True) if UUID.fullmatch(token) else None

    def reverse_many(self, tokens: Sequence[str]) -> list[str | None]:
        return _reversed(self, tokens, UUID)

    def many(self, values: pa.StringArray, back: bool = False) -> pa.StringArray:
        rows = to_rows(values, lengths_of(values))
        octets = bytes.fromhex(rows.tobytes().translate(None, b"-\0").decode())
        numbers = np.frombuffer(octets, ">u8").reshape(len(values), 2).T.astype(np.uint64, order="C")
        last, bits = to_words(2**128 - 1), np.array([128])
        return to_uuids(self._ff1.permute_many(numbers, last, bits, Tweaks.of(_UUID_TWEAK), back))


def _reversed(
    kind: NumberTokens | UuidTokens, tokens: Sequence[str], form: re.Pattern[str]
) -> list[str | None]:
    """The tokens that have the `form` go together, if there are enough of them."""
    found: dict[str, str] = {}
    if len(formed := list(filter(form.fullmatch, tokens))) >= FEW:
        found = dict(
            zip(formed, kind.many(pa.array(formed, pa.string()), back=True).to_pylist(), strict=True)
        )
    return [found.get(token) or kind.reverse(token) for token in tokens]
