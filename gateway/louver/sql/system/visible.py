"""A role's tables as the catalog describes them: the one place where anything passes from a store's catalog.

A key or index shows only if it is still true of the masked columns, and under a name that tells nothing.
"""

from collections.abc import Sequence

from louver.sql.fitting import VisibleColumn, VisibleTable, is_authored
from louver.sql.stored import TableKey
from louver.sql.tree import Constant
from louver.sql.view import View
from louver.sql.walk import walk
from louver_connectors.catalog import ForeignKey, Index, StoreColumn, StoreTable


def visible_tables(view: View) -> list[StoreTable]:
    by_store_name = {(table.store.schema, table.store.name): table for table in view.tables.values()}
    return [
        StoreTable(
            table.schema,
            table.name,
            (),
            tuple(StoreColumn(column.name, column.type, _nullable(column)) for column in table.columns),
            table.store.kind,
            _indexes(table),
            _foreign_keys(table, by_store_name),
        )
        for table in view.tables.values()
    ]


def _nullable(column: VisibleColumn) -> bool:
    """A mask gives NULL for a value only if it blanks it, or holds the policy's own SQL."""
    blanks = not column.keyed and any(type(n) is Constant and n.text is None for n in walk(column.value))
    return column.stored.nullable or blanks or is_authored(column.grant.mask)


def _faithful(table: VisibleTable, stored: Sequence[str | None]) -> list[VisibleColumn]:
    """The columns of these names in the store, if the role can tell all of their values apart."""
    return [table.columns[position] for position in table.distinguishing(stored)]


def _name(table: VisibleTable, own: str, columns: Sequence[VisibleColumn], ending: str) -> str:
    """The store's name, unless it mentions a hidden column, as that of a covering or partial index may."""
    hidden = {column.name for column in table.store.columns} - {
        column.stored.name for column in table.columns
    }
    if not any(name.lower() in own.lower() for name in hidden):
        return own
    return "_".join([table.name, *(column.name for column in columns if ending != "pkey"), ending])


def _indexes(table: VisibleTable) -> tuple[Index, ...]:
    found = []
    for index in table.store.indexes:
        if columns := _faithful(table, index.columns):
            name = _name(
                table, index.name, columns, "pkey" if index.primary else "key" if index.unique else "idx"
            )
            found.append(Index(name, tuple(column.name for column in columns), index.unique, index.primary))
    return tuple(found)


def _foreign_keys(table: VisibleTable, tables: dict[TableKey, VisibleTable]) -> tuple[ForeignKey, ...]:
    def meaning(columns: Sequence[VisibleColumn]) -> list[object]:
        return [c.keyed and (c.keyed.mask, c.keyed.tag, c.keyed.family) for c in columns]

    found = []
    for key in table.store.foreign_keys:
        if (target := tables.get((key.schema, key.table))) and (columns := _faithful(table, key.columns)):
            keys = _faithful(target, key.keys)
            if meaning(columns) == meaning(keys):
                names, there = (tuple(column.name for column in side) for side in (columns, keys))
                found.append(
                    ForeignKey(
                        _name(table, key.name, columns, "fkey"), names, target.schema, target.name, there
                    )
                )
    return tuple(found)
