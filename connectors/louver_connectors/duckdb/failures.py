"""DuckDB's errors as PostgreSQL's. The SQL that DuckDB quotes after a message is always left out."""

import re
from typing import Final

from louver_connectors.store import QueryFailed

_TYPES: Final = {"INT16": "smallint", "INT32": "integer", "INT64": "bigint", "FLOAT": "real"}

# The first match wins. Without a message of PostgreSQL's, DuckDB's own is kept.
_FAILURES: Final = (
    (r"INTERRUPT Error", "57014", "canceling statement due to user request"),
    (r"Invalid Input Error: Python exception", "XX000", "a function failed unexpectedly"),
    (r"Out of Memory Error", "53200", "out of memory"),
    (r"Invalid Input Error: Division by zero", "22012", "division by zero"),
    (
        r"Invalid Input Error: More than one row",
        "21000",
        "more than one row returned by a subquery used as an expression",
    ),
    (r"Syntax Error: Like pattern must not end", "22025", "LIKE pattern must not end with escape character"),
    (r"Out of Range Error: Overflow in \w+ of (INT16|INT32|INT64)\b", "22003", "{} out of range"),
    (
        r"Conversion Error: (?:Type|Failed to cast decimal).* type (INT16|INT32|INT64|FLOAT)\b",
        "22003",
        "{} out of range",
    ),
    (r"\w[\w ]* Error: .*(?:DECIMAL|HUGEINT|INT128)", "22003", "numeric field overflow"),
    (r"\w[\w ]* Error: .*(?i:interval)", "22008", "interval out of range"),
    (r"(?:Conversion|Out of Range|Invalid Input) Error: .*(?i:timestamp)", "22008", "timestamp out of range"),
    (
        r"(?:Conversion|Out of Range|Invalid Input) Error: .*\b(?i:date|time)\b",
        "22008",
        "date/time field value out of range",
    ),
    (r"Out of Range Error: .*(?:STDDEV|VAR|CORR|REGR)", "22003", "value out of range: overflow"),
    (r"Out of Range Error: Overflow", "22003", "integer out of range"),
    (r"Out of Range Error", "22003", None),
    (r"Conversion Error", "22P02", None),
    (r"Invalid Input Error: Argument for ntile", "22014", "argument of ntile must be greater than zero"),
    (r"Invalid Input Error: Window .* negative", "22013", "frame offset must not be negative"),
    (r"Invalid Input Error", "22023", None),
    (
        r"Parser Error: Expected a single SELECT|Binder Error: WITH clause containing a data-modifying",
        "25006",
        "only one SELECT can run on this source",
    ),
    (r"Parser Error: Max expression depth", "54001", "the statement is nested too deeply"),
    (r"Permission Error", "42501", "the source may not open that file"),
    (r"Catalog Error: Table", "42P01", None),
    (r"IO Error", "58030", None),
    (r"(?:Binder|Parser|Catalog|Not implemented) Error", "0A000", None),
)
_RAISED: Final = re.compile(
    r"(?:Invalid Input Error: Python exception [^:]*: \w+: "
    r"|Conversion Error: Could not convert string ')\[(\w{5})\](.*?)\[end\]",
    re.DOTALL,
)


def marked(sqlstate: str, message: str) -> str:
    """What to raise inside DuckDB so that `failure` gives exactly this error."""
    return f"[{sqlstate}]{message}[end]"


def failure(text: str) -> QueryFailed:
    if raised := _RAISED.match(text):
        return QueryFailed(raised[1], raised[2])
    own = text.partition("\n")[0].partition(" Error: ")[2]
    for pattern, sqlstate, message in _FAILURES:
        if found := re.match(pattern, text):
            return QueryFailed(sqlstate, message.format(*map(_TYPES.get, found.groups())) if message else own)
    return QueryFailed("XX000", own or "DuckDB failed")
