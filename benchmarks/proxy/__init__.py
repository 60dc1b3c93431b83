"""Masked SQL through `louver serve`, with audit log and limits on, beside PgBouncer and the bare store."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.proxy import analysis, lookups, scans
from benchmarks.proxy.stage import staged


def run(quick: bool) -> Iterator[Figure]:
    with staged(rows=250_000 if quick else 1_000_000) as stage:
        yield from lookups.run(stage, rounds=2 if quick else 7, seconds=1 if quick else 2)
        yield from scans.speed(stage, rounds=3 if quick else 7)
        yield from analysis.planning(stage, statements=100 if quick else 500)
        yield from analysis.tpch(stage, scale=0.03 if quick else 0.2, rounds=2 if quick else 3)
        yield from scans.memory(stage, stall=1 if quick else 5)
