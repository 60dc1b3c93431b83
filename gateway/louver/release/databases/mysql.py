"""A copy into MySQL or MariaDB, which cannot take back a CREATE or a DROP.

So an earlier copy is only renamed until the new one is whole. On failure what was made is dropped, and
the earlier copy gets its names back.
"""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Final

import pymysql

from louver.errors import BAD_VALUE, STORE_DOWN, Fault, Refusal
from louver.release.databases.building import MARK, Database, python_values, require_new, same_server, sized
from louver.release.delivery import Delivery
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver_connectors.addresses import CONNECT_SECONDS, Address, read_address
from louver_connectors.mysql.store import tls_of
from louver_connectors.store import Batch, Unreachable

_TYPES: Final = {
    "bool": "boolean",
    "int2": "smallint",
    "int4": "int",
    "int8": "bigint",
    "float4": "float",
    "float8": "double",
    "date": "date",
    "time": "time(6)",
    "timestamp": "datetime(6)",
    "timestamptz": "datetime(6)",
    "uuid": "char(36)",
    "json": "json",
    "jsonb": "json",
}
_SETTINGS: Final = """
    SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00', foreign_key_checks = 0"""
_TABLES: Final = (
    "SELECT table_name, table_comment FROM information_schema.tables WHERE table_schema = DATABASE()"
)


class MySql(Database):
    errors = pymysql.Error
    has_schemas = False
    random_uuid = "uuid()"
    alters = exact_keys = True
    # MySQL cannot read a temporary table twice in one query.
    temporary = ""
    counting = " AUTO_INCREMENT"
    options = f" CHARACTER SET utf8mb4 COLLATE utf8mb4_bin COMMENT '{MARK}'"
    # The tables of an earlier copy, each with the name under which it is set aside.
    earlier: Mapping[str, str] = {}

    def type(self, table: VisibleTable, column: VisibleColumn) -> str:
        type, stored = column.type, column.stored
        keys = [index.columns for index in table.store.indexes if index.unique]
        keys += [key.columns for key in table.store.foreign_keys]
        # A key cannot be of a type that has no length.
        keyed = any(stored.name in columns for columns in keys)
        kind = stored.native.partition(" ")[0]
        unfit = kind.startswith(("enum", "set", "bit")) or (keyed and kind.endswith(("text", "blob")))
        if self.native and column.clear and not (stored.foreign or unfit):
            return stored.native
        if type.name == "numeric":
            return sized("decimal", type) if type.size else f"decimal(65,{min(type.scale or 30, 30)})"
        if type.name in ("varchar", "bpchar") and type.size and type.size <= 768:
            return f"varchar({type.size})"
        if type.name == "bytea":
            return "varbinary(255)" if keyed else "longblob"
        return _TYPES.get(type.name) or ("varchar(255)" if keyed else "longtext")

    def indexed(self, table: VisibleTable, column: VisibleColumn) -> str:
        long = self.type(table, column).partition(" ")[0].endswith(("text", "blob"))
        return super().indexed(table, column) + "(191)" * long

    def insert(self, name: str, table: VisibleTable, batch: Batch) -> None:
        rows = zip(*map(python_values, batch.texts(), batch.layout.types), strict=True)
        places = ", ".join(["%s"] * len(table.columns))
        self.connection.cursor().executemany(f"INSERT INTO {name} VALUES ({places})", list(rows))

    def run(self, sql: str) -> Any:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return cursor

    def quoted(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def code(self, error: Exception) -> str:
        return f"{type(error).__name__} {error.args[0] if error.args and type(error.args[0]) is int else ''}"

    def make_room(self) -> None:
        if self.earlier:
            self.run(_renaming(self.earlier.items()))


@contextmanager
def opened(delivery: Delivery, sources: Sequence[str]) -> Iterator[Database]:
    address = _address(delivery.destination.out)
    name = address.path[0]
    delivery.claim_report(Path(f"{Path(name).name}.report.html"))
    is_source = any(same_server(_place(address), _place(_address(url))) for url in sources)
    with ExitStack() as first:
        database = MySql(first.enter_context(_connect(address)))
        with database.failing(f"being made: create database {name} first"):
            if created := not database.attempt(f"USE {database.quoted(name)}"):
                database.run(f"CREATE DATABASE {database.quoted(name)} CHARACTER SET utf8mb4")
                database.run(f"USE {database.quoted(name)}")
            found = dict(database.run(_TABLES).fetchall())
        require_new(name, is_source, list(found.values()), delivery.destination.overwrite)
        database.earlier = {database.quoted(table): f"louver_{secrets.token_hex(8)}" for table in found}
        try:
            yield database
        except BaseException:
            first.close()
            # An interrupt may have left the first connection in the middle of a statement.
            with _connect(address) as another:
                undo = MySql(another).attempt
                undo(f"USE {database.quoted(name)}")
                for table in (*database.staged.values(), *database.made):
                    undo(f"DROP TABLE IF EXISTS {table}")
                if database.earlier:
                    undo(_renaming((aside, own) for own, aside in database.earlier.items()))
                if created:
                    undo(f"DROP DATABASE {database.quoted(name)}")
            raise
        with database.failing("dropping the earlier copy, though the new one is whole"):
            for aside in database.earlier.values():
                database.run(f"DROP TABLE {aside}")


def _renaming(pairs: Iterable[tuple[str, str]]) -> str:
    """It renames all or none."""
    return "RENAME TABLE " + ", ".join(f"{old} TO {new}" for old, new in pairs)


def _address(url: str) -> Address:
    try:
        return read_address(url, "mysql://USER:PASSWORD@HOST:PORT/DATABASE", [1], ["tinyint1"])
    except Unreachable as cause:
        raise Refusal(BAD_VALUE, str(cause)) from None


def _place(address: Address) -> tuple[str, int, str]:
    return address.host, address.port or 3306, address.path[0]


def _connect(address: Address) -> "pymysql.Connection[Any]":
    host, port, _ = _place(address)
    try:
        return pymysql.connect(
            host=host,
            port=port,
            user=address.user,
            password=address.password.encode(),
            autocommit=True,
            connect_timeout=CONNECT_SECONDS,
            init_command=_SETTINGS,
            **tls_of(address),
        )
    except (pymysql.Error, Unreachable) as error:
        raise Fault(STORE_DOWN, f"cannot reach the new database: {error}") from None
