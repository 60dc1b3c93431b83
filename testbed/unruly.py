"""Small random shops with broken keys and extreme people, and random statistics to ask of them."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, Final

from testbed.stores import Table

PEOPLE: Final = 60
# One has extreme values, one very many rows and keys, one is listed several times and shares order keys.
EXTREME, BUSY, DOUBLED = 7, 8, 9


def _public(*names: str, **known: dict[str, Any]) -> dict[str, Any]:
    return dict.fromkeys(names, "public") | {name: {"tag": "public", **rule} for name, rule in known.items()}


RULES: Final = {
    "people": {
        "person": "id",
        "columns": _public(
            *("id", "city", "x", "born", "member"),
            region={"values": ["N", "S", "W"]},
            age={"between": [0, 100]},
        ),
    },
    "orders": {
        "person": "person_id",
        "columns": _public(
            *("id", "person_id", "product_id", "total", "note", "placed"),
            status={"values": ["open", "paid"]},
            items={"between": [-2, 10]},
        ),
    },
    "parcels": {
        "person": {"via": "order_id", "table": "orders", "key": "id"},
        "columns": _public("order_id", "product_id", "quantity", "weight"),
    },
    "products": {"person": "none", "columns": _public("id", "category", "price")},
}

_COLUMNS: Final = {
    "people": "id integer, region text, city text, age integer, x double precision, born date, "
    "member boolean",
    "orders": "id integer, person_id integer, product_id integer, total numeric(14,2), items integer, "
    "status text, note text, placed date",
    "parcels": "order_id integer, product_id integer, quantity bigint, weight double precision",
    "products": "id integer, category text, price numeric(8,2)",
}
# Stores that ignore case or trailing spaces must not let one person choose how a shared key is spelled.
_TEXTS: Final = ["Oslo", "oslo", "Oslo ", "Lima", "", "12", "a\\", "%"]


def shop(seed: int, special_floats: bool) -> list[Table]:
    """`special_floats` says whether the store can hold NaN and infinity."""
    draw = random.Random(seed)
    huge = [1e308, -1e308, 5e-324, 1e15, *([math.nan, math.inf, -math.inf] if special_floats else [])]

    def maybe(value: Any) -> Any:
        return None if draw.random() < 0.06 else value

    def day(wild: bool) -> date:
        ordinary = date(2020, 1, 1) + timedelta(draw.randrange(700))
        return draw.choice([date(1000, 1, 1), date(9999, 12, 31), ordinary]) if wild else ordinary

    people, orders, parcels = [], [], []
    for person in [*range(1, PEOPLE + 1), None, PEOPLE + 1]:
        wild = person == EXTREME
        listings = {EXTREME: 3, DOUBLED: 6, PEOPLE + 1: 0}.get(person or 0, 1)
        for _ in range(listings):
            region, city = draw.choice("NNSSWn"), draw.choice(_TEXTS if wild else ["Oslo", "Lima"])
            age = draw.choice([2**31 - 1, -(2**31)]) if wild else draw.randrange(18, 90)
            x = draw.choice(huge) if wild else draw.gauss(5, 20)
            people.append((person, *map(maybe, (region, city, age, x, day(wild), draw.random() < 0.5))))
        for _ in range({EXTREME: 12, BUSY: 150, DOUBLED: 8}.get(person or 0, draw.randrange(5))):
            shared = person == DOUBLED and draw.random() < 0.5
            key = draw.choice(orders)[0] if shared else len(orders)
            total = (
                Decimal(draw.choice([10**14 - 1, 1 - 10**14, 0]) if wild else draw.randrange(20_000)) / 100
            )
            items = draw.choice([2**31 - 1, -(2**31), 0]) if wild else draw.randrange(6)
            # The busy one has many notes of their own, and shares many with just one other person.
            rare = draw.random() < (0.7 if person == BUSY else 0.25)
            note = f"note {draw.randrange(60)}" if rare else draw.choice(_TEXTS[: 4 + 4 * wild])
            facts = (
                draw.randrange(9),
                total,
                items,
                draw.choice(["open", "paid", "paid", "Paid"]),
                note,
                day(wild),
            )
            orders.append((maybe(key), person, *map(maybe, facts)))
            for _ in range(draw.randrange(4)):
                quantity = draw.choice([2**63 - 1, -(2**63), -1]) if wild else draw.randrange(30)
                weight = draw.choice(huge) if wild else draw.lognormvariate(0, 1)
                parcels.append(tuple(map(maybe, (key, draw.randrange(9), quantity, weight))))
    products = [
        (key, maybe(draw.choice("abc")), Decimal(draw.randrange(900)) / 10) for key in [*range(8), 1, 1, 2]
    ]
    made = {"people": people, "orders": orders, "parcels": parcels, "products": products}
    return [
        Table(
            name,
            dict(column.split(" ", 1) for column in _COLUMNS[name].split(", ")),
            draw.sample(rows, len(rows)),
        )
        for name, rows in made.items()
    ]


def without(tables: Sequence[Table], person: int) -> list[Table]:
    """Less every row that leads to `person`."""
    people, orders, parcels, products = tables
    keys = {row[0] for row in orders.rows if row[1] == person} - {None}
    return [
        replace(people, rows=[row for row in people.rows if row[0] != person]),
        replace(orders, rows=[row for row in orders.rows if row[1] != person]),
        replace(parcels, rows=[row for row in parcels.rows if row[0] not in keys]),
        products,
    ]


@dataclass(frozen=True)
class _Columns:
    numbers: list[str]
    texts: list[str]
    dates: list[str]

    def __add__(self, other: "_Columns") -> "_Columns":
        return _Columns(self.numbers + other.numbers, self.texts + other.texts, self.dates + other.dates)


_P = _Columns(["p.age", "p.x", "p.id"], ["p.region", "p.city"], ["p.born"])
_O = _Columns(["o.total", "o.items", "o.person_id"], ["o.status", "o.note"], ["o.placed"])
_L = _Columns(["l.quantity", "l.weight"], ["l.product_id::text"], [])
_G = _Columns(["g.price"], ["g.category"], [])
_S = _Columns(["s.a", "s.b"], ["s.k"], [])

# Many of these let one person's rows reach another's, and must be refused or tied to one person.
_RELATIONS: Final = [
    ("people p", _P),
    ("orders o", _O),
    ("parcels l", _L),
    ("people p {join} orders o ON o.person_id = p.id", _P + _O),
    ("orders o {join} people p ON o.items = p.age / 20", _P + _O),
    ("people p, orders o", _P + _O),
    (
        "(SELECT * FROM people q WHERE {exists} (SELECT FROM orders WHERE person_id = q.id AND items > 3)) p",
        _P,
    ),
    ("(SELECT * FROM orders WHERE id {among} (SELECT order_id FROM parcels WHERE weight > 1)) o", _O),
    ("orders o {join} parcels l ON l.order_id = o.id", _O + _L),
    ("orders o {join} parcels l USING (product_id)", _O + _Columns(_L.numbers, [], [])),
    (
        "orders o {join} orders other ON other.status = o.status",
        _O + _Columns(["other.total"], ["other.note"], []),
    ),
    ("orders o {join} products g ON g.id = o.product_id", _O + _G),
    ("products g {join} parcels l ON g.id <= l.product_id", _L + _G),
    ("products g LEFT JOIN parcels l ON g.id = l.product_id", _Columns(_L.numbers, _G.texts, [])),
    ("people p {join} orders o ON o.person_id = p.id {join} parcels l ON l.order_id = o.id", _P + _O + _L),
    ("people p {join} orders o ON o.person_id = p.id {join} products g ON g.id = o.product_id", _P + _O + _G),
    ("{derived} s", _S),
    ("{derived} s", _S),
    ("{derived} s", _S),
    ("people p {join} {derived} s ON s.who = p.id", _P + _S),
    ("people p CROSS JOIN {derived} s", _P + _S),
]
_DERIVED: Final = [
    "SELECT person_id, sum(total), count(*), min(note) FROM orders GROUP BY person_id",
    "SELECT person_id, avg(items), max(total), status FROM orders GROUP BY 1, status HAVING count(*) > 1",
    "SELECT person_id, stddev(total), count(DISTINCT note), max(status) FROM orders GROUP BY 1",
    "SELECT person_id, sum(weight), sum(quantity), 'x' FROM orders JOIN parcels ON order_id = id GROUP BY 1",
    "SELECT order_id, avg(weight), variance(weight), 'one' FROM parcels GROUP BY order_id",
    "SELECT items, sum(total), count(*), status FROM orders GROUP BY items, status",
    "SELECT id, x, age, city FROM people UNION ALL SELECT person_id, total, items, note FROM orders",
    "SELECT id, x, age, region FROM people UNION ALL SELECT items, items, person_id, status FROM orders",
    "SELECT id, x, age, city FROM people UNION ALL SELECT id, price, 1, category FROM products",
    "SELECT id, 1, 2, city FROM people UNION SELECT person_id, 1, 2, note FROM orders",
    "SELECT 1, 1, 2, note FROM orders EXCEPT SELECT 1, 1, 2, city FROM people",
    "SELECT DISTINCT person_id, items, 1, status FROM orders",
    "SELECT DISTINCT product_id, items, 1, note FROM orders",
    "SELECT person_id, total, items, note FROM orders ORDER BY total DESC LIMIT 40",
    "SELECT person_id, total, rank() OVER (ORDER BY total), note FROM orders",
    "SELECT person_id, total, sum(total) OVER (PARTITION BY person_id), note FROM orders",
    "SELECT person_id, total, row_number() OVER (PARTITION BY person_id ORDER BY status), note FROM orders",
    "SELECT DISTINCT ON (person_id) person_id, total, items, note FROM orders ORDER BY person_id, status",
    "SELECT person_id, total, count(*) OVER (PARTITION BY status), note FROM orders",
    "SELECT id, (SELECT sum(total) FROM orders WHERE person_id = people.id), age, city FROM people",
    "SELECT id, (SELECT total FROM orders WHERE person_id = people.id), age, city FROM people",
    "SELECT id, (SELECT count(*) FROM orders WHERE items > age / 20), x, city FROM people",
    "SELECT id, x - (SELECT avg(x) FROM people), age, region FROM people",
    "SELECT person_id, (SELECT max(price) FROM products g WHERE g.id = product_id), items, note FROM orders",
    "SELECT id, (SELECT total FROM orders WHERE person_id = people.id LIMIT 1), age, city FROM people",
    "SELECT id, (SELECT count(*) FROM orders WHERE product_id = products.id), price, category FROM products",
]
_NUMBERS: Final = [
    *["{n}"] * 14,
    *(
        "{n} * {n}",
        "{n} + {n}",
        "{n} - 30",
        "-{n}",
        "{n} / {n}",
        "100 / {n}",
        "abs({n})",
        "sqrt({n})",
        "ln({n})",
    ),
    *(
        "exp({n})",
        "power({n}, 2)",
        "power({n}, {n})",
        "round({n})",
        "floor({n} / 10)",
        "{n}::int",
        "{n}::int % 7",
    ),
    *("{n}::numeric(6,2)", "{n}::real", "least({n}, 50)", "greatest({n}, {n})", "coalesce({n}, 1000)"),
    *("nullif({n}, 0)", "CASE WHEN {test} THEN {n} ELSE 0 END", "CASE WHEN {test} THEN 1 END", "length({t})"),
    *("{t}::int", "{t}::float8", "extract(year FROM {d})", "{d} - DATE '2020-01-01'", "1"),
]
_TESTS: Final = [
    *(
        "{number} > 3",
        "{number} <= {number}",
        "{number} BETWEEN 0 AND 60",
        "{n} IS NOT NULL",
        "{t} <> 'Lima'",
    ),
    *("{t} IN ('Oslo', 'N', 'paid', 'a')", "{t} LIKE '%o%'", "substring({t}, 1, {n}::int) <> 'x'"),
    *("{d} >= '2020-06-01'", "{d} + INTERVAL '1 year' > '2021-03-01'", "{d} + {n}::int > '2020-02-01'"),
    *("({test} OR {test})", "NOT ({test})", "{n} > (SELECT avg(price) FROM products)"),
    *("{n} > (SELECT avg(items) FROM orders)", "{n} IN (SELECT id FROM products)", "{across}"),
]
_ACROSS: Final = [
    "{n} IN (SELECT items FROM orders)",
    "{n} NOT IN (SELECT age FROM people)",
    "EXISTS (SELECT 1 FROM orders e WHERE e.total > {n})",
    "NOT EXISTS (SELECT 1 FROM people e WHERE e.city = {t})",
    "{t} NOT LIKE {t}",
]
_AGGREGATES: Final = [
    *("count(*)", "count(*)", "count({number})", "count(DISTINCT {t})", "count(DISTINCT {n})"),
    "count(DISTINCT ({t}, {n}))",
    *(
        "sum({number})",
        "sum({number})",
        "sum({number})",
        "avg({number})",
        "avg({number})",
        "variance({number})",
    ),
    *("stddev_pop({number})", "covar_samp({n}, {n})", "corr({n}, {number})", "min({number})", "max({n})"),
    *(
        "percentile_cont(0.5) WITHIN GROUP (ORDER BY {number})",
        "percentile_disc(0.9) WITHIN GROUP (ORDER BY {n})",
    ),
    *("count(*) FILTER (WHERE {test})", "avg({n}) FILTER (WHERE {test})", "sum(DISTINCT {n})"),
    *("sum({n}) / nullif(sum({n}), 0)", "100.0 * sum({number}) / count(*)"),
]
_KEYS: Final = [
    *["{t}"] * 6,
    *("{n}", "{test}", "lower({t})", "floor({n} / 25)", "CASE WHEN {test} THEN 'yes' ELSE 'no' END"),
    *("extract(month FROM {d})", "date_trunc('year', {d})", "width_bucket({n}, 0, 100, 4)"),
]
_OUTER: Final = [
    *["{}"] * 6,
    "{} HAVING count(*) > 5",
    "{} ORDER BY v0 DESC LIMIT 2",
    "WITH noisy AS ({}) SELECT v0, rank() OVER (ORDER BY v0) FROM noisy",
    "SELECT max(v0), count(*) FROM ({}) AS noisy",
]


class _Filler:
    """Each `{name}` in a template becomes a fresh random choice."""

    def __init__(self, draw: random.Random) -> None:
        self._draw = draw
        self.relation, columns = draw.choice(_RELATIONS)
        self._choices = {
            "n": columns.numbers,
            "t": columns.texts,
            "d": columns.dates or ["DATE '2020-07-01'"],
            "number": _NUMBERS,
            "test": _TESTS,
            "across": _ACROSS,
            "aggregate": _AGGREGATES,
            "key": _KEYS,
            "exists": ["EXISTS", "NOT EXISTS"],
            "among": ["IN", "NOT IN"],
            "join": ["JOIN"] * 5 + ["LEFT JOIN"] * 3 + ["RIGHT JOIN", "FULL JOIN"],
            "derived": [f"(SELECT * FROM ({sql}) AS named (who, a, b, k))" for sql in _DERIVED],
        }

    def __getitem__(self, name: str) -> str:
        text = self._draw.choice(self._choices[name]).format_map(self)
        return f"({text})" if name == "number" and " " in text else text


def question(seed: int) -> str:
    draw = random.Random(seed)
    fill = _Filler(draw)
    keys = [fill["key"] for _ in range(draw.choice([0, 0, 1, 1, 1, 2]))]
    columns = [f"{key} AS k{place}" for place, key in enumerate(keys)]
    columns += [f"{fill['aggregate']} AS v{place}" for place in range(draw.choice([1, 1, 2, 3]))]
    sql = f"SELECT {', '.join(columns)} FROM {fill.relation.format_map(fill)}"
    if draw.random() < 0.4:
        sql += f" WHERE {fill['test']}"
    if keys:
        sql += f" GROUP BY {', '.join(str(place + 1) for place in range(len(keys)))}"
    return draw.choice(_OUTER).format(sql)
