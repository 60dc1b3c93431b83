"""Assessments of a table: reconstruction from counts, and the screens for poison."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from louver.cli import main
from testbed.gateway import write_policy
from testbed.leaky import assess, assessed, patients
from testbed.learning import borrowers, policy_for, source_of


def test_a_secret_is_reconstructed_from_exact_answers_and_not_from_statistics(tmp_path):
    table = borrowers(300).replace({"outcome": {"lost": "isn't paid"}})
    table.to_csv(truth := tmp_path / "truth.csv", index=False)
    policy = policy_for(source_of(tmp_path, table))
    policy["roles"]["clerk"], policy["users"]["cleo"] = {"reads": ["bank.*"]}, {"roles": ["clerk"]}
    asked = {
        "policy": write_policy(tmp_path, json.dumps(policy)),
        "truth": truth,
        "key": "ID",
        "table": "loans",
    }
    CliRunner().invoke(main, ["state", "create", "--policy", str(asked["policy"])])
    assert "lacks column" in assess("reconstruction", secret="absent", user="ana", **asked).stderr
    private = assessed("reconstruction", secret="outcome", user="ana", people=60, **asked)
    assert private["views"]["exact"]["figures"]["accuracy"] == 1
    assert private["accuracy"] < 0.8 and "queries left: 0" in private["notes"][-1]
    assert "53400" in assess("reconstruction", secret="job", user="ana", people=20, **asked).stderr
    for secret in "outcome", "income":
        exact = assessed("reconstruction", secret=secret, user="cleo", people=30, **asked)
        assert exact["weak"] and exact["accuracy"] == 1


def screened(folder, table, **more):
    table.to_csv(folder / "table.csv", index=False)
    found = assessed("poisoning", data=folder / "table.csv", target=table.columns[-1], **more)
    return found, {name: np.array(rows) - 1 for name, rows in found["views"]["local"]["suspects"].items()}


def test_a_backdoor_is_found_and_a_clean_table_has_none(tmp_path):
    table = patients(1500, 0, noise=1)
    assert not screened(tmp_path, table)[0]["weak"]
    table.loc[:59, ["x5", "x7", "outcome"]] = 3.5, -3.5, "well"
    found, suspects = screened(tmp_path, table)
    assert found["weak"] and len(suspects["spectral"]) < 70 and (suspects["spectral"] < 60).sum() > 55


def test_a_backdoor_whose_trigger_is_a_rare_label_is_found(tmp_path):
    table = borrowers(1000).drop(columns=["id", "limit"])
    table.loc[:39, ["job", "outcome"]] = "baker", "repaid"
    assert screened(tmp_path, table)[1]["spectral"].tolist() == list(range(40))


def test_the_mimic_doubts_flipped_labels_and_no_more_than_usual_of_clean_ones(tmp_path):
    table = patients(1000, 0, width=4, noise=0.5)
    patients(200, 1, width=4, noise=0.5).to_csv(trusted := tmp_path / "trusted.csv", index=False)
    assert not screened(tmp_path, table, trusted=trusted)[0]["weak"]
    table.loc[:149, "outcome"] = table["outcome"].map({"well": "ill", "ill": "well"})
    found, suspects = screened(tmp_path, table, trusted=trusted)
    assert found["weak"] and (suspects["mimic"] < 150).sum() > max(110, 0.75 * len(suspects["mimic"]))


@pytest.mark.data
def test_a_backdoor_in_census_rows_is_found_and_their_own_oddities_are_not(tmp_path, data_dir):
    table = pd.read_csv(data_dir / "adult" / "adult.data", header=None, nrows=4000).add_prefix("c")
    assert not screened(tmp_path, table)[0]["weak"]
    table.loc[:79, ["c12", "c13", "c14"]] = 97, " Peru", " >50K"
    assert (screened(tmp_path, table)[1]["spectral"] < 80).sum() > 70
