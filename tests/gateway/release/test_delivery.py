import csv
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyrage
import pytest

from testbed.gateway import environment

ANONYMIZE = "anonymize patients --quasi age --out"


def test_nothing_is_overwritten_unasked(home):
    (home.clinic().out / "a.csv").write_text("mine")
    assert "--overwrite" in home.refusal(ANONYMIZE, "a.csv")
    assert "not empty" in home.refusal("copy --out .")
    assert "is no folder" in home.refusal("copy --out a.csv --overwrite")
    home.release(ANONYMIZE, "a.csv", "--overwrite")
    (home.out / "a.csv").unlink()
    home.release(ANONYMIZE, "a.csv")
    (home.out / "b.report.html").write_text("mine")
    assert "b.report.html already exists" in home.refusal(ANONYMIZE, "b.csv")
    home.release(ANONYMIZE, "a.parquet")
    assert {"a.report.html", "a.parquet.report.html"} < set(home.files())
    assert "already exists" in home.refusal(ANONYMIZE, "c.csv", "--report", "a.report.html")
    assert "--overwrite" in home.refusal("risk patients --quasi age --report a.report.html")
    home.release("risk patients --quasi age --report a.report.html --overwrite")
    assert "belongs to a source" in home.refusal(ANONYMIZE, home.url, "--overwrite")
    assert "cannot write" in home.refusal(ANONYMIZE, "a.csv/b.csv")


def test_a_report_replaces_only_a_report(home):
    (home.clinic().out / "a.csv").write_text("age,pay\n30,1\n")
    for line in "risk patients --quasi age", "risk a.csv --quasi age", f"{ANONYMIZE} b.csv":
        for precious in home.url, "../louver.yaml", "a.csv":
            before = Path(precious).read_bytes()
            assert "is no report" in home.refusal(line, "--overwrite", "--report", precious)
            assert Path(precious).read_bytes() == before


def test_a_write_that_fails_on_the_encoding_thread_fails_the_release(home, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", full)
    assert "No space left" in home.clinic().refusal("copy --out c")


def test_rows_keep_their_order_across_parquet_row_groups(home, monkeypatch):
    monkeypatch.setattr("louver.release.writing._GROUP_ROWS", 10)
    monkeypatch.setattr("louver.release.anonymizing.BATCH_ROWS", 7)
    monkeypatch.setattr("louver.release.anonymizing.shuffled", np.arange)
    home.clinic().release(ANONYMIZE, "a.csv")
    home.release(ANONYMIZE, "a.parquet")
    parquet = pq.ParquetFile(home.out / "a.parquet")
    assert parquet.num_row_groups > 10
    with (home.out / "a.csv").open() as file:
        assert parquet.read()["illness"].to_pylist() == [row["illness"] for row in csv.DictReader(file)]


def test_overwriting_a_folder_replaces_only_an_earlier_copy(home):
    home.clinic().release("copy --format csv --out deep/c")
    home.release("copy --overwrite --out deep/c")
    assert {Path(name).suffix for name in home.files()} == {"", ".parquet", ".html"}
    (home.out / "deep/c/report.html").unlink()
    assert "no earlier copy" in home.refusal("copy --overwrite --out deep/c")


def test_a_failure_while_files_are_put_in_place_is_undone(home, monkeypatch):
    home.clinic().release("copy --format csv --out c")
    rename = Path.rename

    def failing(path, target):
        if Path(target).name == "visits.parquet":
            raise OSError(28, "No space left on device")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert "No space left" in home.refusal("copy --overwrite --out c")
    assert "No space left" in home.refusal("copy --out new/c")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_partial_file(home, how):
    script = f"""
import os, louver.cli.progress as progress, louver.cli.release as cli, louver.release.profiles as profiles
progress._QUIET_SECONDS = 0
profiles.Profile.close = lambda self: os.kill(os.getpid(), {int(how)})
cli.command(["copy", "--policy", "../louver.yaml", "--out", "c"])
"""
    env = environment({"TMPDIR": str(home.clinic().folder)})
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode and "copying doses: " in done.stderr and "Traceback" not in done.stderr
    assert home.files() == {}


def test_every_file_is_encrypted_to_each_recipient(home):
    one, other = pyrage.x25519.Identity.generate(), pyrage.x25519.Identity.generate()
    (home.clinic().folder / "keys.txt").write_text(f"# theirs\r\n{other.to_public()}\r\n")
    home.release("copy --format csv --out plain")
    home.release(f"copy --format csv --out c --encrypt-to {one.to_public()} --encrypt-to ../keys.txt")
    home.release(ANONYMIZE, "a.csv.age", "--encrypt-to", one.to_public())
    files = {name: data for name, data in home.files().items() if data and not name.startswith("plain")}
    assert len(files) == 7
    assert all(
        name.endswith(".age") and data.startswith(b"age-encryption.org/v1") for name, data in files.items()
    )
    for identity in (one, other):
        assert (
            pyrage.decrypt(files["c/visits.csv.age"], [identity])
            == (home.out / "plain/visits.csv").read_bytes()
        )
    with pytest.raises(pyrage.DecryptError):
        pyrage.decrypt(files["a.csv.age"], [other])
    said = home.refusal(ANONYMIZE, "b.csv", "--encrypt-to", one)
    assert "a secret key" in said and str(one) not in said
    assert "no public key" in home.refusal(ANONYMIZE, "b.csv", "--encrypt-to", "age1nonsense")
    assert "folder of files" in home.refusal(f"copy --out c.sqlite --encrypt-to {one.to_public()}")
    assert "decrypt it first" in home.refusal("risk a.csv.age --quasi age")


def test_the_local_folder_of_a_shared_state_is_never_overwritten(home, postgres, monkeypatch):
    monkeypatch.setenv("LOUVER_STATE", postgres.database())
    monkeypatch.setenv("LOUVER_MASTER_KEY", "louver-key-1." + "A" * 43 + "=")
    shutil.rmtree(home.folder / ".louver")
    assert home.clinic().louver("state", "create").exit_code == 0
    (kept := home.folder / ".louver" / "kept.csv").write_text("mine")
    assert "belongs to" in home.refusal(ANONYMIZE, kept, "--overwrite")
    assert kept.read_text() == "mine"
