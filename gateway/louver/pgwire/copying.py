"""COPY ... TO STDOUT, byte for byte as PostgreSQL writes it, one row to a message."""

from collections.abc import Sequence
from functools import partial
from typing import Final

import pyarrow as pa
import pyarrow.compute as pc

from louver.errors import Refusal
from louver.pgwire.sending import Sender
from louver.pipeline import Session
from louver.sql.commands.kinds import Copy
from louver_connectors.batches.cells import contents, framed
from louver_connectors.store import Batch
from louver_connectors.wire import backend
from louver_connectors.wire.frames import INT32, frame

_SIGNATURE: Final = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER: Final = b"\xff\xff"
_ESCAPES: Final = {"\\": "\\\\", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t", "\v": "\\v"}


async def copy_out(copy: Copy, session: Session, sender: Sender) -> str:
    prepared = await session.prepare(copy.sql)
    if prepared.parameter_types:
        raise Refusal("42P02", "there is no parameter $1")
    names = [field.name for field in prepared.fields]
    for name in set(copy.force_quote or ()).difference(names):
        raise Refusal("42P10", f'FORCE_QUOTE column "{name[:63]}" not referenced by COPY')
    binary = copy.format == "binary"
    result = await session.run(prepared, (), (True,) * len(names) if binary else ())
    sender.out.append(backend.copy_out(len(names), binary))
    if binary:
        # Clients expect the signature in the same message as whatever comes first.
        first = [_SIGNATURE]
        count = await sender.rows(result, partial(_tuples, first))
        sender.out.append(frame(b"d", b"".join(first) + _TRAILER))
    else:
        if copy.header:
            sender.out.append(_lines(copy, [False] * len(names), [pa.array([name]) for name in names], 1))
        forced = [copy.force_quote is None or name in copy.force_quote for name in names]
        count = await sender.rows(result, lambda batch: _lines(copy, forced, batch.texts(), batch.rows))
    sender.out.append(backend.COPY_DONE)
    return f"COPY {count}"


def _tuples(first: list[bytes], batch: Batch) -> bytes:
    """A tuple of binary COPY is laid out just like the body of a DataRow."""
    data, position = bytearray(batch.data_rows()), 0
    while position < len(data):
        data[position] = ord("d")
        position += 1 + INT32.unpack_from(data, position + 1)[0]
    if first:
        data[1:5] = INT32.pack(INT32.unpack_from(data, 1)[0] + len(first[0])) + first.pop()
    return bytes(data)


def _lines(copy: Copy, forced: Sequence[bool], columns: Sequence[pa.Array], rows: int) -> bytes:
    if not columns:
        return frame(b"d", b"\n") * rows
    if copy.format == "csv":
        cells = [_quoted(copy, *pair, len(columns) == 1) for pair in zip(columns, forced, strict=True)]
    else:
        cells = [_replaced(column, _ESCAPES, copy.delimiter, "\\") for column in columns]
    lines = pc.binary_join_element_wise(
        *cells, copy.delimiter, null_handling="replace", null_replacement=copy.null
    )
    return framed(b"d", pc.binary_join_element_wise(lines, "\n", ""))


def _replaced(column: pa.Array, escapes: dict[str, str], special: str, escape: str) -> pa.Array:
    """The escape character has to come first in `escapes`, or it would be doubled where it was just put."""
    escapes = escapes | {special: escapes.get(special, escape + special)}
    if _may_hold(column, "".join(escapes)):
        for character, replacement in escapes.items():
            column = pc.replace_substring(column, character, replacement)
    return column


def _quoted(copy: Copy, column: pa.Array, forced: bool, alone: bool) -> pa.Array:
    special, needed = f"{copy.delimiter}{copy.quote}\r\n", pc.equal(column, pa.scalar(copy.null, pa.string()))
    if forced or _may_hold(column, special + "\\" * alone):
        # Alone on a line, \. would be read back as the end of the data.
        pattern = "" if forced else _any_of(special) + r"|^\\\.$" * alone
        needed = pc.or_(needed, pc.match_substring_regex(column, pattern))
    if not needed.true_count:
        return column
    inside = _replaced(column, {copy.escape: copy.escape * 2}, copy.quote, copy.escape)
    return pc.if_else(needed, pc.binary_join_element_wise(copy.quote, inside, copy.quote, ""), column)


def _may_hold(column: pa.Array, characters: str) -> bool:
    """Looks through the whole column's bytes at once, which is quicker than any of Arrow's kernels."""
    data = bytes(contents(column.drop_null() if column.null_count else column))
    return any(character.encode() in data for character in characters)


def _any_of(characters: str) -> str:
    return "[" + "".join(f"\\x{ord(character):02x}" for character in characters) + "]"
