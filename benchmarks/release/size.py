"""Whole commands on large tables: anonymising a million rows, and copying TPC-H beside DuckDB's export."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure
from benchmarks.release.commands import Usage, in_child
from benchmarks.release.data import adult, served, with_state
from testbed import tpch
from testbed.gateway import LOUVER

_EXPORT = """
import sys, duckdb
duckdb.connect(sys.argv[1], read_only=True).execute(f"EXPORT DATABASE '{sys.argv[2]}' (FORMAT parquet)")
"""


def run(folder: Path, quick: bool) -> Iterator[Figure]:
    rows = 200_000 if quick else 1_000_000
    small, large = _anonymized(folder, rows // 10), _anonymized(folder, rows)
    yield Figure(f"anonymize {rows:,} rows", large.seconds, "s", at_most=20)
    yield Figure(f"anonymize {rows:,} rows: memory", large.megabytes, "MB", at_most=1000)
    tenth = ("a tenth of the rows", small.cpu_seconds)
    yield Figure(f"anonymize {rows:,} rows: CPU", large.cpu_seconds, "s", tenth, at_most=12)

    scale = 0.1 if quick else 1
    copies = [_copied(folder, own) for own in (scale / 10, scale)]
    plain = in_child(sys.executable, "-c", _EXPORT, tpch.in_duckdb(scale), folder / "plain")
    # At a small scale, starting up is most of both.
    most = None if quick else 2
    name, copy = f"copy TPC-H at scale {scale:g}", copies[1]
    yield Figure(name, copy.seconds, "s", ("unmasked export", plain.seconds), at_most=most)
    yield Figure(f"{name}: CPU", copy.cpu_seconds, "s", ("unmasked export", plain.cpu_seconds), at_most=most)
    yield Figure(
        f"{name}: memory", copy.megabytes, "MB", ("a tenth of the rows", copies[0].megabytes), at_most=2
    )


def _anonymized(folder: Path, rows: int) -> Usage:
    """Each column of Adult is drawn by itself, and age is in days, so that few rows are alike."""
    data, random = adult(), np.random.default_rng(0)
    columns = data.frame[[*data.hierarchies, data.sensitive]]
    frame = columns.apply(lambda column: random.choice(column.to_numpy(), rows))
    frame["age"] = frame["age"].astype(int) * 365 + random.integers(0, 365, rows)
    policy = served(folder / str(rows), frame)
    options = [f"--hierarchy={name}={path}" for name, path in data.hierarchies.items() if name != "age"]
    options += ["--quasi", ",".join(data.hierarchies), "--k=10", "--user=ana", f"--policy={policy}"]
    return in_child(*LOUVER, "release", "anonymize", "people", *options, "--out", policy.with_name("out.csv"))


def _copied(folder: Path, scale: float) -> Usage:
    (home := folder / f"tpch{scale:g}").mkdir()
    policy = with_state(home, tpch.masking_policy(tpch.in_duckdb(scale), "a-key-that-nothing-here-uses"))
    return in_child(*LOUVER, "release", "copy", "--policy", policy, "--out", home / "copy")
