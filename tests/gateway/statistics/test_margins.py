"""Margins follow a noisy number through whatever the query does with it."""

import math

import pytest

COUNTS = "(select country, count(*) n from customers group by 1) t"


@pytest.fixture(scope="module")
def analyst(shop_analyst):
    return shop_analyst(budget={"epsilon": 100}, users=2)


@pytest.mark.parametrize(
    ("expression", "times"),
    [
        ("n", 1),
        ("3 * n + 1", 3),
        ("n + n", 2),
        ("-n / 4.0", 0.25),
        ("round(n::numeric, 1)", 1),
        ("case when country = 'NO' then 2 * n else 2 * coalesce(n, 0) end", 2),
        ("sum(n) over ()", 2),
        ("avg(n) over ()", 0.5),
        ("first_value(n) over (order by country)", 1),
    ],
)
def test_a_margin_scales_with_its_number(analyst, expression, times):
    answer = analyst.ask(f"select n, {expression}, louver.margin({expression}) from {COUNTS}")
    for (_, _, told), (base, margin, exact) in zip(answer.rows, answer.margins, strict=True):
        assert (margin, told, exact) == (
            pytest.approx(times * base, rel=1e-3),
            pytest.approx(margin, rel=1e-3),
            None,
        )


def test_separate_noises_add_in_squares(analyst):
    [(a, b, both)] = analyst.ask("select count(*), count(age), count(*) - count(age) from customers").margins
    assert both == pytest.approx(math.hypot(a, b), rel=1e-3)


def test_keys_ranks_and_nulls_have_none(analyst):
    answer = analyst.ask(f"select country, rank() over (order by n), n / 0, sqrt(-1.0 - n) from {COUNTS}")
    assert answer.margins == [[None] * 4] * 4
    assert {row[2:] for row in answer.rows} == {(None, None)}


def test_margins_stay_with_their_rows(analyst):
    answer = analyst.ask(
        f"select distinct country, n * length(country || repeat('x', ascii(country))) from {COUNTS} order by 1 desc limit 3"
    )
    sizes = [2 + ord(country[0]) for country, _ in answer.rows]
    assert [margin / size for (_, margin), size in zip(answer.margins, sizes, strict=True)] == pytest.approx(
        [answer.margins[0][1] / sizes[0]] * 3, rel=1e-3
    )


def test_a_ratio_is_as_sharp_as_the_average(analyst):
    answer = analyst.ask("select sum(total) / count(total), avg(total) from orders")
    assert answer.rows[0][0] == pytest.approx(answer.rows[0][1], rel=0.01)
    assert answer.margins[0][0] == pytest.approx(answer.margins[0][1], rel=0.01)


def test_the_answer_states_each_cap_and_what_extremes_are(analyst):
    notices = " ".join(analyst.ask("select count(*), sum(age * 2), max(age) from customers").notices)
    assert "count(*) at most 1; sum(age * 2) at most 198" in notices
    assert "extreme percentiles" in notices


def test_too_few_people_give_null_and_say_what_to_do(shop_analyst):
    answer = shop_analyst(budget={"epsilon": 1}).ask(
        "select count(*), sum(age), sum(height) from customers where id < 3"
    )
    assert answer.rows[0][0] >= 0 and answer.rows[0][1] >= 0
    # An empty bin passes for a full one about once in a hundred times, and its margin then shows it.
    assert answer.rows[0][2] is None or answer.margins[0][2] > abs(answer.rows[0][2]) / 3
    assert answer.rows[0][2] is not None or any("More spend is needed" in notice for notice in answer.notices)
