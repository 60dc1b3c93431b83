"""Runs the same SQL on PostgreSQL and, through the binder and DuckDB's dialect, on DuckDB.

A case is a query, or an expression in which each `:name` takes every one of the awkward values of that name.
Both sides must give the same text for each row, or the same SQLSTATE.

    python -m testbed.differential ":int4 / :int2" "select 7 / 2"
"""

import asyncio
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import product
from math import isclose
from pathlib import Path
from random import Random
from typing import NamedTuple

import psycopg

from louver.errors import Refusal
from louver.sql.binding import bind
from louver.sql.dialects.duckdb import DuckDbWriter
from louver.sql.dialects.writer import Untranslatable
from louver.sql.parsing import parse
from louver.sql.stored import StoreNames
from louver.sql.tree import Local, Node, Scan
from louver.sql.walk import rewrite
from louver_connectors.batches import from_texts
from louver_connectors.duckdb.local import LocalEngine
from louver_connectors.opening import open_store
from louver_connectors.store import Cursor, Layout, LocalRows, QueryFailed
from testbed.postgres import Postgres

# Rows in PostgreSQL's text form, or a SQLSTATE, perhaps with a message after it.
Answer = list[tuple[str | None, ...]] | str

SCHEMA = Path(__file__).with_suffix(".sql")
MOST_COMBINATIONS = 600
_OPERAND = re.compile(r"'[^']*'|::|(?<!\w):([a-z]\w+)")


class Case(NamedTuple):
    """With `rough`, floats may differ in their last digits. With `strict`, no operand is NULL."""

    title: str
    sql: str
    timezone: str = "UTC"
    rough: bool = False
    strict: bool = False


def read_cases(path: Path) -> list[Case]:
    """`-- Title [zone]` heads the cases below it, one a line. `~` makes one rough, and `!` strict."""
    cases, title, timezone = [], "", "UTC"
    for line in path.read_text("utf-8").replace("\n    ", " ").splitlines():
        if heading := re.fullmatch(r"-- (.*?)(?: \[(.*)\])?", line):
            title, timezone = heading[1], heading[2] or "UTC"
        elif line:
            cases.append(
                Case(title, re.sub("^[~!] ", "", line), timezone, line[:2] == "~ ", line[:2] == "! ")
            )
    return cases


def _query(sql: str) -> str:
    """An expression as a query over its operands, which are `t0.v`, `t1.v`, ..."""
    if re.match(r"\(*(select|with|values)\b", sql):
        return sql
    tables: list[str] = []

    def column(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        tables.append(f"{found[1]}s t{len(tables)}")
        return f"t{len(tables) - 1}.v"

    return f"select {_OPERAND.sub(column, sql)}" + f" from {', '.join(tables)}" * bool(tables)


def postgres_answer(connection: psycopg.Connection, sql: str) -> Answer:
    try:
        result = connection.execute(sql.encode()).pgresult
    except psycopg.Error as error:
        return str(error.sqlstate)
    assert result is not None
    cells = ([result.get_value(row, i) for i in range(result.nfields)] for row in range(result.ntuples))
    return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]


async def cursor_answer(cursor: Cursor) -> Answer:
    rows: list[tuple[str | None, ...]] = []
    try:
        while batch := await cursor.fetch():
            rows += (
                list(zip(*(column.to_pylist() for column in batch.texts()), strict=True)) or [()] * batch.rows
            )
    except QueryFailed as error:
        return f"{error.sqlstate} {error.message}"
    finally:
        cursor.close()
    return rows


class Differential:
    """Of the rows on which PostgreSQL fails, `errors` for each SQLSTATE are tried on DuckDB, one by one."""

    def __init__(self, postgres: Postgres, spill: Path, *, options: str = "", errors: int = 3) -> None:
        url = postgres.database(f"{SCHEMA.read_text('utf-8')}; analyze", options=options)
        self._errors = errors
        self._runner = asyncio.Runner()
        self._connection = psycopg.connect(url, autocommit=True, prepare_threshold=None)
        self._engine = LocalEngine(spill)
        store = open_store(url, connections=1, spill=spill)
        self._names = StoreNames("test", self._runner.run(store.catalog()), case_blind=False)
        self._runner.run(store.close())
        self._rows = {
            table.name: self.expected(f"table {table.name}") for table in self._names.catalog.tables
        }

    def close(self) -> None:
        self._connection.close()
        self._runner.run(self._engine.close())
        self._runner.close()

    def expected(self, sql: str) -> Answer:
        return postgres_answer(self._connection, sql)

    def write(self, case: Case) -> tuple[str, dict[str, LocalRows], Layout] | str:
        """What DuckDB is given for a case, or why it is given nothing."""
        tables: dict[str, LocalRows] = {}

        def held(node: Node) -> Node:
            if not isinstance(node, Scan):
                return node
            name, types = node.table.name, tuple(column.type for column in node.table.columns)
            tables[name] = LocalRows(types, [from_texts(self._rows[name], Layout(types))])
            return Local(node.id, name, types)

        try:
            query = rewrite(bind(parse(_query(case.sql)), self._names).query, held)
            written = DuckDbWriter(case.timezone, self._names.catalog.collation).statement(query)
        except Untranslatable as error:
            return f"0A000 {error}"
        except Refusal as error:
            return f"{error.sqlstate} {error.message}"
        return written, tables, Layout(query.types, (), case.timezone)

    def actual(self, sql: str, timezone: str = "UTC") -> Answer:
        if isinstance(written := self.write(Case("", sql, timezone)), str):
            return written

        async def answer() -> Answer:
            return await cursor_answer(self._engine.execute(*written, 60))

        return self._runner.run(answer())

    def differences(self, case: Case) -> Iterator[str]:
        self._connection.execute(f"set timezone = '{case.timezone}'".encode())
        operands = list(filter(None, _OPERAND.findall(case.sql)))
        if operands:
            yield from self._over_operands(case, operands)
            return
        sql = _query(case.sql)
        expected, actual = self.expected(sql), self.actual(sql, case.timezone)
        assert expected not in ("42601", "42703", "42883", "42725", "42846"), (
            f"PostgreSQL rejects the case: {expected}"
        )
        if not (isinstance(expected, str) or isinstance(actual, str) or re.search(r"order by [^()]*$", sql)):
            expected, actual = sorted(expected, key=repr), sorted(actual, key=repr)
        if not _same(expected, actual, case.rough):
            yield f"PostgreSQL {expected}, DuckDB {actual}"

    def _over_operands(self, case: Case, operands: Sequence[str]) -> Iterator[str]:
        selection = _query(case.sql).removeprefix("select ")
        key = " + ".join(f"t{place}.id * {100**place}" for place in range(len(operands)))
        combinations = list(
            product(*(self._rows[f"{name}s"][: -1 if case.strict else None] for name in operands))
        )
        combinations = Random(0).sample(combinations, min(len(combinations), MOST_COMBINATIONS))
        values = {
            sum(int(row[0] or 0) * 100**place for place, row in enumerate(rows)): [row[1] for row in rows]
            for rows in combinations
        }

        def query(keys: Sequence[int]) -> str:
            one = " and ".join(
                f"t{place}.id = {keys[0] // 100**place % 100}" for place in range(len(operands))
            )
            chosen = f"{key} in ({', '.join(map(str, keys))})" if keys[1:] else one
            return f"select {key}, {selection} where {chosen} order by 1"

        def report(keys: Sequence[int], expected: Answer) -> Iterator[str]:
            actual = self.actual(query(keys), case.timezone)
            if _same(expected, actual, case.rough):
                return
            if len(keys) == 1:
                yield f"for {values[keys[0]]}: PostgreSQL {expected}, DuckDB {actual}"
                return
            for half in (slice(len(keys) // 2), slice(len(keys) // 2, None)):
                yield from report(keys[half], expected[half])

        if isinstance(rows := self.expected(query(list(values))), str):
            assert not rows.startswith("42"), f"PostgreSQL rejects the case: {rows}"
            answers = {one: self.expected(query([one])) for one in values}
            rows = [answer[0] for _, answer in sorted(answers.items()) if not isinstance(answer, str)]
            for sqlstate in {answer for answer in answers.values() if isinstance(answer, str)}:
                for one in [one for one, answer in answers.items() if answer == sqlstate][: self._errors]:
                    yield from report([one], sqlstate)
        if rows:
            yield from report([int(row[0] or 0) for row in rows], rows)


def _same(expected: Answer, actual: Answer, rough: bool) -> bool:
    if not rough or isinstance(expected, str) or isinstance(actual, str) or len(expected) != len(actual):
        return expected == (actual[:5] if isinstance(actual, str) else actual)
    pairs = (pair for rows in zip(expected, actual, strict=True) for pair in zip(*rows, strict=True))
    return all(
        a == b or (a and b and isclose(float(a), float(b), rel_tol=1e-13, abs_tol=1e-15)) for a, b in pairs
    )


if __name__ == "__main__":
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        differential = Differential(server, Path(folder), errors=MOST_COMBINATIONS)
        found = [
            f"{sql}: {difference}"
            for sql in sys.argv[1:]
            for difference in differential.differences(Case("", sql))
        ]
        differential.close()
    sys.exit("\n".join(found) or None)
