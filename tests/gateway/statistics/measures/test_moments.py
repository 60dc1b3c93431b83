"""A variance takes few reads of the store where the data allows it, and is right and private either way."""

import random
import statistics

import pytest

from louver.pipeline.running import Runner
from testbed.analyst import Analyst
from testbed.neighbours import compare, record
from testbed.stores import Table

COLUMNS = {"id": "integer", **dict.fromkeys(("mixed", "own", "tight"), "double precision")}
draw = random.Random(3)
# `own` is the same in all of a person's rows, and `tight` varies little for its size.
VISITS = [
    (id, draw.gauss(100, 25), own, draw.gauss(1e5, 25))
    for id in range(1500)
    for own in [draw.gauss(100, 25)] * draw.randint(4, 12)
]


@pytest.fixture(scope="module")
def analyst(servers):
    rule = {"visits": {"person": "id", "columns": dict.fromkeys(COLUMNS, "public")}}
    extreme = [(-1, 1e4 * n, 1e4, -1e5 * n) for n in range(50)]
    sources = {
        name: {"url": servers("duckdb").load([Table("visits", COLUMNS, rows)]), "tables": rule}
        for name, rows in {"usual": VISITS, "with": VISITS + extreme}.items()
    }
    with Analyst(sources, {"epsilon": 3000, "queries": 100}) as analyst:
        yield analyst


@pytest.mark.parametrize(("column", "most_reads"), [("mixed", 2), ("own", 2), ("tight", 4)])
def test_a_variance_is_right_in_few_reads(analyst, monkeypatch, column, most_reads):
    reads, collect = [], Runner.collect
    monkeypatch.setattr("louver.statistics.measures.caps._FAR", 1e-12)
    monkeypatch.setattr(Runner, "collect", lambda *args: reads.append(args) or collect(*args))
    answer = analyst.ask(f"select variance({column}) from visits", "usual")
    exact = statistics.variance(row[list(COLUMNS).index(column)] for row in VISITS)
    assert answer.value == pytest.approx(exact, rel=0.05)
    assert len(reads) <= most_reads


@pytest.mark.parametrize("value", ["variance(mixed)", "variance(tight)", "corr(mixed, own)"])
def test_an_extreme_person_stays_within_each_sensitivity(analyst, value):
    sql = f"select {value} from visits"
    assert compare(analyst, sql, "usual", record(analyst, sql, "with")) > 0.9
