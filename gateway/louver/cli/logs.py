"""The log: one JSON object a line, on standard error.

A library's message or traceback may quote a query or a value, so only its origin is kept.
"""

import logging
import sys
from contextlib import suppress

import structlog
from structlog import processors


class _WithoutText(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info and record.exc_info[0]
        structlog.get_logger().warning(
            "a library reported a problem",
            library=record.name,
            at=f"{record.filename}:{record.lineno}",
            type=error.__name__ if error else None,
        )


class _Lines:
    """A full disk loses the line, and not the request. One write keeps the lines of several workers whole."""

    def __init__(self) -> None:
        self._file = sys.stderr

    def msg(self, line: str) -> None:
        with suppress(OSError):
            self._file.write(line + "\n")
            self._file.flush()

    debug = info = warning = error = msg


def start_logging() -> None:
    lines = _Lines()
    structlog.configure(
        [processors.add_log_level, processors.TimeStamper("iso"), processors.JSONRenderer()],
        logger_factory=lambda *_: lines,
    )
    logging.basicConfig(handlers=[_WithoutText()], level=logging.WARNING, force=True)
