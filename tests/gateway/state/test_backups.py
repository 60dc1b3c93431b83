import os
import shutil
import tarfile
import time
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest

from louver.errors import Fault, Refusal
from louver.state import State
from louver.state.backups import back_up, restore
from louver.state.ledger import Account, Spending
from louver.state.places import Shared
from testbed.gateway import louver


def charge(state):
    spending = Spending(Fraction(1, 3), Fraction(0), Fraction(0))
    state.ledger.charge(Account("ana", "b", "s", "person", ()), spending, datetime.now(UTC), lambda _: None)


def everything(state):
    tables = set(state.database.tables()) - {"state", "audit_chains"}
    return {table: sorted(state.database.run(f"SELECT * FROM {table}"), key=repr) for table in tables}


@pytest.fixture
def backup(state, tmp_path):
    charge(state)
    state.api_keys.issue("ana")
    state.vault.tokens("email", [f"{n}@example.org" for n in range(6000)], lambda values: values)
    state.audit.write({"user": "ana"})
    back_up(state, tmp_path / "backup.tar")
    return tmp_path / "backup.tar"


@pytest.mark.parametrize("into", ["sqlite", "postgres"])
def test_a_backup_restores_whole_and_spends_nothing_until_resumed(state, backup, into, postgres, tmp_path):
    target = tmp_path / "new" if into == "sqlite" else Shared(postgres.database(), tmp_path / "new")
    saved = everything(state)
    charge(state)
    restore(backup, target, state.path / "master.key")
    with State.open(target) as restored:
        assert everything(restored) == saved
        assert restored.vault.reveal("email", ["7@example.org"]) == {"7@example.org": "7@example.org"}
        assert (restored.history.verify().records, restored.history.verify().damage) == (1, [])
        with pytest.raises(Refusal, match="restored from a backup of 20"):
            charge(restored)
        restored.ledger.resume()
        charge(restored)
        assert [spent.rho for spent in restored.ledger.totals().values()] == [Fraction(2, 3)]


def test_paths_may_be_relative(state, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    back_up(state, Path("monday.tar"))
    restore(Path("monday.tar"), Path("new"), Path(os.path.relpath(state.path / "master.key")))
    with State.open(Path("new")) as restored:
        assert restored.keys.data_key("audit") == state.keys.data_key("audit")


def test_a_backup_holds_no_master_key_and_overwrites_nothing(state, backup):
    assert (state.path / "master.key").read_bytes().strip() not in backup.read_bytes()
    assert backup.stat().st_mode & 0o077 == 0
    with pytest.raises(Refusal, match="exists already"):
        back_up(state, backup)
    with pytest.raises(Refusal, match=r"there is state in .* already"):
        restore(backup, state.place, state.path / "master.key")


@pytest.mark.sqlite
def test_a_damaged_backup_or_a_wrong_key_restores_nothing(state, backup, tmp_path):
    whole, key = backup.read_bytes(), state.path / "master.key"
    with tarfile.open(backup) as archive:
        middle = archive.getmember("state.db").offset_data + 50_000
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content, message in (
        (b"", "not a whole"),
        (whole[:middle], "not a whole"),
        (flipped, "state.db is not as"),
    ):
        backup.write_bytes(content)
        with pytest.raises(Refusal, match=message):
            restore(backup, tmp_path / "new", key)
    backup.write_bytes(whole)
    (tmp_path / "wrong").write_text("another key, long enough")
    with pytest.raises(Fault, match="not the one"):
        restore(backup, tmp_path / "new", tmp_path / "wrong")
    assert list((tmp_path / "new").iterdir()) == []


def test_a_database_that_is_copied_back_by_hand_is_noticed(tmp_path):
    State.create(place := tmp_path / "state").close()
    shutil.copy(place / "state.db", tmp_path)
    with State.open(place) as state:
        charge(state)
        state.audit.write({"spent": 1})
    shutil.copy(tmp_path / "state.db", place)
    with State.open(place) as state, pytest.raises(Refusal, match="put back to an earlier time"):
        charge(state)
    assert louver("state", "resume", "--reason", "a test", "--state", place).returncode == 0
    with State.open(place) as state:
        charge(state)
        assert [record.event.get("reason") for record in state.history.records()] == [None, "a test"]


def test_a_database_that_goes_back_under_a_running_gateway_is_noticed(state):
    charge(state)
    state.ledger.totals()
    state.audit.begin()
    state.database.run("DELETE FROM charges")
    state.database.run("DELETE FROM audit_chains")
    with pytest.raises(Refusal, match="has lost charges"):
        charge(state)
    state.audit.write({"user": "ana"})
    deadline = time.monotonic() + 20
    while not state.ledger.held():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_commands_move_state_from_a_folder_into_postgres(tmp_path, postgres):
    old, url = tmp_path / "old", postgres.database()
    assert louver("state", "create", "--state", old).returncode == 0
    assert louver("state", "backup", tmp_path / "b.tar", "--state", old).returncode == 0
    env = {"LOUVER_STATE": url, "LOUVER_MASTER_KEY": (old / "master.key").read_text()}
    assert "there is no state" in louver("audit", "verify", cwd=tmp_path, env=env).stderr
    done = louver("state", "restore", "b.tar", cwd=tmp_path, env=env)
    assert "louver state resume" in done.stderr
    assert postgres.password not in done.stdout + done.stderr
    assert "intact: 1 record" in louver("audit", "verify", cwd=tmp_path, env=env).stdout


def test_a_backup_of_format_1_still_restores(tmp_path, monkeypatch):
    monkeypatch.setenv("LOUVER_MASTER_KEY", "the key of the sample backup")
    restore(Path(__file__).with_name("backup_1.tar.gz"), tmp_path / "state", None)
    with State.open(tmp_path / "state") as state:
        assert state.vault.reveal("email", ["token"]) == {"token": "zoë@example.org"}
        assert [spent.rho for spent in state.ledger.totals().values()] == [Fraction(1, 3)]
        assert (state.history.verify().records, state.history.verify().damage) == (1, [])
        assert state.database.run("SELECT detector FROM alerts") == [("sweep",)]
