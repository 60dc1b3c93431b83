"""All that Louver remembers: keys, the vault, the ledger, replayed answers and the audit log.

State is made once. Missing state is an error, never a fresh start, which would reset every budget
and change every token.
"""

import secrets
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from louver.errors import STATE_FAILED, Fault
from louver.state.allowances import Allowances
from louver.state.api_keys import ApiKeys
from louver.state.audit import AuditLog
from louver.state.chain import Signer
from louver.state.database import Database
from louver.state.history import History
from louver.state.keys import Keys
from louver.state.ledger import Ledger, hold_budgets
from louver.state.master import make_master, open_keys, read_master
from louver.state.places import AUDIT, DATABASE, Place, connect, drafting, folder_of, name_of, reporting
from louver.state.replays import Replays
from louver.state.schema import FORMAT, make_tables, migrate
from louver.state.seen_rows import SeenRows
from louver.state.sign_ins import SignIns
from louver.state.standings import Standings
from louver.state.vault import Vault


class State:
    """Threads may share one; each process opens its own, after any fork."""

    def __init__(self, place: Place, database: Database, keys: Keys) -> None:
        self.place = place
        self.path = path = folder_of(place)
        self.database = database
        self.keys = keys
        self.api_keys = ApiKeys(database, keys)
        self.vault = Vault(database, keys)
        self.replays = Replays(database, keys)
        self.sign_ins = SignIns(database, keys)
        self.allowances = Allowances(database)
        self.seen_rows = SeenRows(database, keys)
        self.standings = Standings(database)
        signer = Signer(keys.data_key("audit"))
        self.audit = AuditLog(path / AUDIT, database, signer)
        self.history = History(path / AUDIT, database, signer)
        self.ledger = Ledger(database, self.audit.check)

    @classmethod
    def create(cls, place: Place) -> Self:
        """Makes the state where there is none, and opens it."""
        with reporting(folder_of(place)), drafting(place) as (folder, database):
            make_master(folder)
            master, salt = read_master(folder), secrets.token_bytes(16)
            make_tables(database, int(time.time()), salt)
            # This stores the first data keys, by which a wrong master key is recognised from now on.
            cls(folder, database, Keys(database, master, salt))
        return cls.open(place)

    @classmethod
    def open(cls, place: Place) -> Self:
        path = folder_of(place)
        with reporting(path), ExitStack() as on_failure:
            database = on_failure.enter_context(closing(connect(place)))
            format, salt = _format_and_salt(database, place)
            # The master key is proved first, so that state is never changed by one who cannot open it.
            keys = open_keys(database, path, salt)
            if format < FORMAT:
                migrate(database)
            state = cls(place, database, keys)
            if state.history.outruns_state():
                hold_budgets(database, 0)
            on_failure.pop_all()
            return state

    def check(self) -> None:
        """Raises a `Fault` unless charges and audit records can be written now. Waits for the disk."""
        if isinstance(self.place, Path) and not (self.path / DATABASE).is_file():
            raise Fault(STATE_FAILED, "the state has been removed")
        with self.database.writing():
            self.database.run("UPDATE state SET format = format")
        self.audit.begin()
        self.audit.check()

    def close(self) -> None:
        self.audit.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _format_and_salt(database: Database, place: Place) -> tuple[int, bytes]:
    try:
        [(format,)] = database.run("SELECT format FROM state")
    except (Fault, ValueError) as error:
        what = place / DATABASE if isinstance(place, Path) else "the state"
        raise Fault(
            STATE_FAILED,
            f"{what} is damaged or unreadable ({error})",
            "Check its owner and mode, or restore the state from a backup.",
        ) from None
    if format not in range(1, FORMAT + 1):
        raise Fault(
            STATE_FAILED,
            f"the state in {name_of(place)} has format {format}, "
            f"and this version of Louver reads up to {FORMAT}",
            "Upgrade Louver.",
        )
    return format, bytes(database.run("SELECT salt FROM state")[0][0])
