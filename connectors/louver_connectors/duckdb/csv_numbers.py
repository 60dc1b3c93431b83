"""Turns a large, regular CSV file of numbers into Parquet, a block at a time, with no Python for a cell.

It gives the same table as `csv_rows` and `csv_types` would. It declines any file that is faulty or in
doubt, and leaves it to them, so that only they decide what odd cells mean and word the errors.
"""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from io import TextIOWrapper
from itertools import islice, product
from pathlib import Path
from typing import BinaryIO, Final, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from louver_connectors.duckdb.csv_rows import CsvRows, Unreadable
from louver_connectors.duckdb.csv_types import (
    DOUBLE_DIGITS,
    MISSING,
    WHOLE_DIGITS,
    has_decimal_commas,
    number_type,
    trimmed,
    typed_columns,
    unnamed,
)

Result = TypeVar("Result")
Counts = NDArray[np.int32]

_BLOCK: Final = 8 * 2**20
_SAMPLE_ROWS: Final = 200
_THREADS: Final = min(os.cpu_count() or 1, 4)
_NULLS: Final = ["", *(spell(word) for word, spell in product(MISSING, (str.lower, str.upper, str.title)))]
# An exponent with no sign needs a point before it, as 12E3 may be a code.
_PLAIN: Final = r"-?(?:0|[1-9]\d*)(?:\.\d+(?:[eE][-+]?\d\d?)?|[eE][-+]\d\d?)?"
_NUMBER: Final = "|".join([_PLAIN, *map(re.escape, sorted(set(_NULLS)))])


class _Irregular(Exception):
    pass


def converted(connection: DuckDBPyConnection, path: Path, target: Path) -> bool:
    """Whether the file was written to `target`."""
    declined = suppress(_Irregular, Unreadable, UnicodeDecodeError, pa.ArrowInvalid, duckdb.Error)
    # With a connection of its own, a faulty cell cannot spoil the caller's transaction.
    with declined, path.open("rb") as file, connection.cursor() as own:
        _Conversion(file).write(own, target)
        return True
    return False


class _Conversion:
    """The columns whose first rows are plain numbers are typed here, and the others by `csv_types`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        table = CsvRows(text := TextIOWrapper(file, encoding="utf-8-sig"))
        sample = list(islice(table, _SAMPLE_ROWS))
        text.detach()
        self._names = [name or unnamed(at, table.names) for at, name in enumerate(table.names)]
        self._separator = table.separator
        if not sample or table.separator not in ",\t|":
            raise _Irregular
        self._skipped, first = sample[0][0] - 1, sample[0][1]
        columns = [set(cells).difference(_NULLS) for cells in zip(*(row for _, row in sample), strict=True)]
        # A column with no name is left out if it has no value either, which only the whole file can show.
        if not all(name or "".join(cells).strip() for name, cells in zip(table.names, columns, strict=True)):
            raise _Irregular
        plain = [bool(cells) and all(re.fullmatch(_NUMBER, c, re.ASCII) for c in cells) for cells in columns]
        self._numbers = [name for name, number in zip(self._names, plain, strict=True) if number]
        self._others = [name for name, number in zip(self._names, plain, strict=True) if not number]
        # With a number in it, the first row is no second header.
        if not any(number and cell not in _NULLS for number, cell in zip(plain, first, strict=True)):
            raise _Irregular
        mark = re.escape(table.separator)
        other = rf'[^"{mark}\r\n\x00]*|"(?:[^"\r\n\x00]|"")*"'
        row = mark.join(f"(?:{_NUMBER if number else other})" for number in plain)
        self._rows = rf"\A(?:{row}(?:\r?\n)+)*\z"

    def write(self, connection: DuckDBPyConnection, target: Path) -> None:
        before = os.fstat(self._file.fileno())
        surveys = list(_in_order(self._survey, self._blocks()))
        digits = np.max([digits for digits, _ in surveys], axis=0)
        others = self._typed(connection, pa.concat_tables([texts for _, texts in surveys]))
        del surveys
        types = {name: _arrow_type(*most) for name, most in zip(self._numbers, digits.tolist(), strict=True)}
        schema = pa.schema([(name, types.get(name) or others[name].type) for name in self._names])
        # Arrow reads 1e+05 only as a double, which holds any whole number of 15 digits.
        short = [name for name, whole in zip(self._numbers, digits[:, 0], strict=True) if whole <= 15]
        types |= {name: pa.float64() for name in short if types[name] == pa.int64()}
        options = {"compression": "none", "use_dictionary": self._others, "store_decimal_as_integer": True}
        with pq.ParquetWriter(target, schema, **options) as writer:
            start = 0
            for numbers in _in_order(lambda block: self._parsed(block, types), self._blocks()):
                texts, start = others.slice(start, len(numbers)), start + len(numbers)
                columns = [(numbers if name in types else texts)[name] for name in self._names]
                writer.write_table(pa.table(columns, schema=schema))
        # The file was read twice, and both must have seen the same.
        after = os.fstat(self._file.fileno())
        if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise _Irregular

    def _blocks(self) -> Iterator[bytes]:
        """Whole lines, from the first row on."""
        self._file.seek(0)
        if any(b"\r" in line.removesuffix(b"\r\n") for line in islice(self._file, self._skipped)):
            raise _Irregular
        while block := self._file.read(_BLOCK) + self._file.readline():
            if block.strip(b"\r\n"):
                yield block.lstrip(b"\r\n") + b"\n" * (not block.endswith(b"\n"))

    def _parsed(self, block: bytes, types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self._names),
            pyarrow.csv.ParseOptions(delimiter=self._separator),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=_NULLS),
        )

    def _survey(self, block: bytes) -> tuple[list[tuple[int, int, int]], pa.Table]:
        """The digits of each column of numbers, and the text of the other columns."""
        # Arrow would drop a byte-order mark from each block.
        if block.startswith(b"\xef\xbb\xbf") or not pc.match_substring_regex(block, self._rows).as_py():
            raise _Irregular
        types = dict.fromkeys(self._names, pa.string()) | dict.fromkeys(self._numbers, pa.binary())
        table = self._parsed(block, types)
        columns = [table[name].combine_chunks() for name in self._numbers]
        # A row with no number may be an empty one, which is no row.
        bare = np.ones(len(table), bool)
        digits = [_digits(column, bare) for column in columns]
        texts = table.select(self._others)
        rows = zip(*(column.filter(bare).to_pylist() for column in texts.columns), strict=True)
        if bare.any() and not (self._others and all("".join(row).strip() for row in rows)):
            raise _Irregular
        return digits, texts

    def _typed(self, connection: DuckDBPyConnection, texts: pa.Table) -> pa.Table:
        if not self._others:
            return texts
        names = [f"c{at}" for at in range(len(self._others))]
        texts = texts.rename_columns(names).append_column("line", pa.array(np.arange(1, len(texts) + 1)))
        connection.register("texts", texts)
        cells = ", ".join(f"{trimmed(name)} AS {name}" for name in names)
        connection.execute(f"CREATE TEMP TABLE cells AS SELECT line, {cells} FROM texts")
        typed = typed_columns(connection, self._others, self._separator)
        # They would cast doubt on the points in the other columns, which could then mark thousands.
        if any(map(has_decimal_commas, typed.values())):
            raise _Irregular
        rows = connection.sql(f"SELECT {', '.join(typed.values())} FROM cells ORDER BY line")
        return rows.to_arrow_table().rename_columns(self._others)


def _digits(column: pa.BinaryArray, bare: NDArray[np.bool_]) -> tuple[int, int, int]:
    """The arguments of `number_type` for this column. Clears `bare` in the rows that have a number."""
    _, offsets, data = column.buffers()
    ends, text = np.frombuffer(offsets, np.int32, len(column) + 1), np.frombuffer(data or b" ", np.uint8)
    starts, ends = ends[:-1], ends[1:]
    # A number ends in a digit, and no word for a missing one does.
    present = (ends > starts) & (text[ends - 1] - ord("0") < 10)
    bare &= ~present
    points = pc.find_substring(column, ".").to_numpy()[present]
    starts, ends = starts[present], ends[present]
    tails, exponents = _exponents(text, starts, ends)
    lengths, raised = ends - starts - tails, tails > 0
    wholes = np.where(points < 0, lengths, points) - (text[starts] == ord("-"))
    if (wholes[points < 0] > WHOLE_DIGITS).any():
        raise _Irregular
    fractions = np.where(points < 0, 0, lengths - points - 1) - exponents
    long = np.flatnonzero(present)[~raised & (wholes + fractions > DOUBLE_DIGITS)]
    kept = pc.ascii_ltrim(column.take(long).view(pa.string()), "-0.")
    significant = pc.binary_length(kept).to_numpy() - (pc.find_substring(kept, ".").to_numpy() >= 0)
    whole = (wholes + exponents.clip(0)).max(initial=0)
    return whole, fractions.max(initial=0), significant.max(initial=0)


def _exponents(text: NDArray[np.uint8], starts: Counts, ends: Counts) -> tuple[Counts, Counts]:
    """For each number, the length of its exponent with the e, and its value. Both are 0 if it has none."""
    tails, exponents = np.zeros((2, len(ends)), np.int32)
    for length in (2, 3, 4):
        tails[(ends - starts > length) & (text.take(ends - length, mode="clip") | 32 == ord("e"))] = length
    raised = np.flatnonzero(tails)
    tens, units = (text[ends[raised] - back] - ord("0") for back in (2, 1))
    signs = np.where(text[ends[raised] - tails[raised] + 1] == ord("-"), -1, 1)
    exponents[raised] = signs * (10 * np.where(tens < 10, tens, 0) + units)
    return tails, exponents


def _arrow_type(whole: int, scale: int, significant: int) -> pa.DataType:
    name = number_type(whole, scale, significant)
    if name.startswith("DECIMAL"):
        return pa.decimal128(*map(int, re.findall(r"\d+", name)))
    return pa.int64() if name == "BIGINT" else pa.float64()


def _in_order(work: Callable[[bytes], Result], blocks: Iterable[bytes]) -> Iterator[Result]:
    """On several threads, with few blocks in memory."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[Result]] = deque()
        for block in blocks:
            running.append(pool.submit(work, block))
            if len(running) > _THREADS:
                yield running.popleft().result()
        yield from (future.result() for future in running)
