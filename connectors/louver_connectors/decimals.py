"""PostgreSQL's `numeric` arithmetic on finite values, digit for digit, scale included."""

from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from typing import Final

EXACT: Final = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)

_SIGNIFICANT_DIGITS: Final = 16
_MAX_SCALE: Final = 1000


def written(value: Decimal) -> str:
    """PostgreSQL's text form, which has no exponent and no negative zero."""
    return format(value or value.copy_abs(), "f")


def scale_of(value: Decimal) -> int:
    return max(-int(value.as_tuple().exponent), 0)


def rounded(value: Decimal, scale: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    return value.quantize(Decimal((0, (1,), -scale)), rounding, EXACT)


def _leading(value: Decimal) -> tuple[int, int]:
    """The place and the value of the first digit in base 10,000."""
    weight = value.adjusted() // 4 if value else 0
    return weight, int(EXACT.scaleb(value.copy_abs(), -4 * weight))


def divided(dividend: Decimal, divisor: Decimal) -> Decimal:
    """At least 16 significant digits, and no fewer decimals than either operand. `divisor` is not zero."""
    (weight, digit), (other_weight, other_digit) = _leading(dividend), _leading(divisor)
    estimate = weight - other_weight - (digit <= other_digit)
    scale = min(max(_SIGNIFICANT_DIGITS - 4 * estimate, scale_of(dividend), scale_of(divisor)), _MAX_SCALE)
    one_more = EXACT.divide_int(EXACT.scaleb(dividend, scale + 1), divisor)
    return rounded(EXACT.scaleb(one_more, -scale - 1), scale)
