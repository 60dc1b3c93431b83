"""The statements of a session. Only `Read`, and those that hold one, ever reach a store.

Where a `name` may be None, None stands for ALL.
"""

from typing import Literal

from msgspec import Struct


class Command(Struct, frozen=True):
    pass


class Read(Command, frozen=True):
    """Anything for the pipeline to judge."""

    sql: str


class Ignored(Command, frozen=True):
    """It undoes something that no session here can have done."""

    tag: str


class Set(Command, frozen=True):
    """Each change pairs a lower-case name with a value, or with None for its default."""

    changes: tuple[tuple[str, str | None], ...]
    local: bool = False
    tag: str = "SET"


class ResetAll(Command, frozen=True):
    pass


class Show(Command, frozen=True):
    name: str | None


class SessionCall(Struct, frozen=True):
    """An argument is a constant, or the number of a parameter."""

    function: str
    arguments: tuple[str | int | None, ...]
    alias: str


class SessionCalls(Command, frozen=True):
    """A SELECT of nothing but functions that change or read the session, as drivers send."""

    calls: tuple[SessionCall, ...]


class Begin(Command, frozen=True):
    modes: Set
    tag: str


class End(Command, frozen=True):
    commit: bool
    chain: bool = False


class Savepoint(Command, frozen=True):
    action: Literal["SAVEPOINT", "RELEASE", "ROLLBACK"]
    name: str


class Declare(Command, frozen=True):
    name: str
    sql: str
    binary: bool = False
    hold: bool = False


class Fetch(Command, frozen=True):
    """`forward` gives `count` rows, or all for None. The others give the one row that `count` points at."""

    name: str
    direction: Literal["forward", "absolute", "relative"]
    count: int | None
    move: bool = False


class Close(Command, frozen=True):
    name: str | None


class Prepare(Command, frozen=True):
    name: str
    types: tuple[str, ...]
    sql: str


class Execute(Command, frozen=True):
    """An argument is a constant, or a `Read` that holds an expression."""

    name: str
    arguments: tuple[str | Read | None, ...]


class Deallocate(Command, frozen=True):
    name: str | None


class DiscardAll(Command, frozen=True):
    pass


class Copy(Command, frozen=True):
    """COPY ... TO STDOUT. A `force_quote` of None is every column."""

    sql: str
    format: Literal["text", "csv", "binary"] = "text"
    delimiter: str = "\t"
    null: str = "\\N"
    header: bool = False
    quote: str = '"'
    escape: str = '"'
    force_quote: tuple[str, ...] | None = ()
