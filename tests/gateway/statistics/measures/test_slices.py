"""An average takes one read of the store where slices are fine enough, and is right and private either way."""

import math
import random
import statistics
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from louver.pipeline.running import Runner
from louver.statistics.measures.clipping import GRID
from louver.statistics.measures.slices import Slices
from testbed.analyst import Analyst
from testbed.neighbours import compare, record
from testbed.stores import Table

NUMBERS = ("mixed", "signed", "tight", "patchy")
COLUMNS = {"id": "integer", **dict.fromkeys(NUMBERS, "double precision")}
PLANS = {"a": 100, "b": -200, "c": 300}
draw = random.Random(5)
# `tight` varies little for its size, and `patchy` has NULLs and zeros.
VISITS = [
    (id, draw.gauss(100, 40), draw.gauss(-2, 3), draw.gauss(1e5, 25), draw.choice([None, 0, 7, 12.5]))
    for id in range(600)
    for _ in range(draw.randint(1, 4) * draw.randint(1, 6))
]
PEOPLE = [
    (id, plan, mean * draw.gauss(1, 0.4))
    for id in range(600)
    for plan, mean in [draw.choice([*PLANS.items()])]
]


@pytest.fixture(scope="module")
def analyst_on(servers):
    rules = {
        "visits": {"person": "id", "columns": dict.fromkeys(COLUMNS, "public")},
        "people": {"person": "id", "columns": {"plan": {"tag": "public", "values": [*PLANS]}, "x": "public"}},
    }
    extreme = [(-1, 1e4 * n, 1e-9, -1e5 * n, None) for n in range(50)]
    opened = []

    def source(kind, visits, people):
        columns = {"id": "integer not null", "plan": "text", "x": "double precision"}
        tables = [Table("visits", COLUMNS, visits), Table("people", columns, people, key=("id",))]
        return {"url": servers(kind).load(tables), "tables": rules}

    @cache
    def analyst(kind):
        usual = source(kind, VISITS, [*PEOPLE, (-2, "unlisted", 1e9)])
        sources = {"usual": usual, "with": source(kind, VISITS + extreme, [*PEOPLE, (-1, "b", 1e12)])}
        opened.append(Analyst(sources, {"epsilon": 1e5, "queries": 100}))
        return opened[-1]

    yield analyst
    for each in opened:
        each.__exit__()


@pytest.fixture
def reads(monkeypatch):
    found, collect = [], Runner.collect
    monkeypatch.setattr(Runner, "collect", lambda *args: found.append(args) or collect(*args))
    return found


def values_of(column):
    return [value for row in VISITS if (value := row[1 + NUMBERS.index(column)]) is not None]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "mysql", "sqlite"])
def test_averages_and_their_parts_take_one_read(analyst_on, reads, kind):
    sql = "select avg(mixed), avg(signed), avg(patchy), count(patchy), count(*), sum(mixed) from visits"
    means = (statistics.mean(values_of(column)) for column in ("mixed", "signed", "patchy"))
    exact = (*means, len(values_of("patchy")), len(VISITS), sum(values_of("mixed")))
    assert analyst_on(kind).ask(sql, "usual").rows == [pytest.approx(exact, rel=0.01)]
    assert len(reads) == 1


@pytest.mark.parametrize("count", ["count(patchy)", "count(*) filter (where mixed > 150)"])
def test_people_whom_a_divisor_does_not_count_still_add_to_the_sum(analyst_on, reads, count):
    total = sum(values_of("mixed"))
    rows = len(values_of("patchy")) if "patchy" in count else sum(x > 150 for x in values_of("mixed"))
    answer = analyst_on("duckdb").ask(f"select sum(mixed) / {count}, sum(mixed) from visits", "usual")
    assert answer.rows == [pytest.approx((total / rows, total), rel=0.005)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_each_group_has_its_own_mean(analyst_on, reads, kind):
    answer = analyst_on(kind).ask("select plan, avg(x) from people group by plan", "usual")
    exact = {plan: statistics.mean(x for _, own, x in PEOPLE if own == plan) for plan in PLANS}
    assert dict(answer.rows) == pytest.approx(exact, rel=0.01)
    assert len(reads) == 1


def test_a_narrow_spread_is_read_again_for_a_sharp_answer(analyst_on, reads):
    answer = analyst_on("duckdb").ask("select avg(tight) from visits", "usual")
    assert answer.value == pytest.approx(statistics.mean(values_of("tight")), abs=0.5)
    assert len(reads) == 2


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize("values", ["avg(mixed)", "avg(tight)", "avg(signed), avg(patchy), count(*)"])
def test_an_extreme_person_stays_within_each_sensitivity(analyst_on, kind, values):
    analyst, sql = analyst_on(kind), f"select {values} from visits"
    assert compare(analyst, sql, "usual", record(analyst, sql, "with")) > 0.9


@given(
    count=st.floats(1, 2.0**63),
    mean=st.floats(-1e70, 1e70),
    ratio=st.floats(-1e70, 1e70),
    sums=st.tuples(st.integers(0, GRID), st.integers(0, GRID)).map(sorted),
)
def test_whatever_their_slice_one_person_adds_no_more_than_the_grid(count, mean, ratio, sums):
    lower, whole = sums
    slices = Slices([()], *(np.array([value]) for value in (0, count, mean, 1, float(whole), float(lower))))
    for band in slices.cells(1, -ratio)[()]:
        assert max(abs(band.by_edge), abs(band.by_norm)) <= band.people == GRID
        assert math.copysign(1, band.by_norm) * band.by_edge >= 0
