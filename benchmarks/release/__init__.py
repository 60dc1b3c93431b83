"""Releases: anonymising beside anjana, synthetic data beside dpmm's MST, and a copy beside an export."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.release import anonymity, size, synthesis


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="louver-release-") as name, ThreadPoolExecutor(1) as beside:
        folder = Path(name)
        # MST takes longest, so it runs beside the parts that count CPU time. The last has the machine alone.
        sets = synthesis.sets(folder, quick)
        theirs = beside.submit(synthesis.by_mst, folder, sets)
        yield from anonymity.run(folder, quick)
        for (data, real), (made, seconds) in zip(sets.items(), theirs.result(), strict=True):
            yield from synthesis.compare(folder, data, real, made, seconds, quick)
        yield from size.run(folder, quick)
