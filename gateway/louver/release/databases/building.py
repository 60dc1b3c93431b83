"""Builds a database from a copy's rows, with those of the source's keys and indexes that the rows still meet.

Rows are loaded into bare tables first, and each key is tried on them, since masks and filters can undo
one. Checks and triggers are not copied: their text may hold values that the role must not see.
"""

import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Final

import pyarrow as pa
import pyarrow.compute as pc

from louver.errors import FORBIDDEN, STORE_FAILED, Fault, Refusal
from louver.release.databases.defaults import default_of
from louver.release.delivery import EXISTS, OVERWRITE
from louver.release.identifiers import words_of
from louver.release.links import Link, described, visible
from louver.release.writing import Write
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver_connectors.catalog import Index
from louver_connectors.quoting import identifier
from louver_connectors.store import Batch
from louver_connectors.types import FLOATS, INTEGERS, SqlType
from louver_connectors.values.columns import as_arrow

# The comment on each table in a server, by which a later copy knows that it may replace it.
MARK: Final = "Written by louver release copy"
_INDEX_WORDS: Final = ("index", "ix", "ifk", "fk", "key", "on", "by", "and")


class Database:
    """A target of any kind. If `native`, the source is the same kind of store, so its own types are used."""

    errors: ClassVar[type[Exception]]
    has_schemas: ClassVar = True
    # Whether foreign keys are added to full tables, and whether the two ends must be of just one type.
    alters: ClassVar = False
    exact_keys: ClassVar = False
    temporary: ClassVar = "TEMPORARY"
    counting: ClassVar = ""
    options: ClassVar = ""
    cascades: ClassVar = True
    random_uuid: ClassVar[str | None] = "gen_random_uuid()"

    def __init__(self, connection: Any) -> None:
        self.connection, self.native = connection, False
        self.staged: dict[tuple[str, str], str] = {}
        self.made: list[str] = []
        self._taken: Counter[str] = Counter()

    def type(self, table: VisibleTable, column: VisibleColumn) -> str:
        raise NotImplementedError

    def insert(self, name: str, table: VisibleTable, batch: Batch) -> None:
        raise NotImplementedError

    def run(self, sql: str) -> Any:
        return self.connection.execute(sql)

    def attempt(self, sql: str) -> bool:
        try:
            self.run(sql)
        except self.errors:
            return False
        return True

    def quoted(self, name: str) -> str:
        return identifier(name)

    def indexed(self, table: VisibleTable, column: VisibleColumn) -> str:
        return self.quoted(column.stored.name)

    def code(self, error: Exception) -> str:
        """The cause, without the driver's text, which may quote a value."""
        return type(error).__name__

    def make_room(self) -> None:
        """Called once all rows are loaded."""

    def complete(self, table: VisibleTable, counter: VisibleColumn | None) -> None:
        """Called once the table is full. `counter` is its key, if new rows are to be numbered."""

    def name(self, table: VisibleTable) -> str:
        schema, name = table.store.schema, table.store.name
        if schema == "public" or not self.has_schemas:
            return self.quoted(name if schema == "public" else f"{schema}_{name}")
        return f"{self.quoted(schema)}.{self.quoted(name)}"

    @contextmanager
    def failing(self, doing: str) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            raise Fault(STORE_FAILED, f"the new database failed in {doing} ({self.code(error)})") from None

    @contextmanager
    def table(self, table: VisibleTable) -> Iterator[Write]:
        name = self.staged[table.schema, table.name] = f"louver_{secrets.token_hex(8)}"
        with self.failing(f"taking the rows of {table.name}"):
            columns = ", ".join(f"{self.quoted(c.stored.name)} {self.type(table, c)}" for c in table.columns)
            self.run(f"CREATE {self.temporary} TABLE {name} ({columns}){self.options}")
            yield partial(self.insert, name, table)

    def finish(self, tables: Sequence[VisibleTable], links: Sequence[Link]) -> list[str]:
        notes: list[str] = []
        self._taken.update(table.store.name.lower() for table in tables)
        with self.failing("making its tables, keys and indexes"):
            keys = [self._unique_keys(table, notes) for table in tables]
            kept: list[Link] = []
            for link in links:
                if link.name is not None and (text := described(link, tables)):
                    if cause := self._obstacle(link, tables, keys[link.parent], kept):
                        notes.append(f"Left out the foreign key from {text}: {cause}.")
                    else:
                        kept.append(link)
            self.make_room()
            for at in _parents_first(len(tables), kept):
                own = [link for link in kept if link.child == at]
                self._build(tables[at], keys[at], own, tables, notes)
            for link in kept if self.alters else ():
                if not self.attempt(
                    f"ALTER TABLE {self.name(tables[link.child])} ADD {self._foreign(link, tables)}"
                ):
                    notes.append(f"Left out the foreign key from {described(link, tables)}: it was refused.")
        return notes

    def _listed(self, names: Sequence[str | None]) -> str:
        return ", ".join(self.quoted(name or "") for name in names)

    def _known(self, table: VisibleTable, names: Sequence[str | None]) -> str:
        tests = " AND ".join(f"{self.quoted(name or '')} IS NOT NULL" for name in names)
        return f"SELECT {self._listed(names)} FROM {self.staged[table.schema, table.name]} WHERE {tests}"

    def _any(self, query: str) -> bool:
        return self.run(f"SELECT 1 FROM ({query}) AS found LIMIT 1").fetchone() is not None

    def _has_null(self, table: VisibleTable, name: str) -> bool:
        return self._any(
            f"SELECT 1 AS one FROM {self.staged[table.schema, table.name]} WHERE {self.quoted(name)} IS NULL"
        )

    def _unique_keys(self, table: VisibleTable, notes: list[str]) -> list[Index]:
        keys: dict[object, Index] = {}
        for index in sorted(table.store.indexes, key=lambda index: not index.primary):
            if index.unique and (columns := visible(table, index.columns)):
                grouped = f"{self._known(table, index.columns)} GROUP BY {self._listed(index.columns)}"
                if self._any(f"{grouped} HAVING count(*) > 1") or (
                    index.primary and any(self._has_null(table, c.stored.name) for c in columns)
                ):
                    names = ", ".join(column.name for column in columns)
                    notes.append(
                        f"{table.name}({names}) is no longer unique once masked, so it is only indexed."
                    )
                else:
                    keys.setdefault(index.columns, index)
        return list(keys.values())

    def _obstacle(
        self, link: Link, tables: Sequence[VisibleTable], keys: Sequence[Index], kept: Sequence[Link]
    ) -> str | None:
        child, parent = tables[link.child], tables[link.parent]
        if not any(set(key.columns) == set(link.keys) for key in keys):
            return "what it refers to is not unique"
        for one, other in zip(visible(child, link.columns), visible(parent, link.keys), strict=True):
            exact = not self.exact_keys or self.type(child, one) == self.type(parent, other)
            if not exact or one.type.category != other.type.category:
                return "its ends differ in type"
        if self._any(f"{self._known(child, link.columns)} EXCEPT {self._known(parent, link.keys)}"):
            return "some rows refer to rows that the role does not see"
        if self.exact_keys and not self.alters and link.child in _parents_first(0, kept, link.parent):
            return "this store cannot load tables that refer to themselves"
        return None

    def _foreign(self, link: Link, tables: Sequence[VisibleTable]) -> str:
        target = f"{self.name(tables[link.parent])} ({self._listed(link.keys)})"
        action = f" ON DELETE {link.on_delete}" if link.on_delete and self.cascades else ""
        return f"FOREIGN KEY ({self._listed(link.columns)}) REFERENCES {target}{action}"

    def _build(
        self,
        table: VisibleTable,
        keys: Sequence[Index],
        links: Sequence[Link],
        tables: Sequence[VisibleTable],
        notes: list[str],
    ) -> None:
        name, staged, parts, counter = self.name(table), self.staged[table.schema, table.name], [], None
        own_key = {key.columns for key in keys if key.primary} - {link.columns for link in links}
        for column in table.columns:
            part = f"{self.quoted(column.stored.name)} {self.type(table, column)}"
            required = not column.stored.nullable and not self._has_null(table, column.stored.name)
            if (column.stored.name,) in own_key and column.type.name in INTEGERS:
                filling, counter = self.counting, column
            elif default := default_of(column, self.native, self.random_uuid):
                filling = f" DEFAULT ({default})"
            else:
                # An app leaves out a column that had a default.
                filling, required = "", required and not column.stored.default
            parts.append(part + " NOT NULL" * required + filling)
        parts += [
            f"{'PRIMARY KEY' if key.primary else 'UNIQUE'} ({self._listed(key.columns)})" for key in keys
        ]
        parts += [] if self.alters else [self._foreign(link, tables) for link in links]
        if self.has_schemas and table.store.schema != "public":
            self.run(f"CREATE SCHEMA IF NOT EXISTS {self.quoted(table.store.schema)}")
        self.run(f"CREATE TABLE {name} ({', '.join(parts)}){self.options}")
        self.made.append(name)
        self.run(f"INSERT INTO {name} SELECT * FROM {staged}")
        self.run(f"DROP TABLE {staged}")
        self.complete(table, counter)
        indexed = {key.columns for key in keys}
        for index in table.store.indexes:
            if index.columns not in indexed and (columns := visible(table, index.columns)):
                indexed.add(index.columns)
                listed = ", ".join(self.indexed(table, column) for column in columns)
                if not self.attempt(f"CREATE INDEX {self._index_name(table, index)} ON {name} ({listed})"):
                    names = ", ".join(column.name for column in columns)
                    notes.append(f"Left out the index on {table.name}({names}): it was refused.")

    def _index_name(self, table: VisibleTable, index: Index) -> str:
        """The index's own name, unless that could tell of a hidden column or of a partial index's rows."""
        plain = "_".join([table.store.name, *map(str, index.columns), "idx"])
        known = "|".join(sorted({*words_of(plain).split(), *_INDEX_WORDS}, key=len, reverse=True))
        harmless = not re.sub(rf"{known}|[\W_]", "", index.name.lower())
        name = index.name if harmless and not index.unique else plain[:56]
        self._taken[name.lower()] += 1
        return self.quoted(name if (count := self._taken[name.lower()]) == 1 else f"{name[:56]}_{count}")


def _parents_first(count: int, links: Sequence[Link], *starts: int) -> list[int]:
    """The first `count` tables and `starts`, and all that they refer to. Cycles are cut anywhere."""
    order: list[int] = []
    seen: set[int] = set()

    def visit(table: int) -> None:
        if table not in seen:
            seen.add(table)
            for link in links:
                if link.child == table:
                    visit(link.parent)
            order.append(table)

    for table in (*range(count), *starts):
        visit(table)
    return order


def require_new(name: str, is_source: bool, marks: Sequence[str | None], overwrite: bool) -> None:
    """Refuses a database that is not empty or an earlier copy. `marks` are the comments on its tables."""
    if is_source:
        raise Refusal(FORBIDDEN, f"database {name} is a source of the policy, which Louver never writes to")
    if set(marks) - {MARK}:
        message = f"database {name} already exists, with tables that no release wrote"
        raise Refusal(EXISTS, message, "Name a new or empty database.")
    if marks and not overwrite:
        raise Refusal(EXISTS, f"database {name} already exists, with an earlier copy", OVERWRITE)


def python_values(texts: pa.StringArray, type: SqlType) -> list[Any]:
    """Python values, for a driver that takes rows. Instants are in UTC, with no zone."""
    if type.name == "timestamptz":
        texts = pc.replace_substring_regex(texts, r"\+00$", "")
    elif type.name in (*INTEGERS, "bool", "bytea"):
        texts = as_arrow(texts, type)
    elif type.name in FLOATS:
        return [text if text in (None, "NaN") else float(text) for text in texts.to_pylist()]
    values: list[Any] = texts.to_pylist()
    return values


def sized(name: str, type: SqlType) -> str:
    if type.size is None:
        return name
    return f"{name}({type.size})" if type.scale is None else f"{name}({type.size},{type.scale})"


def same_server(one: tuple[str, int, str], other: tuple[str, int, str]) -> bool:
    """Whether two triples of host, port and database name the same database."""
    local = {"", "localhost", "127.0.0.1", "::1"}
    hosts = {"" if host.startswith("/") or host in local else host.lower() for host in (one[0], other[0])}
    return len(hosts) == 1 and one[1:] == other[1:]
