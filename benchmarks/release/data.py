"""Adult and PUMS as frames of text, each with its hierarchies, and as a source under a policy."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from louver.state import State
from testbed import PUBLIC_DATA, Unavailable

_ADULT = (
    "age workclass weight education years marital occupation relationship race sex "
    "gain loss hours country salary"
)


@dataclass(frozen=True)
class DataSet:
    """`hierarchies` has a file for each quasi-identifier."""

    name: str
    frame: pd.DataFrame
    hierarchies: Mapping[str, Path]
    sensitive: str


def _public(name: str) -> Path:
    if not (path := PUBLIC_DATA / name).exists():
        raise Unavailable(f"{path} was not found; set LOUVER_DATA to the folder of public data sets")
    return path


def adult() -> DataSet:
    frame = pd.read_csv(_public("adult/adult.data"), names=_ADULT.split(), skipinitialspace=True)
    quasi = ("age", "education", "marital", "occupation", "sex", "country", "race", "workclass")
    return DataSet(
        "Adult", frame, {name: _public(f"adult/hierarchies/{name}.csv") for name in quasi}, "salary"
    )


def pums(folder: Path) -> DataSet:
    """It comes with no hierarchies, so its codes are grouped into ranges that double."""
    frame = pd.read_csv(_public("pums/PUMS_pid.csv")).drop(columns="pid").astype(int)
    widths = {
        "age": (5, 10, 20, 40),
        "sex": (),
        "educ": (2, 4, 8),
        "race": (),
        "income": (10**4, 2 * 10**4, 4 * 10**4, 8 * 10**4),
    }
    for name, own in widths.items():
        rows = ([value, *(f"{value // w * w}+{w}" for w in own), "*"] for value in sorted(set(frame[name])))
        pd.DataFrame(rows).to_csv(folder / f"{name}.csv", header=False, index=False)
    return DataSet("PUMS", frame, {name: folder / f"{name}.csv" for name in widths}, "married")


def served(folder: Path, frame: pd.DataFrame, columns: Mapping[str, Any] = {}) -> Path:
    """The policy of a new source with that table. `ana` reads it, and `sam` has (1, 1e-6) to spend on it."""
    folder.mkdir()
    with duckdb.connect(folder / "data.duckdb") as connection:
        connection.from_df(frame.assign(id=range(len(frame)))).create("people")
    table = {"person": "id", "columns": {name: columns.get(name, "public") for name in frame}}
    policy = {
        "sources": {"data": {"url": "data.duckdb", "tables": {"people": table}}},
        "roles": {
            "reader": {"reads": ["data.*"]},
            "analyst": {"statistics": {"of": ["data.*"], "budget": "all"}},
        },
        "budgets": {"all": {"epsilon": 1, "delta": 1e-6, "queries": 1}},
        "users": {"ana": {"roles": ["reader"]}, "sam": {"roles": ["analyst"]}},
    }
    return with_state(folder, {"version": 1, **policy})


def with_state(folder: Path, policy: Mapping[str, Any]) -> Path:
    (folder / "louver.yaml").write_text(json.dumps(policy))
    State.create(folder / ".louver").close()
    return folder / "louver.yaml"
