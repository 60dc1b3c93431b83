"""Reads a few rows of each table, and keeps only what they are like. No value and no store's error leaves."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from louver.drafting.values import Profile, profile
from louver.drafting.words import Said, said
from louver.pipeline.checking import store_query
from louver.sql.dialects.portable.lookups import Stored
from louver.sql.dialects.writer import Untranslatable
from louver.sql.tree import Call, Column, Constant, Expr, Scan, Select, SortKey
from louver.sql.walk import new_id
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.descriptions import read_comments
from louver_connectors.store import Layout, QueryFailed, Store
from louver_connectors.types import BOOL, INT4, INT8, TEXT

ROWS: Final = 500
_LONGEST: Final = 1000
_FEWEST_VALUES: Final = 10
_SECONDS: Final = 10.0
_AT_ONCE: Final = 4


@dataclass(frozen=True)
class Evidence:
    """All that is known of a column."""

    stored: StoreColumn
    name: Said
    comment: Said
    values: Profile


@dataclass(frozen=True)
class Surveyed:
    """`name` is the table's in a policy, and `said` what its own name and comment say."""

    name: str
    stored: StoreTable
    said: Said
    columns: Mapping[str, Evidence]

    def spelling(self, column: str) -> str:
        """The store's name for a column that is written in any case; empty if it has none."""
        if column in self.columns:
            return column
        return next((name for name in self.columns if name.lower() == column.lower()), "")


def policy_name(schema: str, table: str) -> str:
    return table if schema == "public" and "." not in table else f"{schema}.{table}"


async def survey(store: Store, catalog: Catalog, sampled: Collection[str]) -> dict[str, Surveyed]:
    """Every table, with the values of those in `sampled`. Raises `StoreError` if the store is lost."""
    comments, turns = await read_comments(store), asyncio.Semaphore(_AT_ONCE)

    async def surveyed(table: StoreTable) -> Surveyed:
        name, remarks = policy_name(table.schema, table.name), comments.get(table.path[-2:], {})
        async with turns:
            values = await _sample(store, catalog, table) if name in sampled else {}
            columns = {
                c.name: Evidence(
                    c,
                    said(c.name),
                    said(remarks.get(c.name, "")[:_LONGEST]),
                    profile(values.get(i, ()), c.type),
                )
                for i, c in enumerate(table.columns)
            }
        own = said(table.name)
        known = own.personal or own.has("person", "thing", "event", "detail")
        return Surveyed(name, table, own if known else said(remarks.get("", "")[:_LONGEST]), columns)

    return {table.name: table for table in await asyncio.gather(*map(surveyed, catalog.tables))}


async def _sample(store: Store, catalog: Catalog, table: StoreTable) -> dict[int, list[str]]:
    """The first rows and, by the primary key, the latest; then the first values of sparse columns of text."""
    scan = Scan(new_id(), table)
    columns = [Column(c.type, scan.id, i) for i, c in enumerate(table.columns)]
    wanted = [column for column in columns if column.type.name != "bytea"]
    values: dict[int, list[str]] = {column.index: [] for column in wanted}

    async def read(some: Sequence[Column], where: Expr | None = None, order: tuple[SortKey, ...] = ()) -> int:
        """How many rows came, or -1 if the store would not give them."""
        select = Select(tuple(map(_cut, some)), scan, where, order=order, limit=Constant(INT8, str(ROWS)))
        try:
            query = store_query(select, catalog, store.dialect)
        except Untranslatable:
            return -1
        cursor, rows = store.execute(query, (), Layout(select.types), _SECONDS), 0
        try:
            while batch := await cursor.fetch():
                rows += batch.rows
                for column, texts in zip(some, batch.texts(), strict=True):
                    values[column.index] += (text[:_LONGEST] for text in texts.drop_null().to_pylist())
        except QueryFailed as failure:
            return rows if failure.sqlstate == "57014" else -1
        finally:
            cursor.close()
        return rows

    rows = await read(wanted) if wanted else 0
    for column in wanted if rows < 0 else ():
        await read([column])
    if rows == ROWS:
        key = next((index.columns for index in table.indexes if index.primary), ())
        by_name = {stored.name: column for stored, column in zip(table.columns, columns, strict=True)}
        if key and key[0] and by_name[key[0]].type.category == "N":
            first = by_name[key[0]]
            # On SQLite a column is read through a check of its type, which hides a key from its index.
            by = Stored(first.type, first, table.columns[first.index]) if store.dialect == "sqlite" else first
            await read(wanted, order=(SortKey(by, descending=True, nulls_first=True),))
        for column in wanted:
            if column.type.category == "S" and len(values[column.index]) < _FEWEST_VALUES:
                await read([column], Call(BOOL, "is not null", (column,)))
    return values


def _cut(column: Column) -> Expr:
    return Call(TEXT, "left", (column, Constant(INT4, str(_LONGEST)))) if column.type == TEXT else column
