"""How often a margin covers the truth, by shape of column, over the whole table and by group."""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from benchmarks.figures import Figure
from benchmarks.statistics.data import DataSet
from benchmarks.statistics.scoring import cells
from testbed.analyst import Analyst

_TARGETS: Final = {"ordinary": 93, "mostly_zero": 93, "two_humped": 93, "log_normal": 85}
_TOTALS: Final = {"sum": "sum({})", "avg": "avg({})"}
_OTHERS: Final = {"stddev": "stddev({})", "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY {})"}
# Aggregates, whether they are by group, and runs. Each trial has a few hundred cells, and so is good to 1%.
_QUICK: Final = [(_TOTALS, True, 12)]
_FULL: Final = [(_TOTALS, False, 150), (_TOTALS, True, 25), (_OTHERS, True, 12)]


def figures(data: DataSet, quick: bool) -> Iterator[Figure]:
    with Analyst({"data": data.source}, users=30) as analyst:
        for column, target in _TARGETS.items():
            for aggregates, grouped, runs in _QUICK if quick else _FULL:
                shape = "SELECT plan, {} FROM people GROUP BY plan" if grouped else "SELECT {} FROM people"
                questions = [shape.format(aggregate.format(column)) for aggregate in aggregates.values()]
                reach = np.array(
                    [each for sql in questions for each in _reach(analyst, data, sql, grouped, runs)]
                )
                work = f"margins, {column.replace('_', ' ')}: {', '.join(aggregates)}{' by group' * grouped}"
                yield Figure(work, 100 * np.mean(reach <= 1), "% cover", at_least=target)
                if column == "ordinary":
                    needed = np.quantile(reach, 0.95, method="higher")
                    yield Figure(work, 1 / needed, "times as wide as needed", at_most=1.5)


def _reach(analyst: Analyst, data: DataSet, sql: str, keys: int, runs: int) -> Iterator[float]:
    """Each cell's error in units of its margin. A cell with no value or no margin is never covered."""
    with data.plain() as plain:
        truth = cells(plain.execute(sql).fetchall(), keys)
    for _ in range(runs):
        answer = analyst.ask(sql)
        named = [(*row[:keys], *own[keys:]) for row, own in zip(answer.rows, answer.margins, strict=True)]
        values, margins = cells(answer.rows, keys), cells(named, keys)
        for cell, true in truth.items():
            miss = abs(values.get(cell, math.inf) - true)
            yield miss and (miss / margins[cell] if margins.get(cell) else math.inf)
