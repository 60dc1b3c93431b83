"""A share of what `python -m testbed.oracle` runs, on each store."""

from copy import copy

import pytest
from msgspec.structs import replace

from louver.sql import plan
from louver.sql.steps import defer_masks as tokens
from testbed import stores
from testbed.oracle.comparison import trial


@pytest.fixture(scope="module", params=stores.KINDS)
def shop(request, servers):
    with trial(servers(request.param), servers("postgres")) as shop:
        yield shop


def report(differences):
    return "\n".join(f"[{number}] {difference}" for number, difference in differences)


@pytest.mark.parametrize("table", ["customers", "orders", "reviews", "products"])
def test_each_table_is_its_masked_copy(shop, table):
    assert len(shop.copy(f"select * from {table}").rows) > 5
    assert not shop.against_copy(f"select * from {table}")


def test_generated_queries_give_what_the_masked_copy_gives(shop):
    assert not report(shop.differences(range(200)))


def test_twins_that_differ_only_in_what_is_unseen_give_the_same_rows_and_errors(shop):
    assert not report(shop.differences(range(75), twins=True))


@pytest.mark.parametrize(
    "sql",
    [
        "select card, count(*) from customers group by 1",
        "select distinct card from orders",
        "select c.id, o.id from customers c join orders o on o.card = c.card",
    ],
)
def test_rows_brought_together_by_a_token_have_one_order_on_every_run_and_on_both_twins(shop, sql):
    first, *others = (ask(sql).rows for ask in (shop.louver, shop.twin()) * 2)
    assert len(first) > 5
    assert others == [first] * 3


def compare_real_values(monkeypatch):
    """Functions and orderings are given real values, and only what is returned whole is tokenized."""
    clear = lambda self, node: tokens.map_children(  # noqa: E731
        node, lambda part: self._value(part).expr if isinstance(part, tokens.Expr) else clear(self, part)
    )
    monkeypatch.setattr(tokens._Deferring, "_clear", clear)


def swap_step(monkeypatch, step, planted):
    monkeypatch.setattr(plan, "REWRITES", [planted if each is step else each for each in plan.REWRITES])


def drop_barriers(monkeypatch):
    swap_step(monkeypatch, plan.add_barriers, lambda query, _: query)


def use_any_index(monkeypatch):
    monkeypatch.setattr(plan, "mark_scans", lambda query, *_: query)


def drop_row_filters(monkeypatch):
    def unfiltered(query, task):
        view, key = copy(task.view), ("public", "reviews")
        view.tables = {**view.tables, key: replace(view.tables[key], filter=None)}
        return plan.apply_masks(query, task._replace(view=view))

    swap_step(monkeypatch, plan.apply_masks, unfiltered)


@pytest.mark.parametrize(
    ("plant", "twins"),
    [(compare_real_values, False), (drop_row_filters, False), (drop_barriers, True), (use_any_index, True)],
)
def test_a_planted_leak_is_caught(servers, monkeypatch, plant, twins):
    plant(monkeypatch)
    with trial(servers("postgres"), servers("postgres")) as shop:
        _, found = next(shop.differences(range(75 if twins else 200), twins=twins))
    assert not found.kind.startswith("bug")
