"""A DuckDB database file, opened read-only, or a folder of CSV and Parquet files, as a store."""

import asyncio
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from louver_connectors.catalog import Catalog
from louver_connectors.duckdb.engine import Engine, Session
from louver_connectors.duckdb.folder import Folder, Stamp, stamp
from louver_connectors.duckdb.tables import read_tables
from louver_connectors.quoting import literal
from louver_connectors.store import Batch, DialectName, Layout, PromptCursor, StoreQuery, Unreachable
from louver_connectors.threaded import Threads

_CAUSES = {
    "lock": "another program has it open for writing",
    "Permission denied": "it may not be read",
}


class DatabaseFile:
    """Attached anew whenever the file has changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp: Stamp = ()
        self._catalog = Catalog(())

    def catalog(self, connection: DuckDBPyConnection) -> Catalog:
        if (current := stamp(self._path)) != self._stamp:
            self._stamp = ()
            try:
                connection.execute("DETACH DATABASE IF EXISTS source")
                connection.execute(f"ATTACH {literal(str(self._path))} AS source (TYPE duckdb, READ_ONLY)")
                self._catalog = Catalog(read_tables(connection, "source"), version=duckdb.__version__)
            except duckdb.Error as error:
                otherwise = "it is no DuckDB database; for CSV and Parquet files, give their folder"
                cause = next((cause for text, cause in _CAUSES.items() if text in str(error)), otherwise)
                raise Unreachable(f"cannot open {self._path}: {cause}") from None
            self._stamp = current
        return self._catalog


class DuckDbStore:
    dialect: DialectName = "duckdb"

    def __init__(self, path: Path, *, connections: int, spill: Path) -> None:
        self._path = path
        self._engine = Engine(spill, path)
        self._files: Folder | DatabaseFile | None = None
        self._reading = threading.Lock()
        self._queries = Threads(self._connect, connections)
        self._watcher = Threads(self._connect, 1)

    async def catalog(self) -> Catalog:
        return await self._watcher.call(self._refresh)

    def execute(
        self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> PromptCursor:
        def run(session: Session, constants: Sequence[str | None]) -> Iterator[Batch]:
            if not self._files:
                self._refresh(session)
            return session.batches(query.filled(constants), layout)

        return self._queries.cursor(run, parameters, layout, timeout)

    async def close(self) -> None:
        await asyncio.gather(self._queries.close(), self._watcher.close())
        await asyncio.to_thread(self._engine.close)

    def _connect(self) -> Session:
        self._require_path()
        return self._engine.connect()

    def _require_path(self) -> None:
        if not stamp(self._path):
            raise Unreachable(f"there is no file or folder {self._path}")

    def _refresh(self, session: Session) -> Catalog:
        self._require_path()
        with self._reading, session.connection.cursor() as own:
            files = self._files or (Folder if self._path.is_dir() else DatabaseFile)(self._path)
            try:
                catalog = files.catalog(own)
            except OSError as error:
                raise Unreachable(f"cannot read {self._path}: {error.strerror}") from None
            self._files = files
            return catalog


def open_store(url: str, *, connections: int, spill: Path) -> DuckDbStore:
    return DuckDbStore(Path(url).expanduser().absolute(), connections=connections, spill=spill)
