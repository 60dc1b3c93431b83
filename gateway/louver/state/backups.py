"""A backup is a tar file of the state's tables, as a SQLite database, and of this machine's audit files.

It is of one moment, also while gateways run, and fits either kind of place. It never holds the master
key. Restored state gives no statistics until someone accepts that its ledger may lack later charges.
"""

import hashlib
import os
import re
import shutil
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Final

from msgspec import DecodeError, Struct, json

from louver.errors import BAD_VALUE, Refusal
from louver.files.saving import sync_folder
from louver.state import State
from louver.state.database import Database
from louver.state.keys import Keys
from louver.state.ledger import hold_budgets
from louver.state.master import MASTER_FILE, read_master
from louver.state.places import AUDIT, DATABASE, Place, drafting, folder_of, reporting
from louver.state.schema import FORMAT, make_tables, migrate
from louver.state.sqlite import SqliteDatabase

_FORMAT: Final = 1
_CONTENTS: Final = "contents.json"
_MEMBER: Final = re.compile(rf"{DATABASE}|{_CONTENTS}|{AUDIT}/\w[\w.-]*", re.ASCII)


class _Contents(Struct):
    """`made` is in seconds since 1970, and `files` has each file's SHA-256."""

    format: int
    made: int
    files: dict[str, str]


def back_up(state: State, file: Path) -> None:
    if file.exists():
        raise Refusal(BAD_VALUE, f"{file} exists already")
    with reporting(file), tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        folder, made = Path(scratch), int(time.time())
        with (
            closing(SqliteDatabase.create(folder / DATABASE)) as copy,
            copy.writing(),
            state.database.reading(),
        ):
            _copy(state.database, copy)
            chains = {name for (name,) in state.database.run("SELECT name FROM audit_chains")}
        # After the tables, so that each file is at least as long as they say.
        (folder / AUDIT).mkdir()
        for path in (state.path / AUDIT).iterdir():
            if path.name in chains:
                shutil.copy(path, folder / AUDIT)
        (folder / _CONTENTS).write_bytes(json.encode(_Contents(_FORMAT, made, files := _digests(folder))))
        (draft := folder / "backup").touch(0o600)
        with draft.open("wb") as out:
            with tarfile.open(fileobj=out, mode="w") as archive:
                for name in _CONTENTS, *files:
                    archive.add(folder / name, name)
            out.flush()
            os.fsync(out.fileno())
        draft.rename(file)
        sync_folder(file.parent)


def restore(file: Path, place: Place, master_file: Path | None) -> None:
    """`master_file` is copied into the state's folder. Without it, the environment has the key."""
    with reporting(folder_of(place)), drafting(place) as (folder, database):
        if master_file:
            (folder / MASTER_FILE).touch(0o600)
            shutil.copyfile(master_file, folder / MASTER_FILE)
        master = read_master(folder)
        with _unpacked(file, folder) as (unpacked, made):
            with closing(SqliteDatabase(unpacked / DATABASE)) as source:
                [(format, salt)] = source.run("SELECT format, salt FROM state")
                if format > FORMAT:
                    raise _too_new(file)
                Keys(source, master, salt)
                migrate(source)
                _copy(source, database)
            hold_budgets(database, made)
            # The gateways that wrote these are not the ones that will run now.
            database.run("DELETE FROM slots")
            (unpacked / AUDIT).rename(folder / AUDIT)


@contextmanager
def _unpacked(file: Path, within: Path) -> Iterator[tuple[Path, int]]:
    """A folder with the backup's files, each of them checked, and when it was made."""
    with tempfile.TemporaryDirectory(dir=within) as scratch:
        folder = Path(scratch)
        (folder / AUDIT).mkdir(0o700)
        try:
            with tarfile.open(file) as archive:
                for member in archive:
                    if (
                        member.isfile()
                        and _MEMBER.fullmatch(member.name)
                        and (saved := archive.extractfile(member))
                    ):
                        (folder / member.name).touch(0o600)
                        with (folder / member.name).open("wb") as out:
                            shutil.copyfileobj(saved, out)
                            out.flush()
                            os.fsync(out.fileno())
            contents = json.decode((folder / _CONTENTS).read_bytes(), type=_Contents)
        except (tarfile.TarError, EOFError, FileNotFoundError, DecodeError):
            raise Refusal(BAD_VALUE, f"{file} is not a whole backup made by louver state backup") from None
        if contents.format != _FORMAT:
            raise _too_new(file)
        if changed := contents.files.items() ^ _digests(folder).items():
            raise Refusal(BAD_VALUE, f"{file} is damaged: {min(changed)[0]} is not as it was saved")
        yield folder, contents.made


def _copy(source: Database, target: Database) -> None:
    make_tables(target, 0, b"")
    target.run("DELETE FROM state")
    for table in target.tables():
        rows = source.stream(f"SELECT * FROM {table}")
        while some := list(islice(rows, 5000)):
            target.run_each(f"INSERT INTO {table} VALUES ({', '.join('?' * len(some[0]))})", some)


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for path in (*folder.glob(DATABASE), *sorted((folder / AUDIT).iterdir())):
        with path.open("rb") as file:
            digests[path.relative_to(folder).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _too_new(file: Path) -> Refusal:
    return Refusal(BAD_VALUE, f"{file} was made by a later version of Louver", "Upgrade Louver.")
