"""What users have stored, in one SQLite file. A job sees one moment, and is on disk whole or not at all.

Every record is sealed, so damage shows when it is read. A `Place` reaches one name of one owner only.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Final, TypeVar

from louver.encrypted.envelopes import DAMAGED, damaged, seal, unseal
from louver.errors import STATE_FAILED, UNSUPPORTED, Fault

FORMAT: Final = 1
HEAD: Final = "head"

_ABANDONED_SECONDS: Final = 86400
_BUSY_SECONDS: Final = 60
# A record's `upload` is listed in `unfinished` until its last segment has come.
_SCHEMA: Final = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    owner TEXT, name TEXT, part TEXT, upload TEXT, body BLOB, PRIMARY KEY (owner, name, part));
CREATE TABLE IF NOT EXISTS unfinished (
    owner TEXT, name TEXT, upload TEXT, touched REAL, PRIMARY KEY (owner, name, upload));
PRAGMA user_version = {FORMAT};
COMMIT;
"""

T = TypeVar("T")


@dataclass(frozen=True)
class Place:
    database: sqlite3.Connection
    owner: str
    name: str

    def find(self, part: str, shape: type[T]) -> T | None:
        row = self._run(
            "SELECT CAST(body AS BLOB) FROM records WHERE owner = ? AND name = ? AND part = ?", part
        ).fetchone()
        return None if row is None else unseal(row[0] or b"", shape, f"the worker's copy of {self.name}")

    def get(self, part: str, shape: type[T]) -> T:
        if (found := self.find(part, shape)) is None:
            raise damaged(f"the worker's copy of {self.name}", "a part of it is missing")
        return found

    def put(self, part: str, value: object, upload: str = "") -> None:
        self._run("REPLACE INTO records VALUES (?, ?, ?, ?, ?)", part, upload, seal(value))

    def clear(self) -> None:
        """Deletes all that is stored here, except uploads that are under way."""
        self._run(
            "DELETE FROM records WHERE owner = ?1 AND name = ?2 "
            "AND upload NOT IN (SELECT upload FROM unfinished WHERE owner = ?1 AND name = ?2)"
        )

    def keep_unfinished(self, upload: str) -> None:
        """Marks an upload as under way, and deletes whatever was left by any upload abandoned a day ago."""
        stale = "DELETE FROM unfinished WHERE touched < ? RETURNING owner, name, upload"
        abandoned = self.database.execute(stale, [time.time() - _ABANDONED_SECONDS]).fetchall()
        self.database.executemany(
            "DELETE FROM records WHERE owner = ? AND name = ? AND upload = ?", abandoned
        )
        self._run("REPLACE INTO unfinished VALUES (?, ?, ?, ?)", upload, time.time())

    def finish(self, upload: str) -> None:
        self._run("DELETE FROM unfinished WHERE owner = ? AND name = ? AND upload = ?", upload)

    def _run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self.database.execute(sql, (self.owner, self.name, *values))


def places_of(database: sqlite3.Connection, owner: str) -> list[Place]:
    names = database.execute(
        "SELECT name FROM records WHERE owner = ? AND part = ? ORDER BY 1", (owner, HEAD)
    )
    return [Place(database, owner, name) for (name,) in names.fetchall()]


class Storage:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _failures():
            self._database = sqlite3.connect(folder / "worker.db", _BUSY_SECONDS, isolation_level=None)
            (version,) = self._database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise Fault(
                    UNSUPPORTED, f"the worker's state has format {version}, and this Louver reads {FORMAT}"
                )
            if not version:
                self._database.executescript(_SCHEMA)
            self._database.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def transaction(self, writes: bool) -> Iterator[sqlite3.Connection]:
        with _failures(), self._database:
            self._database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield self._database

    def close(self) -> None:
        self._database.close()


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Fault(STATE_FAILED, f"the worker's state cannot be used: {error}") from None
    except sqlite3.DatabaseError:
        raise Fault(DAMAGED, "the worker's state is damaged") from None
