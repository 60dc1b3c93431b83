"""The log: one JSON object a line, on standard error. A full disk loses the line, and not the request.

A library's message or traceback may quote a query or a value, so only its origin is kept.
"""

import logging
import sys
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


@cache
def log() -> "FilteringBoundLogger":
    """Most commands log nothing, so structlog loads with the first line."""
    from structlog import processors, wrap_logger

    steps = processors.add_log_level, processors.TimeStamper("iso"), processors.JSONRenderer()
    logger: FilteringBoundLogger = wrap_logger(_Lines(), steps)
    return logger


def log_for_libraries() -> None:
    """Takes over the standard library's logging."""
    logging.basicConfig(handlers=[_WithoutText()], level=logging.WARNING, force=True)


class _WithoutText(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[0]
        log().warning(
            "a library reported a problem",
            library=record.name,
            at=f"{record.filename}:{record.lineno}",
            type=error.__name__ if error else None,
        )


class _Lines:
    """One write keeps the lines of several workers whole."""

    def msg(self, line: str) -> None:
        with suppress(OSError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = msg
