"""The state in a SQLite file, for the processes of one machine."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Final

from louver.errors import STATE_FAILED, Fault
from louver.state.database import Database, unusable

_WAIT_SECONDS: Final = 30
# A writer that keeps the lock this long is taken to be stuck, and nobody waits for it until it lets go.
_STUCK_SECONDS: Final = 3.0
_TRY_SECONDS: Final = 0.05


class SqliteDatabase(Database):
    """SQLite's messages name tables and causes, never a bound value."""

    def __init__(self, file: Path) -> None:
        self._file = file.absolute()
        self._connections: dict[int, sqlite3.Connection] = {}
        self._closed = self._stuck = False

    @classmethod
    def create(cls, file: Path) -> "SqliteDatabase":
        # SQLite gives its other files the mode of this one.
        file.touch(0o600, exist_ok=False)
        database = cls(file)
        database.run("PRAGMA journal_mode = WAL")
        return database

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection().execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            return self._after_others(sql, parameters, error)

    def _after_others(self, sql: str, parameters: Sequence[object], error: sqlite3.Error) -> list[Any]:
        """Retries a statement that found the lock taken, for as long as other writers keep committing."""
        began = moved = time.monotonic()
        version = None
        while _is_busy(error) and not self._stuck:
            time.sleep(0.001)
            try:
                seen = self._connection().execute("PRAGMA data_version").fetchall()
                if seen != version:
                    version, moved = seen, time.monotonic()
                return self._connection().execute(sql, parameters).fetchall()
            except sqlite3.Error as again:
                error = again
            if time.monotonic() > min(moved + _STUCK_SECONDS, began + _WAIT_SECONDS):
                self._stuck = True
        raise unusable(error) from None

    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        try:
            with self.writing():
                self._connection().executemany(sql, rows)
        except sqlite3.Error as error:
            raise unusable(error) from None

    def stream(self, sql: str) -> Iterator[Any]:
        try:
            yield from self._connection().execute(sql)
        except sqlite3.Error as error:
            raise unusable(error) from None

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction(locks=False)

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction(locks=True)

    @contextmanager
    def counting(self) -> Iterator[None]:
        if self._in_transaction():
            yield
            return
        self.run("PRAGMA synchronous = NORMAL")
        try:
            with self.writing():
                yield
        finally:
            self.run("PRAGMA synchronous = FULL")

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def scrub(self) -> None:
        # secure_delete misses the copies that splitting a page leaves in its free space.
        self.run("VACUUM")
        deadline = time.monotonic() + _WAIT_SECONDS
        while self.run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            if time.monotonic() > deadline:
                raise Fault(
                    STATE_FAILED,
                    "another program is reading the state, so its write-ahead log could not be cleared",
                    "Close that program and run this again.",
                )
            time.sleep(_TRY_SECONDS)

    def close(self) -> None:
        self._closed = True
        while self._connections:
            self._connections.popitem()[1].close()

    @contextmanager
    def _transaction(self, locks: bool) -> Iterator[None]:
        if self._in_transaction():
            yield
            return
        self.run("BEGIN IMMEDIATE" if locks else "BEGIN")
        if locks:
            self._stuck = False
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._in_transaction():
                self.run("ROLLBACK")

    def _in_transaction(self) -> bool:
        connection = self._connections.get(threading.get_ident())
        return connection is not None and connection.in_transaction

    def _connection(self) -> sqlite3.Connection:
        thread = threading.get_ident()
        if (connection := self._connections.get(thread)) is None:
            if self._closed:
                raise Fault(STATE_FAILED, "the state is closed")
            # mode=rw: a file that has gone missing must not come back empty.
            connection = sqlite3.connect(
                f"{self._file.as_uri()}?mode=rw",
                _TRY_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {setting}")
            self._connections[thread] = connection
        return connection


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_BUSY_RECOVERY)
