"""A query as the worker gets it, and its answer. The worker runs the clear SQL and adds up the rest.

A cell is the rows of one group that agree on every clear expression that multiplies an encrypted one.
"""

from collections.abc import Iterable, Mapping
from typing import Final

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.encrypted.engine import ROWS, select
from louver.encrypted.profiles import Cipher
from louver.encrypted.tables import RESERVED, Column, Layout, pack
from louver.encrypted.totals import LEFT_OUT, Cells, Sheet, Term, add_up

GROUP: Final = f"{RESERVED}group"
_ROW: Final = f"{RESERVED}row"


class Query(msgspec.Struct):
    """All its SQL is over clear columns. `layout` is the one that it was planned for."""

    layout: Layout
    condition: str
    keys: list[str]
    aggregates: list[str]
    factors: list[str]
    terms: list[Term]


class Answer(msgspec.Struct):
    """`groups` has the keys and then the clear aggregates. `cells` has a group, its factors and its size."""

    groups: bytes
    cells: bytes
    sheets: list[Sheet]


def answer(
    cipher: Cipher,
    user: str,
    query: Query,
    clear: pa.Table,
    sizes: list[int],
    segments: Iterable[Mapping[str, Column]],
) -> Answer:
    """Each segment has its number of rows, and the encrypted columns that are needed."""
    numbered = pa.table([*clear.columns, np.arange(sum(sizes))], [*clear.column_names, _ROW])
    groups, of_rows = _grouped(user, numbered, query.condition, query.keys, query.aggregates)
    keys = [f'"{GROUP}"', *query.factors]
    cells, of_rows = _grouped(
        user, numbered.append_column(GROUP, [of_rows]), f'"{GROUP}" >= 0', keys, ["count(*)"]
    )
    placed = zip(np.split(of_rows, np.cumsum(sizes[:-1], dtype=int)), segments, strict=True)
    return Answer(pack(groups), pack(cells), add_up(cipher, placed, query.terms, len(cells)))


def _grouped(
    user: str, rows: pa.Table, condition: str, keys: list[str], aggregates: list[str]
) -> tuple[pa.Table, Cells]:
    """The groups, in the order of their keys and with a last column to keep their number, and each row's."""
    items = ", ".join(
        f'{sql} AS "{RESERVED}{at}"' for at, sql in enumerate([*keys, *aggregates, f'list("{_ROW}")'])
    )
    positions = ", ".join(str(at + 1) for at in range(len(keys)))
    grouping = f"GROUP BY {positions} ORDER BY {positions}" if keys else ""
    groups = select(f'SELECT {items} FROM "{ROWS}" WHERE {condition} {grouping}', rows, user)
    members, of_rows = groups.columns[-1].combine_chunks(), np.full(len(rows), LEFT_OUT, np.int32)
    of_rows[np.asarray(pc.list_flatten(members))] = np.asarray(pc.list_parent_indices(members))
    return groups.set_column(groups.num_columns - 1, GROUP, [np.arange(len(groups))]), of_rows
