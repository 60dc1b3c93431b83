"""Reads one statement into a command, by its first word."""

import re
from collections.abc import Callable
from functools import partial
from typing import Final, Literal

from louver.errors import SYNTAX, UNSUPPORTED, Refusal
from louver.sql.commands import kinds
from louver.sql.commands.copying import read_copy
from louver.sql.commands.words import Words
from louver.sql.lexing import quoted
from louver.sql.parsing import WRITES, refused_write
from louver.sql.system.parameters import ISOLATION_LEVELS

# With the number of arguments that each takes.
SESSION_FUNCTIONS: Final = {"set_config": 3, "current_setting": 1, "pg_advisory_unlock_all": 0}

_SPELLED_OUT: Final = {
    "time zone": "timezone",
    "session authorization": "session_authorization",
    "transaction isolation level": "transaction_isolation",
    "names": "client_encoding",
    "schema": "search_path",
    "xml option": "xmloption",
    "role": "role",
}
_MODES: Final = {
    "read only": ("transaction_read_only", "on"),
    "read write": ("transaction_read_only", "off"),
    "deferrable": ("transaction_deferrable", "on"),
    "not deferrable": ("transaction_deferrable", "off"),
} | {f"isolation level {level}": ("transaction_isolation", level) for level in ISOLATION_LEVELS}


def read_command(words: Words) -> kinds.Command | None:
    """None for a statement that is the pipeline's to read."""
    first = words.peek()
    if first not in _READERS:
        return None
    words.take(first)
    if command := _READERS[first](words):
        words.finish()
    return command


def backwards() -> Refusal:
    return Refusal("55000", "cursor can only scan forward")


def _setting(words: Words) -> str:
    if words.peek(1) != "." and (phrase := words.take(*_SPELLED_OUT)):
        return _SPELLED_OUT[phrase]
    parts = [words.name()]
    while words.take("."):
        parts.append(words.name())
    return ".".join(parts).lower()


def _modes(words: Words, prefix: str = "") -> tuple[tuple[str, str], ...]:
    changes = []
    while words:
        name, value = _MODES[words.expect(*_MODES)]
        changes.append((prefix + name, value))
        words.take(",")
    return tuple(changes)


def _set(words: Words) -> kinds.Command:
    if words.take("session characteristics as transaction"):
        return kinds.Set(_modes(words, "default_"))
    local = words.peek(1) != "authorization" and words.take("local", "session") == "local"
    if words.take("transaction snapshot"):
        raise Refusal(UNSUPPORTED, "snapshots cannot be imported: each statement takes its own")
    if words.take("transaction"):
        return kinds.Set(_modes(words), local=True)
    if words.take("constraints"):
        words.rest()
        return kinds.Ignored("SET CONSTRAINTS")
    bare = words.take(*_SPELLED_OUT) if words.peek(1) != "." else None
    name = _SPELLED_OUT[bare] if bare else _setting(words)
    (words.take if bare else words.expect)("to", "=")
    if words.take("default") or (bare == "time zone" and words.take("local")):
        return kinds.Set(((name, None),), local)
    if bare == "time zone" and words.take("interval"):
        offset = words.value("string")
        words.take("hour to minute", "hour")
        return kinds.Set(((name, re.sub(r"(:00)+$| hours?$", "", offset)),), local)
    values: list[str] = []
    while not values or words.take(","):
        is_number = words.kind in ("number", "operator")
        values.append(words.number() if is_number else words.value("word", "quoted", "string"))
    if name == "search_path":
        values = [value if re.fullmatch(r"[a-z_][a-z\d_]*", value) else quoted(value) for value in values]
    elif len(values) > 1 and name != "datestyle":
        raise Refusal("22023", f"SET {name[:63]} takes only one argument")
    return kinds.Set(((name, ", ".join(values)),), local)


def _reset(words: Words) -> kinds.Command:
    return kinds.ResetAll() if words.take("all") else kinds.Set(((_setting(words), None),), tag="RESET")


def _show(words: Words) -> kinds.Command:
    name = None if words.take("all") else _setting(words)
    return kinds.Read("SHOW louver.budget") if name == "louver.budget" else kinds.Show(name)


def _begin(tag: str, words: Words) -> kinds.Command:
    (words.take if tag == "BEGIN" else words.expect)("transaction", "work")
    return kinds.Begin(kinds.Set(_modes(words), local=True), tag)


def _end(commit: bool, words: Words) -> kinds.Command:
    if words.take("prepared"):
        raise refused_write("a two-phase commit")
    words.take("transaction", "work")
    if not commit and words.take("to"):
        return _savepoint("ROLLBACK", words)
    return kinds.End(commit, words.take("and chain", "and no chain") == "and chain")


def _savepoint(action: Literal["SAVEPOINT", "RELEASE", "ROLLBACK"], words: Words) -> kinds.Command:
    if action != "SAVEPOINT" and words.peek(1):
        words.take("savepoint")
    return kinds.Savepoint(action, words.name())


def _query(words: Words) -> str:
    if words.peek() in WRITES:
        raise refused_write(words.peek())
    return words.rest()


def _declare(words: Words) -> kinds.Command:
    name = words.name()
    options = set(
        iter(lambda: words.take("binary", "insensitive", "asensitive", "scroll", "no scroll"), None)
    )
    if "scroll" in options:
        raise Refusal(UNSUPPORTED, "SCROLL cursors are not supported", "Leave SCROLL out, and read forward.")
    words.expect("cursor")
    hold = words.take("with hold", "without hold") == "with hold"
    words.expect("for")
    return kinds.Declare(name, _query(words), "binary" in options, hold)


def _fetch(move: bool, words: Words) -> kinds.Command:
    named = ("next", "first", "absolute", "relative", "forward", "prior", "last", "backward")
    way = words.take(*named) if words.peek(1) else None
    if way in ("prior", "last", "backward"):
        raise backwards()
    count: int | None = 1
    if way in ("absolute", "relative") or (way in (None, "forward") and words.kind in ("number", "operator")):
        if not re.fullmatch(r"-?\d{1,18}", number := words.number()):
            raise Refusal(SYNTAX, f'syntax error at or near "{number[:63]}"')
        count = int(number)
    elif way in (None, "forward") and words.take("all"):
        count = None
    words.take("from", "in")
    if way in ("first", "absolute"):
        return kinds.Fetch(words.name(), "absolute", count, move)
    return kinds.Fetch(words.name(), "relative" if way == "relative" else "forward", count, move)


def _name_or_all(words: Words) -> str | None:
    return None if words.take("all") else words.name()


def _prepare(words: Words) -> kinds.Command:
    if words.take("transaction"):
        raise refused_write("a two-phase commit")
    name = words.name()
    types = tuple(part.rest() for part in words.parenthesized()) if words.peek() == "(" else ()
    words.expect("as")
    return kinds.Prepare(name, types, _query(words))


def _execute(words: Words) -> kinds.Command:
    name = words.name()
    return kinds.Execute(name, tuple(map(_argument, words.parenthesized())) if words else ())


def _argument(words: Words) -> str | kinds.Read | None:
    if not words.peek(1):
        if words.take("null"):
            return None
        if words.kind == "string" or words.peek().isdigit():
            return words.value("string", "number")
    return kinds.Read(words.rest())


def _deallocate(words: Words) -> kinds.Command:
    if words.peek(1):
        words.take("prepare")
    return kinds.Deallocate(_name_or_all(words))


def _discard(words: Words) -> kinds.Command:
    what = words.expect("all", "plans", "sequences", "temp", "temporary")
    return (
        kinds.DiscardAll()
        if what == "all"
        else kinds.Ignored(f"DISCARD {what.removesuffix('orary').upper()}")
    )


def _listen(_: Words) -> kinds.Command:
    raise Refusal(UNSUPPORTED, "LISTEN is not supported")


def _unlisten(words: Words) -> kinds.Command:
    words.take("*") or words.name()
    return kinds.Ignored("UNLISTEN")


def _session_calls(words: Words) -> kinds.Command | None:
    calls: list[kinds.SessionCall] = []
    while not calls or words.take(","):
        words.take("pg_catalog .")
        if words.peek(1) != "(" or not (function := words.take(*SESSION_FUNCTIONS)):
            return None
        arguments: list[str | int | None] = []
        for part in words.parenthesized():
            if part.kind == "parameter" and len(part.peek()) < 6 and int(part.peek()[1:]):
                arguments.append(int(part.value("parameter")[1:]))
            elif part.kind == "string" or part.peek() in ("true", "false"):
                arguments.append(part.value("string", "word"))
            elif part.take("null"):
                arguments.append(None)
            if part:
                return None
        if len(arguments) != SESSION_FUNCTIONS[function]:
            return None
        calls.append(
            kinds.SessionCall(function, tuple(arguments), words.name() if words.take("as") else function)
        )
    if words or all(call.function == "current_setting" for call in calls):
        return None
    return kinds.SessionCalls(tuple(calls))


_READERS: Final[dict[str, Callable[[Words], kinds.Command | None]]] = {
    "select": _session_calls,
    "set": _set,
    "reset": _reset,
    "show": _show,
    "begin": partial(_begin, "BEGIN"),
    "start": partial(_begin, "START TRANSACTION"),
    "commit": partial(_end, True),
    "end": partial(_end, True),
    "rollback": partial(_end, False),
    "abort": partial(_end, False),
    "savepoint": partial(_savepoint, "SAVEPOINT"),
    "release": partial(_savepoint, "RELEASE"),
    "declare": _declare,
    "fetch": partial(_fetch, False),
    "move": partial(_fetch, True),
    "close": lambda words: kinds.Close(_name_or_all(words)),
    "prepare": _prepare,
    "execute": _execute,
    "deallocate": _deallocate,
    "discard": _discard,
    "listen": _listen,
    "unlisten": _unlisten,
    "copy": read_copy,
}
