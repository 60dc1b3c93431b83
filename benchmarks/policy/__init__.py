"""How well `louver init` drafts a policy, and what a policy of 2,000 tables and 200 roles costs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figures import Figure
from benchmarks.policy import drafts, reload, size
from testbed import warehouse
from testbed.postgres import Postgres


def run(quick: bool) -> Iterator[Figure]:
    with Postgres() as store, ThreadPoolExecutor(1) as beside:
        # Nothing of the drafts is timed, so the large database is made meanwhile.
        large = beside.submit(warehouse.database, store, size.TABLES)
        yield from drafts.run(store)
        yield from size.run(large.result(), warehouse.database(store, 1), quick)
        if not quick:
            yield from reload.run(large.result())
