import asyncio
import secrets
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from pathlib import Path

import pytest

from louver.errors import Fault, Refusal
from louver.identity import Identity
from louver.noise.accounting import epsilon_of
from louver.pipeline import budgets as module
from louver.pipeline.budgets import Budgets
from louver.state import State
from louver_policies.loading import load_policy

POLICY = """
version: 1
sources:
  shop: {{url: "shop.duckdb", tables: {{people: {{person: id, columns: {{id: public}}}}}}}}
  clinic: {{url: "clinic.duckdb", tables: {{people: {{person: id, columns: {{id: public}}}}}}}}
roles:
  analyst: {{statistics: {{of: [shop.*], budget: research}}}}
  auditor: {{statistics: {{of: [shop.*], budget: audit}}}}
  medic: {{statistics: {{of: [clinic.*], budget: health}}}}
budgets:
  research: {{{numbers}}}
  audit: {{epsilon: 3, queries: 4}}
  health: {{epsilon: 3, queries: 4}}
users:
  ana: {{roles: [analyst, auditor, medic], attributes: {{country: DE}}}}
  ben: {{roles: [analyst, auditor]}}
  cem: {{roles: [analyst]}}
"""
ORDINARY = "epsilon: 3, queries: 4"


class Desk:
    """Asks questions under one policy, and remembers the costs that were handed out."""

    def __init__(self, state, numbers=ORDINARY, **renamed):
        text = POLICY.format(numbers=numbers)
        for old, new in renamed.items():
            text = text.replace(old, new)
        file = state.path.parent / f"{secrets.token_hex(4)}.yaml"
        file.write_text(text)
        policy = load_policy(file)
        self.identity, self.budgets, self.costs = Identity(policy, state), Budgets(policy, state), []

    async def work(self, cost):
        self.costs.append(cost)
        await asyncio.sleep(0)
        return secrets.token_bytes(8)

    def asking(self, user="ana", question=None, spend=1, role=None, thresholds=True, work=None):
        caller = self.identity.caller(user, role)
        [source] = (source for source, tables in caller.role.statistics.items() if tables)
        question = question or secrets.token_bytes(8)
        return self.budgets.answer(caller, source, question, Fraction(spend), work or self.work, thresholds)

    def ask(self, *arguments, **options):
        return asyncio.run(self.asking(*arguments, **options))

    def left(self, user="ana"):
        return [status.queries_left for status in self.budgets.status(user)]


@pytest.fixture
def clock(monkeypatch):
    moments = [datetime(2030, 2, 10, tzinfo=UTC)]
    monkeypatch.setattr(module, "_now", lambda: moments[-1])
    return moments


@pytest.mark.parametrize("delta", ["1e-6", "0"])
def test_a_budget_pays_for_exactly_its_queries(state, delta):
    desk = Desk(state, f"epsilon: 3, delta: {delta}, queries: 7")
    assert [desk.ask().status.queries_left for _ in range(7)] == [6, 5, 4, 3, 2, 1, 0]
    assert desk.budgets.status("ana")[0].epsilon_used == 3
    with pytest.raises(Refusal, match=r"research is spent: the limit of user ana .* never renews") as error:
        desk.ask(spend="0.001")
    assert error.value.sqlstate == "53400"
    amount, spent_delta = sum(cost.amount for cost in desk.costs), sum(cost.delta for cost in desk.costs)
    assert spent_delta == Fraction(delta) / 2
    assert (epsilon_of(amount, spent_delta) if spent_delta else amount) <= 3
    assert desk.left("cem") == [7]


def test_a_spend_costs_that_many_queries(state):
    desk = Desk(state)
    assert [desk.ask(spend=spend).spent for spend in ("0.5", "1.5")] == [0.5, 1.5]
    assert desk.costs[1].amount == 3 * desk.costs[0].amount
    with pytest.raises(Refusal, match="nearly spent") as error:
        desk.ask(spend=3)
    assert error.value.hint == "A spend of up to 2 is left."
    assert desk.ask(spend=2).status.queries_left == 0


@pytest.mark.parametrize("spend", [0, -1, "1e-9", 5, 10**400])
def test_an_impossible_spend_is_free(state, spend):
    desk = Desk(state)
    with pytest.raises(Refusal, match=r"spend must be between 0\.001 and 4"):
        desk.ask(spend=spend)
    assert desk.left()[0] == 4


def test_all_users_share_a_limit(state):
    desk = Desk(state, f"{ORDINARY}, all_users_epsilon: 3, all_users_delta: 1e-6")
    desk.ask("ana", spend=3)
    assert desk.ask("ben").status.queries_left == 0
    with pytest.raises(Refusal, match="the limit that all users share"):
        desk.ask("cem")
    assert desk.budgets.status("cem")[0].epsilon_used == 0
    assert desk.ask("ben", role="auditor").status.queries_left == 2


def test_only_thresholds_spend_delta(state):
    desk = Desk(state, f"{ORDINARY}, all_users_epsilon: 100, all_users_delta: 1e-6")
    desk.ask("ana", spend=4)
    with pytest.raises(Refusal, match="all users"):
        desk.ask("ben")
    desk.ask("ben", thresholds=False)
    assert desk.costs[-1].delta == 0


def test_pure_answers_count_towards_a_shared_limit_that_has_a_delta(state):
    desk = Desk(state, "epsilon: 1, delta: 0, queries: 1, all_users_epsilon: 8, all_users_delta: 1e-6")
    desk.ask("ana"), desk.ask("ben")
    with pytest.raises(Refusal, match="all users"):
        desk.ask("cem")


def test_spending_follows_the_people_learned_about_and_not_the_role(state):
    desk = Desk(state)
    desk.ask(spend=3)
    assert desk.left() == [1, 1, 4]


RENAMINGS = [
    {"research": "study"},
    {"analyst": "scientist"},
    {"shop": "store"},
    {"research": "study", "analyst": "scientist", "shop": "store"},
    {"budget: research": "budget: fresh", "budgets:": "budgets:\n  fresh: {epsilon: 3, queries: 4, POOL}"},
]


@pytest.mark.parametrize("renamed", RENAMINGS, ids=str)
def test_no_renaming_resets_spending(state, renamed):
    pool = "all_users_epsilon: 3, all_users_delta: 1e-6"
    Desk(state, f"{ORDINARY}, {pool}").ask(spend=3)
    with State.open(state.place) as restarted:
        desk = Desk(restarted, f"{ORDINARY}, {pool}", **renamed, POOL=pool)
        assert (desk.left("ana"), desk.left("cem")) == ([1, 1, 4], [1])


def test_removing_one_budget_leaves_the_others_pools_alone(state):
    pooled = f"{ORDINARY}, all_users_epsilon: 3"
    Desk(state, pooled).ask(role="auditor", spend=4)
    assert Desk(state, pooled, **{"  audit:": "  unused:", "budget: audit": "budget: health"}).left(
        "cem"
    ) == [4]


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        (ORDINARY, "epsilon: 3, queries: 100", 50),
        (ORDINARY, "epsilon: 6, queries: 4", 2),
        (ORDINARY, "epsilon: 2, queries: 4", 0),
        (ORDINARY, "epsilon: 30, delta: 1e-7, queries: 4", 0),
        (ORDINARY, "epsilon: 4, delta: 0, queries: 40", 14),
        ("epsilon: 1, delta: 0, queries: 4", "epsilon: 3, queries: 100", 28),
        ("epsilon: 3, delta: 0, queries: 4", ORDINARY, 0),
    ],
)
def test_new_numbers_are_held_against_all_that_was_spent(state, before, after, left):
    Desk(state, before).ask(spend=2)
    assert Desk(state, after).left()[0] == left


@pytest.mark.parametrize(
    ("renews", "day"), [("monthly", "2030-03-01"), ("quarterly", "2030-04-01"), ("yearly", "2031-01-01")]
)
def test_a_budget_renews_with_the_calendar(state, clock, renews, day):
    desk = Desk(state, f"{ORDINARY}, renews: {renews}")
    assert desk.ask(spend=4).status.renews == day
    clock.append(datetime.fromisoformat(f"{day}T00:00Z") - timedelta(seconds=1))
    with pytest.raises(Refusal, match=f"renews on {day}"):
        desk.ask()
    clock.append(clock[-1] + timedelta(seconds=1))
    assert desk.ask().status.queries_left == 3
    clock.append(clock[0] - timedelta(days=400))
    assert desk.left()[0] == 0


def test_the_same_question_is_free_until_it_expires(state, clock):
    desk = Desk(state)
    first = desk.ask("ana", b"q", spend=2)
    desk.ask(spend=2)
    with State.open(state.place) as restarted:
        clock.append(clock[0] + timedelta(seconds=3599))
        for spend in (2, 1):
            again = Desk(restarted).ask("ana", b"q", spend=spend)
            assert (again.answer, again.spent) == (first.answer, 0)
    assert not any(first.answer in file.read_bytes() for file in state.path.glob("state.db*"))
    clock.append(clock[0] + timedelta(seconds=3600))
    with pytest.raises(Refusal, match="is spent"):
        desk.ask("ana", b"q")


def test_anything_else_is_another_question(state):
    roomy = "epsilon: 1, queries: 40"
    desk = Desk(state, roomy)
    paid = [
        desk.ask("ana", b"q"),
        desk.ask("ana", b"r"),
        desk.ask("ben", b"q"),
        desk.ask("ana", b"q", spend=2),
        Desk(state, roomy, DE="FR").ask("ana", b"q"),
        *(Desk(state, f"{roomy}, replay: never").ask("ana", b"q") for _ in range(2)),
        desk.ask("ana", b"q", role="auditor"),
    ]
    assert all(each.spent for each in paid)
    assert desk.ask("ana", b"q").answer == paid[3].answer


def test_identical_questions_at_once_are_charged_once(state):
    async def together(desks):
        return await asyncio.gather(*(desk.asking("ana", b"q") for desk in desks * 5))

    with State.open(state.place) as other:
        paid = asyncio.run(together([Desk(state), Desk(other)]))
    assert len({each.answer for each in paid}) == 1
    assert sum(each.spent for each in paid) == 1
    assert Desk(state).left()[0] == 3


def test_the_charge_is_on_disk_before_the_work_and_is_not_refunded(state):
    async def fail(cost):
        with State.open(state.place) as other:
            assert Desk(other).left()[0] == 3
        raise Fault("58000", "the store is down")

    desk = Desk(state)
    with pytest.raises(Fault, match="down"):
        desk.ask("ana", b"q", work=fail)
    assert desk.ask("ana", b"q").status.queries_left == 2


def test_the_claim_of_a_dead_process_lapses(state, clock):
    replays, now = state.replays, clock[0].timestamp()
    claim = replays.claim(b"q", Fraction(1), now, lambda: None)
    replays.renew(claim, now + 5)
    assert replays.claim(b"q", Fraction(1), now + 10, pytest.fail) is None
    assert replays.claim(b"q", Fraction(1), now + 11, lambda: None) not in (None, claim)


def test_no_work_is_done_if_the_ledger_cannot_be_written(state):
    desk = Desk(state)
    state.close()
    with pytest.raises(Fault):
        desk.ask()
    assert desk.costs == []


@pytest.mark.sqlite
def test_processes_that_race_and_are_killed_never_overspend(state):
    numbers = "epsilon: 3, queries: 60, all_users_epsilon: 3, all_users_delta: 1e-6"
    program = f"""
import os, pathlib, runpy, sys
tests = runpy.run_path({str(Path(__file__))!r})
desk = tests["Desk"](tests["State"].open(pathlib.Path(sys.argv[1])), {numbers!r})
print(flush=True), input()
try:
    while True:
        desk.ask(sys.argv[2])
finally:
    print(len(desk.costs), flush=True)
    os._exit(0)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [
        subprocess.Popen([sys.executable, "-c", program, state.path, user], **pipes)
        for user in ("ana", "ana", "ben")
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sum(int(racer.communicate()[0]) for racer in racers) == 60
    assert Desk(state, numbers).left("cem") == [0]
