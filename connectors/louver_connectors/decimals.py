"""PostgreSQL's `numeric` arithmetic on finite values, digit for digit, scale included."""

from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from typing import Final

EXACT: Final = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)

SIGNIFICANT_DIGITS: Final = 16
MAX_SCALE: Final = 1000
# Added to a number's exponent, it gives six digits, whatever that is.
_MIDDLE: Final = 500_000
_COMPLEMENTS: Final = str.maketrans("0123456789", "9876543210")


def written(value: Decimal) -> str:
    """PostgreSQL's text form, which has no exponent and no negative zero."""
    return format(value or value.copy_abs(), "f")


def scale_of(value: Decimal) -> int:
    return max(-int(value.as_tuple().exponent), 0)


def rounded(value: Decimal, scale: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    return value.quantize(Decimal((0, (1,), -scale)), rounding, EXACT)


def sort_key(value: Decimal) -> str:
    """Text that sorts as the number does, also with more after it, and is equal where the number is."""
    if not value:
        return "1"
    digits = f"{_MIDDLE + value.adjusted()}{''.join(map(str, value.as_tuple().digits)).rstrip('0')}"
    return f"2{digits}!" if value > 0 else f"0{digits.translate(_COMPLEMENTS)}~"


def _leading(value: Decimal) -> tuple[int, int]:
    """The place and the value of the first digit in base 10,000."""
    weight = value.adjusted() // 4 if value else 0
    return weight, int(EXACT.scaleb(value.copy_abs(), -4 * weight))


def divided(dividend: Decimal, divisor: Decimal) -> Decimal:
    """At least 16 significant digits, and no fewer decimals than either operand. `divisor` is not zero."""
    (weight, digit), (other_weight, other_digit) = _leading(dividend), _leading(divisor)
    estimate = weight - other_weight - (digit <= other_digit)
    scale = min(max(SIGNIFICANT_DIGITS - 4 * estimate, scale_of(dividend), scale_of(divisor)), MAX_SCALE)
    one_more = EXACT.divide_int(EXACT.scaleb(dividend, scale + 1), divisor)
    return rounded(EXACT.scaleb(one_more, -scale - 1), scale)
