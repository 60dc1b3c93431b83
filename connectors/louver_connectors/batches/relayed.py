"""Rows as the DataRow messages that they came in. Only the cells that are asked for are ever decoded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from struct import Struct

import numpy as np
import pyarrow as pa

from louver_connectors.batches import cells
from louver_connectors.batches.arrow import FEW_ROWS, ArrowBatch, as_cells
from louver_connectors.store import Batch, ColumnFunction, Layout
from louver_connectors.values.columns import as_arrow
from louver_connectors.values.forms import binary_form
from louver_connectors.wire.backend import data_row
from louver_connectors.wire.frames import HEADER, INT32

_int32, _pack_int32 = INT32.unpack_from, INT32.pack
_pack_head = Struct(">BiH").pack


def from_texts(rows: Iterable[Sequence[str | None]], layout: Layout) -> RelayedBatch:
    """A batch of a few rows whose values are given in PostgreSQL's text form."""
    if any(layout.binary):
        cells = (
            [text if text is None else _cell(text, layout, at) for at, text in enumerate(r)] for r in rows
        )
    else:
        cells = ([text if text is None else text.encode() for text in row] for row in rows)
    messages = list(map(data_row, cells))
    return RelayedBatch(b"".join(messages), len(messages), layout)


def relayed_if_few(batches: Iterator[ArrowBatch]) -> Iterator[Batch]:
    """The same rows, but a whole result of a few as one `RelayedBatch`, which is quicker to mask and send."""
    ahead = list(islice(batches, 1))
    if ahead and ahead[0].rows <= FEW_ROWS:
        ahead += islice(batches, 1)
        if len(ahead) == 1 and (columns := [column.to_pylist() for column in ahead[0].texts()]):
            yield from_texts(zip(*columns, strict=True), ahead[0].layout)
            return
    yield from chain(ahead, batches)


def _cell(text: str, layout: Layout, number: int) -> bytes:
    return (
        binary_form(text, layout.types[number]) if layout.binary and layout.binary[number] else text.encode()
    )


class RelayedBatch:
    """`bounds`, if already known, are where each row begins and the last ends."""

    __slots__ = ("_bounds", "_data", "layout", "nbytes", "rows")

    def __init__(self, data: bytes, rows: int, layout: Layout, bounds: cells.Positions | None = None) -> None:
        self._data = data
        self._bounds = bounds
        self.rows = rows
        self.nbytes = len(data)
        self.layout = layout

    def map_columns(self, functions: Sequence[tuple[int, ColumnFunction]], layout: Layout) -> RelayedBatch:
        data = self._data
        if self.rows <= FEW_ROWS:
            for number, function in functions:
                data = _map_few(data, number, function, layout)
            return RelayedBatch(data, self.rows, layout)
        bounds = self._row_bounds()
        for number, function in functions:
            starts, lengths = next(islice(cells.columns_of(data, bounds), number, None))
            mapped = function.many(cells.cut(data, starts, lengths))
            data, bounds = cells.splice(data, bounds, starts, lengths, as_cells(mapped, layout, number))
        return RelayedBatch(data, self.rows, layout, bounds)

    def split(self, count: int) -> tuple[RelayedBatch, list[list[str | None]]]:
        data, layout = self._data, self.layout.without_last(count)
        kept = len(layout.types)
        if self.rows <= FEW_ROWS:
            data, texts = _split_few(data, kept, count)
            return RelayedBatch(data, self.rows, layout), texts
        bounds = self._row_bounds()
        last = list(islice(cells.columns_of(data, bounds), kept, kept + count))
        texts = [cells.cut(data, *column).to_pylist() for column in last]
        data, bounds = cells.shorten(data, bounds, last[0][0] - 4, kept)
        return RelayedBatch(data, self.rows, layout, bounds), texts

    def slice(self, start: int, stop: int) -> RelayedBatch:
        bounds = self._row_bounds()[min(start, self.rows) : stop + 1]
        return RelayedBatch(
            self._data[bounds[0] : bounds[-1]], len(bounds) - 1, self.layout, bounds - bounds[0]
        )

    def data_rows(self) -> bytes:
        return self._data

    def texts(self) -> list[pa.StringArray]:
        data, count = self._data, len(self.layout.types)
        if self.rows * 8 <= FEW_ROWS:
            return [pa.array(column, pa.string()) for column in _split_few(data, 0, count)[1]]
        return [
            cells.cut(data, *column) for column in islice(cells.columns_of(data, self._row_bounds()), count)
        ]

    def to_arrow(self) -> list[pa.Array]:
        return list(map(as_arrow, self.texts(), self.layout.types))

    def _row_bounds(self) -> cells.Positions:
        if self._bounds is None:
            bounds = [0]
            for _ in range(self.rows):
                bounds.append(bounds[-1] + 1 + _int32(self._data, bounds[-1] + 1)[0])
            self._bounds = np.array(bounds)
        return self._bounds


def _split_few(data: bytes, kept: int, count: int) -> tuple[bytes, list[list[str | None]]]:
    parts: list[bytes] = []
    texts: list[list[str | None]] = [[] for _ in range(count)]
    at, size = 0, len(data)
    while at < size:
        at = first = at + cells.ROW_HEAD
        for _ in range(kept):
            length = _int32(data, at)[0]
            at += 4 + length if length > 0 else 4
        parts += _pack_head(cells.ROW, at - first + 6, kept), data[first:at]
        for column in texts:
            length = _int32(data, at)[0]
            column.append(data[at + 4 : at + 4 + length].decode() if length >= 0 else None)
            at += 4 + length if length > 0 else 4
    return b"".join(parts), texts


def _map_few(data: bytes, number: int, function: ColumnFunction, layout: Layout) -> bytes:
    parts: list[bytes] = []
    row, size = 0, len(data)
    while row < size:
        length = _int32(data, row + 1)[0]
        at, end = row + cells.ROW_HEAD, row + 1 + length
        old = _int32(data, at)[0]
        for _ in range(number):
            at += 4 + old if old > 0 else 4
            old = _int32(data, at)[0]
        if old < 0:
            parts.append(data[row:end])
        else:
            after = at + 4 + old
            cell = _cell(function.one(data[at + 4 : after].decode()), layout, number)
            head = HEADER.pack(cells.ROW, length + len(cell) - old)
            parts += head, data[row + 5 : at], _pack_int32(len(cell)), cell, data[after:end]
        row = end
    return b"".join(parts)
