"""Whole columns in PostgreSQL's text and binary forms, and as their Arrow types.

A column is any Arrow array that converts to its `SqlType`, or strings in PostgreSQL's text form.
Arrow's kernels write the usual values; the few that they would write otherwise go through the
functions for one value, so both give the same text.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from louver_connectors.types import SqlType
from louver_connectors.values import nested, numbers, times
from louver_connectors.values.arrow import arrow_type, converting, each, from_native, from_texts, plain
from louver_connectors.values.forms import binary_form, is_plain

# The years 1 to 9999 with a day to spare for time zones, which Arrow writes as PostgreSQL does.
_FIRST_DAY: Final = times.read_date("0001-01-02")
_LAST_DAY: Final = times.read_date("9999-12-30")
_FIXED_WIDTH: Final = {
    "bool": "?",
    "int2": ">i2",
    "int4": ">i4",
    "int8": ">i8",
    "oid": ">u4",
    "float4": ">f4",
    "float8": ">f8",
    "time": ">i8",
    "date": ">i4",
    "timestamp": ">i8",
    "timestamptz": ">i8",
}


def as_arrow(column: pa.Array, type: SqlType) -> pa.Array:
    with converting(type):
        column = plain(column)
        if column.type == pa.string() or type.element or arrow_type(type) == pa.string():
            return from_texts(_texts(column, type, "UTC"), type)
        return from_native(column, type)


def as_texts(column: pa.Array, type: SqlType, timezone: str) -> pa.StringArray:
    with converting(type):
        return _texts(plain(column), type, timezone)


def as_binaries(column: pa.Array, type: SqlType) -> pa.BinaryArray:
    if type.name == "bytea":
        return as_arrow(column, type)
    if type.name not in _FIXED_WIDTH:
        texts = as_texts(column, type, "UTC")
        if is_plain(type):
            return texts.view(pa.binary())
        distinct = texts.dictionary_encode()
        packed = pa.array(each(lambda text: binary_form(text, type), distinct.dictionary), pa.binary())
        return packed.take(distinct.indices)
    column = as_arrow(column, type)
    values = _numbers(column)
    if type.name in ("date", "timestamp", "timestamptz"):
        endless = np.iinfo(values.dtype).max
        shift = times.DAYS_TO_2000 * (1 if type.name == "date" else times.DAY)
        values = np.select([values == endless, values == -endless], [values, values - 1], values - shift)
    cells = fixed_width(values.astype(_FIXED_WIDTH[type.name]))
    return pc.if_else(column.is_valid(), cells, None) if column.null_count else cells


def fixed_width(values: NDArray[Any]) -> pa.BinaryArray:
    """The bytes of each item of a contiguous array."""
    offsets = np.arange(0, values.nbytes + 1, values.itemsize, dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def joined(*parts: pa.Array | str) -> pa.StringArray:
    """Row by row; NULL where any part is."""
    return pc.binary_join_element_wise(*(_scalar(p) if isinstance(p, str) else p for p in (*parts, "")))


@lru_cache(maxsize=256)
def _scalar(text: str) -> pa.StringScalar:
    """Arrow takes longer to make one than to join a few rows."""
    return pa.scalar(text, pa.string())


def patched(texts: pa.Array, unusual: pa.Array, source: pa.Array, write: Callable[[Any], str]) -> pa.Array:
    """`texts`, but written from `source` one by one wherever `unusual` holds."""
    if not unusual.true_count:
        return texts
    unusual = unusual.fill_null(False)
    return pc.replace_with_mask(texts, unusual, pa.array(each(write, source.filter(unusual)), pa.string()))


def _texts(column: pa.Array, type: SqlType, timezone: str) -> pa.StringArray:
    if column.type == pa.string():
        if type.name == "bpchar" and type.size:
            return pc.utf8_rpad(column, type.size)
        return column
    if type.element:
        return _arrays(column, type.element, timezone)
    if type.name == "record":
        return _records(column, type, timezone)
    if type.name == "numeric":
        return _numerics(column, type)
    if type.name == "uuid":
        return pa.array(each(lambda data: str(UUID(bytes=data)), column), pa.string())
    column = from_native(column, type) if arrow_type(type) != pa.string() else column
    if type.name == "timestamptz":
        return _timestamps(column, timezone)
    return _WRITERS[type.name](column) if type.name in _WRITERS else column.cast(pa.string())


def _numbers(column: pa.Array) -> NDArray[Any]:
    """With 0 for NULL."""
    if pa.types.is_temporal(column.type):
        column = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    if column.null_count:
        column = column.fill_null(pa.scalar(0).cast(column.type))
    values: NDArray[Any] = column.to_numpy(zero_copy_only=False)
    return values


def _floats(column: pa.Array, limit: float, write: Callable[[float], str]) -> pa.StringArray:
    size = np.abs(_numbers(column))
    usual = ((size > 1.0001e-4) & (size < limit)) | (size == 0)
    return patched(column.cast(pa.string()), pa.array(~usual), column, write)


def _numerics(column: pa.Array, type: SqlType) -> pa.StringArray:
    def write(value: Any) -> str:
        return numbers.numeric_text(value, type.scale)

    if pa.types.is_floating(column.type) or type.scale not in (None, getattr(column.type, "scale", 0)):
        exact = not pa.types.is_floating(column.type) and getattr(column.type, "scale", 0) < (type.scale or 0)
        if not exact or arrow_type(type) == pa.string():
            return pa.array(each(write, column), pa.string())
        column = from_native(column, type)
    texts = column.cast(pa.string())
    if 0 <= getattr(column.type, "scale", 0) <= 6:
        return texts
    return patched(texts, pc.match_substring(texts, "E"), column, write)


def _dates(column: pa.Array) -> pa.StringArray:
    days = _numbers(column)
    unusual = (days < _FIRST_DAY) | (days > _LAST_DAY)
    return patched(column.cast(pa.string()), pa.array(unusual), column.view(pa.int32()), times.date_text)


def _clocks(column: pa.Array) -> pa.StringArray:
    return pc.ascii_rtrim(pc.ascii_rtrim(column.cast(pa.string()), "0"), ".")


def _times(column: pa.Array) -> pa.StringArray:
    midnight = pa.array(_numbers(column) == times.DAY)
    return patched(_clocks(column), midnight, column.view(pa.int64()), times.time_text)


def _timestamps(column: pa.Array, timezone: str | None = None) -> pa.StringArray:
    micros = column.view(pa.int64())
    days = _numbers(micros) // times.DAY
    unusual = (days < _FIRST_DAY) | (days > _LAST_DAY)
    local, suffix = micros, "+00" if timezone else ""
    if timezone and timezone != "UTC":
        # Arrow knows no daylight saving after 2037, so offsets are looked up here, once for each day.
        distinct, places = np.unique(days, return_inverse=True)
        starts = (distinct * 86_400).tolist()
        offsets = np.array([times.utc_offset(start, timezone) for start in starts], np.int64)
        changes = offsets != [times.utc_offset(start + 86_400, timezone) for start in starts]
        unusual |= changes[places]
        kinds, kind_of_day = np.unique(offsets, return_inverse=True)
        suffix = pa.array(map(times.offset_text, kinds.tolist()), pa.string()).take(kind_of_day[places])
        local = pc.add(micros, offsets[places] * times.SECOND)
    texts = _clocks(local.view(pa.timestamp("us")))
    texts = joined(texts, suffix) if timezone else texts
    return patched(texts, pa.array(unusual), micros, lambda moment: times.timestamp_text(moment, timezone))


def _quoted(texts: pa.StringArray, needs_quotes: str, quote: str) -> pa.StringArray:
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', quote)
    return pc.if_else(pc.match_substring_regex(texts, needs_quotes), joined('"', escaped, '"'), texts)


def _arrays(column: pa.Array, element: SqlType, timezone: str) -> pa.StringArray:
    values = plain(column.flatten())
    if pa.types.is_nested(values.type) and not pa.types.is_struct(values.type):
        parts = _arrays(values, element, timezone)
    else:
        parts = _quoted(_texts(values, element, timezone), nested.ELEMENT_NEEDS_QUOTES, '\\"')
    offsets = np.concatenate([[0], np.cumsum(_numbers(pc.list_value_length(column)))]).astype(np.int32)
    lists = pa.ListArray.from_arrays(offsets, parts.fill_null("NULL"), mask=column.is_null())
    return joined("{", pc.binary_join(lists, ","), "}")


def _records(column: pa.StructArray, type: SqlType, timezone: str) -> pa.StringArray:
    fields = [
        _quoted(_texts(plain(values), field, timezone), nested.FIELD_NEEDS_QUOTES, '""').fill_null("")
        for values, (_, field) in zip(column.flatten(), type.fields, strict=True)
    ]
    return pc.if_else(column.is_valid(), joined("(", pc.binary_join_element_wise(*fields, ","), ")"), None)


def _one_by_one(write: Callable[[Any], str]) -> Callable[[pa.Array], pa.StringArray]:
    return lambda column: pa.array(each(write, column), pa.string())


_WRITERS: Final[dict[str, Callable[[pa.Array], pa.StringArray]]] = {
    "bool": lambda column: pc.if_else(column, "t", "f"),
    "float4": lambda column: _floats(column, 999_999, numbers.float4_text),
    "float8": lambda column: _floats(column, 1e10, numbers.float8_text),
    "date": _dates,
    "time": _times,
    "timestamp": _timestamps,
    "interval": _one_by_one(lambda span: times.interval_text(span[0], span[1], span[2] // 1000)),
    "bytea": _one_by_one(lambda data: f"\\x{data.hex()}"),
}
