import asyncio
import itertools

import pytest

from louver_connectors.pool import Crowded, Pool
from louver_connectors.store import Unreachable


class Server:
    def __init__(self, room=99):
        self.room, self.down, self.open, self.numbers = room, False, set(), itertools.count(1)

    async def connect(self):
        await asyncio.sleep(0)
        if self.down or len(self.open) >= self.room:
            raise Unreachable("down") if self.down else Crowded("full")
        self.open.add(number := next(self.numbers))
        return number

    def pool(self, size, patience=30):
        return Pool(self.connect, self.open.remove, size, patience)


async def acquire(pool):
    return pool.take() or await pool.request()


@pytest.mark.parametrize(("room", "opened"), [(99, 3), (2, 2)])
def test_all_are_served_in_order_within_our_bound_and_the_stores(room, opened):
    async def scenario():
        server, order = Server(room), []
        pool = server.pool(3)

        async def use(number):
            connection = await acquire(pool)
            order.append(number)
            await asyncio.sleep(0)
            pool.release(connection)

        await asyncio.gather(*map(use, range(200)))
        assert (order, len(server.open)) == (list(range(200)), opened)
        pool.close()
        assert not server.open

    asyncio.run(scenario())


def test_a_wait_ends_with_the_reason():
    async def scenario():
        pool = Server().pool(1, patience=0.05)
        await acquire(pool)
        for _ in range(2):
            with pytest.raises(Unreachable, match=r"all 1 connections to the store stayed busy for 0\.05 s"):
                await acquire(pool)

    asyncio.run(scenario())


@pytest.mark.parametrize("cause", ["down", "full"])
def test_everyone_hears_that_the_store_is_unusable_and_the_next_request_tries_again(cause):
    async def scenario():
        server = Server(room=0)
        server.down, pool = cause == "down", server.pool(2, patience=0.5)
        errors = await asyncio.gather(*(acquire(pool) for _ in range(50)), return_exceptions=True)
        assert {str(error) for error in errors} == {cause}
        server.down, server.room = False, 1
        assert await acquire(pool) == 1

    asyncio.run(scenario())


def test_a_waiter_who_leaves_just_as_it_is_served_loses_no_connection():
    async def scenario():
        pool = Server().pool(1)
        connection = await acquire(pool)
        turn = pool.request()
        pool.release(connection)
        pool.withdraw(turn)
        assert pool.take() == connection

    asyncio.run(scenario())
