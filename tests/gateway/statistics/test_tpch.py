"""Each of the 22 TPC-H queries is answered or refused as docs/statistics.md says."""

import re
from pathlib import Path

import pytest

from louver.errors import Refusal
from testbed import tpch
from testbed.analyst import Analyst

PAGE = Path(__file__).parents[3] / "docs" / "statistics.md"
OUTCOMES = {
    int(number): outcome
    for numbers, outcome in re.findall(
        r"(?m)^\| ([\d, ]+) \| (.*?) \|", PAGE.read_text().split("## TPC-H")[1]
    )
    for number in numbers.split(",")
}


@pytest.fixture(scope="module")
def analyst():
    with Analyst({"tpch": tpch.source(tpch.in_duckdb(0.01))}) as analyst:
        yield analyst


@pytest.mark.parametrize("number", tpch.QUERIES)
def test_the_page_is_right(analyst, number):
    outcome = OUTCOMES[number]
    if outcome.startswith("Refused: "):
        with pytest.raises(Refusal, match=outcome.removeprefix("Refused: ")):
            analyst.ask(tpch.QUERIES[number])
    else:
        assert analyst.ask(tpch.QUERIES[number]).spent == {"Private": 1, "Exact and free": 0}[outcome]
