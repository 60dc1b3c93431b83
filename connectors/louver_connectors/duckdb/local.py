"""Runs a query over rows that the gateway holds. No other query can see them, during or after it."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from louver_connectors.duckdb.engine import Engine, batches
from louver_connectors.duckdb.functions import Ask, asking
from louver_connectors.duckdb.holding import from_text
from louver_connectors.store import Batch, Cursor, Layout
from louver_connectors.threaded import Threads
from louver_connectors.types import SqlType


class LocalRows(NamedTuple):
    """No column of the batches may be binary."""

    types: Sequence[SqlType]
    batches: Sequence[Batch]


class LocalEngine:
    """Up to `connections` queries run at once; others wait."""

    def __init__(self, spill: Path, connections: int = 20) -> None:
        self._engine = Engine(spill)
        self._threads = Threads(self._engine.connect, connections)

    def execute(
        self,
        sql: str,
        tables: Mapping[str, LocalRows],
        layout: Layout,
        timeout: float | None,
        ask: Ask | None = None,
    ) -> Cursor:
        """Each of `tables` appears under its name, with columns `c0`, `c1`, ...

        `ask` answers the calls named `ask` in this query alone, on one of DuckDB's threads.
        """

        def run(connection: DuckDBPyConnection) -> Iterator[Batch]:
            with ExitStack() as registered:
                if ask:
                    registered.enter_context(asking(connection, ask))
                for name, rows in tables.items():
                    columns = (f"{from_text(f'c{i}', type)} AS c{i}" for i, type in enumerate(rows.types))
                    relation = connection.from_arrow(_texts(rows)).project(", ".join(columns) or "c0")
                    connection.register(name, relation)
                    registered.callback(connection.unregister, name)
                yield from batches(connection, sql, layout)

        return self._threads.cursor(run, timeout)

    async def close(self) -> None:
        await self._threads.close()
        await asyncio.to_thread(self._engine.close)


def _texts(rows: LocalRows) -> pa.Table:
    """DuckDB has no table without columns, so one of NULLs stands in."""
    chunks = [batch.texts() or [pa.nulls(batch.rows, pa.string())] for batch in rows.batches]
    width = len(rows.types) or 1
    return pa.table({f"c{i}": pa.chunked_array([c[i] for c in chunks], pa.string()) for i in range(width)})
