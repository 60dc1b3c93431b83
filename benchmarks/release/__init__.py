"""Releases: anonymising beside anjana, synthetic data beside dpmm's MST, and a copy beside an export."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.release import anonymity, size, synthesis


def run(quick: bool) -> Iterator[Figure]:
    for part in (anonymity, synthesis, size):
        with tempfile.TemporaryDirectory(prefix="louver-release-") as folder:
            yield from part.run(Path(folder), quick)
