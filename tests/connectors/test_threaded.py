"""The cursor for blocking drivers, on SQLite's, whose connections insist on their own thread."""

import asyncio
import sqlite3
import threading
from types import SimpleNamespace

import pytest

from louver_connectors.batches import from_texts
from louver_connectors.store import Layout, QueryFailed, Unreachable
from louver_connectors.threaded import Threads
from louver_connectors.types import TEXT

FOREVER = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
LAYOUT = Layout((TEXT,))


def start(threads, rows, timeout=None):
    """Each of the `rows` that a connection gives stands for a large batch."""

    def work(db, _):
        return (SimpleNamespace(row=row, nbytes=2**20) for row in rows(db))

    return threads.cursor(work, (), LAYOUT, timeout)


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
    cursor = start(threads, lambda db: (made.append(row) or row for row in db.execute(FOREVER.format("i"))))
    assert [(await cursor.fetch()).row for _ in range(2)] == [(1,), (2,)]
    await asyncio.sleep(0.1)
    assert len(made) <= 4
    cursor.close()
    assert await threads.call(lambda db: db.execute("SELECT 7").fetchone()) == (7,)


@scenario
async def test_a_timeout_stops_the_query_and_its_connection_is_not_used_again(threads):
    first = await threads.call(lambda db: db)
    with pytest.raises(QueryFailed) as caught:
        await start(threads, lambda db: db.execute(FOREVER.format("count(*)")), 0.05).fetch()
    assert "timeout" in caught.value.message
    assert await threads.call(lambda db: db) is not first


@scenario
async def test_closing_wakes_a_fetch_whether_it_runs_or_waits_for_a_connection(threads):
    cursors = [start(threads, lambda db: db.execute(FOREVER.format("count(*)"))) for _ in range(2)]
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

    cursor = start(threads, rows)
    assert (await cursor.fetch()).row == "first"
    for _ in range(2):
        with pytest.raises(Unreachable):
            await cursor.fetch()


@scenario
async def test_only_a_small_whole_result_is_handed_over_without_a_fetch(threads):
    def work(_, parameters):
        for text in parameters:
            if text is None:
                raise QueryFailed("22012", "division by zero")
            yield from_texts([[text]], LAYOUT)

    async def called_back(*parameters):
        heard = asyncio.Queue()
        cursor = threads.cursor(work, ["before"], LAYOUT, None)
        cursor.call_back(heard.put_nowait)
        assert (await heard.get()).split(1)[1] == [["before"]]
        cursor.again(parameters)
        return await heard.get(), cursor

    assert (await called_back("a"))[0].split(1)[1] == [["a"]]
    for parameters in [(), ("a", "b", "c"), ("a" * 2**16,)]:
        whole, cursor = await called_back(*parameters)
        fetched = [(await cursor.fetch()).split(1)[1][0][0] for _ in parameters]
        assert (whole, fetched, await cursor.fetch()) == (None, list(parameters), None)
    whole, cursor = await called_back("a", None)
    assert whole is None
    with pytest.raises(QueryFailed, match="22012"):
        await cursor.fetch()


@scenario
async def test_closing_the_source_ends_what_runs_and_what_waits(threads):
    cursors = [start(threads, lambda db: db.execute(FOREVER.format("i"))) for _ in range(2)]
    await cursors[0].fetch()
    await threads.close()
    for cursor in cursors:
        with pytest.raises(Unreachable, match="closed"):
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
        cursor = start(threads, run)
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
