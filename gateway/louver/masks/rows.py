"""Between Arrow's strings and numpy's rows of bytes. Nothing here takes a NULL."""

from collections.abc import Callable, Sequence
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from louver.masks.aes import BLOCK, Counts, Octets, Words

Flags = NDArray[np.bool_]
Many = Callable[[pa.StringArray], pa.StringArray]

# For fewer values than this, numpy costs more than it saves.
FEW: Final = 48


def _offsets(values: pa.StringArray) -> NDArray[np.int32]:
    return np.frombuffer(values.buffers()[1], np.int32, len(values) + 1, 4 * values.offset)


def lengths_of(values: pa.StringArray) -> Counts:
    """In bytes."""
    return np.diff(_offsets(values)).astype(np.int64)


def to_rows(values: pa.StringArray, lengths: Counts) -> Octets:
    """The bytes of each value, padded with zeros to the same number of whole blocks."""
    width = max(-(-int(lengths.max()) // BLOCK), 1) * BLOCK
    if lengths.min() != width:
        values = pc.ascii_rpad(values, width, "\0")
    return np.frombuffer(values.buffers()[2], np.uint8, len(values) * width, _offsets(values)[0]).reshape(
        -1, width
    )


def from_rows(rows: Octets, lengths: Counts | None = None) -> pa.StringArray:
    """Each row as a string, whole or cut to its length."""
    if lengths is None:
        lengths = np.full(len(rows), rows.shape[1])
    offsets = np.zeros(len(rows) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    if lengths.min() == lengths.max():
        data = np.ascontiguousarray(rows[:, : lengths[0]])
    else:
        data = rows[np.arange(rows.shape[1], dtype=np.uint8) < lengths.astype(np.uint8)[:, None]]
    return pa.StringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(data))


def to_octets(words: Words) -> Octets:
    """Rows of words, the highest first, as the bytes of each column."""
    return words.T.astype(">u8", order="C").view(np.uint8)


def to_hex(words: Words) -> Octets:
    return np.frombuffer(to_octets(words).tobytes().hex().encode(), np.uint8).reshape(words.shape[1], -1)


def flags(booleans: pa.BooleanArray) -> Flags:
    result: Flags = booleans.to_numpy(zero_copy_only=False)
    return result


def one_by_one(one: Callable[[str], str]) -> Many:
    def many(values: pa.StringArray) -> pa.StringArray:
        return pa.array([one(value) for value in values.to_pylist()], pa.string())

    return many


def piecewise(values: pa.StringArray, cases: Sequence[tuple[Flags, Many]], otherwise: Many) -> pa.StringArray:
    """Each value under the function of the first case that it is in. No function is called on nothing."""
    left = np.ones(len(values), np.bool_)
    places, parts = [], []
    for chosen, function in (*cases, (left, otherwise)):
        rows = np.flatnonzero(chosen & left)
        if len(rows) == len(values):
            return function(values)
        if len(rows):
            left[rows] = False
            places.append(rows)
            parts.append(function(values.take(rows)))
    order = np.empty(len(values), np.int64)
    order[np.concatenate(places)] = np.arange(len(values))
    return pa.concat_arrays(parts).take(order)
