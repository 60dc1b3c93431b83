"""Failures of SQLite, MySQL and Trino, in fixed words.

These engines quote the statement in their messages, and with it the real values that tokens stood for.
So their own words are kept only for failures that are the store's, which no user is shown.
"""

import re
from typing import Final

from louver_connectors.store import QueryFailed

_MESSAGES: Final = {
    "0A000": "the store cannot run this query",
    "21000": "more than one row returned by a subquery used as an expression",
    "22003": "value out of range",
    "22008": "timestamp out of range",
    "22012": "division by zero",
    "2201E": "cannot take logarithm of zero or of a negative number",
    "2201F": "cannot take that root or power of zero or of a negative number",
    "22021": 'invalid byte sequence for encoding "UTF8"',
    "22023": "a function was given a value that the store cannot take",
    "25006": "only a query may be sent to the store",
    "42501": "the store denies this login",
    "42703": "the store has no such column",
    "42P01": "the store has no such table",
    "54000": "a value or the statement is too large for the store",
    "54001": "the statement is too complex for the store",
    "57014": "the store canceled the statement",
}

# What a dialect has an engine say in order to fail as PostgreSQL would.
_ASKED_FOR: Final = re.compile(r"louver (22012|22003|2201E|2201F)")


def failure(sqlstate: str, said: str = "") -> QueryFailed:
    """`said` is the engine's message, and `sqlstate` what its code for the error means."""
    if asked := _ASKED_FOR.search(said):
        sqlstate = asked[1]
    return QueryFailed(sqlstate, _MESSAGES.get(sqlstate, said))
