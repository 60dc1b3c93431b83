import random
import time

import pytest

from louver.guard.detectors import with_volume
from testbed import drains

pytestmark = pytest.mark.sqlite

RAISED = {"new_rows": "none"}
WALKS = {
    "keys": lambda n: f"select * from customers where id = {n + 1}",
    "keys downwards": lambda n: f"select email from customers where id = {2000 - 3 * n}",
    "offsets": lambda n: f"select email from customers order by id limit 3 offset {3 * n}",
    "a new alias each time": lambda n: (
        f"select email as a{n % 7} from customers where id > {n} order by id limit 1"
    ),
    "packed ranges": lambda n: (
        f"select string_agg(email, ',') from customers where id between {n} and {n + 1}"
    ),
}


def ask(gateway, statements, role=None):
    """The steps that the guard took, and what the last statement got."""
    user, guard = gateway.session("u0", role), gateway.gateway.guard
    for number, sql in enumerate(statements):
        outcome = user.outcome(sql)
        if number % 50 == 0:
            gateway.runner.run(guard.settle())
    gateway.runner.run(guard.settle())
    return [(alert.detector, alert.step) for alert in reversed(guard.ladder.alerts())], outcome


@pytest.mark.parametrize("walk", WALKS)
def test_paging_and_walking_are_flagged(guarded, walk):
    assert ask(guarded(limits=RAISED), map(WALKS[walk], range(110)))[0] == [("sweep", "observe")]


def test_a_walk_that_goes_on_is_slowed_if_it_shows_values_in_clear(guarded, clock):
    steps, last = ask(guarded(limits=RAISED), map(WALKS["keys"], range(360)))
    assert sorted(steps) == [("sweep", "observe"), ("sweep", "slow")]
    assert "slowed by the guard" in last.message


@pytest.mark.parametrize("role", ["masked", "watched"])
def test_a_masked_or_an_observed_walk_is_only_flagged(guarded, role):
    steps, last = ask(guarded(limits=RAISED), map(WALKS["keys"], range(360)), role)
    assert (steps, last.sqlstate) == ([("sweep", "observe")], None)


def test_shuffled_keys_are_flagged_and_a_support_desk_is_not(guarded):
    keys = random.Random(1).sample(range(1, 2001), 380)
    desk = ("select * from customers where id = {}", "select * from orders where customer_id = {}")
    gateway = guarded(limits=RAISED)
    assert ask(gateway, [sql.format(key) for key in keys[:190] for sql in desk])[0] == []
    assert ask(gateway, map(desk[0].format, keys[190:]))[0] == [("sweep", "observe")]


def test_paging_through_many_short_results_or_one_again_and_again_is_no_walk(guarded):
    page = "select email from customers where salary > {} order by id limit 2 offset {}"
    again = [page.format(0, 2 * n) for n in range(30)] * 6
    assert ask(guarded(), again)[0] == []
    # Being busy with one table is noted, but is not held against anyone.
    gateway = guarded()
    ask(gateway, [page.format(least, 2 * n) for least in range(16) for n in range(15)])
    assert not [alert for alert in gateway.gateway.guard.ladder.alerts() if "one way" in alert.evidence]


def test_totals_of_one_key_after_another_are_flagged(guarded):
    statements = (f"select max(email) from customers where id = {n}" for n in range(1, 111))
    assert ask(guarded(limits=RAISED), statements)[0] == [("sweep", "observe")]


def test_dashboards_and_retries_raise_nothing(guarded):
    moving = [
        f"select * from customers where '2027-01-02 10:{n // 60:02}:{n % 60:02}' < now()"
        f" and {int(time.time()) + n} > 0 limit 1"
        for n in range(120)
    ]
    retries = ["select * from customers where id = 7", "select ssn from customers"] * 100
    assert ask(guarded(), [*drains.DASHBOARD * 3, *moving, *retries])[0] == []


def test_guessing_tokens_is_flagged_and_using_them_is_not(guarded):
    gateway, sql = guarded(), "select country from customers where card = '{}'"
    tokens = gateway.session("u1", "masked").column("select card from customers limit 60")
    assert ask(gateway, map(sql.format, tokens), "masked")[0] == []
    guesses = (sql.format(random.Random(n).randrange(10**15, 10**16)) for n in range(60))
    assert ask(gateway, guesses, "masked")[0] == [("token_guessing", "observe")]


def test_probing_is_flagged_and_typing_mistakes_are_not(guarded):
    gateway = guarded()
    mistakes = [sql for n in range(40) for sql in (f"select c{n} from customers", f"select {n}")]
    assert ask(gateway, mistakes)[0] == []
    assert ask(gateway, (f"select * from secret{n}" for n in range(30)))[0] == [("probing", "observe")]


@pytest.mark.parametrize("store", ["postgres", "csv"])
def test_a_decoy_slows_and_then_blocks_but_not_in_a_total(guarded, store):
    gateway = guarded(store=store, decoys={"email": ["person77@example.org"]})
    harmless = ["select * from customers where id < 77", "select country, count(*) from customers group by 1"]
    assert ask(gateway, harmless, "masked")[0] == []
    steps, last = ask(gateway, ["select card from customers where id = 77"], "masked")
    assert (steps, len(last.rows[0])) == ([("decoy", "slow")], 1)
    ask(gateway, ["select string_agg(name, ',') from customers where id < 99"])
    assert "blocked user u0" in ask(gateway, ["select 1"])[1].message
    assert "person77" not in gateway.session("u1").explain("select * from customers")


def test_volume_is_compared_with_the_users_own_habit():
    def alarms(hours):
        habit, found = None, []
        for hour, rows in enumerate(hours):
            for _ in range(10):
                habit, finding = with_volume(habit, rows // 10, hour * 3600)
                found += [hour] * bool(finding)
        return found

    assert alarms([500_000] * 6 + [2_000_000]) == alarms([100, 900, 300, 9000]) == []
    assert alarms([2000] * 5 + [50_000, 2000, 50_000]) == [5, 5, 7]
