"""Generated databases whose columns are model-labelled as personal or harmless, to score `louver init` on.

In the .txt files, `= NAME LOCALE` starts a database, with `keyless` if it declares no keys. A table is
`name: column=filling ...`. A filling is a key of `FILLINGS`, `a|b|c` for a choice, `>table` for a reference
to that table's first column, or a format such as `ORD-####`. After it, `!` marks a personal column, `?` one
that could be called either, and `~a_few_words` a comment. Personal values come from Faker.
"""

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any, Final

import psycopg
from faker import Faker

from louver.drafting.sampling import Evidence, Surveyed
from louver.drafting.values import profile
from louver.drafting.words import said
from louver_connectors.catalog import ForeignKey, Index, StoreColumn, StoreTable
from louver_connectors.types import SqlType
from louver_policies.masks import CLEAR
from louver_policies.model import Policy
from testbed.postgres import Postgres
from testbed.stores import Table

ROWS: Final = 120
_COLUMN: Final = re.compile(r"([^=]+)=(.+?)([!?]?)(?:~(.*))?")
_PERSONAL_IN_CHINOOK: Final = "first_name|last_name|birth_date|address|city|postal_code|phone|fax|email"
_TYPES: Final = {"integer": "int4", "bigint": "int8", "boolean": "bool"}
_NOW: Final = dt.datetime(2026, 6, 1)
_WORDS: Final = {
    "kinds": "Steel Oak Compact Wireless Classic Organic Deluxe Travel Winter Garden Mini Smart Nordic Urban",
    "goods": "Lamp Kettle Backpack Chair Speaker Blanket Bottle Desk Jacket Planter Mug Drill Rug Clock",
}

Filling = Callable[[Any, int], Any]


def _goods(fake: Any, row: int) -> str:
    return " ".join(fake.random_element(words.split()) for words in _WORDS.values())


def _recent(fake: Any, row: int) -> dt.datetime:
    return _NOW - dt.timedelta(seconds=fake.random_int(0, 5 * 365 * 86400))


def _born(fake: Any, row: int) -> dt.date:
    return _NOW.date() - dt.timedelta(days=fake.random_int(18 * 365, 85 * 365))


def _between(low: int, high: int) -> Filling:
    return lambda fake, _: fake.random_int(low, high)


def _decimal(low: int, high: int, places: int = 2) -> Filling:
    return lambda fake, _: Decimal(fake.random_int(low * 10**places, high * 10**places)).scaleb(-places)


def _faked(method: str) -> Filling:
    return lambda fake, _: getattr(fake, method)()


_TEXTS: Final = {
    "name": "name", "first": "first_name", "last": "last_name", "email": "free_email",
    "phone": "phone_number", "ip": "ipv4_public",
    "street": "street_address", "city": "city", "zip": "postcode", "ssn": "ssn", "iban": "iban",
    "card": "credit_card_number", "user": "user_name", "company": "company", "job": "job", "url": "url",
    "country": "country_code", "ean": "ean13", "isbn": "isbn13", "sentence": "sentence", "hash": "sha256",
    "nation": "country", "word": "word", "agent": "user_agent",
    "mac": "mac_address", "plate": "license_plate", "passport": "passport_number",
}  # fmt: skip
FILLINGS: Final[dict[str, tuple[str, Filling]]] = {
    **{name: ("text", _faked(method)) for name, method in _TEXTS.items()},
    "id": ("integer", lambda _, row: row + 1),
    "uuid": ("uuid", lambda fake, _: fake.uuid4(cast_to=None)),
    "code": ("text", lambda _, row: f"K{row + 1:05}"),
    "login": ("text", lambda fake, row: f"{fake.user_name()}{row}"),
    "goods": ("text", _goods),
    "small": ("integer", _between(1, 40)),
    "count": ("integer", _between(0, 5000)),
    "year": ("integer", _between(2012, 2026)),
    "age": ("integer", _between(18, 90)),
    "digits": ("bigint", _between(10**8, 10**10)),
    "price": ("numeric(10,2)", _decimal(1, 400)),
    "sum": ("numeric(12,2)", _decimal(100, 20000)),
    "pay": ("numeric(10,2)", _decimal(24000, 140000)),
    "degrees": ("numeric(9,6)", _decimal(35, 60, 6)),
    "bool": ("boolean", _faked("boolean")),
    "moment": ("timestamp", _recent),
    "day": ("date", lambda fake, row: _recent(fake, row).date()),
    "born": ("date", _born),
    "child": ("date", lambda fake, _: _NOW.date() - dt.timedelta(days=fake.random_int(7 * 365, 16 * 365))),
    "born_text": ("text", lambda fake, row: f"{_born(fake, row):%d.%m.%Y}"),
    "born_number": ("integer", lambda fake, row: int(f"{_born(fake, row):%Y%m%d}")),
    "upper_name": ("text", lambda fake, _: f"{fake.last_name()}, {fake.first_name()}".upper()),
    "note": ("text", lambda fake, row: f"{fake.sentence()} {fake.name() if row % 4 == 0 else ''}"),
    "rare_email": ("text", lambda fake, row: fake.free_email() if row % 50 == 7 else _goods(fake, row)),
    "document": ("text", lambda fake, _: json.dumps({"n": fake.name(), "t": fake.phone_number()})),
    "bytes": ("bytea", lambda fake, _: fake.binary(16)),
}


@dataclass(frozen=True)
class Estate:
    """`personal` and `harmless` are pairs of table and column, as are the keys of `comments`."""

    name: str
    tables: list[Table]
    personal: set[tuple[str, str]]
    harmless: set[tuple[str, str]]
    comments: Mapping[tuple[str, str], str]

    def commenting(self) -> str:
        """PostgreSQL's statements."""
        return ";".join(
            f"""comment on column "{t}"."{c}" is '{text}'""" for (t, c), text in self.comments.items()
        )


def chinook(store: Postgres, data: Path) -> tuple[Estate, str]:
    """Loads the public Chinook database, and gives its labels and its URL."""
    url = store.database(
        (data / "chinook/Chinook_PostgreSql.sql").read_text("utf-8").partition("\\c chinook;")[2]
    )
    with psycopg.connect(url) as owner:
        listed = (
            "select table_name, column_name from information_schema.columns where table_schema = 'public'"
        )
        columns = set(owner.execute(listed).fetchall())
    personal = {(table, column) for table, column in columns if re.search(_PERSONAL_IN_CHINOOK, column)}
    return Estate("chinook", [], personal, columns - personal, {}), url


def clear_columns(policy: Policy, source: str) -> set[tuple[str, str]]:
    """Those that any role reads as they are."""
    tables = (t for role in policy.roles.values() for t in role.tables[source].values())
    return {(t.rule.name, name) for t in tables for name, column in t.columns.items() if column.mask == CLEAR}


def surveyed(estate: Estate) -> dict[str, Surveyed]:
    """What `init` would learn of it from a store."""
    tables = {}
    for table in estate.tables:
        columns = {}
        for (name, type), values in zip(table.columns.items(), zip(*table.rows, strict=True), strict=True):
            stored = StoreColumn(name, SqlType(_TYPES.get(type := type.partition("(")[0], type)))
            comment = said(estate.comments.get((table.name, name), ""))
            columns[name] = Evidence(stored, said(name), comment, profile([*map(str, values)], stored.type))
        links = ((column, *target.rsplit(".", 1)) for column, target in table.references.items())
        listed = StoreTable(
            "public",
            table.name,
            (table.name,),
            tuple(column.stored for column in columns.values()),
            indexes=(Index("key", tuple(table.key), True, True),) * bool(table.key),
            foreign_keys=tuple(ForeignKey("", (own,), "public", other, (key,)) for own, other, key in links),
        )
        tables[table.name] = Surveyed(table.name, listed, said(table.name), columns)
    return tables


def estates(name: str, rows: int = ROWS) -> Iterator[Estate]:
    blocks = files(__package__).joinpath(f"{name}.txt").read_text("utf-8").split("\n= ")[1:]
    return (parsed(block, rows) for block in blocks)


def parsed(block: str, rows: int) -> Estate:
    head, *lines = block.replace("\n  ", " ").strip().splitlines()
    title, locale, *keyless = head.split()
    (fake := Faker(locale)).seed_instance(title)
    comments: dict[tuple[str, str], str] = {}
    estate = Estate(title, [], set(), set(), comments)
    for line in lines:
        estate.tables.append(_table(line, fake, estate, comments, not keyless, rows))
    return estate


def _table(
    line: str, fake: Any, estate: Estate, comments: dict[tuple[str, str], str], keys: bool, rows: int
) -> Table:
    name, _, written = line.partition(": ")
    types, values, references, fillings = {}, [], {}, []
    for found in filter(None, map(_COLUMN.fullmatch, written.split())):
        column, filling, label, comment = found.groups()
        if filling.startswith(">"):
            target = next(table for table in estate.tables if table.name == filling[1:])
            key, types[column] = next(iter(target.columns.items()))
            references[column] = f"{target.name}.{key}"
            values.append([fake.random_element(target.rows)[0] for _ in range(rows)])
        else:
            types[column], fill = FILLINGS.get(filling) or ("text", _written(filling))
            values.append([fill(fake, row) for row in range(rows)])
        fillings.append(filling)
        {"!": estate.personal, "": estate.harmless}.get(label, set()).add((name, column))
        comments |= {(name, column): comment.replace("_", " ")} if comment else {}
    primary = tuple(types)[: keys and fillings[0] in ("id", "uuid", "code", "login")]
    return Table(name, types, list(zip(*values, strict=True)), primary, references=references if keys else {})


def _written(filling: str) -> Filling:
    choices = filling.replace("_", " ").split("|")
    return lambda fake, _: fake.bothify(fake.random_element(choices), letters="ABCDEFGHJKLMNPRSTUVWXYZ")
