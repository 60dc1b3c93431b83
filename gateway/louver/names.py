"""Finds the table or column that a user means by a name in an option or a file's header.

The exact name wins. Otherwise case, spacing and Unicode form are ignored, unless that leaves a choice.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import TypeVar
from unicodedata import normalize

from louver.errors import NO_COLUMN, Refusal

Named = TypeVar("Named")


def meant(name: str, known: Mapping[str, Named]) -> Named | None:
    if name in known:
        return known[name]
    folded = _folded(name)
    alike = [value for other, value in known.items() if _folded(other) == folded]
    return alike[0] if len(alike) == 1 else None


def column_meant(name: str, columns: Mapping[str, Named], table: str) -> Named:
    if (column := meant(name, columns)) is None:
        near = get_close_matches(name, columns, 1)
        hint = f'Did you mean "{near[0]}"?' if near else None
        raise Refusal(NO_COLUMN, f"column {table}.{name} does not exist", hint)
    return column


def _folded(name: str) -> str:
    return normalize("NFC", " ".join(name.split())).casefold()
