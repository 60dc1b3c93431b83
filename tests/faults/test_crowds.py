"""Slow, idle and oversized clients. The gateway's memory is capped, and others are served throughout."""

import asyncio
import resource
import socket
from contextlib import ExitStack, closing, suppress

import pytest

from louver.cli.addresses import Address
from louver.cli.doors import allow_many_sockets
from louver.cli.serve import listening
from louver.http import connections
from louver.pipeline import Gateway
from louver.pipeline.clients import crowd
from louver.pipeline.rationing import Rationed
from louver_connectors.wire.frames import INT32
from testbed.faults import ONE_ROW, ask, connect, key_of, megabytes, metric, shop_policy, until
from testbed.gateway import Served

MB = 1 << 20
ROOM = 600
KEY = f"Authorization: Bearer {key_of('bo')}\r\n"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, shop):
    allow_many_sockets()
    with Served(shop_policy(tmp_path_factory.mktemp("crowds")), env={"SHOP": shop}) as gateway:
        assert serves(gateway)
        process = gateway.process.pid
        cap = int(megabytes(process, "VmData") + ROOM) * MB
        resource.prlimit(process, resource.RLIMIT_DATA, (cap, cap))
        yield gateway
        assert gateway.stop() == 0
    assert gateway.log().splitlines()[-1].startswith("Listening"), gateway.log()


@pytest.fixture
def dial(gateway):
    with ExitStack() as stack:

        def dial(door, data=b""):
            port = gateway.port if door == "sql" else int(gateway.url.rpartition(":")[2])
            plug = stack.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            with suppress(ConnectionError):
                plug.sendall(data)
            return plug

        yield dial
    until(lambda: metric(gateway, "louver_connections{") == 1)


def serves(gateway):
    with connect(gateway) as connection:
        return connection.execute(ONE_ROW).fetchall() == [("XXXX",)] and ask(gateway, ONE_ROW)[0] == 200


def dropped(gateway, door):
    return metric(gateway, f'louver_connections_dropped_total{{door="{door}"')


def post(path, size, more=""):
    return f"POST {path} HTTP/1.1\r\nHost: x\r\n{more}Content-Length: {size}\r\n\r\n".encode()


@pytest.mark.parametrize("door", ["sql", "http"])
def test_idle_strangers_make_room(gateway, dial, door):
    before = dropped(gateway, door)
    with connect(gateway) as known:
        first, *_ = (dial(door, b"P") for _ in range(crowd.MOST_STRANGERS + 50))
        assert b"clients that have not logged in: the limit is" in first.recv(1000)
        assert serves(gateway)
        assert known.execute(ONE_ROW).rowcount == 1
    assert dropped(gateway, door) >= before + 50


@pytest.mark.parametrize(
    ("door", "data", "said"),
    [
        ("sql", INT32.pack(1 << 30), b"over the limit of 10000"),
        ("http", b"GET /" + b"x" * 9000, b" 400 "),
        ("http", b"GET / HTTP/1.1\r\n" + b"Name: %s\r\n" % (b"x" * 5000) * 20, b" 431 "),
        ("http", post("/v1/sql", 1 << 40, KEY), b" 413 "),
        ("http", post("/v1/sql", 1 << 40), b" 401 "),
        ("http", post("/console/sign-in", 1 << 40), b" 413 "),
    ],
    ids=range(6),
)
def test_what_is_too_large_is_refused_before_it_has_come(dial, door, data, said):
    assert said in dial(door, data).recv(1000)


@pytest.mark.parametrize(
    ("head", "size"),
    [(post("/console/sign-in", MB), MB), (post("/v1/sql", 4 * MB, KEY), 4 * MB)],
    ids=["strangers", "known"],
)
def test_bodies_that_never_end_hold_bounded_memory(gateway, dial, head, size):
    before, request = dropped(gateway, "http"), head + b" " * (size - 1)
    for _ in range(count := (ROOM + 200) * MB // size):
        dial("http", request)
    until(lambda: dropped(gateway, "http") > before + count // 2)
    assert serves(gateway)


def test_messages_that_never_end_hold_bounded_memory(gateway, dial):
    before, message = dropped(gateway, "sql"), b"Q" + INT32.pack(4 * MB) + b" " * (4 * MB - 100)
    with ExitStack() as stack:
        for _ in range(count := (ROOM + 200) // 4):
            connection = stack.enter_context(closing(connect(gateway, "bo")))
            with socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM) as plug:
                plug.settimeout(60)
                with suppress(ConnectionError):
                    plug.sendall(message)
        until(lambda: dropped(gateway, "sql") > before + count // 2)
        assert serves(gateway)


def test_readers_that_stop_hold_up_nobody(gateway, dial):
    body = b'{"sql": "TABLE many"}'
    for _ in range(4):
        assert b" 200 " in dial("http", post("/v1/sql", len(body), KEY) + body).recv(20)
    for _ in range(20):
        dial("http", b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 500)
    assert serves(gateway)


def test_slow_headers_and_a_full_house_are_refused(state, policy_of, monkeypatch):
    policy = policy_of(
        f"roles: {{none: {{}}}}\nusers: {{bo: {{roles: [none], api_key: {key_of('bo')}}}}}".replace(
            "none", "idle"
        )
    )

    async def said(door, data):
        reader, writer = await asyncio.open_connection(*door)
        with closing(writer):
            writer.write(data)
            return await asyncio.wait_for(reader.read(1000), 20)

    async def visit():
        anywhere = Address("127.0.0.1", 0)
        async with listening(Gateway(policy, state), anywhere, anywhere) as (_, door):
            assert b"did not arrive" in await said(door, b"GET /livez HTTP/1.1\r\nHo")
            assert await said(door, b"") == b""
            monkeypatch.setattr(connections, "HEAD_SECONDS", 30)
            assert b" 503 " in await said(door, post("/v1/sql", 0, KEY))

    monkeypatch.setattr(connections, "HEAD_SECONDS", 0.3)
    monkeypatch.setattr(crowd, "MOST_KNOWN", 0)
    asyncio.run(visit())


def test_a_flood_of_probes_shares_few_checks_and_none_gets_an_old_one():
    runs = []

    async def check():
        runs.append(None)
        return len(runs)

    async def flood():
        ready = Rationed(check)
        return [await asyncio.gather(*(ready() for _ in range(1000))) for _ in range(2)]

    assert asyncio.run(flood()) == [[1] * 1000, [2] * 1000]
