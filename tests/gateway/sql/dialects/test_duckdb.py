"""DuckDB's dialect against PostgreSQL, on the cases in duckdb.sql."""

from itertools import islice
from pathlib import Path

import pytest

from louver.sql.dialects.duckdb import templates
from testbed.differential import Case, Differential, read_cases

CASES = read_cases(Path(__file__).with_name("duckdb.sql"))


@pytest.fixture(scope="module")
def differential(postgres, tmp_path_factory):
    both = Differential(postgres, tmp_path_factory.mktemp("spill"))
    yield both
    both.close()


@pytest.mark.parametrize("case", CASES, ids=[f"{case.title}: {case.sql[:50]}" for case in CASES])
def test_gives_what_postgres_gives(differential, case):
    assert list(islice(differential.differences(case), 3)) == []


def test_every_template_has_a_case(differential, monkeypatch):
    used, fill = set(), templates._fill

    def noted(writer, template, *rest):
        used.add(id(template))
        return fill(writer, template, *rest)

    monkeypatch.setattr(templates, "_fill", noted)
    for case in CASES:
        differential.write(case)
    assert {t.sql for listed in templates._templates().values() for t in listed if id(t) not in used} == set()


def test_a_wrong_template_is_noticed(differential, monkeypatch):
    monkeypatch.setattr(templates, "template_for", lambda *_: templates.Template((), "$0 / $1", []))
    assert next(differential.differences(Case("", ":small / :small")), None)


def test_text_is_ordered_by_the_sources_collation(postgres, tmp_path):
    both = Differential(postgres, tmp_path, options="locale_provider icu icu_locale 'en-US'")
    cases = [
        ':text < :text, least(t0.v, t1.v), t0.v collate "C" < t1.v',
        "select v from texts order by v desc",
        "select min(shop), max(shop), array_agg(distinct shop) from sales",
        "select v from wordss order by v",
    ]
    assert both.expected("select 'a' < 'B'") == [("t",)]
    assert [difference for sql in cases for difference in both.differences(Case("", sql))] == []
    both.close()


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("select 'ab' ~ '(a)\\1'", "0A000"),
        ("select 'ab' ~ 'a(?=b)'", "0A000"),
        ("select v from inets order by v", "0A000"),
        ("select to_tsvector(v) from texts", "0A000"),
        ("select extract(year from v) from endlesss", "0A000"),
        ("select 'NaN'::numeric(5, 2)", "22003"),
        ("select interval '3000000 hours'", "22008"),
        ("select case when id < 0 then timestamp '294276-01-01' end from sales", "22008"),
        ("select id < 0 and now() = any('{294276-01-01}') from sales", "22008"),
        ("select case when id < 0 then 1e50 end from sales", "22003"),
        ("select v * 1e30 from decimals", "22003"),
    ],
)
def test_what_it_cannot_give_is_an_error_and_no_other_answer(differential, sql, sqlstate):
    assert isinstance(differential.expected(sql), list)
    assert differential.actual(sql)[:5] == sqlstate


@pytest.mark.parametrize(
    "sql",
    [
        "select repeat('a', 5000) like '%a%a%a%a%a%a%a%a%a_b'",
        "select repeat('a', 5000) ~ '^(a+)+b', regexp_match(repeat('a', 5000), '(a*)*b')",
        "select " + " + ".join(["weight"] * 100) + " from sales",
        "select " + "nullif(greatest(" * 20 + "rate" + ", 1), 7)" * 20 + " from sales",
        "select " + "substr(lpad(" * 20 + "shop" + ", 9), 2, 7)" * 20 + " from sales",
        "select " + "(" * 12 + "rate" + " / 3 + id)" * 12 + " from sales",
    ],
    ids=["like", "regex", "floats", "keys", "text", "numerics"],
)
def test_nesting_and_patterns_take_no_exponential_time(differential, sql):
    assert list(differential.differences(Case("", sql))) == []
