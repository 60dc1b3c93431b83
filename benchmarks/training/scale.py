"""The time and memory of one whole `louver train logistic`, on a large table with nothing declared."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.figures import Figure
from louver.training.model import load
from testbed.gateway import LOUVER, environment, louver, write_policy
from testbed.learning import accuracy, policy_for, source_of

_FEATURES: Final = 100
_AT_ONCE: Final = 50_000


def _rows(part: int, count: int = _AT_ONCE) -> pd.DataFrame:
    """The best rule is right about 83% of the time."""
    random = np.random.default_rng(part)
    numbers = random.standard_normal((count, _FEATURES))
    merit = numbers @ np.cos(np.arange(_FEATURES)) * 0.42 + random.logistic(size=count)
    table = pd.DataFrame(numbers * np.geomspace(0.01, 1e4, _FEATURES) + np.arange(_FEATURES)).add_prefix("x")
    return table.assign(id=np.arange(count) + part * _AT_ONCE, outcome=np.where(merit > 0, "yes", "no"))


def figures(folder: Path, quick: bool) -> Iterator[Figure]:
    rows = 100_000 if quick else 1_000_000
    policy = write_policy(folder, json.dumps(policy_for(source_of(folder, _rows(0, 1)))))
    file = folder / "data" / "loans.parquet"
    with pq.ParquetWriter(file, pq.read_schema(file), use_dictionary=False) as writer:
        for part in range(rows // _AT_ONCE):
            writer.write_table(pa.Table.from_pandas(_rows(part), preserve_index=False))
    louver("state", "create", "--policy", policy).check_returncode()
    command = [*LOUVER, "train", "logistic", "loans", "--target", "outcome", "--out", "model"]
    began = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment({}), stderr=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(process.stderr.read().decode())
    seconds, title = time.perf_counter() - began, f"{rows:,} rows x {_FEATURES} features"
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    yield Figure(f"{title}: time", seconds, "s", at_most=None if quick else 60)
    yield Figure(f"{title}: CPU time", usage.ru_utime + usage.ru_stime, "s")
    yield Figure(f"{title}: memory", memory, "GB", at_most=None if quick else 2)
    yield Figure(f"{title}: accuracy at epsilon 1", 100 * accuracy(load(folder / "model"), _rows(10**6)), "%")
