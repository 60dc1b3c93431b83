"""Every session parameter: its default, and the check that gives a value its canonical spelling."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from importlib.resources import files
from typing import Final, NamedTuple

from louver.errors import BAD_VALUE, UNSUPPORTED, Refusal

SERVER_VERSION: Final = "15.0"
LONGEST_VALUE: Final = 2000
ISOLATION_LEVELS: Final = ("read committed", "read uncommitted", "repeatable read", "serializable")

Check = Callable[[str, str], str]

_NUMBER: Final = r"(?:\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})(?:[eE][-+]?\d)?"
_UNITS: Final = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000, "ms": 1}
_SCHEMA: Final = re.compile(r'\s*(?:"((?:[^"]|"")*+)"|([^\s,"][^\s,]*+))\s*(?:,(?!\s*$)|$)')
_TRUTH: Final = dict.fromkeys(("on", "true", "t", "yes", "y", "1"), "on") | dict.fromkeys(
    ("off", "false", "f", "no", "n", "0"), "off"
)


class Parameter(NamedTuple):
    """One with no `check` cannot be set. A client is told of each change to one that is `reported`."""

    name: str
    default: str
    check: Check | None
    description: str
    reported: bool = False


def parameter(name: str) -> Parameter:
    if entry := PARAMETERS.get(name.lower()):
        return entry
    raise Refusal("42704", f'unrecognized configuration parameter "{name[:63]}"', "SHOW ALL lists them.")


def milliseconds(name: str, value: str) -> int:
    found = re.fullmatch(rf"\s*({_NUMBER})\s*(d|h|min|s|ms)?\s*", value, re.ASCII)
    if not found or (amount := round(Fraction(found[1]) * _UNITS[found[2] or "ms"])) >= 2**31:
        raise _invalid(name, value, "Give a time of under 24 days, such as '30s' or '5min'.")
    return amount


def schema_names(value: str) -> tuple[str, ...]:
    names, position = [], 0
    while position < len(value.rstrip()):
        if not (found := _SCHEMA.match(value, position)):
            raise _invalid("search_path", value, "Separate the names of schemas with commas.")
        names.append(found[2].encode().lower().decode() if found[2] else found[1].replace('""', '"'))
        position = found.end()
    return tuple(names)


def _invalid(name: str, value: str, hint: str) -> Refusal:
    return Refusal(BAD_VALUE, f'invalid value for parameter "{name}": "{value[:63]}"', hint)


def _unsupported(name: str, value: str, instead: str) -> Refusal:
    return Refusal(UNSUPPORTED, f'{name} = "{value[:63]}" is not supported', f"Use {instead}.")


def _text(name: str, value: str) -> str:
    if len(value) > LONGEST_VALUE or "\0" in value:
        raise _invalid(name, value.partition("\0")[0], f"Give text of at most {LONGEST_VALUE} characters.")
    return value


def _label(_: str, value: str) -> str:
    return re.sub(r"[^ -~]", "?", value[:63])


def _search_path(name: str, value: str) -> str:
    schema_names(_text(name, value))
    return value


def _boolean(name: str, value: str) -> str:
    if truth := _TRUTH.get(value.lower()):
        return truth
    raise Refusal(BAD_VALUE, f'parameter "{name}" requires a Boolean value')


def _duration(name: str, value: str) -> str:
    amount = milliseconds(name, value)
    return next(f"{amount // n}{unit}" for unit, n in _UNITS.items() if amount % n == 0) if amount else "0"


def _spend(name: str, value: str) -> str:
    if not re.fullmatch(_NUMBER, value.strip(), re.ASCII) or not Fraction(value):
        raise _invalid(name, value, "Give a positive number: 1 is an ordinary query's share of the budget.")
    return value.strip()


def _one_of(*choices: str) -> Check:
    def check(name: str, value: str) -> str:
        if value.lower() not in choices:
            raise _invalid(name, value, f"Available values: {', '.join(choices)}.")
        return value.lower()

    return check


def _only(*spellings: str, **others: str) -> Check:
    """Accepts the spellings of one value, of which the first is canonical, and what `others` maps."""

    def bare(value: str) -> str:
        return re.sub(r"[\s,'_-]", "", value).lower()

    accepted = {bare(spelling): spellings[0] for spelling in spellings} | others

    def check(name: str, value: str) -> str:
        if bare(value) not in accepted:
            raise _unsupported(name, value, spellings[0])
        return accepted[bare(value)]

    return check


def _always(truth: str) -> Check:
    return _only(truth, *(word for word, meaning in _TRUTH.items() if meaning == truth))


def _float_digits(name: str, value: str) -> str:
    if value not in ("1", "2", "3"):
        raise _unsupported(name, value, "1, 2 or 3, which all give the shortest exact form")
    return value


@cache
def zone_names() -> dict[str, str]:
    """The names in the tz database, by their lower-case form."""
    return {zone.lower(): zone for zone in files("tzdata").joinpath("zones").read_text("ascii").split()}


def _zone(name: str, value: str) -> str:
    if zone := zone_names().get(value.lower()):
        return zone
    found = re.fullmatch(r"(?i:(GMT|UTC|<[-+\d:]+>))?([-+]?\d{1,2})(?:\.(\d+)|:(\d\d))?", value, re.ASCII)
    if not found:
        raise _invalid(name, value, "Give a name such as UTC or Europe/Berlin.")
    # A plain number counts hours east of Greenwich; every other spelling is POSIX's, which counts west.
    west = int(found[2]) if found[1] or found[4] else -int(found[2])
    if (found[3] or found[4] or "").strip("0") or not -14 <= west <= 12:
        raise _unsupported(name, value, "a name such as Asia/Kolkata, or an offset in whole hours")
    return f"Etc/GMT{west:+d}" if west else "UTC"


_ISOLATION: Final = _one_of(*ISOLATION_LEVELS)
_LEVEL: Final = _one_of(*(f"debug{n}" for n in range(5, 0, -1)), "debug", "log", "notice", "warning", "error")
_LOCALE: Final = _only("C", "POSIX", "C.UTF-8", "en_US", "en_US.UTF-8")

_HONOURED: Final = (
    Parameter("louver.user", "", _text, "The end user for whom the login acts."),
    Parameter("louver.spend", "1", _spend, "How many ordinary queries' worth a private answer costs."),
    Parameter("TimeZone", "UTC", _zone, "The time zone in which instants are read and shown.", True),
    Parameter("search_path", '"$user", public', _search_path, "Where unqualified names are looked up."),
    Parameter("statement_timeout", "0", _duration, "The longest that a statement may wait on a store."),
    Parameter("client_min_messages", "notice", _LEVEL, "The least level of message that is sent."),
    Parameter("role", "none", _text, "The role that SET ROLE chose."),
    Parameter("session_authorization", "", _text, "The user who logged in.", True),
    Parameter("transaction_isolation", "read committed", _ISOLATION, "This transaction's level."),
    Parameter("default_transaction_isolation", "read committed", _ISOLATION, "Each new one's level."),
    Parameter("application_name", "", _label, "What the client calls itself.", True),
)

# Other values would change answers, or how they are written.
_ONE_VALUE: Final = (
    ("client_encoding", "UTF8", _only("UTF8", "unicode", sqlascii="SQL_ASCII"), True),
    ("DateStyle", "ISO, MDY", _only("ISO, MDY", "ISO", "MDY", "MDY, ISO", "ISO, US", "US", "default"), True),
    ("IntervalStyle", "postgres", _only("postgres"), True),
    ("standard_conforming_strings", "on", _always("on"), True),
    ("extra_float_digits", "1", _float_digits, False),
    ("bytea_output", "hex", _only("hex"), False),
    ("array_nulls", "on", _always("on"), False),
    ("transform_null_equals", "off", _always("off"), False),
    ("quote_all_identifiers", "off", _always("off"), False),
    ("row_security", "on", _always("on"), False),
    ("timezone_abbreviations", "Default", _only("Default"), False),
    ("lc_monetary", "C", _LOCALE, False),
    ("lc_numeric", "C", _LOCALE, False),
    ("lc_time", "C", _LOCALE, False),
)

_SWITCHES: Final = {
    "on": "check_function_bodies escape_string_warning geqo synchronize_seqscans enable_bitmapscan "
    "enable_hashagg enable_hashjoin enable_indexonlyscan enable_indexscan enable_material enable_mergejoin "
    "enable_nestloop enable_seqscan enable_sort",
    "off": "jit default_transaction_deferrable transaction_deferrable",
}
_TUNING: Final = {
    "cursor_tuple_fraction": "0.1",
    "default_table_access_method": "heap",
    "default_tablespace": "",
    "effective_cache_size": "4GB",
    "from_collapse_limit": "8",
    "join_collapse_limit": "8",
    "lc_messages": "C",
    "maintenance_work_mem": "64MB",
    "max_parallel_workers_per_gather": "2",
    "plan_cache_mode": "auto",
    "random_page_cost": "4",
    "synchronous_commit": "on",
    "tcp_keepalives_count": "0",
    "tcp_keepalives_idle": "0",
    "tcp_keepalives_interval": "0",
    "temp_buffers": "8MB",
    "work_mem": "4MB",
    "xmloption": "content",
}
_WAITS: Final = ("lock_timeout", "idle_in_transaction_session_timeout", "idle_session_timeout")
_FACTS: Final = (
    ("server_version", SERVER_VERSION, True),
    ("server_version_num", "150000", False),
    ("server_encoding", "UTF8", True),
    ("integer_datetimes", "on", True),
    ("is_superuser", "off", True),
    ("in_hot_standby", "off", True),
    ("louver.connection", "0", False),
    ("block_size", "8192", False),
    ("lc_collate", "C", False),
    ("lc_ctype", "C", False),
    ("max_function_args", "100", False),
    ("max_identifier_length", "63", False),
    ("max_index_keys", "32", False),
)

_NO_EFFECT: Final = "Accepted, and has no effect."
_READ_ONLY: Final = "Whatever this says, every write is refused."

PARAMETERS: Final = {
    entry.name.lower(): entry
    for entry in (
        *_HONOURED,
        *(Parameter(n, v, check, "Fixed, as it shapes answers.", told) for n, v, check, told in _ONE_VALUE),
        Parameter("default_transaction_read_only", "on", _boolean, _READ_ONLY, True),
        Parameter("transaction_read_only", "on", _boolean, _READ_ONLY),
        *(Parameter(n, v, _boolean, _NO_EFFECT) for v, names in _SWITCHES.items() for n in names.split()),
        *(Parameter(name, value, _text, _NO_EFFECT) for name, value in _TUNING.items()),
        *(Parameter(name, "0", _duration, _NO_EFFECT) for name in _WAITS),
        *(Parameter(name, value, None, "A fact about the server.", told) for name, value, told in _FACTS),
    )
}
