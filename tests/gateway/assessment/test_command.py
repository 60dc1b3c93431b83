"""The command: its report, its exit status, and what it says of bad input."""

import json
from pathlib import Path

import pandas as pd
import pytest

from testbed.leaky import assess, assessed


def test_one_report_holds_several_findings_and_users_text_stays_text(clinic, tmp_path):
    (model := tmp_path / "<img src=x>.json").write_bytes(clinic.overfit.read_bytes())
    asked, report = {"model": model, "secret": "smoker", **clinic.asked}, tmp_path / "report.html"
    weak = assess("attribute", "--check", format="json", report=report, **asked)
    assert weak.exit_code == 1 and json.loads(weak.stdout)["weak"] and report.exists()
    assert assess("attribute", "--check", limit=0.9, **asked).exit_code == 0
    (finding := tmp_path / "finding.json").write_text(weak.stdout)
    stored = Path(__file__).with_name("finding-1.json")
    assert assess("report", "--check", stored, out=report).exit_code == 1
    assert assess("report", finding, stored, out=report).exit_code == 0
    page = report.read_text()
    assert "2 of 2" in page and "<polyline" in page and "&lt;img" in page and "<img" not in page
    assert "is no report" in assess("report", stored, out=finding).stderr
    assert "is not what" in assess("report", model, out=report).stderr


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_finding(clinic, tmp_path):
    table = pd.read_csv(clinic.files["members"]).iloc[:, ::-1].rename(columns=str.upper)
    table.to_csv(
        saved := tmp_path / "saved.csv", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    )
    asked = {"model": clinic.overfit, "secret": "smoker", **clinic.asked}
    assert assessed("attribute", **asked | {"members": saved}) == assessed("attribute", **asked)


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        (None, lambda table: table.drop(columns="x3"), "lacks column x3"),
        (None, lambda table: table[:5], "has 5 rows"),
        (None, lambda table: table.assign(outcome="ill"), "one class only"),
        (None, lambda table: table.assign(outcome="cured"), "has 0 rows that can be used"),
        ("absent.json", lambda table: table, "no model file absent.json"),
        ("forest", lambda table: table.drop(columns="outcome"), "lacks column outcome"),
        ("forest", lambda table: table.assign(outcome="ill"), "one class only"),
        ("forest", lambda table: table.assign(outcome=table.index % 3), "3 classes, and model forest only 2"),
        ("forest", lambda table: table.assign(x1=table["x1"].mask(table.index == 6)), "row 7 has no x1"),
        (
            "forest",
            lambda table: table.astype(str).replace({"x1": {str(table["x1"][6]): "#REF!"}}),
            "line 8: column x1",
        ),
        ("bounded", lambda table: table.drop(columns="x3"), "lacks column x3"),
        ("recall", lambda table: table, "is a language model"),
    ],
)
def test_bad_input_is_named(clinic, served, tmp_path, model, change, message):
    change(clinic.table).to_csv(file := tmp_path / "rows.csv", index=False)
    asked = {"members": file, "others": file, "target": "outcome", **served.asked}
    refused = assess("membership", model=model or clinic.overfit, **asked)
    assert refused.exit_code == 1 and message in refused.stderr and not refused.stdout
