"""Local CSV files as rows of numbers, in which a label is its position and a missing number is NaN."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from louver.assessment.chance import seeded
from louver.errors import BAD_VALUE, NO_COLUMN, TOO_BIG, Refusal
from louver.files.tables import open_csv
from louver.inference.classifiers.tensors import Array
from louver.names import meant
from louver.training.encoding import Category, Number
from louver.training.files import read_columns

Column = Number | Category

FEWEST_ROWS: Final = 20
MOST_CLASSES: Final = 1000

_LABELS_EMBEDDED: Final = 64
_NEARLY_ALL: Final = 0.95
_FARTHEST: Final = 8.0


class Table(NamedTuple):
    """`files` tells which file each row is from, and `numbers` its place among the rows of all files."""

    columns: Sequence[Column]
    rows: Array
    files: Array
    numbers: Array

    def take(self, which: Array) -> "Table":
        return Table(self.columns, self.rows[which], self.files[which], self.numbers[which])

    def sample(self, most: int) -> "Table":
        """At most so many of each file's rows, in random order."""
        order = seeded("sample").permutation(len(self.rows))
        return self.take(order[pd.Series(order).groupby(self.files[order]).cumcount().to_numpy() < most])

    def need_rows(self, paths: Sequence[Path]) -> None:
        for path, count in zip(paths, np.bincount(self.files, minlength=len(paths)), strict=True):
            if count < FEWEST_ROWS:
                message = f"{path.name} has {count} rows that can be used, and {FEWEST_ROWS} are needed"
                raise Refusal(BAD_VALUE, message)


def number(name: str, moment: bool = False) -> Number:
    return Number(name, -np.inf, np.inf, 0, 1, moment=moment)


def columns_of(path: Path) -> list[Column]:
    """Each column of a file, as the kind that all its values are."""
    with open_csv(path) as file:
        # A column with no name is a data frame's index.
        named = {name: sql for name, sql in file.columns().items() if name in file.rows.names}
        types = file.database.sql(f"SELECT {', '.join(named.values())} FROM cells").types
        numeric = (
            f"avg((TRY_CAST({sql}::TEXT AS DOUBLE) IS NOT NULL)::INT) FILTER ({sql} IS NOT NULL)"
            for sql in named.values()
        )
        [shares] = file.database.sql(f"SELECT {', '.join(numeric)} FROM cells").fetchall()
    return list(map(_column, named, map(str, types), shares))


def _column(name: str, type: str, numeric: float | None) -> Column:
    """A column's kind. Numbers with a stray word still count as numbers, so that an error names its line."""
    if type in ("VARCHAR", "TIME") and not _NEARLY_ALL <= (numeric or 0) < 1:
        return Category(name, ())
    if type == "BOOLEAN":
        return Category(name, ("false", "true"), "boolean")
    return number(name, moment=type.startswith(("DATE", "TIMESTAMP")))


def place_of(name: str, columns: Sequence[Column]) -> int | None:
    return meant(name, {column.name: at for at, column in enumerate(columns)})


def named(name: str, columns: Sequence[Column], whose: str) -> Column:
    if (place := place_of(name, columns)) is None:
        hint = f"It has: {', '.join(column.name for column in columns[:40])}."
        raise Refusal(NO_COLUMN, f"{whose} lacks column {name}", hint)
    return columns[place]


def read_table(paths: Sequence[Path], columns: Sequence[Column]) -> Table:
    """The rows of all files. A category with no labels takes those of the files. Any other label is -1."""
    frames = [read_columns(path, columns) for path in paths]
    frame = pd.concat(frames, ignore_index=True)
    columns = [
        replace(column, labels=tuple(sorted(set(frame[column.name].fillna("").astype(str)))))
        if isinstance(column, Category) and not column.labels
        else column
        for column in columns
    ]
    cells = [c.positions(frame[c.name]) if isinstance(c, Category) else frame[c.name] for c in columns]
    rows = np.array(cells, np.float64).reshape(len(columns), len(frame)).T
    counts = [len(one) for one in frames]
    files = np.repeat(np.arange(len(paths)), counts)
    table = Table(columns, np.where(np.isfinite(rows), rows, np.nan), files, np.arange(len(rows)))
    table.need_rows(paths)
    return table


def split_target(table: Table) -> tuple[Table, Array, list[str]]:
    """The table without its last column, that column's classes by row (-1 if missing), and their names."""
    target, cells = table.columns[-1], table.rows[:, -1]
    known = ~np.isnan(cells)
    if isinstance(target, Category):
        # With a space before it, a label is matched loosely, so ">50K." is the class ">50K".
        cells = np.append(target.positions([f" {label}" for label in target.labels]), -1)[
            cells.astype(np.int64)
        ]
        known = (cells >= 0) & (cells != target.positions([""])[0])
    found = np.unique(cells[known])
    if len(found) < 2:
        raise Refusal(BAD_VALUE, f"column {target.name} has one class only, or none; two are needed")
    if len(found) > MOST_CLASSES:
        raise Refusal(TOO_BIG, f"column {target.name} has more than {MOST_CLASSES:,} classes")
    features = table._replace(columns=table.columns[:-1], rows=table.rows[:, :-1])
    return features, np.where(known, np.searchsorted(found, cells), -1), [text_of(target, v) for v in found]


def text_of(column: Column, cell: float) -> str:
    if isinstance(column, Category):
        return column.labels[int(cell)] if cell >= 0 else "(another label)"
    if np.isnan(cell):
        return ""
    return str(np.datetime64(int(cell), "D")) if column.moment else f"{cell:.15g}"


def values_of(column: Column, cells: Array) -> Array:
    """Numbers as they are, and labels as text."""
    return cells if isinstance(column, Number) else column.labels_at(cells)


def spreads_of(rows: Array) -> Array:
    return np.nan_to_num(pd.DataFrame(rows).std(ddof=0).to_numpy())


class Embedding:
    """Rows as points: numbers in standard deviations of `table`, and an axis for each common label."""

    def __init__(self, table: Table, without: Collection[int] = ()) -> None:
        used = [(at, column) for at, column in enumerate(table.columns) if at not in without]
        self._numeric = [at for at, column in used if isinstance(column, Number)]
        numbers = table.rows[:, self._numeric]
        self._centres, spreads = np.nan_to_num(pd.DataFrame(numbers).mean().to_numpy()), spreads_of(numbers)
        self._spreads = np.where(spreads > 0, spreads, 1)
        self._labels = {
            at: pd.Series(table.rows[:, at]).value_counts().index.to_numpy()[:_LABELS_EMBEDDED]
            for at, column in used
            if isinstance(column, Category)
        }

    def __call__(self, rows: Array) -> Array:
        scaled = np.nan_to_num((rows[:, self._numeric] - self._centres) / self._spreads)
        labels = [rows[:, [at]] == common for at, common in self._labels.items()]
        return np.hstack([scaled.clip(-_FARTHEST, _FARTHEST), *labels])
