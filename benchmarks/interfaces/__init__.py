"""Each feature through each interface and on each store, small and large, beside the same with no Louver.

Each cell may take twice its baseline's time, or what its causes in `causes.py` allow.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Final

from benchmarks.figures import Figure
from benchmarks.interfaces import assessments, calls, jobs, parties, shop, upkeep
from benchmarks.interfaces.causes import CAUSES
from benchmarks.interfaces.cells import Cell, markdown, timed
from benchmarks.interfaces.queries import Asking
from benchmarks.interfaces.ways import sides_of
from testbed.gateway import write_policy

_MEMBERS: Final = 50_000
# Trino is loaded by statements that spell out each row, which is slow.
_FEW_MEMBERS: Final = 5000
_SECONDS_A_CELL: Final = 0.08


def run(quick: bool) -> Iterator[Figure]:
    results = []
    for cell in _quick() if quick else _all():
        results.append(result := timed(cell, CAUSES, _SECONDS_A_CELL / (4 if quick else 1)))
        yield result.figure
        if cell.row == "--help":
            yield Figure("louver --help", result.ours / 1000, "s", at_most=0.2)
    print("", *markdown(results), sep="\n\n")


def _all() -> Iterator[Cell]:
    for store in shop.STORES:
        yield from on_store(store, _FEW_MEMBERS if store == "Trino" else _MEMBERS)
    yield from on_backends(_MEMBERS)
    yield from parties.cells(_MEMBERS)


def _quick() -> Iterator[Cell]:
    """PostgreSQL alone, and of the cells that start a process, only a few."""
    for cell in chain(on_store("PostgreSQL", _FEW_MEMBERS, whole=False), on_backends(_FEW_MEMBERS)):
        if cell.column != "command" or cell.row == "masks and a row filter":
            yield cell


def on_store(store: str, size: int, whole: bool = True) -> Iterator[Cell]:
    with shop.stored(store, size) as url, tempfile.TemporaryDirectory() as folder:
        policy = write_policy(Path(folder), json.dumps(shop.policy(url, size), indent=1))
        with sides_of(policy, url) as sides:
            yield from Asking(sides, store, size).all_cells()
            yield from jobs.on_store(sides, store, size)
            if store == "PostgreSQL":
                yield jobs.of_help(sides)
            if store == "PostgreSQL" and whole:
                yield from jobs.on_postgresql(sides, size)
                yield from assessments.cells(sides)
                yield from upkeep.cells(sides)


def on_backends(size: int) -> Iterator[Cell]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        policy = calls.backends(Path(folder), stack)
        path = write_policy(Path(folder), json.dumps(policy))
        sides = stack.enter_context(sides_of(path, f"{folder}/empty.sqlite"))
        yield from calls.of_models(sides, policy["models"])
        yield from calls.of_classifiers(sides, policy["models"])
        yield from calls.of_worker(sides, size)
