"""What a team would write with no gateway: the store's own driver, and the usual library for each format.

python bare.py URL SQL     prints the answer as CSV
python bare.py URL         serves POST /json, /csv and /arrow, and prints its port
"""

import csv
import io
import json
import sys
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit


def connect(url: str) -> Any:
    """A cursor. Each driver is imported on use, as it would be in a script for one store."""
    parts = urlsplit(url)
    if parts.scheme == "postgresql":
        import psycopg

        return psycopg.connect(url, autocommit=True).cursor()
    if parts.scheme == "mysql":
        import pymysql

        login = {"user": parts.username, "password": parts.password or "", "database": parts.path[1:]}
        return pymysql.connect(host=parts.hostname, port=parts.port or 0, autocommit=True, **login).cursor()
    if parts.scheme == "trino":
        import trino

        _, catalog, schema = parts.path.split("/")
        return trino.dbapi.connect(
            parts.hostname, parts.port, parts.username, catalog=catalog, schema=schema
        ).cursor()
    if url.endswith(".duckdb"):
        import duckdb

        return duckdb.connect(url, read_only=True)
    import sqlite3

    return sqlite3.connect(url).cursor()


def fetch(cursor: Any, sql: str) -> tuple[list[str], Sequence[Sequence[Any]]]:
    cursor.execute(sql)
    rows = cursor.fetchall()
    return [column[0] for column in cursor.description], rows


def as_json(cursor: Any, sql: str) -> bytes:
    columns, rows = fetch(cursor, sql)
    return json.dumps({"columns": columns, "rows": rows}, default=str).encode()


def as_csv(cursor: Any, sql: str) -> bytes:
    columns, rows = fetch(cursor, sql)
    csv.writer(out := io.StringIO()).writerows([columns, *rows])
    return out.getvalue().encode()


def as_arrow(cursor: Any, sql: str) -> bytes:
    import pyarrow as pa

    if type(cursor).__module__.endswith("duckdb"):
        table = cursor.sql(sql).to_arrow_table()
    else:
        columns, rows = fetch(cursor, sql)
        table = pa.table(list(map(pa.array, zip(*rows, strict=True))), columns)
    with pa.ipc.new_stream(out := pa.BufferOutputStream(), table.schema) as stream:
        stream.write(table)
    return bytes(out.getvalue())


def serve(cursor: Any) -> None:
    import socket

    from aiohttp import web

    async def answer(request: web.Request) -> web.Response:
        encode = {"json": as_json, "csv": as_csv, "arrow": as_arrow}[request.match_info["format"]]
        return web.Response(body=encode(cursor, (await request.json())["sql"]))

    app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
    app.add_routes([web.post("/{format}", answer)])
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.stdout.buffer.write(as_csv(connect(sys.argv[1]), sys.argv[2]))
    else:
        serve(connect(sys.argv[1]))
