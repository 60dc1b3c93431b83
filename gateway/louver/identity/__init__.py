"""Who is asking. An unknown user, a revoked key and a wrong key all get the same refusal.

A key works only while the policy lists its user. A token's roles and attributes come from its claims
alone, even where the policy lists a user of that name; the two then share budgets, limits and `until`.
"""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Final

from louver.errors import BAD_LOGIN, FORBIDDEN, Refusal
from louver.identity import claims
from louver.identity.callers import Caller, CallerRecord, Login
from louver.identity.provider import Provider, is_token
from louver.identity.scram import ScramExchange
from louver.state import State
from louver.state.api_keys import ApiKeys, Verifier
from louver_policies.limits import DEFAULT_LIMITS
from louver_policies.model import Policy, Role, User

__all__ = ["Caller", "CallerRecord", "Identity", "Login", "ScramExchange"]

_REMEMBERED_LOGINS: Final = 16_384


class Identity:
    def __init__(self, policy: Policy, state: State, previous: Identity | None = None) -> None:
        self._policy = policy
        self._issued = state.api_keys
        self._owners = {self._digest(u.api_key): u.name for u in policy.users.values() if u.api_key}
        self._policy_verifier = lru_cache(_REMEMBERED_LOGINS)(partial(_derive, policy.users, state.api_keys))
        self._provider: Provider | None = None
        if oidc := policy.oidc:
            known = previous._provider if previous else None
            address = oidc.issuer, oidc.jwks_uri
            self._provider = known if known and known.address == address else Provider(*address)

    def is_token(self, secret: str) -> bool:
        return self._provider is not None and is_token(secret) and self._digest(secret) not in self._owners

    async def login_of_token(self, token: str) -> Login:
        if not (self._provider and self._policy.oidc):
            raise Refusal(BAD_LOGIN, "the policy accepts no tokens")
        verified = await self._provider.claims(token)
        login = Login(claims.name_in(verified, self._policy.oidc), None, verified, float(verified["exp"]))
        self._ends(login)
        return login

    async def login_of_key(self, key: str) -> Login:
        digest = self._digest(key)
        if user := self._owners.get(digest):
            return Login(user, digest)
        found = self._issued.found_lately(key) or await asyncio.to_thread(self._issued.find, key)
        if found is None or found.user not in self._policy.users:
            raise Refusal(BAD_LOGIN, "the API key is not valid")
        return Login(found.user, found.id, None, found.ends)

    def scram(self, user: str, channel_binding: tuple[str, bytes] | None) -> ScramExchange:
        return ScramExchange(user, self._issued.salt(user), lambda: self._verifiers(user), channel_binding)

    async def needs_token(self, user: str) -> bool:
        """Whether single sign-on is the only way in under this name."""
        known = self._policy.users.get(user)
        if self._provider is None or (known and known.api_key):
            return False
        issued = await asyncio.to_thread(self._issued.verifiers, user)
        return known is None or not issued

    def caller(self, who: Login | str, role: str | None = None, end_user: str | None = None) -> Caller:
        """Raises unless the login holds at this moment. With no `role`, the first that it may have.

        A bare name is a user whom a command has named.
        """
        login = Login(who) if isinstance(who, str) else who
        policy, ends = self._policy, self._ends(login)
        if login.claims is not None and policy.oidc:
            if not (roles := claims.roles_in(login.claims, policy.oidc)):
                raise claims.no_role(policy.oidc)
            user, attributes = login.name, claims.attributes_in(login.claims, policy.oidc)
            acts_for: tuple[str, ...] = ()
        else:
            known = policy.users[login.name]
            user, attributes, roles, acts_for = known.name, known.attributes, known.roles, known.acts_for
        acted_by = None
        if end_user not in (None, user):
            other = policy.users.get(end_user or "")
            roles = tuple(name for name in (other.roles if other else ()) if name in acts_for)
            if not (other and roles and time.time() < _until(other)):
                hint = f"It acts for the policy's users who hold one of: {', '.join(acts_for)}."
                raise Refusal(FORBIDDEN, f"{user} may not act for this user", hint if acts_for else None)
            acted_by, user, attributes, acts_for = user, other.name, other.attributes, ()
            ends = min(ends, _until(other))
        if role is not None and role not in roles:
            hint = f"The roles of {user}: {', '.join(roles) or 'none'}."
            raise Refusal(FORBIDDEN, f'permission denied to set role "{role}"', hint)
        active = policy.roles[role or roles[0]] if roles else self._no_role
        others = tuple(policy.roles[name] for name in acts_for)
        return Caller(user, active, attributes, roles, login, acted_by, others, ends)

    def caller_again(self, caller: Caller, role: str | None) -> Caller:
        """An earlier caller as this policy has them now. Raises if their access, or `role`, has ended."""
        return self.caller(caller.login or caller.user, role, caller.user if caller.acted_by else None)

    def holds_until(self, caller: Caller) -> float:
        """Until when, by `monotonic`, nothing but another policy can end the caller's login."""
        key = caller.login and caller.login.key
        unrevoked = self._issued.unrevoked_until(key) if key and key not in self._owners else math.inf
        return min(unrevoked, time.monotonic() + caller.ends - time.time())

    def is_administrator(self, login: Login) -> bool:
        """Raises unless the login holds at this moment."""
        self._ends(login)
        if login.claims is not None and self._policy.oidc:
            return login.name in self._policy.oidc.administrators
        return self._policy.users[login.name].administrator

    def _ends(self, login: Login) -> float:
        """When the login will end, in seconds since 1970. Raises if it has ended."""
        now, oidc, known = time.time(), self._policy.oidc, self._policy.users.get(login.name)
        if login.claims is not None:
            if not oidc or claims.name_in(login.claims, oidc) != login.name:
                raise Refusal(BAD_LOGIN, "the policy no longer accepts the token")
        elif known is None:
            raise Refusal(BAD_LOGIN, f'the policy has no user "{login.name}"')
        elif login.key and not (
            self._owners.get(login.key) == login.name or self._issued.unrevoked_until(login.key)
        ):
            raise Refusal(BAD_LOGIN, "the API key is no longer valid")
        expires, until = math.inf if login.expires is None else login.expires, _until(known)
        if now >= expires:
            raise Refusal(BAD_LOGIN, f"the {'API key' if login.key else 'token'} has expired")
        if now >= until:
            raise Refusal(BAD_LOGIN, f"the access of {login.name} has ended")
        return min(expires, until)

    @cached_property
    def _no_role(self) -> Role:
        """Grants nothing. For a login that only administers, or acts for others and has named nobody."""
        limits = next((role.limits for role in self._policy.roles.values()), DEFAULT_LIMITS)
        nothing = frozenset[str]()
        return Role(
            name="none", tables={}, statistics={}, budget=None, reveals=nothing, looks_up=nothing,
            models=nothing, assesses=nothing, workers=nothing, limits=limits, enforced=True,
            place=next(iter(self._policy.users.values())).place, sees={},
        )  # fmt: skip

    def _verifiers(self, user: str) -> list[tuple[Login, Verifier]]:
        issued = [(Login(user, key.id, None, key.ends), one) for key, one in self._issued.verifiers(user)]
        return [self._policy_verifier(user), *(issued if user in self._policy.users else ())]

    def _digest(self, key: str) -> str:
        """Keys are compared as digests under a secret, so the time that it takes says nothing of them."""
        return self._issued.digest(key).hex()


def _derive(users: Mapping[str, User], keys: ApiKeys, user: str) -> tuple[Login, Verifier]:
    """A name with no key in the policy gets one that nobody knows, and so takes as long."""
    from scramp import ScramException
    from scramp.utils import saslprep

    known = users.get(user)
    key = (known and known.api_key) or secrets.token_hex(32)
    login = Login(user, keys.digest(key).hex())
    # As in PostgreSQL, a password that SASLprep rejects is used as it is.
    with suppress(ScramException):
        key = saslprep(key) or key
    return login, keys.verifier(user, key)


def _until(user: User | None) -> float:
    return user.until.timestamp() if user and user.until else math.inf
