"""Batches from drivers that hand over rows of Python values: those of SQLite, MySQL and Trino.

A value that its column's type cannot hold is an error, never some other value. Dates and times arrive
as ISO text, instants in UTC. These engines cannot give a number a scale of its own, so a `numeric` may
arrive as `1.500:1`, meaning 1.5, or as `10/4`, a division that is left to be done here.
"""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Final

import pyarrow as pa

from louver_connectors.batches import ArrowBatch
from louver_connectors.decimals import divided, rounded
from louver_connectors.store import Batch, Layout, QueryFailed
from louver_connectors.types import SqlType
from louver_connectors.values.numbers import numeric_text

# What a batch aims to stay within.
_BATCH_ROWS: Final = 8192
_BATCH_BYTES: Final = 4 * 2**20


def _number(text: str) -> Decimal:
    dividend, _, divisor = text.partition("/")
    if divisor:
        return divided(_number(dividend), _number(divisor))
    value, _, scale = text.partition(":")
    return rounded(Decimal(value), int(scale)) if scale else Decimal(value)


def _each(read: Callable[[Any], Any], arrow: pa.DataType) -> Callable[[Sequence[Any]], pa.Array]:
    return lambda values: pa.array([None if value is None else read(value) for value in values], arrow)


def _cast(*steps: pa.DataType) -> Callable[[Sequence[Any]], pa.Array]:
    def read(values: Sequence[Any]) -> pa.Array:
        column = pa.array(values)
        for step in steps:
            column = column.cast(step)
        return column

    return read


_READERS: Final = {
    "bool": _cast(pa.int8(), pa.bool_()),
    "int2": _cast(pa.int16()),
    "int4": _cast(pa.int32()),
    "int8": _cast(pa.int64()),
    "float4": _each(float, pa.float32()),
    "float8": _each(float, pa.float64()),
    "date": _cast(pa.date32()),
    "time": _each(dt.time.fromisoformat, pa.time64("us")),
    "timestamp": _cast(pa.timestamp("us")),
    "timestamptz": _cast(pa.timestamp("us"), pa.timestamp("us", "UTC")),
    "bytea": _cast(pa.binary()),
}
_TEXT: Final = _cast(pa.string())


def _column(values: Sequence[Any], type: SqlType) -> pa.Array:
    try:
        if type.name == "numeric":
            return _each(lambda value: numeric_text(_number(str(value)), type.scale), pa.string())(values)
        return _READERS.get(type.name, _TEXT)(values)
    except (ValueError, OverflowError, pa.ArrowException):
        raise QueryFailed("22000", f"the store holds a value that type {type.display} cannot hold") from None


def batch_of(rows: Sequence[Sequence[Any]], layout: Layout) -> Batch:
    # An engine cannot select no columns, so there may be one more than the layout has.
    columns = [_column(*pair) for pair in zip(zip(*rows, strict=True), layout.types, strict=False)]
    return ArrowBatch(columns, layout, len(rows))


def batches(fetch: Callable[[int], Iterable[Sequence[Any]]], layout: Layout) -> Iterator[Batch]:
    """`fetch(n)` gives the next `n` rows, or fewer at the end. Batches grow as rows prove narrow."""
    size = 64
    while rows := list(fetch(size)):
        batch = batch_of(rows, layout)
        size = max(1, min(8 * size, _BATCH_ROWS, _BATCH_BYTES * len(rows) // max(batch.nbytes, 1)))
        yield batch
