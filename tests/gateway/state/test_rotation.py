import itertools
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from louver.errors import Fault, Refusal
from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver.state import State, shares
from louver.state.rotation import hand_to_custodians, rotate
from louver_connectors.types import TEXT
from louver_policies.masks import TOKEN, VAULT

EMAIL, BADGE = KeyedMask(TOKEN, "email", TEXT), KeyedMask(VAULT, "badge", TEXT)
VALUES = [f"person{number}@example.org" for number in range(10_000)]
# Kills itself before the given one of all the steps by which it changes the disk.
KILLED = """
import os, pathlib, signal, sys
from louver.state import State, rotation
from louver.state.sqlite import SqliteDatabase
left = int(sys.argv[2])
def counted(step):
    def run(*arguments):
        global left
        left -= not isinstance(arguments[-1], str) or not arguments[-1].startswith(("SELECT", "PRAGMA", "BEGIN"))
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return step(*arguments)
    return run
state = State.open(pathlib.Path(sys.argv[1]))
os.fsync, os.replace = counted(os.fsync), counted(os.replace)
run = SqliteDatabase.run
SqliteDatabase.run = lambda self, sql, parameters=(): counted(lambda sql: run(self, sql, parameters))(sql)
SqliteDatabase.run_each = lambda self, sql, rows: [self.run(sql, row) for row in rows[:2]] + [run(self, sql, row) for row in rows[2:]]
rotation.rotate(state)
"""


@pytest.fixture(autouse=True)
def no_key_in_the_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if not k.startswith("LOUVER_")})


@pytest.mark.sqlite
def test_tokens_reveal_after_rotations_that_are_killed_at_every_step(state):
    tokens = Keyring(state).function(EMAIL).many(pa.array(VALUES)).to_pylist()
    badge = Keyring(state).function(BADGE).one("B-1001")
    masters, left_behind = set(), 0
    for steps in itertools.count():
        status = subprocess.run(
            [sys.executable, "-c", KILLED, state.path, str(steps)], env=os.environ
        ).returncode
        left_behind += (state.path / "master.next").exists()
        with State.open(state.place) as opened:
            assert Keyring(opened).reverse(EMAIL, tokens[steps]) == VALUES[steps]
        masters.add((state.path / "master.key").read_text())
        if status != -signal.SIGKILL:
            break
    assert (status, len(masters) > 3, left_behind > 5) == (0, True, True)
    with State.open(state.place) as opened:
        keyring = Keyring(opened)
        assert [keyring.reverse(EMAIL, token) for token in tokens] == VALUES
        assert keyring.function(EMAIL).many(pa.array(VALUES)).to_pylist() == tokens
        assert keyring.vaulted_value(BADGE, badge) == "B-1001"
    assert not (state.path / "master.next").exists()


@pytest.mark.sqlite
def test_the_old_master_key_opens_nothing_that_is_left_on_disk(state):
    old = (state.path / "master.key").read_text()
    wrapped = [row[0] for row in state.database.run("SELECT wrapped FROM data_keys")]
    rotate(state)
    files = b"".join(file.read_bytes() for file in state.path.glob("state.db*"))
    assert not any(each in files for each in wrapped)
    os.environ["LOUVER_MASTER_KEY"] = old
    with pytest.raises(Fault, match="is not the one"):
        State.open(state.place)


def test_a_running_process_reads_and_makes_keys_after_rotations_unless_one_was_for_a_leak(state):
    with State.open(state.place) as other:
        rotate(other)
        rotate(other)
        theirs = other.keys.data_key("token:card")
        assert state.keys.data_key("token:card") == theirs
        own = state.keys.data_key("token:email")
        rotate(other, leaked=True)
        rotate(other)
    assert state.keys.data_key("token:email") == own
    with pytest.raises(Fault, match="master key has been replaced"):
        state.keys.data_key("token:name")
    with State.open(state.place) as restarted:
        assert restarted.keys.data_key("token:email") == own


def test_a_key_in_the_environment_is_replaced_only_by_one_that_its_holder_has(tmp_path):
    os.environ["LOUVER_MASTER_KEY"] = "the first master key"
    with State.create(tmp_path) as state:
        with pytest.raises(Refusal, match="must be in LOUVER_NEW_MASTER_KEY"):
            rotate(state)
        os.environ["LOUVER_NEW_MASTER_KEY"] = "the second master key"
        rotate(state)
    os.environ["LOUVER_MASTER_KEY"] = "the second master key"
    State.open(tmp_path).close()
    assert not list(tmp_path.glob("master*"))


def test_a_split_whose_shares_cannot_be_delivered_changes_nothing(state):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(Fault, match="No space"):
        hand_to_custodians(state, 2, 3, full_disk, new=True)
    State.open(state.place).close()


def test_any_enough_shares_give_the_key_and_fewer_do_not():
    made = shares.split(b"a master key of some length", 3, 5)
    assert {shares.combine(some) for n in (3, 4, 5) for some in itertools.permutations(made, n)} == {
        b"a master key of some length"
    }
    for few, told in [
        ([made[0], made[1], made[1]], "takes 3 shares, and 2 different ones were given"),
        ([made[0], made[1][:-12], made[2]], "share 2 is damaged"),
        ([*made[:2], shares.split(b"a master key of some length", 3, 5)[2]], "share 3 is from another split"),
    ]:
        with pytest.raises(Refusal, match=told):
            shares.combine(few)


def _guesses_of_two_custodians():
    """How often the likeliest byte comes out, if two of three draw a line through their shares of zeros."""
    _, points = shares._points(shares.split(bytes(4000), 3, 3)[:2])
    third = shares._inverse(3)
    guesses = Counter(
        shares._times(shares._times(a, 2) ^ b, third) for a, b in zip(points[1], points[2], strict=True)
    )
    return guesses.most_common(1)[0][1]


def test_too_few_shares_say_nothing(monkeypatch):
    assert _guesses_of_two_custodians() < 60
    monkeypatch.setattr(shares.secrets, "token_bytes", lambda count: b"\0" + os.urandom(count - 1))
    assert _guesses_of_two_custodians() > 3900


def test_shares_of_the_first_format_still_combine():
    first, _, third = shares.shares_in(Path(__file__).with_name("shares_1.txt").read_text())
    assert shares.combine([third, first]) == b"the key of the sample shares"
