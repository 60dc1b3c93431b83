"""One running gateway before two tables of 100,000 people: generated in PostgreSQL, and Adult in SQLite."""

import csv
import json
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Final, NamedTuple

import psycopg

from testbed import PUBLIC_DATA, Unavailable, drains
from testbed.gateway import Served, write_policy
from testbed.postgres import Postgres

ROWS: Final = 100_000
_RAISED: Final = {
    "requests": "100000000/minute", "rows": "100000000000/hour", "bytes": "100000GB/hour",
    "new_rows": "100000000/day",
}  # fmt: skip
_ADULT: Final = {"age": 0, "education": 3, "occupation": 6, "sex": 9, "hours": 12}
# It has no key, so its rows are known by their values.
_ADULTS: Final = """
CREATE TABLE adults (id int4, age int4, education text, occupation text, sex text, hours int4);
CREATE INDEX by_id ON adults (id);
"""
_MEMBERS: Final = """
CREATE TABLE members AS SELECT 'M' || id AS code, name, email, salary FROM customers;
ALTER TABLE members ADD PRIMARY KEY (code);
CREATE INDEX ON customers (email);
ANALYZE;
"""


class People(NamedTuple):
    """`text` and `number` are tagged columns that the roles see in clear; `group` is a public one."""

    source: str
    table: str
    text: str
    number: str
    group: str


SETS: Final = (
    People("shop", "customers", "email", "salary", "country"),
    People("census", "adults", "occupation", "age", "sex"),
)


class Stage:
    def __init__(self, gateway: Served, users: int) -> None:
        self.gateway, self.users = gateway, users
        self._unused = iter(range(users))

    def newcomer(self, source: str, role: str = "clerk") -> tuple[str, psycopg.Connection[Any]]:
        """A user who has asked nothing yet, and their connection. A clerk has the default limits."""
        number = next(self._unused)
        url = f"{self.gateway.dsn(f'u{number}', key_of(number), source)}?options=-crole%3D{role}"
        return f"u{number}", psycopg.connect(url, autocommit=True)

    def events(self) -> list[dict[str, Any]]:
        """The audit log's records of the guard, and its first of each query, in order."""
        [log] = (self.gateway.state / "audit").glob("*.jsonl")
        events = (json.loads(line)["event"] for line in log.read_text().split("\n")[:-1])
        return [event for event in events if not event.get("continued")]


def key_of(number: int) -> str:
    return f"benchmark-key-of-user-{number:06}"


@contextmanager
def staged(users: int) -> Iterator[Stage]:
    if not (adult := PUBLIC_DATA / "adult" / "adult.data").exists():
        raise Unavailable(f"Adult is not in {PUBLIC_DATA}; set LOUVER_DATA to the folder of the public data")
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        records = [row for row in csv.reader(adult.read_text().splitlines(), skipinitialspace=True) if row]
        rows = ([id, *(row[at] for at in _ADULT.values())] for id, row in enumerate(cycle(records), 1))
        with closing(sqlite3.connect(census := Path(scratch, "census.sqlite"))) as database, database:
            database.executescript(_ADULTS)
            database.executemany("INSERT INTO adults VALUES (?, ?, ?, ?, ?, ?)", islice(rows, ROWS))
        columns = dict.fromkeys(_ADULT, "census") | {"id": "public", "sex": "public"}
        reads = {"reads": ["shop.*", "census.*"]}
        clear = reads | {"sees": drains.SEES | {"census": "clear"}}
        roles = {
            "clerk": clear,
            "raised": clear | {"limits": _RAISED},
            "masked": reads | {"limits": _RAISED},
        }
        url = server.database(drains.CUSTOMERS.format(rows=ROWS) + drains.KEYS + _MEMBERS)
        tags = {"code": "public", "name": "name", "email": "email", "salary": "salary"}
        policy = {
            "version": 1,
            "sources": {
                "shop": {
                    "url": url,
                    "tables": drains.TABLES | {"members": {"person": "code", "columns": tags}},
                },
                "census": {"url": str(census), "tables": {"adults": {"person": "id", "columns": columns}}},
            },
            "tags": drains.TAGS | {"census": {"default": "redact"}},
            "roles": roles,
            "users": {
                f"u{number}": {"roles": [*roles], "api_key": key_of(number)} for number in range(users)
            },
        }
        with Served(write_policy(Path(scratch), json.dumps(policy))) as gateway:
            yield Stage(gateway, users)
