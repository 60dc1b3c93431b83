"""A store that fails in the midst of a result gives an error at every door, never a short result."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import IncompleteRead

import psycopg
import pyarrow as pa
import pytest

from louver import Client
from louver.errors import LouverError
from testbed.faults import (
    GATED,
    ONE_ROW,
    SHOP,
    ask,
    connect,
    fetch,
    frozen,
    gate,
    key_of,
    processes_of,
    send,
    shop_policy,
    until,
)
from testbed.gateway import Served

FORMATS = "application/json", "text/csv", "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, server):
    with Served(
        shop_policy(tmp_path_factory.mktemp("store")), env={"SHOP": server.database(SHOP, name="shop")}
    ) as gateway:
        yield gateway
    assert "Traceback" not in gateway.log()


@contextmanager
def dropped(server):
    with psycopg.connect(server.url()) as store:
        store.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'shop'")
    yield


@contextmanager
def restarted(server):
    server.stop(crash=True)
    server.start()
    yield


def hung(server):
    return frozen(processes_of(server))


@pytest.mark.parametrize("fault", [dropped, restarted, hung])
def test_no_short_result_looks_whole(gateway, server, fault):
    with ExitStack() as stack:
        streaming, copying, paging = (stack.enter_context(closing(connect(gateway))) for _ in range(3))
        rows = streaming.cursor().stream("TABLE many", size=1)
        next(rows)
        copying.pgconn.send_query(b"COPY many TO STDOUT")
        copying.pgconn.get_result()
        paging.execute("BEGIN; DECLARE c CURSOR FOR TABLE many; FETCH 10 c")
        sent = [send(gateway, "/v1/sql", {"sql": "TABLE many"}, key_of("ana"), Accept=one) for one in FORMATS]
        responses = [stack.enter_context(closing(connection)).getresponse() for connection in sent]
        assert [response.status for response in responses] == [200] * 3
        pool = stack.enter_context(ThreadPoolExecutor(8))

        def copy():
            while copying.pgconn.get_copy_data(0)[0] >= 0:
                pass
            return copying.pgconn.get_result().status

        with fault(server):
            by_sql = [pool.submit(sum, (1 for _ in rows)), pool.submit(paging.execute, "MOVE ALL c")]
            copied, bodies = pool.submit(copy), [pool.submit(response.read) for response in responses]
            assert [one.exception(60).sqlstate for one in by_sql] == ["08006"] * 2
            assert copied.result(60) == psycopg.pq.ExecStatus.FATAL_ERROR
            assert [type(body.exception(60)) for body in bodies] == [IncompleteRead] * 3
        as_json, _, as_arrow = (body.exception().partial for body in bodies)
        with pytest.raises(json.JSONDecodeError):
            json.loads(as_json)
        with pytest.raises((pa.ArrowException, OSError)):
            pa.ipc.open_stream(as_arrow).read_all()
        until(lambda: ask(gateway, ONE_ROW)[0] == 200)
        assert streaming.execute(ONE_ROW).rowcount == 1


def test_the_python_client_and_an_agent_are_told(gateway, server):
    call = {"name": "query", "arguments": {"sql": GATED}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    with ThreadPoolExecutor() as pool, gate(server.url("shop")) as waiting:
        by_client = pool.submit(Client(gateway.url, api_key=key_of("ana")).sql, GATED)
        by_agent = pool.submit(fetch, gateway, "/mcp", message, key_of("ana"))
        waiting(2)
        with frozen(processes_of(server)):
            assert isinstance(by_client.exception(60), LouverError)
            assert json.loads(by_agent.result(60)[1])["result"]["isError"]
