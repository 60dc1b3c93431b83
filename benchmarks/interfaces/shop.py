"""A generated shop in any kind of store, and a policy with one user for each way of seeing it."""

import datetime as dt
import random
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from typing import Any, Final

import duckdb
from faker import Faker

from benchmarks.proxy import stage
from testbed import stores

# By the names that the tables show. CSV and Parquet are folders of files.
STORES: Final = {
    "PostgreSQL": "postgres", "MariaDB": "mysql", "SQLite": "sqlite", "DuckDB": "duckdb", "CSV": "csv",
    "Parquet": "parquet", "Trino": "trino",
}  # fmt: skip
COUNTRIES: Final = ["BR", "DE", "IN", "NG", "US"]
# A twentieth of the members have written a note.
NOTES_SHARE: Final = 20
FEW: Final = 1000
BUDGET: Final = {"epsilon": 30, "queries": 5000}

# Each column's type, and its tag.
_TABLES: Final[dict[str, dict[str, tuple[str, Any]]]] = {
    "members": {
        "id": ("integer", "public"), "name": ("text", "name"), "email": ("text", "email"),
        "phone": ("varchar(20)", "phone"), "age": ("integer", "age"), "pay": ("integer", "pay"),
        "joined": ("date", "day"), "balance": ("numeric(12, 2)", "public"),
        "country": ("varchar(2)", {"tag": "public", "values": COUNTRIES}), "plan": ("text", "public"),
    },
    "orders": {
        "id": ("integer", "public"), "member": ("integer", "public"), "total": ("numeric(9, 2)", "public"),
    },
    "notes": {"id": ("integer", "public"), "note": ("text", "note")},
}  # fmt: skip
_MASKS: Final = {
    "name": "redact", "email": "email", "phone": "token", "age": {"bucket": 10}, "pay": "hidden",
    "day": {"truncate": "year"}, "note": "hidden",
}  # fmt: skip
TAGS: Final = {tag: {"default": mask} for tag, mask in _MASKS.items()}
_STATISTICS: Final = {"statistics": {"of": ["shop.*"], "budget": "research"}}
_READS: Final = {"reads": ["shop.*"]}
_KEYED: Final = {"email": "hash", "name": {"fake": "name"}, "pay": {"noise": "10%"}, "note": "scrub"}
_SOME: Final = {"rows": {"shop.members": "id < :most"}}
_ROLES: Final[dict[str, dict[str, Any]]] = {
    "clerk": _READS,
    "support": _READS | {"rows": {"shop.members": "country <> :barred"}},
    "trusted": _READS | {"sees": {"name": "clear"}},
    "keyed": _READS | {"sees": _KEYED},
    "vaulted": _READS | {"sees": {"email": "vault", "phone": "vault"}},
    # Each may cross between tokens and values 100 times an hour.
    "revealer": _READS | {"reveals": ["phone"]},
    "finder": _READS | {"looks_up": ["phone"]},
    "desk": _READS | {"reveals": ["phone"], "looks_up": ["phone"]},
    "analyst": _STATISTICS,
    "publisher": _READS | _SOME,
    "scientist": _STATISTICS | _SOME,
}  # fmt: skip
LIMITS: Final = stage.LIMITS | {"new_rows": "100000000/day"}


def key_of(user: str) -> str:
    return f"{user}-0123456789abcdefghijklmnop"


def source(url: str, names: Collection[str] = _TABLES) -> dict[str, Any]:
    tables = {
        name: {"person": "member" if "member" in own else "id", "columns": {c: own[c][1] for c in own}}
        for name, own in _TABLES.items()
        if name in names
    }
    return {"url": url, "tables": tables}


def policy(url: str, size: int) -> dict[str, Any]:
    """Each role has a user of its name. The users `small` and `large` see that much of the shop."""
    users: dict[str, dict[str, Any]] = {
        role: {"roles": [role], "attributes": {"barred": COUNTRIES[0]}, "api_key": key_of(role)}
        for role in _ROLES
        if role not in ("publisher", "scientist")
    }
    for user, most in ("small", FEW), ("large", size):
        users[user] = {"roles": ["publisher", "scientist"], "attributes": {"most": most}}
    return {
        "sources": {"shop": source(url)},
        "tags": TAGS,
        # The detectors do their work, but do not slow down a client that walks through a table.
        "roles": {name: role | {"guard": "observe"} for name, role in _ROLES.items()},
        "budgets": {"research": BUDGET},
        "users": users,
        "limits": LIMITS,
    }


def sentences(fake: Faker, count: int) -> str:
    """Plain words, with a person and their address in every fourth sentence. Each ends in `!`."""
    return " ".join(
        f"{fake.sentence(12)[:-1]}!"
        if number % 4
        else f"Please write to {fake.name()} at {fake.email()} today!"
        for number in range(count)
    )


@cache
def tables(size: int) -> list[stores.Table]:
    """Made anew on each run, so that nothing can be tuned to them."""
    draw, fake = random.Random(), Faker()
    firsts, lasts = ([make() for _ in range(500)] for make in (fake.first_name, fake.last_name))

    def member(number: int, phone: int) -> tuple[object, ...]:
        first, last, cents = draw.choice(firsts), draw.choice(lasts), draw.randrange(10**6)
        plan = "gold" if cents > draw.randrange(10**6) else "basic"
        return (
            number, f"{first} {last}", f"{first}.{last}{number}@example.org".lower(),
            f"{phone // 10**7}{'- '[number % 2]}{phone % 10**7:07}", draw.randrange(18, 90),
            draw.randrange(20_000, 200_000), dt.date(2010, 1, 1) + dt.timedelta(draw.randrange(6000)),
            Decimal(cents) / 100, draw.choice(COUNTRIES), plan,
        )  # fmt: skip

    rows = {
        "members": list(map(member, range(size), draw.sample(range(2 * 10**9, 10**10), size))),
        "orders": [(n, n // 2, Decimal(draw.randrange(50_000)) / 100) for n in range(2 * size)],
        "notes": [(n, sentences(fake, 2)) for n in range(size // NOTES_SHARE)],
    }
    indexes = {"members": [("phone",)], "orders": [("member",)], "notes": []}
    return [
        stores.Table(name, {c: own[c][0] for c in own}, rows[name], ("id",), indexes[name])
        for name, own in _TABLES.items()
    ]


@contextmanager
def stored(store: str, size: int) -> Iterator[str]:
    """What a policy's `url` would say."""
    kind = STORES[store]
    with stores.server(kind if kind in stores.KINDS else "duckdb") as server:
        url = server.load(tables(size))
        if kind in stores.KINDS:
            yield url
            return
        with tempfile.TemporaryDirectory() as folder:
            with duckdb.connect(url) as engine:
                for name in _TABLES:
                    engine.execute(f"COPY {name} TO '{folder}/{name}.{kind}'")
            yield folder
