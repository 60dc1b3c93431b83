"""One table of people in PostgreSQL, with PgBouncer and Louver side by side in front of it."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, NamedTuple

import psycopg
from psycopg import pq

from testbed import Unavailable
from testbed.gateway import Served, write_policy
from testbed.postgres import Postgres, free_port, unprivileged
from testbed.servers import wait_until

KEY: Final = "benchmark-0123456789abcdefghijklmnop"
# Counted and enforced on every request, but never reached.
LIMITS: Final = {"requests": "100000000/minute", "rows": "100000000000/hour", "bytes": "100000GB/hour"}

# One person in ten, whose number ends in 0, is outside the row filter.
_PEOPLE: Final = """
CREATE TABLE people AS SELECT g AS id, 'Person ' || g AS name, 'person' || g || '@example.org' AS email,
    (4000000000000000 + g::bigint * 982451653 % 1000000000000000)::text AS card, 18 + g % 70 AS age,
    CASE WHEN g % 10 = 0 THEN 'FR' ELSE 'DE' END AS country
FROM generate_series(1, {rows}) g;
ALTER TABLE people ADD PRIMARY KEY (id);
CREATE INDEX people_by_card ON people (card);
CREATE TABLE orders (id int PRIMARY KEY, person int, total numeric(9, 2));
"""
_POLICY: Final = """
version: 1
sources:
  shop:
    url: {url}
    tables:
      people:
        person: id
        columns: {{id: public, name: name, email: email, card: card, age: age, country: public}}
      orders:
        person: person
        columns: {{id: public, person: public, total: public}}
tags:
  name: {{default: redact}}
  email: {{default: email}}
  card: {{default: token}}
  age: {{default: {{bucket: 10}}}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: "country = :country"}}}}
  analyst: {{reads: [shop.*]}}
users:
  ana: {{roles: [support], attributes: {{country: DE}}, api_key: {key}}}
  bob: {{roles: [analyst], api_key: {key}-bob}}
limits: {limits}
"""
# Session pooling is its quickest mode, and the one in which every version takes prepared statements.
_PGBOUNCER: Final = """
[databases]
shop = host=127.0.0.1 port={store_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = session
"""


class Stage(NamedTuple):
    """`direct`, `pgbouncer`, `filtered` and `unfiltered` are URLs; the last two are Louver's."""

    rows: int
    folder: Path
    server: Postgres
    gateway: Served
    direct: str
    pgbouncer: str

    @property
    def filtered(self) -> str:
        return self.gateway.dsn("ana", KEY, "shop")

    @property
    def unfiltered(self) -> str:
        return self.gateway.dsn("bob", f"{KEY}-bob", "shop")


@contextmanager
def staged(rows: int) -> Iterator[Stage]:
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        raise Unavailable("pgbouncer was not found; run `apt-get install pgbouncer`")
    with tempfile.TemporaryDirectory() as scratch, Postgres(settings={"shared_buffers": "512MB"}) as server:
        direct, folder = server.database(_PEOPLE.format(rows=rows), name="shop"), Path(scratch)
        with connected(direct) as connection:
            connection.execute("VACUUM ANALYZE")
        policy = write_policy(folder, _POLICY.format(url=direct, key=KEY, limits=json.dumps(LIMITS)))
        with Served(policy) as gateway, _pgbouncer(program, server) as pgbouncer:
            yield Stage(rows, folder, server, gateway, direct, pgbouncer)


def connected(url: str) -> psycopg.Connection[Any]:
    return psycopg.connect(url, autocommit=True)


def fetched(connection: psycopg.Connection[Any], sql: str) -> pq.abc.PGresult:
    """The whole result as libpq holds it, so that the client's own work hides as little as it can."""
    result = connection.pgconn.exec_(sql.encode())
    if result.status != pq.ExecStatus.TUPLES_OK:
        raise AssertionError(f"{result.get_error_message()}: {sql}")
    return result


@contextmanager
def _pgbouncer(program: str, server: Postgres) -> Iterator[str]:
    folder, port = server.folder / "pgbouncer", free_port()
    folder.mkdir()
    (folder / "pgbouncer.ini").write_text(_PGBOUNCER.format(store_port=server.port, port=port))
    (folder / "users.txt").write_text(f'"{server.user}" "{server.password}"\n')
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen([program, "pgbouncer.ini"], stderr=output, **unprivileged(folder))
    try:
        wait_until(lambda: "process up" in log.read_text(), process, log, 30)
        yield server.url("shop").replace(f":{server.port}/", f":{port}/")
    finally:
        process.kill()
        process.wait()
