"""How well `louver init` drafts a policy, and what a policy of 2,000 tables and 200 roles costs."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.policy import drafts, reload, size
from testbed.postgres import Postgres


def run(quick: bool) -> Iterator[Figure]:
    with Postgres() as store:
        yield from drafts.run(store)
        yield from size.run(store, quick)
    if not quick:
        yield from reload.run(quick)
