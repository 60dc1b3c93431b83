"""Finds, cuts out and replaces the cells of many DataRow messages at once, with no loop over rows.

A DataRow is `D`, its length, the number of cells, and then each cell's length (-1 for NULL) and bytes.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from louver_connectors.values.columns import fixed_width

Positions = NDArray[np.intp]

ROW: Final = ord("D")
ROW_HEAD: Final = 7
_HEAD: Final = np.dtype([("kind", "u1"), ("length", ">i4"), ("cells", ">u2")])
# Made from buffers, as Arrow imports pandas the first time that it converts a Python value.
_NOTHING: Final = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(bytes(8)), pa.py_buffer(b"")])[0]
_SKIP_NULLS: Final = pc.JoinOptions("replace", "")


def run_of_rows(data: bytes, at: int, columns: int) -> Positions:
    """Where each row begins in a run of whole rows from `at`, and where the last of them ends.

    Every place that looks like the head of a row is found at once, and the run is taken as far as
    each row ends where the next such place begins. So a value that looks like a head ends the run
    early, but is never taken for a row.
    """
    octets = np.frombuffer(data, np.uint8)
    heads = octets[at:-ROW_HEAD] == ROW
    heads &= octets[at + 6 : -1] == columns & 0xFF
    starts = np.flatnonzero(heads) + at
    lengths = _words(data)[starts + 1].astype(np.intp)
    likely = (lengths >= 6 + 4 * columns) & (lengths < len(data) - starts)
    if not likely.all():
        starts, lengths = starts[likely], lengths[likely]
    bounds = np.concatenate(([at], starts + 1 + lengths))
    breaks = starts != bounds[:-1]
    return bounds[: breaks.argmax() + 1] if breaks.any() else bounds


def columns_of(data: bytes, bounds: Positions) -> Iterator[tuple[Positions, Positions]]:
    """For one column after another, where its cells' bytes begin and how long they are."""
    words, at = _words(data), bounds[:-1] + ROW_HEAD
    while True:
        lengths = words[at].astype(np.intp)
        yield at + 4, lengths
        at = at + 4 + np.maximum(lengths, 0)


def cut(data: bytes, starts: Positions, lengths: Positions) -> pa.StringArray:
    offsets = np.empty(2 * len(starts), np.int32)
    offsets[0::2], offsets[1::2] = starts, starts + np.maximum(lengths, 0)
    nulls = lengths < 0
    cells = pa.array(np.arange(0, len(offsets), 2, dtype=np.int32), mask=nulls if nulls.any() else None)
    return _pieces(data, offsets).take(cells).view(pa.string())


def splice(
    data: bytes, bounds: Positions, starts: Positions, lengths: Positions, cells: pa.Array
) -> tuple[bytes, Positions]:
    """The rows with one column's cells replaced, and their new bounds."""
    rows, new_lengths = len(starts), _lengths(cells)
    old_sizes, new_sizes = np.maximum(lengths, 0), np.maximum(new_lengths, 0)
    new_data = contents(cells.fill_null(b"") if cells.null_count else cells)
    # One array holds each gap and old cell in turn, and then the new cells; `order` picks gap, new cell, gap.
    offsets = np.empty(3 * rows + 2, np.int32)
    offsets[0], offsets[2 * rows + 1] = 0, len(data)
    offsets[1 : 2 * rows : 2], offsets[2 : 2 * rows + 1 : 2] = starts, starts + old_sizes
    offsets[2 * rows + 2 :] = len(data) + np.cumsum(new_sizes)
    order = np.arange(2 * rows + 1, dtype=np.int32)
    order[1::2] = np.arange(2 * rows + 1, 3 * rows + 1)
    spliced = contents(_pieces(b"".join((data, new_data)), offsets).take(pa.array(order)))
    if np.array_equal(lengths, new_lengths):
        return bytes(spliced), bounds
    shifts = np.concatenate(([0], np.cumsum(new_sizes - old_sizes)))
    bounds, writable = bounds + shifts, bytearray(spliced)
    words = _words(writable)
    words[bounds[:-1] + 1] = np.diff(bounds) - 1
    words[starts + shifts[:-1] - 4] = new_lengths
    return bytes(writable), bounds


def shorten(data: bytes, bounds: Positions, ends: Positions, columns: int) -> tuple[bytes, Positions]:
    """The rows cut off at `ends`, where each has so many columns left, and their new bounds."""
    offsets = np.empty(2 * len(ends), np.int32)
    offsets[0::2], offsets[1::2] = bounds[:-1], ends
    rows = pa.array(np.arange(0, len(offsets), 2, dtype=np.int32))
    writable = bytearray(contents(_pieces(data, offsets).take(rows)))
    bounds = np.concatenate(([0], np.cumsum(ends - bounds[:-1])))
    _words(writable)[bounds[:-1] + 1] = np.diff(bounds) - 1
    octets = np.frombuffer(writable, np.uint8)
    octets[bounds[:-1] + 5], octets[bounds[:-1] + 6] = divmod(columns, 256)
    return bytes(writable), bounds


def rows_of(columns: Sequence[pa.BinaryArray], rows: int) -> bytes:
    heads = np.empty(rows, _HEAD)
    sizes = np.full(rows, ROW_HEAD - 1 + 4 * len(columns))
    parts: list[pa.BinaryArray] = []
    for column in columns:
        lengths = _lengths(column)
        sizes += np.maximum(lengths, 0)
        parts += fixed_width(lengths.astype(">i4")), column
    heads["kind"], heads["length"], heads["cells"] = ROW, sizes, len(columns)
    return bytes(
        contents(pc.binary_join_element_wise(fixed_width(heads), *parts, _NOTHING, options=_SKIP_NULLS))
    )


def framed(kind: bytes, bodies: pa.Array) -> bytes:
    """One message for each of the strings, none of them NULL."""
    lengths = fixed_width((_lengths(bodies) + 4).astype(">i4"))
    return bytes(contents(pc.binary_join_element_wise(kind, lengths, bodies.view(pa.binary()), _NOTHING)))


def contents(strings: pa.Array) -> memoryview:
    """The bytes of all of an array's strings, none of them NULL, end to end."""
    offsets = _offsets(strings)
    return memoryview(strings.buffers()[2] or b"")[offsets[0] : offsets[-1]]


def _offsets(strings: pa.Array) -> NDArray[np.int32]:
    return np.frombuffer(strings.buffers()[1], np.int32, len(strings) + 1, 4 * strings.offset)


def _lengths(cells: pa.Array) -> NDArray[np.int32]:
    lengths = np.diff(_offsets(cells))
    if cells.null_count:
        lengths[cells.is_null().to_numpy(zero_copy_only=False)] = -1
    return lengths


def _pieces(data: bytes, offsets: NDArray[np.int32]) -> pa.BinaryArray:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _words(data: bytes | bytearray) -> NDArray[Any]:
    """The 32-bit number that begins at each byte."""
    return np.ndarray((len(data) - 3,), ">i4", data, strides=(1,))
