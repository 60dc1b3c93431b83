"""Errors and notices, as clients are told them. The text of a bug is shown to nobody, nor logged."""

from collections.abc import Sequence
from typing import Final

from louver.errors import TOO_BIG, LouverError
from louver.pipeline.bugs import shown
from louver.pipeline.results import Field, Privacy
from louver_connectors.values import Unrepresentable
from louver_connectors.wire import backend
from louver_connectors.wire.frames import TooLarge, Violation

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


def margins_by_row(fields: Sequence[Field], privacy: Privacy) -> str | None:
    """The pipeline's own notice gives each column's range of margins. This spells out those that vary."""
    # Loaded with the first private answer, as it brings the noise library with it.
    from louver.statistics.measures.measuring import figure

    if len(privacy.margins) > ROWS_WITH_MARGINS:
        return None
    columns = [
        [margin and figure(margin) for margin in column] for column in zip(*privacy.margins, strict=True)
    ]
    varying = [position for position, column in enumerate(columns) if len(set(filter(None, column))) > 1]
    lines = []
    for number, row in enumerate(zip(*columns, strict=True), 1):
        if cells := [f"{fields[position].name} ±{row[position]}" for position in varying if row[position]]:
            lines.append(f"  row {number}: {', '.join(cells)}")
    return "\n".join(["95% margins by row:", *lines]) if lines else None
