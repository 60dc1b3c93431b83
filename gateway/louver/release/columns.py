"""A table in memory: each column as its distinct values, in order, and a number for each row."""

import secrets
from collections.abc import Sequence
from decimal import Decimal
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.release import Floats, Integers
from louver_connectors.types import NUMBERS, SqlType
from louver_connectors.values.columns import as_arrow

_ORDERED: Final = NUMBERS | {"date", "time", "timestamp", "timestamptz"}


class Column(NamedTuple):
    """`codes` are positions in `texts`, which are in PostgreSQL's text form, with NULL last.

    For numbers and times, `numbers` places the first of `texts` on a line; NaN and NULL have no place.
    """

    name: str
    type: SqlType
    codes: Integers
    texts: pa.StringArray
    numbers: Floats

    @property
    def ordered(self) -> bool:
        return self.type.name in _ORDERED

    @property
    def known(self) -> int:
        """How many of its values are not NULL."""
        return len(self.texts) - int(self.texts.null_count)

    def only(self, rows: Integers) -> "Column":
        """Those rows, and only the values that they have."""
        codes = self.codes[rows]
        used = np.flatnonzero(present := np.bincount(codes, minlength=len(self.texts)) > 0)
        numbers = self.numbers[used[used < len(self.numbers)]]
        return Column(self.name, self.type, (np.cumsum(present) - 1)[codes], self.texts.take(used), numbers)


def column_of(name: str, type: SqlType, parts: Sequence[pa.Array]) -> Column:
    """A column from batches of text, each of which may be dictionary-encoded already."""
    chunks = [part.dictionary_encode() for part in parts or [pa.array([], pa.string())]]
    whole = pa.chunked_array(chunks).unify_dictionaries().combine_chunks()
    texts, numbers = whole.dictionary, np.zeros(0)
    if type.name in _ORDERED:
        order, ranks, numbers = _on_a_line(texts, type)
    else:
        order = pc.sort_indices(texts).to_numpy().astype(np.int64)
        ranks = np.argsort(order)
    codes = np.append(ranks, len(order))[whole.indices.fill_null(-1).to_numpy()]
    texts = pa.concat_arrays([texts.take(order), pa.nulls(min(whole.null_count, 1), pa.string())])
    return Column(name, type, codes, texts, numbers)


def _on_a_line(texts: pa.StringArray, type: SqlType) -> tuple[Integers, Integers, Floats]:
    """Sorts distinct texts by value, where 1.0 and 1.00 are one value.

    It gives the position of one text for each value, the rank of each text, and the values as floats.
    """
    if type.name in NUMBERS:
        numbers = exact = texts.cast(pa.float64()).to_numpy()
    else:
        exact = as_arrow(texts, type).view(pa.int32() if type.name == "date" else pa.int64()).to_numpy()
        endless = pc.ends_with(texts, "infinity").to_numpy(zero_copy_only=False)
        numbers = np.where(endless, np.copysign(np.inf, exact), exact)
    _, order, ranks = np.unique(exact, return_index=True, return_inverse=True)
    if len(order) < len(texts) and type.name in NUMBERS:
        # A float cannot tell all integers and decimals apart.
        keys = [(text == "NaN", Decimal(0 if text == "NaN" else text)) for text in texts.to_pylist()]
        places = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        _, order, ranks = np.unique([places[key] for key in keys], return_index=True, return_inverse=True)
    return order, ranks, numbers[order][~np.isnan(numbers[order])]


def classes_of(codes: Sequence[Integers], rows: int) -> Integers:
    """Each row's class, numbered from 0. Rows share a class if they agree in all of `codes`."""
    classes, count = np.zeros(rows, np.int64), 1
    for own in codes:
        width = int(own.max(initial=0)) + 1
        if count * width >= 2**63:
            classes, count = renumbered(classes), rows
        classes, count = classes * width + own, count * width
    return renumbered(classes)


def renumbered(keys: np.ndarray) -> Integers:
    return np.unique(keys, return_inverse=True)[1]


def shuffled(count: int) -> Integers:
    """A permutation from the operating system's randomness, so that no part of it predicts the rest."""
    return np.argsort(np.frombuffer(secrets.token_bytes(8 * count), np.uint64))
