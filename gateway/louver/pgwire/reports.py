"""Errors and notices, as clients are told them. The text of a bug is shown to nobody, nor logged."""

import math
from collections.abc import Sequence
from typing import Final

from louver.errors import TOO_BIG, LouverError
from louver.pipeline.bugs import shown
from louver.pipeline.results import Field, Privacy
from louver_connectors.values import Unrepresentable
from louver_connectors.wire import backend
from louver_connectors.wire.frames import TooLarge, Violation

# Beyond this many rows, a notice gives only each column's range of margins.
ROWS_WITH_MARGINS: Final = 25


def error_report(error: Exception, severity: str = "ERROR") -> bytes:
    if isinstance(error, Violation):
        error = LouverError(TOO_BIG if isinstance(error, TooLarge) else "08P01", str(error))
    elif isinstance(error, UnicodeDecodeError):
        error = LouverError("22021", 'invalid byte sequence for encoding "UTF8"')
    elif isinstance(error, Unrepresentable):
        error = LouverError(error.sqlstate, error.message)
    safe = shown(error)
    return backend.error(safe.sqlstate, safe.message, safe.hint, severity)


def margins_notice(fields: Sequence[Field], privacy: Privacy) -> str:
    """One line for the whole answer, then one for each row if their margins differ."""
    columns = [
        (field.name, [None if margin is None else _rounded(margin) for margin in margins])
        for field, margins in zip(fields, zip(*privacy.margins, strict=True), strict=False)
    ]
    ranges, varying = [], []
    for name, margins in columns:
        if distinct := sorted({margin for margin in margins if margin is not None}):
            ranges.append(f"{name} {' to '.join(map(_spelled, sorted({distinct[0], distinct[-1]})))}")
        if len(distinct) > 1:
            varying.append((name, margins))
    cost = f"spent {privacy.spent:g}, {privacy.queries_left} queries left"
    lines = [f"private answer; 95% margins: {', '.join(ranges) or 'none'}; {cost}"]
    for row in range(len(privacy.margins) if len(privacy.margins) <= ROWS_WITH_MARGINS else 0):
        if cells := [f"{name} {_spelled(margin)}" for name, all_ in varying if (margin := all_[row])]:
            lines.append(f"  row {row + 1}: {', '.join(cells)}")
    return "\n".join(lines)


def _rounded(margin: float) -> float:
    return float(f"{margin:.3g}") if math.isfinite(margin) else math.inf


def _spelled(margin: float) -> str:
    return f"±{margin:,.0f}" if 1000 <= margin < 1e15 else f"±{margin:g}"
