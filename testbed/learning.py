"""A table of made-up borrowers, and a gateway in the test's own process that trains on it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from louver.training.jobs import train
from louver.training.model import Model
from louver.training.recipes import Recipe
from testbed.embedded import Embedded

JOBS = ("clerk", "nurse", "pilot")


def borrowers(count: int, seed: int = 0) -> pd.DataFrame:
    """The best rule for `outcome` is right about 86% of the time, and `limit` has noise of 100 in it."""
    random = np.random.default_rng(seed)
    age, income = random.normal(size=(2, count))
    job = random.integers(len(JOBS), size=count)
    merit = 2 * income - 2 * age + 2.5 * (job - 1)
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "age": np.rint(45 + 12 * age).astype(int),
            "income": 50_000 + 9000 * income,
            "job": np.array(JOBS)[job],
            "limit": 5000 + 300 * merit + random.normal(0, 100, count),
            "outcome": np.where(merit + random.logistic(size=count) > 0.5, "repaid", "lost"),
        }
    )


def source_of(folder: Path, table: pd.DataFrame, columns: Mapping[str, Any] = {}) -> dict[str, Any]:
    """Saves `table` as `loans`, whose person is `id`. `columns` replace the rule `public`."""
    (folder / "data").mkdir(parents=True, exist_ok=True)
    table.to_parquet(folder / "data" / "loans.parquet", index=False)
    rules = dict.fromkeys(table, "public") | dict(columns)
    return {"url": str(folder / "data"), "tables": {"loans": {"person": "id", "columns": rules}}}


def policy_for(source: Mapping[str, Any], role: Mapping[str, Any] = {}, **budget: Any) -> dict[str, Any]:
    """`ana` may spend (epsilon, delta) in `queries` equal parts."""
    return {
        "version": 1,
        "sources": {"bank": source},
        "roles": {"analyst": {"statistics": {"of": ["bank.*"], "budget": "research"}, **role}},
        "budgets": {"research": {"epsilon": 1, "delta": 1e-6, "queries": 1, **budget}},
        "users": {"ana": {"roles": ["analyst"]}},
    }


def accuracy(model: Model, table: pd.DataFrame) -> float:
    labels = np.array(model.classes)[model.scores(model.encoding.encode(table)).argmax(axis=1)]
    return float(np.mean(labels == table[model.card.recipe.target].to_numpy()))


class Trainer(Embedded):
    def __init__(self, folder: Path, policy: Mapping[str, Any]) -> None:
        folder.mkdir(exist_ok=True)
        super().__init__(folder, json.dumps(policy))

    def train(
        self, method: Any = "logistic", target: str = "outcome", spend: float = 1, **asked: Any
    ) -> Model:
        session = self.session("ana").session
        session.settings.set("louver.spend", str(spend))
        public = asked.pop("public", None)
        asked = {"table": "loans", "hidden": (8,) * (method == "network"), **asked}
        return self.runner.run(train(session, Recipe(method, target=target, **asked), public))

    @property
    def queries_left(self) -> int:
        return self.gateway.budgets.status("ana")[0].queries_left

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
