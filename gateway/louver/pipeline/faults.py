"""A store's errors as users may see them. Its own text is passed on only where it can hold no real value."""

from louver.errors import STORE_DOWN, STORE_FAILED, Fault, LouverError, Refusal
from louver_connectors.store import QueryFailed, StoreError

# Cardinality, data, and what the query itself asked that could not be done.
_QUERYS_OWN = ("21", "22", "0A", "42", "54")
# These tell of the store's names and rights, not the query's.
_DRIFT = frozenset({"42P01", "42703", "42704", "42501", "3F000"})
_WITHOUT_VALUES = {
    "21000": "more than one row returned by a subquery used as an expression",
    "22003": "a number is out of range",
    "22007": "invalid input syntax for a date or time",
    "22008": "a date or time is out of range",
    "22012": "division by zero",
    "22P02": "invalid input syntax",
    "57014": "canceling statement due to a timeout or a request",
}
# A real value that a token stood for may be the one that could not be encoded.
_ENCODING = frozenset({"22021", "22P05"})


def is_data_error(error: StoreError) -> bool:
    """Whether a row may be the cause. Text that is no `tsvector`, for one, is a syntax error."""
    code = error.sqlstate if isinstance(error, QueryFailed) else ""
    return code.startswith(_QUERYS_OWN) and code not in _DRIFT


def may_be_drift(error: StoreError) -> bool:
    """Whether a table may have changed since the catalog was read."""
    return isinstance(error, QueryFailed) and error.sqlstate.startswith(("42", "0A", "3F"))


def shown_error(error: StoreError, source: str, *, quiet: bool) -> LouverError:
    if not isinstance(error, QueryFailed):
        return Fault(STORE_DOWN, f"source {source} is not available: {error}")
    code = error.sqlstate
    if code == "57014":
        timed_out = "timeout" in error.message
        return Refusal(
            code, f"canceling statement due to {'statement timeout' if timed_out else 'user request'}"
        )
    if code in _DRIFT:
        return Fault(
            STORE_FAILED, f"source {source} does not match its catalog, or denies Louver's login ({code})"
        )
    if not code.startswith(_QUERYS_OWN):
        return Fault(
            code if code.startswith(("40", "53")) else STORE_FAILED, f"source {source} failed ({code})"
        )
    if quiet or code in _ENCODING:
        message = _WITHOUT_VALUES.get(code, f"the query failed in source {source}")
        return Refusal(
            code, message, "The store's own message is withheld, as it could hold a protected value."
        )
    return Refusal(code, error.message)
