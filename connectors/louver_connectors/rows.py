"""Batches from drivers that hand over rows of Python values: those of SQLite, MySQL and Trino.

A value that its column's type cannot hold is an error, never some other value. Dates and times arrive
as ISO text, instants in UTC. These engines cannot give a number a scale of its own, so a `numeric` may
arrive as `1.500:1`, meaning 1.5, or as `10/4`, a division that is left to be done here.
"""

import datetime as dt
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.batches import ArrowBatch, from_texts
from louver_connectors.decimals import divided, rounded
from louver_connectors.store import Batch, Layout, QueryFailed
from louver_connectors.types import INTEGER_BITS, INTEGERS, SqlType
from louver_connectors.values import numbers, times
from louver_connectors.values.columns import patched

Rows = Sequence[Sequence[Any]]

# A whole result of fewer rows than this is converted value by value, which beats setting up Arrow's kernels.
_FIRST_ROWS: Final = 128
# What a batch aims to stay within.
_BATCH_ROWS: Final = 8192
_BATCH_BYTES: Final = 4 * 2**20

_EPOCH: Final = dt.datetime(1970, 1, 1)
_MICROSECOND: Final = dt.timedelta(microseconds=1)


def batches(fetch: Callable[[int], Rows], layout: Layout) -> Iterator[Batch]:
    """`fetch(n)` gives the next `n` rows, or fewer at the end. Batches grow as rows prove narrow."""
    rows = fetch(size := _FIRST_ROWS)
    if 0 < len(rows) < size:
        columns = [_texts(rows, number, type, layout.timezone) for number, type in enumerate(layout.types)]
        yield from_texts(zip(*columns, strict=True) if columns else [()] * len(rows), layout)
        return
    while rows:
        yield (batch := batch_of(rows, layout))
        size = max(1, min(8 * size, _BATCH_ROWS, _BATCH_BYTES * len(rows) // max(batch.nbytes, 1)))
        rows = fetch(size)


def batch_of(rows: Rows, layout: Layout) -> Batch:
    columns = [_column([row[number] for row in rows], type) for number, type in enumerate(layout.types)]
    return ArrowBatch(columns, layout, len(rows))


def _misfit(type: SqlType) -> QueryFailed:
    return QueryFailed("22000", f"the store holds a value that type {type.display} cannot hold")


# Value by value, to PostgreSQL's text form


def _texts(rows: Rows, number: int, type: SqlType, zone: str) -> list[str | None]:
    write = _WRITERS.get(type.name, _text)
    try:
        return [None if (value := row[number]) is None else write(value, type, zone) for row in rows]
    except (ArithmeticError, TypeError, ValueError):
        raise _misfit(type) from None


def _text(value: Any, *_: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _integer(value: Any, type: SqlType, _: str) -> str:
    number, limit = int(value), 1 << INTEGER_BITS[type.name] - 1
    if not -limit <= number < limit or (isinstance(value, float) and number != value):
        raise ValueError("not an integer of this width")
    return str(number)


def _numeric(value: Any, type: SqlType, *_: object) -> str:
    text = str(value)
    return text if _usual(type.scale).match(text) else numbers.numeric_text(_number(text), type.scale)


@cache
def _usual(scale: int | None) -> re.Pattern[str]:
    """Matches a number that is in PostgreSQL's text form already. That has no negative zero."""
    decimals = r"(\.\d+)?" if scale is None else rf"\.\d{{{scale}}}" * (scale > 0)
    return re.compile(rf"^(0|-?[1-9]\d*){decimals}$")


def _number(text: str) -> Decimal:
    dividend, _, divisor = text.partition("/")
    if divisor:
        return divided(_number(dividend), _number(divisor))
    value, _, scale = text.partition(":")
    return rounded(Decimal(value), int(scale)) if scale else Decimal(value)


def _timestamp(value: str, type: SqlType, zone: str) -> str:
    micros = (dt.datetime.fromisoformat(value) - _EPOCH) // _MICROSECOND
    return times.timestamp_text(micros, zone if type.name == "timestamptz" else None)


_WRITERS: Final[dict[str, Callable[[Any, SqlType, str], str]]] = {
    **dict.fromkeys(INTEGERS, _integer),
    "bool": lambda value, *_: "t" if int(value) else "f",
    "float4": lambda value, *_: numbers.float4_text(float(value)),
    "float8": lambda value, *_: numbers.float8_text(float(value)),
    "numeric": _numeric,
    "date": lambda value, *_: dt.date.fromisoformat(value).isoformat(),
    "time": lambda value, *_: dt.time.fromisoformat(value).isoformat("microseconds").rstrip("0").rstrip("."),
    "timestamp": _timestamp,
    "timestamptz": _timestamp,
    "bytea": lambda value, *_: "\\x" + (value.encode() if isinstance(value, str) else value).hex(),
}


# Column by column, to Arrow


def _column(values: Sequence[Any], type: SqlType) -> pa.Array:
    try:
        return _numerics(values, type) if type.name == "numeric" else _READERS.get(type.name, _TEXT)(values)
    except (ArithmeticError, ValueError, pa.ArrowException):
        raise _misfit(type) from None


def _numerics(values: Sequence[Any], type: SqlType) -> pa.Array:
    texts = _TEXT(values)
    usual = pc.match_substring_regex(texts, _usual(type.scale).pattern)
    return patched(texts, pc.invert(usual), texts, lambda text: _numeric(text, type))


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
