import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import tokens
from benchmarks.figures import Figure
from benchmarks.interfaces.cells import Cause, Cell, markdown, timed
from testbed import Unavailable


def missing(quick):
    raise Unavailable("install the peer")


@pytest.mark.parametrize(
    ("run", "status", "shown"),
    [
        (lambda quick: [Figure("scan", 30, "rows/s", ("peer", 10), at_least=3)], 0, "peer 10: 3x"),
        (
            lambda quick: [Figure("scan", 29, "rows/s", ("peer", 10), at_least=3), Figure("a", 1)],
            1,
            "SHORT scan",
        ),
        (lambda quick: [Figure("plan", 2.5, "ms", at_most=2)], 1, "2.5 ms; target at most 2"),
        (lambda quick: [Figure("plan", float("nan"), "ms", at_most=2)], 1, "SHORT"),
        (missing, 1, "cannot run: install the peer"),
    ],
)
def test_the_command_fails_unless_every_target_is_met(monkeypatch, capsys, run, status, shown):
    monkeypatch.setattr(tokens, "run", run)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "tokens", "--quick"])
    assert command.main() == status
    assert shown in "".join(capsys.readouterr())


def timed_cell(ours_ms, theirs_ms, causes=(), amounts=(3, 3)):
    """Each side moves a made-up clock on by the next of its times, and then by the last again."""
    now = [0.0]

    def side(times, amount):
        def work(turn):
            now[0] += times[min(turn, len(times) - 1)] / 1000
            return amount

        return work

    cell = Cell("Rows", "hash", "wire", "small", side(ours_ms, amounts[0]), side(theirs_ms, amounts[1]))
    return timed(cell, causes, seconds=0.1, clock=lambda: now[0])


START = Cause("a", "hash; wire", "It starts", added=(30, 900))
SCAN = Cause("b", "small$", "It scans", times=5)


@pytest.mark.parametrize(
    ("ours", "causes", "shown"),
    [
        ([19], [], "1.9"),
        ([19], [START], "1.9"),
        ([22], [], "**2.2**"),
        ([22], [START._replace(cells="hash; MCP")], "**2.2**"),
        ([22], [START._replace(added=(0, 900))], "**2.2**"),
        ([49], [START], "4.9a"),
        ([52], [START], "**5.2a**"),
        ([79], [START, SCAN], "7.9ab"),
        ([82], [START, SCAN], "**8.2ab**"),
        ([45, 15], [START], "1.5"),
        ([30, 30, 30, 30, 15], [], "1.5"),
        ([900, 15], [], "1.5"),
    ],
)
def test_a_cell_takes_twice_its_baseline_or_what_its_causes_allow(ours, causes, shown):
    result = timed_cell(ours, [10], causes)
    assert str(result) == shown
    assert result.figure.met == ("*" not in shown)


@pytest.mark.parametrize(
    ("amounts", "said"), [((2, 3), "Louver gave 2, and the baseline 3"), ((0, 0), "neither side")]
)
def test_a_cell_whose_sides_differ_or_give_nothing_is_an_error(amounts, said):
    with pytest.raises(AssertionError, match=said):
        timed_cell([1], [1], amounts=amounts)


def test_the_tables_join_sizes_and_list_only_the_causes_that_were_needed():
    small = timed_cell([40], [10], [START])
    large = timed_cell([10], [10], [SCAN])
    assert list(markdown([small, large])) == [
        "| Rows | wire |\n|---|---|\n| hash | 4.0a; 1.0 |",
        "|  | Cause | Ceiling |\n|---|---|---|\n| a | It starts | +30; +900 ms |",
    ]
