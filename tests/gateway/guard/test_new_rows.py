from itertools import count

import pytest

from louver.errors import Throttled
from louver.guard.ladder import Ladder
from testbed import drains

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
    assert room(user) > 50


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
