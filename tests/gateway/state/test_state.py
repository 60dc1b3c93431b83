import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from subprocess import PIPE, Popen
from unittest.mock import Mock

import pytest

from louver.errors import Fault, LouverError, Refusal
from louver.state import State, keys
from louver.state.ledger import Spending

MASTER = "a master key that only tests use"


def edit(path, sql):
    with closing(sqlite3.connect(path / "state.db")) as database, database:
        database.execute(sql)


def test_missing_state_is_an_error_and_is_not_made(tmp_path):
    with pytest.raises(Fault, match="there is no state in") as error:
        State.open(tmp_path / "state")
    assert "louver state create" in error.value.hint
    assert not (tmp_path / "state").exists()


def test_state_is_made_once(state):
    key = state.keys.data_key("token email")
    with pytest.raises(Refusal, match="already"):
        State.create(state.place)
    with State.open(state.place) as again:
        assert again.keys.data_key("token email") == key


@pytest.mark.sqlite
def test_a_lost_database_is_not_replaced(state):
    state.close()
    (state.path / "state.db").unlink()
    with pytest.raises(Fault, match="there is no state"):
        State.open(state.place)
    with pytest.raises(Refusal, match="not empty"):
        State.create(state.place)


def test_of_several_creators_one_wins(tmp_path):
    def create(_):
        try:
            with State.create(tmp_path / "state") as state:
                return state.keys.data_key("audit")
        except LouverError:
            return None

    with ThreadPoolExecutor(4) as pool:
        [key] = filter(None, pool.map(create, range(4)))
    with State.open(tmp_path / "state") as state:
        assert state.keys.data_key("audit") == key


@pytest.mark.parametrize("content", [b"", b"not a database at all, just some text"])
@pytest.mark.sqlite
def test_a_damaged_database_is_named(state, content):
    state.close()
    (state.path / "state.db").write_bytes(content)
    with pytest.raises(Fault, match=r"state\.db is damaged"):
        State.open(state.place)


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "state").touch()
    with pytest.raises(Fault, match=r"cannot use .*state for state"):
        State.create(tmp_path / "state")


def test_any_folder_name_works(tmp_path):
    with State.create(tmp_path / "mein Büro?x=1#%20") as state:
        state.check()
    assert (state.path / "state.db").stat().st_size


def test_a_newer_format_is_not_read(state):
    state.database.run("UPDATE state SET format = 99")
    with pytest.raises(Fault, match="has format 99"):
        State.open(state.place)


@pytest.mark.sqlite
def test_removed_state_fails_its_check(state):
    state.check()
    shutil.rmtree(state.path)
    with pytest.raises(Fault, match="removed"):
        state.check()


@pytest.mark.sqlite
def test_only_the_owner_can_open_the_files(state):
    state.check()
    paths = [state.path, *state.path.rglob("*")]
    assert len(paths) > 4
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.sqlite
def test_processes_agree_on_a_new_data_key_and_it_is_stored_wrapped(state):
    with State.open(state.place) as other:
        key = other.keys.data_key("token card")
    assert state.keys.data_key("token card") == key != state.keys.data_key("token email")
    assert len(key) == 32
    assert not any(key in file.read_bytes() for file in state.path.glob("state.db*"))


def test_wrapped_keys_cannot_be_swapped(state):
    state.keys.data_key("token card")
    state.database.run("UPDATE data_keys SET purpose = 'token email' WHERE purpose = 'token card'")
    with pytest.raises(Fault, match="damaged"):
        State.open(state.place)


def test_the_master_key_comes_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("LOUVER_MASTER_KEY", MASTER)
    State.create(tmp_path).close()
    assert not (tmp_path / "master.key").exists()
    monkeypatch.setenv("LOUVER_MASTER_KEY", MASTER + "\n")
    State.open(tmp_path).close()
    monkeypatch.setenv("LOUVER_MASTER_KEY", MASTER + "!")
    with pytest.raises(Fault, match="LOUVER_MASTER_KEY is not the one"):
        State.open(tmp_path)
    monkeypatch.delenv("LOUVER_MASTER_KEY")
    with pytest.raises(Fault, match="master key is missing"):
        State.open(tmp_path)


@pytest.mark.parametrize(
    ("master", "stretched"),
    [
        (None, False),
        ("louver-key-1.h+Xk/3VnqL0aUQx0m7yT2cW9sR4eB6jD1fG8oZ5uKpE=", False),
        ("h-Xk_3VnqL0aUQx0m7yT2cW9sR4eB6jD1fG8oZ5uKpE", True),
        ("louver-key-1.my own words", True),
    ],
)
def test_only_a_master_key_that_is_marked_as_random_is_not_stretched(
    tmp_path, monkeypatch, master, stretched
):
    if master:
        monkeypatch.setenv("LOUVER_MASTER_KEY", master)
    State.create(tmp_path).close()
    monkeypatch.setattr(keys, "Scrypt", scrypt := Mock(wraps=keys.Scrypt))
    State.open(tmp_path).close()
    assert scrypt.called == stretched


def test_keys_that_were_stored_under_a_random_master_key_still_open(tmp_path, monkeypatch):
    """The sample is never to be regenerated."""
    monkeypatch.setenv("LOUVER_MASTER_KEY", "louver-key-1.h-Xk_3VnqL0aUQx0m7yT2cW9sR4eB6jD1fG8oZ5uKpE")
    State.create(tmp_path).close()
    edit(tmp_path, "DELETE FROM data_keys")
    edit(tmp_path, "UPDATE state SET salt = x'000102030405060708090a0b0c0d0e0f'")
    wrapped = (
        "010b6c0e5dd01bff7e5d2e3fc18f594c5ed4329da9170db58cbe2e6100922c"
        "12ee56a9480a4744a76b740f85f5c9079e8b5ded932f08ac8aa38bc642e5"
    )
    edit(tmp_path, f"INSERT INTO data_keys VALUES ('sample', 1, x'{wrapped}', 0)")
    with State.open(tmp_path) as state:
        assert state.keys.data_key("sample") == bytes(range(32))


@pytest.mark.parametrize("master", ["", "short"])
def test_a_weak_master_key_makes_no_state(tmp_path, monkeypatch, master):
    monkeypatch.setenv("LOUVER_MASTER_KEY", master)
    with pytest.raises(Fault, match="shorter than 16"):
        State.create(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_master_key_that_others_can_read_is_refused(state):
    (state.path / "master.key").chmod(0o644)
    with pytest.raises(Fault, match="other accounts") as error:
        State.open(state.place)
    assert "chmod 600" in error.value.hint


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """The sample was written by the first release, and is never to be regenerated."""
    monkeypatch.setenv("LOUVER_MASTER_KEY", MASTER)
    sample = Path(__file__).parent / "format_1"
    shutil.copytree(sample / "audit", tmp_path / "audit")
    with closing(sqlite3.connect(tmp_path / "state.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.executescript((sample / "state.sql").read_text())
    return tmp_path


def layout(path):
    with closing(sqlite3.connect(path / "state.db")) as database:
        tables = database.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
        return database.execute("SELECT format FROM state").fetchall(), tables


def test_processes_that_open_old_state_at_once_leave_it_as_new_state_is(format_1):
    code = "import pathlib, sys, louver.state as s; print(); input(); s.State.open(pathlib.Path(sys.argv[1]))"
    command = [sys.executable, "-uc", code, format_1]
    with ExitStack() as stack:
        children = [stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE, bufsize=0)) for _ in range(3)]
        for child in children:
            child.stdout.readline()
        for child in children:
            child.stdin.write(b"\n")
    assert [child.returncode for child in children] == [0, 0, 0]
    State.create(format_1 / "new").close()
    assert layout(format_1) == layout(format_1 / "new")


def test_a_migration_that_fails_or_lacks_the_master_key_changes_nothing(format_1, monkeypatch):
    edit(format_1, "CREATE TABLE alerts (in_the_way TEXT)")
    before = layout(format_1)
    with pytest.raises(Fault, match="alerts already exists"):
        State.open(format_1)
    assert layout(format_1) == before
    edit(format_1, "DROP TABLE alerts")
    monkeypatch.setenv("LOUVER_MASTER_KEY", MASTER + "!")
    with pytest.raises(Fault, match="is not the one"):
        State.open(format_1)
    assert layout(format_1)[0] == [(1,)]


def test_state_of_format_1_still_opens(format_1):
    with State.open(format_1) as state:
        assert (
            state.keys.data_key("sample").hex()
            == "96b03cd4b2edcfd24e2815936c70ecf18191fdc9ffc3e4a0c7d63cfea1193dac"
        )
        key = "lvr1_6ab4fcf467cb_f5e97e796f3db98474faa77fe956a282afdc11969797c440"
        assert state.api_keys.find(key).user == "ana"
        assert [found for _, found in state.api_keys.verifiers("ana")] == [
            state.api_keys.verifier("ana", key)
        ]
        assert state.vault.find("email", ["zoë@example.org"]) == {"zoë@example.org": "t-1"}
        assert state.vault.reveal("email", ["t-1", "t-2"]) == {"t-1": "zoë@example.org"}
        [(heading, spending)] = state.ledger.totals().items()
        assert (heading.account.user, heading.account.budget) == ("ana", "research")
        assert spending == Spending(Fraction(1, 300), Fraction(1, 10**8), Fraction(0))
        assert state.replays.claim(b"question", Fraction(1), 0, pytest.fail) == b"answer"
        verdict = state.history.verify()
        assert (verdict.records, verdict.damage) == (2, [])
        assert [record.event["user"] for record in state.history.records()] == ["ana", "zoë"]
