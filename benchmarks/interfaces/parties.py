"""Joint jobs among three gateways, beside plain SQL on one DuckDB file in which all their rows are pooled."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Final

from benchmarks.interfaces import features, shop
from benchmarks.interfaces.cells import Cell, at_all
from benchmarks.interfaces.jobs import OUT, Job, cell_of
from benchmarks.interfaces.queries import Asking
from benchmarks.interfaces.ways import Question, Sides, sides_of
from testbed import stores
from testbed.gateway import Served
from testbed.parties import joint_policies, write_policies

_PARTIES: Final = ("north", "south", "west")
_TABLE: Final = "Three parties"
_JOBS: Final = {
    "jobs": ["statistics", "match", "train"],
    "sums": {"sales": "SELECT count(*), sum(total) FROM orders WHERE id < $1"},
    "least_squares": {"trend": "SELECT 1 AS base, member % 7 AS slope, total FROM orders WHERE id < $1"},
}


def cells(size: int) -> Iterator[Cell]:
    """Each member, and each order, is known to two of the parties."""
    members, orders, _ = shop.tables(size)
    with stores.server("duckdb") as server, ExitStack() as stack:
        sources = {}
        for number, party in enumerate(_PARTIES):
            own = [replace(t, rows=[r for r in t.rows if r[0] % 3 != number]) for t in (members, orders)]
            few = replace(own[0], name="few", rows=[r for r in own[0].rows if r[0] < shop.FEW], indexes=[])
            sources[party] = shop.source(server.load([*own, few]), ["members", "orders"])
            sources[party]["tables"]["few"] = sources[party]["tables"]["members"]
            sources[party]["tables"]["orders"]["person"] = "none"
        policies = joint_policies(Path(server.address), sources, shop.BUDGET, **_JOBS)
        for policy in policies.values():
            policy["tags"] = shop.TAGS
            policy["users"]["analyst"] = {"roles": ["analyst"], "api_key": shop.key_of("analyst")}
        first, *others = write_policies(Path(server.address), policies).values()
        for path in others:
            stack.enter_context(Served(path))
        pooled = server.load([replace(table, rows=[*table.rows] * 2, key=()) for table in (members, orders)])
        sides = stack.enter_context(sides_of(first, pooled, "shared"))
        asking = Asking(sides, "DuckDB", size)
        for feature in features.STATISTICS:
            for way, pair in sides.ways.items():
                yield from asking.cells(_TABLE, feature.name, way, feature, *pair)
        yield from _commands(sides, "small", shop.FEW)
        yield from _commands(sides, "large", size)


def _commands(sides: Sides, size: str, most: int) -> Iterator[Cell]:
    some, total = f"FROM members WHERE id < {most}", "SELECT count(*), sum(balance)"
    jobs = {
        "match": (
            ["--among", "north", f"SELECT count(*) {some}", "--ask", "south", f"{total} {some}"],
            f"{total} {some} AND id % 3 <> 1 AND id IN (SELECT id {some} AND id % 3 <> 0)",
        ),
        "sum": (["sales", f"--param={most}"], f"SELECT count(*), sum(total) FROM orders WHERE id < {most}"),
        "solve": (
            ["trend", f"--param={most}"],
            f"SELECT regr_slope(total, member % 7) FROM orders WHERE id < {most}",
        ),
    }
    for job, (words, plain) in jobs.items():
        ours = at_all(lambda q, words=(job, *words): len(sides.command("joint", *words, "--user", q.user)))
        asked = repeat(Question("analyst", "", plain))
        yield Cell(_TABLE, job, "command", size, ours, sides.ways["command"][1], asked)
    options = ["--user=analyst", "--spend=100", "--target=plan", "--features=age,balance,country"]
    words = ["train", "logistic", "few" if size == "small" else "members", *options, "--out", OUT]
    training = Job("train logistic", words, ["train", sides.url, most, OUT, "logistic"])
    yield cell_of(sides, _TABLE, "command", size, training)
