"""A database file as a store, and what the engine under it may not do."""

import asyncio

import duckdb
import pytest

from louver_connectors.catalog import ForeignKey
from louver_connectors.store import QueryFailed, Unreachable
from louver_connectors.types import INT4, INT8, JSON, TEXT, TIMESTAMP, SqlType, array_of

ENDLESS = "select count(*) from range(1000000000000) where hash(range) = 9"


def save(path, sql):
    with duckdb.connect(path) as database:
        database.execute(sql)
    return path


@pytest.fixture
def shop(source, tmp_path):
    return source(save(tmp_path / "shop.duckdb", """
        create table people (id int primary key, name text collate nocase not null, big ubigint,
            seen timestamp_ns, tags text[], extra json, place struct(x int));
        insert into people (id, name) values (1, 'Ada');
        create table orders (person int references people (id)); create index by_person on orders (person);
        create schema old; create view old.names as select name from main.people"""))  # fmt: skip


def test_describes_tables_in_postgres_types(shop):
    orders, people, names = shop.catalog().tables
    assert [column.type for column in people.columns] == [
        INT4, TEXT, SqlType("numeric", 20, 0), TIMESTAMP, array_of(TEXT), JSON, TEXT,
    ]  # fmt: skip
    assert (people.columns[1].nullable, people.columns[1].loose, people.columns[-1].foreign) == (
        False,
        True,
        True,
    )
    assert [(index.columns, index.primary) for index in (*people.indexes, *orders.indexes)] == [
        (("id",), True),
        (("person",), False),
    ]
    assert orders.foreign_keys == (
        ForeignKey(orders.foreign_keys[0].name, ("person",), "public", "people", ("id",)),
    )
    assert (people.schema, names.schema, names.kind) == ("public", "old", "view")
    assert shop.answer(f"select name from {'.'.join(names.path)}") == [("Ada",)]


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("delete from source.people", "25006"),
        ("with gone as (delete from source.people returning name) from gone", "25006"),
        ("select 1; select 2", "25006"),
        ("copy (select 1) to '{folder}/out.csv'", "25006"),
        ("set enable_external_access = true", "25006"),
        ("install httpfs", "25006"),
        ("select content from read_text('{folder}/other.txt')", "42501"),
        ("select * from glob('{folder}/*')", "42501"),
        ("select * from layout", "42P01"),
    ],
)
def test_can_only_read_its_source(shop, tmp_path, sql, sqlstate):
    (tmp_path / "other.txt").write_text("private")
    assert shop.answer(sql.format(folder=tmp_path))[:5] == sqlstate
    assert shop.answer("select current_setting('lock_configuration')::text") == [("true",)]


def test_each_query_has_its_own_time_zone(shop):
    sql = "select timestamptz '2020-01-01 00:00:00Z'::text"
    assert shop.answer(sql, timezone="Asia/Tokyo") == [("2020-01-01 09:00:00+09",)]
    assert shop.answer(sql) == [("2020-01-01 00:00:00+00",)]


def test_rows_stream_and_an_error_among_them_is_postgres_own(shop):
    cursor = shop.cursor("select range from range(1000000000000)", (INT8,))
    assert 0 < shop.runner.run(cursor.fetch()).rows <= 8192
    assert (
        shop.answer("select 1 // (range - 900000) from range(1000000)", (INT8,)) == "22012 division by zero"
    )


def test_rows_keep_their_order_over_many_batches(shop):
    answer = shop.answer("select range from range(300000) order by range desc", (INT8,))
    assert [int(number) for (number,) in answer] == list(range(300000))[::-1]


def test_a_timeout_and_a_cancel_free_the_connection(shop):
    async def canceled(cursor):
        asyncio.get_running_loop().call_later(0.05, cursor.close)
        await cursor.fetch()

    for _ in range(2):
        assert shop.answer(ENDLESS, (INT8,), timeout=0.05).startswith("57014")
        with pytest.raises(QueryFailed, match="57014"):
            shop.runner.run(canceled(shop.cursor(ENDLESS, (INT8,))))
    assert shop.answer("select 'free'") == [("free",)]


def test_a_file_that_comes_late_or_is_replaced_is_read(source, tmp_path):
    late = source(path := tmp_path / "late.duckdb")
    with pytest.raises(Unreachable, match="there is no file or folder"):
        late.catalog()
    path.write_text("a,b\n" * 5000)
    with pytest.raises(Unreachable, match="it is no DuckDB database"):
        late.catalog()
    for word in ("old", "new"):
        save(tmp_path / "next.duckdb", f"create table t as select '{word}' a").replace(path)
        late.catalog()
        assert late.answer("select a from source.t") == [(word,)]


@pytest.mark.parametrize("join", ["left", "full"])
@pytest.mark.parametrize("limit", [50, 5000])
def test_an_answer_does_not_follow_the_range_of_rows_that_it_leaves_out(source, tmp_path, join, limit):
    tables = "create table a as select range id, range % 7 x from range(100); create table b as from a"
    hiding = source(save(tmp_path / "hiding.duckdb", f"{tables}; insert into b values (-1, 1000)"))
    hiding.catalog()
    sql = f"""select count(*) from (select a.id from source.a
        {join} join (from source.b where id >= 0 and x > {limit}) b on a.id = b.id group by 1 having sum(a.x) > 1)"""
    assert hiding.answer(sql, (INT8,)) == [("70",)]
