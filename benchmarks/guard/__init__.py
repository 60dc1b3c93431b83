"""The guard against simulated thieves and honest clients, on tables and on models."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.guard import costs, models, tables
from benchmarks.guard.stage import staged


def run(quick: bool) -> Iterator[Figure]:
    with staged(users=300 if quick else 10_000) as stage:
        yield from tables.run(stage, streams=1 if quick else 11)
        yield from costs.run(stage, queries=2000 if quick else 6000)
    yield from models.run(quick)
