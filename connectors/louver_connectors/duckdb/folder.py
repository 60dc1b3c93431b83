"""A folder of CSV and Parquet files as tables, each named after its file.

A CSV file is parsed once, whole, each time that it changes, so no query can fail on parsing and each sees
one version of it. A Parquet file is read in place. A file that is no table costs only its own name.
"""

import glob
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final
from unicodedata import normalize

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection
from msgspec.structs import replace

from louver_connectors.catalog import Catalog
from louver_connectors.duckdb.csv_rows import CsvRows, Unreadable, undecodable_line
from louver_connectors.duckdb.csv_types import trimmed, typed_columns
from louver_connectors.duckdb.tables import read_tables
from louver_connectors.quoting import identifier, literal

_SUFFIXES: Final = frozenset({".csv", ".tsv", ".parquet"})
_CELLS_AT_ONCE: Final = 200_000
# A CSV file of this size is worth trying as one of plain numbers, and one of that is then kept on disk.
_LARGE, _HUGE = 8 * 2**20, 128 * 2**20

Stamp = tuple[int, ...]


def stamp(path: Path) -> Stamp:
    """Differs once the file has been written, replaced or removed."""
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return ()


class Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamps: dict[str, dict[Path, Stamp]] = {}
        self._causes: dict[str, tuple[str, str]] = {}
        self._kinds: dict[str, str] = {}
        self._copies: dict[str, ExitStack] = {}
        self._catalog = Catalog((), version=duckdb.__version__)

    def catalog(self, connection: DuckDBPyConnection) -> Catalog:
        """Brings the tables up to date with the files."""
        stamps: dict[str, dict[Path, Stamp]] = defaultdict(dict)
        for path in sorted(self._path.iterdir()):
            # Editors and macOS leave hidden twins and lock files beside a file.
            if path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "~$")):
                stamps[_table_name(path).lower()][path] = stamp(path)
        changed = [key for key in {*stamps, *self._stamps} if stamps.get(key) != self._stamps.get(key)]
        for key in changed:
            self._update(connection, key, list(stamps.get(key, ())))
        if changed:
            tables = tuple(replace(table, kind="table") for table in read_tables(connection, "memory"))
            self._catalog = replace(
                self._catalog, tables=tables, unreadable=tuple(sorted(self._causes.values()))
            )
        self._stamps = stamps
        return self._catalog

    def _update(self, connection: DuckDBPyConnection, key: str, paths: list[Path]) -> None:
        self._causes.pop(key, None)
        with self._copies.pop(key, ExitStack()):
            self._swap(connection, key, paths)

    def _swap(self, connection: DuckDBPyConnection, key: str, paths: list[Path]) -> None:
        """One transaction does it, so that queries meanwhile read the old table."""
        drop = f"DROP {self._kinds.pop(key, 'TABLE')} IF EXISTS {identifier(key)}"
        if paths:
            name = _table_name(paths[0])
            try:
                connection.begin().execute(drop)
                kind = self._load_numbers(connection, name, paths) or _load(connection, name, paths)
                connection.commit()
            except Unreadable as cause:
                connection.rollback()
                self._causes[key] = name, f"{paths[0].name}: {cause}".replace(": line ", " line ", 1)
            else:
                self._kinds[key] = kind
                return
        connection.execute(drop)

    def _load_numbers(self, connection: DuckDBPyConnection, name: str, paths: list[Path]) -> str | None:
        """Loads a large CSV file through Parquet in the engine's spill folder, if it is regular enough."""
        path, *others = paths
        with reading(path):
            if others or path.suffix.lower() == ".parquet" or (size := path.stat().st_size) < _LARGE:
                return None
            from louver_connectors.duckdb.csv_numbers import converted

            [(spill,)] = connection.sql("SELECT current_setting('temp_directory')").fetchall()
            Path(spill).mkdir(mode=0o700, exist_ok=True)
            with ExitStack() as stack:
                copy = Path(stack.enter_context(TemporaryDirectory(dir=spill)), "rows.parquet")
                if not converted(connection, path, copy):
                    return None
                kind = "TABLE" if size < _HUGE else "VIEW"
                rows = f"read_parquet({literal(glob.escape(str(copy)))}, hive_partitioning = false)"
                connection.execute(f"CREATE {kind} memory.main.{identifier(name)} AS FROM {rows}")
                if kind == "VIEW":
                    self._copies[name.lower()] = stack.pop_all()
                return kind


def _table_name(path: Path) -> str:
    return normalize("NFC", path.stem.encode(errors="replace").decode())


def _load(connection: DuckDBPyConnection, name: str, paths: list[Path]) -> str:
    path, *others = paths
    if others:
        raise Unreadable(f"{others[0].name} would be the same table; rename one of them")
    with reading(path):
        if path.suffix.lower() == ".parquet":
            pattern = glob.escape(str(path)) + "/**/*.parquet" * path.is_dir()
            options = "" if path.is_dir() else ", hive_partitioning = false"
            connection.execute(
                f"CREATE VIEW {identifier(name)} AS FROM read_parquet({literal(pattern)}{options})"
            )
            return "VIEW"
        table = load_cells(connection, path)
        typed = typed_columns(connection, table.names, table.separator)
        outputs = ", ".join(f"{sql} AS {identifier(column)}" for column, sql in typed.items())
        connection.execute(
            f"CREATE TABLE memory.main.{identifier(name)} AS SELECT {outputs} FROM temp.main.cells"
        )
        connection.execute("DROP TABLE temp.main.cells")
        return "TABLE"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong with the file inside this is `Unreadable`."""
    parquet = path.suffix.lower() == ".parquet"
    try:
        yield
    except UnicodeDecodeError:
        raise Unreadable("it is not UTF-8 text; save it as CSV UTF-8", undecodable_line(path)) from None
    except OSError as error:
        raise Unreadable(f"it cannot be opened ({error.strerror})") from None
    except duckdb.OutOfMemoryException:
        raise Unreadable("there is not enough memory or disk space to read it") from None
    # DuckDB's own message may quote the data.
    except duckdb.Error:
        raise Unreadable(f"it is damaged, or is no {'Parquet' if parquet else 'CSV'} file") from None


def load_cells(connection: DuckDBPyConnection, path: Path) -> CsvRows:
    """Makes the temporary table `cells(line, c0, c1, ...)` of a CSV file's trimmed text."""
    with path.open(encoding="utf-8-sig", newline=None) as file:
        table = CsvRows(file)
        width, rows = len(table.names), iter(table)
        columns = ", ".join(f"c{i} VARCHAR" for i in range(width))
        connection.execute(f"CREATE TEMP TABLE cells (line BIGINT, {columns})")
        cells = ", ".join(trimmed(f"cells[{i + 1}]") for i in range(width))
        while chunk := list(islice(rows, _CELLS_AT_ONCE // width)):
            lines, texts = zip(*chunk, strict=True)
            arrow = pa.table({"line": lines, "cells": pa.array(texts, pa.list_(pa.string()))})
            connection.from_arrow(arrow).project(f"line, {cells}").insert_into("temp.main.cells")
    return table
