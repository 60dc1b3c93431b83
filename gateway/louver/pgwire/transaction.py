"""A session's transaction. Nothing is ever written, so all that can be rolled back is its settings.

No store knows of it: each statement takes its own connection, and with it its own snapshot.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

from louver.errors import FORBIDDEN, TOO_BIG, Refusal
from louver.pgwire.portals import Portals
from louver.pipeline import Session
from louver.pipeline.settings import WHO

MOST_SAVEPOINTS: Final = 1000

_MODES: Final = ("transaction_isolation", "transaction_read_only", "transaction_deferrable")


class Mark(NamedTuple):
    """The settings in force, those that a commit would leave, and how many portals had been opened."""

    name: str
    values: Mapping[str, str]
    lasting: Mapping[str, str]
    portals: int


class Transaction:
    """`explicit` is true from BEGIN on, and `in_string` while a string of several statements runs as one.

    `pending` says that there is something to commit or roll back. `stranded` says why the session could not
    go back to the user and role that it should have, and so must end.
    """

    def __init__(self, session: Session, portals: Portals) -> None:
        self.explicit = False
        self.in_string = False
        self.failed = False
        self.pending = False
        self.stranded: Refusal | None = None
        self._session = session
        self._portals = portals
        self._settings = session.settings
        self._start = self._lasting = self._settings.values
        self._savepoints: list[Mark] = []
        self._first = {name: self._settings.values[name] for name in WHO}
        self._reads_before = session.store_reads
        # The client may have logged in with other default modes.
        self.end(commit=True)

    def begin(self) -> None:
        self.explicit = self.pending = True
        self._reads_before = self._session.store_reads
        self._limit_reads()

    def set(self, name: str, value: str | None, local: bool) -> None:
        self.pending = True
        if name == "session_authorization":
            if value not in (None, self._settings.values[name]):
                raise Refusal(FORBIDDEN, "permission denied to set session authorization", "Use SET ROLE.")
            name, value = "role", None
        names = [name]
        if name in WHO:
            who = {name: self._first[name] if value is None else value}
            if name == "louver.user" and who[name] != self._settings.values[name]:
                # A role that was chosen for one user means nothing for the next.
                who["role"] = self._first["role"] if who[name] == self._first[name] else "none"
            self._restore({**self._settings.values, **who})
            names = list(who)
        elif name == "transaction_isolation" and self._has_read():
            raise Refusal("25001", "SET TRANSACTION ISOLATION LEVEL must be called before any query")
        else:
            self._settings.set(name, value)
        if not local and name not in _MODES:
            self._lasting = {**self._lasting, **{one: self._settings.values[one] for one in names}}
        self._limit_reads()

    def reset_all(self) -> None:
        self.set("louver.user", None, local=False)
        self._settings.reset_all()
        self._lasting = {**self._settings.values, "role": self._lasting["role"]}

    def end(self, commit: bool) -> None:
        values = self._lasting if commit else self._start
        self.explicit = self.failed = self.pending = False
        self._savepoints.clear()
        self._session.last_read = None
        try:
            self._restore({**values, **{mode: values[f"default_{mode}"] for mode in _MODES}})
        except Refusal as refusal:
            self.stranded = refusal
            raise
        finally:
            self._start = self._lasting = self._settings.values

    def modes(self) -> dict[str, str]:
        return {mode: self._settings.values[mode] for mode in _MODES}

    def save(self, name: str, portals: int) -> None:
        if len(self._savepoints) >= MOST_SAVEPOINTS:
            raise Refusal(TOO_BIG, f"a transaction may hold at most {MOST_SAVEPOINTS} savepoints")
        self._savepoints.append(Mark(name, self._settings.values, self._lasting, portals))

    def release(self, name: str) -> None:
        del self._savepoints[self._find(name) :]

    def roll_back_to(self, name: str) -> Mark:
        del self._savepoints[self._find(name) + 1 :]
        mark = self._savepoints[-1]
        self._restore(mark.values)
        self._lasting, self.failed = mark.lasting, False
        self._limit_reads()
        return mark

    def _find(self, name: str) -> int:
        for position in reversed(range(len(self._savepoints))):
            if self._savepoints[position].name == name:
                return position
        raise Refusal("3B001", f'savepoint "{name[:63]}" does not exist')

    def _restore(self, values: Mapping[str, str]) -> None:
        role, end_user, now = values["role"], values["louver.user"], self._settings.values
        if role != now["role"] or end_user != now["louver.user"]:
            self._switch(None if role == "none" else role, end_user or None, end_user != now["louver.user"])
        # Plans are looked up afresh whenever the settings are a new object.
        if values != self._settings.values:
            self._settings.restore(values)

    def _switch(self, role: str | None, end_user: str | None, other_user: bool) -> None:
        # Cursors end first, so that only the user whom rows were read for gets them, or is recorded to.
        for portal in self._portals.named.values() if other_user else ():
            if portal.paused:
                portal.paused.withdraw(Refusal(FORBIDDEN, "this cursor was opened for another user"))
        try:
            self._session.set_role(role, end_user)
        except Refusal as refusal:
            self._session.refused("SET louver.user" if other_user else "SET ROLE", refusal)
            raise

    def _has_read(self) -> bool:
        return self.explicit and self._session.store_reads > self._reads_before

    def _limit_reads(self) -> None:
        """The stricter levels promise one snapshot, which holds here only for a single read."""
        strict = self._settings.values["transaction_isolation"] in ("repeatable read", "serializable")
        self._session.last_read = self._reads_before + 1 if strict and self.explicit else None
