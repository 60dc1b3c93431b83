"""Reads a model's columns from a local CSV file, with exactly one row for each of the file's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from louver.errors import BAD_VALUE, NO_COLUMN, Refusal
from louver.files.tables import open_csv
from louver.names import meant
from louver.training.encoding import Category, Misfit, Number


def read_columns(path: Path, columns: Sequence[Number | Category]) -> pd.DataFrame:
    """Numbers and dates come as floats. Text is as it was typed, even where it looks like a number."""
    with open_csv(path) as file:
        header = file.rows.names
        places = _places(path, header, [column.name for column in columns])
        typed = [
            at for c, at in zip(columns, places, strict=True) if isinstance(c, Number) or c.holds != "text"
        ]
        sqls = file.columns(typed)
        outputs = ", ".join(f"{sqls[header[at]]} AS v{number}" for number, at in enumerate(places))
        query = f"SELECT {outputs}, line FROM cells ORDER BY line"
        frame = file.database.sql(query).df()
        blanks = [line for line in file.rows.blanks if line > file.rows.header_line]
        # A line of empty fields is a spreadsheet's filler, unless a real row could lack every column.
        may_all_lack = len(columns) == 1 or frame.isna().any().sum() == len(columns)
        if blanks and may_all_lack and len(columns) == len(header):
            file.database.execute("INSERT INTO cells (line) SELECT unnest(?::BIGINT[])", [blanks])
            frame = file.database.sql(query).df()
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
    positions = {name: position for position, name in enumerate(header)}
    places = [meant(name, positions) for name in names]
    if missing := [name for name, place in zip(names, places, strict=True) if place is None]:
        message = f"{path.name} lacks column{'s' * (len(missing) > 1)} {', '.join(missing)}"
        raise Refusal(NO_COLUMN, message, "Its header must name each of the model's features, in any order.")
    return [place for place in places if place is not None]
