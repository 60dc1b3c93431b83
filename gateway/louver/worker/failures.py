"""A worker's errors, in the Open Inference Protocol's shape with a SQLSTATE added. No bug's text is shown."""

import sys
from traceback import extract_tb

import msgspec

from louver.errors import NO_TABLE, LouverError, Refusal


def failure(error: Exception) -> tuple[int, bytes]:
    """An HTTP status and its body."""
    if not isinstance(error, LouverError):
        frame = extract_tb(error.__traceback__)[-1]
        print(f"bug: {type(error).__name__} at {frame.filename}:{frame.lineno}", file=sys.stderr)
        error = LouverError("XX000", "internal error", "The worker's log says where.")
    status = 404 if error.sqlstate == NO_TABLE else 400 if isinstance(error, Refusal) else 500
    return status, msgspec.json.encode(
        {"error": error.message, "sqlstate": error.sqlstate, "hint": error.hint}
    )
