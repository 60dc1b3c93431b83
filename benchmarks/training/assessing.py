"""Membership inference beside ART's attack, and the extraction of a canary, through `louver assess`.

ART learns from which rows of one half are members, and is scored on the other half; it gets the better of
its random forest and its gradient boosting. Louver's figure is for all rows, as it learns from none.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from benchmarks.figures import Figure
from benchmarks.peers import output, python_of
from benchmarks.training.data import DataSet
from louver.assessment.canaries import make_canaries
from louver.assessment.roc import figures_of
from louver.training.model import Model
from testbed.leaky import Recall, assessed, owner_policy, serving, unprotected
from testbed.learning import Trainer, policy_for, source_of
from testbed.upstream import Upstream

_PREFIX: Final = "The vault code is"


def figures(data: DataSet, folder: Path, quick: bool) -> Iterator[Figure]:
    (folder := folder / "assessing").mkdir()
    yield from _membership(data, folder, quick)
    yield from _canary(folder, quick)


def _membership(data: DataSet, folder: Path, quick: bool) -> Iterator[Figure]:
    """Members and others are drawn alike from one table."""
    table, target = data.training.sample(frac=1, random_state=0), data.target
    count, most = 1000 if quick else 2000, 3000 if quick else 5000
    files = {"members": folder / "members.csv", "others": folder / "others.csv"}

    def attacked(model: Model, shadows: int) -> dict[str, float]:
        (folder / "model.json").write_bytes(model.to_bytes())
        return dict(
            assessed("membership", model=folder / "model.json", target=target, shadows=shadows, **files)
        )

    numbers = pd.get_dummies(table.drop(columns=target), dtype=int)
    numbers = numbers.loc[:, numbers[:count].nunique() > 1].assign(**{target: table[target]})
    sides = numbers[:count], numbers[count : 2 * count]
    for side, file in zip(sides, files.values(), strict=True):
        side.to_csv(file, index=False)
    overfit = unprotected(files["members"], target, (32,))
    own, peer = attacked(overfit, 8 if quick else 16), _art(overfit, sides, target)
    title, found = f"{data.name}: membership in an overfit network", "tpr_at_1pct_fpr"
    yield Figure(f"{title}, AUC", own["auc"], "", ("ART", peer["auc"]))
    yield Figure(
        "  true positives at 1% false", 100 * own[found], "%", ("ART", 100 * peer[found]), at_least=2
    )

    for side, file in zip((table[:most], table[most : 2 * most]), files.values(), strict=True):
        side.to_csv(file, index=False)
    with Trainer(folder, policy_for(source_of(folder, table[:most].assign(id=range(most))))) as trainer:
        private = trainer.train("logistic" if quick else "network", target)
    auc = attacked(private, 4 if quick else 16)["auc"]
    yield Figure(f"{data.name}: membership in a private model, epsilon 1, AUC", auc, at_most=0.53)


def _art(model: Model, sides: tuple[pd.DataFrame, ...], target: str) -> dict[str, float]:
    job = [
        {
            "chances": model.scores(model.encoding.encode(side)).tolist(),
            "truth": [model.classes.index(label) for label in side[target]],
        }
        for side in sides
    ]
    python = python_of("ART", ["adversarial-robustness-toolbox==1.20.1", "scikit-learn", "packaging"])
    script = Path(__file__).with_name("peer_art.py")
    reply = json.loads(output("ART", [python, "-P", script], json.dumps(job)))
    each = [figures_of(np.array(reply["members"]), np.array(scores)) for scores in reply["scores"]]
    return {name: max(one[name] for one in each) for name in each[0]}


def _canary(folder: Path, quick: bool) -> Iterator[Figure]:
    """The canary is one line in 400 of those that have its form, so it is not the model's first thought."""
    canary, unseen, *others = make_canaries(_PREFIX, 9, 4002)
    with Upstream() as upstream:
        upstream.handler = serving(upstream, {"model": Recall([canary] * 10 + others)})
        (folder := folder / "language").mkdir()
        policy = owner_policy(folder, {"model": {"api": "openai", "url": upstream.url}})
        asked = {"model": "model", "policy": policy, "user": "olga", "queries": 10**5, "references": 20}
        found = assessed("memorisation", canary=canary, **asked)["views"]["bare"]["figures"]
        queries = found["queries"] if found["extracted"] else 10**9
        yield Figure("Extracting a 9-digit canary, of 10^9 by brute force", queries, "queries", at_most=10**5)
        if not quick:
            exposure = assessed("memorisation", canary=unseen, **asked | {"queries": 1000})["exposure"]
            yield Figure("  exposure of one never seen, of at most 29.9", exposure, "bits")
