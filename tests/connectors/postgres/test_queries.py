"""Queries against a real server: what comes back, what is never carried over, and how they end."""

import asyncio
import os
import random
import signal
import tracemalloc

import psycopg
import pytest
import uvloop

from louver_connectors.store import QueryFailed, Unreachable
from louver_connectors.types import INT4, INT8, TEXT
from testbed.postgres import Postgres

BACKEND = "SELECT pg_backend_pid()::text"
ENDLESS = "SELECT generate_series(1, 1000000000)::text || repeat('x', 200)"
SLEEP = "SELECT pg_sleep(60)::text"


async def failure(awaitable):
    with pytest.raises(QueryFailed) as caught:
        await awaitable
    return caught.value


async def until_idle(url):
    """Waits until the store runs no query in that database."""
    busy = "SELECT count(*) - 1 FROM pg_stat_activity WHERE state = 'active' AND datname = current_database()"
    async with asyncio.timeout(20), await psycopg.AsyncConnection.connect(url, autocommit=True) as watcher:
        while (await (await watcher.execute(busy)).fetchone())[0]:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def test_sessions_are_read_only_and_ignore_the_stores_defaults(postgres, reading):
    odd = {
        "datestyle": "German",
        "intervalstyle": "iso_8601",
        "bytea_output": "escape",
        "extra_float_digits": -5,
    }
    odd |= {"timezone": "Asia/Tokyo", "standard_conforming_strings": "off", "client_encoding": "LATIN1"}
    changes = "".join(f"ALTER DATABASE odd SET {name} = '{value}';" for name, value in odd.items())
    url = postgres.database(f"CREATE SEQUENCE s; {changes}", name="odd")

    @reading(url)
    async def _(reader):
        sql = r"SELECT concat_ws(' ', '1/2/2020'::timestamptz, '1 day'::interval, 'a'::bytea, pi(), '\é😀')"
        assert await reader.column(sql) == [r"2020-01-02 00:00:00+00 1 day \x61 3.141592653589793 \é😀"]
        assert (await failure(reader.column("SELECT nextval('public.s')::text"))).sqlstate == "25006"
        assert (await failure(reader.column("SELECT last_value::text FROM s"))).sqlstate == "42P01"


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_results_of_every_size_arrive_whole(reading, run):
    @reading(run=run)
    async def _(reader):
        sql = "SELECT nullif(repeat('D', g % $2::int) || g, '7') FROM generate_series(1, $1::int) g"
        for rows, width in [(0, 1), (1, 1), (101, 9), (5000, 1), (60_000, 50), (2500, 2000)]:
            texts = ("D" * (row % width) + str(row) for row in range(1, rows + 1))
            assert await reader.column(sql, str(rows), str(width)) == [None if t == "7" else t for t in texts]
        assert await reader.column("SELECT repeat('é', 5000000)") == ["é" * 5_000_000]
        assert (await reader.start("SELECT FROM generate_series(1, 3)", types=()).fetch()).rows == 3


def test_a_statement_is_prepared_once_and_old_ones_are_let_go(reading):
    @reading()
    async def _(reader):
        for number in range(300):
            assert await reader.column(f"SELECT '{number}'::text") == [str(number)]
            assert await reader.column("SELECT $1", str(number)) == [str(number)]
        prepared = await reader.column("SELECT statement FROM pg_prepared_statements")
        assert len(prepared) <= 201
        assert prepared.count("SELECT $1") <= 1
        assert await reader.column("SELECT 'now'::timestamp::text") != await reader.column(
            "SELECT 'now'::timestamp::text"
        )


def test_a_slow_statement_never_gets_a_plan_made_without_its_values(reading):
    @reading()
    async def _(reader):
        sql = """SELECT (SELECT sum(generic_plans) FROM pg_prepared_statements)::text FROM pg_sleep($1::float8)"""
        assert [await reader.column(sql, "0.03") for _ in range(8)] == [["0"]] * 8


def test_a_changed_table_is_followed_but_never_relayed_under_the_wrong_type(postgres, reading):
    url = postgres.database("CREATE TABLE t AS SELECT 'a'::varchar(5) AS name, 1 AS n")

    @reading(url)
    async def _(reader):
        async def ask():
            return await reader.column("SELECT name, n FROM public.t", types=(TEXT, INT4))

        with psycopg.connect(url, autocommit=True) as owner:
            assert await ask() == ["a"]
            owner.execute("ALTER TABLE t ALTER name TYPE varchar(9)")
            assert await ask() == ["a"]
            owner.execute("ALTER TABLE t ALTER n TYPE float4")
            assert [(await failure(ask())).sqlstate for _ in range(2)] == ["42804", "42804"]
        assert (await failure(reader.column(ENDLESS, types=(INT8,)))).sqlstate == "42804"
        assert await reader.column("SELECT 'still here'") == ["still here"]


def test_physical_order_keeps_the_index_but_not_its_order(postgres, reading):
    url = postgres.database(
        "CREATE TABLE t AS SELECT 50000 - g AS n FROM generate_series(1, 50000) g; CREATE INDEX ON t (n); ANALYZE t"
    )

    @reading(url)
    async def _(reader):
        sql = "SELECT n::text FROM public.t WHERE n < 3"
        for _ in range(2):
            assert await reader.column(sql) == ["0", "1", "2"]
            assert await reader.column(sql, physical_order=True) == ["2", "1", "0"]


def test_a_thousand_clients_share_twenty_connections_and_inherit_nothing(reading):
    zones = {"UTC": "00:00:00+00", "Asia/Tokyo": "09:00:00+09", "America/Lima": "19:00:00-05"}
    sql = """SELECT concat_ws(' ', pg_backend_pid(), 1 / $1::int, $2, current_setting('enable_indexscan'),
        '2020-01-01Z'::timestamptz::timetz)"""

    @reading(connections=20)
    async def backends(reader):
        async def client(number):
            chance, seen = random.Random(number), set()
            for _ in range(4):
                zone, physical, fails = (
                    chance.choice(list(zones)),
                    chance.random() < 0.5,
                    chance.random() < 0.2,
                )
                asking = reader.column(
                    sql, str(1 - fails), str(number), timezone=zone, physical_order=physical
                )
                if fails:
                    assert (await failure(asking)).sqlstate == "22012"
                    continue
                backend, *rest = (await asking)[0].split()
                assert rest == ["1", str(number), "off" if physical else "on", zones[zone]]
                seen.add(backend)
            return seen

        return set().union(*await asyncio.gather(*map(client, range(1000))))

    assert 1 < len(backends) <= 20


def test_a_setting_changed_inside_the_store_is_not_inherited(reading):
    @reading()
    async def _(reader):
        for name, value, usual in [
            ("DateStyle", "German", "ISO, MDY"),
            ("TimeZone", "Asia/Tokyo", "UTC"),
        ] * 2:
            await reader.column("SELECT set_config($1, $2, false)", name, value)
            assert await reader.column("SELECT current_setting($1)", name) == [usual]
        await failure(reader.column("SELECT 'x'", timezone="Nowhere/Land"))
        await reader.column("SELECT set_config('TimeZone', 'Asia/Tokyo', false)")
        assert await reader.column("SELECT current_setting('TimeZone')") == ["UTC"]


def test_an_error_after_many_rows_is_an_error(reading):
    @reading()
    async def _(reader):
        before = await reader.column(BACKEND)
        error = await failure(
            reader.column("SELECT (g / (200000 - g))::text FROM generate_series(1, 200000) g")
        )
        assert (error.sqlstate, error.message) == ("22012", "division by zero")
        assert await reader.column(BACKEND) == before


def test_a_reader_that_stops_holds_the_store_back(postgres, reading):
    @reading(url := postgres.database())
    async def _(reader):
        cursor = reader.start(ENDLESS, timeout=5)
        await cursor.fetch()
        tracemalloc.start()
        await asyncio.sleep(0.7)
        held = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert held < 8 << 20
        assert sum([(await cursor.fetch()).nbytes for _ in range(40)]) > 1 << 20
        cursor.close()
        assert (await failure(cursor.fetch())).sqlstate == "57014"
        await until_idle(url)


def test_a_timeout_counts_only_waiting_and_stops_the_store(postgres, reading):
    @reading(url := postgres.database())
    async def _(reader):
        await reader.column(BACKEND)
        cursor = reader.start("SELECT generate_series(1, 200000)::text", timeout=2)
        rows = (await cursor.fetch()).rows
        await asyncio.sleep(2.1)
        while batch := await cursor.fetch():
            rows += batch.rows
        assert rows == 200_000
        errors = await asyncio.gather(*(failure(reader.column(SLEEP, timeout=wait)) for wait in (0.2, 0.1)))
        assert {error.message for error in errors} == {"canceling statement due to statement timeout"}
        await until_idle(url)


def test_a_cancel_never_hits_the_next_query(reading):
    @reading()
    async def _(reader):
        for step in range(25):
            await reader.column(BACKEND)
            # The query ends at about the moment when the cancel is sent.
            cursor = reader.start("SELECT pg_sleep($1::float8)::text", str(0.006 + step * 0.0005))
            waiting = asyncio.create_task(cursor.fetch())
            await asyncio.sleep(0)
            cursor.close()
            assert (await failure(waiting)).sqlstate == "57014"
            assert await reader.column("SELECT 'mine' FROM pg_sleep(0.02)") == ["mine"]


def test_the_catalog_does_not_wait_for_a_full_pool(reading):
    @reading()
    async def _(reader):
        cursor = reader.start(SLEEP)
        assert (await asyncio.wait_for(reader.store.catalog(), 20)).version
        cursor.close()


@pytest.mark.parametrize("crash", [False, True])
def test_a_store_that_goes_down_is_an_error_and_comes_back_by_itself(reading, crash):
    with Postgres() as server:

        @reading(server.url(), connections=3)
        async def _(reader):
            await asyncio.gather(*(reader.column("SELECT pg_sleep(0.05)::text") for _ in range(3)))
            # The loop is blocked meanwhile, so it has not heard that its idle connections are dead.
            server.stop(crash=crash)
            server.start()
            assert await reader.column("SELECT 'back'") == ["back"]

            cursor = reader.start(ENDLESS)
            await cursor.fetch()
            stopping = asyncio.create_task(asyncio.to_thread(server.stop, crash=crash))
            with pytest.raises(Unreachable):
                while await cursor.fetch():
                    pass
            await stopping
            for asking in (reader.column(BACKEND), reader.store.catalog()):
                with pytest.raises(Unreachable, match="the connection was refused"):
                    await asking
            server.start()
            assert await reader.column("SELECT 'back'") == ["back"]


def test_a_frozen_store_is_told_from_a_slow_query(reading):
    with Postgres() as server:

        @reading(server.url())
        async def _(reader):
            assert await reader.column("SELECT 'slow' FROM pg_sleep(3.2)") == ["slow"]
            postmaster = (server.folder / "data" / "postmaster.pid").read_text().split()[0]
            processes = int(postmaster), int(*await reader.column(BACKEND))
            try:
                for process in processes:
                    os.kill(process, signal.SIGSTOP)
                with pytest.raises(Unreachable, match="stopped answering"):
                    await reader.column(BACKEND)
            finally:
                for process in processes:
                    os.kill(process, signal.SIGCONT)
            assert await reader.column("SELECT 'back'") == ["back"]
