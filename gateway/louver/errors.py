"""What can go wrong, as users are told it.

A `Refusal` is the request's doing, a `Fault` is a store's or the state's, and any other exception
is a bug. The text of the first two never holds a protected value, so every door may show it.
"""

from typing import Final

# PostgreSQL's codes for the conditions that Louver itself raises most.
FORBIDDEN: Final = "42501"
NO_TABLE: Final = "42P01"
NO_COLUMN: Final = "42703"
NO_FUNCTION: Final = "42883"
NO_SOURCE: Final = "3D000"
SYNTAX: Final = "42601"
WRITE: Final = "25006"
UNSUPPORTED: Final = "0A000"
SPENT: Final = "53400"
TOO_BIG: Final = "54000"
TOO_DEEP: Final = "54001"
BAD_LOGIN: Final = "28P01"
BAD_VALUE: Final = "22023"
CANCELED: Final = "57014"
STORE_DOWN: Final = "08006"
STORE_FAILED: Final = "58000"
STATE_FAILED: Final = "58030"


class LouverError(Exception):
    """An error that is safe to show, with its SQLSTATE and perhaps what to try instead."""

    def __init__(self, sqlstate: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate
        self.message = message
        self.hint = hint


class Refusal(LouverError):
    """The request is wrong or not allowed; sending it again changes nothing."""


class Throttled(Refusal):
    """A rate limit was reached; the same request may pass after `retry_after` seconds."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(SPENT, message)
        self.retry_after = retry_after


class Fault(LouverError):
    """A store or the state failed; the same request may work later."""
