"""Each way to ask Louver, beside the same with no gateway. Each reads the whole answer, and counts rows."""

import http.client
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Final, NamedTuple
from urllib.parse import urlsplit

import msgspec
import psycopg
import pyarrow as pa

from benchmarks.interfaces import bare
from benchmarks.interfaces.cells import Work
from benchmarks.interfaces.shop import key_of
from louver import Client
from testbed.gateway import LOUVER, Served, environment

# Each format's media type, and the number of rows in a body.
_FORMATS: Final[dict[str, tuple[str, Callable[[bytes], int]]]] = {
    "JSON": ("application/json", lambda body: len(json.loads(body)["rows"])),
    "CSV": ("text/csv", lambda body: body.count(b"\n") - 1),
    "Arrow": ("application/vnd.apache.arrow.stream", lambda body: len(pa.ipc.open_stream(body).read_all())),
}


class Question(NamedTuple):
    """`sql` is for Louver. The baseline runs `plain`, in the store's dialect, and applies its own `mask`."""

    user: str
    sql: str
    plain: str
    mask: str = ""


class Sides:
    """A gateway and its baselines, before one store. `ways` has both sides of each interface."""

    def __init__(self, gateway: Served, url: str, port: int, source: str, stack: ExitStack) -> None:
        self.gateway, self.url, self.folder = gateway, url, gateway.policy.parent
        self.store = bare.Bare(url, self.folder)
        stack.callback(self.store.cursor.close)
        self._ours, self._theirs = (
            stack.enter_context(closing(http.client.HTTPConnection(address)))
            for address in (urlsplit(gateway.url).netloc, f"127.0.0.1:{port}")
        )
        self.client = cache(lambda user: Client(gateway.url, key_of(user)))
        self.wire = cache(
            lambda user: stack.enter_context(
                psycopg.connect(gateway.dsn(user, key_of(user), source), autocommit=True)
            )
        )
        http_ways = {name: (partial(self._sql, name), partial(self._plain, name)) for name in _FORMATS}
        self.ways: dict[str, tuple[Work, Work]] = {
            "wire": (
                lambda q: len(self.wire(q.user).execute(q.sql).fetchall()),
                lambda q: len(self.store.fetch(q.plain, q.mask)[1]),
            ),
            **http_ways,
            "Python": (
                lambda q: len(self.client(q.user).sql(q.sql)),
                lambda q: len(pa.ipc.open_stream(self.bare("/query/arrow", q[2:])).read_pandas()),
            ),
            "MCP": (lambda q: len(self.tool(q.user, "query", sql=q.sql)["rows"]), http_ways["JSON"][1]),
            "command": (
                lambda q: self.command("query", "--user", q.user, "--format", "csv", q.sql).count("\n") - 1,
                lambda q: (
                    printed(sys.executable, "-P", bare.__file__, url, self.folder, *q[2:]).count("\n") - 1
                ),
            ),
        }

    def http(self, user: str, path: str, body: object = None, accept: str = "application/json") -> bytes:
        return _sent(self._ours, path, body, {"Authorization": f"Bearer {key_of(user)}", "Accept": accept})

    def bare(self, path: str, body: object = None) -> bytes:
        return _sent(self._theirs, path, body, {})

    def tool(self, user: str, name: str, **arguments: str) -> Any:
        call = {"name": name, "arguments": arguments}
        reply = self.http(user, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        if (result := json.loads(reply)["result"]).get("isError"):
            raise AssertionError(result)
        return result["structuredContent"]

    def command(self, *arguments: str | Path) -> str:
        return printed(*LOUVER, *arguments, policy=self.gateway.policy)

    def _sql(self, format: str, question: Question) -> int:
        accept, rows = _FORMATS[format]
        return rows(self.http(question.user, "/v1/sql", {"sql": question.sql}, accept))

    def _plain(self, format: str, question: Question) -> int:
        return _FORMATS[format][1](self.bare(f"/query/{format.lower()}", question[2:]))


@contextmanager
def sides_of(policy: Path, url: str, source: str = "shop") -> Iterator[Sides]:
    server = [sys.executable, "-m", "benchmarks.interfaces.bare_server", url, policy.parent]
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(server, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2])
        )
        stack.callback(process.kill)
        gateway = stack.enter_context(Served(policy))
        assert process.stdout
        yield Sides(gateway, url, int(process.stdout.readline()), source, stack)


def printed(*command: str | Path, policy: Path | None = None) -> str:
    variables = environment({"LOUVER_POLICY": str(policy)} if policy else {})
    # As once installed, modules are compiled only once.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(command, capture_output=True, text=True, env=variables)
    if done.returncode:
        raise AssertionError(f"{command} failed: {done.stderr[-2000:]}")
    return done.stdout


def _sent(connection: http.client.HTTPConnection, path: str, body: object, headers: dict[str, str]) -> bytes:
    data = body if body is None or isinstance(body, bytes) else msgspec.json.encode(body)
    connection.request("POST" if data else "GET", path, data, headers)
    response = connection.getresponse()
    if response.status != 200:
        raise AssertionError(f"{path}: {response.read()[:500]!r}")
    return response.read()
