import sys

import pytest

from benchmarks import __main__ as command
from benchmarks import tokens
from benchmarks.figures import Figure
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
