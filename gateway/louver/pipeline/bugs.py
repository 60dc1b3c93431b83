"""What becomes of an exception that nobody expected. Its text may hold any value, so nobody reads it."""

import secrets
from pathlib import Path
from traceback import walk_tb

from louver.errors import LouverError
from louver.logs import log


def shown(error: Exception) -> LouverError:
    """`error` itself if it is safe to show. Otherwise its type and place are logged under a reference."""
    if isinstance(error, LouverError):
        return error
    reference = secrets.token_hex(4)
    places = [f"{Path(frame.f_code.co_filename).name}:{line}" for frame, line in walk_tb(error.__traceback__)]
    log().error("bug", reference=reference, type=type(error).__name__, at=" ".join(places[-12:]))
    return LouverError("XX000", "internal error", f"The gateway's log has it as {reference}.")
