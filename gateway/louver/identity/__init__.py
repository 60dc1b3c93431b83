"""Who is asking. An unknown user, a revoked key and a wrong key all get the same refusal.

A user exists only while the policy lists them, whatever keys the state holds in their name.
"""

import hmac
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from scramp import ScramException
from scramp.utils import saslprep

from louver.errors import BAD_LOGIN, FORBIDDEN, Refusal
from louver.identity.scram import ScramExchange
from louver.state import State
from louver.state.api_keys import Verifier
from louver_policies.model import Policy, Role

__all__ = ["Caller", "Identity", "ScramExchange"]

_REMEMBERED_LOGINS: Final = 16_384


@dataclass(frozen=True, slots=True)
class Caller:
    """`attributes` are as the policy gives them; a filter's `:user` is `user`."""

    user: str
    role: Role
    attributes: Mapping[str, str | tuple[str, ...]]


class Identity:
    def __init__(self, policy: Policy, state: State) -> None:
        self._policy = policy
        self._issued = state.api_keys
        self._secret = secrets.token_bytes(32)
        self._owners = {self._digest(u.api_key): u.name for u in policy.users.values() if u.api_key}
        self._policy_verifier = lru_cache(_REMEMBERED_LOGINS)(self._derive)

    def user_of_key(self, key: str) -> str:
        user = self._owners.get(self._digest(key)) or self._issued.user_of(key)
        if user is None or user not in self._policy.users:
            raise Refusal(BAD_LOGIN, "the API key is not valid")
        return user

    def caller(self, user: str, role: str | None = None) -> Caller:
        """For a user who has been identified. With no `role`, their first."""
        known = self._policy.users.get(user)
        if known is None:
            raise Refusal(BAD_LOGIN, f'the policy has no user "{user}"')
        if role is not None and role not in known.roles:
            hint = f"The roles of {user}: {', '.join(known.roles)}."
            raise Refusal(FORBIDDEN, f'permission denied to set role "{role}"', hint)
        return Caller(user, self._policy.roles[role or known.roles[0]], known.attributes)

    def scram(self, user: str, channel_binding: tuple[str, bytes] | None) -> ScramExchange:
        return ScramExchange(user, self._issued.salt(user), lambda: self._verifiers(user), channel_binding)

    def _verifiers(self, user: str) -> list[Verifier]:
        issued = self._issued.verifiers(user)
        return [self._policy_verifier(user), *(issued if user in self._policy.users else ())]

    def _derive(self, user: str) -> Verifier:
        """A name with no key in the policy gets one that nobody knows, and so takes as long."""
        known = self._policy.users.get(user)
        key = (known and known.api_key) or secrets.token_hex(32)
        # As in PostgreSQL, a password that SASLprep rejects is used as it is.
        with suppress(ScramException):
            key = saslprep(key) or key
        return self._issued.verifier(user, key)

    def _digest(self, key: str) -> bytes:
        """Keys are compared as digests under a secret, so the time that it takes says nothing of them."""
        return hmac.digest(self._secret, key.encode(errors="surrogatepass"), "sha256")
