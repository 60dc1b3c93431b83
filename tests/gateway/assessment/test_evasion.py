"""Evasion: the attacks reach what can be proved, find a brittle model, and send only possible rows."""

import numpy as np
import pandas as pd
import pytest

from louver.training.model import load
from testbed.leaky import assess, assessed, unprotected


def curves_of(found, view="local"):
    return {name: np.array(points)[:, 1] for name, points in found["views"][view]["curves"].items()}


def test_on_a_linear_model_every_attack_nears_the_exact_answer(clinic, tmp_path):
    (path := tmp_path / "m.json").write_bytes(unprotected(clinic.files["members"], "outcome", ()).to_bytes())
    pd.read_csv(clinic.files["others"])[:30].to_csv(data := tmp_path / "data.csv", index=False)
    found = assessed("evasion", model=path, data=data, target="outcome", radius=0.2, sigma=0.5)
    table, model = pd.read_csv(data), load(path)
    (weights, [bias]), sign = model.linear(), np.where(table.pop("outcome") == "well", 1, -1)
    steepness = np.abs(weights[:, 0] * model.encoding.steps * table.std(ddof=0).to_numpy()).sum()
    distances = sign * (model.encoding.encode(table) @ weights[:, 0] + bias) / steepness
    exact = [np.mean(distances > size) for size, _ in found["views"]["local"]["curves"]["PGD"]]
    curves = curves_of(found)
    for name in "FGSM", "BIM", "PGD", "certified":
        assert curves[name] == pytest.approx(exact), name
    assert curves["DeepFool"] == pytest.approx(exact, abs=0.07)
    assert (curves["HopSkipJump"] - exact).mean() < 0.08 < (curves["uniform noise"] - exact).mean()
    assert found["clever"] == pytest.approx(np.median(distances[distances > 0].clip(0, 1)))
    assert 0 < found["smoothed_certified_accuracy"] <= found["robust_accuracy"] + 0.04


def test_a_model_that_leans_on_faint_columns_is_evaded_and_one_that_does_not_is_not(tmp_path):
    random, truth = np.random.default_rng(0), np.arange(300) % 3
    table = pd.DataFrame(np.eye(3)[truth] * 4 + random.normal(size=(300, 3))).add_prefix("x").assign(y=truth)
    faint = pd.DataFrame(np.eye(3)[truth] * 0.2 + random.normal(0, 0.01, (300, 3))).add_prefix("f")
    for own, weak in (table.join(faint), True), (table, False):
        own.to_csv(data := tmp_path / "data.csv", index=False)
        (model := tmp_path / "m.json").write_bytes(unprotected(data, "y", (8,), 100, 0.01).to_bytes())
        asked = {"model": model, "data": data, "target": "y", "radius": 0.3, "rows": 30, "queries": 50}
        found = assessed("evasion", "--unscaled", **asked)
        assert found["weak"] == weak and found["accuracy"] > 0.9
        curves = curves_of(found)
        assert all((curve >= curves["certified"]).all() for curve in curves.values())
        if weak:
            assert not assessed("evasion", "--unscaled", fixed="f0,f1,f2", **asked)["weak"]


def test_a_served_model_gets_only_rows_that_its_policy_declares_possible(clinic, served, tmp_path):
    table = clinic.table.copy()
    # At the very edge of what is possible.
    table[["x0", "x2", "x3"]] = np.sign(table[["x0", "x2", "x3"]]) * [4, 3, 3]
    table.to_csv(data := tmp_path / "data.csv", index=False)
    asked = {"data": data, "target": "outcome", "rows": 30, "radius": 2, **served.asked}
    served.sent.clear()
    found = assessed("evasion", model="bounded", queries=150, **asked)
    rows, curves = np.vstack(served.sent), curves_of(found, "policy")
    assert found["weak"] and curves["HopSkipJump"][3] < 0.2 * found["accuracy"]
    assert np.abs(rows[:, 0]).max() == 4 and set(rows[:, -1]) == {0, 1}
    assert np.abs(rows[:, 2:4]).sum(axis=1).max() < 6.001
    assert assessed("evasion", model=clinic.overfit, inputs="bounded", queries=50, **asked)["weak"]


def test_a_row_that_the_policy_rules_out_is_named(clinic, served, tmp_path):
    clinic.table.assign(smoker=np.arange(400)).to_csv(data := tmp_path / "data.csv", index=False)
    refused = assess("evasion", model="bounded", data=data, target="outcome", **served.asked)
    assert "data.csv" in refused.stderr and "in row 3, smoker" in refused.stderr


def test_a_smoothed_model_has_its_certified_accuracy(clinic, served):
    asked = {"data": clinic.files["others"], "target": "outcome", "queries": 50, **served.asked}
    found = assessed("evasion", model="smoothed", **asked)
    assert 0.2 < found["smoothed_certified_accuracy"] <= found["smoothed_accuracy"]
    assert "smoothed_accuracy" not in found["views"]["bare"]["figures"]
