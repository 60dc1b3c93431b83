"""Columns of text as lines of a file.

In CSV, NULL is an empty cell, and text that a spreadsheet would run as a formula gets an apostrophe first.
"""

from collections.abc import Sequence
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.batches.cells import contents
from louver_connectors.types import SqlType
from louver_connectors.values.columns import joined

_FORMULA: Final = r"^[\t\r\n]|^\s*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}]"
_NEGATIVE_NUMBER: Final = r"^-\d+(\.\d+)?(e[+-]\d+)?$"
# Booleans, numbers, dates and intervals: the types whose text nobody chooses freely.
_NEVER_FORMULAS: Final = frozenset("BNDT")


def lines(before: str, cells: list[pa.StringArray], after: str, rows: int) -> bytes:
    if not cells:
        return (before + after).encode() * rows
    separated = [part for column in cells for part in (",", column)]
    return bytes(contents(joined(before, *separated[1:], after)))


def csv_header(names: Sequence[str]) -> bytes:
    return (",".join(_csv_cells(pa.array(names, pa.string()), True).to_pylist()) + "\n").encode()


def csv_rows(columns: Sequence[pa.StringArray], types: Sequence[SqlType], rows: int) -> bytes:
    # Readers skip an empty line, and so would lose a row whose only cell is NULL.
    null = '""' if len(columns) == 1 else ""
    cells = [
        _csv_cells(texts, type.category not in _NEVER_FORMULAS).fill_null(null)
        for texts, type in zip(columns, types, strict=True)
    ]
    return lines("", cells, "\n", rows)


def _csv_cells(texts: pa.StringArray, guarded: bool) -> pa.StringArray:
    if guarded and (formulas := pc.match_substring_regex(texts, _FORMULA)).true_count:
        formulas = pc.and_not(formulas, pc.match_substring_regex(texts, _NEGATIVE_NUMBER))
        texts = pc.if_else(formulas, joined("'", texts), texts)
    special = pc.match_substring_regex(texts, r'^$|[",;\t\r\n]')
    if not special.true_count:
        return texts
    return pc.if_else(special, joined('"', pc.replace_substring(texts, '"', '""'), '"'), texts)
