"""The Arrow type that each `SqlType` always has, and the way to it from text or a store's own Arrow types.

A conversion that would change a value raises `Unrepresentable`; nothing wraps round or becomes NULL.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.types import SqlType
from louver_connectors.values import nested, numbers, times
from louver_connectors.values.forms import MALFORMED, Unrepresentable

_MOST_DIGITS: Final = 38
_TYPES: Final = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "oid": pa.uint32(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "interval": pa.month_day_nano_interval(),
}


def _read_interval(text: str) -> tuple[int, int, int]:
    months, days, micros = times.read_interval(text)
    return months, days, micros * 1000


# For text that Arrow's own cast misreads or, as with infinity and years before Christ, cannot read.
_READERS: Final[dict[str, Callable[[str], Any]]] = {
    "bytea": lambda text: bytes.fromhex(text[2:]),
    "date": times.read_date,
    "time": lambda text: times.read_time(text)[0],
    "timestamp": times.read_timestamp,
    "timestamptz": times.read_timestamp,
    "interval": _read_interval,
}


def arrow_type(type: SqlType) -> pa.DataType:
    """What Arrow cannot hold exactly, such as a numeric of no fixed scale, is a string in text form."""
    if type.element:
        return pa.list_(arrow_type(type.element))
    if type.name == "numeric" and type.scale is not None:
        fits = 0 <= type.scale <= _MOST_DIGITS and (type.size or 0) <= _MOST_DIGITS
        return pa.decimal128(_MOST_DIGITS, type.scale) if fits else pa.string()
    return _TYPES.get(type.name, pa.string())


@contextmanager
def converting(type: SqlType) -> Iterator[None]:
    """Arrow's errors quote the value, so they are replaced."""
    try:
        yield
    except (pa.ArrowException, *MALFORMED):
        raise Unrepresentable("22003", f"a value does not fit type {type.display}") from None


def plain(column: pa.Array) -> pa.Array:
    """The column in one piece, with no dictionary, extension type or other layout of strings."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        return column.cast(pa.string())
    return column


def from_texts(texts: pa.StringArray, type: SqlType) -> pa.Array:
    target = arrow_type(type)
    if type.element:
        return _lists(texts, type.element)
    if type.name == "bool":
        return pc.starts_with(texts, "t")
    if type.name not in _READERS:
        return texts.cast(target)
    if type.category == "D":
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return texts.cast(target)
    return pa.array(each(_READERS[type.name], texts), target)


def from_native(column: pa.Array, type: SqlType) -> pa.Array:
    """For a scalar type whose Arrow type is no string."""
    target = arrow_type(type)
    if column.type == target:
        return column
    if pa.types.is_decimal(target) and not pa.types.is_integer(column.type):
        if pa.types.is_decimal(column.type) and column.type.scale <= target.scale:
            return column.cast(target)
        return pa.array(each(lambda value: Decimal(numbers.numeric_text(value, type.scale)), column), target)
    if pa.types.is_duration(column.type):
        nanos = column.cast(pa.duration("ns")).view(pa.int64())
        return pa.array(each(lambda count: (0, 0, count), nanos), target)
    if pa.types.is_decimal(column.type) or pa.types.is_decimal(target):
        # Arrow's direct casts round decimals to floats inexactly, and refuse integers by their type's width.
        digits = column.cast(pa.decimal128(_MOST_DIGITS, 0)) if pa.types.is_integer(target) else column
        return digits.cast(pa.string()).cast(target)
    # Only precision is lost in these: nanoseconds, or the low digits of a float.
    rounds = pa.types.is_floating(target) or getattr(column.type, "unit", "") == "ns"
    return column.cast(target, safe=not rounds)


def each(function: Callable[[Any], Any], column: pa.Array) -> list[Any]:
    return [None if value is None else function(value) for value in column.to_pylist()]


def _lists(texts: pa.StringArray, element: SqlType) -> pa.ListArray:
    def elements(text: str) -> Any:
        array = nested.read_array(text)
        if array.dimensions not in ([], [(len(array.elements), 1)]):
            raise Unrepresentable("0A000", "only arrays of one dimension that start at 1 are supported here")
        return array.elements

    lists = pa.array(each(elements, texts), pa.list_(pa.string()))
    return pa.ListArray.from_arrays(lists.offsets, from_texts(lists.values, element), mask=lists.is_null())
