"""SQL past a stated limit is refused, and SQL below it is answered."""

import pytest

from louver.sql.steps import place_parts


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
    "rollup": ("select 1 from people group by rollup (" + "id, " * 2000 + "id)", "54000"),
    "long rows in order": (f"select ({'id, ' * 600}1) < ({'1, ' * 600}1) from people", "54001"),
    "rows in rows": ("select " + nested(f"({'1, ' * 450}{{}}) < ({'1, ' * 450}true)", "true", 9), "54001"),
    "subscripts": ("select (array[1])" + "[1]" * 600, "54001"),
    "chained windows": (
        f"select array[{'count(*) over w999, ' * 300}1] from people window w0 as ()"
        + "".join(f", w{n + 1} as (w{n})" for n in range(999)),
        "54000",
    ),
    "chained with": (
        "with t0 as (select id from people)"
        + "".join(f", t{n + 1} as (select * from t{n})" for n in range(4000))
        + " select * from t4000",
        "54001",
    ),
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
    "rollup": "select 1 from people group by rollup (" + "id, " * 300 + "id) limit 1",
    "whole rows": "select "
    + ", ".join(f"(select o{n} from (select 1) a left join (select 2) o{n} on false)" for n in range(100)),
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


def test_the_search_for_what_the_store_can_run_is_bounded(shop, monkeypatch):
    def looking_inside(times):
        return "select count(*) from people where " + " and ".join(f"card > '{n}'" for n in range(times))

    monkeypatch.setattr(place_parts, "MAX_TRIED_NODES", 1000)
    assert shop.ana.outcome(looking_inside(2)).sqlstate is None
    assert shop.ana.outcome(looking_inside(200)).sqlstate == "54000"
