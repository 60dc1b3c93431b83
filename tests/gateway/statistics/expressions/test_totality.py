"""No row can make an allowed expression fail: generated expressions over the worst values that a store holds."""

import datetime as dt
import math
import random
from decimal import Decimal

import pytest

from louver.errors import Refusal
from louver.statistics.expressions import arithmetic
from testbed import stores
from testbed.analyst import Analyst

WORST = {
    "i": ("integer", [0, 1, -1, 7, 2**31 - 1, -(2**31)]),
    "b": ("bigint", [0, -1, 3, 2**63 - 1, -(2**63), 2**62 - 2**40]),
    "f": (
        "double precision",
        [
            0.0,
            -0.0,
            0.5,
            -2.5,
            709.9,
            1e-30,
            1e29,
            4e18,
            1.7e308,
            -1.7e308,
            2.3e-308,
            math.nan,
            math.inf,
            -math.inf,
        ],
    ),
    "n": ("numeric(38,10)", [Decimal(text) for text in ("0", "1e-10", "-0.5", "9" * 28, "-" + "9" * 28)]),
    "m": ("numeric(12,2)", [Decimal(text) for text in ("0", "0.01", "-1", "9999999999.99")]),
    "t": ("text", ["", "x", " 12 ", "12\n", "1e99", "9" * 40, "2021-02-30", "2020-02-29", "\\", "y" * 5000]),
    "d": (
        "date",
        [
            dt.date(1, 1, 1),
            dt.date(1000, 1, 1),
            dt.date(2020, 2, 29),
            dt.date(8999, 12, 31),
            dt.date(9999, 12, 31),
        ],
    ),
}
LEAVES = {
    "N": ["i", "b", "f", "n", "m", "0", "2", "-1", "0.1", "1e25", "2147483647"],
    "I": ["i", "b", "-1", "0", "3"],
    "T": ["t", "'1'"],
    "D": ["d"],
}
FORMS = {
    "N": [
        *(f"(N {operator} N)" for operator in "+-*/"),
        *(f"{name}(N)" for name in ("abs", "sqrt", "ln", "log", "exp", "floor", "ceil", "round", "trunc", "sign", "-")),
        *(f"(N)::{type}" for type in ("int2", "int8", "float4", "numeric(6,2)", "float4::numeric")),
        "power(N, N)", "round((N)::numeric, 2)", "((N)::numeric % (N)::numeric)", "least(N, N)", "nullif(N, N)", "coalesce(N, N)",
        "case when N > N then N else N end", "width_bucket(N, N, N, (I)::int)", "I", "(T)::float8", "extract(year from D)", "(D - D)",
    ],
    "I": ["(I / I)", "(I % I)", "(I * I)", "abs(I)", "length(T)", "(T)::int"],
    "T": ["(T || T)", "upper(T)", "substring(T from 2 for 3)", "(I)::text", "replace(T, 'y', 'zz')"],
    "D": ["(D + (I)::int)", "(D + interval '400 years')::date", "date_trunc('month', D)::date", "(T)::date"],
}  # fmt: skip
QUESTIONS = [
    "select sum({0}), count(*) filter (where {1} > 0) from t",
    "select {0}, avg({1}) from t group by 1",
    "select sum(s) from (select id, sum({0}) + stddev({1}) s from t group by id) p",
]


def expression(draw, kind, depth):
    form = draw.choice(FORMS[kind] if depth else LEAVES[kind])
    return "".join(
        f" {expression(draw, c, draw.randrange(depth))} " if c in LEAVES and depth else c for c in form
    )


def rows_in(kind):
    return 28 if kind == "trino" else 600


def source(servers, kind):
    draw = random.Random(2)
    holds_nan = kind not in ("mysql", "sqlite")
    choices = [
        [v for v in values if holds_nan or not isinstance(v, float) or math.isfinite(v)]
        for _, values in WORST.values()
    ]
    rows = [(n // 4, *(draw.choice([*values, None]) for values in choices)) for n in range(rows_in(kind))]
    columns = {"id": "integer"} | {name: type for name, (type, _) in WORST.items()}
    url = servers(kind).load([stores.Table("t", columns, rows)])
    return {"url": url, "tables": {"t": {"person": "id", "columns": dict.fromkeys(columns, "public")}}}


def failures(analyst, count):
    """The questions that failed after their charge, and how many were answered."""
    failed, answered = [], 0
    for seed in range(count):
        draw = random.Random(seed)
        sql = QUESTIONS[seed % 3].format(*(expression(draw, "N", 2) for _ in range(2)))
        before = analyst.queries_left
        try:
            analyst.ask(sql)
            answered += 1
        except Refusal as refusal:
            failed += [(sql, refusal.message)] * (analyst.queries_left < before)
    return failed, answered


@pytest.mark.parametrize("kind", stores.KINDS)
def test_nothing_fails_after_the_charge(servers, kind):
    count = 4 if kind == "trino" else 45
    with Analyst({"worst": source(servers, kind)}, {"epsilon": 1e6, "queries": 1000}) as analyst:
        failed, answered = failures(analyst, count)
    assert failed == []
    assert answered >= count / 2


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "mysql", "sqlite"])
def test_a_chain_of_truncations_is_guarded_once_and_stays_on_the_calendar(servers, kind):
    day = "d"
    # SQLite's parser has room for few levels.
    for unit in ("month", "year") * (1 if kind == "sqlite" else 6):
        day = f"date_trunc('{unit}', {day}::timestamp)::date"
    sql = f"select count(d + 0), count({day} - 300000), count({day} + 300000), sum(abs({day} - d)) from t"
    with Analyst({"worst": source(servers, kind)}, {"epsilon": 1e8}) as analyst:
        [(guarded, earlier, later, days)] = analyst.ask(sql).rows
    assert 200 < guarded == earlier == later < 400
    assert 0 < days < 365 * guarded


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_padding_angles_and_the_making_of_dates_cannot_fail(servers, kind):
    values = [
        "lpad(t, 9, 'ab')",
        "rpad(t, 0)",
        "translate(t, 'xy', '')",
        "make_date(i, i, 28)",
        "make_date(2020, i, 1)",
        "make_date(8999, 12, i)",
        "to_timestamp(f)",
        *(f"{name}(f * m) * f" for name in ("sin", "cos", "asin", "acos", "atan", "radians", "degrees")),
    ]
    values += [
        f"d {sign} {count} * interval '1 {unit}'"
        for sign, count in (("+", "f"), ("-", "f"), ("+", "474"), ("-", "474"), ("+", "i"))
        for unit in ("second", "day", "year")
    ]
    values += [
        f"date_bin('{step}', d::timestamp, {origin})"
        for step in ("99999 days", "1 s")
        for origin in ("'0001-01-01'", "'2020-01-01'", "d::timestamp")
    ]
    with Analyst({"worst": source(servers, kind)}, {"epsilon": 1e8}) as analyst:
        assert (
            analyst.ask(f"select {', '.join(f'count({value})' for value in values)} from t").rows[0][0] > 400
        )


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_percentile_within_one_person_cannot_fail(servers, kind):
    own = "select percentile_cont(1e-300) within group (order by f * n) p from t group by id"
    with Analyst({"worst": source(servers, kind)}, {"epsilon": 1e8}) as analyst:
        assert analyst.ask(f"select count(p * p), sum(1 / p) from ({own}) o").rows[0][0] > 50


@pytest.mark.parametrize(("type", "value"), [("numeric(1,19)", "1e-19"), ("numeric(1,-17)", "9e17")])
def test_a_numeric_whose_scale_passes_its_size_cannot_fail(postgres, type, value):
    url = postgres.database(f"create table t as select 1 id, {value}::{type} x")
    source = {"url": url, "tables": {"t": {"person": "id", "columns": {"id": "public", "x": "public"}}}}
    with Analyst({"odd": source}) as analyst:
        assert analyst.ask(f"select variance({' * '.join('x' * 10)}) from t").spent == 1


def test_a_missing_guard_is_caught(servers, monkeypatch):
    monkeypatch.setattr(arithmetic, "only", lambda _, value: value)
    with Analyst({"worst": source(servers, "postgres")}, {"epsilon": 1e6, "queries": 1000}) as analyst:
        assert failures(analyst, 20)[0]


@pytest.mark.parametrize("kind", stores.KINDS)
def test_one_persons_sum_may_pass_64_bits(servers, kind):
    with Analyst({"worst": source(servers, kind)}, {"epsilon": 1e8}) as analyst:
        answer = analyst.ask("select sum(4000000000000000000 + 0 * id) from t")
    assert answer.value == pytest.approx(rows_in(kind) * 4e18, rel=0.01)


def test_the_policys_own_sql_cannot_fail_on_a_person_either(shop_analyst, exactly):
    analyst = shop_analyst(
        "postgres",
        columns={"age": "age"},
        tags={"age": {"default": {"sql": "700 / (value - 30)"}}},
        role={"rows": {"shop.customers": "10 / (id - 7) < 5"}},
    )
    sql = "select sum(700 / nullif(age - 30, 0)) from customers where 10 / nullif(id - 7, 0) < 5"
    assert analyst.ask("select sum(age) from customers").value == pytest.approx(exactly(sql)[0][0], abs=20)
