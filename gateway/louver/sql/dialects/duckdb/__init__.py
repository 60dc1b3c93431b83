"""DuckDB's dialect, for files and for finishing in the gateway. It is the widest after PostgreSQL's own."""

from louver.sql.dialects.duckdb.queries import DuckDbWriter

__all__ = ["DuckDbWriter"]
