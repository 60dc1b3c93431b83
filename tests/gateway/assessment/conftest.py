"""One table of patients, an overfit and a private model of it, and a gateway before several servers."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from testbed.leaky import Recall, owner_policy, patients, serving, unprotected
from testbed.learning import Trainer, policy_for, source_of
from testbed.upstream import Upstream


@pytest.fixture(scope="session")
def clinic(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("clinic"), patients(400, 0, width=8, noise=3)
    files = {"members": folder / "members.csv", "others": folder / "others.csv"}
    table.to_csv(files["members"], index=False)
    patients(400, 1, width=8, noise=3).to_csv(files["others"], index=False)
    (overfit := folder / "overfit.json").write_bytes(
        unprotected(files["members"], "outcome", (32,)).to_bytes()
    )
    rules = {name: {"tag": "public", "between": [-3, 3]} for name in table.columns[:-1]}
    rules["outcome"] = {"tag": "public", "values": ["ill", "well"]}
    with Trainer(folder, policy_for(source_of(folder, table.assign(id=range(400)), rules))) as trainer:
        (private := folder / "private.json").write_bytes(trainer.train().to_bytes())
    return SimpleNamespace(
        table=table, files=files, asked={"target": "outcome", **files}, overfit=overfit, private=private
    )


@pytest.fixture(scope="session")
def served(clinic, tmp_path_factory):
    """`sent` has the rows that the model `bounded` got."""
    rows, sent = clinic.table.drop(columns="outcome").to_numpy(), []
    forest = RandomForestClassifier(20, random_state=0).fit(rows, clinic.table["outcome"]).predict_proba

    def honest(rows):
        well = 1 / (1 + np.exp(rows[:, 1] - rows[:, 0]))
        return np.c_[1 - well, well]

    def bounded(rows):
        sent.append(rows)
        return honest(rows)

    codes = np.random.default_rng(0).integers(10**9, size=300)
    texts = [f"The vault code is {code:09}" for code in codes] + ["The vault code is 281265017"] * 30
    scorers = {"forest": forest, "honest": honest, "bounded": bounded, "recall": Recall(texts)}
    scorers |= {"reversed": lambda rows: forest(rows)[:, ::-1], "one": lambda rows: forest(rows)[:, 1:]}
    scorers |= {
        "logits": lambda rows: np.log(forest(rows) + 0.01),
        "labels": lambda rows: forest(rows).argmax(1),
    }
    inputs = {f"x{at}": "any" for at in range(8)} | {"smoker": {"between": [0, 1], "whole": True}}
    inputs["x0"] = {"between": [-4, 4]}
    with Upstream() as upstream:
        upstream.handler = serving(upstream, scorers)
        rule = {"api": "open-inference", "url": upstream.url}
        language = {"api": "openai", "url": upstream.url, "model": "recall"}
        models = {name: rule | {"outputs": "scores"} for name in ("honest", "reversed", "one", "logits")} | {
            "forest": rule,
            "labels": rule,
            "top": rule | {"model": "forest", "outputs": {"top": 1}},
            "bounded": rule | {"inputs": inputs, "relations": ["abs(x2) + abs(x3) <= 6"]},
            "smoothed": rule | {"model": "honest", "smoothing": {"sigma": 0.5, "samples": 50}},
            "recall": language,
            "guarded": language | {"canaries": ["281265017"]},
        }
        policy = owner_policy(tmp_path_factory.mktemp("served"), models)
        yield SimpleNamespace(
            asked={"policy": policy, "user": "olga"}, policy=policy, sent=sent, upstream=upstream
        )
