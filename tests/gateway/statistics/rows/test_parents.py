"""A query's own join along a `via` key gives the very totals that tracing each table apart would."""

from dataclasses import replace

import pytest

from louver.sql.walk import TRUE
from louver.statistics.rows import parents, tracking
from testbed import unruly
from testbed.analyst import Analyst
from testbed.neighbours import Leak, compare, record
from testbed.stores import Table

BUDGET = {"epsilon": 400, "queries": 100}
JOINED = "orders o join parcels l on l.order_id = o.id"
# Each with the number of times that the store is to read `orders`.
QUESTIONS = {
    f"select status, sum(quantity) from {JOINED} group by status": 1,
    "select avg(weight) from parcels l, people p, orders o where o.id = l.order_id and p.id = o.person_id": 1,
    "select count(*) from parcels l join people p on p.age > l.quantity join orders o on o.id = l.order_id": 1,
    f"select count(*) from {JOINED} join parcels other on other.order_id = o.id::bigint": 1,
    f"select sum(n) from (select l.order_id, count(*) n from {JOINED} group by 1) t": 1,
    f"select count(*) from {JOINED} where exists (select from parcels e where e.order_id = l.order_id)": 2,
    f"select count(*) from {JOINED} join products g on exists (select from parcels where order_id = l.order_id)": 3,
    "select count(*) from orders o left join parcels l on l.order_id = o.id": 2,
    "select count(*) from orders o join parcels l on l.order_id = o.items": 2,
    "select count(*) from orders o join parcels l on l.product_id = o.id": 2,
    "select count(*) from orders o join parcels l on l.order_id / 2 = o.id": 2,
}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def analyst(request, servers):
    people, orders, *others = unruly.shop(1, special_floats=True)
    unique = list({row[0]: row for row in orders.rows if row[0] is not None}.values())
    tables = [people, replace(orders, rows=unique, key=("id",)), *others]
    shops = {
        "whole": tables,
        "less": unruly.without(tables, unruly.BUSY),
        "keyless": [people, orders, *others],
        "undoubled": unruly.without([people, orders, *others], unruly.DOUBLED),
    }
    sources = {
        name: {"url": servers(request.param).load(own), "tables": unruly.RULES} for name, own in shops.items()
    }
    with Analyst(sources, BUDGET) as analyst:
        yield analyst


def reads_of_orders(analyst, sql, source):
    return next(
        line for (line,) in analyst.ask(f"explain {sql}", source).rows if line.startswith("Store: ")
    ).count('."orders" AS')


@pytest.mark.parametrize(("sql", "reads"), QUESTIONS.items())
def test_the_totals_are_the_same_and_private(analyst, monkeypatch, sql, reads):
    assert reads_of_orders(analyst, sql, "whole") == reads
    run = record(analyst, sql, "whole")
    assert compare(analyst, sql, "less", run) > 0.9 or reads > 1
    monkeypatch.setattr(tracking, "joined_to_parents", lambda *_: {})
    assert compare(analyst, sql, "whole", run) == 0


def test_a_key_that_the_store_does_not_enforce_is_still_checked(analyst):
    assert reads_of_orders(analyst, f"select count(*) from {JOINED}", "keyless") == 2


@pytest.mark.parametrize(("sql", "reads"), QUESTIONS.items())
def test_the_totals_are_the_same_and_private_without_a_unique_key(analyst, monkeypatch, sql, reads):
    assert reads_of_orders(analyst, sql, "keyless") >= max(reads, 2)
    run = record(analyst, sql, "keyless")
    compare(analyst, sql, "undoubled", run)
    monkeypatch.setattr(tracking, "joined_to_parents", lambda *_: {})
    assert compare(analyst, sql, "keyless", run) == 0


@pytest.mark.parametrize(
    ("matched", "joinable"), [("l.quantity > o.items", False), ("l.quantity = p.age", True)]
)
def test_a_table_that_is_matched_to_other_people_can_be_joined_by_person(analyst, matched, joinable):
    sql = f"explain select count(*) from {JOINED} join people p on p.id = o.person_id where {matched}"
    [plan] = (line for (line,) in analyst.ask(sql, "keyless").rows if line.startswith("Store: "))
    assert ("COALESCE((" not in plan) == joinable


def test_a_row_is_tested_against_the_parent_that_it_meets(analyst, monkeypatch):
    """Even if another join were taken for the chain's."""
    sql = "select count(*) from orders o join parcels l on l.product_id = o.items"
    run = record(analyst, sql, "keyless")
    monkeypatch.setattr(parents, "_is_step", lambda child, *_: child.store.name == "parcels")
    assert compare(analyst, sql, "keyless", run) == 0
    monkeypatch.setattr(tracking, "same_person", lambda *_: TRUE)
    with pytest.raises(Leak):
        compare(analyst, sql, "keyless", run)


@pytest.mark.parametrize(
    ("type", "mask", "reads"),
    [("text", "token", 1), ("integer", {"bucket": 10}, 2), ("numeric(38,0)", "clear", 2)],
)
def test_only_keys_that_are_compared_exactly_count(servers, type, mask, reads):
    tables = [
        Table("orders", {"id": f"{type} not null", "who": "integer"}, [], key=("id",)),
        Table("parcels", {"order_id": type}, []),
    ]
    rules = {
        "orders": {"person": "who", "columns": {"id": "key"}},
        "parcels": {"person": unruly.RULES["parcels"]["person"], "columns": {"order_id": "key"}},
    }
    with Analyst(
        {"shop": {"url": servers("duckdb").load(tables), "tables": rules}}, tags={"key": {"default": mask}}
    ) as analyst:
        assert reads_of_orders(analyst, f"select count(*) from {JOINED}", "shop") == reads
