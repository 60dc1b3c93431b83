"""Information loss and speed beside anjana, on the same hierarchies. One function scores both."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.figures import Figure
from benchmarks.release.commands import in_process, peer
from benchmarks.release.data import DataSet, adult, pums, served

# Each work's terms, and by how much Louver's loss should be less.
_WORKS = {"k = 10": ({}, 2), "and l = 2": ({"l": 2}, 2.5), "and t = 0.2": ({"t": 0.2}, 1.5)}
# anjana gets its best loss and time over these limits on suppression, in percent. Louver suppresses nothing.
_LIMITS = (5, 20)


def run(folder: Path, quick: bool) -> Iterator[Figure]:
    for data in (adult(),) if quick else (adult(), pums(folder)):
        frame = data.frame[[*data.hierarchies, data.sensitive]]
        policy, works = served(folder / data.name, frame), list(_WORKS)[: 1 if quick else None]
        frame.to_csv(table := policy.with_name("table.csv"), index=False)
        jobs, seconds, limits = [], [], _LIMITS[-1:] if quick else _LIMITS
        for number, work in enumerate(works):
            terms = {"k": 10, "sensitive": data.sensitive, **_WORKS[work][0]}
            files = {name: policy.with_name(f"{name}{number}.csv") for name in ("ours", "theirs")}
            options = [f"--{name}={value}" for name, value in terms.items()]
            options += [f"--hierarchy={name}={path}" for name, path in data.hierarchies.items()]
            options += [
                "--quasi",
                ",".join(data.hierarchies),
                "--user=ana",
                f"--policy={policy}",
                "--overwrite",
            ]
            words, runs = ("anonymize", "people", *options, "--out", files["ours"]), 1 if number else 3
            seconds.append(min(in_process(*words) for _ in range(runs)))
            jobs.append({**terms, **files, "table": table, "hierarchies": data.hierarchies, "limits": limits})
        for work, job, taken, found in zip(works, jobs, seconds, peer("anjana", jobs), strict=True):
            name = f"{data.name}, {work}"
            ours = loss(data, Path(str(job["ours"])))
            theirs = min(loss(data, Path(f"{job['theirs']}.{limit}")) for limit in limits)
            yield Figure(
                f"{name}: loss (NCP)", ours, "", ("anjana", theirs), at_most=round(1 / _WORKS[work][1], 3)
            )
            speed = 10 if work == "k = 10" else None
            rates = len(frame) / taken, len(frame) / min(found["seconds"])
            yield Figure(f"{name}: speed", rates[0], "rows/s", ("anjana", rates[1]), at_least=speed)
            yield Figure(f"{name}: k, by pycanon", found["k"], at_least=10)
            if "l" in found:
                yield Figure(f"{name}: l, by pycanon", found["l"], at_least=2)
            if "t" in found:
                yield Figure(f"{name}: t, by pycanon", found["t"], at_most=0.2)


def loss(data: DataSet, release: Path) -> float:
    """The mean share of its hierarchy's values that a generalised cell covers. A suppressed row loses all."""
    frame, kept = pd.read_csv(release, dtype=str, keep_default_na=False), 0.0
    for name, path in data.hierarchies.items():
        rows = pd.read_csv(path, header=None, dtype=str).drop_duplicates(0)
        covered = rows.melt(ignore_index=False).reset_index().groupby("value")["index"].nunique()
        kept += (1 - covered.where(covered > 1, 0)[frame[name]] / len(rows)).sum()
    return 1 - kept / (len(data.frame) * len(data.hierarchies))
