"""The time of a private answer, with its charge, its replay record and its audit record on disk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any

import psycopg

from benchmarks.figures import Figure, least_seconds
from benchmarks.statistics.data import Question, of_tpch
from testbed import tpch
from testbed.analyst import Analyst
from testbed.postgres import Postgres

ROUNDS = 2
# What one of 100 queries sharing (10, 1e-6) gets. Each answer goes to a new user, so none is replayed.
ONE_QUERY = {"epsilon": 0.8, "queries": 1, "replay": "1 hour"}


def figures(questions: Sequence[Question], smartnoise: Mapping[str, Any], quick: bool) -> Iterator[Figure]:
    times = _in_duckdb(0.1, questions)
    yield _beside("time on DuckDB, median question", "plain", list(times.values()), at_most=4)
    pairs = [(times[name][0], found["seconds"]) for name, found in smartnoise.items() if "seconds" in found]
    yield _beside("time on DuckDB, median question", "SmartNoise", pairs, at_most=0.1)
    other = _in_duckdb(0.01 if quick else 1, questions)
    small, large = (other, times) if quick else (times, other)
    work = f"time at scale {0.1 if quick else 1}, median question"
    yield _beside(work, "at a tenth of it", [(large[name][0], small[name][0]) for name in times], at_most=12)
    if not quick:
        yield _beside("time on DuckDB at scale 1, median question", "plain", list(large.values()), at_most=4)
        with Postgres() as server, psycopg.connect(url := tpch.in_postgres(server, 0.1)) as plain:
            times = _times(tpch.source(url), plain.execute, questions, rounds=1)
        yield _beside("time on PostgreSQL, median question", "plain", list(times.values()), at_most=4)


def _in_duckdb(scale: float, questions: Sequence[Question]) -> dict[str, Sequence[float]]:
    data = of_tpch(scale)
    with data.plain() as plain:
        return _times(data.source, plain.execute, questions, ROUNDS)


def _times(
    source: Mapping[str, Any], execute: Callable[[Any], Any], questions: Sequence[Question], rounds: int
) -> dict[str, Sequence[float]]:
    """Louver's seconds and the plain query's."""

    def plainly(sql: str) -> None:
        execute(sql).fetchall()

    with Analyst({"data": source}, ONE_QUERY, users=len(questions) * rounds + 1) as analyst:
        analyst.ask(questions[0].sql)
        return {
            each.name: least_seconds(
                partial(analyst.ask, each.sql), partial(plainly, each.sql), rounds=rounds
            )
            for each in questions
        }


def _beside(work: str, peer: str, pairs: Sequence[Sequence[float]], at_most: float) -> Figure:
    """Shows Louver's median time, and scores the median of the questions' own ratios."""
    ours = 1000 * median(pair[0] for pair in pairs)
    return Figure(
        work, ours, "ms", (peer, ours / median(mine / theirs for mine, theirs in pairs)), at_most=at_most
    )
