"""Attacks whole queries from the outside, and turns the attack's success into a lower bound on epsilon.

Each attack asks one query many times of two databases, and guesses from the answer alone whether a
person was there. Its rates, with Clopper-Pearson intervals, bound epsilon from below (Jagielski, Ullman
and Oprea, "Auditing Differentially Private Machine Learning", 2020). Each attack has a twin that plants
the bug which it looks for. LOUVER_AUDIT_RUNS sets how often each database is asked.
"""

import math
import os
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

from louver.noise.accounting import epsilon_of
from testbed.analyst import Analyst
from testbed.planted import bound_from_the_data, clipping_by_row, half_the_noise, no_clipping, no_threshold
from testbed.stores import Table

RUNS = int(os.environ.get("LOUVER_AUDIT_RUNS", "20"))
# The chance that a rate is outside its interval. A sound gateway fails far more rarely still.
DOUBT = 1e-3
GAUSSIAN = {"epsilon": 3, "delta": 1e-6, "queries": 1}
PURE = {"epsilon": 0.7, "delta": 0, "queries": 1}

COLUMNS = {"visit": "integer", "id": "integer", "x": "double precision", "diagnosis": "text"}
OTHERS = [(id, id, 1.0, "flu") for id in range(8, 508)]
WARDS = 300


class Attack(NamedTuple):
    """`guesses` says of an answer, for each person who is attacked, whether they seem to be there."""

    sql: str
    guesses: Callable
    bug: Callable
    budget: dict = GAUSSIAN


# A count by a unique key has no step that its groups share. So each ward is a trial of its own, and one
# answer gives as many as a bug of a mere factor of two needs.
BY_WARD = "select ward, count(*) from beds group by ward"


def wards_from(count):
    return lambda answer: [found >= count for _, found in answer.rows]


ATTACKS = {
    "noise": Attack(BY_WARD, wards_from(1), half_the_noise),
    "pure noise": Attack(BY_WARD, wards_from(1), half_the_noise, PURE),
    "extreme value": Attack("select sum(x) from visits", lambda answer: [answer.value > 1e4], no_clipping),
    "many rows": Attack("select count(*) from visits", lambda answer: [answer.value > 750], clipping_by_row),
    "rare key": Attack(
        "select diagnosis, count(*) from visits group by diagnosis",
        lambda answer: [any(diagnosis == "rare" for diagnosis, _ in answer.rows)],
        no_threshold,
    ),
    "wide margin": Attack(
        "select sum(x) from visits", lambda answer: [answer.margin > 1e3], bound_from_the_data
    ),
}


@pytest.fixture(scope="module")
def sources_in(servers):
    """Person 7 has 500 large visits. Their diagnosis is that of just one other person."""
    seven = [(visit, 7, 1e3, "rare") for visit in range(1000, 1500)]
    rules = {
        "visits": {"person": "id", "columns": dict.fromkeys(COLUMNS, "public")},
        "beds": {"person": "id", "columns": {"ward": {"tag": "public", "values": list(range(WARDS))}}},
    }

    def source(kind, present):
        visits = Table("visits", COLUMNS, [*OTHERS, (6, 6, 1.0, "rare"), *seven * present])
        beds = [(ward, ward) for ward in range(WARDS * present)]
        tables = [visits, Table("beds", {"id": "integer", "ward": "integer"}, beds, key=("id",))]
        return {"url": servers(kind).load(tables), "tables": rules}

    return lambda kind: {"with": source(kind, True), "without": source(kind, False)}


def least_rate(hits, trials):
    """The lower end of the Clopper-Pearson interval."""
    counts = np.arange(hits, trials + 1)
    ways = np.array(
        [math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1) for k in counts]
    )
    low, high = 0.0, 1.0
    for _ in range(40):
        rate = (low + high) / 2
        chance = np.exp(ways + counts * math.log(rate) + (trials - counts) * math.log1p(-rate)).sum()
        low, high = (rate, high) if chance < DOUBT else (low, rate)
    return low


def least_epsilon(first, second, delta):
    """From guesses on each database. With a delta, it is the epsilon that the ledger would report for the
    least rho that these rates allow, as the Renyi divergence of each order is at most order * rho."""
    p = least_rate(sum(first), len(first)) - delta
    q = 1 - least_rate(len(second) - sum(second), len(second))
    if p <= q:
        return 0
    pairs = (p, q), (1 - q, 1 - p)
    if not delta:
        return max(math.log(a / b) for a, b in pairs)
    rho = max(
        math.log(a**order * b ** (1 - order) + (1 - a) ** order * (1 - b) ** (1 - order))
        / (order - 1)
        / order
        for a, b in pairs
        for order in (1.01, 1.5, 2, 4)
    )
    return float(epsilon_of(Fraction(rho), Fraction(delta) / 2))


def audit(sources, attack):
    with Analyst(sources, attack.budget, users=2 * RUNS) as analyst:
        first, second = (
            [guess for _ in range(RUNS) for guess in attack.guesses(analyst.ask(attack.sql, source))]
            for source in sources
        )
    return least_epsilon(first, second, attack.budget["delta"])


@pytest.mark.parametrize("attack", ATTACKS.values(), ids=ATTACKS)
@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_no_attack_learns_more_than_is_claimed(sources_in, kind, attack):
    assert audit(sources_in(kind), attack) <= attack.budget["epsilon"]


@pytest.mark.parametrize("attack", ATTACKS.values(), ids=[each.bug.__name__ for each in ATTACKS.values()])
def test_a_planted_bug_is_caught(sources_in, monkeypatch, attack):
    attack.bug(monkeypatch)
    assert audit(sources_in("duckdb"), attack) > attack.budget["epsilon"]


def test_the_interval_is_clopper_pearsons():
    assert least_rate(20, 20) == pytest.approx(DOUBT ** (1 / 20))
    assert least_rate(1, 20) == pytest.approx(1 - (1 - DOUBT) ** (1 / 20))
    assert least_rate(0, 20) == 0
