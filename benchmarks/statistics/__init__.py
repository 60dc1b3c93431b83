"""Private statistics beside SmartNoise SQL and Qrlew: what is accepted, error, margins and time.

In every run 100 queries share (10, 1e-6). The peers are installed on first use, which is not counted
in the time of a quick run.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.statistics import accuracy, data, margins, timing
from louver.errors import Refusal
from testbed import tpch
from testbed.analyst import Analyst


def run(quick: bool) -> Iterator[Figure]:
    orders = data.of_tpch(0.1)
    questions = orders.questions()
    if quick:
        questions = [question for question in questions if question.given] or questions
    outcomes = accuracy.measure(orders, questions, 0.8 if quick else 2.5, quick)
    yield from accuracy.each_question("TPC-H", outcomes)
    for given, title in {True: "TPC-H, given questions", False: "TPC-H, own questions"}.items():
        if names := [question.name for question in questions if question.given == given]:
            yield from accuracy.overall(title, names, outcomes, targets=True)
    answered = [question for question in questions if outcomes["Louver"][question.name]["verbatim"]]
    yield from timing.figures(answered, outcomes["SmartNoise"], quick)
    yield from _specified_queries(data.of_tpch(0.01) if quick else orders)
    with tempfile.TemporaryDirectory() as folder:
        skewed = data.skewed(Path(folder))
        yield from margins.figures(skewed, quick)
        for other in [] if quick else [skewed, *data.public(Path(folder))]:
            outcomes = accuracy.measure(other, other.questions(), 1.2, quick)
            yield from accuracy.each_question(other.name, outcomes)
            yield from accuracy.overall(other.name, list(outcomes["Louver"]), outcomes, targets=False)


def _specified_queries(orders: data.DataSet) -> Iterator[Figure]:
    """Any other error ends the run."""
    settled = 0
    with Analyst({"data": orders.source}) as analyst:
        for number, sql in tpch.QUERIES.items():
            left = analyst.queries_left
            try:
                answer = analyst.ask(sql)
            except Refusal as refusal:
                settled += analyst.queries_left == left
                yield Figure(f"Q{number} is refused: {refusal.message}; charged", left - analyst.queries_left)
            else:
                settled += 1
                how = "with noise" if answer.spent else "exactly, as it reads no person"
                yield Figure(f"Q{number} is answered {how}", len(answer.rows), "rows")
    yield Figure("TPC-H queries answered, or refused free of charge", settled, "of 22", at_least=22)
