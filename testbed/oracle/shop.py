"""A small shop with every kind of mask, its policy, and the copy that its one role should see.

Its twin differs in all that the role cannot see: hidden rows, hidden columns, and what masks take away.
"""

import datetime as dt
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Final
from uuid import UUID

from testbed.oracle.masks import Masks
from testbed.stores import Table

Row = dict[str, Any]
COUNTRIES: Final = ["DE", "FR"]
REGIONS: Final = {"Köln": "West", "Bonn": "West", "Lyon": "South", "O'Fallon": "Far's", "bonn": "Low"}


@dataclass(frozen=True)
class Column:
    """Columns of one `kin` are worth joining. With `when`, `mask` holds only for rows that pass it.

    `by_hand` stands in for a mask that the policy gives as SQL or as a file.
    """

    type: str
    mask: Any = "clear"
    kin: str | None = None
    when: tuple[str, Callable[[Row], object], Any] | None = None
    by_hand: Callable[[Any], Any] | None = None


COLUMNS: Final[Mapping[str, Mapping[str, Column]]] = {
    "customers": {
        "id": Column("integer not null", kin="customer"),
        "name": Column("text", "redact"),
        "nickname": Column("text", {"fake": "first_name"}),
        "email": Column("varchar(60)", "email"),
        "login": Column("varchar(60)", "token", "login"),
        "card": Column("varchar(19)", "token", "card"),
        "phone": Column("text", {"keep_last": 4}),
        "ssn": Column("text", "hidden"),
        "age": Column("integer", {"bucket": 10}),
        "born": Column("date", {"truncate": "year"}),
        "country": Column("text not null"),
        "city": Column("text"),
        "region": Column(
            "text", {"generalize": "regions.csv", "level": 1}, by_hand=lambda v: REGIONS.get(v, "*")
        ),
        "salary": Column("numeric(10,2)", {"noise": "10%"}),
        "score": Column("double precision"),
        "vip": Column("boolean"),
        "account": Column("integer", "token", "account"),
        "device": Column("uuid", "token"),
        "passport": Column("text", "hash", "passport"),
        "note": Column("text", "clear", when=("vip", lambda row: row["vip"], {"keep_first": 2})),
    },
    "orders": {
        "id": Column("integer not null", kin="order"),
        "customer_id": Column("integer", kin="customer"),
        "product_id": Column("integer", kin="product"),
        "card": Column("text", "token", "card"),
        "account": Column("bigint", "token", "account"),
        "passport": Column("text", "hash", "passport"),
        "coupon": Column("text", "vault", "coupon"),
        "contact": Column(
            "text", "token", when=("quantity > 2", lambda row: (row["quantity"] or 0) > 2, "redact")
        ),
        "total": Column("numeric(10,2)"),
        "margin": Column("numeric(8,2)", {"bucket": 5}),
        "tip": Column("integer", {"random": [1, 9]}),
        "quantity": Column("integer"),
        "status": Column("text"),
        "placed": Column("timestamp"),
        "paid": Column("timestamptz", {"truncate": "month"}),
        "risk": Column("integer", "hidden"),
    },
    "reviews": {
        "id": Column("integer not null"),
        "order_id": Column("integer", kin="order"),
        "login": Column("text", "token", "login"),
        "stars": Column("integer"),
        "badge": Column("char(19)", "token", "card"),
        "member": Column("numeric(14,0)", "token", "account"),
        "body": Column("text", {"sql": "left(value, 2) || '~'"}, by_hand=lambda value: value[:2] + "~"),
        "agent": Column("text", "blank"),
        "rank": Column("integer", {"constant": 7}),
    },
    "products": {
        "id": Column("integer not null", kin="product"),
        "title": Column("text"),
        "price": Column("numeric(6,2)"),
        "weight": Column("double precision"),
        "added": Column("date"),
    },
}
PEOPLE: Final = {
    "customers": "id",
    "orders": "customer_id",
    "reviews": {"via": "order_id", "table": "orders", "key": "id"},
    "products": "none",
}
INDEXES: Final[Mapping[str, list[tuple[str, ...]]]] = {
    "customers": [("card",), ("ssn",), ("age",), ("email",), ("country", "name"), ("vip", "born", "id")],
    "orders": [("customer_id", "risk"), ("card",), ("status", "margin"), ("account",)],
    "reviews": [("order_id",), ("stars", "body")],
}

# Text that stores disagree about: by case, accent, trailing space, wildcards and escapes.
WORDS: Final = [
    "",
    "a",
    "A",
    "a ",
    "é",
    "e",
    "Straße",
    "50%",
    "a_b",
    "back\\slash",
    "it's",
    "東京",
    "x,y",
    "😀",
    "12",
]
# Where hidden rows, or the values under a mask, hold what the role never sees.
HARMFUL: Final = ("city", "score", "quantity", "status", "stars", "email", "name", "body")
SECRET: Final = "zsecret"


def _rows(twin: bool) -> dict[str, list[Row]]:
    """`shown` draws what the role can see, and so is the same in the twin. `unseen` draws the rest."""
    shown, unseen = random.Random(1), random.Random(2 + twin)

    def secret() -> str:
        return f"{unseen.randrange(1000):03}{SECRET}"

    def harmful(hidden: bool) -> bool:
        """Whether a row has values that make expressions fail. In the twin, none has."""
        return hidden and not twin

    def sparse(row: Row, chance: random.Random, *kept: str) -> Row:
        return {
            name: None if name not in kept and chance.random() < 0.1 else value for name, value in row.items()
        }

    cards = [str(shown.randrange(10**15, 10**16)) for _ in range(24)] + ["4111-1111-1111-1111", "123", ""]
    logins = [f"{SECRET}{number}@example.org" for number in range(20)]
    logins += [
        "Ann@example.org",
        "ann@example.org",
        "ann@example.org ",
        "józef@example.pl",
        "a@b.c",
        "李@例.cn",
    ]
    accounts = [*range(1, 20), -5, 2**31 - 1]

    def customer(id: int, chance: random.Random, hidden: bool) -> Row:
        row = {
            "id": id,
            "name": secret(),
            "nickname": f"{SECRET}{chance.randrange(20)}",
            "email": f"{chance.choice('abÉ')}{secret()}@example.org",
            "login": chance.choice(logins),
            "card": chance.choice(cards),
            "phone": chance.choice([f"{secret()}{chance.randrange(3):04}", secret()[:4], ""]),
            "ssn": secret(),
            "age": chance.randrange(-1, 8) * 10 + unseen.randrange(10),
            "born": dt.date(chance.randrange(1975, 1985), unseen.randint(1, 12), unseen.randint(1, 28)),
            "country": chance.choice(["US", "de", "DE "] if hidden else COUNTRIES),
            "city": secret() if harmful(hidden) else chance.choice([*REGIONS, *WORDS]),
            "region": chance.choice([*REGIONS, secret()]),
            "salary": Decimal(chance.randrange(-(10**4), 10**6)) / 100,
            "score": 99.0 if harmful(hidden) else chance.randrange(-20, 40) / 4,
            "vip": chance.random() < 0.4,
            "account": chance.choice(accounts),
            "device": UUID(int=(chance.randrange(15) + 1) * 0x1111_0000_0000_4000_8000_0000_0000_0001),
            "passport": f"{SECRET}{chance.randrange(20)}",
            "note": chance.choice(WORDS),
        }
        return sparse(row, chance, "id", "country")

    def order(id: int, chance: random.Random, hidden: bool) -> Row:
        month = dt.datetime(2024, chance.randint(1, 12), 1, tzinfo=dt.UTC)
        row = {
            "id": id,
            "customer_id": 2 * chance.randrange(1, 36) + hidden,
            "product_id": chance.randint(1, 10),
            "card": chance.choice(cards),
            "account": chance.choice([*accounts, 2**40]),
            "passport": f"{SECRET}{chance.randrange(25)}",
            "coupon": f"{SECRET}-{chance.randrange(12)}",
            "contact": chance.choice(logins),
            "total": Decimal(chance.randrange(-500, 20000)) / 100,
            "margin": Decimal(chance.randrange(-4, 8) * 500 + unseen.randrange(500)) / 100,
            "tip": chance.randrange(100),
            "quantity": 99 if harmful(hidden) else chance.randrange(6),
            "status": secret() if harmful(hidden) else chance.choice(["1", "2", " 3", "4"]),
            "placed": dt.datetime(2023, 12, 20) + dt.timedelta(seconds=chance.randrange(10**8) / 4),
            "paid": month + dt.timedelta(seconds=unseen.choice([0, unseen.randrange(27 * 86400)])),
            "risk": unseen.randrange(100),
        }
        return sparse(row, chance, "id")

    def review(id: int, chance: random.Random, hidden: bool) -> Row:
        row = {
            "id": id,
            "order_id": 2 * chance.randrange(1, 60) + hidden,
            "login": chance.choice(logins),
            "stars": 99 if harmful(hidden) else chance.randint(1, 5),
            "body": chance.choice(["ok", "Ok", "né"]) + secret(),
            "badge": chance.choice(cards),
            "member": chance.choice(accounts),
            "agent": secret(),
            "rank": unseen.randrange(100),
        }
        return sparse(row, chance, "id")

    def product(id: int) -> Row:
        price, added = Decimal(shown.randrange(10**4)) / 100, dt.date(2020, 1, 31) + dt.timedelta(29 * id)
        row = {"id": id, "title": shown.choice(WORDS), "price": price, "weight": id / 8, "added": added}
        return sparse(row, shown, "id")

    # Rows with odd numbers are hidden, and so are those that belong to nobody.
    makers = {"customers": (customer, 80), "orders": (order, 140), "reviews": (review, 60)}
    tables = {
        name: [make(id, unseen if id % 2 else shown, id % 2 == 1) for id in range(1, count + 1)]
        for name, (make, count) in makers.items()
    }
    return tables | {"products": [product(id) for id in range(1, 10)]}


def _table(name: str, rows: list[Row], kind: str, hidden: bool) -> Table:
    columns = {n: column.type for n, column in COLUMNS[name].items() if hidden or column.mask != "hidden"}
    # Only PostgreSQL pads a `char` as the copy does, and MySQL has no uuid.
    lacking = {"postgres": (), "mysql": ("char(19)", "uuid")}.get(kind, ("char(19)",))
    columns = {name: "text" if type in lacking else type for name, type in columns.items()}
    key = () if kind == "trino" else ("id",)
    return Table(name, columns, [[row[column] for column in columns] for row in rows], key)


def tables(kind: str, twin: bool = False) -> list[Table]:
    return [
        replace(_table(name, rows, kind, True), indexes=INDEXES.get(name, ()))
        for name, rows in _rows(twin).items()
    ]


def _tag(table: str, name: str) -> str:
    return COLUMNS[table][name].kin or f"{table}_{name}"


def masked_tables(kind: str, masks: Masks, twin: bool = False) -> list[Table]:
    rows = _rows(twin)
    rows["customers"] = [row for row in rows["customers"] if row["country"] in COUNTRIES]
    for child, column, parent in ("orders", "customer_id", "customers"), ("reviews", "order_id", "orders"):
        rows[child] = [row for row in rows[child] if row[column] in {other["id"] for other in rows[parent]}]

    def masked(table: str, row: Row, name: str, column: Column) -> Any:
        if column.by_hand and row[name] is not None:
            return column.by_hand(row[name])
        mask = column.when[2] if column.when and not column.when[1](row) else column.mask
        return masks.apply(mask, _tag(table, name), row[name], column.type, row.get("customer_id", row["id"]))

    return [
        _table(table, [{n: masked(table, row, n, c) for n, c in shown} for row in rows[table]], kind, False)
        for table, columns in COLUMNS.items()
        for shown in [[(name, column) for name, column in columns.items() if column.mask != "hidden"]]
    ]


def policy(url: str) -> dict[str, Any]:
    """It needs the file `regions.csv` beside it."""
    tags: dict[str, Any] = {}
    listed = {}
    for table, columns in COLUMNS.items():
        tagged = {}
        for name, column in columns.items():
            mask = column.mask
            if column.when:
                mask = {"when": column.when[0], "then": mask, "else": column.when[2]}
            tagged[name] = "public" if mask == "clear" else _tag(table, name)
            tags |= {} if mask == "clear" else {tagged[name]: {"default": mask}}
        listed[table] = {"person": PEOPLE[table], "columns": tagged}
    role = {"reads": ["shop.*"], "rows": {"shop.customers": "country = any(:countries)"}, "guard": "observe"}
    return {
        "version": 1,
        "sources": {"shop": {"url": url, "tables": listed}},
        "tags": tags,
        "roles": {"support": role},
        "users": {"ana": {"roles": ["support"], "attributes": {"countries": COUNTRIES}}},
    }
