"""Reads a SQLite file, opened read-only, under an authorizer that allows nothing but reading.

Before a query runs, every column that it names is shown to hold only values of its declared type, in
the very snapshot that the query reads. That is done for whole columns, so that the outcome says nothing
about which rows a query picks, and is remembered until the file is written to.
"""

import datetime as dt
import sqlite3
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Final

from louver_connectors.addresses import CONNECT_SECONDS
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.conditions import failure
from louver_connectors.drivers import DriverStore
from louver_connectors.rows import batches
from louver_connectors.sqlite.catalog import SELF_CHECKING, fitting, quoted, read_catalog
from louver_connectors.sqlite.functions import install
from louver_connectors.store import Batch, Layout, QueryFailed, Store, Unreachable

_OLDEST: Final = (3, 37)
_READING: Final = frozenset(
    {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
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
        # Only a statement that is prepared afresh passes the authorizer.
        return sqlite3.connect(
            f"{self.path.as_uri()}?mode=ro",
            patience,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=0,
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

    def catalog(self) -> Catalog:
        if self._file.identity() != self._identity:
            raise Unreachable(f"{self._file.path.name} was replaced")
        with self._errors():
            (version,) = self._link.execute("PRAGMA schema_version").fetchone()
            if not self._known or self._known[0] != version:
                self._known = version, read_catalog(self._link)
        return self._known[1]

    @contextmanager
    def _authorized(self) -> Iterator[list[tuple[str | None, ...]]]:
        """Collects each table and column that is read, with the view that reads it."""
        reads: list[tuple[str | None, ...]] = []

        def authorize(action: int, table: str | None, column: str | None, _: object, view: str | None) -> int:
            if action == sqlite3.SQLITE_READ:
                reads.append((table, column, view))
            # Full-text tables ask this of their own accord.
            allowed = action in _READING or (action, table) == (sqlite3.SQLITE_PRAGMA, "data_version")
            return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY

        self._link.set_authorizer(authorize)
        try:
            yield reads
        finally:
            self._link.set_authorizer(None)

    def _check_types(self, sql: str, catalog: Catalog, sound: set[tuple[str, str]]) -> None:
        if sql.startswith(SELF_CHECKING):
            return
        with self._authorized() as reads:
            self._link.execute(f"EXPLAIN {sql}").close()
        tables = {table.name: table for table in catalog.tables}
        wanted = defaultdict(set)
        for name, column, view in reads:
            # What a view reads is its own affair, which makes it the way to mend a column.
            if name in tables and (name, column) not in sound and view not in tables:
                wanted[name].add(column)
        for name, names in wanted.items():
            columns = [column for column in tables[name].columns if column.name in names]
            self._check_columns(tables[name], columns)
            sound.update((name, column.name) for column in columns)

    def _check_columns(self, table: StoreTable, columns: list[StoreColumn]) -> None:
        strict = self._link.execute("SELECT strict FROM pragma_table_list(?)", [table.name]).fetchone()[0]
        if arms := "".join(
            f" WHEN {fitting(f't.{quoted(column.name)}', column)} IS NOT TRUE THEN {position}"
            for position, column in enumerate(columns)
            if column.foreign or not strict
        ):
            misfits = f"SELECT CASE{arms} END AS misfit FROM main.{quoted(table.name)} AS t"
            if found := self._link.execute(f"SELECT * FROM ({misfits}) WHERE misfit >= 0 LIMIT 1").fetchone():
                column = columns[found[0]]
                raise Unreachable(
                    f"column {table.name}.{column.name} holds a value that is not of type "
                    f"{column.native or 'text'}: correct it, or list a view that converts it"
                )

    def run(self, sql: str, layout: Layout) -> Iterator[Batch]:
        before = self._file.sound(self._identity)
        with self._errors():
            now = f"{dt.datetime.now(dt.UTC):%Y-%m-%d %H:%M:%S.%f}"
            self._link.create_function("louver_now", 0, lambda: now, deterministic=True)
            self._link.execute("BEGIN")
            try:
                catalog = self.catalog()
                self._check_types(
                    sql, catalog, before if before is self._file.sound(self._identity) else set()
                )
                with self._authorized(), closing(self._link.execute(sql)) as cursor:
                    yield from batches(cursor.fetchmany, layout)
            finally:
                self._link.rollback()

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
