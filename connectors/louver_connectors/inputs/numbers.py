"""Booleans and numbers, read as PostgreSQL reads them."""

import math
import re
import struct
from decimal import Decimal
from typing import Final

from louver_connectors.decimals import rounded, scale_of, written
from louver_connectors.store import QueryFailed
from louver_connectors.types import INTEGER_BITS, SqlType

SPACE: Final = " \t\n\r\v\f"
MAX_WHOLE_DIGITS: Final = 131072
MAX_DECIMALS: Final = 16383

_INTEGER: Final = re.compile(r"([-+]?)(\d+)", re.ASCII)
_NUMBER: Final = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_SPECIAL: Final = re.compile(r"nan|[-+]?inf(inity)?", re.ASCII | re.IGNORECASE)
_BOOLEANS: Final = {
    word[:length]: value
    for value, words in ((True, ("true", "yes", "on", "1")), (False, ("false", "no", "off", "0")))
    for word in words
    for length in range(1 + (word[0] == "o"), len(word) + 1)
}


def bad_syntax(type_name: str, text: str, sqlstate: str = "22P02") -> QueryFailed:
    return QueryFailed(sqlstate, f'invalid input syntax for type {type_name}: "{text}"')


def read_bool(text: str) -> bool:
    if (value := _BOOLEANS.get(text.strip(SPACE).lower())) is None:
        raise bad_syntax("boolean", text)
    return value


def read_integer(text: str, type: SqlType) -> int:
    limit = 2 ** (INTEGER_BITS[type.name] - 1) if type.name in INTEGER_BITS else 2**32
    trimmed = text.strip(SPACE)
    if found := _INTEGER.match(trimmed):
        value = int(found[1] + (found[2].lstrip("0")[:21] or "0"))
        # PostgreSQL sees an overflow before it sees what follows the digits.
        if abs(value) > limit or (value == limit and found[0] == trimmed):
            raise QueryFailed("22003", f'value "{text}" is out of range for type {type.display}')
        if found[0] == trimmed:
            return value % limit if type.name == "oid" else value
    raise bad_syntax(type.display, text)


def read_float(text: str, type: SqlType) -> float:
    trimmed = text.strip(SPACE)
    if _SPECIAL.fullmatch(trimmed):
        return float(trimmed)
    if not (found := _NUMBER.match(trimmed)):
        raise bad_syntax(type.display, text)
    value = single(float(found[0])) if type.name == "float4" else float(found[0])
    if math.isinf(value) or (value == 0 and found[1].strip("0.")):
        raise QueryFailed("22003", f'"{found[0]}" is out of range for type {type.display}')
    if found[0] != trimmed:
        raise bad_syntax(type.display, text)
    return value


def single(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def read_numeric(text: str) -> Decimal:
    trimmed = text.strip(SPACE)
    if _SPECIAL.fullmatch(trimmed):
        return Decimal(trimmed)
    if not (found := _NUMBER.fullmatch(trimmed)):
        raise bad_syntax("numeric", text)
    if len((found[3] or "").lstrip("eE+-0")) > 9 or scale_of(value := Decimal(trimmed)) > MAX_DECIMALS:
        raise numeric_overflow()
    return value


def numeric_overflow() -> QueryFailed:
    return QueryFailed("22003", "value overflows numeric format")


def numeric_text(value: Decimal) -> str:
    if value and value.adjusted() >= MAX_WHOLE_DIGITS:
        raise numeric_overflow()
    return "NaN" if value.is_nan() else written(value)


def fit_numeric(value: Decimal, type: SqlType) -> Decimal:
    """`value` under the type's declared precision and scale."""
    scale = type.scale or 0
    if type == type.bare or value.is_nan() or (value.is_infinite() and not type.size):
        return value
    if value.is_finite() and value.adjusted() < MAX_WHOLE_DIGITS:
        value = rounded(value, scale)
        if not value or value.adjusted() < (type.size or MAX_WHOLE_DIGITS) - scale:
            return value
    raise QueryFailed("22003", "numeric field overflow")
