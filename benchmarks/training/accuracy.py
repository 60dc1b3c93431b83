"""Accuracy on rows that no training or tuning has seen, as the mean of several trainings."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

import numpy as np
from click.testing import CliRunner

from benchmarks.figures import Figure
from benchmarks.peers import output
from benchmarks.training.data import DataSet, peer_python
from louver.cli import main
from testbed.gateway import write_policy
from testbed.learning import policy_for, source_of

_EPSILONS: Final = (0.1, 1)


def figures(data: DataSet, folder: Path, quick: bool) -> Iterator[Figure]:
    runs, test = 2 if quick else 4, folder / "test.csv"
    data.training.to_csv(folder / "training.csv", index=False)
    data.test.to_csv(test, index=False)
    job = {
        "training": str(folder / "training.csv"),
        "test": str(test),
        "target": data.target,
        "few": data.few,
    }
    job |= {"declared": data.declared(), "epsilons": _EPSILONS, "runs": 2 * runs, "tuning_runs": runs - 1}
    script = Path(__file__).with_name("peer_diffprivlib.py")
    peer = json.loads(output("diffprivlib", [peer_python(), "-P", script], json.dumps(job)))
    plain, aimed = peer["plain"], bool(data.targets)
    yield Figure(f"{data.name}: logistic regression with no privacy", plain, "%")
    yield Figure(f"{data.name}: PCA(2) of five columns with no privacy", peer["plain pca"], "%")
    table = data.training.assign(id=range(len(data.training)))
    declared = {name: {"tag": "public", **rule} for name, rule in data.declared().items()}
    for name, rules in {"nothing declared": {}, "all declared": declared}.items():
        source, title = source_of(folder, table, rules), f"{data.name}, {name}"

        def mean(
            method: str, *options: str, times: int = runs, source: Any = source, **budget: float
        ) -> float:
            policy = policy_for(source, **budget)
            return float(np.mean([_accuracy(data, policy, test, method, options) for _ in range(times)]))

        for epsilon in _EPSILONS:
            own, theirs = mean("logistic", epsilon=epsilon), ("diffprivlib", plain - peer[str(epsilon)])
            yield Figure(f"{title}: epsilon {epsilon}", own, "%", at_least=data.targets.get(epsilon))
            yield Figure("  gap to no privacy", plain - own, "points", theirs, at_most=0.5 if aimed else None)
        own = mean("logistic", "--features", ",".join(data.few), "--pca", "2")
        yield Figure(f"{title}: PCA(2), epsilon 1", own, "%", ("diffprivlib", peer["pca"]))
        yield Figure("  gap to no privacy", peer["plain pca"] - own, "points", at_most=1.5 if aimed else None)
        if not quick:
            pure = mean("logistic", times=2, delta=0)
            yield Figure(f"{title}: epsilon 1, delta 0", pure, "%", ("diffprivlib", peer["1"]))
            for method in ("network", "pate"):
                yield Figure(f"{title}: {method}, epsilon 1", mean(method, times=1), "%")


def _accuracy(
    data: DataSet, policy: dict[str, Any], test: Path, method: str, options: tuple[str, ...]
) -> float:
    """One training spends the whole of a fresh budget."""
    with tempfile.TemporaryDirectory() as folder:
        home, model = ("--policy", write_policy(Path(folder), json.dumps(policy))), Path(folder, "model")
        _louver("state", "create", *home)
        _louver("train", method, "loans", "--target", data.target, "--out", model, *options, *home)
        labels = _louver("predict", model, test).splitlines()
    return 100 * float(np.mean(data.test[data.target] == labels))


def _louver(*arguments: object) -> str:
    """The command itself, but in this process, which spares starting Python each time."""
    result = CliRunner().invoke(main, list(map(str, arguments)))
    if result.exit_code:
        raise RuntimeError(result.stderr)
    return result.stdout
