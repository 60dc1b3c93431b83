"""What the gateway asks of a store, and what it gets back.

Values cross this boundary in PostgreSQL's text form wherever they are not in a batch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Final, Literal, NamedTuple, Protocol

from msgspec import Struct

from louver_connectors.catalog import Catalog
from louver_connectors.types import SqlType

if TYPE_CHECKING:
    import pyarrow as pa

DialectName = Literal["postgres", "duckdb", "sqlite", "mysql", "trino"]

# Brackets a parameter's number in SQL for a store other than PostgreSQL. No name or constant holds this byte.
HOLE: Final = "\0"


class StoreError(Exception):
    """A store could not do what was asked."""


class Unreachable(StoreError):
    """The store is down, busy, misconfigured or broke off. The text holds no data and no password."""


class QueryFailed(StoreError):
    """The store rejected or abandoned a query. `message` may hold any value that the query touched."""

    def __init__(self, sqlstate: str, message: str) -> None:
        super().__init__(sqlstate)
        self.sqlstate = sqlstate
        self.message = message


class Layout(Struct, frozen=True, cache_hash=True):
    """How a result's values are written: their types, which go out in binary, and the time zone.

    An empty `binary` means that all are text.
    """

    types: tuple[SqlType, ...]
    binary: tuple[bool, ...] = ()
    timezone: str = "UTC"

    def without_last(self, count: int) -> Layout:
        return Layout(self.types[:-count], self.binary[:-count], self.timezone)


class ColumnFunction(Protocol):
    """Replaces values in text form by others; NULL stays NULL. Both methods give the same values."""

    def one(self, value: str) -> str: ...

    def many(self, values: pa.StringArray) -> pa.StringArray: ...


class Batch(Protocol):
    """Some rows of a result, held in whichever form they arrived in."""

    @property
    def layout(self) -> Layout: ...

    @property
    def rows(self) -> int: ...

    @property
    def nbytes(self) -> int: ...

    def map_columns(self, functions: Sequence[tuple[int, ColumnFunction]], layout: Layout) -> Batch:
        """The same rows with each numbered column replaced, under the `layout` that they then have.

        Those columns must not be binary in this batch; the others keep their type and format.
        """

    def split(self, count: int) -> tuple[Batch, list[list[str | None]]]:
        """The rows without their last `count` columns, which must be text; and those columns."""

    def slice(self, start: int, stop: int) -> Batch: ...

    def data_rows(self) -> bytes:
        """PostgreSQL's DataRow messages."""

    def texts(self) -> list[pa.StringArray]:
        """Each column in PostgreSQL's text form. The layout must have no binary column."""

    def to_arrow(self) -> list[pa.Array]:
        """Each column as the Arrow type that its `SqlType` always has. No column may be binary."""


class LocalRows(NamedTuple):
    """A table that the gateway holds. No column of its batches may be binary."""

    types: Sequence[SqlType]
    batches: Sequence[Batch]


class Cursor(Protocol):
    """A running query. The store is held back while its rows are not being fetched."""

    async def fetch(self) -> Batch | None:
        """The next rows, never none of them; None once the store has said that the result is whole."""

    def close(self) -> None:
        """Gives back the connection, cancelling the query if it still runs. Safe to repeat.

        A `fetch` that is waiting then raises `QueryFailed` with SQLSTATE 57014.
        """


class PromptCursor(Cursor, Protocol):
    """A cursor that can tell of its result with no task waiting for it."""

    def call_back(self, receive: Callable[[Batch | None], None] | None) -> None:
        """Has `receive` called once: with the result if that comes whole in one small batch, and otherwise
        with None as soon as `fetch` has something to say. None takes the request back."""

    def again(self, parameters: Sequence[str | None]) -> None:
        """Once `receive` has had the whole result: runs the query anew, and calls it back in the same way."""


class StoreQuery(Struct, frozen=True, cache_hash=True):
    """SQL in the store's own dialect.

    PostgreSQL's parameters are `$1`, `$2`, ..., and their values are in text form. In any other store's
    SQL their numbers, from 0, stand between `HOLE`s, and each value is a constant in that store's SQL.
    With `physical_order`, no index may decide the order in which a table's rows are read.
    """

    sql: str
    parameter_types: tuple[SqlType, ...] = ()
    physical_order: bool = False

    def filled(self, constants: Sequence[str | None]) -> str:
        pieces = self.sql.split(HOLE)
        pieces[1::2] = [constants[int(number)] or "NULL" for number in pieces[1::2]]
        return "".join(pieces)


class Store(Protocol):
    @property
    def dialect(self) -> DialectName: ...

    async def catalog(self) -> Catalog:
        """Reads the catalog afresh; cheap where nothing has changed, as it is asked every few seconds."""

    def execute(
        self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> PromptCursor:
        """Errors come from the cursor's `fetch`. `timeout` bounds the seconds spent waiting in it."""

    async def close(self) -> None: ...


def canceled() -> QueryFailed:
    return QueryFailed("57014", "canceling statement due to user request")


def timed_out() -> QueryFailed:
    return QueryFailed("57014", "canceling statement due to statement timeout")
