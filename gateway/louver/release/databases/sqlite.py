"""A copy into a new SQLite file."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from typing import Final

from louver.errors import BAD_VALUE, Refusal
from louver.release.databases.building import Database, python_values, sized
from louver.release.delivery import Delivery
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver_connectors.store import Batch

# SQLite takes any quoted text as the name of a type.
_PLAIN_NAME: Final = re.compile(r"[\w ]+(\([\d, ]+\))?")
_TYPES: Final = {
    "bool": "BOOLEAN",
    "int2": "INTEGER",
    "int4": "INTEGER",
    "int8": "INTEGER",
    "float4": "REAL",
    "float8": "REAL",
    "bytea": "BLOB",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "uuid": "UUID",
}


class Sqlite(Database):
    errors = sqlite3.Error
    has_schemas = False
    random_uuid = None

    def type(self, table: VisibleTable, column: VisibleColumn) -> str:
        if self.native and _PLAIN_NAME.fullmatch(column.stored.native) and not column.stored.foreign:
            return column.stored.native
        if column.type.name in ("numeric", "varchar"):
            return sized(column.type.name.upper(), column.type)
        return _TYPES.get(column.type.name, "TEXT")

    def insert(self, name: str, table: VisibleTable, batch: Batch) -> None:
        columns = list(map(python_values, batch.texts(), batch.layout.types))
        for column, values in zip(table.columns, columns, strict=True):
            if column.type.name == "numeric" and not all(map(_fits, values)):
                message = f"{table.name}.{column.name} has a number with more digits than SQLite keeps"
                raise Refusal(BAD_VALUE, message, "Copy to another kind of database, or to files.")
        places = ", ".join("?" * len(columns))
        self.connection.executemany(f"INSERT INTO {name} VALUES ({places})", zip(*columns, strict=True))


def _fits(text: str | None) -> bool:
    if text is None or len(text) <= 15 or (text.removeprefix("-").isdigit() and abs(Decimal(text)) < 2**63):
        return True
    return Decimal(repr(float(text))) == Decimal(text)


@contextmanager
def opened(delivery: Delivery, sources: Sequence[str]) -> Iterator[Database]:
    with closing(sqlite3.connect(delivery.named(delivery.claim_file()))) as connection:
        database = Sqlite(connection)
        with database.failing("committing"), connection:
            yield database
