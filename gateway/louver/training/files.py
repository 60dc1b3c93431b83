"""Reads a model's columns from a local CSV file, as a folder's tables are read. Each row gives one row."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

import duckdb
import pandas as pd

from louver.errors import BAD_VALUE, NO_COLUMN, Refusal
from louver.training.encoding import Category, Misfit, Number
from louver_connectors.duckdb.csv_rows import Unreadable
from louver_connectors.duckdb.csv_types import typed_columns
from louver_connectors.duckdb.folder import load_cells, reading


def read_columns(path: Path, columns: Sequence[Number | Category]) -> pd.DataFrame:
    """Numbers and dates come as floats. Text is as it was typed, even where it looks like a number."""
    try:
        with reading(path), duckdb.connect(config={"temp_directory": ""}) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            table = load_cells(connection, path)
            places = _places(path, table.names, [column.name for column in columns])
            typed = [
                at
                for column, at in zip(columns, places, strict=True)
                if isinstance(column, Number) or column.holds != "text"
            ]
            sqls = typed_columns(connection, table.names, table.separator, typed)
            outputs = [sqls[table.names[at]] for at in places]
            named = ", ".join(f"{sql} AS v{number}" for number, sql in enumerate(outputs))
            rows = f"SELECT {named}, line FROM cells ORDER BY line"
            frame = connection.sql(rows).df()
            # Empty fields are a spreadsheet's filler, unless a row could well lack all that the file has.
            if len(columns) == len(table.names) and (
                len(columns) == 1 or frame.isna().any().sum() == len(columns)
            ):
                blanks = [line for line in table.blanks if line > table.header_line]
                connection.execute("INSERT INTO cells (line) SELECT unnest(?::BIGINT[])", [blanks])
                frame = connection.sql(rows).df() if blanks else frame
    except Unreadable as cause:
        raise Refusal(BAD_VALUE, f"{path.name}: {cause}") from None
    lines = frame.pop("line")
    frame.columns = pd.Index([column.name for column in columns])
    try:
        return pd.DataFrame({column.name: _values(column, frame[column.name]) for column in columns})
    except Misfit as misfit:
        raise Refusal(BAD_VALUE, f"{path.name}: line {lines[misfit.row]}: {misfit.cause}") from None


def _values(column: Number | Category, cells: "pd.Series[Any]") -> object:
    if isinstance(column, Category):
        return cells
    # A number where a date should be is a spreadsheet's count of days, which starts from another year.
    return column.read(cells.astype("str").where(cells.notna()) if column.moment else cells)


def _places(path: Path, header: Sequence[str], names: Sequence[str]) -> list[int]:
    def key(name: str) -> str:
        return normalize("NFC", " ".join(name.split())).casefold()

    places = {key(name): position for position, name in enumerate(header)}
    if missing := [name for name in names if key(name) not in places]:
        message = f"{path.name} lacks column{'s' * (len(missing) > 1)} {', '.join(missing)}"
        raise Refusal(NO_COLUMN, message, "Its header must name each of the model's features, in any order.")
    return [header.index(name) if name in header else places[key(name)] for name in names]
