"""What a client has proved, and who that makes it under one policy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from louver_policies.model import Role

Attributes = Mapping[str, str | tuple[str, ...]]


class Login(Struct, frozen=True):
    """A proof of identity. It grants nothing itself, so it can be judged again by each later policy.

    `key` is the id of an issued key or the digest of one in the policy, and `claims` are a verified
    token's. With neither, it is a command's, run by someone who holds the state.
    """

    name: str
    key: str | None = None
    claims: dict[str, Any] | None = None
    expires: float | None = None


class CallerRecord(Struct, tag_field="kind", omit_defaults=True):
    """The fields that open the audit record of any request. `login` is the one that acted for `user`."""

    user: str
    role: str
    address: str | None = None
    login: str | None = None


@dataclass(frozen=True, slots=True)
class Caller:
    """`user` is the one whom filters, budgets and limits follow, and a filter's `:user`.

    `roles` are all that the caller may choose from. `acted_by` names the login where that acts for
    `user`, and `acts_for` holds the roles whose users it could act for but does not now. `ends` is in
    seconds since 1970.
    """

    user: str
    role: Role
    attributes: Attributes
    roles: tuple[str, ...] = ()
    login: Login | None = None
    acted_by: str | None = None
    acts_for: tuple[Role, ...] = ()
    ends: float = math.inf

    @property
    def sources(self) -> set[str]:
        """Those that it may connect to. Any other does not exist for it."""
        roles = (self.role, *self.acts_for)
        return {
            source
            for role in roles
            for source, tables in (*role.tables.items(), *role.statistics.items())
            if tables
        }

    def recorded(self, address: str | None = None) -> tuple[str, str, str | None, str | None]:
        """The fields of a `CallerRecord`, in order."""
        return self.user, self.role.name, address, self.acted_by
