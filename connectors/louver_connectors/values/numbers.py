"""The text of floats, and the text and binary forms of `numeric`."""

import math
import struct
from decimal import ROUND_DOWN, Context, Decimal
from typing import Final

import numpy as np

from louver_connectors.decimals import EXACT, rounded, written

_SPECIAL: Final = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
_SINGLE: Final = struct.Struct("!f")

# A numeric's digit count, the weight of its first digit, its sign and its scale. Digits are base 10,000.
_NUMERIC: Final = struct.Struct("!HhHH")
_NEGATIVE: Final = 0x4000
_SIGNS: Final = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_SPECIAL_NUMERICS: Final = {
    text: _NUMERIC.pack(0, 0, sign, 0 if text == "NaN" else 32) for sign, text in _SIGNS.items()
}
# Ten bytes can stand for 147,000 zeros, so the zeros that a parameter leaves unsaid are bounded.
_MOST_ZEROS: Final = 1000


def float8_text(value: float) -> str:
    text = repr(value)
    if abs(value) < 1e15:
        return text.removesuffix(".0")
    return _SPECIAL.get(text) or _scientific(_untied(Decimal(text), value, 53))


def float4_text(value: float) -> str:
    value = _SINGLE.unpack(_SINGLE.pack(value))[0]
    if not value or not math.isfinite(value):
        return float8_text(value)
    digits = _untied(Decimal(str(np.float32(value))), value, 24)
    return f"{digits:f}" if -4 <= digits.adjusted() < 6 else _scientific(digits)


def _untied(shortest: Decimal, value: float, bits: int) -> Decimal:
    """Unlike Python, PostgreSQL never writes a number half way between two floats, such as 1e23.

    Only whole numbers are short enough to be picked so.
    """
    mantissa, exponent = math.frexp(abs(value))
    if exponent > bits:
        size, gap = int(abs(value)), 1 << (exponent - bits)
        low, high = 4 * size - (gap if mantissa == 0.5 else 2 * gap), 4 * size + 2 * gap
        precision = len(shortest.normalize(EXACT).as_tuple().digits)
        while not low < 4 * abs(int(shortest)) < high:
            shortest = Context(precision).create_decimal_from_float(value)
            precision += 1
    return shortest.normalize(EXACT)


def _scientific(number: Decimal) -> str:
    digits, exponent = f"{number:e}".split("e")
    return f"{digits}e{int(exponent):+03}"


def numeric_text(value: Decimal | float, scale: int | None = None) -> str:
    """With a `scale`, rounded half away from zero to that many decimals."""
    number = value if isinstance(value, Decimal) else Decimal(repr(value).removesuffix(".0"))
    return written(rounded(number, scale) if scale is not None and number.is_finite() else number)


def pack_numeric(text: str) -> bytes:
    if text in _SPECIAL_NUMERICS:
        return _SPECIAL_NUMERICS[text]
    whole, _, fraction = text.removeprefix("-").partition(".")
    padding = -len(whole) % 4
    figures = "0" * padding + whole + fraction + "000"
    digits = [int(figures[at : at + 4]) for at in range(0, len(figures) - 3, 4)]
    while digits and not digits[-1]:
        digits.pop()
    zeros = next((at for at, digit in enumerate(digits) if digit), 0)
    weight = (len(whole) + padding) // 4 - 1 - zeros if digits else 0
    sign = _NEGATIVE if digits and text[0] == "-" else 0
    count = len(digits) - zeros
    return _NUMERIC.pack(count, weight, sign, len(fraction)) + struct.pack(f"!{count}H", *digits[zeros:])


def unpack_numeric(data: bytes) -> str:
    count, weight, sign, scale = _NUMERIC.unpack_from(data)
    digits = struct.unpack(f"!{count}H", data[_NUMERIC.size :])
    if sign in _SIGNS:
        return _SIGNS[sign]
    if sign not in (0, _NEGATIVE) or max(digits, default=0) > 9999:
        raise ValueError("not a numeric")
    if max(4 * weight, scale) - 4 * count > _MOST_ZEROS:
        raise ValueError("too many zeros")
    figures = "".join(f"{digit:04}" for digit in digits) or "0"
    number = Decimal(f"{'-' if sign else ''}{figures}e{4 * (weight + 1 - count)}")
    return written(rounded(number, scale, ROUND_DOWN))
