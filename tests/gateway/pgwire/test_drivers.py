"""Python's drivers, used as their own manuals show."""

import asyncio
import datetime as dt
import threading
from decimal import Decimal
from uuid import UUID

import asyncpg
import pandas as pd
import psycopg
import psycopg2
import pytest
import sqlalchemy as sa
from psycopg.types.enum import EnumInfo

THINGS = "select * from things order by id"
SLOW = "select count(*) from many a, many b where a.n + b.n = 0"
FIRST_THING = (
    1,
    Decimal("12.500"),
    dt.datetime(2024, 3, 31, 1, 30, tzinfo=dt.UTC),
    UUID("0e37df36-f698-11e6-8dd4-cb9ced3df976"),
    ["a", "b c", None],
    b"\x00\xff",
)
SHARED = "select id, amount, at, code, tags, raw from things"
BY_VALUE = SHARED + " where (id, amount, at, code) = ({}, {}, {}, {}) and raw = {}"


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_reads_every_type_as_from_the_copy(shop, binary):
    def read(dsn):
        with psycopg.connect(dsn) as connection:
            psycopg.types.enum.register_enum(EnumInfo.fetch(connection, "mood"), connection)
            connection.execute("set timezone = 'Europe/Berlin'")
            cursor = connection.execute(THINGS, binary=binary)
            return [(c.name, c.display_size, c.precision, c.scale) for c in cursor.description], repr(
                cursor.fetchall()
            )

    assert read(shop.dsn) == read(shop.copy)


@pytest.mark.parametrize("form", ["%t", "%b"])
def test_psycopg_parameters(either, form):
    with psycopg.connect(either) as connection:
        for _ in range(7):
            cursor = connection.execute(
                BY_VALUE.replace("{}", form), (*FIRST_THING[:4], FIRST_THING[5]), binary=form == "%b"
            )
            assert cursor.fetchall() == [FIRST_THING]
        assert connection.execute(
            f"select count(*) from orders where id = any({form})", [[1, 2, 999]]
        ).fetchone() == (2,)


def test_psycopg_pipeline_recovers_from_an_error(either):
    with psycopg.connect(either, autocommit=True) as connection, connection.pipeline() as pipeline:
        cursors = [connection.execute("select total from orders where id = %s", [n]) for n in range(1, 101)]
        assert [cursor.fetchone()[0] * 4 for cursor in cursors] == list(range(1, 101))
        with pytest.raises(psycopg.errors.UndefinedColumn):
            connection.execute("select ssn from people")
            pipeline.sync()
        assert connection.execute("select name from people where id = 1").fetchall() == [("XXXX",)]


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_server_cursor(either, binary):
    with psycopg.connect(either) as connection, connection.cursor("c", binary=binary) as cursor:
        cursor.execute("select id, total from orders where id > %s order by id", [10])
        assert cursor.fetchmany(2) == [(11, Decimal("2.75")), (12, Decimal("3.00"))]
        cursor.scroll(8)
        assert [row[0] for row in cursor] == list(range(21, 251))


@pytest.mark.parametrize("form", ["text", "binary"])
def test_psycopg_copy(either, form):
    sql = f"copy ({SHARED} order by id) to stdout (format {form})"
    with psycopg.connect(either) as connection, connection.cursor().copy(sql) as copy:
        copy.set_types(["int4", "numeric", "timestamptz", "uuid", "text[]", "bytea"])
        assert list(copy.rows())[:2] == [FIRST_THING, (2, *[None] * 5)]


def test_cancelling_stops_the_query_in_the_store_too(shop, ana):
    running = "select count(*) from pg_stat_activity where datname = current_database() and state = 'active'"

    def cancel_once_running():
        while store.execute(running).fetchone() == (1,):
            store.execute("select pg_sleep(0.02)")
        ana.cancel_safe()

    with psycopg.connect(shop.store, autocommit=True) as store:
        (canceller := threading.Thread(target=cancel_once_running, daemon=True)).start()
        with pytest.raises(psycopg.errors.QueryCanceled, match="user request"):
            ana.execute(SLOW)
        canceller.join()
        assert any(
            store.execute(f"{running} and pg_sleep(0.05) is not null").fetchone() == (1,) for _ in range(200)
        )
    ana.cancel_safe()
    assert ana.execute("select count(*) from people").fetchone() == (2,)


def test_statement_timeout(ana):
    ana.execute("set statement_timeout = '50ms'")
    with pytest.raises(psycopg.errors.QueryCanceled, match="timeout"):
        ana.execute(SLOW)


def test_psycopg2(either):
    connection = psycopg2.connect(either)
    connection.set_session(readonly=True)
    with connection, connection.cursor("named") as cursor:
        cursor.itersize = 100
        cursor.execute("select id, %s from orders order by id", ["it's \\"])
        assert list(cursor) == [(n, "it's \\") for n in range(1, 251)]
    connection.close()


def test_asyncpg_introspects_arrays_and_enums(shop):
    async def read(dsn):
        connection = await asyncpg.connect(dsn)
        try:
            await connection.set_type_codec("jsonb", schema="pg_catalog", encoder=str, decoder=str.upper)
            chosen = await connection.fetchval(
                "select id from things where mood = $1 and grid = $2", "ok", [[1, 2], [3, 4]]
            )
            return chosen, await connection.fetch(THINGS), await connection.fetchval("show jit")
        finally:
            await connection.close()

    assert asyncio.run(read(shop.dsn))[:2] == asyncio.run(read(shop.copy))[:2]


def test_asyncpg_pool_and_cursor(either):
    async def use():
        async with asyncpg.create_pool(either, min_size=1, max_size=1) as pool:
            async with pool.acquire() as connection:
                await connection.execute("set timezone = 'Asia/Tokyo'")
                async with connection.transaction(readonly=True):
                    rows = connection.cursor(
                        "select id from orders where id > $1 order by id", 0, prefetch=40
                    )
                    assert [row["id"] async for row in rows] == list(range(1, 251))
            assert await pool.fetchval("show timezone") == "UTC"
            sql = BY_VALUE.format(*(f"${n}" for n in range(1, 6)))
            assert tuple(await pool.fetchrow(sql, *FIRST_THING[:4], FIRST_THING[5])) == FIRST_THING

    asyncio.run(use())


def reflected(dsn, driver):
    engine = sa.create_engine(dsn.replace("postgresql:", f"postgresql+{driver}:"), poolclass=sa.NullPool)
    inspector = sa.inspect(engine)
    found = {
        "schemas": inspector.get_schema_names(),
        "enums": inspector.get_enums("*"),
        "domains": inspector.get_domains(),
    }
    for schema in (None, "sales"):
        for what in ("table_names", "view_names", "materialized_view_names", "sequence_names"):
            found[schema, what] = sorted(getattr(inspector, f"get_{what}")(schema))
        for what in (
            "columns",
            "pk_constraint",
            "foreign_keys",
            "indexes",
            "unique_constraints",
            "check_constraints",
            "table_comment",
            "table_options",
        ):
            found[schema, what] = repr(
                sorted(getattr(inspector, f"get_multi_{what}")(schema, kind=sa.engine.ObjectKind.ANY).items())
            )
    found["has"] = [inspector.has_table(name) for name in ("people", "doctors", "big_orders")]
    return found


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy_reflects_what_it_would_of_the_masked_copy(shop, driver):
    assert reflected(shop.dsn, driver) == reflected(shop.copy, driver)


def test_pandas(either):
    engine = sa.create_engine(either.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    people = pd.read_sql_table("people", engine).sort_values("id")
    assert list(people.columns) == ["id", "name", "email", "country", "born"]
    assert people.iloc[0].tolist() == [1, "XXXX", "gXXX@XXXX.com", "DE", pd.Timestamp("1987-01-01")]
    with engine.connect().execution_options(stream_results=True) as connection:
        assert [len(chunk) for chunk in pd.read_sql("select * from orders", connection, chunksize=100)] == [
            100,
            100,
            50,
        ]
