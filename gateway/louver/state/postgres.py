"""The state in PostgreSQL, for gateways on several machines. Its tables are in the schema `louver`.

A thread watches the server. Once that stops answering, every call under way fails, and later ones
fail at once until it is back. No transaction ever goes on over a new connection.
"""

import os
import select
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from typing import Any, Final

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import ExecStatus, TransactionStatus

from louver.errors import BAD_VALUE, STATE_FAILED, Fault, Refusal
from louver.state.database import Database, unusable

_PATIENCE: Final = 3
_PAUSE: Final = 0.5
_UNREACHABLE: Final = "its server does not answer"
# A gateway that freezes or vanishes with the lock is cut off, and those who wait meanwhile are refused.
_SETTINGS: Final = b"""SET search_path = louver; SET synchronous_commit = on; SET lock_timeout = '3s';
    SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '30s';
    SET statement_timeout = 0; SET extra_float_digits = 3; SET client_min_messages = error"""
_LOCK: Final = f"SELECT pg_advisory_xact_lock({int.from_bytes(b'louver')})"


class _Link:
    """One connection, with a handle on its socket by which another thread can cut it."""

    def __init__(self, url: str) -> None:
        self.connection = psycopg.connect(
            url, autocommit=True, cursor_factory=psycopg.RawCursor, client_encoding="UTF8",
            connect_timeout=_PATIENCE, fallback_application_name="louver state",
        )  # fmt: skip
        self.socket = socket.socket(fileno=os.dup(self.connection.fileno()))
        self.in_transaction = False

    def has_news(self, seconds: float) -> bool:
        """An idle server says nothing unless it is closing the connection."""
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def answers(self) -> bool:
        pgconn, results = self.connection.pgconn, list[int]()
        pgconn.send_query(b"SELECT")
        while True:
            while pgconn.is_busy():
                if not self.has_news(_PATIENCE):
                    return False
                pgconn.consume_input()
            if (result := pgconn.get_result()) is None:
                return results == [ExecStatus.TUPLES_OK]
            results.append(result.status)

    def cut(self) -> None:
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.connection.close()
        self.socket.close()


class PostgresDatabase(Database):
    def __init__(self, url: str) -> None:
        try:
            conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message could repeat the password.
            raise Refusal(BAD_VALUE, "the state's URL must look like postgresql://USER@HOST/NAME") from None
        self._url = url
        self._stuck = False
        self._links: dict[int, _Link] = {}
        self._closing = threading.Event()
        try:
            self._watched: _Link | None = _Link(url)
        except psycopg.Error as error:
            raise unusable(str(error).partition("\n")[0]) from None
        self._watcher = threading.Thread(target=self._watch, name="state watch", daemon=True)
        self._watcher.start()

    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        with _reporting():
            cursor = self._link().connection.execute(_numbered(sql), parameters or None)
            return cursor.fetchall() if cursor.description else []

    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self.writing(), _reporting():
            self._link().connection.cursor().executemany(_numbered(sql), rows)

    def stream(self, sql: str) -> Iterator[Any]:
        with _reporting():
            yield from self._link().connection.cursor().stream(sql.encode())

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ", locks=False)

    def writing(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN", locks=True)

    def counting(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN; SET LOCAL synchronous_commit = off", locks=True)

    def tables(self) -> list[str]:
        return [name for (name,) in self.run("SELECT tablename FROM pg_tables WHERE schemaname = 'louver'")]

    def prepare(self) -> None:
        """Makes the schema, unless an administrator has, as for a login that may not."""
        if not self.run("SELECT 1 FROM pg_namespace WHERE nspname = 'louver'"):
            self.run("CREATE SCHEMA louver")

    def scrub(self) -> None:
        self.run("VACUUM FULL vault, data_keys")

    def close(self) -> None:
        self._closing.set()
        if watched := self._watched:
            watched.cut()
        self._watcher.join()
        while self._links:
            self._links.popitem()[1].close()

    @contextmanager
    def _transaction(self, begin: str, locks: bool) -> Iterator[None]:
        with _reporting():
            link = self._link()
        if link.in_transaction:
            yield
            return
        link.in_transaction = True
        try:
            self._begin(link, begin, locks)
            yield
            # COMMIT would roll back a transaction in which an error was passed over, and say nothing.
            if link.connection.info.transaction_status != TransactionStatus.INTRANS:
                raise unusable("a transaction failed")
            self.run("COMMIT")
        except BaseException:
            with suppress(psycopg.Error):
                link.connection.rollback()
            raise
        finally:
            link.in_transaction = False

    def _begin(self, link: _Link, begin: str, locks: bool) -> None:
        if locks:
            # Once a wait for the lock has failed, nobody waits long until someone has got it again.
            begin += f"; SET LOCAL lock_timeout = '50ms'; {_LOCK}" if self._stuck else f"; {_LOCK}"
        with _reporting():
            try:
                link.connection.execute(begin.encode())
            except psycopg.errors.LockNotAvailable:
                self._stuck = True
                raise
        if locks:
            self._stuck = False

    def _link(self) -> _Link:
        if self._closing.is_set():
            raise Fault(STATE_FAILED, "the state is closed")
        if self.down:
            raise unusable(self.down)
        thread = threading.get_ident()
        link = self._links.get(thread)
        if link and not link.in_transaction and (link.connection.closed or link.has_news(0)):
            self._links.pop(thread).close()
            link = None
        if link is None:
            try:
                self._links[thread] = link = _Link(self._url)
            except psycopg.errors.ConnectionTimeout:
                # The watcher may not have noticed yet, and the next caller must not wait as long again.
                self.down = _UNREACHABLE
                raise
            link.connection.execute(_SETTINGS)
        return link

    def _watch(self) -> None:
        while not self._closing.is_set():
            with suppress(psycopg.Error):
                self._watched = self._watched or _Link(self._url)
                with closing(self._watched) as link:
                    while not self._closing.is_set() and link.answers():
                        self.down = None
                        link.has_news(_PAUSE)
            self._watched, self.down = None, _UNREACHABLE
            if not self._closing.is_set():
                for link in list(self._links.values()):
                    link.cut()
            self._closing.wait(_PAUSE / 5)


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))).encode()


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise unusable(_cause(error)) from None


def _cause(error: psycopg.Error) -> str:
    """For users. The detail of a report, and the message of one about data, may repeat a value."""
    if isinstance(error, psycopg.DataError):
        return f"PostgreSQL refused a value (SQLSTATE {error.sqlstate})"
    return error.diag.message_primary or _UNREACHABLE
