"""Moves an open connection to the latest policy, and ends it when its login ends."""

from time import monotonic

from louver.errors import FORBIDDEN, LouverError, Refusal
from louver.identity import Caller
from louver.pgwire.portals import Portals
from louver.pipeline import Session
from louver.pipeline.clients.standing import caller_now


class Follower:
    """Keeps the session's gateway open until it moves on or is closed."""

    def __init__(self, session: Session, portals: Portals) -> None:
        self._session = session
        self._portals = portals
        self._confirmed: Caller | None = None
        self._until = 0.0
        session.gateway.serving.add(self)

    @property
    def behind(self) -> bool:
        return self._session.gateway.latest is not self._session.gateway

    def follow(self) -> None:
        """Only between statements. Raises if the connection must end."""
        session = self._session
        if session.caller is self._confirmed and monotonic() < self._until and not self.behind:
            return
        try:
            if self.behind or monotonic() >= session.gateway.identity.holds_until(session.caller):
                self._move_on()
        except LouverError as error:
            raise session.refused("", error) from None
        self._confirmed, self._until = session.caller, session.gateway.identity.holds_until(session.caller)

    def close(self) -> None:
        self._session.gateway.serving.discard(self)

    def _move_on(self) -> None:
        session, role = self._session, self._session.caller.role.name
        named = session.settings.values["role"] != "none"
        caller = caller_now(session, role if named else None)
        # A role that was never named lasts while it is held, and then gives way to the user's first.
        if role in caller.roles:
            caller = caller_now(session, role)
        self.close()
        session.go_on(session.gateway.latest, caller)
        session.gateway.serving.add(self)
        for portal in self._portals.named.values():
            if portal.paused and not portal.paused.sight.is_unchanged(session):
                message = "the policy has changed what this cursor may show"
                portal.paused.withdraw(Refusal(FORBIDDEN, message, "Run its query again."))
