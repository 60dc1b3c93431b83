"""PostgreSQL's functions that DuckDB has no equal of, written in Python over values in text form.

SQL reaches them as `louver([name, argument, ...])`, or as `louver_rows` for a list of results. None reads
anything but its arguments, and each takes time in proportion to its arguments and its result.
"""

import secrets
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
from louver_connectors.duckdb.functions.registry import FUNCTIONS
from louver_connectors.store import QueryFailed

# Answers one query's own questions: a name and arguments in, a value out, all in text form.
Ask = Callable[[str, list[str | None]], str | None]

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
    """Makes `ask` the function whose name is `getvariable('ask')`, which only this connection knows."""
    handle = secrets.token_hex(16)
    FUNCTIONS[handle] = lambda name, *args: ask(name, list(args))
    try:
        connection.execute(f"SET VARIABLE ask = '{handle}'")
        yield
    finally:
        del FUNCTIONS[handle]


def _call_each(type: pa.DataType, calls: pa.ChunkedArray) -> pa.Array:
    rows = list(map(tuple, calls.to_pylist()))
    try:
        results: dict[tuple[Any, ...], Any] = {row: FUNCTIONS[row[0]](*row[1:]) for row in dict.fromkeys(rows)}
    except QueryFailed as error:
        raise RuntimeError(marked(error.sqlstate, error.message)) from None
    except RecursionError:
        raise RuntimeError(marked("54001", "stack depth limit exceeded")) from None
    return pa.array([results[row] for row in rows], type)
