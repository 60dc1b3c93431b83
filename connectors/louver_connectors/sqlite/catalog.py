"""A SQLite file's tables, keys and indexes, with each declared type read as what it is meant to hold.

SQLite enforces no declared type, so `fitting` says what a value must be for that reading to be true.
"""

import re
import sqlite3
from itertools import groupby
from typing import Final

from louver_connectors import types
from louver_connectors.catalog import Catalog, ForeignKey, Index, StoreColumn, StoreTable, action_of
from louver_connectors.types import SqlType

# The first pattern that a declared type matches decides. Lengths are not enforced, so they are dropped.
_TYPES: Final = {
    r"^(INT2|SMALLINT)$": types.INT2,
    r"^INT4$": types.INT4,
    r"^(UNSIGNED )?(TINY|SMALL|MEDIUM|BIG ?)?INT(EGER|8|64)?\b": types.INT8,
    r"^(?!.*INT).*(CHAR|CLOB|TEXT)": types.TEXT,
    r"^(BLOB|BYTEA)": types.BYTEA,
    r"^(REAL|FLOAT|DOUBLE)": types.FLOAT8,
    r"^(NUMERIC|DECIMAL)": types.NUMERIC,
    r"^BOOL(EAN)?$": types.BOOL,
    r"^UUID$": types.UUID,
    r"^DATE$": types.DATE,
    r"^TIMESTAMP(TZ|.* WITH TIME ZONE)": types.TIMESTAMPTZ,
    r"^(DATETIME|TIMESTAMP)": types.TIMESTAMP,
    r"^TIME(\(\d\))?$": types.TIME,
}
_DIGITS: Final = re.compile(r"\(\s*(\d{1,3})\s*(?:,\s*(\d{1,3})\s*)?\)")

_MOMENT: Final = "typeof({0}) = 'text' AND louver_timestamp({0}) IS NOT NULL"
_FITS: Final = {
    "int2": "typeof({0}) = 'integer' AND {0} BETWEEN -32768 AND 32767",
    "int4": "typeof({0}) = 'integer' AND {0} BETWEEN -2147483648 AND 2147483647",
    "int8": "typeof({0}) = 'integer'",
    "text": (
        "typeof({0}) <> 'blob' AND NOT instr(CAST({0} AS BLOB), x'00')"
        " AND ({0} NOT GLOB '*[^ -~]*' OR louver_is_utf8(CAST({0} AS BLOB)))"
    ),
    "bytea": "typeof({0}) = 'blob'",
    "float8": "typeof({0}) = 'real'",
    "numeric": "typeof({0}) IN ('integer', 'real') AND abs(1.0 * {0}) < 9e999",
    "bool": "typeof({0}) = 'integer' AND {0} IN (0, 1)",
    "uuid": "typeof({0}) = 'text' AND {0} GLOB '" + "-".join("[0-9a-f]" * n for n in (8, 4, 4, 4, 12)) + "'",
    "date": "{0} = date({0}, '+0 days') AND {0} >= '0001-'",
    "time": "typeof({0}) = 'text' AND louver_time({0}) IS NOT NULL",
    "timestamp": _MOMENT,
    "timestamptz": _MOMENT,
}

# Begins a statement that reads each value through `fitting`, and so needs no check beforehand.
SELF_CHECKING: Final = "/* checks its own values */ "


def fitting(name: str, column: StoreColumn) -> str:
    """SQL that is true where the value `name`, if there is one, is of the column's type."""
    type = column.type
    test = _FITS[type.name].format(name)
    if type.size is not None and type.scale is not None:
        # Sums of binary fractions, such as 0.1 + 0.2, miss their decimal by a hair.
        units = f"{name} * 1e{min(type.scale, 30)}"
        hair = f"1e-4 + abs(1e-15 * {units})" if type.scale else "0"
        test += f" AND abs({units} - round({units})) <= {hair}"
        test += f" AND abs(1.0 * {name}) < 1e{type.size - type.scale}"
    return f"({name} IS NULL OR {test})"


def _column(name: str, native: str, nullable: bool, default: str | None) -> StoreColumn:
    type = next((type for pattern, type in _TYPES.items() if re.search(pattern, native.upper())), None)
    if type is types.NUMERIC and (digits := _DIGITS.search(native)):
        type = SqlType("numeric", int(digits[1]), int(digits[2] or 0))
    return StoreColumn(
        name, type or types.TEXT, nullable, native, foreign=type is None, default=default or ""
    )


def _table(link: sqlite3.Connection, name: str, kind: str) -> StoreTable:
    listed = 'SELECT name, type, "notnull", dflt_value, pk FROM pragma_table_xinfo(?) WHERE hidden <> 1'
    columns = link.execute(listed, [name]).fetchall()
    indexes = []
    listed = 'SELECT name, "unique", partial, origin FROM pragma_index_list(?) ORDER BY name'
    for index, unique, partial, origin in link.execute(listed, [name]).fetchall():
        keys = link.execute("SELECT name FROM pragma_index_info(?) ORDER BY seqno", [index])
        # A partial index's condition is an expression that decides its rows' place, as a key does.
        parts = (*(key for (key,) in keys), *[None] * partial)
        indexes.append(Index(index, parts, bool(unique and not partial), origin == "pk"))
    # A primary key with no index of its own is the row's number.
    number = None
    if not any(index.primary for index in indexes):
        number = next((column for column, *_, position in columns if position), None)
        indexes += [Index("rowid", (number,), True, True)] if number else []
    references = []
    listed = """
        SELECT k.id, t.name, k.on_delete, k."from",
            coalesce(k."to", (SELECT name FROM pragma_table_info(t.name) WHERE pk = k.seq + 1))
        FROM pragma_foreign_key_list(?) k JOIN sqlite_master t ON t.name = k."table" COLLATE NOCASE
        ORDER BY k.id, k.seq"""
    for (key, target, rule), rows in groupby(link.execute(listed, [name]).fetchall(), lambda row: row[:3]):
        *_, own, targets = zip(*rows, strict=True)
        if all(targets):
            references.append(
                ForeignKey(f"{name}_fkey{key}", own, "public", target, targets, action_of(rule))
            )
    return StoreTable(
        "public",
        name,
        ("main", name),
        tuple(
            _column(c, native, not (required or c == number), default)
            for c, native, required, default, _ in columns
        ),
        "view" if kind == "view" else "table",
        tuple(indexes),
        tuple(references),
    )


def read_catalog(link: sqlite3.Connection) -> Catalog:
    tables, unreadable = [], []
    listed = """
        SELECT name, type FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY name"""
    for name, kind in link.execute(listed).fetchall():
        try:
            tables.append(_table(link, name, kind))
        except sqlite3.OperationalError as error:
            # A view over a table that is gone, or a virtual table whose module is not here.
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            unreadable.append((name, str(error)))
    return Catalog(tuple(tables), version=sqlite3.sqlite_version, unreadable=tuple(unreadable))
