"""Rows as Arrow columns, which are converted only when, and only to the form that, they are asked for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Final

import pyarrow as pa

from louver_connectors.batches.cells import rows_of
from louver_connectors.store import ColumnFunction, Layout
from louver_connectors.values.arrow import each
from louver_connectors.values.columns import as_arrow, as_binaries, as_texts

# Up to this many rows, plain Python is quicker than setting up Arrow's and numpy's kernels.
FEW_ROWS: Final = 40


def as_cells(column: pa.Array, layout: Layout, number: int) -> pa.BinaryArray:
    """What goes on the wire for that column of the layout."""
    if layout.binary and layout.binary[number]:
        return as_binaries(column, layout.types[number])
    return as_texts(column, layout.types[number], layout.timezone).view(pa.binary())


class ArrowBatch:
    """A column is any Arrow array that converts to its type, or strings in PostgreSQL's text form.

    `rows` is needed only where there are no columns.
    """

    def __init__(self, columns: Sequence[pa.Array], layout: Layout, rows: int | None = None) -> None:
        if len(columns) != len(layout.types):
            raise ValueError(f"{len(columns)} columns were given for {len(layout.types)} types")
        self._columns = columns
        self.layout = layout
        self.rows = len(columns[0]) if rows is None else rows

    @cached_property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns)

    def map_columns(self, functions: Sequence[tuple[int, ColumnFunction]], layout: Layout) -> ArrowBatch:
        columns = list(self._columns)
        for number, function in functions:
            texts = as_texts(columns[number], self.layout.types[number], self.layout.timezone)
            few = self.rows <= FEW_ROWS
            columns[number] = (
                pa.array(each(function.one, texts), pa.string()) if few else function.many(texts)
            )
        return ArrowBatch(columns, layout, self.rows)

    def split(self, count: int) -> tuple[ArrowBatch, list[list[str | None]]]:
        last = zip(self._columns[-count:], self.layout.types[-count:], strict=True)
        texts = [as_texts(column, type, self.layout.timezone).to_pylist() for column, type in last]
        return ArrowBatch(self._columns[:-count], self.layout.without_last(count), self.rows), texts

    def slice(self, start: int, stop: int) -> ArrowBatch:
        rows = len(range(self.rows)[start:stop])
        return ArrowBatch([column[start:stop] for column in self._columns], self.layout, rows)

    def data_rows(self) -> bytes:
        cells = [as_cells(column, self.layout, number) for number, column in enumerate(self._columns)]
        return rows_of(cells, self.rows) if self.rows else b""

    def texts(self) -> list[pa.StringArray]:
        pairs = zip(self._columns, self.layout.types, strict=True)
        return [as_texts(column, type, self.layout.timezone) for column, type in pairs]

    def to_arrow(self) -> list[pa.Array]:
        return list(map(as_arrow, self._columns, self.layout.types))
