"""Nothing that can fail meets a hidden row, and what cannot fail keeps its indexes."""

from urllib.parse import quote

import pytest

# Each fails on person 7, who is in FR, or on their orders, and on no row in DE.
TRAPS = [
    "select id from people where 1 / (id - 7) = 9",
    "select id from people where id = 7 and (id = 0 or (select 1 / (n - 1) from generate_series(1, 1) n) = 1)",
    "select id from orders where 1 / (person - 7) = 9",
    "select o.id from orders o join people p on p.id = o.person and 1 / (o.person - 7) = 9",
    "select o.id from orders o, people p where p.id = o.person / (o.person - 7) * 0",
    "select 1 from orders o where person = 7 and exists (select from people p where p.id = 2 and o.id / (p.id - 2) = 1)",
    "select x from (select 1 / (person - 7) as x from orders) s where x = 9",
    "select 1 from orders group by person having 1 / (person - 7) = 9",
    "select 1 from people p left join (select person, 1 / (person - 7) as x from orders) o on o.person = p.id where x = 9",
    "with o as materialized (select * from orders) select id from o where 1 / (person - 7) = 9",
    "select 1 from people, lateral generate_series(1, 1, id - 7) n where n = 9",
    "select id from people where city like 'Secret%\\'",
    "select id from people where (case when id = 7 then 2147483647 else 0 end) + 1 = 9",
    "select id from people where city like any (array['Secret%\\'])",
    *(
        f"select id from orders o where id = 6 and {condition}"
        for condition in (
            "(select x from (values (1), (1)) v (x) where o.person = 7 order by x fetch first row with ties) = 1",
            "(select o.person group by grouping sets ((), ())) = 1",
            "(case when person = 7 then '{1}'::json[] end) = '{1}'::json[]",
            "(case when person = 7 then '{1}'::json[] end) in (select '{1}'::json[])",
            "(select x from (values (1), (2)) v (x) where o.person = 7 order by row('1'::json, x) limit 1) = 1",
            "(case when person = 7 then 'ab'::bytea end) like '\\x615c'",
            "length('1'::bytea, (case when person = 7 then 'x'::name end)) = 1",
        )
    ),
]


@pytest.mark.parametrize("sql", TRAPS)
def test_a_hidden_row_raises_no_error(shop, sql):
    assert shop.ana.rows(sql) == []


def test_the_traps_do_spring_for_a_role_that_sees_the_row(shop):
    assert [sql for sql in TRAPS if not shop.di.outcome(sql).sqlstate] == []


def test_a_pattern_too_deep_for_the_store_meets_no_hidden_row(shop):
    text, pattern = "a" * 100_000, "%a" * 100_000
    sql = f"select id from orders where id = 6 and (case when person = 7 then '{text}' end) like '{pattern}'"
    assert (shop.ana.rows(sql), shop.di.outcome(sql).sqlstate) == ([], "54001")


@pytest.fixture(scope="module")
def parallel(shop, gateways):
    """Ana, on a store that sorts in parallel and joins by loops, as it may on large tables."""
    off = (
        "parallel_setup_cost",
        "parallel_tuple_cost",
        "min_parallel_table_scan_size",
        "enable_hashjoin",
        "enable_mergejoin",
    )
    options = quote(" ".join(f"-c {name}=0" for name in off))
    return gateways(shop.policy.replace(shop.url, f"{shop.url}?options={options}")).session("ana")


@pytest.mark.parametrize(
    "sql",
    [
        "select id from orders order by 1 / (person - 7) limit 1",
        "select distinct on (1 / (person - 7)) id from orders limit 1",
        "select rank() over (order by 1 / (person - 7)) from orders limit 1",
        "select count(*) from orders group by 1 / (person - 7) limit 1",
    ],
)
def test_a_sort_key_meets_no_hidden_row(parallel, sql):
    assert len(parallel.rows(sql)) == 1


def test_an_error_names_only_a_visible_value(shop):
    outcome = shop.ana.outcome("select id from people where city::int = 1")
    assert (outcome.sqlstate, outcome.message) == ("22P02", 'invalid input syntax for type integer: "Bonn"')


def test_there_is_no_barrier_where_nothing_can_fail(shop):
    sql = """select p.id / 0 from people p join orders o on o.person = p.id
        where p.id = 2 and lower(city) like 'b%' and total * 2 > 0.06 - 0.01"""
    assert "OFFSET 0" not in shop.ana.explain(sql)


def test_a_barrier_keeps_safe_conditions_and_joins_beneath_it(shop):
    plan = shop.ana.explain(
        "select 1 from people p join orders o on o.person = p.id where p.id = 2 and 9 / total > 1"
    )
    beneath, above = plan.split("OFFSET 0")
    assert "JOIN" in beneath
    assert "\"id\" = '2'" in beneath
    assert " / " in above


def test_an_aggregate_over_all_rows_is_written_as_no_grouping_set(shop):
    assert "GROUP BY" not in shop.ana.explain("select max(id) from orders")
    assert shop.ana.rows("select count(*) from (select max(id) from orders) o") == [("1",)]


def test_a_view_s_own_condition_is_protected_and_its_errors_are_withheld(shop):
    assert shop.di.rows("select id from cities where 1 / (id - 7) = 9") == []
    outcome = shop.di.outcome("select city::int from cities")
    assert outcome.sqlstate == "22P02"
    assert "Bonn" not in outcome.message


def test_an_error_in_the_policy_s_own_sql_shows_no_real_value(shop):
    outcome = shop.embedded.session("di", "odd").outcome("select name from people")
    assert outcome.sqlstate == "22P02"
    assert "Name" not in outcome.message
