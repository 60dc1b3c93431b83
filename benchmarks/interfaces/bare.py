"""What a team would write with no gateway: the store's own driver, and the usual library for each job.

It checks no key, keeps no limits and records nothing. Libraries load on use, as in a script for one job.

python bare.py URL FOLDER SQL MASK     prints the answer as CSV
"""

import csv
import hmac
import io
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Rows = Sequence[Sequence[Any]]

_KEY = b"+" * 32
_NAMES = [f"{first} {last}" for first in ("Ana", "Bo", "Cy", "Di") for last in ("Eze", "Fox", "Gao", "Haas")]
_CONTACTS = re.compile(r"[\w.]+@[\w.]+|\+?\d[\d -]{7,}\d")


def connect(url: str, lasting: bool) -> Any:
    """A cursor. One that is `lasting` loads CSV files once, and not for each query."""
    parts = urlsplit(url)
    if parts.scheme == "postgresql":
        import psycopg

        return psycopg.connect(url, autocommit=True).cursor()
    if parts.scheme == "mysql":
        import pymysql

        login = {"user": parts.username, "password": parts.password or "", "database": parts.path[1:]}
        return pymysql.connect(host=parts.hostname, port=parts.port or 0, autocommit=True, **login).cursor()
    if parts.scheme == "trino":
        import trino

        _, catalog, schema = parts.path.split("/")
        return trino.dbapi.connect(
            parts.hostname, parts.port, parts.username, catalog=catalog, schema=schema
        ).cursor()
    if url.endswith(".sqlite"):
        import sqlite3

        return sqlite3.connect(url).cursor()
    import duckdb

    if url.endswith(".duckdb"):
        return duckdb.connect(url, read_only=True)
    engine = duckdb.connect()
    for file in Path(url).iterdir():
        kind = "TABLE" if lasting and file.suffix == ".csv" else "VIEW"
        engine.execute(f"CREATE {kind} {file.stem} AS FROM '{file}'")
    return engine


def _tokens(phones: Sequence[str], back: bool = False) -> list[str]:
    from fastfpe import ff1

    cipher, key = ff1.decrypt if back else ff1.encrypt, _KEY.hex()
    digits = (cipher(key, "", "0123456789", phone[:3] + phone[4:]) for phone in phones)
    return [f"{own[:3]}{phone[3]}{own[3:]}" for own, phone in zip(digits, phones, strict=True)]


def _digest(value: object) -> bytes:
    return hmac.digest(_KEY, str(value).encode(), "sha256")


class Bare:
    """A mask is applied to the last column, and may then sort or filter the rows."""

    def __init__(self, url: str, folder: Path, lasting: bool = True) -> None:
        self.cursor, self._folder, self._vault = connect(url, lasting), folder, None
        self._masks: dict[str, Callable[[Sequence[Any]], list[Any]]] = {
            "token": _tokens,
            "reveal": lambda values: _tokens(values, back=True),
            "hash": lambda values: [_digest(value)[:8].hex() for value in values],
            "fake": lambda values: [_NAMES[_digest(value)[0] % len(_NAMES)] for value in values],
            "noise": lambda values: [round(value * (0.9 + _digest(value)[0] / 1275)) for value in values],
            "scrub": lambda values: [_CONTACTS.sub("[contact]", value) for value in values],
            "vault": self._vaulted,
        }

    def fetch(self, sql: str, mask: str = "") -> tuple[list[str], Rows]:
        self.cursor.execute(sql)
        rows = self.cursor.fetchall()
        mask, _, then = mask.partition(", ")
        if mask:
            masked = self._masks[mask]([row[-1] for row in rows])
            rows = [(*row[:-1], value) for row, value in zip(rows, masked, strict=True)]
        if then == "ordered":
            rows.sort(key=lambda row: row[-1])
        elif then == "like":
            rows = [row for row in rows if "-" in row[-1]]
        return [column[0] for column in self.cursor.description], rows

    def json(self, sql: str, mask: str = "") -> bytes:
        columns, rows = self.fetch(sql, mask)
        return json.dumps({"columns": columns, "rows": rows}, default=str).encode()

    def csv(self, sql: str, mask: str = "") -> bytes:
        columns, rows = self.fetch(sql, mask)
        csv.writer(out := io.StringIO()).writerows([columns, *rows])
        return out.getvalue().encode()

    def table(self, sql: str, mask: str = "") -> Any:
        import pyarrow as pa

        if not mask and type(self.cursor).__module__.endswith("duckdb"):
            return self.cursor.sql(sql).to_arrow_table()
        columns, rows = self.fetch(sql, mask)
        return pa.table(list(zip(*rows, strict=True)) or [[]] * len(columns), columns)

    def arrow(self, sql: str, mask: str = "") -> bytes:
        return streamed(self.table(sql, mask))

    def _vaulted(self, values: Sequence[str]) -> list[str]:
        import secrets
        import sqlite3

        if not self._vault:
            self._vault = sqlite3.connect(self._folder / "vault.sqlite")
            self._vault.execute("PRAGMA journal_mode = WAL")
            self._vault.execute("CREATE TABLE IF NOT EXISTS vault (value PRIMARY KEY, token UNIQUE)")
        known = "SELECT value, token FROM vault WHERE value IN (SELECT value FROM json_each(?))"
        with self._vault as vault:
            tokens = dict(vault.execute(known, [json.dumps(values)]))
            if new := {value: secrets.token_hex(8) for value in values if value not in tokens}:
                vault.executemany("INSERT INTO vault VALUES (?, ?)", new.items())
        tokens |= new
        return [tokens[value] for value in values]


def streamed(table: Any) -> bytes:
    import pyarrow as pa

    with pa.ipc.new_stream(out := pa.BufferOutputStream(), table.schema) as stream:
        stream.write(table)
    return bytes(out.getvalue())


if __name__ == "__main__":
    sys.stdout.buffer.write(Bare(sys.argv[1], Path(sys.argv[2]), lasting=False).csv(*sys.argv[3:]))
