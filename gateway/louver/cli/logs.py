"""The log: one JSON object a line, on standard error.

A library's message or traceback may quote a query or a value, so only its origin is kept.
"""

import logging
import sys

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


def start_logging() -> None:
    structlog.configure(
        [processors.add_log_level, processors.TimeStamper("iso"), processors.JSONRenderer()],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    logging.basicConfig(handlers=[_WithoutText()], level=logging.WARNING, force=True)
