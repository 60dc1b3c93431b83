"""Reads a SQLite file, opened read-only, under an authorizer that allows nothing but reading.

Before a query runs, every column that it names is shown to hold only values of its declared type, in
the very snapshot that the query reads. That is done for whole columns, so that the outcome says nothing
about which rows a query picks, and is remembered until the file is written to.
"""

import datetime as dt
import itertools
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Final

from louver_connectors.addresses import CONNECT_SECONDS
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.conditions import failure
from louver_connectors.drivers import DriverStore
from louver_connectors.quoting import identifier
from louver_connectors.rows import batches
from louver_connectors.sqlite.catalog import SELF_CHECKING, fitting, read_catalog
from louver_connectors.sqlite.functions import install
from louver_connectors.store import HOLE, Batch, Layout, QueryFailed, Store, StoreQuery, Unreachable

_OLDEST: Final = (3, 37)
# How many statements each connection keeps prepared, and the length of the longest.
_KEPT: Final = 64
_LONGEST_KEPT: Final = 10_000
_READING: Final = frozenset(
    {
        sqlite3.SQLITE_FUNCTION,
        sqlite3.SQLITE_READ,
        sqlite3.SQLITE_RECURSIVE,
        sqlite3.SQLITE_SELECT,
        sqlite3.SQLITE_TRANSACTION,
    }
)
_BROKEN: Final = frozenset(
    {
        sqlite3.SQLITE_BUSY,
        sqlite3.SQLITE_CANTOPEN,
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_NOTADB,
        sqlite3.SQLITE_READONLY,
    }
)
_SQLSTATES: Final = {
    "not authorized": "25006",
    "authorization denied": "25006",
    "no such table": "42P01",
    "no such column": "42703",
    "integer overflow": "22003",
    "interrupted": "57014",
    "string or blob too big": "54000",
    "database or disk is full": "53100",
    "Could not decode to UTF-8": "22021",
}


def _authorize(action: int, subject: str | None, *_: object) -> int:
    # Full-text tables also ask for the data's version, of their own accord.
    allowed = action in _READING or (action, subject) == (sqlite3.SQLITE_PRAGMA, "data_version")
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _with_marks(query: StoreQuery) -> str:
    pieces = query.sql.split(HOLE)
    pieces[1::2] = [f"?{int(number) + 1}" for number in pieces[1::2]]
    return "".join(pieces)


class _File:
    """What all connections to one file share: which of its columns are known to be sound."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._watch: tuple[int, sqlite3.Connection] | None = None
        self._version = 0
        self._sound: set[tuple[str, str]] = set()

    def identity(self) -> int:
        try:
            return self.path.stat().st_ino
        except OSError as error:
            raise Unreachable(f"{self.path.name} cannot be read: {error.strerror}") from None

    def open(self, patience: float) -> sqlite3.Connection:
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode=ro",
            patience,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=_KEPT,
            uri=True,
        )

    def sound(self, identity: int) -> set[tuple[str, str]]:
        """The very same set for as long as nothing is written."""
        with self._lock:
            try:
                if not self._watch or self._watch[0] != identity:
                    self.close()
                    self._watch = identity, self.open(0)
                (version,) = self._watch[1].execute("PRAGMA data_version").fetchone()
            except sqlite3.Error:
                return set()
            if version != self._version:
                self._version, self._sound = version, set()
            return self._sound

    def close(self) -> None:
        if self._watch:
            self._watch[1].close()
        self._watch, self._sound = None, set()


class _Reader:
    def __init__(self, file: _File) -> None:
        self._file, self._identity = file, file.identity()
        self._failure: QueryFailed | None = None
        self._known: tuple[int, Catalog] | None = None
        # What holds for the file as this connection last saw it, at `_version`.
        self._version: int | None = None
        self._tables: dict[str, StoreTable] = {}
        self._sound: set[tuple[str, str]] = set()
        self._checked = lru_cache(_KEPT)(self._check_types)
        self._serials = itertools.count()
        with self._errors():
            self._link = file.open(CONNECT_SECONDS)
            try:
                self._link.execute("PRAGMA query_only = ON")
                if self._link.execute("PRAGMA encoding").fetchone() != ("UTF-8",):
                    raise Unreachable(f"{file.path.name} is in UTF-16: dump it and load it into a new file")
            except Exception:
                self.close()
                raise
        install(self._link, lambda error: setattr(self, "_failure", error))
        self._link.create_function("louver_now", 0, self._now, deterministic=True)
        self._link.set_authorizer(_authorize)

    def _now(self) -> str:
        return f"{self._began:%Y-%m-%d %H:%M:%S.%f}"

    @contextmanager
    def _errors(self) -> Iterator[None]:
        self._failure = None
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _BROKEN:
                raise Unreachable(f"{self._file.path.name} cannot be read: {error}") from None
            sqlstate = next(
                (code for text, code in _SQLSTATES.items() if str(error).startswith(text)), "58000"
            )
            raise self._failure or failure(sqlstate, str(error)) from None

    @contextmanager
    def _under(self, authorize: Callable[..., int] | None) -> Iterator[None]:
        """Changing the authorizer has each kept statement prepared again, so none escapes it."""
        self._link.set_authorizer(authorize)
        try:
            yield
        finally:
            self._link.set_authorizer(_authorize)

    def _require_same_file(self) -> None:
        if self._file.identity() != self._identity:
            raise Unreachable(f"{self._file.path.name} was replaced")

    def catalog(self) -> Catalog:
        self._require_same_file()
        with self._errors(), self._under(None):
            (version,) = self._link.execute("PRAGMA schema_version").fetchone()
            if not self._known or self._known[0] != version:
                self._known = version, read_catalog(self._link)
        return self._known[1]

    def _snapshot(self) -> int:
        """Begins to read. The number is the same as last time just if nothing has been written since."""
        self._link.execute("BEGIN")
        return int(self._link.execute("PRAGMA data_version").fetchone()[0])

    def _begin(self) -> None:
        self._require_same_file()
        self._began = dt.datetime.now(dt.UTC)
        if self._snapshot() == self._version:
            return
        self._link.rollback()
        # What other connections have found holds for this snapshot only if nothing was written around it.
        before, version = self._file.sound(self._identity), self._snapshot()
        self._sound = before if before is self._file.sound(self._identity) else set()
        self._tables = {table.name: table for table in self.catalog().tables}
        self._checked.cache_clear()
        self._version = version

    def _check_types(self, sql: str, count: int) -> None:
        """`sql` takes `count` parameters."""
        wanted = defaultdict(set)

        def note(action: int, table: str | None, column: str | None, _: object, view: str | None) -> int:
            # What a view reads is its own affair, which makes it the way to mend a column.
            direct = action == sqlite3.SQLITE_READ and view not in self._tables
            if direct and table in self._tables and (table, column) not in self._sound:
                wanted[table].add(column)
            return _authorize(action, table)

        with self._under(note):
            # Only a text that is new to the connection is sure to be prepared, and so to tell what it reads.
            self._link.execute(f"EXPLAIN /* {next(self._serials)} */ {sql}", [None] * count).close()
        for name, names in wanted.items():
            columns = [column for column in self._tables[name].columns if column.name in names]
            with self._under(None):
                self._check_columns(self._tables[name], columns)
            self._sound.update((name, column.name) for column in columns)

    def _check_columns(self, table: StoreTable, columns: list[StoreColumn]) -> None:
        strict = self._link.execute("SELECT strict FROM pragma_table_list(?)", [table.name]).fetchone()[0]
        if arms := "".join(
            f" WHEN {fitting(f't.{identifier(column.name)}', column)} IS NOT TRUE THEN {position}"
            for position, column in enumerate(columns)
            if column.foreign or not strict
        ):
            misfits = f"SELECT CASE{arms} END AS misfit FROM main.{identifier(table.name)} AS t"
            if found := self._link.execute(f"SELECT * FROM ({misfits}) WHERE misfit >= 0 LIMIT 1").fetchone():
                column = columns[found[0]]
                raise Unreachable(
                    f"column {table.name}.{column.name} holds a value that is not of type "
                    f"{column.native or 'text'}: correct it, or list a view that converts it"
                )

    def run(self, query: StoreQuery, constants: Sequence[str | None], layout: Layout) -> Iterator[Batch]:
        # SQLite's time to prepare grows with the square of the parameters, so a long query has none.
        keep = len(written := query.filled(constants)) <= _LONGEST_KEPT
        with self._errors():
            try:
                self._begin()
                sql, values = (_with_marks(query), self._values(constants)) if keep else (written, [])
                if not sql.startswith(SELF_CHECKING):
                    (self._checked if keep else self._check_types)(sql, len(values))
                with closing(self._link.execute(sql, values)) as cursor:
                    yield from batches(cursor.fetchmany, layout)
            finally:
                self._link.rollback()
                # The driver keeps every statement until others push it out.
                for number in range(0 if keep else _KEPT):
                    self._link.execute(f"SELECT {number}")

    def _values(self, constants: Sequence[str | None]) -> list[object]:
        """SQLite works them out apart, so that the query itself stays prepared from one run to the next."""
        rows = ", ".join(f"({constant})" for constant in constants)
        return [value for (value,) in self._link.execute(f"VALUES {rows}")] if rows else []

    def interrupt(self) -> None:
        self._link.interrupt()

    def close(self) -> None:
        self._link.close()


class _SqliteStore(DriverStore):
    def __init__(self, file: _File, connections: int) -> None:
        super().__init__("sqlite", lambda: _Reader(file), connections)
        self._file = file

    async def close(self) -> None:
        await super().close()
        self._file.close()


def open_store(url: str, *, connections: int, spill: Path) -> Store:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise Unreachable(f"SQLite 3.37 or newer is needed, and this Python has {sqlite3.sqlite_version}")
    return _SqliteStore(_File(Path(url).absolute()), connections)
