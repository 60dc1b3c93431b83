"""Synthetic data at (1, 1e-6) beside dpmm's MST. Both get the same binned columns and public domains."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path
from statistics import mean, median

import numpy as np
import pandas as pd

from benchmarks.figures import Figure
from benchmarks.release.commands import in_process, peer
from benchmarks.release.data import adult, pums, served

_EDGES = {
    "age": range(20, 90, 5),
    "hours": range(10, 100, 10),
    "gain": (1, 3000, 5000, 7500, 15000),
    "loss": (1, 1500, 2000),
    "income": (1, 10_000, 20_000, 30_000, 50_000, 75_000, 100_000),
}


def binned(frame: pd.DataFrame) -> pd.DataFrame:
    """Adult's sampling weight is about nobody, and its years of education repeat another column."""
    frame = frame.drop(columns=["weight", "years"], errors="ignore")
    codes = {
        name: np.digitize(own, _EDGES[name]) if name in _EDGES else pd.factorize(own, sort=True)[0]
        for name in frame
        if (own := frame[name]) is not None
    }
    return pd.DataFrame(codes)


def error(real: pd.DataFrame, made: pd.DataFrame, width: int) -> float:
    """The mean total variation distance over all marginals of that many columns."""
    sizes = {name: int(real[name].max()) + 1 for name in real}

    def shares(frame: pd.DataFrame, names: tuple[str, ...]) -> np.ndarray:
        shape = [sizes[name] for name in names]
        cells = np.ravel_multi_index([frame[name].to_numpy() for name in names], shape)
        return np.bincount(cells, minlength=np.prod(shape)) / len(frame)

    return mean(np.abs(shares(real, own) - shares(made, own)).sum() / 2 for own in combinations(sizes, width))


def sets(folder: Path, quick: bool) -> dict[str, pd.DataFrame]:
    if quick:
        # MST takes seconds for each column. One run on so few is too noisy to hold to a target.
        return {"PUMS": binned(pums(folder).frame[["age", "educ", "income"]])}
    return {data.name: binned(data.frame) for data in (adult(), pums(folder))}


def by_mst(folder: Path, sets: Mapping[str, pd.DataFrame]) -> list[tuple[pd.DataFrame, float]]:
    """Its rows for each set, and its CPU seconds."""
    jobs = [{"table": folder / f"{name}-binned.csv", "theirs": folder / f"{name}-mst.csv"} for name in sets]
    for job, real in zip(jobs, sets.values(), strict=True):
        real.to_csv(job["table"], index=False)
    return [(pd.read_csv(job["theirs"]), taken) for job, taken in zip(jobs, peer("dpmm", jobs), strict=True)]


def compare(
    folder: Path, data: str, real: pd.DataFrame, theirs: pd.DataFrame, taken: float, quick: bool
) -> Iterator[Figure]:
    name, aimed = f"synthetic {data}, {len(real.columns)} columns", data == "Adult"
    domains = {name: {"tag": "public", "values": list(range(real[name].max() + 1))} for name in real}
    ours, seconds = [], []
    for number in range(5):
        policy = served(folder / f"{data}{number}", real, domains)
        out = policy.with_name("ours.csv")
        seconds.append(in_process("synthesize", "people", "--user=sam", f"--policy={policy}", "--out", out))
        ours.append(pd.read_csv(out))
    for width, most in ((2, 1), (3, 0.75 if aimed else 1)):
        errors = mean(error(real, made, width) for made in ours), error(real, theirs, width)
        yield Figure(
            f"{name}: {width}-way error", errors[0], "", ("MST", errors[1]), at_most=None if quick else most
        )
    rates = len(real) / median(seconds), len(real) / taken
    yield Figure(f"{name}: speed", rates[0], "rows/s", ("MST", rates[1]), at_least=50 if aimed else None)
