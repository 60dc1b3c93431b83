"""Median errors of Louver, untuned, and of the peers, tuned for each question on the data itself."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from fractions import Fraction
from statistics import geometric_mean
from typing import Any, Final

from benchmarks.figures import Figure
from benchmarks.statistics import peers
from benchmarks.statistics.data import DataSet, Question
from benchmarks.statistics.scoring import Rows, error
from louver.errors import Refusal
from louver.noise.accounting import total_of
from testbed.analyst import Analyst

BUDGET: Final = {"epsilon": 10, "delta": 1e-6, "queries": 100}

Outcomes = dict[str, dict[str, dict[str, Any]]]


def measure(data: DataSet, questions: Sequence[Question], seconds: float, quick: bool) -> Outcomes:
    """By engine and then by question, as in `peers.outcomes`. Louver gets about `seconds` for each."""
    with data.plain() as plain:
        truths = {question.name: plain.execute(question.sql).fetchall() for question in questions}
    ours: dict[str, dict[str, Any]] = {}
    with Analyst({"data": data.source}, BUDGET, users=len(questions) + 1) as analyst:
        for question in questions:
            try:
                answers = list(_answers(analyst, question.sql, seconds))
            except Refusal:
                ours[question.name] = {"verbatim": False}
            else:
                ours[question.name] = {
                    "verbatim": True,
                    "error": error(answers, truths[question.name], question.keys),
                }
    whole = total_of(Fraction(BUDGET["epsilon"]), Fraction(BUDGET["delta"]))
    job = BUDGET | {
        "rho": float(whole.amount / BUDGET["queries"]),
        "quick": quick,
        "files": data.files,
        "tables": data.source["tables"],
        "questions": [asdict(question) | {"truth": truths[question.name]} for question in questions],
    }
    return {"Louver": ours} | {peer: peers.outcomes(peer, job) for peer in ("SmartNoise", "Qrlew")}


def _answers(analyst: Analyst, sql: str, seconds: float) -> Iterator[Rows]:
    """From 5 to 100 of them. The slow questions mostly have many cells, and so need fewer runs."""
    end = time.monotonic() + seconds
    for run in range(100):
        if run >= 5 and time.monotonic() > end:
            return
        yield analyst.ask(sql).rows


def each_question(title: str, outcomes: Outcomes) -> Iterator[Figure]:
    for name in outcomes["Louver"]:
        ours, smartnoise, qrlew = (100 * found[name].get("error", math.nan) for found in outcomes.values())
        work = f"{title} {name}: error (Qrlew {'refuses' if math.isnan(qrlew) else f'{qrlew:.3g}'})"
        yield Figure(work, ours, "%", None if math.isnan(smartnoise) else ("SmartNoise", smartnoise))


def overall(title: str, names: Sequence[str], outcomes: Outcomes, targets: bool) -> Iterator[Figure]:
    taken = {engine: sum(found[name]["verbatim"] for name in names) for engine, found in outcomes.items()}
    work = f"{title}: taken verbatim (SmartNoise {taken['SmartNoise']}, Qrlew {taken['Qrlew']})"
    yield Figure(work, taken["Louver"], f"of {len(names)}", at_least=len(names))
    for peer in ("SmartNoise", "Qrlew"):
        # A peer is not charged for what it refuses or gets wholly wrong; Louver is.
        theirs = {name: found for name in names if (found := outcomes[peer][name].get("error", 1)) < 0.5}
        # A median of whole numbers may be exactly right. It counts as a hundredth of the peer's error.
        gains = [
            found / max(outcomes["Louver"][name].get("error", 1), found / 100)
            for name, found in theirs.items()
        ]
        if gains:
            work = f"{title}: error lower than {peer}'s, over {len(gains)}"
            yield Figure(
                work, geometric_mean(gains), "times", at_least=2 if targets and peer == "SmartNoise" else None
            )
