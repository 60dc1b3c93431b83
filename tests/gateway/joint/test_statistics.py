import asyncio
import math
import statistics

import numpy as np
import pytest

from louver.errors import LouverError, Refusal
from louver.joint import jobs
from louver.noise.parties import Parties
from louver.pipeline.budgets import Budgets
from louver.statistics.grouping.received import received
from louver_connectors.types import DATE, TEXT
from testbed.parties import Stage

LIKE_ONE_STORE = [
    "select count(*), count(age), avg(age), sum(age) from patients",
    "select ward, count(*), avg(age) from patients group by ward order by ward",
    "select stddev_pop(age), corr(age, id % 10) from patients",
    "select ward, sum(cost), avg(cost), count(*) from patients join visits on patient = id group by 1 having count(*) > 5 order by 1",
    "select percentile_disc(0.31) within group (order by age) from patients",
    "select count(*) from patients where age > (select avg(age) + 0.2 from patients)",
    "select avg(n) from (select patient, count(*) n from visits group by 1) t",
]


@pytest.mark.parametrize(
    ("sql", "party"), list(zip(LIKE_ONE_STORE, ["north", "south", "west"] * 3, strict=False))
)
def test_with_next_to_no_noise_the_answer_is_that_of_the_pooled_rows(hospitals, pooled, sql, party):
    expected = [
        [cell if isinstance(cell, str) else pytest.approx(float(cell), rel=2e-3, abs=2e-3) for cell in row]
        for row in pooled(sql)
    ]
    assert list(map(list, hospitals.ask(party, sql).rows)) == expected


def test_parameters_reach_every_party(hospitals, pooled):
    [(expected,)] = pooled("select count(*) from patients where age > 50 and ward = 'a'")
    assert (
        hospitals.ask("west", "select count(*) from patients where age > $1 and ward = $2", "50", "a").value
        == expected
    )


def test_a_private_key_leaves_its_party_only_if_it_passes_and_is_then_counted_everywhere(
    hospitals, pooled, monkeypatch
):
    given, union = [], jobs.Job.union
    monkeypatch.setattr(
        jobs.Job, "union", lambda job, keys: given.append(own := list(keys)) or union(job, own)
    )
    answer = hospitals.ask("south", "select diagnosis, count(*) from patients group by 1")
    # Only north has enough of flu to name it. Each of the others has one case.
    assert answer.rows == pooled(
        "select diagnosis, count(*) from patients where diagnosis not like 'secret%' group by 1 order by 1"
    )
    received = b"".join(body for seen in hospitals.seen.values() for _, body in seen)
    assert b"secret-of" not in received
    assert [sorted(keys) for keys in given if keys != [("cold",)]] == [[("cold",), ("flu",)]]


def _subtotals_seen(stage):
    """The parties whose count of people is among the numbers that the leader got."""
    stage.seen["north"].clear()
    stage.ask("north", "select count(*) from patients")
    sizes = {"south": 600, "west": 300}
    vectors = [(party, np.frombuffer(body, "<i8")) for party, body in stage.seen["north"] if len(body) == 40]
    assert vectors
    return {party for party, vector in vectors if abs(vector[-1] / 2**30 - sizes[party]) < 1}


def test_the_leader_sees_no_subtotal(hospitals):
    assert _subtotals_seen(hospitals) == set()


def test_without_masks_it_would(hospitals, monkeypatch):
    monkeypatch.setattr(jobs, "words", lambda _, count: np.zeros(count, np.int64))
    assert _subtotals_seen(hospitals) == {"south", "west"}


def test_each_party_charges_its_own_user_and_records_the_query(hospitals):
    payers = ("west", "ana"), ("north", "west"), ("south", "west"), ("north", "ana")
    before = [hospitals.queries_left(*payer) for payer in payers]
    hospitals.ask("west", "select count(*) from patients where email <> 'nobody@example.org'", spend=3)
    assert [was - hospitals.queries_left(*payer) for was, payer in zip(before, payers, strict=True)] == [
        3,
        3,
        3,
        0,
    ]
    log = "".join(file.read_text() for file in (hospitals.gateways["north"].state.path / "audit").iterdir())
    assert '"leader":"west","asker":"ana"' in log
    assert "where email <>" in log
    assert "nobody@" not in log


def test_many_jobs_led_from_all_sides_at_once_do_not_wait_for_each_other(hospitals):
    async def together():
        return await asyncio.gather(
            *(
                hospitals.asking(party, "select count(*) from patients")
                for party in list(hospitals.gateways) * 4
            )
        )

    assert {answer.value for answer in hospitals.run(together())} == {1800}


@pytest.mark.parametrize(
    "sql", ["select count(distinct diagnosis) from patients", "select count(distinct id) from patients"]
)
def test_a_distinct_count_is_refused_as_it_would_count_twice(hospitals, sql):
    with pytest.raises(Refusal, match="would count twice"):
        hospitals.ask("north", sql)


@pytest.mark.parametrize("poorest", ["north", "west"])
def test_a_question_whose_twin_has_just_spent_the_budget_is_replayed(
    tmp_path, policies_in, monkeypatch, poorest
):
    policies = policies_in(tmp_path, {"replay": "1 hour"}, people="separate")
    policies[poorest]["budgets"]["research"]["queries"] = 1
    with Stage(tmp_path, policies) as stage:
        first = stage.ask("north", "select count(*) from patients")
        # As if the first answer had not been ready when the second question looked for it.
        monkeypatch.setattr(Budgets, "replayed", lambda *_: None)
        assert stage.ask("north", "select count(*) from patients").rows == first.rows
        with pytest.raises(Refusal, match="is spent"):
            stage.ask("north", "select count(age) from patients")


def test_any_party_may_refuse_and_then_nobody_pays(tmp_path, policies_in):
    policies = policies_in(tmp_path, {"replay": "1 hour"}, people="separate")
    west, south = policies["west"], policies["south"]
    del west["sources"]["shared"]["tables"]["patients"]["columns"]["diagnosis"]
    south["sources"]["shared"]["tables"]["patients"]["columns"]["age"] = "age"
    south["tags"] = {"age": {"default": {"bucket": 10}}}
    south["roles"]["analyst"] |= {
        "reads": ["shared.visits"],
        "statistics": {"of": ["shared.patients"], "budget": "research"},
    }
    west["budgets"]["research"]["queries"] = 2
    with Stage(tmp_path, policies) as stage:
        for sql, spend, told in [
            (
                "select count(diagnosis) from patients",
                1,
                "party west refused: column .*diagnosis.* does not exist",
            ),
            ("select avg(age) from patients", 1, "differ in the mask on patients.age"),
            (
                "select count(*) from visits",
                1,
                "party south refused: its policy does not make this query one of statistics",
            ),
            ("select count(*) from patients", 3, "party west refused: spend must be"),
        ]:
            with pytest.raises(Refusal, match=told):
                stage.ask("north", sql, spend=spend)
        assert (stage.queries_left("north", "ana"), stage.queries_left("south", "north")) == (100, 100)

        async def twice():
            return await asyncio.gather(
                *(stage.asking("north", "select count(distinct id) from patients", spend=2) for _ in "12")
            )

        first = stage.run(twice())[0]
        assert stage.queries_left("west", "north") == 0
        with pytest.raises(Refusal, match="party west refused: budget research is spent") as spent:
            stage.ask("north", "select count(*) from patients")
        assert spent.value.sqlstate == "53400"
        assert (stage.queries_left("north", "ana"), stage.queries_left("south", "north")) == (98, 98)
        stage.run(stage.doors["west"].aclose())
        assert stage.ask("north", "select count(distinct id) from patients").rows == first.rows
        with pytest.raises(LouverError, match=r"party west at 127\.0\.0\.1:\d+ cannot be reached"):
            stage.ask("north", "select count(*) from patients")


def _noise_against_its_due(folder, policies_in, people, budget):
    """The deviation of 2,000 empty groups' counts, over that of one party's own noise at the strictest budget."""
    policies = policies_in(folder, budget, people=people)
    for policy in policies.values():
        patients = policy["sources"]["shared"]["tables"]["patients"]
        patients["columns"]["age"] = {"tag": "public", "between": [-1, 1]}
        patients["columns"]["ward"] = {"tag": "public", "values": [f"empty{n}" for n in range(2000)]}
        policy["sources"]["shared"]["url"] = policies["north"]["sources"]["shared"]["url"]
    policies["north"]["budgets"]["research"]["epsilon"] = 1000
    with Stage(folder, policies) as stage:
        totals = []
        total = jobs.Job.total
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jobs.Job, "total", lambda *given: totals.append(total(*given)) or totals[-1])
            answer = stage.ask("north", "select ward, count(*) from patients group by 1")
        south = stage.gateways["south"]
        cost = south.budgets.cost(south.policy.budgets["research"], 1)
    noise = [cell / 2**30 for cell in totals[-1]]
    assert len(noise) >= 2000
    assert statistics.mean(abs(cell) <= answer.margins[0][1] for cell in noise) > 0.94
    alone = math.sqrt(2) / cost.amount if cost.pure else 1 / math.sqrt(2 * cost.amount)
    return statistics.pstdev(noise) / alone


# Three shares of which two must do; three parties' rows; three Laplace shares that each cover three parties' rows.
DUE = [("separate", {}, math.sqrt(3 / 2)), ("shared", {}, 3), ("shared", {"delta": 0}, 3 * math.sqrt(3))]


@pytest.mark.parametrize(("people", "budget", "due"), DUE)
def test_the_noise_allows_for_a_curious_party_and_for_people_at_several(
    tmp_path, policies_in, people, budget, due
):
    assert _noise_against_its_due(tmp_path, policies_in, people, budget) == pytest.approx(due, rel=0.11)


def test_noise_that_needs_every_share_is_caught(tmp_path, policies_in, monkeypatch):
    monkeypatch.setattr(Parties, "share", lambda self, scale, pure: scale / math.sqrt(self.count))
    assert _noise_against_its_due(tmp_path, policies_in, "separate", {}) < math.sqrt(3 / 2) * 0.89


def test_explain_gives_the_joint_margin_and_calls_nobody(hospitals):
    hospitals.seen["south"].clear()
    lines = hospitals.run(hospitals.session("north").explain("select count(*) from patients"))
    assert "Joint answer of north, south, west." in lines
    assert not hospitals.seen["south"]


@pytest.mark.parametrize(
    "row", [("2026-01-01'", "a"), ("2026-01-01", "a\0"), ("2026-01-01",), (5, "a"), "ab"]
)
def test_keys_from_another_party_must_fit_their_types(row):
    good = [("2026-01-01", "o'clock"), (None, None), ("infinity", "")]
    assert received([DATE, TEXT], good) == good
    with pytest.raises(Refusal, match="do not fit"):
        received([DATE, TEXT], [*good, row])
