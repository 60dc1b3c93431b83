"""The same small tables in any kind of store, so that one check can run on each.

    with stores.server("mysql") as mysql:
        url = mysql.load([Table("people", {"id": "integer", "name": "text"}, [(1, "Ada")], key=("id",))])

Text keeps each store's default collation, as it does for most users.
"""

import datetime as dt
import math
import secrets
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, Final
from urllib.parse import urlsplit
from uuid import UUID

import duckdb
import psycopg
import pyarrow as pa

from testbed import mariadb, trino
from testbed.postgres import Postgres

KINDS: Final = ("postgres", "duckdb", "sqlite", "mysql", "trino")

# Where a store spells one of PostgreSQL's types in another way.
SPELLINGS: Final[dict[str, dict[str, str]]] = {
    "sqlite": {"integer": "int4", "bytea": "blob"},
    "mysql": {
        "real": "float",
        "bytea": "blob",
        "timestamp": "datetime(6)",
        "timestamptz": "timestamp(6)",
        "time": "time(6)",
    },
    "trino": {
        "text": "varchar",
        "bytea": "varbinary",
        "timestamp": "timestamp(6)",
        "timestamptz": "timestamp(6) with time zone",
        "time": "time(6)",
    },
}


@dataclass(frozen=True)
class Table:
    """`columns` maps names to PostgreSQL's types, which may end in ` not null`; `rows` hold Python values.

    `references` maps a column to the `table.column` that it points at. Trino keeps no keys or indexes.
    """

    name: str
    columns: Mapping[str, str]
    rows: Sequence[Sequence[Any]] = ()
    key: tuple[str, ...] = ()
    indexes: Sequence[tuple[str, ...]] = ()
    unique: Sequence[tuple[str, ...]] = ()
    references: Mapping[str, str] = field(default_factory=dict)

    def native_types(self, kind: str) -> list[str]:
        types = [declared.removesuffix(" not null") for declared in self.columns.values()]
        types = [SPELLINGS.get(kind, {}).get(name, name) for name in types]
        return [name.replace("numeric", "decimal") for name in types]

    def definition(self, kind: str, prefix: str = "") -> list[str]:
        """The statements that make the table and its indexes."""

        def quoted(name: str) -> str:
            return f"`{name}`" if kind == "mysql" else f'"{name}"'

        def listed(names: Sequence[str]) -> str:
            # MySQL indexes only a stated prefix of a text column.
            cut = {n for n in names if kind == "mysql" and self.columns[n].startswith("text")}
            return ", ".join(quoted(name) + "(190)" * (name in cut) for name in names)

        table = prefix + quoted(self.name)
        parts = [
            f"{quoted(name)} {native}" + " not null" * (declared.endswith(" not null") and kind != "trino")
            for (name, declared), native in zip(self.columns.items(), self.native_types(kind), strict=True)
        ]
        if kind == "trino":
            return [f"create table {table} ({', '.join(parts)})"]
        parts += [f"primary key ({listed(self.key)})"] * bool(self.key)
        parts += [f"unique ({listed(names)})" for names in self.unique]
        for name, target in self.references.items():
            other, key = map(quoted, target.split("."))
            parts.append(f"foreign key ({quoted(name)}) references {other} ({key})")
        return [f"create table {table} ({', '.join(parts)})"] + [
            f"create index {quoted('_'.join([self.name, *names]))} on {table} ({listed(names)})"
            for names in self.indexes
        ]


def _plain(value: Any) -> Any:
    """A value as stores without that type keep it. Instants are in UTC."""
    if isinstance(value, dt.datetime) and value.tzinfo:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(value, Decimal):
        return format(value, "f")
    return str(value) if isinstance(value, dt.date | dt.time | UUID) else value


def _postgres(address: str, name: str, tables: Sequence[Table]) -> str:
    url = urlsplit(address)._replace(path=f"/{name}").geturl()
    with psycopg.connect(address, autocommit=True) as admin:
        admin.execute(f"create database {name}")
    with psycopg.connect(url) as connection:
        for table in tables:
            connection.execute(";".join(table.definition("postgres")))
            with connection.cursor().copy(f'copy "{table.name}" from stdin') as copy:
                for row in table.rows:
                    copy.write_row([str(value) if isinstance(value, UUID) else value for value in row])
        connection.execute("analyze")
    return url


def _duckdb(address: str, name: str, tables: Sequence[Table]) -> str:
    path = f"{address}/{name}.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute("set TimeZone = 'UTC'")
        for table in tables:
            connection.execute(";".join(table.definition("duckdb")))
            if table.rows:
                columns = [pa.array(list(map(_plain, column))) for column in zip(*table.rows, strict=True)]
                connection.from_arrow(pa.table(columns, list(table.columns))).insert_into(f'"{table.name}"')
    return path


def _sqlite(address: str, name: str, tables: Sequence[Table]) -> str:
    path = f"{address}/{name}.sqlite"
    with closing(sqlite3.connect(path)) as connection, connection:
        for table in tables:
            connection.executescript(";".join(table.definition("sqlite")))
            insert = f'insert into "{table.name}" values ({", ".join("?" * len(table.columns))})'
            connection.executemany(insert, (list(map(_plain, row)) for row in table.rows))
    return path


def _mysql(address: str, name: str, tables: Sequence[Table]) -> str:
    with mariadb.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(f"create database {name} character set utf8mb4")
        connection.select_db(name)
        for table in tables:
            for statement in table.definition("mysql"):
                cursor.execute(statement)
            insert = f"insert into `{table.name}` values ({', '.join(['%s'] * len(table.columns))})"
            cursor.executemany(insert, [list(map(_plain, row)) for row in table.rows])
            cursor.execute(f"analyze table `{table.name}`")
    return f"{address}/{name}"


def _trino_value(value: Any) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, float) and not math.isfinite(value):
        value = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}[str(value)]
    return "NULL" if value is None else "'" + str(_plain(value)).replace("'", "''") + "'"


def _trino(address: str, name: str, tables: Sequence[Table]) -> str:
    trino.run(address, f"create schema memory.{name}")
    for table in tables:
        trino.run(address, table.definition("trino", f"memory.{name}.")[0])
        types = table.native_types("trino")
        casts = ", ".join(f"cast(c{position} as {native})" for position, native in enumerate(types))
        names = ", ".join(f"c{position}" for position in range(len(types)))
        step = 10_000 // len(types)
        for start in range(0, len(table.rows), step):
            rows = ", ".join(f"({', '.join(map(_trino_value, r))})" for r in table.rows[start : start + step])
            values = f"select {casts} from (values {rows}) v({names})"
            trino.run(address, f'insert into memory.{name}."{table.name}" {values}')
    return f"{address}/memory/{name}"


LOADERS: Final[dict[str, Callable[[str, str, Sequence[Table]], str]]] = {
    "postgres": _postgres,
    "duckdb": _duckdb,
    "sqlite": _sqlite,
    "mysql": _mysql,
    "trino": _trino,
}


@dataclass(frozen=True)
class Server:
    """`address` is an administrator's URL, or the folder that holds an embedded store's files."""

    kind: str
    address: str

    def load(self, tables: Sequence[Table]) -> str:
        """Makes a new database of `tables`, and gives what a policy's `url` would say."""
        return LOADERS[self.kind](self.address, f"test_{secrets.token_hex(6)}", tables)


@contextmanager
def server(kind: str) -> Iterator[Server]:
    """Raises `Unavailable` where that kind of store cannot be had."""
    with ExitStack() as stack:
        if kind in ("duckdb", "sqlite"):
            address = stack.enter_context(tempfile.TemporaryDirectory(prefix=f"louver-{kind}-"))
        elif kind == "postgres":
            address = stack.enter_context(Postgres()).url()
        else:
            address = stack.enter_context((mariadb if kind == "mysql" else trino).server())
        yield Server(kind, address)
