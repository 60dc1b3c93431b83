"""The dialects of SQLite, MySQL and Trino, against PostgreSQL on the same rows."""

import asyncio
import datetime as dt
import itertools
import re
from contextlib import suppress
from decimal import Decimal as D
from pathlib import Path
from uuid import UUID

import psycopg
import pytest

from louver.sql.binding import bind
from louver.sql.dialects import writer_for
from louver.sql.dialects.writer import Untranslatable
from louver.sql.lexing import lex
from louver.sql.parsing import parse
from louver.sql.view import StoreNames
from louver_connectors.opening import open_store
from louver_connectors.store import Layout, QueryFailed, StoreQuery
from testbed.stores import Table

KINDS = ("sqlite", "mysql", "trino")
CASES = [
    line.split(" ", 1)
    for line in Path(__file__).with_name("stores.sql").read_text().splitlines()
    if line and not line.startswith("#")
]

MOMENTS = [
    dt.datetime(2020, 2, 29, 23, 59, 59, 999999),
    dt.datetime(2020, 1, 31),
    dt.datetime(1999, 12, 31, 10, 20, 30, 500000),
    dt.datetime(2021, 1, 3, 0, 0, 10),
] * 2
COLUMNS = {
    "id": ("integer not null", range(1, 9)),
    "i": ("integer", [7, -7, 0, 2**31 - 1, -(2**31), 7, 100, 1]),
    "big": ("bigint", [2**63 - 1, -(2**63), 0, 2**53 + 1, -1, 2**63 - 2, 10, 3]),
    "small": ("smallint", [1, 1, 2, 32767, -32768, 3, 0, 2]),
    "n": (
        "numeric(12,2)",
        map(D, ["2.50", "-2.50", "0.00", "12.50", "-1.00", "9999999.99", "-0.01", "100.05"]),
    ),
    "wide": (
        "numeric(24,4)",
        map(D, ["1", "-0.0001", "0", "1e17", "-12345.6789", "2.5", "-12345.678", "10"]),
    ),
    "f": ("double precision", [2.5, -0.5, 0.0, 1e300, 3.5, 0.1, -1234.5678, 1.5e-7]),
    "r": ("real", [2.5, 1.1234567, 0.0, -1e10, 3.5, 0.25, 7.0, 8.0]),
    "t": ("text", ["ab", "AB", "ab ", "é", "", "a\\b%", "[a]*!'😀", " ßÉb"]),
    "v": ("varchar(10)", ["ab", "Ab", "ab ", "e", "é", "ab", "😀", "😁"]),
    "b": ("boolean", [True, False] * 4),
    "d": ("date", [moment.date() for moment in MOMENTS]),
    "ts": ("timestamp", MOMENTS),
    "tz": ("timestamptz", [moment.replace(tzinfo=dt.UTC) for moment in MOMENTS]),
    "tm": ("time", [moment.time() for moment in MOMENTS]),
    "bytes": ("bytea", [b"", b"\0", b"\0\0", b"a", b"a ", b"\xff", b"A", b"'"]),
    "u": ("varchar(36)", [str(UUID(int=number << 124)) for number in range(8)]),
}
THINGS = Table(
    "things",
    {name: type for name, (type, _) in COLUMNS.items()},
    [*zip(*(values for _, values in COLUMNS.values()), strict=True), (9, *[None] * (len(COLUMNS) - 1))],
    key=("id",),
    indexes=[("t",), ("v",), ("d",)],
)


class Engine:
    def __init__(self, runner, url, spill):
        self.runner, self.store = runner, open_store(url, connections=1, spill=spill)
        self.names = StoreNames("test", runner.run(self.store.catalog()), case_blind=False)

    def bound(self, sql):
        return bind(parse(sql, lex(sql)), self.names).query

    def answer(self, sql, types):
        """Rows in PostgreSQL's text form, or a SQLSTATE."""

        async def read():
            cursor, rows = self.store.execute(StoreQuery(sql), (), Layout(types), 120), []
            try:
                while batch := await cursor.fetch():
                    rows += zip(*(column.to_pylist() for column in batch.texts()), strict=True)
            except QueryFailed as error:
                print("said:", error.message)
                return error.sqlstate
            finally:
                cursor.close()
            return rows

        return self.runner.run(read())


@pytest.fixture(scope="module")
def engines(servers, tmp_path_factory):
    opened = {}

    def engine(kind):
        if kind not in opened:
            opened[kind] = Engine(runner, servers(kind).load([THINGS]), tmp_path_factory.mktemp("spill"))
        return opened[kind]

    with asyncio.Runner() as runner:
        yield engine
        for one in opened.values():
            runner.run(one.store.close())


@pytest.fixture(scope="module")
def reference(servers):
    def answer(sql):
        try:
            result = connection.execute(sql.encode()).pgresult
        except psycopg.Error as error:
            return error.sqlstate
        cells = ([result.get_value(row, i) for i in range(result.nfields)] for row in range(result.ntuples))
        return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]

    with psycopg.connect(servers("postgres").load([THINGS]), autocommit=True) as connection:
        yield answer


@pytest.mark.parametrize(("pushed", "sql"), CASES, ids=[sql[:70] for _, sql in CASES])
@pytest.mark.parametrize("kind", KINDS)
def test_what_is_written_gives_postgres_result(engines, reference, kind, pushed, sql):
    query = engines(kind).bound(sql)
    try:
        written = writer_for(kind)().statement(query)
    except Untranslatable:
        assert kind[0] not in pushed
        return
    print(written)
    actual, expected = engines(kind).answer(written, query.types), reference(sql)
    if isinstance(actual, str) or isinstance(expected, str):
        assert actual == expected
        return
    if not re.search(r"(order by|limit) [^)]*$", sql):
        actual, expected = sorted(actual, key=repr), sorted(expected, key=repr)
    assert len(actual) == len(expected)
    for row, right in zip(actual, expected, strict=True):
        assert row == right


@pytest.mark.parametrize(
    "nested",
    [
        "nullif({}, 1)",
        "greatest({}, i)",
        "1 / ({})",
        "(({}) in (1, 2))::int",
        "(select avg(id + {}) from things)::int",
        "round(({}) / 3.0)::int",
        "sqrt(({}) * f)::int",
        "coalesce({}, n)",
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_nesting_does_not_multiply_the_work(engines, monkeypatch, kind, nested):
    sql, writer, asked = "i", writer_for(kind)(), itertools.count()
    for _ in range(22):
        sql = nested.format(sql)
    expr = writer.expr

    def counted(node):
        assert next(asked) < 20_000
        return expr(node)

    monkeypatch.setattr(writer, "expr", counted)
    with suppress(Untranslatable):
        assert len(writer.statement(engines("sqlite").bound(f"select {sql} from things"))) < 10**6
