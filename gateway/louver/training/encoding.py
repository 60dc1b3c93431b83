"""Turns a table's columns into a model's inputs. An encoding is public: it was paid for, or is the policy's.

Every row is encoded by itself, to numbers no larger than `LARGEST`.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Final, Literal
from unicodedata import normalize

import numpy as np
import pandas as pd
from msgspec import Meta, Struct
from numpy.typing import NDArray

from louver.errors import BAD_VALUE, NO_COLUMN, Refusal
from louver.noise.curator import Floats
from louver.noise.mechanisms import Integers
from louver.statistics.examples.features import numbers_of

LARGEST: Final = 32.0
MAX_WIDTH: Final = 1024

Columns = Mapping[str, Any] | pd.DataFrame

_MISSING: Final = ("", "na", "n/a", "#n/a", "null", "none", "\\n", "?", "-", "nan")
_ENDLESS: Final = ("inf", "-inf", "infinity", "-infinity")
_STRAIGHT: Final = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
_TRUTHS: Final = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), "false"),
}


class Misfit(Refusal):
    """A value that its column cannot hold. `row` counts from 0."""

    def __init__(self, column: str, row: int, wanted: str) -> None:
        self.row, self.cause = row, f"column {column} does not hold {wanted}"
        super().__init__(BAD_VALUE, f"row {row + 1}: {self.cause}")


class Number(Struct, frozen=True, tag="number", forbid_unknown_fields=True):
    """One input: (value - centre) / scale, of the value held between `low` and `high`, or 0 if it is missing.

    With `flags_missing`, a second input is 1 where it is. A `moment` is a number of days since 1970.
    """

    name: str
    low: float
    high: float
    centre: float
    scale: Annotated[float, Meta(gt=0)]
    flags_missing: bool = False
    moment: bool = False

    @property
    def width(self) -> int:
        return 1 + self.flags_missing

    def inputs(self, values: Any) -> Iterator[Floats]:
        numbers = self.read(values)
        known = np.isfinite(numbers)
        scaled = (np.clip(numbers, self.low, self.high) - self.centre) / self.scale
        yield np.where(known, np.clip(scaled, -LARGEST, LARGEST), 0)
        if self.flags_missing:
            yield (~known).astype(np.float64)

    def read(self, values: Any) -> Floats:
        column = pd.Series(values, copy=False)
        if column.dtype.kind in "fiub":
            return column.to_numpy(np.float64, na_value=np.nan)
        texts = column.astype("str").fillna("").str.strip()
        numbers = numbers_of(texts.tolist(), "moment" if self.moment else "number")
        if len(wrong := np.flatnonzero(np.isnan(numbers) & ~texts.str.lower().isin(_MISSING + _ENDLESS))):
            raise Misfit(self.name, int(wrong[0]), "a date like 2024-01-31" if self.moment else "a number")
        return numbers


class Category(Struct, frozen=True, tag="category", forbid_unknown_fields=True):
    """An input for each label, which is 1 where the value is that label. The empty label is a missing value.

    A value that is no label as it stands may be one as a number or a truth, or but for case, spaces
    around it, a full stop and the shape of quotes and dashes.
    """

    name: str
    labels: tuple[str, ...]
    holds: Literal["text", "number", "boolean"] = "text"

    @property
    def width(self) -> int:
        return len(self.labels)

    def inputs(self, values: Any) -> Iterator[Floats]:
        positions = self.positions(values)
        return ((positions == position).astype(np.float64) for position in range(self.width))

    def positions(self, values: Any) -> Integers:
        """The position of each value among the labels, or -1."""
        exact = {label: position for position, label in enumerate(self.labels)}
        loose = {self._loosely(label): position for label, position in reversed(exact.items())}
        codes, distinct = pd.factorize(pd.Series(values, copy=False))
        # A column of whole numbers with a gap in it has become one of floats.
        texts = [str(value).removesuffix(".0" * isinstance(value, float)) for value in distinct]
        found = [exact.get(text, loose.get(self._loosely(text), -1)) for text in (*texts, "")]
        return np.array(found, np.int64)[codes]

    def labels_at(self, positions: NDArray[Any]) -> NDArray[np.object_]:
        """The reverse of `positions`. For -1 it gives a text that is no label."""
        return np.array([*self.labels, "\0"], object)[positions.astype(np.int64)]

    def _loosely(self, text: str) -> str | float:
        text = normalize("NFKC", text).translate(_STRAIGHT).strip().removesuffix(".").casefold()
        if self.holds == "text":
            return text
        if text in _MISSING:
            return ""
        if self.holds == "boolean":
            return _TRUTHS.get(text, text)
        try:
            return float(text)
        except ValueError:
            return text


class Encoding(Struct, frozen=True, forbid_unknown_fields=True):
    columns: Annotated[tuple[Number | Category, ...], Meta(min_length=1)]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def steps(self) -> Floats:
        """How far each input moves when its column's number grows by 1; 0 for labels and flags."""
        steps = np.zeros(self.width)
        starts = np.cumsum([0, *(column.width for column in self.columns)])
        for start, column in zip(starts, self.columns, strict=False):
            if isinstance(column, Number):
                steps[start] = 1 / column.scale
        return steps

    def inputs(self, table: Columns) -> Iterator[Floats]:
        """The inputs one after another, each for all rows."""
        if missing := [name for name in self.names if name not in table]:
            message = f"the model needs column{'s' * (len(missing) > 1)} {', '.join(missing)}"
            raise Refusal(NO_COLUMN, message)
        for column in self.columns:
            yield from column.inputs(table[column.name])

    def encode(self, table: Columns) -> Floats:
        """A row of inputs for each row of `table`, whose other columns are ignored."""
        inputs = list(self.inputs(table))
        return np.array(inputs).reshape(self.width, len(table[self.columns[0].name])).T
