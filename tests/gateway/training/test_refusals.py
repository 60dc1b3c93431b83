"""Bad input is refused before the charge, unless only people's rows could tell."""

import numpy as np
import pytest

from louver.errors import Fault, Refusal
from louver.pipeline.running import Runner
from testbed.learning import JOBS, accuracy, borrowers

pytestmark = pytest.mark.usefixtures("seeded")

TABLE = borrowers(2000)


def jobs_recorded(gateway):
    events = (record.event for record in gateway.gateway.state.history.records())
    return [event for event in events if isinstance(event, dict) and event.get("kind") == "job"]


def test_what_the_policy_shows_to_be_wrong_costs_nothing(trainer, tmp_path):
    table = TABLE.assign(secret=1, token=TABLE.id, tags=[["a"]] * len(TABLE), only="x")
    columns = {"secret": "secret", "token": "token", "only": {"tag": "public", "values": ["x"]}}
    tags = {"secret": {"default": "hidden"}, "token": {"default": "token"}}
    gateway = trainer(table, columns, tags=tags, queries=10)
    (tmp_path / "public.csv").write_text("age\n31\n")
    cases = [
        ({"table": "loan"}, 'relation "public.loan" does not exist'),
        ({"table": 'loans" --'}, "does not exist"),
        ({"target": "outcom"}, "column loans.outcom does not exist"),
        ({"features": ("age", "secret")}, "column loans.secret does not exist"),
        ({"features": ("age", "outcome")}, "is the target"),
        ({"features": ("age", "AGE")}, "named twice"),
        ({"features": ("tags",)}, r"is of type text\[\]"),
        ({"target": "only"}, "only one class"),
        ({"method": "linear", "target": "job"}, "does not show numbers"),
        ({"method": "linear", "target": "token"}, "does not show numbers"),
        ({"features": ("age",), "pca": 2}, "more than the 1 inputs"),
        ({"method": "network", "features": ("job",), "smoothing": 1}, "no feature is one"),
        ({"method": "pate", "public": tmp_path / "public.csv"}, "lacks columns income"),
        ({"spend": 11}, "the whole of budget research"),
    ]
    for asked, message in cases:
        with pytest.raises(Refusal, match=message):
            gateway.train(**asked)
    assert gateway.queries_left == 10
    assert [("error" in event, "spent" in event) for event in jobs_recorded(gateway)] == [
        (True, False)
    ] * len(cases)


def test_the_charge_is_on_disk_before_a_row_is_read_and_is_shared_with_queries(trainer, monkeypatch):
    gateway, start, seen = trainer(TABLE, epsilon=5, queries=10), Runner.start, []

    async def watched(*given):
        seen.append((gateway.queries_left, jobs_recorded(gateway)[-1]))
        return await start(*given)

    gateway.session("ana").rows("select count(*) from loans where job = 'pilot'")
    monkeypatch.setattr(Runner, "start", watched)
    gateway.train(spend=7, features=("age",))
    with pytest.raises(Refusal, match="nearly spent"):
        gateway.train(spend=3)
    [(left, record)] = seen
    assert left == gateway.queries_left == 2
    assert (record["job"], record["columns"], record["spent"]) == ("train logistic", ["outcome", "age"], 7)


def test_no_row_is_read_if_the_job_cannot_be_recorded(trainer, monkeypatch):
    def fail(*_):
        raise Fault("58030", "the audit log cannot be written")

    gateway = trainer(TABLE)
    monkeypatch.setattr(type(gateway.gateway.state.audit), "write", fail)
    monkeypatch.setattr(Runner, "start", lambda *_: pytest.fail("rows were read"))
    with pytest.raises(Fault):
        gateway.train()


def test_a_role_that_reads_rows_has_no_budget_to_train_from(trainer):
    with pytest.raises(Refusal, match="does not get statistics"):
        trainer(TABLE, role={"reads": ["bank.loans"]}).train()


@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("listed", [False, True])
def test_one_class_is_refused_in_the_same_words_whoever_else_is_there(trainer, delta, listed):
    columns = {"outcome": {"tag": "public", "values": ["lost", "repaid"]}} if listed else {}
    messages = set()
    for odd in ("lost", "repaid"):
        gateway = trainer(TABLE.assign(outcome=[odd] + ["lost"] * 1999), columns, epsilon=2, delta=delta)
        with pytest.raises(Refusal, match="only one class") as refused:
            gateway.train()
        messages.add((refused.value.message, refused.value.hint))
        assert gateway.queries_left == 0
    assert len(messages) == 1


def test_an_empty_table_is_treated_as_a_small_one(trainer):
    for rows in (0, 3):
        with pytest.raises(Refusal, match="fewer than two classes"):
            trainer(TABLE[:rows]).train()
        with pytest.raises(Refusal, match="stand out of the noise"):
            trainer(TABLE[:rows]).train("linear", "limit")


@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize(
    "asked",
    [{}, {"pca": 1}, {"method": "pate"}, {"method": "network"}, {"method": "linear", "target": "limit"}],
)
def test_with_its_target_declared_even_no_rows_give_a_model_that_says_so(trainer, asked, delta):
    columns = {
        "outcome": {"tag": "public", "values": ["lost", "repaid"]},
        "limit": {"tag": "public", "between": [0, 9000]},
    }
    gateway = trainer(TABLE[:0], columns, delta=delta, queries=2)
    for features in (("job",), ("age", "job")):
        model = gateway.train(features=features, **asked)
        assert "mostly noise" in model.card.notices[-1]
        assert np.isfinite(model.scores(model.encoding.encode(TABLE[:5]))).all()


def test_training_sees_masked_and_filtered_rows(trainer):
    table = borrowers(6000).assign(region=["north", "south"] * 3000, name="Ada", rank=lambda t: t.income)
    table.loc[table.region == "south", "outcome"] = "hidden"
    tags = {
        "job": {"default": "token"},
        "name": {"default": "redact"},
        "age": {"default": {"bucket": 1000}},
        "income": {"default": {"noise": 10}},
    }
    role = {"rows": {"bank.loans": "region = 'north'"}}
    model = trainer(table, {name: name for name in tags}, role, tags, epsilon=5).train()
    columns = {column.name: column for column in model.encoding.columns}
    assert list(columns) == ["age", "income", "job", "limit", "region", "rank"]
    assert (model.classes, columns["region"].labels) == (("lost", "repaid"), ("north",))
    assert len(columns["job"].labels) == 3 and not set(JOBS) & set(columns["job"].labels)
    assert abs(columns["age"].centre) < 1 and abs(columns["income"].centre - 50_000) < 2000
    assert abs(model.card.people - 3000) < 100


def test_people_in_no_class_are_left_out_with_a_notice(trainer):
    table = TABLE.assign(outcome=np.where(TABLE.id % 4, TABLE.outcome, "own" + TABLE.id.astype(str)))
    model = trainer(table, epsilon=5).train(features=("age", "income", "job"))
    assert "of people are in none of the classes" in model.card.notices[0]
    assert b"own" not in model.to_bytes()
    assert accuracy(model, TABLE) > 0.85
