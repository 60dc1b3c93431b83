"""A column of numbers as small signed digits, whose sums and products cannot wrap.

A value is the sum of digit[i] * base ** (lowest + i), over 10 ** places. That is exact for integers and
decimals, and for floats to 12 significant digits at the least. What does not fit is refused here,
before anything is encrypted. No error repeats a value.
"""

from decimal import Decimal
from typing import Any, Final, Literal, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from louver.encrypted.profiles import DIGIT_BITS, Integers, carry
from louver.errors import BAD_VALUE, Refusal

Kind: TypeAlias = Literal["integer", "decimal", "float"]

OVERFLOW: Final = "22003"
KINDS: Final[tuple[Kind, ...]] = ("integer", "decimal", "float")

_MOST_FIGURES: Final = 18
_FLOAT_FIGURES: Final = 15
_FLOAT_PLACES: Final = 6
_MOST_FLOAT_DIGITS: Final = 9
_FLOAT_LOSS: Final = 2.0**-40
# The square of a larger float is no float.
_LARGEST_FLOAT: Final = 1e150


class Shape(msgspec.Struct, frozen=True):
    """All that a worker learns of an encrypted column."""

    kind: Kind = "integer"
    places: int = 0
    lowest: int = 0
    digits: int = 1
    nullable: bool = False

    def widened(self, other: "Shape") -> "Shape":
        kind = max(self.kind, other.kind, key=KINDS.index)
        sizes = max(self.places, other.places), min(self.lowest, other.lowest), max(self.digits, other.digits)
        return Shape(kind, *sizes, self.nullable or other.nullable)


def split(name: str, column: pa.Array, like: Shape) -> tuple[Shape, list[Integers]]:
    """The digits, lowest first, and then for a nullable shape 1 where the value is NULL.

    The shape is no smaller than `like`, so that a few appended rows do not show how large they are.
    """
    kind, numbers, places = _numbers(name, column)
    lowest = 0
    if numbers.dtype.kind == "f":
        lowest, digits = _float_digits(name, numbers)
    else:
        more = like.places - places
        if more > 0 and max(_largest(numbers), 1) * 10**more < 10**_MOST_FIGURES:
            numbers, places = numbers * 10**more, like.places
        digits = []
        while _largest(numbers) >= 1 << DIGIT_BITS - 1:
            digit, numbers = carry(numbers, DIGIT_BITS)
            digits.append(digit)
        digits.append(numbers)
    digits += [np.zeros(len(column), np.int64)] * (like.digits - len(digits))
    shape = Shape(kind, places, lowest, len(digits), like.nullable or column.null_count > 0)
    if shape.nullable:
        digits.append(column.is_null().to_numpy(zero_copy_only=False).astype(np.int64))
    return shape, digits


def _numbers(name: str, column: pa.Array) -> tuple[Kind, NDArray[Any], int]:
    """Whole numbers and how many places they are shifted by, or else floats. NULL is 0."""
    type = column.type
    if pa.types.is_floating(type):
        return "float", *_shifted(name, column.cast(pa.float64()).fill_null(0).to_numpy())
    if pa.types.is_decimal(type):
        places = max(type.scale, 0)
        ratios = map(Decimal.as_integer_ratio, column.fill_null(0).to_pylist())
        whole = np.array([above * 10**places // below for above, below in ratios], object)
        # A wide type, such as DECIMAL(38, 18), mostly holds zeros.
        while places and _largest(whole) >= 10**_MOST_FIGURES and not (whole % 10).any():
            whole, places = whole // 10, places - 1
        return "decimal", _fitting(name, whole), places
    if pa.types.is_boolean(type) or pa.types.is_null(type):
        column = column.cast(pa.int8())
    elif not pa.types.is_integer(type):
        raise Refusal(BAD_VALUE, f"only numbers can be encrypted, and column {name} holds {type}")
    return "integer", _fitting(name, (column.fill_null(0) if column.null_count else column).to_numpy()), 0


def _fitting(name: str, whole: NDArray[Any]) -> Integers:
    if _largest(whole) >= 10**_MOST_FIGURES:
        raise too_large(name)
    return whole.astype(np.int64, copy=False)


def too_large(name: str) -> Refusal:
    return Refusal(
        OVERFLOW,
        f"column {name} would overflow: its values are too large for an exact encrypted sum",
        f"They may have {_MOST_FIGURES} digits, decimal places included. Round them, or make them floats.",
    )


def _shifted(name: str, floats: NDArray[np.float64]) -> tuple[NDArray[Any], int]:
    """Floats such as prices as whole numbers and their decimal places. Other floats stay as they are."""
    largest = np.abs(floats).max(initial=0)
    if largest > _LARGEST_FLOAT:
        message = f"column {name} would overflow: it holds infinity, or a value too large (over 1e150)"
        raise Refusal(OVERFLOW, message)
    for places in range(_FLOAT_PLACES + 1):
        whole = np.rint(floats * 10**places)
        if largest < 10 ** (_FLOAT_FIGURES - places) and np.array_equal(whole / 10**places, floats):
            return whole.astype(np.int64), places
    return floats, 0


def _float_digits(name: str, floats: NDArray[np.float64]) -> tuple[int, list[Integers]]:
    """The lowest digit's power, and the digits. Each step is exact: it takes a float's leading bits off."""
    power = int(np.frexp(np.abs(floats).max())[1]) // DIGIT_BITS + 1
    rest = floats
    digits: list[Integers] = []
    while rest.any() and len(digits) < _MOST_FLOAT_DIGITS:
        power -= 1
        digit = np.rint(np.ldexp(rest, -power * DIGIT_BITS))
        rest = rest - np.ldexp(digit, power * DIGIT_BITS)
        digits.insert(0, digit.astype(np.int64))
    if (np.abs(rest) > np.abs(floats) * _FLOAT_LOSS).any():
        raise Refusal(
            OVERFLOW,
            f"the largest values of column {name} are too large beside its smallest to keep both",
            "Round the column first.",
        )
    return power, digits


def _largest(whole: NDArray[Any]) -> int:
    return max(int(whole.max(initial=0)), -int(whole.min(initial=0)))
