"""Writes rows as CSV or Parquet, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Final, Literal

import pyarrow as pa
import pyarrow.compute as pc

from louver.pipeline import Session
from louver.pipeline.results import Field
from louver.release.delivery import Delivery
from louver.reports.lines import csv_header, csv_rows
from louver_connectors.store import Batch
from louver_connectors.types import SqlType
from louver_connectors.values.arrow import arrow_type

Format = Literal["csv", "parquet"]
Write = Callable[[Batch], None]

BATCH_ROWS: Final = 2**16
_GROUP_ROWS, _GROUP_BYTES = 2**17, 2**26


def origin(session: Session) -> str:
    """The sentence of a report that says where a release came from, and when."""
    caller, now = session.caller, datetime.now(UTC)
    return (
        f"From source {session.source}, as role {caller.role.name} sees it, on {now:%Y-%m-%d at %H:%M} UTC."
    )


def format_of(path: Path) -> Format:
    return "parquet" if path.name.lower().removesuffix(".age").endswith(".parquet") else "csv"


def spelled(texts: pa.StringArray, type: SqlType) -> pa.StringArray:
    """PostgreSQL's text form, but for booleans, which few other programs read from `t` and `f`."""
    return pc.if_else(pc.starts_with(texts, "t"), "true", "false") if type.name == "bool" else texts


@contextmanager
def table_file(delivery: Delivery, path: Path, fields: Sequence[Field]) -> Iterator[Write]:
    """Gives a function that adds rows to the file, whose format follows from its name."""
    with delivery.file(path) as file, _WRITERS[format_of(path)](file, fields) as write:
        yield write


@contextmanager
def _csv(file: BinaryIO, fields: Sequence[Field]) -> Iterator[Write]:
    types = [field.type for field in fields]

    def write(batch: Batch) -> None:
        file.write(csv_rows(list(map(spelled, batch.texts(), types)), types, batch.rows))

    file.write(csv_header([field.name for field in fields]))
    yield write


@contextmanager
def _parquet(file: BinaryIO, fields: Sequence[Field]) -> Iterator[Write]:
    import pyarrow.parquet as pq

    schema = pa.schema([(field.name, _stored_as(field.type)) for field in fields])
    held: list[pa.RecordBatch] = []
    encoding: Future[None] | None = None

    def flush() -> None:
        """Encoding is about half of a copy's work, so a thread does it while the next rows are read."""
        nonlocal encoding
        if encoding:
            encoding.result()
        encoding = thread.submit(writer.write_table, pa.Table.from_batches(held, schema)) if held else None
        held.clear()

    def write(batch: Batch) -> None:
        columns = batch.to_arrow()
        if any(map(_is_interval, batch.layout.types)):
            forms = zip(batch.layout.types, batch.texts(), columns, strict=True)
            columns = [texts if _is_interval(type) else own for type, texts, own in forms]
        held.append(pa.record_batch(columns, names=schema.names).cast(schema))
        if sum(map(len, held)) >= _GROUP_ROWS or len(held) * batch.nbytes >= _GROUP_BYTES:
            flush()

    # A column with many values soon outgrows a small dictionary, and is then written more quickly.
    options = {"store_decimal_as_integer": True, "dictionary_pagesize_limit": 2**16}
    with pq.ParquetWriter(file, schema, **options) as writer, ThreadPoolExecutor(1) as thread:
        yield write
        while held or encoding:
            flush()


def _is_interval(type: SqlType) -> bool:
    return (type.element or type).name == "interval"


def _stored_as(type: SqlType) -> pa.DataType:
    """A decimal keeps its declared precision. Arrow writes no intervals, so those are text."""
    usual = pa.string() if _is_interval(type) else arrow_type(type)
    narrow = pa.types.is_decimal(usual) and type.size and type.size >= usual.scale
    return pa.decimal128(type.size, usual.scale) if narrow else usual


_WRITERS: Final = {"csv": _csv, "parquet": _parquet}
