import errno
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from louver.errors import Fault
from louver.state import State
from louver.state.history import Verdict


def write(state, count):
    """The file of a finished chain."""
    before = set((state.path / "audit").iterdir())
    with State.open(state.place) as own:
        for number in range(count):
            own.audit.write({"user": "ana", "rows": number})
    [file] = set((state.path / "audit").iterdir()) - before
    return file


def damage(state):
    return [(found.path.name, found.line, found.what) for found in state.history.verify().damage]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_lines_are_json_and_text_stays_text(state):
    text = 'a\n{"mac":"0"}\u2028\0'
    state.audit.write({"sql": text})
    [file] = (state.path / "audit").iterdir()
    [line] = file.read_bytes().splitlines()
    assert json.loads(line)["event"] == {"sql": text}
    assert damage(state) == []


def test_threads_and_processes_write_at_once_and_read_back_in_order(state):
    with State.open(state.place) as other, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: (state, other)[number % 2].audit.write({"i": number}), range(400)))
    verdict = state.history.verify()
    assert (verdict.chains, verdict.records, verdict.damage) == (2, 400, [])
    records = list(state.history.records())
    assert sorted(record.event["i"] for record in records) == list(range(400))
    assert [record.at for record in records] == sorted(record.at for record in records)


def changed(line):
    return line.replace(b"ana", b"ben")


TAMPERING = {
    "edited": (lambda s: [*s[:2], changed(s[2]), *s[3:]], [(3, "the line was changed")]),
    "two edited": (
        lambda s: [changed(s[0]), *s[1:4], changed(s[4])],
        [(1, "the line was changed"), (5, "the line was changed")],
    ),
    "garbled": (lambda s: [s[0], b"\xff\0\n", *s[2:]], [(2, "the line was changed")]),
    "hash edited": (
        lambda s: [s[0], s[1][:-35] + b"0" * 32 + b'"}\n', *s[2:]],
        [(2, "the line was changed")],
    ),
    "number edited": (
        lambda s: [s[0], s[1].replace(b'"n":2', b'"n":9'), *s[2:]],
        [(2, "the log lacks records 2 to 8 before this line")],
    ),
    "removed": (lambda s: [s[0], *s[2:]], [(2, "the log lacks record 2 before this line")]),
    "first removed": (lambda s: s[2:], [(1, "the log lacks records 1 to 2 before this line")]),
    "repeated": (lambda s: [*s[:2], *s[1:]], [(3, "record 2 is repeated or out of order")]),
    "last removed": (lambda s: s[:4], [(5, "the log was cut off: it lacks record 5")]),
    "emptied": (lambda s: [], [(1, "the log was cut off: it lacks records 1 to 5")]),
    "cut in a line": (lambda s: [*s[:4], s[4][:30]], [(5, "the line was cut off")]),
    "added": (lambda s: [*s, s[4].replace(b'"n":5', b'"n":6')], [(6, "the line was changed")]),
}


@pytest.mark.parametrize(("tamper", "expected"), TAMPERING.values(), ids=TAMPERING)
def test_tampering_is_placed(state, tamper, expected):
    file = write(state, 5)
    file.write_bytes(b"".join(tamper(file.read_bytes().splitlines(keepends=True))))
    assert damage(state) == [(file.name, *found) for found in expected]


def test_every_flipped_bit_shows(state):
    file = write(state, 2)
    whole = file.read_bytes()
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        assert damage(state), place


def test_a_removed_or_foreign_file_is_named(state):
    file = write(state, 3)
    file.rename(file.with_name("other.jsonl"))
    assert damage(state) == [
        (file.name, None, "the file was removed; it had 3 records"),
        ("other.jsonl", None, "the state has no record of this file"),
    ]


def test_one_chain_cannot_stand_in_for_another(state):
    first, second = write(state, 3), write(state, 3)
    shutil.copy(first, second)
    assert damage(state) == [(second.name, 1, "the line was changed")]


def test_the_state_cannot_be_made_to_agree_without_the_key(state):
    first, second = write(state, 3), write(state, 3)
    lines = second.read_bytes().splitlines(keepends=True)
    second.write_bytes(lines[0])
    state.database.run(
        f"UPDATE audit_chains SET records = 1, mac = '{json.loads(lines[0])['mac']}' WHERE number = 2"
    )
    first.unlink()
    state.database.run("DELETE FROM audit_chains WHERE number = 1")
    assert damage(state) == [
        (second.name, None, "the chain before this one was removed from the state"),
        (second.name, None, "the state's record of this chain was changed"),
    ]


@pytest.mark.sqlite
def test_a_crash_is_no_damage(state):
    program = (
        "import os, sys, pathlib; from louver.state import State\n"
        "state = State.open(pathlib.Path(sys.argv[1]))\n"
        "for number in range(3): state.audit.write({'user': 'ana'})\n"
        "os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", program, state.path], check=True)
    [file] = (state.path / "audit").iterdir()
    whole = file.read_bytes()
    assert state.history.verify().records == 3
    for torn in (b"", b'{"v":1,"n":4,"at', bytes(100) + b'"}\n'):
        file.write_bytes(whole + torn)
        assert damage(state) == []
    file.write_bytes(whole.replace(b"ana", b"ben", 1))
    assert damage(state) == [(file.name, 1, "the line was changed")]


def test_a_running_chain_has_its_head_recorded_and_moves_on_if_its_file_goes(state):
    state.audit.write({"i": 0})
    wait_until(lambda: state.database.run("SELECT records FROM audit_chains") == [(1,)])
    [file] = (state.path / "audit").iterdir()
    file.unlink()
    wait_until(lambda: state.database.run("SELECT closed FROM audit_chains") == [(1,)])
    state.audit.write({"i": 1})
    assert [record.event for record in state.history.records()] == [{"i": 1}]
    assert damage(state) == [(file.name, None, "the file was removed; it had 1 record")]


def test_a_full_disk_refuses_and_leaves_the_chain_whole(state, monkeypatch):
    state.audit.write({"i": 0})
    real, room = os.write, [20]

    def write_until_full(file, data):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(file, data[: room.pop()])

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_until_full)
        with pytest.raises(Fault, match="audit log cannot be written: No space"):
            state.audit.write({"i": 1})
    state.audit.write({"i": 2})
    assert [record.event["i"] for record in state.history.records()] == [0, 2]
    assert damage(state) == []


def test_a_missing_folder_refuses(state):
    (state.path / "audit").rmdir()
    with pytest.raises(Fault, match="audit log cannot be written"):
        state.audit.write({})


def test_a_large_file_is_followed_by_another_and_no_record_is_lost(state, monkeypatch):
    monkeypatch.setattr("louver.state.audit._FILE_BYTES", 1000)
    monkeypatch.setattr("louver.state.audit._SYNC_SECONDS", 0.01)
    with State.open(state.place) as own:
        numbers = itertools.count()
        while len(list((state.path / "audit").iterdir())) < 5:
            own.audit.write({"i": next(numbers)})
            time.sleep(0.001)
    assert [record.event["i"] for record in state.history.records()] == list(range(next(numbers)))
    assert damage(state) == []
    assert state.database.run("SELECT DISTINCT closed FROM audit_chains") == [(1,)]


def test_files_verify_in_an_archive(state, tmp_path):
    moved, _ = write(state, 3), write(state, 2)
    moved = moved.rename(tmp_path / moved.name)
    assert damage(state) == [(moved.name, None, "the file was removed; it had 3 records")]
    assert state.history.verify([tmp_path]) == Verdict(2, 5, [])
    assert state.history.verify(only_present=True) == Verdict(1, 2, [], elsewhere=1)
    moved.write_bytes(moved.read_bytes().replace(b'"rows":1', b'"rows":7'))
    assert [(found.path, found.line) for found in state.history.verify([tmp_path]).damage] == [(moved, 2)]


def test_only_old_and_sound_files_are_pruned(state):
    old, changed = write(state, 3), write(state, 3)
    changed.write_bytes(changed.read_bytes().replace(b'"rows":1', b'"rows":7'))
    state.audit.begin()
    moment = datetime.now(UTC)
    write(state, 1)
    [head] = state.history.ended_before(moment)
    state.history.prune(head)
    assert not old.exists()
    assert (state.history.verify().pruned, damage(state)) == (1, [(changed.name, 2, "the line was changed")])
