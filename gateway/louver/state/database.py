"""The SQLite database that holds the state.

A transaction that has returned is on disk, and writers of all threads and processes take turns.
Readers never wait for a writer. Every failure surfaces as a `Fault`. Only this module holds SQL
that is peculiar to SQLite.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final

from louver.errors import STATE_FAILED, Fault

_WAIT_SECONDS: Final = 30
# Well under the number of parameters that any SQLite build allows in a statement.
_CHUNK: Final = 500


class Database:
    """Each thread gets a connection of its own, so `run` joins that thread's open transaction."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._connections: dict[int, sqlite3.Connection] = {}
        self._closed = False

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection().execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise _fault(error) from None

    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        try:
            self._connection().executemany(sql, rows)
        except sqlite3.Error as error:
            raise _fault(error) from None

    def run_among(self, sql: str, parameters: Sequence[object], members: Sequence[object]) -> list[Any]:
        """Runs a query whose `{}` stands for a list of `members`, however long."""
        rows = []
        for start in range(0, len(members), _CHUNK):
            chunk = members[start : start + _CHUNK]
            rows += self.run(sql.format(", ".join("?" * len(chunk))), (*parameters, *chunk))
        return rows

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the write lock, so that what is read inside stays true. An inner use joins the outer."""
        if self._in_transaction():
            yield
            return
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._in_transaction():
                self.run("ROLLBACK")

    @contextmanager
    def counting(self) -> Iterator[None]:
        """As `writing`, with no wait for the disk: what is written outlasts a crash, but not a power cut."""
        if self._in_transaction():
            yield
            return
        self.run("PRAGMA synchronous = NORMAL")
        try:
            with self.writing():
                yield
        finally:
            self.run("PRAGMA synchronous = FULL")

    def prepare(self) -> None:
        """Readies an empty file."""
        self.run("PRAGMA journal_mode = WAL")

    def scrub(self) -> None:
        """Leaves no trace of deleted rows in the database's files."""
        # secure_delete misses the copies that splitting a page leaves in its free space.
        self.run("VACUUM")
        [(busy, _, _)] = self.run("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise Fault(
                STATE_FAILED,
                "another program is reading the state, so its write-ahead log could not be cleared",
                "Close that program and run this again.",
            )

    def close(self) -> None:
        self._closed = True
        while self._connections:
            self._connections.popitem()[1].close()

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
                _WAIT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {setting}")
            self._connections[thread] = connection
        return connection


def _fault(error: sqlite3.Error) -> Fault:
    # SQLite's messages name tables and causes, never a bound value.
    return Fault(STATE_FAILED, f"the state cannot be used: {error}")
