"""A DataFrame as it goes to a worker: in segments, with some columns clear and the others encrypted.

Rows are sorted by their clear columns. So their order says nothing of the encrypted ones, even if the
frame was sorted by one, and a group's rows lie together, which spares the worker multiplications.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Final, TypeAlias

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from louver.encrypted.digits import Shape, split, too_large
from louver.encrypted.envelopes import damaged
from louver.encrypted.keys import Keys
from louver.encrypted.profiles import PROFILES, Integers, table_profile
from louver.errors import BAD_VALUE, NO_COLUMN, Refusal

# Columns that a query adds have names that begin so.
RESERVED: Final = "louver:"
SEGMENT_BYTES: Final = 32 << 20
# Marks a clear column that has held no value yet, and so will take the type of its first.
_UNSET: Final = {b"unset": b""}


class Layout(msgspec.Struct):
    """`clear` is an Arrow table with no rows. The owner signs which columns are clear, or a worker could
    call one so and be sent it by the next append."""

    key: str
    profile: str
    clear: bytes
    encrypted: dict[str, Shape]
    signature: bytes = b""

    def signed(self, keys: Keys, table: str) -> "Layout":
        signature = keys.sign((table, self.profile, self.clear, list(self.encrypted)))
        return msgspec.structs.replace(self, signature=signature)

    def check(self, keys: Keys, table: str) -> None:
        keys.check(self.key, f"table {table}")
        if self != self.signed(keys, table):
            raise damaged(f"table {table}", "its columns are not those that were uploaded")


class Column(msgspec.Struct):
    """An encrypted column. Each chunk has a ciphertext's worth of rows, and a ciphertext for each digit."""

    key: str
    shape: Shape
    chunks: list[list[bytes]]


class Segment(msgspec.Struct):
    rows: int
    clear: bytes
    columns: dict[str, Column]


# Of each encrypted column: its shape, and what `split` gave.
_Digits: TypeAlias = Mapping[str, tuple[Shape, Sequence[Integers]]]


class Upload:
    """Checks the whole frame as it is made, so that a refusal comes before any encryption.

    With no `profile`, a table that is large enough for it to matter gets the fastest, which can only add.
    """

    def __init__(
        self,
        keys: Keys,
        table: str,
        frame: pd.DataFrame,
        encrypt: Collection[str],
        profile: str | None,
        onto: Layout | None,
    ) -> None:
        names = _names(frame, encrypt)
        self._keys, self._rows = keys, len(frame)
        table_profile(
            profile := profile or ("sums" if self._rows > PROFILES["standard"].slots else "standard")
        )
        clear = {name: _clear(name, frame[name]) for name in names if name not in encrypt}
        self._clear = _as_before(table, clear, unpack(onto.clear).schema) if onto else _typed(clear)
        order = _order(self._clear)
        self._clear = self._clear if order is None else self._clear.take(order)
        shapes, self._digits = {}, dict[str, tuple[Shape, list[Integers]]]()
        for name in encrypt:
            like = onto.encrypted[name] if onto else Shape()
            column = _arrow(name, frame[name], exact=True)
            shapes[name], digits = split(name, column, like)
            self._digits[name] = shapes[name], digits if order is None else [digit[order] for digit in digits]
        empty = pack(self._clear.schema.empty_table())
        self.layout = Layout(keys.fingerprint, profile, empty, shapes).signed(keys, table)

    def segments(self) -> Iterator[tuple[Segment, bool]]:
        return _segments(self._keys, self.layout.profile, self._rows, self._clear, self._digits)


def reencrypted(keys: Keys, segment: Segment, old: str, new: str) -> Iterator[tuple[Segment, bool]]:
    """The same rows in another profile."""
    cipher, columns = keys.cipher(old), {}
    for name, column in segment.columns.items():
        keys.check(column.key, "a part of the table")
        digits = [
            np.concatenate([cipher.decrypt(data)[: cipher.profile.slots] for data in digit])[: segment.rows]
            for digit in zip(*column.chunks, strict=True)
        ]
        columns[name] = column.shape, digits
    return _segments(keys, new, segment.rows, unpack(segment.clear), columns)


def _segments(
    keys: Keys, profile: str, rows: int, clear: pa.Table, encrypted: _Digits
) -> Iterator[tuple[Segment, bool]]:
    """The encrypted segments, each with whether it is the last. An empty table has one."""
    cipher = keys.cipher(profile)
    slots, ciphertexts = cipher.profile.slots, sum(len(digits) for _, digits in encrypted.values())
    chunk = max(ciphertexts, 1) * cipher.profile.ciphertext_bytes + clear.nbytes * slots // max(rows, 1)
    step = max(SEGMENT_BYTES // chunk, 1) * slots
    for start in range(0, max(rows, 1), step):
        end, columns = min(start + step, rows), {}
        for name, (shape, digits) in encrypted.items():
            starts = range(start, end, slots)
            chunks = [[cipher.encrypt(digit[at : at + slots]) for digit in digits] for at in starts]
            columns[name] = Column(keys.fingerprint, shape, chunks)
        yield Segment(end - start, pack(clear.slice(start, step)), columns), end == rows


def pack(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def unpack(data: bytes) -> pa.Table:
    try:
        table = pa.ipc.open_stream(data).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError):
        raise damaged("a table", "its clear columns cannot be read") from None
    return table


def joined(layout: Layout, segments: Iterable[bytes]) -> pa.Table:
    """The clear columns of all segments, in the types that they have now."""
    schema, tables = unpack(layout.clear).schema, []
    for table in map(unpack, segments):
        pairs = zip(table.columns, schema.types, strict=True)
        columns = [column if column.type == type else pa.nulls(len(table), type) for column, type in pairs]
        tables.append(pa.table(columns, schema))
    return pa.concat_tables(tables)


def _names(frame: pd.DataFrame, encrypt: Collection[str]) -> list[str]:
    if not isinstance(frame, pd.DataFrame):
        raise Refusal(BAD_VALUE, f"a table is a pandas DataFrame, not {type(frame).__name__}")
    names = list(frame.columns)
    if not all(isinstance(name, str) and name.strip() and not name.startswith(RESERVED) for name in names):
        raise Refusal(BAD_VALUE, f'every column needs a name that is text, and does not begin "{RESERVED}"')
    if len({name.lower() for name in names}) < len(names):
        raise Refusal(BAD_VALUE, "two columns have the same name, or names that differ only in case")
    if not encrypt:
        raise Refusal(BAD_VALUE, "encrypt must name at least one column")
    if missing := [str(name) for name in encrypt if name not in names]:
        raise Refusal(NO_COLUMN, f"the frame has no column {', '.join(missing)} to encrypt")
    return names


def _arrow(name: str, series: pd.Series, exact: bool = False) -> pa.Array:
    """NaN becomes NULL. Categories become their values, so that unused ones are not sent."""
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
        if exact and (isinstance(error, OverflowError) or "precision" in str(error)):
            raise too_large(name) from None
        raise Refusal(BAD_VALUE, f"column {name} must hold one type of value, and finite decimals") from None
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column


def _clear(name: str, series: pd.Series) -> pa.Array:
    """The column in a wide type, so that rows that are appended later will fit."""
    column = _arrow(name, series)
    type = column.type
    if pa.types.is_nested(type) or isinstance(type, pa.BaseExtensionType) or pa.types.is_decimal256(type):
        raise Refusal(BAD_VALUE, f"column {name} holds {type}; make it text, or leave it out")
    if pa.types.is_decimal(type):
        return column.cast(pa.decimal128(38, max(type.scale, 0)))
    if pa.types.is_integer(type) and type != pa.uint64():
        return column.cast(pa.int64())
    if pa.types.is_timestamp(type) and type.unit != "ns":
        return column.cast(pa.timestamp("us", type.tz))
    return column.cast({pa.null(): pa.large_string(), pa.float16(): pa.float32()}.get(type, type))


def _typed(clear: Mapping[str, pa.Array], settled: Collection[str] = ()) -> pa.Table:
    fields = [
        pa.field(name, one.type, metadata=None if name in settled or one.null_count < len(one) else _UNSET)
        for name, one in clear.items()
    ]
    return pa.table(list(clear.values()), pa.schema(fields))


def _as_before(table: str, clear: Mapping[str, pa.Array], schema: pa.Schema) -> pa.Table:
    if set(clear) != set(schema.names):
        names = ", ".join(schema.names) or "none"
        message = f"the frame must have just the columns of table {table}, whose clear ones are: {names}"
        raise Refusal(NO_COLUMN, message)
    settled = [field.name for field in schema if not field.metadata]
    cast = {}
    for name, type in zip(schema.names, schema.types, strict=True):
        column = clear[name]
        if column.null_count == len(column):
            cast[name] = pa.nulls(len(column), type)
        elif (fitted := _fitted(column, type) if name in settled else column) is not None:
            cast[name] = fitted
        else:
            raise Refusal(
                BAD_VALUE, f"column {name} of table {table} is {type}, which these values do not fit"
            )
    return _typed(cast, settled)


def _fitted(column: pa.Array, type: pa.DataType) -> pa.Array | None:
    """The same values in `type`. A number never becomes text, nor a local time one with a zone."""

    def sort(type: pa.DataType) -> object:
        number = pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)
        return (
            number,
            pa.types.is_temporal(type),
            getattr(type, "tz", None) is None,
            pa.types.is_boolean(type),
        )

    with suppress(pa.ArrowException):
        if sort(column.type) == sort(type) and (cast := column.cast(type)).cast(column.type).equals(column):
            return cast
    return None


def _order(clear: pa.Table) -> np.ndarray | None:
    """The order of the rows. Columns with few values sort first, as those are the ones grouped by."""
    if not clear.num_columns:
        return None
    names = sorted(clear.column_names, key=lambda name: pc.count_distinct(clear[name]).as_py())
    positional = clear.select(names).rename_columns([f"c{at}" for at in range(len(names))])
    return np.asarray(pc.sort_indices(positional, [(name, "ascending") for name in positional.column_names]))
