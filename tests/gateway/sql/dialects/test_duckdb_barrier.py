"""Nothing outside a barrier is evaluated on a row that it drops, however DuckDB stores the table."""

import asyncio
import json

import duckdb
import pytest
from msgspec.structs import replace

from louver.sql.binding import bind
from louver.sql.dialects.duckdb import DuckDbWriter
from louver.sql.parsing import parse
from louver.sql.stored import StoreNames
from louver.sql.tree import Derived
from louver.sql.walk import rewrite
from louver_connectors.duckdb.store import open_store
from louver_connectors.store import Layout, StoreQuery
from testbed.differential import cursor_answer

# Few distinct values over many rows are stored as a dictionary, which DuckDB likes to compute on whole.
PEOPLE = """
    select range::int id, if(range % 3 = 0, 'DE', 'FR') country, if(range % 3 = 0, '1', 'secret') city,
        if(range % 3 = 0, 1, 0) divisor from range(9000)"""
VISIBLE = "(select id, city, divisor from people where {}) p"
FILTERS = [
    "country = 'DE'",
    "lower(country) in (select lower(country) from people where id = 0)",
]
QUERIES = [
    "select count(*) from {} where city::int = 1",
    "select count(*) from {} where 1 / divisor = 1 and city::numeric > 0",
    "select count(*) from {} where city::jsonb = '1'",
    "select sum(city::int) from {}",
    "select count(*) from {} group by city::int, 'a' ~ ('a' || repeat('(', length(city) - 1))",
    "select count(*) from {} join (values (1)) v (n) on city::int = n",
    "select count(*) from {} where exists (select from people q where q.id = p.city::int)",
    "select count(*) from {}, generate_series(1, city::int) g",
    "select count(*) from (select 1) one, lateral (select from {} where city::int = 1) l",
    "with c as materialized (select * from {}) select count(*) from c where city::int = 1",
    "select count(*) over () from {} order by city::int, id limit 1",
]


@pytest.fixture(scope="module", params=["file", "parquet"])
def answer(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("people")
    if request.param == "file":
        with duckdb.connect(path := path / "people.duckdb") as database:
            database.execute(f"create table people as {PEOPLE}")
    else:
        duckdb.connect().execute(f"copy ({PEOPLE}) to '{path}/people.{request.param}'")
    with asyncio.Runner() as runner:
        store = open_store(str(path), connections=1, spill=tmp_path_factory.mktemp("spill"))
        names = StoreNames("test", runner.run(store.catalog()), case_blind=False)

        def answer(sql, barrier, explain=False):
            def fenced(node):
                visible = isinstance(node, Derived) and len(node.query.types) == 3 and node.query.where
                return replace(node, barrier=barrier) if visible else node

            query = rewrite(bind(parse(sql), names).query, fenced)
            written = DuckDbWriter().statement(query)
            if explain:
                [(_, plan)] = (
                    store._engine.connect().connection.execute(f"explain (format json) {written}").fetchall()
                )
                return json.loads(plan)[0]

            async def read():
                return await cursor_answer(store.execute(StoreQuery(written), (), Layout(query.types), 60))

            return runner.run(read())

        yield answer
        runner.run(store.close())


@pytest.mark.parametrize("sql", QUERIES)
def test_no_dropped_row_causes_an_error(answer, sql):
    for filter in FILTERS:
        assert answer(sql.format(VISIBLE.format(filter)), barrier=True) == [("3000",)]


def test_the_dropped_rows_would_cause_errors(answer):
    assert "secret" in answer(QUERIES[0].format(VISIBLE.format("id >= 0")), barrier=True)


@pytest.mark.parametrize("barrier", [False, True])
def test_only_the_barrier_keeps_a_condition_out_of_the_scan(answer, barrier):
    plan = answer(
        f"select count(*) from {VISIBLE.format(FILTERS[0])} where divisor = 1", barrier, explain=True
    )
    while plan["children"]:
        (plan,) = plan["children"]
    assert ("divisor" in str(plan["extra_info"]["Filters"])) != barrier
