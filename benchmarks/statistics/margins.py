"""How often a margin covers the truth, over the whole table and over five groups, by shape of column."""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from benchmarks.figures import Figure
from benchmarks.statistics.data import DataSet
from benchmarks.statistics.scoring import cells
from testbed.analyst import Analyst

_TARGETS: Final = {"ordinary": 93, "mostly_zero": 93, "two_humped": 93, "log_normal": 85}
_RUNS: Final = 80
_AGGREGATES: Final = {
    "sum": "sum({})",
    "avg": "avg({})",
    "stddev": "stddev({})",
    "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY {})",
}


def figures(data: DataSet, quick: bool) -> Iterator[Figure]:
    # A rate is only as exact as it has cells, so a quick run pools its aggregates.
    pools, runs = ([["sum", "avg"]], 25) if quick else ([[name] for name in _AGGREGATES], _RUNS)
    with Analyst({"data": data.source}, users=30) as analyst:
        for column, target in _TARGETS.items():
            for pool in pools:
                reach = [
                    each
                    for name in pool
                    for each in _reach(analyst, data, _AGGREGATES[name].format(column), runs)
                ]
                work = f"margins of {' and '.join(pool)}, {column.replace('_', ' ')}"
                yield Figure(f"{work}: cover", 100 * np.mean(np.array(reach) <= 1), "%", at_least=target)
                if column == "ordinary":
                    needed = np.quantile(reach, 0.95, method="higher")
                    yield Figure(f"{work}: width", 1 / needed, "times what is needed", at_most=1.5)


def _reach(analyst: Analyst, data: DataSet, aggregate: str, runs: int) -> Iterator[float]:
    """Each cell's error in units of its margin. A cell with no value or no margin is never covered."""
    for keys, sql in enumerate(
        [f"SELECT {aggregate} FROM people", f"SELECT plan, {aggregate} FROM people GROUP BY 1"]
    ):
        with data.plain() as plain:
            truth = cells(plain.execute(sql).fetchall(), keys)
        for _ in range(runs):
            answer = analyst.ask(sql)
            values = cells(answer.rows, keys)
            margins = cells(
                [
                    (*row[:keys], *margin[keys:])
                    for row, margin in zip(answer.rows, answer.margins, strict=True)
                ],
                keys,
            )
            for cell, true in truth.items():
                miss = abs(values.get(cell, math.inf) - true)
                yield miss and (miss / margins[cell] if margins.get(cell) else math.inf)
