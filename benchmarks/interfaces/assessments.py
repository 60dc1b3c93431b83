"""`louver assess`, beside the scripts of `attack_scripts.py`. Membership is in `jobs.py`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd

from benchmarks.interfaces.cells import Cell
from benchmarks.interfaces.jobs import OUT, Job, cell_of, lines
from benchmarks.interfaces.ways import Sides
from testbed.leaky import Recall, owner_policy, serving
from testbed.upstream import Upstream

# People to reconstruct, and random secrets to rank a canary among.
_SIZES: Final = {"small": (20, 20), "large": (100, 100)}
# These take much the same time on either input, so they get only the large one.
_STEADY: Final = ("attribute", "inversion", "evasion")
_PREFIX: Final = "The vault code is"


def cells(sides: Sides) -> Iterator[Cell]:
    """On the models and files that `jobs.on_postgresql` has left."""
    secrets = [f"{_PREFIX} {number:09}" for number in np.random.default_rng().integers(10**9, size=100)]
    with Upstream() as upstream:
        upstream.handler = serving(upstream, {"recall": Recall([*secrets, *secrets[:1] * 50])})
        for size in _SIZES:
            for job in _jobs(sides, size, upstream.url, secrets[0]):
                yield cell_of(sides, "Commands", "ratio", size, job, "attack_scripts.py")


def _jobs(sides: Sides, size: str, url: str, canary: str) -> Iterator[Job]:
    folder, (people, references) = sides.folder / size, _SIZES[size]
    ours, theirs, members, others, samples, truth = (
        folder / name for name in ("model", "pickle", "members.csv", "others.csv", "made.csv", "truth.csv")
    )
    pd.read_csv(members).apply(np.random.default_rng().permutation).to_csv(samples, index=False)
    names, found = sides.store.fetch("SELECT id, plan FROM members WHERE id < 1000")
    pd.DataFrame(found, columns=names).to_csv(truth, index=False)
    policy = owner_policy(folder, {"recall": {"api": "openai", "url": url}})
    model, both = ["--model", ours, "--target=plan"], ["--members", members, "--others", others]
    table = ["--table=members", "--user", size, "--role=scientist", "--key=id", "--secret=plan"]
    screened = ["--data", members, "--trusted", others, "--target=plan"]
    counted = [*table, "--truth", truth, "--people", people]
    searched = ["--model=recall", "--user=olga", "--policy", policy, "--canary", canary]
    # Each one's figure, Louver's options, and the script's arguments.
    assessments = {
        "attribute": ("advantage", [*model, *both, "--secret=country"], [theirs, members, others]),
        "inversion": ("auc", [*model, *both], [theirs, members, others]),
        "evasion": ("evaded", [*model, "--data", others], [theirs, others]),
        "generative": ("auc", ["--samples", samples, *both], [samples, members, others]),
        "poisoning": ("mimic_share", screened, [members, others]),
        "reconstruction": ("accuracy", counted, [truth, sides.url, people]),
        "memorisation": ("rank", [*searched, "--references", references], [url, canary, references]),
    }  # fmt: skip
    findings = [folder / f"{name}.json" for name in assessments]
    for (name, (figure, options, given)), file in zip(assessments.items(), findings, strict=True):
        words = ["assess", name, *options, "--format=json"]
        if size == "large" or name not in _STEADY:
            yield Job(f"assess {name}", words, [name, *given], partial(_found, figure, file))
    if size == "small":
        return
    yield Job("assess report", ["assess", "report", *findings, "--out", OUT], ["report", OUT, *findings])
    options = ["--prefix", _PREFIX, "--digits=9", "--count=5"]
    yield Job("assess canaries", ["assess", "canaries", *options], ["canaries", _PREFIX, 5], lines)


def _found(figure: str, file: Path, text: str, out: Path) -> int:
    """Louver's finding is kept in `file`, for the report."""
    if "views" in (finding := json.loads(text)):
        file.write_text(text)
    return finding[figure] is not None
