"""SQL past a stated limit is refused, and SQL below it is answered."""

import pytest


def nested(pattern, core, depth):
    for _ in range(depth):
        core = pattern.format(core)
    return core


TOO_MUCH = {
    "length": ("select '" + "x" * 2**20 + "'", "54000"),
    "parentheses": ("select " + nested("({})", "1", 101), "54001"),
    "brackets": ("select array" + nested("[{}]", "1", 5000), "54001"),
    "cases": ("select " + nested("case when true then {} end", "1", 101), "54001"),
    "negations": ("select " + "not " * 50_000 + "true", "54001"),
    "signs": ("select " + "- " * 50_000 + "1", "54001"),
    "sum": ("select 1" + "+1" * 50_000, "54001"),
    "casts": ("select 1" + "::int" * 50_000, "54001"),
    "unions": ("select 1" + " union select 1" * 5000, "54001"),
    "joins without conditions": ("select 1 from people" + " join people" * 40, "54001"),
    "joins": ("select 1 from people" + "".join(f", people p{n}" for n in range(300)), "54000"),
    "doubling between": ("select " + nested("({} between false and true)", "true", 60), "54000"),
    "doubling order": ("select " + nested("(select {} order by 1)", "1", 60), "54000"),
    "stars": ("select " + "*, " * 50_000 + "1 from people", "54000"),
    "cube": ("select 1 from people group by cube (" + "id, " * 40 + "id)", "54001"),
    "doubling aliases": (
        "select x from " + nested("(select x + x as x from {}) s", "(select id x from people) s", 60),
        "54000",
    ),
}
PLENTY = {
    "parentheses": "select " + nested("({})", "1", 95),
    "subqueries": "select id from " + nested("(select * from {}) s", "people", 90) + " where id = 2",
    "sum": "select id" + "+0" * 400 + " from people where id = 2",
    "list": "select count(*) from people where id in (" + ", ".join(map(str, range(50_000))) + ")",
    "tokens": "select count(*) from people where card in ("
    + ", ".join(f"'{n:016}'" for n in range(5000))
    + ")",
    "alternatives": "select count(*) from people where " + " or ".join(f"id = {n}" for n in range(5000)),
    "unions": "select count(*) from (select id from people where id = 2" + " union select 1" * 400 + ") s",
    "with": "with t0 as (select id from people)"
    + "".join(f", t{n + 1} as (select * from t{n})" for n in range(200))
    + " select * from t200 where id = 2",
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much_is_refused(shop, name):
    sql, sqlstate = TOO_MUCH[name]
    assert shop.ana.outcome(sql).sqlstate == sqlstate


@pytest.mark.parametrize("name", PLENTY)
def test_plenty_is_answered(shop, name):
    assert len(shop.ana.rows(PLENTY[name])) == 1
