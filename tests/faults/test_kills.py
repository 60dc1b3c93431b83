"""The short form of the benchmark `faults`. Its load is too brief here to show a slow leak of memory."""

from benchmarks.faults.kills import killed
from benchmarks.faults.load import loaded


def test_nothing_is_lost_when_gateways_are_killed(tmp_path, postgres):
    assert [str(figure) for figure in killed(tmp_path / "kills", postgres, 2) if not figure.met] == []


def test_mixed_load_is_answered_and_leaves_nothing_open(tmp_path, postgres):
    _, wrong, _, files, _ = loaded(tmp_path / "load", postgres, 3, pause=0.02)
    assert wrong.value == 0
    assert files.value < files.peer[1] + 40
