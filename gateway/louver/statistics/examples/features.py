"""A column as a job on people's rows meets it: what is public about it, and its values as arrays."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from louver.noise.curator import Floats
from louver.noise.mechanisms import Integers
from louver_connectors.types import SqlType

Flags = NDArray[np.bool_]
Kind = Literal["number", "moment", "label"]

# As in statistics, a larger number counts as missing.
_LARGEST: Final = 1e30
_NUMBER: Final = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"


class Feature(Struct, frozen=True):
    """All of this comes from the policy and the catalog. A moment is a number of days since 1970, in UTC.

    Labels and `values` are in PostgreSQL's text form, but for `true` and `false`.
    `usual` is false for what says nothing of other people: a key,
    a column that tells whose a row is, or one that its mask makes constant or random.
    """

    name: str
    type: SqlType
    kind: Kind
    values: tuple[str, ...] | None
    between: tuple[float, float] | None
    usual: bool


class Examples(NamedTuple):
    """People's rows, in no set order. Nothing of them, not even their number, may be shown without noise.

    `people` numbers each row's person from 0. A missing number is NaN, and a missing label is null.
    """

    people: Integers
    numbers: Mapping[str, Floats]
    labels: dict[str, pa.DictionaryArray]

    def one_each(self, usable: Flags | None = None) -> Integers:
        """The position of one `usable` row of each person, drawn at random, so that each counts once."""
        rows = np.arange(len(self.people)) if usable is None else np.flatnonzero(usable)
        order = np.random.default_rng().permutation(rows)
        chosen = np.full(self.people.max(initial=-1) + 1, -1, np.int64)
        chosen[self.people[order]] = order
        return np.sort(chosen[chosen >= 0])


def numbers_of(texts: Sequence[str] | pa.ChunkedArray, kind: Kind) -> Floats:
    """Numbers or ISO 8601 moments, with NaN for whatever is neither. No text makes it fail."""
    import pandas as pd

    column = pd.Series(texts.to_pandas() if isinstance(texts, pa.ChunkedArray) else texts, dtype="str")
    if kind == "moment":
        # pandas reads "now" too, and would choose one unit for all from the finest.
        column = column.where(column.str.match(r"\d{4}-\d\d-\d\d")).str.replace(
            r"(\.\d{6})\d+", r"\1", regex=True
        )
        moments = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601").dt.as_unit("us")
        values = (moments - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    else:
        # `to_numeric` would round each text in a way that depends on the others.
        values = column.where(column.str.fullmatch(_NUMBER)).astype("float64")
    numbers = np.asarray(values, np.float64)
    return np.where(np.abs(numbers) <= _LARGEST, numbers, np.nan)
