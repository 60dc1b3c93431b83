"""Inputs of the kinds that broke other private SQL engines, on two databases that differ in person 7.

Noise cannot be seeded, so an answer counts as near the truth within three times its 95% margin.
"""

import csv
import math
import random
from statistics import fmean

import pytest

from louver.errors import Refusal
from testbed.analyst import Analyst
from testbed.neighbours import compare, record
from testbed.stores import Table

STORES = ["duckdb", "postgres"]
COLUMNS = {
    "id": "integer",
    "name": "text",
    "diagnosis": "text",
    "code": "text",
    **dict.fromkeys(["x", "nan", "infinite", "huge"], "double precision"),
}
DRAW = random.Random(0)
OTHERS = [
    (id, f"name {id}", ["flu", "cold"][id % 2], str(id), *[DRAW.gauss(50, 10)] * 4) for id in range(8, 1008)
]
NOBODYS = [(None, "nobody", "orphaned", "1", *[1000.0] * 4)] * 500
TOTAL = sum(row[4] for row in OTHERS)


def source(server, *tables):
    """The first column of each table is its person."""
    rules = {
        table.name: {"person": next(iter(table.columns)), "columns": dict.fromkeys(table.columns, "public")}
        for table in tables
    }
    return {"url": server.load(tables), "tables": rules}


def neighbours(server):
    special = (-1e308, 1e300) if server.kind == "mysql" else (math.nan, math.inf)
    seven = (7, "Seven", "rare", "seven", 50.0, *special, 1e308)
    return {
        name: source(server, Table("people", COLUMNS, rows + OTHERS + NOBODYS))
        for name, rows in {"with": [seven], "without": []}.items()
    }


@pytest.fixture(scope="module", params=STORES)
def sources(request, servers):
    return neighbours(servers(request.param))


@pytest.fixture(scope="module")
def analyst(sources):
    with Analyst(sources, users=3) as analyst:
        yield analyst


def on_both(analyst, sql):
    """The answer, once it is shown that person 7 changes nothing but what the noise hides."""
    run = record(analyst, sql, "with")
    assert run.releases, run.outcome
    compare(analyst, sql, "without", run)
    return run.outcome


def is_near(analyst, sql, truth):
    """Now and then noise picks a cap far too high, and says so in its margin. That earns another try."""
    answers = (on_both(analyst, sql) for _ in range(3))
    answer = next(answer for answer in answers if answer.margin < truth / 5)
    return abs(answer.value - truth) <= 3 * answer.margin


FAILING = [
    "sqrt(case when id = 7 then -1 else 1 end) > 0",
    "1 / (case when id = 7 then 0 else 1 end) > 0",
    "case when id = 7 then 1 / 0 else 1 end > 0",
    "id % (id - 7) >= 0",
    "code::int > 0",
    "exp(case when id = 7 then 1000 else 1 end) > 0",
    "ln(id - 7) >= 0",
    "2147483647 + (case when id = 7 then 1 else 0 end) > 0",
    "9223372036854775807 + (case when id = 7 then 1 else 0 end) > 0",
    "huge * huge > 0",
    "huge::int > 0",
    "nan::bigint > 0",
    "substring(name, 1, case when id = 7 then -1 else 1 end) = 'n'",
]


@pytest.mark.parametrize("condition", FAILING)
def test_what_fails_for_one_person_is_answered(analyst, condition):
    assert is_near(analyst, f"select count(*) from people where {condition}", len(OTHERS))


@pytest.mark.parametrize(
    "condition",
    [
        r"name like case when id = 7 then 'S\' else '%' end",
        "(select g from (values (1), (2)) v (g) where g = 1 or id = 7) = 1",
        "(case when id = 7 then 'never' else '2020-01-01' end)::date < '2021-01-01'",
        "date '2020-01-01' + case when id = 7 then 2147483647 else 1 end > '2020-01-01'",
        "length(repeat(name, case when id = 7 then 2000000000 else 1 end)) > 0",
        "name ~ case when id = 7 then '(' else 'n' end",
    ],
)
def test_what_cannot_be_made_safe_is_refused_on_both(analyst, condition):
    sql = f"select count(*) from people where {condition}"
    run = record(analyst, sql, "with")
    compare(analyst, sql, "without", run)
    assert is_near(analyst, sql, len(OTHERS)) if run.releases else run.outcome.startswith(("0A000", "42501"))


@pytest.mark.parametrize("column", ["x", "nan", "infinite", "huge"])
def test_a_sum_needs_no_bounds_and_shrugs_off_an_extreme_value(analyst, column):
    assert is_near(analyst, f"select sum({column}) from people", TOTAL)


@pytest.mark.parametrize("column", ["nan", "infinite", "huge"])
def test_other_aggregates_shrug_off_an_extreme_value_too(analyst, column):
    aggregates = f"avg({column}), variance({column}), corr({column}, x), max({column})"
    [row] = on_both(analyst, f"select {aggregates} from people").rows
    assert all(value is None or abs(value) < 1e50 for value in row)


def test_no_rows_give_a_noisy_answer_of_the_usual_shape(analyst):
    [(count, _)] = on_both(analyst, "select count(*), avg(x) from people where id = 7").rows
    counts = (analyst.ask("select count(*) from people where id = 7", "without").value for _ in range(40))
    assert count >= 0
    assert next(filter(None, counts)) > 0


@pytest.mark.parametrize("kind", ["mysql", "trino"])
def test_the_slower_stores_give_the_same_results(servers, kind):
    counts = ", ".join(f"count(*) filter (where {condition})" for condition in FAILING[:-1])
    with Analyst(neighbours(servers(kind)), {"epsilon": 100}) as analyst:
        assert on_both(analyst, f"select {counts} from people").rows[0] == pytest.approx([1000] * 12, rel=0.2)
        sums = on_both(analyst, "select diagnosis, sum(nan), sum(huge) from people group by diagnosis").rows
    half = pytest.approx(TOTAL / 2, rel=0.2)
    assert sorted(sums) == [("cold", half, half), ("flu", half, half)]


def test_a_group_of_one_does_not_appear_and_nor_do_rows_of_nobody(analyst):
    answer = on_both(analyst, "select diagnosis, count(*) from people group by diagnosis")
    assert {diagnosis for diagnosis, _ in answer.rows} == {"flu", "cold"}
    assert is_near(analyst, "select count(*) from people", len(OTHERS))


@pytest.mark.parametrize(
    ("seven", "others"),
    [("'-0'::float8", "x * 0"), ("0.00", "sign(id) - 1"), ("'FLU'", "'flu' || left(name, 0)")],
)
def test_one_person_does_not_choose_how_a_key_is_spelled(analyst, seven, others):
    on_both(
        analyst, f"select case when id = 7 then {seven} else {others} end, count(*) from people group by 1"
    )


def test_the_same_question_is_charged_once(sources):
    with Analyst(sources, {"replay": "1 hour"}) as analyst:
        first, *again, other = (
            analyst.ask(sql, "with")
            for sql in (
                "select diagnosis, sum(x) from people where x > 1 group by diagnosis",
                "select diagnosis, sum(x) from people where x > 1 group by diagnosis",
                "SELECT  diagnosis,\n SUM( x ) FROM people /* again */ WHERE x>1 GROUP BY diagnosis;",
                "select p.diagnosis as d, sum(p.x) as total from people as p where p.x > 1 group by d",
                "select diagnosis, sum(x) from people where x > 2 group by diagnosis",
            )
        )
        assert [(each.rows, each.margins, each.spent) for each in again] == [
            (first.rows, first.margins, 0)
        ] * 3
        assert other.rows != first.rows
        assert analyst.queries_left == 98


@pytest.mark.parametrize(
    "sql",
    [
        "select name from people",
        "select * from people limit 1",
        "select distinct on (id) name from people",
        "select string_agg(name, ',') from people",
        "select array_agg(name) from people",
        "select max(name) from people",
        "select count(*), (select name from people where id = 7) from people",
        "select exists (select 1 from people where id = 7)",
    ],
)
def test_rows_are_refused_free_of_charge_with_what_to_try(analyst, sql):
    left = analyst.queries_left
    with pytest.raises(Refusal) as error:
        analyst.ask(sql, "with")
    assert error.value.hint
    assert analyst.queries_left == left


@pytest.fixture(scope="module", params=STORES)
def crowded(request, servers):
    """Person 7 has a million visits, each to a page of its own."""
    others = [(id, id % 2) for id in range(8, 3008) for _ in range(2)]
    seven = [(7, page) for page in range(2, 1_000_002)]
    sources = {
        name: source(servers(request.param), Table("visits", {"id": "integer", "page": "integer"}, rows))
        for name, rows in {"with": others + seven, "without": others}.items()
    }
    with Analyst(sources) as analyst:
        yield analyst


def test_a_million_rows_of_one_person_barely_move_the_answer(crowded):
    assert is_near(crowded, "select count(*) from visits", 6000)


def test_a_million_keys_of_one_person_do_not_appear(crowded):
    answer = on_both(crowded, "select page, count(*) from visits group by page")
    assert sorted(page for page, _ in answer.rows) == [0, 1]


def assert_margins_hold(servers, values):
    """A sound margin misses 6 times in 12 about once in 10^5; one that lost a hump always does."""
    table = Table("people", {"id": "integer", "x": "double precision"}, list(enumerate(values)))
    with Analyst({"shop": source(servers("duckdb"), table)}) as analyst:
        for aggregate, truth in {"sum": sum(values), "avg": fmean(values)}.items():
            answers = [analyst.ask(f"select {aggregate}(x) from people") for _ in range(12)]
            covered = [abs(answer.value - truth) <= answer.margin < truth for answer in answers]
            assert sum(covered) > 6, (aggregate, truth, [(answer.value, answer.margin) for answer in answers])


def test_two_humps_are_within_their_margins(servers):
    draw = random.Random(1)
    assert_margins_hold(
        servers, [draw.gauss(12, 2) if id % 10 else draw.gauss(950, 50) for id in range(20_000)]
    )


@pytest.mark.data
@pytest.mark.parametrize("column", [10, 11], ids=["gains", "losses"])
def test_adults_mostly_zero_capital_is_within_its_margins(servers, data_dir, column):
    with (data_dir / "adult" / "adult.data").open() as file:
        assert_margins_hold(servers, [float(row[column]) for row in csv.reader(file) if row])
