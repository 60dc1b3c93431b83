"""A copy into a new DuckDB file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

import duckdb
import pyarrow as pa

from louver.release.databases.building import Database
from louver.release.delivery import Delivery
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver_connectors.duckdb.holding import held_as
from louver_connectors.store import Batch

_TYPES: Final = {"uuid": "UUID", "json": "JSON", "jsonb": "JSON"}
_CONFIG: Final[dict[str, str | bool | int | float | list[str]]] = {
    "autoinstall_known_extensions": False,
    "memory_limit": "2GB",
}


class DuckDb(Database):
    errors = duckdb.Error
    exact_keys = True
    cascades = False

    def type(self, table: VisibleTable, column: VisibleColumn) -> str:
        if self.native and column.clear and not column.stored.foreign:
            return column.stored.native
        type = column.type.element or column.type
        return (_TYPES.get(type.name) or held_as(type)) + "[]" * bool(column.type.element)

    def insert(self, name: str, table: VisibleTable, batch: Batch) -> None:
        columns = {f"c{at}": column for at, column in enumerate(batch.to_arrow())}
        self.connection.from_arrow(pa.table(columns)).insert_into(name)


@contextmanager
def opened(delivery: Delivery, sources: Sequence[str]) -> Iterator[Database]:
    with duckdb.connect(delivery.named(delivery.claim_file()), config=_CONFIG) as connection:
        database = DuckDb(connection)
        with database.failing("committing"):
            database.run("SET TimeZone = 'UTC'")
            yield database
            database.run("CHECKPOINT")
