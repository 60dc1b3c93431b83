"""One embedded DuckDB, locked before any query runs.

It can load no extension, see no Python variable, change no setting but a connection's own time zone, and
open no file but those of its source and its own spill folder.
"""

import glob
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import duckdb
from duckdb import DuckDBPyConnection

from louver_connectors.batches import ArrowBatch, relayed_if_few
from louver_connectors.duckdb import functions
from louver_connectors.duckdb.failures import failure
from louver_connectors.quoting import literal
from louver_connectors.store import Batch, Layout, Unreachable

BATCH_ROWS: Final = 8192

CONFIG: Final[dict[str, str | bool | int | float | list[str]]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # One query that trips a bug in DuckDB must not end everyone else's.
    "disable_database_invalidation": True,
    # It rewrites a query by each column's least and greatest value, hidden rows included, so any fault in it
    # reveals those. In DuckDB 2.0 it takes sums for zero over an outer join with a side that it proves empty.
    "disabled_optimizers": "statistics_propagation",
}


class Engine:
    """Starts at the first `connect`. `source` is the one file or folder that it may read."""

    def __init__(self, spill: Path, source: Path | None = None) -> None:
        self._spill, self._source = spill, source
        self._database: DuckDBPyConnection | None = None
        self._lock = threading.Lock()

    def connect(self) -> "Session":
        with self._lock:
            self._database = self._database or self._start()
            return Session(self._database.cursor())

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None

    def _start(self) -> DuckDBPyConnection:
        try:
            self._spill.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unreachable(f"cannot make the folder {self._spill}: {error.strerror}") from None
        database = duckdb.connect(config=CONFIG)
        functions.register(database)
        settings = {
            "temp_directory": literal(str(self._spill / f"duckdb-{secrets.token_hex(8)}")),
            "TimeZone": "'UTC'",
            "Calendar": "'gregorian'",
            "allowed_configs": "['TimeZone']",
        }
        if self._source:
            # DuckDB takes a file's name as a pattern, and checks that against these too.
            kind = "allowed_directories" if self._source.is_dir() else "allowed_paths"
            paths = (
                [self._source, glob.escape(str(self._source))]
                if self._source.is_dir()
                else [self._source, f"{self._source}.wal"]
            )
            settings[kind] = f"[{', '.join(literal(str(path)) for path in paths)}]"
        settings |= {"enable_external_access": "false", "lock_configuration": "true"}
        for name, value in settings.items():
            database.execute(f"SET GLOBAL {name} = {value}")
        return database


class Session:
    """One connection, on which nothing but a single query that only reads can be run."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.connection = connection
        self.interrupt, self.close = connection.interrupt, connection.close
        self._timezone = "UTC"
        # `query` refuses whatever could write, which matters as the source's folder is open to COPY too.
        # A relation is planned each time that it is read, and a new one would be planned once more first.
        connection.execute("SET VARIABLE statement = 'SELECT 1'")
        self._rows = connection.sql("FROM query(getvariable('statement'))")

    def batches(self, sql: str, layout: Layout) -> Iterator[Batch]:
        """Streams the result of `sql`. Raises `QueryFailed`."""
        try:
            if layout.timezone != self._timezone:
                self.connection.execute(f"SET SESSION TimeZone = {literal(layout.timezone)}")
                self._timezone = layout.timezone
            self.connection.execute("SET VARIABLE statement = ?", [sql])
            with self._rows.to_arrow_reader(BATCH_ROWS) as reader:
                width = len(layout.types)
                found = (ArrowBatch(rows.columns[:width], layout, len(rows)) for rows in reader if len(rows))
                yield from relayed_if_few(found)
        # Arrow reports an error in the middle of a stream as an OSError.
        except (duckdb.Error, OSError) as error:
            raise failure(str(error)) from None
