"""The data sets and the questions. Louver is told the person and which keys are public, and no bounds."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import duckdb
import numpy as np
import pyarrow as pa

from testbed import PUBLIC_DATA, tpch

_CASES: Final = PUBLIC_DATA.parent / "cases" / "statistics.sql"
_ADULT: Final = """SELECT row_number() OVER () AS id, column00::int AS age, trim(column09) AS sex,
    column10::int AS gain, column11::int AS loss, column12::int AS hours
FROM read_csv($file, header = false, delim = ',', all_varchar = true)"""
_PLANS: Final = list("abcdefghij")
_PUMS: Final = "SELECT pid, age, married, income::double AS income FROM read_csv($file)"


@dataclass(frozen=True)
class Question:
    """`given` says that the text is from outside the project. See questions.toml for the rest."""

    name: str
    sql: str
    given: bool
    keys: int = 0
    view: str | None = None
    ask: str | None = None
    units: list[int] | None = None


@dataclass(frozen=True)
class DataSet:
    """`source` is as in a policy, and `files` is a folder with the same tables in Parquet."""

    name: str
    source: dict[str, Any]
    files: Path

    def plain(self) -> duckdb.DuckDBPyConnection:
        """The store that Louver reads, with nothing in between."""
        connection = duckdb.connect()
        connection.execute(
            f"ATTACH {duckdb.ConstantExpression(self.source['url'])} AS data (READ_ONLY); USE data"
        )
        return connection

    def questions(self) -> list[Question]:
        listed = tomllib.loads(Path(__file__).with_name("questions.toml").read_text())[self.name]
        texts = _CASES.read_text() if _CASES.is_file() and self.name == "tpch" else ""
        given = dict(re.findall(r"(?ms)^-- (\w+): [^\n]*\n(?!--)(.*?);", texts))
        questions = [Question(name, sql, True, **listed.get(name, {})) for name, sql in given.items()]
        return questions + [
            Question(name, given=False, **each) for name, each in listed.items() if "sql" in each
        ]


def of_tpch(scale: float) -> DataSet:
    return DataSet("tpch", tpch.source(tpch.in_duckdb(scale)), tpch.folder(scale))


def skewed(folder: Path) -> DataSet:
    """20,000 people with a column of each shape, and visits that a few of them make most of."""
    draw, count = np.random.default_rng(0), 20_000
    people = {
        "id": np.arange(count),
        "plan": draw.choice(_PLANS, count),
        "ordinary": draw.normal(100, 25, count),
        "mostly_zero": draw.gamma(4, 250, count) * (draw.random(count) < 0.05),
        "two_humped": np.where(
            draw.random(count) < 0.1, draw.normal(950, 50, count), draw.normal(12, 2, count)
        ),
        "log_normal": draw.lognormal(3, 1.2, count),
    }
    visitors = np.repeat(people["id"], np.minimum(draw.zipf(2.2, count), 2000))
    visits = {"person_id": visitors, "minutes": draw.exponential(8, len(visitors))}
    tables = {"people": pa.table(people), "visits": pa.table(visits)}
    return _stored("skewed", folder, tables, {"plan": _PLANS})


def public(folder: Path) -> Iterator[DataSet]:
    """Those of Adult and PUMS that are under LOUVER_DATA."""
    for name, table, file, sql, values in (
        ("adult", "adults", "adult/adult.data", _ADULT, {"sex": ["Female", "Male"]}),
        ("pums", "pums", "pums/PUMS_dup.csv", _PUMS, {"married": [0, 1]}),
    ):
        if (PUBLIC_DATA / file).is_file():
            rows = duckdb.connect().sql(sql, params={"file": str(PUBLIC_DATA / file)}).to_arrow_table()
            yield _stored(name, folder, {table: rows}, values)


def _stored(name: str, folder: Path, tables: dict[str, pa.Table], values: dict[str, list[Any]]) -> DataSet:
    """The first column of each table is its person."""
    files, url, rules = folder / name, str(folder / f"{name}_store.duckdb"), {}
    files.mkdir()
    with duckdb.connect(url) as connection:
        for table, rows in tables.items():
            connection.from_arrow(rows).create(table)
            connection.table(table).write_parquet(str(files / f"{table}.parquet"))
            columns = {
                column: {"tag": "public", "values": values[column]} if column in values else "public"
                for column in rows.column_names
            }
            rules[table] = {"person": rows.column_names[0], "columns": columns}
    return DataSet(name, {"url": url, "tables": rules}, files)
