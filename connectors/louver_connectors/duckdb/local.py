"""Runs a query over rows that the gateway holds. No other query can see them, during or after it."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from louver_connectors.duckdb.engine import Engine, Session
from louver_connectors.duckdb.functions import Ask, asking
from louver_connectors.duckdb.holding import ASK, from_text
from louver_connectors.quoting import identifier
from louver_connectors.store import Batch, Cursor, Layout, LocalRows
from louver_connectors.threaded import Threads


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

        def run(session: Session, _: object) -> Iterator[Batch]:
            with ExitStack() as registered:
                if ask and ASK in sql:
                    registered.enter_context(asking(session.connection, ask))
                for name, rows in tables.items():
                    session.connection.register(_as_text(name), _texts(rows))
                    registered.callback(session.connection.unregister, _as_text(name))
                # Each view or relation would be planned as it is made, which costs more than a few rows do.
                typed = ", ".join(_typed(name, rows) for name, rows in tables.items())
                yield from session.batches(f"WITH {typed} FROM ({sql})" if typed else sql, layout)

        return self._threads.cursor(run, (), layout, timeout)

    async def close(self) -> None:
        await self._threads.close()
        await asyncio.to_thread(self._engine.close)


def _as_text(name: str) -> str:
    return f"{name} as text"


def _typed(name: str, rows: LocalRows) -> str:
    columns = ", ".join(f"{from_text(f'c{i}', type)} AS c{i}" for i, type in enumerate(rows.types))
    query = f"SELECT {columns or 'c0'} FROM {identifier(_as_text(name))}"
    return f"{identifier(name)} AS NOT MATERIALIZED ({query})"


def _texts(rows: LocalRows) -> pa.Table:
    """DuckDB has no table without columns, so one of NULLs stands in."""
    chunks = [batch.texts() or [pa.nulls(batch.rows, pa.string())] for batch in rows.batches]
    width = len(rows.types) or 1
    return pa.table({f"c{i}": pa.chunked_array([c[i] for c in chunks], pa.string()) for i in range(width)})
