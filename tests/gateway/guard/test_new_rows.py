import json
import re
from itertools import count

import pytest

from louver.errors import Throttled
from louver.guard.ladder import Ladder
from testbed import drains
from testbed.stores import Table

LIMIT = {"new_rows": "100/day"}
STORES = ["postgres", "csv"]


@pytest.fixture(scope="module", params=STORES)
def fresh(request, gateways, shop_policy):
    """A function that gives a session of a user who has seen nothing."""
    gateway, numbers = gateways(shop_policy(request.param, limits=LIMIT)), count()
    return lambda role=None: gateway.session(f"u{next(numbers) if role is None else 99}", role)


def room(user):
    """How many more new rows the user can have."""
    for taken in range(101):
        if user.outcome(f"select email from customers where id = {1000 + taken * 37 % 101}").sqlstate:
            return taken
    return None


def test_no_statement_takes_the_table_and_being_refused_costs_nothing(fresh):
    user = fresh()
    answered = [sql for sql in drains.WHOLE if "new rows per day" not in user.outcome(sql).message]
    assert answered == []
    assert room(user) == 100


def test_with_no_limit_those_statements_are_answered(fresh):
    user = fresh("free")
    assert [sql for sql in drains.WHOLE[:-1] if user.outcome(sql).sqlstate] == []


@pytest.mark.parametrize(
    "sql",
    [
        "select name from {}",
        "select salary / 100000 from {}",
        "select string_agg(upper(email), '') from {}",
        "select json_agg(c) from {}",
        "select array(select email from {})",
        "select distinct email from {}",
        "select max(email) from {} group by id",
        "select email from {0} union all select name from {0}",
        "select email from {} cross join generate_series(1, 20)",
        "select lag(email) over (order by id) from {}",
    ],
)
def test_rows_count_once_however_they_are_shown(fresh, sql):
    user, sql = fresh(), sql.format("(select * from customers where id <= 60) c")
    assert sorted(user.rows(sql), key=str) == sorted(fresh("free").rows(sql), key=str)
    assert len(user.rows("select * from customers where id <= 60")) == 60
    assert room(user) == 40
    assert user.rows(sql)
    assert user.rows("select name from customers where id = $1", "60") == [("Person 60",)]


def test_dashboards_cost_little_and_refreshing_them_nothing(fresh):
    user, free = fresh(), fresh("free")
    for _ in range(4):
        for sql in drains.DASHBOARD:
            assert user.rows(sql) == free.rows(sql)
    assert room(user) > 40


@pytest.mark.parametrize(
    "sql",
    [
        "select country, count(*), round(avg(salary), 2) from customers where salary > {} group by 1",
        "select salary / 10000, 100.0 * count(*) / sum(count(*)) over () from customers"
        " where salary <> {} group by 1",
        "select country, sum(total) from orders o join customers c on c.id = o.customer_id"
        " where (salary > {}) group by 1 order by 2 desc limit 5",
        "select c.id, name, sum(total) from orders o join customers c on c.id = o.customer_id"
        " where total < {} group by 1, 2 order by 3 desc, 1 limit 9",
        "select distinct country from customers where salary > {}",
    ],
)
def test_a_panel_is_paid_for_once_whatever_its_filter(fresh, sql):
    user, free = fresh(), fresh("free")
    for least in range(30_000, 31_000, 50):
        rows = user.rows(sql.format(least))
    assert sorted(rows) == sorted(free.rows(sql.format(least)))
    assert room(user) > 80


def test_what_shows_no_tagged_column_in_clear_is_free(fresh):
    user = fresh()
    for sql in (
        "select id, country, card from customers",
        "select id from (select * from customers) c where email is not null",
        "with c as materialized (select * from customers) select id from c",
    ):
        assert len(user.rows(sql)) == 2000
    assert len(fresh("masked").rows("select * from customers")) == 2000
    assert room(user) == 100


@pytest.mark.parametrize(
    "sql",
    [
        "select max(salary / 100000) from customers where id = {}",
        "select count(*) from customers where id = {} and email like 'p%'",
        "select sum(salary) from customers where id in (1, {}, 2000)",
        "select email::int from customers where id = {}",
        "select avg(salary) from customers where name = 'Person {}'",
        "select avg(salary) from customers, orders where name = 'Person {}' and total = 7",
        "select min(salary) from customers where salary > 20000 + 100 * {}",
        "select sum(salary) filter (where name = 'Person {}') from customers",
    ],
)
def test_a_summary_or_an_error_of_one_row_at_a_time_is_stopped(fresh, sql):
    user = fresh()
    states = [user.outcome(sql.format(id)).sqlstate for id in range(2, 104)]
    assert (states[0] != "53400", states[-1]) == (True, "53400")


def test_marks_that_would_double_at_each_step_give_way_to_counting_by_size(fresh):
    steps = [f"c{n + 1} as (select lag(e) over () e from c{n})" for n in range(14)]
    sql = f"with c0 as (select email e from customers where id = 1), {', '.join(steps)} select * from c14"
    assert fresh().rows(sql) == [(None,)]


def test_nothing_is_read_for_the_count_that_the_query_alone_would_not_need(postgres, gateways):
    """A hidden key that the login may not read, a view's column that fails, and a text key."""
    url = postgres.database(
        """
        CREATE TABLE staff AS SELECT g AS ssn, 'P' || g AS name FROM generate_series(1, 9) g;
        CREATE TABLE members AS SELECT name AS code, name FROM staff;
        ALTER TABLE staff ADD PRIMARY KEY (ssn);
        ALTER TABLE members ADD PRIMARY KEY (code);
        CREATE VIEW shares AS SELECT ssn AS id, name, 1 / (ssn - 5) AS share FROM staff;
        CREATE ROLE narrow_reader LOGIN PASSWORD 'narrow';
        GRANT SELECT (name) ON staff TO narrow_reader;
        GRANT SELECT ON shares, members TO narrow_reader;
        """
    )
    tables = {
        "staff": {"person": "ssn", "columns": {"name": "name"}},
        "members": {"person": "code", "columns": {"code": "public", "name": "name"}},
        "shares": {"person": "id", "columns": {"id": "public", "name": "name", "share": "name"}},
    }
    policy = {
        "version": 1,
        "sources": {"hr": {"url": re.sub("//[^@]*@", "//narrow_reader:narrow@", url), "tables": tables}},
        "tags": {"name": {"default": "blank"}},
        "limits": {"new_rows": "27/day"},
        "roles": {"clerk": {"reads": ["hr.*"], "sees": {"name": "clear"}}},
        "users": {"ana": {"roles": ["clerk"]}},
    }
    ana = gateways(json.dumps(policy)).session("ana")
    assert ana.rows("select name from members where code = 'P3'") == [("P3",)]
    assert [len(ana.rows(f"select name from {table}")) for table in tables] == [9, 9, 9]
    assert ana.outcome("select share from shares where id = 1").sqlstate == "53400"


def test_a_key_that_the_store_cannot_write_does_not_take_the_query_from_it(servers, gateways):
    columns = {"id": "integer", "score": "double precision", "photo": "bytea"}
    url = servers("sqlite").load([Table("people", columns, [(n, n / 7, b"x") for n in range(200)])])
    table = {"person": "id", "columns": dict.fromkeys(columns, "own") | {"id": "public"}}
    policy = {
        "version": 1,
        "sources": {"hr": {"url": url, "finish_rows": 50, "tables": {"people": table}}},
        "tags": {"own": {"default": "blank"}},
        "limits": LIMIT,
        "roles": {"clerk": {"reads": ["hr.*"], "sees": {"own": "clear"}}},
        "users": {"ana": {"roles": ["clerk"]}},
    }
    ana, page = gateways(json.dumps(policy)).session("ana"), "select score from people order by id limit 60"
    assert len(ana.rows(page)) == len(ana.rows(page)) == 60
    assert ana.outcome(f"{page} offset 60").sqlstate == "53400"


def test_a_masked_key_is_marked_behind_a_row_filter_too(guarded):
    clerk = {"reads": ["shop.*"], "sees": drains.SEES, "rows": {"shop.customers": "country = 'DE'"}}
    roles = dict.fromkeys(("clerk", "watched", "free", "masked"), clerk)
    user = guarded(roles=roles, decoys={"card": ["1"]}).session("u0")
    sql = "select name from orders o join customers c on c.id = 6 / o.id where o.id = 2"
    assert user.rows(sql) == [("Person 3",)]


def test_an_observed_role_is_counted_and_never_refused(guarded):
    gateway = guarded(limits=LIMIT)
    assert len(gateway.session("u0", "watched").rows("select * from customers")) == 2000
    assert gateway.gateway.guard.excesses == {("watched", "new rows"): 1}


def test_a_block_binds_a_gateway_that_has_had_no_request_yet(guarded, state):
    gateway = guarded()
    Ladder(state).block("user u0", 60, "a test", "an operator")
    assert "blocked user u0" in gateway.session("u0", "watched").outcome("select 1").message


def test_gateways_share_what_was_seen_and_the_state_holds_no_value(guarded, state):
    one, other = guarded(limits=LIMIT), guarded(limits=LIMIT)
    for id in range(1, 31):
        one.session("u0").rows(f"select * from customers where id = {id}")
    one.runner.run(one.gateway.guard.settle())
    assert len(other.session("u0").rows("select email from customers where id <= 100")) == 100
    assert room(one.session("u0")) == 0
    assert len(one.session("u0").rows("select name from customers where id <= 100")) == 100
    assert room(one.session("u1")) == 100
    assert not any(b"example.org" in file.read_bytes() for file in state.path.rglob("*") if file.is_file())


def test_an_answer_is_charged_to_the_role_that_asked(guarded):
    gateway = guarded(limits=LIMIT)
    session = gateway.session("u0").session

    async def switch():
        result = await session.query("select email from customers")
        session.set_role("free")
        await result.fetch()

    with pytest.raises(Throttled, match="new rows per day"):
        gateway.runner.run(switch())
