"""Opens a user's CSV file just as a folder's tables are read. Every failure is a refusal that names it."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb

from louver.errors import BAD_VALUE, Refusal
from louver_connectors.duckdb.csv_rows import CsvRows, Unreadable
from louver_connectors.duckdb.csv_types import typed_columns
from louver_connectors.duckdb.folder import load_cells, reading


class CsvFile(NamedTuple):
    """`database` holds the file's text in the table `cells(line, c0, c1, ...)`."""

    database: duckdb.DuckDBPyConnection
    rows: CsvRows

    def columns(self, typed: Container[int] | None = None) -> dict[str, str]:
        """The SQL for each column, by name. With `typed`, columns at any other position stay text."""
        return typed_columns(self.database, self.rows.names, self.rows.separator, typed)


@contextmanager
def open_csv(path: Path) -> Iterator[CsvFile]:
    try:
        with reading(path), duckdb.connect(config={"temp_directory": ""}) as database:
            database.execute("SET TimeZone = 'UTC'")
            yield CsvFile(database, load_cells(database, path))
    except Unreadable as cause:
        raise Refusal(BAD_VALUE, f"{path.name}: {cause}") from None
