"""All that Louver remembers: keys, the vault, the ledger, replayed answers and the audit log.

State is made once. Missing state is an error, never a fresh start, which would reset every budget
and change every token.
"""

import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Final, Self

from louver.errors import BAD_VALUE, STATE_FAILED, Fault, Refusal
from louver.state.allowances import Allowances
from louver.state.api_keys import ApiKeys
from louver.state.audit import AuditLog, sync_folder
from louver.state.chain import Signer
from louver.state.database import Database
from louver.state.history import History
from louver.state.keys import Keys, make_master, read_master
from louver.state.ledger import Ledger
from louver.state.replays import Replays
from louver.state.schema import FORMAT, make_tables, migrate
from louver.state.seen_rows import SeenRows
from louver.state.sign_ins import SignIns
from louver.state.standings import Standings
from louver.state.vault import Vault

_DATABASE: Final = "state.db"
_AUDIT: Final = "audit"


class State:
    """Threads may share one; each process opens its own, after any fork."""

    def __init__(self, path: Path, database: Database, keys: Keys) -> None:
        self.path = path
        self.database = database
        self.keys = keys
        self.api_keys = ApiKeys(database, keys)
        self.vault = Vault(database, keys)
        self.ledger = Ledger(database)
        self.replays = Replays(database, keys)
        self.sign_ins = SignIns(database, keys)
        self.allowances = Allowances(database)
        self.seen_rows = SeenRows(database, keys)
        self.standings = Standings(database)
        signer = Signer(keys.data_key("audit"))
        self.audit = AuditLog(path / _AUDIT, database, signer)
        self.history = History(path / _AUDIT, database, signer)

    @classmethod
    def create(cls, path: Path) -> Self:
        """Makes the state in a folder that is absent or empty, and opens it."""
        path = path.absolute()
        with _reporting(path):
            path.mkdir(0o700, parents=True, exist_ok=True)
            if (path / _DATABASE).exists():
                raise Refusal(BAD_VALUE, f"there is state in {path} already")
            # A file system's own lost+found is no reason to refuse a fresh volume.
            if any(entry.name != "lost+found" for entry in path.iterdir()):
                raise Refusal(
                    BAD_VALUE,
                    f"{path} is not empty, and holds no {_DATABASE}",
                    "If state was lost, restore it from a backup. Otherwise choose an empty folder.",
                )
            # Of two that create at once, only one makes this folder.
            (path / _AUDIT).mkdir(0o700)
            draft = Path(tempfile.mkdtemp(dir=path))
            try:
                cls._draft(draft)
            except BaseException:
                (path / _AUDIT).rmdir()
                raise
            else:
                # The database goes last: once it is there, the state is whole.
                for file in sorted(draft.iterdir(), key=lambda file: file.name == _DATABASE):
                    file.rename(path / file.name)
            finally:
                shutil.rmtree(draft)
            sync_folder(path)
        return cls.open(path)

    @classmethod
    def open(cls, path: Path) -> Self:
        path = path.absolute()
        with _reporting(path), ExitStack() as on_failure:
            if not (path / _DATABASE).is_file():
                raise Fault(
                    STATE_FAILED,
                    f"there is no state in {path}",
                    "If this is a new gateway, run: louver state create. Otherwise point --state at "
                    "its state: a new one would reset every budget and change every token.",
                )
            database = Database(path / _DATABASE)
            on_failure.callback(database.close)
            format, salt = _format_and_salt(database, path)
            # The master key is proved first, so that state is never changed by one who cannot open it.
            keys = Keys(database, read_master(path), salt)
            if format < FORMAT:
                migrate(database)
            state = cls(path, database, keys)
            on_failure.pop_all()
            return state

    def check(self) -> None:
        """Raises a `Fault` unless charges and audit records can be written now. Waits for the disk."""
        if not (self.path / _DATABASE).is_file():
            raise Fault(STATE_FAILED, "the state has been removed")
        with self.database.writing():
            self.database.run("UPDATE state SET format = format")
        self.audit.begin()

    def close(self) -> None:
        self.audit.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @classmethod
    def _draft(cls, folder: Path) -> None:
        make_master(folder)
        master, salt = read_master(folder), secrets.token_bytes(16)
        # SQLite gives its other files the mode of this one.
        (folder / _DATABASE).touch(0o600)
        database = Database(folder / _DATABASE)
        try:
            database.prepare()
            with database.writing():
                make_tables(database, int(time.time()), salt)
                # Each part makes its data key, and those prove the master key from then on.
                cls(folder, database, Keys(database, master, salt))
        finally:
            database.close()


def _format_and_salt(database: Database, path: Path) -> tuple[int, bytes]:
    try:
        [(format,)] = database.run("SELECT format FROM state")
    except (Fault, ValueError) as error:
        raise Fault(
            STATE_FAILED,
            f"{path / _DATABASE} is damaged or unreadable ({error})",
            "Check its owner and mode, or restore the state from a backup.",
        ) from None
    if format not in range(1, FORMAT + 1):
        raise Fault(
            STATE_FAILED,
            f"the state in {path} has format {format}, and this version of Louver reads up to {FORMAT}",
            "Upgrade Louver.",
        )
    return format, bytes(database.run("SELECT salt FROM state")[0][0])


@contextmanager
def _reporting(path: os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fault(
            STATE_FAILED, f"cannot use {error.filename or path} for state: {error.strerror}"
        ) from None
