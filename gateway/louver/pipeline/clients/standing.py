"""Whether a session, a running statement or an open cursor may go on under the latest policy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from louver.errors import FORBIDDEN, Refusal
from louver.identity import Caller
from louver.pipeline.session import Prepared, Session
from louver_policies.model import TableGrant
from louver_policies.version import digest


def caller_now(session: Session, role: str | None) -> Caller:
    """The session's caller as the latest policy has them. Raises if they could not connect any longer."""
    caller = session.gateway.latest.identity.caller_again(session.caller, role)
    if session.source not in caller.sources:
        raise Refusal(FORBIDDEN, f"role {caller.role.name} reads nothing in source {session.source}")
    return caller


def confirm(session: Session) -> None:
    """A statement ends under the policy that it began with, but only while its caller keeps the role."""
    caller = session.caller
    caller_now(session, caller.role.name if caller.roles else None)


class Sight(NamedTuple):
    """All that the rows of one statement depend on. `grants` is empty where that is not just tables."""

    caller: Caller
    url: str
    grants: Sequence[TableGrant]

    @classmethod
    def of(cls, session: Session, prepared: Prepared | None) -> Self:
        template = prepared.bound[1] if prepared and prepared.bound else None
        tables = template.tables if template and not template.looks_up else ()
        return cls(session.caller, session.open_source.policy.url, [table.grant for table in tables])

    def is_unchanged(self, session: Session) -> bool:
        """Whether the statement would give the session the same rows under its present policy."""
        was, now, source = self.caller, session.caller, session.source
        if not (self.grants and was.role.name in now.roles and was.attributes == now.attributes):
            return False
        role = session.gateway.policy.roles[was.role.name]
        kinds = (was.role.tables, role.tables), (was.role.statistics, role.statistics)
        return self.url == session.open_source.policy.url and all(
            _meaning(before.get(source), name) == _meaning(after.get(source), name)
            for name in (grant.rule.name for grant in self.grants)
            for before, after in kinds
        )


def _meaning(grants: Mapping[str, TableGrant] | None, table: str) -> str:
    return digest(grants.get(table) if grants else None)
