"""Each way to ask Louver, beside the same with no gateway. Each reads the whole answer, and counts rows."""

import http.client
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Final
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa

from benchmarks.interfaces import bare
from louver import Client
from testbed.gateway import Served

Way = Callable[[str], int]

_ACCEPT: Final = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
}
_ROWS: Final[dict[str, Callable[[bytes], int]]] = {
    "json": lambda body: len(json.loads(body)["rows"]),
    "csv": lambda body: body.count(b"\n") - 1,
    "arrow": lambda body: pa.ipc.open_stream(body).read_all().num_rows,
}


def key_of(user: str) -> str:
    return f"{user}-0123456789abcdefghijklmnop"


@contextmanager
def ways(gateway: Served, user: str, url: str) -> Iterator[dict[str, tuple[Way, Way]]]:
    key, cursor = key_of(user), bare.connect(url)
    client = Client(gateway.url, key)
    with (
        subprocess.Popen([sys.executable, bare.__file__, url], stdout=subprocess.PIPE) as server,
        psycopg.connect(gateway.dsn(user, key, "shop"), autocommit=True) as wire,
    ):
        try:
            assert server.stdout
            address = f"127.0.0.1:{int(server.stdout.readline())}"
            with (
                closing(http.client.HTTPConnection(urlsplit(gateway.url).netloc)) as ours,
                closing(http.client.HTTPConnection(address)) as theirs,
            ):

                def over_http(format: str) -> tuple[Way, Way]:
                    headers = {"Authorization": f"Bearer {key}", "Accept": _ACCEPT[format]}
                    return (
                        lambda sql: _ROWS[format](_post(ours, "/v1/sql", {"sql": sql}, headers)),
                        lambda sql: _ROWS[format](_post(theirs, f"/{format}", {"sql": sql}, {})),
                    )

                def as_agent(sql: str) -> int:
                    call = {"name": "query", "arguments": {"sql": sql}}
                    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
                    reply = _post(ours, "/mcp", message, {"Authorization": f"Bearer {key}"})
                    return len(json.loads(reply)["result"]["structuredContent"]["rows"])

                def by_command(sql: str) -> int:
                    done = gateway.run("query", "--user", user, "--format", "csv", sql)
                    done.check_returncode()
                    return done.stdout.count("\n") - 1

                def by_script(sql: str) -> int:
                    return _ROWS["csv"](subprocess.check_output([sys.executable, bare.__file__, url, sql]))

                yield {
                    "wire": (
                        lambda sql: len(bare.fetch(wire.cursor(), sql)[1]),
                        lambda sql: len(bare.fetch(cursor, sql)[1]),
                    ),
                    **{f"HTTP {format}": over_http(format) for format in _ACCEPT},
                    "Python client": (
                        lambda sql: len(client.sql(sql)),
                        lambda sql: len(
                            pa.ipc.open_stream(_post(theirs, "/arrow", {"sql": sql}, {})).read_pandas()
                        ),
                    ),
                    "MCP": (as_agent, over_http("json")[1]),
                    "command": (by_command, by_script),
                }
        finally:
            server.kill()


def _post(connection: http.client.HTTPConnection, path: str, body: Any, headers: dict[str, str]) -> bytes:
    connection.request("POST", path, json.dumps(body).encode(), headers)
    response = connection.getresponse()
    if response.status != 200:
        raise AssertionError(response.read()[:500])
    return response.read()
