"""How far an answer is from the truth. The peers' environments import this too, so it needs nothing."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

Rows = Sequence[Sequence[Any]]


def cells(rows: Rows, keys: int) -> dict[tuple[tuple[str, ...], int], float]:
    """The numbers of an answer whose first `keys` columns name the group."""
    return {
        (tuple(map(_key, row[:keys])), column): float(value)
        for row in rows
        for column, value in enumerate(row[keys:], keys)
        if value is not None and math.isfinite(float(value))
    }


def error(answers: Iterable[Rows], truth: Rows, keys: int) -> float:
    """The median relative error, over cells and then over runs. A missing cell counts as 1."""
    true = {cell: value for cell, value in cells(truth, keys).items() if value}
    return statistics.median(
        statistics.median(abs(found.get(cell, 0) / value - 1) for cell, value in true.items())
        for found in (cells(answer, keys) for answer in answers)
    )


def _key(value: Any) -> str:
    try:
        return repr(float(value))
    except (TypeError, ValueError):
        return str(value).strip()
