"""An Arrow result as a DataFrame with pandas' usual dtypes, wherever those keep every declared digit."""

from decimal import Decimal
from typing import Any, Final

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.values.arrow import each

# A float holds any number of this many digits.
_FLOAT_DIGITS: Final = 15
_NULLABLE: Final = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


def frame_of(table: pa.Table, decimals: bool) -> pd.DataFrame:
    columns = [_column(*pair, decimals) for pair in zip(table.columns, table.schema, strict=True)]
    # Arrow converts a whole table in half the time that pandas takes to join its columns.
    usual = [pa.nulls(table.num_rows) if isinstance(column, pd.Series) else column for column in columns]
    frame: pd.DataFrame = pa.table(usual, list(map(str, range(len(usual))))).to_pandas(date_as_object=False)
    if not columns:
        frame = pd.DataFrame(index=pd.RangeIndex(table.num_rows))
    for position, column in enumerate(columns):
        if isinstance(column, pd.Series):
            frame.isetitem(position, column)  # type: ignore[arg-type]
    frame.columns = pd.Index(table.column_names)
    remarks = msgspec.json.decode(table.schema.metadata[b"louver"])
    frame.attrs = {"notices": remarks.get("notices", [])} | remarks.get("privacy", {})
    return frame


def _column(column: pa.ChunkedArray, field: pa.Field, decimals: bool) -> "pa.ChunkedArray | pd.Series[Any]":
    """A series where Arrow's own conversion would lose something."""
    type = field.metadata[b"type"].decode()
    if type in ("json", "jsonb", "record") or type.endswith("[]"):
        return pd.Series(each(msgspec.json.decode, column), dtype=object)
    if type == "interval":
        return _intervals(column)
    if type == "numeric":
        floats = column.cast(pa.float64())
        largest = pc.max(pc.abs(floats.filter(pc.is_finite(floats)))).as_py() or 0
        if decimals or largest >= 10 ** (_FLOAT_DIGITS - int(field.metadata.get(b"scale", 0))):
            return pd.Series(each(Decimal, column), dtype=object)
        column = floats
    if pa.types.is_integer(column.type):
        column = column.cast(pa.int64())
    nullable = column.null_count and column.type in _NULLABLE
    return column.to_pandas(types_mapper=_NULLABLE.get) if nullable else column


def _intervals(column: pa.ChunkedArray) -> "pd.Series[Any]":
    """Months have no fixed length, so a column that has any holds offsets rather than durations."""
    spans = column.to_pylist()
    if any(span and span.months for span in spans):
        offsets = each(
            lambda span: pd.DateOffset(months=span[0], days=span[1], microseconds=span[2] // 1000), column
        )
        return pd.Series(offsets, dtype=object)
    micros = each(lambda span: span.days * 86_400_000_000 + span.nanoseconds // 1000, column)
    series: pd.Series[Any] = pa.array(micros, pa.duration("us")).to_pandas()
    return series
