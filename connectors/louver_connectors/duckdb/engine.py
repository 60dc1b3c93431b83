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

from louver_connectors.batches import ArrowBatch
from louver_connectors.duckdb import functions
from louver_connectors.duckdb.failures import failure
from louver_connectors.duckdb.holding import literal
from louver_connectors.store import Batch, Layout, QueryFailed, Unreachable

BATCH_ROWS: Final = 8192

CONFIG: Final[dict[str, str | bool | int | float | list[str]]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # One query that trips a bug in DuckDB must not end everyone else's.
    "disable_database_invalidation": True,
}


class Engine:
    """Starts at the first `connect`. `source` is the one file or folder that it may read."""

    def __init__(self, spill: Path, source: Path | None = None) -> None:
        self._spill, self._source = spill, source
        self._database: DuckDBPyConnection | None = None
        self._lock = threading.Lock()

    def connect(self) -> DuckDBPyConnection:
        with self._lock:
            self._database = self._database or self._start()
            return self._database.cursor()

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


def batches(connection: DuckDBPyConnection, sql: str, layout: Layout) -> Iterator[Batch]:
    """Streams the result of `sql`, which can only be one query. Raises `QueryFailed`."""
    try:
        connection.execute(f"SET SESSION TimeZone = {literal(layout.timezone)}")
        statements = connection.extract_statements(sql)
        # The source's folder is open to COPY too, as DuckDB has no paths that are only for reading.
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise QueryFailed("25006", "only one SELECT can run on this source")
        with connection.sql(statements[0]).to_arrow_reader(BATCH_ROWS) as reader:
            for rows in reader:
                if rows.num_rows:
                    yield ArrowBatch(rows.columns[: len(layout.types)], layout, rows.num_rows)
    # Arrow reports an error in the middle of a stream as an OSError.
    except (duckdb.Error, OSError) as error:
        raise failure(str(error)) from None
