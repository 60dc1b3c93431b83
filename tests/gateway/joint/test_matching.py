import hashlib
import math
import statistics

import numpy as np
import pytest

from louver.errors import Refusal
from louver.joint import matching
from louver.pipeline.joint import lead
from louver.pipeline.joint.matches import MATCH, Match
from testbed.parties import Stage

AMONG = "north", "select count(*) from patients where ward = 'a'"
ASKED = "south", "select count(*), sum(cost), sum(-cost) filter (where cost > 50) from visits"
# North has the people from 0 to 899, and south those from 200 to 799.
TRUTH = "select count(distinct patient), count(*), sum(cost), sum(-cost) filter (where cost > 50) from visits where patient // 1000000 = 1 and patient % 1000000 % 3 = 0"


def matched(stage, leader="west", among=AMONG, asked=ASKED):
    return stage.run(lead(stage.session(leader), MATCH, Match(among, asked)), at=leader)


@pytest.mark.parametrize("leader", ["north", "south", "west"])
def test_totals_are_over_the_people_whom_both_have_and_only_those_two_pay(hospitals, pooled, leader):
    payers = [(party, "ana" if party == leader else leader) for party in hospitals.gateways]
    before = [hospitals.queries_left(*payer) for payer in payers]
    assert [total.value for total in matched(hospitals, leader)] == pytest.approx(
        list(map(float, pooled(TRUTH)[0])), rel=1e-3
    )
    assert [was - hospitals.queries_left(*payer) for was, payer in zip(before, payers, strict=True)] == [
        1,
        1,
        0,
    ]


def test_an_empty_side_matches_nobody(hospitals):
    nobody = "select count(*) from patients where age > 500"
    assert (
        matched(hospitals, among=("north", nobody))[0].value
        == matched(hospitals, asked=("south", nobody))[0].value
        == 0
    )


def test_the_helper_gets_no_identifier_and_no_value_and_never_the_same_hash_twice(hospitals):
    def heard():
        hospitals.seen["west"].clear()
        matched(hospitals)
        return [body for _, body in hospitals.seen["west"] if len(body) > 2000]

    first, second = heard(), heard()
    assert len(first) == 2 + 4
    pieces = [
        {body[at : at + 8] for body in bodies for at in range(0, len(body), 8)} for bodies in (first, second)
    ]
    assert not pieces[0] & pieces[1]
    assert hashlib.blake2b(b"300", digest_size=16).digest()[:8] not in pieces[0]
    assert all(np.abs(np.frombuffer(body, "<i8")).min() > 2**31 for body in first if len(body) < 7000)


def _spread(tmp_path, policies_in, monkeypatch, rounds=30):
    """Of the answers and of the helper's count of matches, each over the least that their costs allow."""
    counts, in_both = [], matching._in_both
    monkeypatch.setattr(
        matching, "_in_both", lambda *lists: counts.append(int((found := in_both(*lists)).sum())) or found
    )
    with Stage(tmp_path, policies_in(tmp_path, {"epsilon": 3, "queries": 40}, jobs=["match"])) as stage:
        answers = [matched(stage, asked=("south", "select count(*) from patients"))[0] for _ in range(rounds)]
        north = stage.gateways["north"]
        rho = north.budgets.cost(north.policy.budgets["research"], 1).amount
    assert sum(abs(answer.value - 200) <= answer.margin for answer in answers) >= rounds - 8
    people = statistics.stdev(answer.value for answer in answers) / math.sqrt(1.5 / (2 * rho * 20 / 41))
    return people, statistics.stdev(counts) / math.sqrt(2 / (2 * rho / 41))


def test_the_answer_and_what_the_helper_counts_are_noisy(tmp_path, policies_in, monkeypatch):
    assert all(0.4 < ratio < 1.8 for ratio in _spread(tmp_path, policies_in, monkeypatch))


def test_a_fixed_number_of_decoys_is_caught(tmp_path, policies_in, monkeypatch):
    monkeypatch.setattr(matching, "_decoys", lambda _: 100)
    assert _spread(tmp_path, policies_in, monkeypatch, 4)[1] == 0


@pytest.mark.parametrize(
    ("asked", "told"),
    [
        (("south", "select id from patients"), "party south refused: role analyst gets statistics only"),
        (("south", "select sum(cost) * 2 from visits"), "counts and sums"),
        (("south", "select avg(cost) from visits"), "counts and sums"),
        (("south", "select count(*) from patients group by ward"), "counts and sums"),
        (("north", "select count(*) from patients"), "between two of the parties"),
        (("east", "select count(*) from patients"), "between two of the parties"),
    ],
)
def test_what_is_no_match_is_refused_free(hospitals, asked, told):
    before = hospitals.queries_left("north", "west")
    with pytest.raises(Refusal, match=told):
        matched(hospitals, asked=asked)
    assert hospitals.queries_left("north", "west") == before


def test_every_party_must_allow_matches(tmp_path, policies_in):
    policies = policies_in(tmp_path, jobs=["match"])
    del policies["south"]["sources"]["shared"]["joint"]["jobs"]
    with (
        Stage(tmp_path, policies) as stage,
        pytest.raises(Refusal, match="party south refused: the policy does not list match"),
    ):
        matched(stage)
