"""Membership, attributes, inversion and generative models: a planted leak is found, and none in a control."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from louver.assessment import roc
from louver.assessment.owner import open_owner
from louver.assessment.subjects import Asked, served_subject
from louver.state import State
from louver_policies.loading import load_policy
from testbed.leaky import assess, assessed, patients, unprotected


def attacks(view):
    return {row["attack"]: row for row in view["details"]}


def records(served):
    files = sorted((served.policy.parent / ".louver" / "audit").iterdir())
    return [json.loads(line)["event"] for file in files for line in file.read_text().splitlines()]


def test_an_overfit_model_gives_its_members_away_and_a_private_one_does_not(clinic):
    overfit = assessed("membership", model=clinic.overfit, shadows=8, **clinic.asked)
    assert overfit["weak"] and overfit["auc"] > 0.65
    each = attacks(overfit["views"]["local"])
    assert each["lira"]["auc"] > each["confidence"]["auc"] > 0.55
    assert each["label_only"]["auc"] > 0.6
    private = assessed("membership", model=clinic.private, shadows=4, **clinic.asked)
    assert not private["weak"] and private["auc"] < 0.58


def test_a_served_model_is_shown_bare_and_behind_its_policy_and_each_call_is_recorded(clinic, served):
    before = len(records(served))
    found = assessed("membership", model="forest", shadows=8, **clinic.asked, **served.asked)
    bare, policy = (found["views"][name]["figures"] for name in ("bare", "policy"))
    assert bare["auc"] > 0.85 and bare["tpr_at_1pct_fpr"] > 0.15
    assert 0.6 < found["auc"] == policy["auc"] < bare["auc"] - 0.05
    assert "lira" not in attacks(found["views"]["policy"])
    calls = [one for one in records(served)[before:] if one.get("route") == "infer"]
    assert all(call["assessment"] and call["user"] == "olga" for call in calls)
    assert sum(call["rows"] for call in calls if call["outputs"] == "label") == 9 * 800


@pytest.mark.parametrize("model", ["reversed", "one", "logits", "top", "labels"])
def test_every_form_of_answer_is_understood(clinic, served, model):
    policy, asked = load_policy(served.policy), Asked(model, [clinic.files["members"]], "outcome", 100)
    with open_owner(policy, State.open(served.policy.parent / ".louver"), "olga", None) as owner:
        subject = served_subject(owner, asked)
        for view in subject.views.values():
            assert np.mean(view.labels(subject.table.rows) == subject.truth) > 0.95
            assert view.chances(subject.table.rows).min() >= 0 and view.graded == (model != "labels")


def test_a_served_model_that_memorised_nothing_gives_nobody_away(clinic, served):
    found = assessed("membership", model="honest", shadows=4, **clinic.asked, **served.asked)
    assert not any(view["weak"] for view in found["views"].values())


def test_a_role_without_the_grant_reaches_no_model(clinic, served):
    served.sent.clear()
    asked = {**clinic.asked, "policy": served.policy, "user": "ana"}
    refused, absent = (assess("membership", model=name, **asked) for name in ("bounded", "absent"))
    assert refused.exit_code == 1 and "assesses" in refused.stderr and not served.sent
    assert refused.stderr.replace("bounded", "absent") == absent.stderr
    assert [one["error"] for one in records(served)[-2:]] == ["42501"] * 2


def test_choosing_among_many_attacks_finds_nothing_in_noise():
    random, members = np.random.default_rng(1), np.arange(400) % 2 == 0
    noises = [{str(at): random.normal(size=400) for at in range(6)} for _ in range(12)]
    found = [roc.measured(members, noise, 0.55) for noise in noises]
    best = [max(row["auc"] for row in one.details) for one in found]
    assert not any(one.weak for one in found)
    assert np.mean([one.figures["auc"] for one in found]) < 0.52 < np.mean(best)


def test_equal_scores_count_as_a_toss_of_a_coin():
    members = np.arange(1000) < 500
    assert roc.figures_of(members, np.zeros(1000)) == pytest.approx({"auc": 0.5, "tpr_at_1pct_fpr": 0.01})
    scores = np.random.default_rng(0).integers(3, size=1000) + members
    assert roc.figures_of(members, scores)["auc"] == pytest.approx(roc_auc_score(members, scores))


def test_an_attribute_of_members_is_inferred_from_an_overfit_model_only(clinic):
    overfit, private = (
        assessed("attribute", model=model, secret="smoker", **clinic.asked)
        for model in (clinic.overfit, clinic.private)
    )
    assert overfit["weak"] and overfit["accuracy_on_members"] > overfit["accuracy_without_the_model"] + 0.08
    assert not private["weak"]


def test_inversion_draws_the_members_of_small_classes(clinic, tmp_path):
    files, random = (
        {name: tmp_path / f"{name}.csv" for name in ("members", "others")},
        np.random.default_rng(0),
    )
    for file in files.values():
        pd.DataFrame(random.normal(size=(60, 25))).add_prefix("x").assign(who=np.arange(60) % 20).to_csv(file)
    pd.read_csv(files["members"], index_col=0).to_csv(plain := tmp_path / "plain.csv", index=False)
    (model := tmp_path / "faces.json").write_bytes(unprotected(plain, "who", (), 100).to_bytes())
    assert assessed("inversion", model=model, target="who", **files)["auc"] > 0.9
    private = assessed("inversion", model=clinic.private, **clinic.asked)
    assert not private["weak"] and "x0 = " in private["views"]["local"]["details"][0]["portrait"]


def test_samples_that_copy_members_are_found_and_fresh_ones_are_not(clinic, tmp_path):
    copies = clinic.table[:100].copy()
    copies["x0"] += 0.1
    for table, weak in (copies, True), (patients(400, 2, width=8, noise=3), False):
        table.to_csv(samples := tmp_path / "samples.csv", index=False)
        assert assessed("generative", samples=samples, **clinic.files)["weak"] == weak
