"""PostgreSQL's functions that DuckDB has no equal of, written in Python over values in text form.

SQL reaches them as `louver([name, argument, ...])`, or as `louver_rows` for a list of results. None reads
anything but its arguments.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Final

import pyarrow as pa
from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType

from louver_connectors.duckdb.failures import marked
from louver_connectors.duckdb.functions import (  # noqa: F401
    arrays,
    documents,
    number_formats,
    numbers,
    patterns,
    texts,
    time_formats,
    times,
)
from louver_connectors.duckdb.functions.registry import FUNCTIONS, check_size
from louver_connectors.store import QueryFailed

# Answers one query's own questions: a name and arguments in, a value out, all in text form.
Ask = Callable[[str, list[str | None]], str | None]

# DuckDB hands over up to 2,048 rows at once, and notices a cancel only between two such calls.
MAX_SECONDS: Final = 10

_RESULTS: Final = {"louver": ("VARCHAR", pa.string()), "louver_rows": ("VARCHAR[]", pa.list_(pa.string()))}


def register(database: DuckDBPyConnection) -> None:
    for name, (sql_type, arrow_type) in _RESULTS.items():
        database.create_function(
            name,
            partial(_call_each, arrow_type),
            [database.sqltype("VARCHAR[]")],
            database.sqltype(sql_type),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )


@contextmanager
def asking(connection: DuckDBPyConnection, ask: Ask) -> Iterator[None]:
    """Makes `ask` the function whose name is `holding.ASK`, which only this connection knows."""
    handle = secrets.token_hex(16)
    FUNCTIONS[handle] = lambda name, *args: ask(name, list(args))
    try:
        connection.execute(f"SET VARIABLE ask = '{handle}'")
        yield
    finally:
        del FUNCTIONS[handle]


def _call_each(type: pa.DataType, calls: pa.ChunkedArray) -> pa.Array:
    rows = list(map(tuple, calls.to_pylist()))
    results: dict[tuple[Any, ...], Any] = dict.fromkeys(rows)
    size, deadline = 0, time.thread_time() + MAX_SECONDS
    try:
        for count, row in enumerate(results):
            results[row] = result = FUNCTIONS[row[0]](*row[1:])
            check_size((size := size + len(result or "")) // 8)
            if count % 8 == 7 and time.thread_time() > deadline:
                raise QueryFailed("54000", "a function takes too long on each row")
    except QueryFailed as error:
        raise RuntimeError(marked(error.sqlstate, error.message)) from None
    except RecursionError:
        raise RuntimeError(marked("54001", "stack depth limit exceeded")) from None
    return pa.array([results[row] for row in rows], type)
