"""One writer for each engine."""

from importlib import import_module

from louver.sql.dialects.writer import Writer
from louver_connectors.store import DialectName

_WRITERS = {
    "postgres": "PostgresWriter",
    "duckdb": "DuckDbWriter",
    "sqlite": "SqliteWriter",
    "mysql": "MySqlWriter",
    "trino": "TrinoWriter",
}


def writer_for(dialect: DialectName) -> type[Writer]:
    writer: type[Writer] = getattr(import_module(f"{__name__}.{dialect}"), _WRITERS[dialect])
    return writer
