"""A result as JSON, CSV or an Arrow stream, one batch at a time.

Each format can be broken off with an error in such a way that its own parsers reject what was sent.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any, Final, Protocol

import msgspec
import pyarrow as pa

from louver.errors import Refusal
from louver.http.json_rows import json_column, json_value
from louver.pipeline.results import Result, text_rows
from louver.reports.lines import csv_header, csv_row, csv_rows, lines
from louver_connectors.store import Batch
from louver_connectors.types import SqlType
from louver_connectors.values import Unrepresentable
from louver_connectors.values.arrow import arrow_type
from louver_connectors.values.columns import as_arrow

# A batch this large takes long enough to encode that other clients should not wait for it.
_OFF_THE_LOOP: Final = 64 << 10
# Up to this many rows, plain Python is quicker than starting Arrow's kernels for each column.
_FEW_ROWS: Final = 24

_NEXT_MESSAGE: Final = b"\xff\xff\xff\xff"


class Format(Protocol):
    def head(self) -> bytes: ...

    def rows(self, batch: Batch) -> bytes: ...

    def tail(self) -> bytes: ...

    def broken(self, problem: bytes) -> bytes:
        """What stands in place of the tail after an error, given as JSON."""


class Json:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._started = False

    def head(self) -> bytes:
        columns = [{"name": field.name, "type": field.type.display} for field in self._result.fields]
        return b'{"columns":%b,"rows":[' % msgspec.json.encode(columns)

    def rows(self, batch: Batch) -> bytes:
        types = [field.type for field in self._result.fields]
        if batch.rows <= _FEW_ROWS:
            data = "".join(f",[{','.join(map(json_value, row, types))}]" for row in text_rows(batch)).encode()
        else:
            cells = [column.fill_null("null") for column in map(json_column, batch.texts(), types)]
            data = lines(",[", cells, "]", batch.rows)
        started, self._started = self._started, True
        return data if started else data[1:]

    def tail(self) -> bytes:
        remarks = _remarks(self._result)
        return b"],%b\n" % msgspec.json.encode(remarks)[1:] if remarks else b"]}\n"

    def broken(self, problem: bytes) -> bytes:
        return b'],"error":%b\n' % problem


class Csv:
    def __init__(self, result: Result) -> None:
        self._fields = result.fields

    def head(self) -> bytes:
        return csv_header([field.name for field in self._fields])

    def rows(self, batch: Batch) -> bytes:
        types = [field.type for field in self._fields]
        if batch.rows <= _FEW_ROWS:
            return b"".join(csv_row(row, types) for row in text_rows(batch))
        return csv_rows(batch.texts(), types, batch.rows)

    def tail(self) -> bytes:
        return b""

    def broken(self, problem: bytes) -> bytes:
        return b'"ERROR: this result is incomplete: %b\n' % problem.replace(b'"', b'""')


class Arrow:
    """With `lossless`, what Arrow cannot always hold is text: numerics, and arrays and records as JSON."""

    def __init__(self, result: Result, lossless: bool = False) -> None:
        self._result, self._lossless = result, lossless

    def head(self) -> bytes:
        fields = [
            pa.field(field.name, self._type(field.type), metadata=_type_metadata(field.type))
            for field in self._result.fields
        ]
        return bytes(pa.schema(fields, {"louver": msgspec.json.encode(_remarks(self._result))}).serialize())

    def rows(self, batch: Batch) -> bytes:
        types = [field.type for field in self._result.fields]
        if any(map(self._as_text, types)):
            columns = list(map(self._column, batch.texts(), types))
        else:
            columns = batch.to_arrow()
        if not columns:
            return bytes(pa.record_batch([pa.nulls(batch.rows)], [""]).select([]).serialize())
        return bytes(pa.record_batch(columns, [""] * len(columns)).serialize())

    def tail(self) -> bytes:
        return _NEXT_MESSAGE + bytes(4)

    def broken(self, problem: bytes) -> bytes:
        """Readers take a stream that merely stops for a whole one, so this promises more than it gives."""
        return _NEXT_MESSAGE + (len(problem) + 8).to_bytes(4, "little") + problem

    def _as_text(self, type: SqlType) -> bool:
        return self._lossless and type.name in ("numeric", "array", "record")

    def _type(self, type: SqlType) -> pa.DataType:
        return pa.string() if self._as_text(type) else arrow_type(type)

    def _column(self, texts: pa.StringArray, type: SqlType) -> pa.Array:
        if not self._as_text(type):
            return as_arrow(texts, type)
        return texts if type.name == "numeric" else json_column(texts, type)


FORMATS: Final[dict[str, Callable[[Result], Format]]] = {
    "json": Json,
    "csv": Csv,
    "arrow": Arrow,
    "lossless arrow": lambda result: Arrow(result, lossless=True),
}


async def encode(result: Result, format: str | Format) -> AsyncGenerator[bytes, None]:
    """Nothing is yielded before the first rows have come. The caller closes `result`."""
    encoder = FORMATS[format](result) if isinstance(format, str) else format
    batch = await result.fetch()
    yield encoder.head()
    while batch:
        try:
            small = batch.nbytes < _OFF_THE_LOOP
            yield encoder.rows(batch) if small else await asyncio.to_thread(encoder.rows, batch)
        except Unrepresentable as error:
            raise Refusal(error.sqlstate, error.message, "Cast the column to text.") from None
        batch = await result.fetch()
    yield encoder.tail()


def _remarks(result: Result) -> dict[str, Any]:
    return {key: value for key, value in (("privacy", result.privacy), ("notices", result.notices)) if value}


def _type_metadata(type: SqlType) -> dict[str, str]:
    return {"type": type.display} | ({} if type.scale is None else {"scale": str(type.scale)})
