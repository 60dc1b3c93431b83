"""A small shop in any store, with PostgreSQL's exact answers beside it."""

import datetime as dt
import random
from contextlib import ExitStack
from decimal import Decimal
from functools import cache

import psycopg
import pytest

from testbed.analyst import Analyst
from testbed.stores import Table

# So generous that the noise is far below one person, and a wrong answer cannot hide in it.
SHARP = {"epsilon": 1e12, "queries": 1000}


def _tables(size=400):
    draw = random.Random(1)
    customers = [
        (
            n,
            f"c{n}@example.org",
            draw.choice(["DE", "FR", "US"]),
            draw.choice("ABCD"),
            draw.randint(18, 80),
            draw.gauss(170, 9),
            n % 3 == 0,
        )
        for n in range(size)
    ]
    orders, lines = [], []
    for customer in range(size * 9 // 10):
        for _ in range(draw.randint(1, 5)):
            placed = dt.datetime(2021, 1, 1) + dt.timedelta(minutes=draw.randrange(2 * 365 * 1440))
            total = Decimal(draw.randint(100, 50_000)) / 100 if draw.random() < 0.95 else None
            lines += [(len(orders), draw.randrange(6), draw.randint(1, 9)) for _ in range(draw.randint(1, 3))]
            orders.append(
                (len(orders), customer, total, draw.choice(["new", "paid", "sent"]), placed.date(), placed)
            )
    people = {
        "id": "integer not null",
        "email": "text",
        "country": "varchar(2)",
        "tier": "text",
        "age": "integer",
    }
    sales = {"id": "integer not null", "customer_id": "integer", "total": "numeric(12,2)", "status": "text"}
    return [
        Table(
            "customers", people | {"height": "double precision", "member": "boolean"}, customers, key=("id",)
        ),
        Table("orders", sales | {"day": "date", "placed": "timestamp"}, orders),
        Table("lines", dict.fromkeys(("order_id", "product_id", "quantity"), "integer"), lines),
        Table(
            "products",
            {"id": "integer", "kind": "text", "price": "numeric(8,2)"},
            [(n, "xyz"[n % 3] + "w" * (n == 6), Decimal(n) + Decimal("0.25")) for n in range(7)],
        ),
    ]


def _source(url, columns):
    people = {
        "customers": "id",
        "orders": "customer_id",
        "lines": {"via": "order_id", "table": "orders", "key": "id"},
    }
    known = {
        "country": {"tag": "public", "values": ["DE", "FR", "NO", "US"]},
        "age": {"tag": "public", "between": [0, 99]},
    }
    tables = {
        table.name: {
            "person": people.get(table.name, "none"),
            "columns": {name: (known | columns).get(name, "public") for name in table.columns},
        }
        for table in _tables()
    }
    return {"url": url, "tables": tables}


@pytest.fixture(scope="session")
def shop_url(servers):
    """Trino takes minutes over a thousand rows, so it gets a `small` shop."""
    return cache(
        lambda kind, small=False: servers(kind).load(_tables(30 if small or kind == "trino" else 400))
    )


@pytest.fixture(scope="module")
def shop_analyst(shop_url):
    """A function that gives an `Analyst` of the shop, whose policy is changed by the arguments."""
    with ExitStack() as stack:

        def analyst(kind="duckdb", budget=SHARP, columns=None, **rest):
            return stack.enter_context(
                Analyst({"shop": _source(shop_url(kind), columns or {})}, budget, **rest)
            )

        yield analyst


@pytest.fixture(scope="module")
def sharp(shop_analyst):
    return shop_analyst()


@pytest.fixture(scope="module")
def exactly(shop_url):
    def plain(value):
        if isinstance(value, bool):
            return "ft"[value]
        return (
            float(value)
            if isinstance(value, Decimal)
            else str(value)
            if isinstance(value, dt.date)
            else value
        )

    def rows(sql, small=False):
        with psycopg.connect(shop_url("postgres", small)) as connection:
            return [tuple(map(plain, row)) for row in connection.execute(sql)]

    return rows


@pytest.fixture(autouse=True)
def no_empty_bin_passes_for_a_full_one(request, monkeypatch):
    """A histogram now and then shows people well above the real ones. That answer is honest, as its margin
    is as wide as its noise, but tests that compare hundreds of sharp answers with the truth would meet it."""
    if {"sharp", "analyst_in", "exactly", "reads"} & set(request.fixturenames):
        for chance in ("_FAR", "_NEAR"):
            monkeypatch.setattr(f"louver.statistics.measures.caps.{chance}", 1e-12)
