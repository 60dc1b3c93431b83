"""Which masks fit which columns. A mask that passes keeps its column's type, whatever the value."""

from decimal import Decimal
from math import ceil, floor
from typing import Final

from louver.masks.ranges import range_of, scale_of, to_units
from louver.masks.stand_ins import FAKES
from louver_connectors.types import FLOATS, NUMBERS, STRINGS, SqlType
from louver_policies.masks import (
    Bucket,
    Constant,
    Fake,
    Generalize,
    Keep,
    Mask,
    Noise,
    Plain,
    Random,
    Truncate,
)

REDACTED: Final = "XXXX"
EMAIL_TAIL: Final = "XXX@XXXX.com"
TOKEN_LENGTH: Final = 8
HASH_LENGTH: Final = 16

# Within these, arithmetic on any float neither overflows nor underflows.
_FINEST, _COARSEST = Decimal("1e-15"), Decimal("1e15")


class Misfit(Exception):
    """A mask cannot keep its column's type. The message says why, and names no column."""


def check_fit(mask: Mask, type: SqlType, has_row_key: bool) -> None:
    match mask:
        case Plain("hidden"):
            raise Misfit("hidden applies to a whole column; use blank for some of its rows")
        case Plain("redact") if type.name in STRINGS:
            _text("redact", type, len(REDACTED))
        case Plain("scrub"):
            _text("scrub", type, 0)
        case Plain("email"):
            _text("email", type, 1 + len(EMAIL_TAIL))
        case Plain("token" | "vault" as name):
            _identifier(name, type, TOKEN_LENGTH, bits=31)
        case Plain("hash") if type.name != "bytea":
            _identifier("hash", type, HASH_LENGTH, bits=63)
        case Constant(text) if type.name in STRINGS:
            _text("constant", type, len(text))
        case Constant(text) if type.name in NUMBERS - FLOATS:
            _holds("constant", type, text)
        case Keep(end):
            _text(f"keep_{end}", type, 0)
        case Generalize(ancestors=ancestors):
            _text("generalize", type, max((len(ancestor) for _, ancestor in ancestors), default=1))
        case Fake(kind):
            _text(f"a fake {kind}", type, FAKES[kind].narrowest)
        case Truncate() if type.name not in ("date", "timestamp", "timestamptz"):
            raise Misfit(f"truncate needs a date or a timestamp, not {_spelled(type)}")
        case Bucket(width):
            _number("bucket", type, width)
            _holds("bucket", type, str(width))
        case Noise() | Random():
            _perturbed(mask, type, has_row_key)


def _spelled(type: SqlType) -> str:
    sizes = ",".join(str(size) for size in (type.size, type.scale) if size is not None)
    return type.display if type.size is None else f"{type.display}({sizes})"


def _text(name: str, type: SqlType, length: int) -> None:
    if type.name not in STRINGS:
        raise Misfit(f"{name} needs text, not {_spelled(type)}; redact and blank fit any type")
    if type.size is not None and type.size < length:
        raise Misfit(f"{name} needs room for {length} characters, which {_spelled(type)} lacks; blank fits")


def _identifier(name: str, type: SqlType, length: int, bits: int) -> None:
    if type.name in STRINGS:
        _text(name, type, length)
    elif type.name != "uuid":
        if scale_of(type) != 0:
            raise Misfit(f"{name} needs text, a whole number or a uuid, not {_spelled(type)}")
        if (limits := range_of(type)) and limits[1] < (1 << bits) - 1:
            raise Misfit(f"{name} gives numbers of {bits + 1} bits, which {_spelled(type)} cannot hold")


def _number(name: str, type: SqlType, step: Decimal) -> None:
    if type.name not in NUMBERS:
        raise Misfit(f"{name} needs a number, not {_spelled(type)}")
    if step and not _FINEST <= abs(step) <= _COARSEST:
        raise Misfit(f"{name} takes a number between {_FINEST:e} and {_COARSEST:e} in size, not {step}")


def _holds(name: str, type: SqlType, text: str) -> None:
    scale, limits = scale_of(type), range_of(type)
    try:
        units = to_units(Decimal(text), scale or 0)
        fits = (scale is None or units == units.to_integral()) and (
            not limits or limits[0] <= units <= limits[1]
        )
    except ArithmeticError:
        fits = False
    if not fits:
        raise Misfit(f"{name} {text} is not a value of {_spelled(type)}")


def _perturbed(mask: Noise | Random, type: SqlType, has_row_key: bool) -> None:
    scale, limits = scale_of(type), range_of(type)
    if isinstance(mask, Noise):
        name = "noise"
        _number(name, type, mask.amount)
        if scale is not None and not mask.relative and to_units(mask.amount, scale) < 1:
            raise Misfit(f"noise of {mask.amount} is too small to change a value of {_spelled(type)}")
    else:
        name = "random"
        _number(name, type, mask.low)
        _number(name, type, mask.high)
        if scale is not None:
            low, high = ceil(to_units(mask.low, scale)), floor(to_units(mask.high, scale))
            if low > high or (limits and (low < limits[0] or high > limits[1])):
                raise Misfit(f"{_spelled(type)} cannot hold random numbers from {mask.low} to {mask.high}")
    if not has_row_key:
        raise Misfit(f"{name} is fixed by the row's person or primary key, and this table has neither")
