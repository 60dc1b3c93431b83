"""Percentiles of one value share their first read of the store, and are right and private all the same."""

import pytest

from louver.pipeline.running import Runner
from testbed import unruly
from testbed.analyst import Analyst
from testbed.neighbours import compare, record


def percentiles(*fractions, of="total", where="true"):
    each = "percentile_cont({}) within group (order by {}) filter (where {})"
    return ", ".join(each.format(fraction, of, where) for fraction in fractions)


@pytest.mark.parametrize(
    ("outputs", "first_reads"),
    [
        (percentiles(0.25, 0.5, 0.75), 1),
        (f"{percentiles(0.5)}, {percentiles(0.5, of='total * 40')}", 2),
        (f"{percentiles(0.5)}, {percentiles(0.5, where='total > 300')}", 2),
        (f"min(total), max(total), {percentiles(0.5)}", 3),
    ],
)
def test_only_percentiles_of_the_same_values_share_a_read(sharp, exactly, monkeypatch, outputs, first_reads):
    plans, collect = [], Runner.collect
    monkeypatch.setattr(Runner, "collect", lambda *args: plans.append(args[1]) or collect(*args))
    sql = f"select {outputs} from orders"
    assert sharp.ask(sql).rows[0] == pytest.approx(exactly(sql)[0], abs=3, rel=0.02)
    # A first read finds both a person's band and a value's slot by a logarithm.
    assert sum(plan.fetches[""].written.query.sql.count("ln(") > 1 for plan in plans) == first_reads


def test_quartiles_stay_within_each_sensitivity(servers):
    shop = unruly.shop(2, special_floats=True)
    shops = {"whole": shop, "less": unruly.without(shop, unruly.BUSY)}
    sources = {
        name: {"url": servers("duckdb").load(own), "tables": unruly.RULES} for name, own in shops.items()
    }
    sql = f"select {percentiles(0.25, 0.5, 0.75, of='items')} from orders"
    with Analyst(sources, {"epsilon": 4000, "queries": 100}) as analyst:
        assert compare(analyst, sql, "less", record(analyst, sql, "whole")) > 0.9
