"""SQL on clear rows, in a DuckDB that can open no file, change no setting and see only those rows.

Each user has a database of their own, so that nothing left by one's query can be read by another's.
"""

from functools import lru_cache
from typing import Final

import duckdb
import pyarrow as pa

from louver.errors import WRITE, Refusal
from louver_connectors.duckdb.engine import CONFIG
from louver_connectors.duckdb.failures import failure

ROWS: Final = "louver:rows"

_LOCK: Final = (
    "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
)


@lru_cache(8)
def _database(user: str) -> duckdb.DuckDBPyConnection:
    return duckdb.connect(
        config={**CONFIG, "threads": 1, "memory_limit": "2GB", "temp_directory": ""}
    ).execute(_LOCK)


def select(sql: str, rows: pa.Table, user: str = "") -> pa.Table:
    """Runs one SELECT, in which `rows` are the table named by `ROWS`."""
    try:
        with _database(user).cursor() as cursor:
            statements = cursor.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise Refusal(WRITE, "only one SELECT can run on an encrypted table")
            return cursor.register(ROWS, rows).sql(statements[0]).to_arrow_table()
    except duckdb.Error as error:
        raise Refusal(failure(str(error)).sqlstate, str(error).partition("\n")[0]) from None
