"""The time of a private answer, with its charge, its replay record and its audit record.

A gateway gets each question once, since a repeated one would be replayed. Both sides have read the same
columns before. The gateway replaces the noise that it used in a pause, whose processor time counts.
"""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from statistics import mean, median
from typing import Any, NamedTuple

import psycopg
import sqlglot

from benchmarks.figures import Figure, least_seconds
from benchmarks.statistics.data import Question, of_tpch
from testbed import tpch
from testbed.analyst import Analyst
from testbed.postgres import Postgres

BUDGET = {"epsilon": 10, "queries": 100, "replay": "1 hour"}
PAUSE = 0.05

Execute = Callable[[Any], Any]


class Seconds(NamedTuple):
    """By the clock, and then in this process's processor time."""

    ours: float
    plain: float
    ours_used: float
    plain_used: float


Times = dict[str, Seconds]


def figures(questions: Sequence[Question], smartnoise: Mapping[str, Any], quick: bool) -> Iterator[Figure]:
    times = _in_duckdb(0.1, questions, 1 if quick else 3)
    yield _beside("time on DuckDB, median question", "plain", list(times.values()), at_most=4)
    yield _beside("of which no engine can avoid: totals by person", "plain", _by_person(questions))
    used = sum(each.ours_used for each in times.values()), sum(each.plain_used for each in times.values())
    yield Figure("processor time on DuckDB, all questions", 1000 * used[0], "ms", ("plain", 1000 * used[1]))
    pairs = [(times[name].ours, found["seconds"]) for name, found in smartnoise.items() if "seconds" in found]
    yield _beside("time on DuckDB, median question", "SmartNoise", pairs, at_most=0.1)
    other = _in_duckdb(0.01 if quick else 1, questions, 1 if quick else 2)
    small, large = (other, times) if quick else (times, other)
    work = f"time at scale {0.1 if quick else 1}, median question"
    yield _beside(
        work, "at a tenth of it", [(large[name].ours, small[name].ours) for name in times], at_most=12
    )
    if not quick:
        yield _beside("time on DuckDB at scale 1, median question", "plain", list(large.values()), at_most=4)
        with Postgres() as server, psycopg.connect(url := tpch.in_postgres(server, 0.1)) as plain:
            times = _times(tpch.source(url), plain.execute, questions, rounds=2)
        yield _beside("time on PostgreSQL, median question", "plain", list(times.values()), at_most=4)


def _in_duckdb(scale: float, questions: Sequence[Question], rounds: int) -> Times:
    data = of_tpch(scale)
    with data.plain() as plain:
        return _times(data.source, plain.execute, questions, rounds)


def _times(source: Mapping[str, Any], execute: Execute, questions: Sequence[Question], rounds: int) -> Times:
    """The least by the clock. Processor time is a mean, as noise is drawn in batches."""
    found: dict[str, list[Seconds]] = {each.name: [] for each in questions}
    for _ in range(rounds):
        with Analyst({"data": source}, BUDGET) as analyst:
            for each in questions:
                analyst.ask(f"SELECT * FROM ({each.sql}) AS another_question")
                time.sleep(PAUSE)
                _fetch(execute, each.sql)
                plain, plain_used = _spent(partial(_fetch, execute, each.sql), pause=0)
                ours, ours_used = _spent(partial(analyst.ask, each.sql), PAUSE)
                found[each.name].append(Seconds(ours, plain, ours_used, plain_used))
    sides = {name: zip(*runs, strict=True) for name, runs in found.items()}
    return {name: Seconds(min(a), min(b), mean(c), mean(d)) for name, (a, b, c, d) in sides.items()}


def _spent(work: Callable[[], object], pause: float) -> tuple[float, float]:
    used = time.process_time()
    [seconds] = least_seconds(work, rounds=1)
    time.sleep(pause)
    return seconds, time.process_time() - used


def _by_person(questions: Sequence[Question]) -> list[Sequence[float]]:
    """The seconds of one bare GROUP BY on the person, with no clipping, and those of the plain query."""
    pairs: list[Sequence[float]] = []
    with of_tpch(0.1).plain() as plain:
        plain.execute("CREATE TEMP MACRO var(x) AS variance(x); CREATE TEMP MACRO std(x) AS stddev(x)")
        for each in questions:
            if each.view and each.ask:
                asked = sqlglot.parse_one(each.ask, into=sqlglot.exp.Select)
                totals = asked.group_by("person").sql("duckdb")
                bare = f"WITH t AS ({each.view}) SELECT max(COLUMNS(*)) FROM ({totals})"
                pairs.append(least_seconds(*(partial(_fetch, plain.execute, q) for q in (bare, each.sql))))
    return pairs


def _fetch(execute: Execute, sql: str) -> None:
    execute(sql).fetchall()


def _beside(work: str, peer: str, pairs: Sequence[Sequence[float]], at_most: float | None = None) -> Figure:
    """Shows the median of the first times, and scores the median of the questions' own ratios."""
    ours = 1000 * median(pair[0] for pair in pairs)
    return Figure(
        work, ours, "ms", (peer, ours / median(pair[0] / pair[1] for pair in pairs)), at_most=at_most
    )
