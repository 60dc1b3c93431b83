"""The cursor for blocking drivers, on SQLite's, whose connections insist on their own thread."""

import asyncio
import sqlite3
import threading
from types import SimpleNamespace

import pytest

from louver_connectors.store import QueryFailed, Unreachable
from louver_connectors.threaded import Threads

FOREVER = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def scenario(test):
    async def run():
        threads = Threads(lambda: sqlite3.connect(":memory:"), 1)
        try:
            await test(threads)
        finally:
            await threads.close()

    return lambda: asyncio.run(run())


@scenario
async def test_the_driver_stays_just_ahead_of_the_reader(threads):
    made = []
    cursor = threads.cursor(
        lambda db: (made.append(row) or row for row in db.execute(FOREVER.format("i"))), None
    )
    assert [await cursor.fetch(), await cursor.fetch()] == [(1,), (2,)]
    await asyncio.sleep(0.1)
    assert len(made) <= 4
    cursor.close()
    assert await threads.call(lambda db: db.execute("SELECT 7").fetchone()) == (7,)


@scenario
async def test_a_timeout_stops_the_query_and_its_connection_is_not_used_again(threads):
    first = await threads.call(lambda db: db)
    with pytest.raises(QueryFailed) as caught:
        await threads.cursor(lambda db: db.execute(FOREVER.format("count(*)")), 0.05).fetch()
    assert "timeout" in caught.value.message
    assert await threads.call(lambda db: db) is not first


@scenario
async def test_closing_wakes_a_fetch_whether_it_runs_or_waits_for_a_connection(threads):
    cursors = [threads.cursor(lambda db: db.execute(FOREVER.format("count(*)")), None) for _ in range(2)]
    fetches = asyncio.gather(*(cursor.fetch() for cursor in cursors), return_exceptions=True)
    await asyncio.sleep(0.05)
    for cursor in cursors:
        cursor.close()
    assert [error.sqlstate for error in await fetches] == ["57014", "57014"]


@scenario
async def test_a_stale_connection_is_replaced_unseen_but_never_in_mid_result(threads):
    stale = await threads.call(lambda db: db)

    def rows(db):
        if db is not stale:
            yield "first"
        raise Unreachable("gone")

    cursor = threads.cursor(rows, None)
    assert await cursor.fetch() == "first"
    for _ in range(2):
        with pytest.raises(Unreachable):
            await cursor.fetch()


def test_closing_goes_on_interrupting_a_query_that_missed_the_first_interrupt():
    started, missed, stopped = threading.Event(), threading.Event(), threading.Event()
    connection = SimpleNamespace(interrupt=lambda: (stopped if missed.is_set() else missed).set(), close=list)

    def run(_):
        started.set()
        stopped.wait(3)
        return []

    async def close_after_a_cancel():
        threads = Threads(lambda: connection, 1)
        cursor = threads.cursor(run, None)
        fetch = asyncio.create_task(cursor.fetch())
        await asyncio.to_thread(started.wait)
        cursor.close()
        await asyncio.to_thread(missed.wait)
        await asyncio.gather(threads.close(), fetch, return_exceptions=True)

    asyncio.run(close_after_a_cancel())
    assert stopped.is_set()


def test_a_store_that_hangs_takes_none_of_the_shared_threads():
    thawed = threading.Event()

    async def give_up_on_many():
        threads = Threads(lambda: SimpleNamespace(interrupt=thawed.wait, close=list), 40)
        calls = (threads.call(lambda _: thawed.wait(), 0.5) for _ in range(40))
        try:
            assert {type(end) for end in await asyncio.gather(*calls, return_exceptions=True)} == {
                QueryFailed
            }
            await asyncio.sleep(0.1)
            assert await asyncio.wait_for(asyncio.to_thread(int), 10) == 0
        finally:
            thawed.set()
            await threads.close()

    asyncio.run(give_up_on_many())
