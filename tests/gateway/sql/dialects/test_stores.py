"""The dialects of SQLite, MySQL and Trino, against PostgreSQL on the same rows."""

import asyncio
import datetime as dt
import itertools
import re
from contextlib import closing, suppress
from decimal import Decimal as D
from functools import partial
from pathlib import Path
from uuid import UUID

import psycopg
import pytest

from louver.errors import Refusal
from louver.sql.binding import bind
from louver.sql.dialects import writer_for
from louver.sql.dialects.writer import Untranslatable
from louver.sql.parsing import parse
from louver.sql.stored import StoreNames
from louver.sql.tree import Constant, Derived, Scan, Values
from louver.sql.walk import rewrite
from louver_connectors.opening import open_store
from louver_connectors.store import Layout, StoreQuery
from testbed.differential import Differential, cursor_answer, postgres_answer, read_cases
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
        return bind(parse(sql), self.names).query

    def answer(self, sql, types, timezone="UTC"):
        async def read():
            return await cursor_answer(
                self.store.execute(StoreQuery(sql), (), Layout(types, (), timezone), 120)
            )

        answer = self.runner.run(read())
        return answer[:5] if isinstance(answer, str) else answer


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
    with psycopg.connect(servers("postgres").load([THINGS]), autocommit=True) as connection:
        yield partial(postgres_answer, connection)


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
    "sql",
    [
        "select count(*) from things where d = timestamp '2020-01-31'",
        "select count(*) from things where d >= timestamp '2020-01-31' and id between 2 and 7",
        "select count(*) from things where t < 'ab' and d < '2021-01-01'",
        "select count(n), sum(n), min(n), max(n), max(n::float8) from things",
        "select sum(trunc(ceil(ln(abs(n::float8) + 1)) * -2.5::float8)::bigint)::bigint from things",
    ],
)
def test_sqlites_shorter_sql_for_totals_gives_postgres_result(engines, reference, sql):
    query, writer = engines("sqlite").bound(sql), writer_for("sqlite")()
    writer.total = True
    assert engines("sqlite").answer(writer.statement(query), query.types) == reference(sql)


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


class OnStore(Differential):
    """The cases of DuckDB's dialect on another engine, with those of the awkward values that it can hold."""

    def __init__(self, postgres, spill, engine):
        super().__init__(postgres, spill, errors=1)
        self.engine, self.writer = engine, writer_for(engine.store.dialect)
        for table in self._names.catalog.tables:
            self._rows[table.name] = [row for row in self._rows[table.name] if self.holds(table, row)]

    def holds(self, table, row):
        with suppress(Untranslatable, Refusal):
            return self.writer().statement(self.listed(table, [row]))

    def listed(self, table, rows):
        types = tuple(column.type for column in table.columns)
        return Values(tuple(tuple(map(Constant, types, row)) for row in rows), types)

    def written(self, sql, timezone):
        def held(node):
            if not isinstance(node, Scan):
                return node
            if len(rows := self._rows[node.table.name]) < 2:
                raise Untranslatable(node.table.name)
            return Derived(node.id, self.listed(node.table, rows))

        query = rewrite(bind(parse(sql), self._names).query, held)
        return self.writer(timezone).statement(query), query.types

    def writes(self, case):
        operand = r"'[^']*'|::|(?<!\w):([a-z]\w+)"
        names = set(re.findall(operand, case.sql)) - {""}
        outputs = re.sub(operand, lambda found: f"{found[1]}s.v" if found[1] else found[0], case.sql)
        with suppress(Untranslatable, Refusal):
            return names and self.written(f"select {outputs} from {'s, '.join(names)}s", case.timezone)

    def actual(self, sql, timezone="UTC"):
        return self.engine.answer(*self.written(sql, timezone), timezone)


# What docs/stores.md lists for floats: NaN on SQLite, negative zero on MariaDB, and underflow.
DOCUMENTED = {
    "sqlite": r"'NaN'\)\], \w+ 22003",
    "mysql": r"'-0'\)\], \w+ .*'0'\)\]|22003, \w+ .*'-?0'\)\]",
}


# These hundreds of queries would take minutes on Trino.
@pytest.mark.parametrize("kind", DOCUMENTED)
def test_awkward_values(engines, postgres, tmp_path, kind):
    with closing(OnStore(postgres, tmp_path, engines(kind))) as differential:
        cases = list(filter(differential.writes, read_cases(Path(__file__).with_name("duckdb.sql"))))
        found = [f"{case.sql}: {one}" for case in cases for one in differential.differences(case)]
    assert len(cases) > 30
    assert not "\n".join(one for one in found if not re.search(DOCUMENTED[kind], one))
