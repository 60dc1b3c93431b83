"""Checks the keys of groups that another party has named, as they are written into the store's queries."""

from collections.abc import Iterable, Sequence

from louver.errors import BAD_VALUE, Refusal
from louver.sql.literals import canonical
from louver.statistics.terms import Row
from louver_connectors.types import SqlType


def received(types: Sequence[SqlType], rows: Iterable[Row]) -> list[Row]:
    """The same rows, if each is one value of each type."""
    checked = list(rows)
    if not all(
        isinstance(row, tuple) and len(row) == len(types) and all(map(_fits, types, row)) for row in checked
    ):
        raise Refusal(BAD_VALUE, "another party named a group whose keys do not fit their types here")
    return checked


def _fits(type: SqlType, text: object) -> bool:
    if not isinstance(text, str) or "\0" in text:
        return text is None
    try:
        canonical(text, type.bare)
    except Refusal:
        return False
    return True
