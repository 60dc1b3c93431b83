"""SQL on clear rows, in a DuckDB that can open no file, change no setting and see only those rows."""

from functools import cache
from typing import Final

import duckdb
import pyarrow as pa

from louver.errors import WRITE, Refusal
from louver_connectors.duckdb.engine import CONFIG
from louver_connectors.duckdb.failures import failure

ROWS: Final = "louver:rows"


@cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=CONFIG | {"threads": 1, "memory_limit": "2GB", "temp_directory": ""})
    database.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
    )
    return database


def select(sql: str, rows: pa.Table) -> pa.Table:
    """`sql` knows the rows as `ROWS`."""
    try:
        with _database().cursor() as cursor:
            statements = cursor.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise Refusal(WRITE, "only one SELECT can run on an encrypted table")
            return cursor.register(ROWS, rows).sql(statements[0]).to_arrow_table()
    except duckdb.Error as error:
        raise Refusal(failure(str(error)).sqlstate, str(error).partition("\n")[0]) from None
