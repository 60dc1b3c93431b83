"""The exact numbers that a column can hold."""

from decimal import MAX_PREC, Context, Decimal
from typing import Final

from louver_connectors.types import SqlType

# The default context rounds to 28 digits, and a numeric may have far more.
EXACT: Final = Context(prec=MAX_PREC)

_BITS: Final = {"int2": 15, "int4": 31, "int8": 63}


def scale_of(type: SqlType) -> int | None:
    """How many decimals each value has; None for floats and for numerics that do not say."""
    if type.name in _BITS:
        return 0
    if type.name != "numeric":
        return None
    return 0 if type.scale is None and type.size is not None else type.scale


def range_of(type: SqlType) -> tuple[int, int] | None:
    """The least and the greatest value, in units of the last decimal; None where nothing limits them."""
    if bits := _BITS.get(type.name):
        return -(1 << bits), (1 << bits) - 1
    if type.name == "numeric" and type.size is not None:
        return 1 - 10**type.size, 10**type.size - 1
    return None


def to_units(number: Decimal, scale: int) -> Decimal:
    return number.scaleb(scale, EXACT)


def from_units(units: int, scale: int) -> str:
    return f"{Decimal(units).scaleb(-scale, EXACT):f}"
