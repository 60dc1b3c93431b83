"""The guard as an operator and a client meet it: a running gateway, its doors, and the commands."""

import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psycopg
import pytest

from testbed.gateway import Served, write_policy


@pytest.fixture(scope="module")
def hook():
    posts = queue.Queue()

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()


@pytest.fixture(scope="module")
def served(shop_policy, tmp_path_factory, hook):
    guard = {"webhook": hook[0], "trusted_proxies": ["127.0.0.1"], "deny": ["192.0.2.66"]}
    policy = shop_policy(limits={"new_rows": "100/day"}, guard=guard, decoys={"id": [1999]})
    with Served(write_policy(tmp_path_factory.mktemp("served"), policy)) as gateway:
        yield gateway


def key(number):
    return f"key-of-user-{number:03}-0123456789abcdef"


def connect(served, number, password=None):
    return psycopg.connect(served.dsn(f"u{number}", password or key(number), "shop"), autocommit=True)


def post(served, secret, body, path="/v1/sql", **headers):
    headers |= {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
    try:
        response = urlopen(Request(served.url + path, json.dumps(body).encode(), headers))
    except HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read().decode()


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_new_rows_are_one_count_for_every_door_and_outlast_a_restart(served):
    most, many = "select email from customers where id <= 90", "select email from customers where id <= 120"
    with connect(served, 0) as connection:
        for id in [*range(1, 21)] * 2:
            row = connection.execute(
                "select id, name from customers where id = %s", [id], binary=True
            ).fetchall()
            assert row == [(id, f"Person {id}")]
            assert connection.execute(
                "select id from customers where name = %s", row[0][1:], binary=True
            ).fetchall() == [(id,)]
        with connection.cursor().copy(f"copy ({most}) to stdout") as copy:
            assert len([*copy.rows()]) == 90
        with (
            pytest.raises(psycopg.Error, match="100 new rows"),
            connection.cursor().copy(f"copy ({many}) to stdout") as copy,
        ):
            list(copy)
        with (
            pytest.raises(psycopg.Error, match="100 new rows"),
            connection.transaction(),
            connection.cursor("c") as cursor,
        ):
            cursor.execute(many).fetchone()
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "query", "arguments": {"sql": many}},
    }
    assert "100 new rows" in post(served, key(0), call, "/mcp")[2]
    served.stop()
    assert served.run("query", "--user", "u0", many).returncode == 1
    assert served.run("query", "--user", "u0", "select name from customers where id <= 100").returncode == 0
    served.start()
    status, headers, _ = post(served, key(0), {"sql": "select name from customers where id = 101"})
    assert (status, 3000 < int(headers["Retry-After"]) <= 3600) == (429, True)
    assert post(served, key(0), {"sql": most})[0] == 200


def test_an_operator_blocks_and_unblocks_an_open_connection(served):
    with connect(served, 1) as connection:

        def state():
            return connection.pgconn.exec_(b"select total from orders where id = 1").error_field(ord("C"))

        assert [state(), state()] == [None, None]
        assert served.run("guard", "block", "u1", "--for", "2h", "--reason", "lost laptop").returncode == 0
        eventually(lambda: state() == b"53400")
        assert "user u1  block" in served.run("guard").stdout
        assert "lost laptop" in served.run("guard", "explain", "u1").stdout
        assert served.run("guard", "unblock", "u1").returncode == 0
        eventually(lambda: state() is None)


def test_a_step_is_audited_counted_and_posted(served, hook):
    assert post(served, key(2), {"sql": "select name from customers where id = 1999"})[0] == 200
    event = next(event for event in iter(lambda: hook[1].get(timeout=30), None) if event.get("user") == "u2")
    assert (event["step"], event["evidence"]) == ("slow", "read a decoy row of customers")
    assert any('"step":"slow"' in file.read_text() for file in (served.state / "audit").glob("*.jsonl"))
    with urlopen(f"{served.url}/metrics") as response:
        metrics = response.read().decode()
    assert 'louver_guard_steps_total{detector="decoy",role="clerk",step="slow"} 1.0' in metrics
    assert "u2" not in metrics


def test_addresses_are_refused_and_failed_logins_back_off_at_both_doors(served):
    question = {"sql": "select 1"}
    assert post(served, key(3), question, **{"X-Forwarded-For": "192.0.2.66"})[0] == 403
    stranger = {"X-Forwarded-For": "192.0.2.1"}
    eventually(lambda: post(served, "wrong", question, **stranger)[0] == 429)
    assert post(served, "wrong", question)[0] == 401

    def backs_off():
        with pytest.raises(psycopg.OperationalError) as raised:
            connect(served, 3, "wrong")
        return "try again in" in str(raised.value)

    eventually(backs_off)
    connect(served, 3).close()
    assert post(served, key(3), question, **stranger)[0] == 200
