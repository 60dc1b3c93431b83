"""Gateways that are killed while they answer, and a gateway under ten minutes of mixed load."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.faults.kills import killed
from benchmarks.faults.load import loaded
from benchmarks.figures import Figure
from testbed.postgres import Postgres


def run(quick: bool) -> Iterator[Figure]:
    """Side by side, as both mostly wait. Each has a server of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as one,
        Postgres() as other,
        ThreadPoolExecutor() as pool,
    ):
        load = pool.submit(loaded, Path(folder, "load"), other, 20 if quick else 600)
        yield from killed(Path(folder, "kills"), one, 4 if quick else 50)
        yield from load.result()
