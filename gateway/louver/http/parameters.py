"""A statement's parameters, from JSON's values to PostgreSQL's types and text. No error quotes a value."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Final

import msgspec

from louver.errors import BAD_VALUE, Refusal
from louver_connectors.types import BOOL, INT4, INT8, NUMERIC, SqlType
from louver_connectors.values.nested import Array, array_text

_MOST_DIMENSIONS: Final = 6
_ENCODER: Final = msgspec.json.Encoder(decimal_format="number")


def type_of(value: Any) -> SqlType | None:
    """A parameter has the type it would have as a constant, so a string takes its type from its place."""
    if isinstance(value, bool):
        return BOOL
    if isinstance(value, int) and abs(value) < 2**63:
        return INT4 if abs(value) < 2**31 else INT8
    return NUMERIC if isinstance(value, int | Decimal) else None


def text_of(value: Any, type: SqlType) -> str | None:
    if isinstance(value, list) and type.element:
        return array_text(_array(value, type.element))
    if value is not None and not isinstance(value, str):
        return _ENCODER.encode(value).decode()
    if value and "\0" in value:
        raise Refusal("22021", "text cannot hold the character U+0000")
    return value


def _array(items: Sequence[Any], element: SqlType) -> Array:
    dimensions = [(len(items), 1)]
    while element.name not in ("json", "jsonb") and any(isinstance(item, list) for item in items):
        lengths = {len(item) if isinstance(item, list) else -1 for item in items}
        if len(lengths) > 1 or len(dimensions) == _MOST_DIMENSIONS:
            raise Refusal(
                BAD_VALUE, f"an array must be rectangular, with at most {_MOST_DIMENSIONS} dimensions"
            )
        dimensions.append((lengths.pop(), 1))
        items = [inner for item in items for inner in item]
    return Array(dimensions, [text_of(item, element) for item in items])
