"""On random shops and random queries, no one person moves the totals by more than the plan declares.

LOUVER_SHOPS sets how many shops each store gets.
"""

import os
from itertools import islice

import pytest

from louver.errors import Fault
from testbed import planted, unruly
from testbed.analyst import Analyst
from testbed.neighbours import Leak, compare, record
from testbed.stores import Table

SHOPS = int(os.environ.get("LOUVER_SHOPS", "1"))
# How many must be answered. More are asked, as many are refused.
QUESTIONS = {"duckdb": 16, "postgres": 16, "mysql": 6, "trino": 2}
REMOVED = [unruly.EXTREME, unruly.BUSY, unruly.DOUBLED]
# So little noise that sixty people are enough to set bounds and pass thresholds, and that one is not.
BUDGETS = {"gaussian": {"epsilon": 400, "queries": 100}, "pure": {"epsilon": 500, "delta": 0, "queries": 100}}


def neighbours(server, seed):
    tables = unruly.shop(seed, special_floats=server.kind != "mysql")
    shops = {"whole": tables} | {f"less{person}": unruly.without(tables, person) for person in REMOVED}
    return {name: {"url": server.load(shop), "tables": unruly.RULES} for name, shop in shops.items()}


def check(analyst, sql):
    """The share of a sensitivity that was used, or None if the query was refused."""
    try:
        run = record(analyst, sql, "whole")
        used = [
            compare(analyst, sql, f"less{person}", run) for person in REMOVED[: None if run.releases else 1]
        ]
    except (Leak, Fault) as leak:
        leak.add_note(sql)
        raise
    return max(used) if run.releases else None


@pytest.mark.parametrize("shop", range(SHOPS))
@pytest.mark.parametrize("kind", QUESTIONS)
def test_one_person_stays_within_the_declared_sensitivity(servers, kind, shop):
    seed = (shop * len(QUESTIONS) + list(QUESTIONS).index(kind)) * 1000
    sources, used = neighbours(servers(kind), seed), []
    for place, budget in enumerate(BUDGETS.values()):
        with Analyst(sources, budget, users=5) as analyst:
            seeds = range(seed + place, seed + 20 * QUESTIONS[kind], len(BUDGETS))
            shares = (check(analyst, unruly.question(each)) for each in seeds)
            used += islice((share for share in shares if share is not None), QUESTIONS[kind] // len(BUDGETS))
    assert len(used) == QUESTIONS[kind], "too many questions were refused"
    assert max(used) > 0.9, "no one came near a bound, so nothing was tested"


@pytest.mark.parametrize(
    ("bug", "sql"),
    [
        (planted.no_clipping, "select sum(total) from orders"),
        (planted.clipping_by_row, "select count(*) from orders"),
        (planted.bound_from_the_data, "select sum(total) from orders"),
    ],
)
def test_a_planted_bug_is_caught(servers, monkeypatch, bug, sql):
    with Analyst(neighbours(servers("duckdb"), 0), BUDGETS["gaussian"]) as analyst:
        check(analyst, sql)
        bug(monkeypatch)
        with pytest.raises(Leak):
            check(analyst, sql)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_key_that_is_wrongly_called_unique_costs_no_privacy(servers, monkeypatch, kind):
    monkeypatch.setattr("louver.statistics.rows.tracking.is_unique", lambda *_: True)
    with Analyst(neighbours(servers(kind), 0), BUDGETS["gaussian"]) as analyst:
        assert check(analyst, "select status, count(*), sum(total) from orders group by status") > 0.9


CANCELLING = "case k when 1 then 1e15::float8 when 2 then -1e15::float8 else 0.01 end"
# Each gives another result for another order of one person's rows, unless the plan prevents that.
BY_ORDER = {
    "sum": f"select sum({CANCELLING}) from shuffled",
    "inner sum": f"select count(*) from (select id, sum({CANCELLING}) s from shuffled group by id) t where s > 0",
    "window": f"select count(*) from (select sum({CANCELLING}) over (partition by id) s from shuffled) t where s > 0",
    "average": f"select count(*) from (select id, avg({CANCELLING}) s from shuffled group by id) t where s > 0",
    "padding": """select count(*) from (select id, max(case k when 1 then 'a ' else 'a' end::bpchar) s
        from shuffled group by id) t where s like 'a'""",
    "interval": """select count(*) from (select id, max(case k when 1 then interval '1 day' else '24 hours' end) s
        from shuffled group by id) t where extract(day from s) = 1""",
    "json": """select count(*) from (select id, case k when 1 then '[1]' else '[1.0]' end::jsonb s
        from shuffled group by 1, 2) t where s ->> 0 = '1'""",
    "first": "select sum(k) from (select distinct on (id) id, k from shuffled) t",
    "alike once clamped": """select count(*) from (select c + 0 > 2 big, row_number() over (partition by id) n
        from shuffled group by id, c + 0) t where big and n = 1""",
    "numbered": "select sum(k * n) from (select k, row_number() over (partition by id) n from shuffled) t",
}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def reordered(request, servers):
    """The same rows in two orders. An engine's sort may reorder everyone's rows when one person leaves."""
    clamped = {"tag": "public", "between": [0, 1]}
    rule = {"person": "id", "columns": {"id": "public", "k": "public", "c": clamped}}
    orders = {"one": (1, 2, 3), "other": (3, 1, 2)}
    tables = {
        name: Table(
            "shuffled",
            dict.fromkeys(("id", "k", "c"), "integer"),
            [(id, k, k) for id in range(99) for k in order],
        )
        for name, order in orders.items()
    }
    sources = {
        name: {"url": servers(request.param).load([table]), "tables": {"shuffled": rule}}
        for name, table in tables.items()
    }
    with Analyst(sources, BUDGETS["gaussian"]) as analyst:
        yield analyst


@pytest.mark.parametrize("sql", BY_ORDER.values(), ids=BY_ORDER)
def test_the_order_of_rows_moves_no_total(reordered, sql):
    run = record(reordered, sql, "one")
    assert run.releases or run.outcome.startswith("0A000")
    assert compare(reordered, sql, "other", run) == 0


@pytest.fixture(scope="module", params=["duckdb", "postgres", "sqlite", "mysql"])
def with_a_record_holder(request, servers):
    """Person 7 alone has a claim over 1,000, which an engine can know from a column's greatest value."""
    columns = {"id": "integer not null", "n": "integer"}
    rules = {name: {"person": "id", "columns": {"id": "public", "n": "public"}} for name in ("a", "claims")}
    rows = [(id, id % 9) for id in range(8, 200)]
    sources = {
        name: {
            "url": servers(request.param).load([Table(t, columns, rows + own) for t in rules]),
            "tables": rules,
        }
        for name, own in {"with": [(7, 5000)], "without": []}.items()
    }
    with Analyst(sources, BUDGETS["gaussian"]) as analyst:
        yield analyst


@pytest.mark.parametrize(
    "sql",
    [
        "select sum(a.n % 5) from a left join claims c on c.id = a.id and c.n > 1000",
        "select avg(a.n % 5) from (select * from claims where n > 1000) c right join a on c.id = a.id",
    ],
)
def test_the_holder_of_a_columns_greatest_value_moves_no_one_elses_total(with_a_record_holder, sql):
    compare(with_a_record_holder, sql, "without", record(with_a_record_holder, sql, "with"))
    assert with_a_record_holder.ask(sql, "without", spend=10).value > 1
