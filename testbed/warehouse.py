"""A database and a policy of any size, as a large organisation might have them.

Each schema has `people`, whose `records` hang on them, and further tables hang on those by `via`. Every table
has 20 columns, a third of them tagged. Every role reads all tables, under masks and a filter of its own.
"""

from collections.abc import Iterator
from typing import Final

import psycopg

from testbed.postgres import Postgres

PER_SCHEMA: Final = 50
COLUMNS: Final = {
    "id": ("integer", "public"), "parent_id": ("integer", "public"), "store": ("integer", "store"),
    "name": ("text", "name"), "email": ("text", "email"), "phone": ("varchar(30)", "phone"),
    "born": ("date", "birth_date"), "pay": ("numeric(10,2)", "pay"),
    **{f"fact_{n}": (("integer", "text", "date")[n % 3], "public") for n in range(12)},
}  # fmt: skip


def names(tables: int) -> list[str]:
    return [f"s{n // PER_SCHEMA}.{f't{n}' if n else 'people'}" for n in range(tables)]


def sql(tables: int) -> Iterator[str]:
    """PostgreSQL's statements, a schema's at a time. `s0.people` gets 1,000 rows."""
    columns = ", ".join(f"{name} {type}" for name, (type, _) in COLUMNS.items())
    listed = names(tables)
    for start in range(0, tables, PER_SCHEMA):
        made = (f"create table {t} ({columns}, primary key (id))" for t in listed[start : start + PER_SCHEMA])
        yield ";".join([f"create schema s{start // PER_SCHEMA}", *made])
    yield (
        "insert into s0.people (id, store, name, email) "
        "select n, 0, 'Person ' || n, 'p' || n || '@example.org' from generate_series(1, 1000) n;"
        "analyze s0.people"
    )


def database(store: Postgres, tables: int) -> str:
    """Its URL."""
    with psycopg.connect(url := store.database(), autocommit=True) as owner:
        for statements in sql(tables):
            owner.execute(statements.encode())
    return url


def policy(url: str, tables: int, roles: int) -> str:
    """Each role `rN` has a user `uN`, whose API key is `key-of-uN`."""
    lines, listed = ["version: 1", "sources:", "  big:", f"    url: {url}", "    tables:"], names(tables)
    for n, name in enumerate(listed):
        via = f"{{via: parent_id, table: {listed[n - n % 10 + 1 - (n % 10 < 2)]}, key: id}}"
        lines += [
            f"      {name}:",
            f"        person: {'id' if not n else 'parent_id' if n % 10 < 2 else via}",
        ]
        lines += ["        columns:", *(f"          {column}: {tag}" for column, (_, tag) in COLUMNS.items())]
    lines += [
        "tags: {store: {default: clear}, name: {default: redact}, email: {default: token},",
        "  phone: {default: blank}, birth_date: {default: {truncate: year}}, pay: {default: {bucket: 1000}}}",
        "limits: {requests: none, new_rows: none}",
        "roles:",
    ]
    for n in range(roles):
        rows = f'"tag:store": value = {n}' if n % 2 else f"big.s0.people: store = {n}"
        sees = f"phone: {{keep_last: {n % 5}}}, pay: {{bucket: {n + 1}}}"
        lines.append(f"  r{n}: {{reads: [big.*], sees: {{{sees}}}, rows: {{{rows}}}, guard: observe}}")
    lines += ["users:", *(f"  u{n}: {{roles: [r{n}], api_key: key-of-u{n}}}" for n in range(roles))]
    return "\n".join(lines) + "\n"
