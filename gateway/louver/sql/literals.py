"""Constants and parameters for other engines, which must not read them by their own rules."""

from collections.abc import Sequence

from louver.errors import Refusal
from louver_connectors import inputs
from louver_connectors.store import QueryFailed
from louver_connectors.types import SqlType
from louver_connectors.values.nested import Array, array_text


def canonical(text: str, type: SqlType, timezone: str = "UTC") -> str:
    """What PostgreSQL would print for `CAST(text AS type)` in that time zone, or its error as a `Refusal`."""
    try:
        return inputs.canonical(text, type, timezone)
    except QueryFailed as error:
        raise Refusal(error.sqlstate, error.message) from None


def list_text(elements: Sequence[str | None]) -> str:
    """The text of an array of one dimension."""
    return array_text(Array([(len(elements), 1)] if elements else [], list(elements)))
