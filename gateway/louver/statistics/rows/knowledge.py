"""What the policy makes public about a column, as the role sees it.

`values` and `between` describe real values. Behind a mask they hold only as far as the mask's own
definition carries them over; otherwise they are not used, and not shown.
"""

from decimal import ROUND_FLOOR, Decimal

from msgspec import Struct

from louver.errors import Refusal
from louver.sql.fitting import VisibleColumn
from louver.sql.literals import canonical
from louver_connectors.types import FLOATS, NUMBERS, NUMERIC, SqlType
from louver_policies.masks import Bucket, Generalize, Truncate


class Known(Struct, frozen=True):
    """`values` and `between` are in PostgreSQL's text form, and every value is a multiple of `step`.

    With `closed`, NULL forms no group. A `keyed` column holds other values in the store than it shows.
    """

    name: str = ""
    values: tuple[str | None, ...] | None = None
    between: tuple[str, str] | None = None
    step: Decimal | str | None = None
    closed: bool = False
    keyed: bool = False


def known_of(column: VisibleColumn, timezone: str) -> Known:
    rule, mask, type = column.grant.rule, column.grant.mask, column.type
    is_number = type.name in NUMBERS

    def read(texts: tuple[str, ...], as_type: SqlType) -> tuple[str, ...]:
        try:
            return tuple(canonical(text, as_type, timezone) for text in texts)
        except Refusal as refusal:
            message = (
                f"the policy's values or between do not fit column {column.name}, of type {type.display}"
            )
            raise Refusal(refusal.sqlstate, message, "Ask its author to correct them.") from None

    values = rule.values and read(rule.values, type.bare)
    ends: tuple[str, ...] | None = rule.between
    if ends and type.name.startswith("timestamp") and ":" not in ends[1]:
        ends = (ends[0], f"{ends[1]} 23:59:59.999999")
    ends = ends and read(ends, NUMERIC if is_number else type.bare)
    between = (ends[0], ends[1]) if ends else None
    if column.clear:
        labels = type.enum.labels if type.enum else None
        return Known(column.name, values or labels, between, closed=bool(values))
    if isinstance(mask, Generalize):
        ancestors = dict(mask.ancestors)
        shown = [ancestors.get(value, "*") for value in values] if values else [*ancestors.values(), "*"]
        return Known(column.name, tuple(dict.fromkeys(shown)))
    if isinstance(mask, Bucket) and is_number:

        def floor(text: str) -> str:
            return f"{(Decimal(text) / mask.width).to_integral_value(ROUND_FLOOR) * mask.width:f}"

        floors = tuple(dict.fromkeys(map(floor, values))) if values else None
        between = between and (floor(between[0]), floor(between[1]))
        # The store's multiples of a width such as 0.1 are not the decimal ones.
        if type.name in FLOATS and Decimal(float(mask.width)) != mask.width:
            return Known(column.name, None, between)
        return Known(column.name, floors, between, mask.width)
    if isinstance(mask, Truncate) and between and type.name != "timestamptz":
        kept = {"year": 4, "month": 7, "day": 10}[mask.unit]
        first = between[0][:kept] + "0000-01-01"[kept:]
        return Known(column.name, None, (first, between[1]), mask.unit)
    return Known(column.name, keyed=column.keyed is not None)
