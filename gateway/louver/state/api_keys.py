"""API keys. The state keeps a hash and a SCRAM verifier of each, and never the key.

SCRAM sends one salt before the client proves anything, so all of a user's keys share one. It is
derived from the name, and so looks the same whether or not the user exists.
"""

import hashlib
import hmac
import secrets
import time
from datetime import UTC, datetime
from typing import Final

from msgspec import Struct

from louver.errors import BAD_VALUE, Refusal
from louver.state.database import Database
from louver.state.keys import Keys

SCRAM_ITERATIONS: Final = 4096


class Verifier(Struct, frozen=True):
    """StoredKey and ServerKey of RFC 5802, with SHA-256."""

    stored_key: bytes
    server_key: bytes


class ApiKey(Struct, frozen=True):
    """`id` is the key's first characters, and no secret."""

    id: str
    user: str
    created: datetime
    revoked: datetime | None


class ApiKeys:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._key = keys.data_key("api keys")

    def issue(self, user: str) -> tuple[ApiKey, str]:
        """The record of a new key, and the key itself, which cannot be had again."""
        id, now = f"lvr1_{secrets.token_hex(6)}", int(time.time())
        key = f"{id}_{secrets.token_hex(24)}"
        verifier = self.verifier(user, key)
        self._database.run(
            "INSERT INTO api_keys VALUES (?, ?, ?, ?, ?, ?, NULL)",
            (id, user, self._digest(key), verifier.stored_key, verifier.server_key, now),
        )
        return ApiKey(id, user, _moment(now), None), key

    def issued(self) -> list[ApiKey]:
        """Every key, revoked ones too, oldest first."""
        rows = self._database.run("SELECT id, user_name, created, revoked FROM api_keys ORDER BY created, id")
        return [
            ApiKey(id, user, _moment(created), _moment(revoked) if revoked else None)
            for id, user, created, revoked in rows
        ]

    def revoke(self, id: str) -> None:
        """From now on no process accepts the key. Revoking twice changes nothing."""
        if not self._database.run(
            "UPDATE api_keys SET revoked = coalesce(revoked, ?) WHERE id = ? RETURNING id",
            (int(time.time()), id),
        ):
            # Not repeated in the message: it may be a whole key, pasted by mistake.
            raise Refusal(BAD_VALUE, "no API key has this id", "See the ids with: louver api-keys list")

    def user_of(self, key: str) -> str | None:
        rows = self._database.run(
            "SELECT user_name FROM api_keys WHERE digest = ? AND revoked IS NULL", (self._digest(key),)
        )
        return str(rows[0][0]) if rows else None

    def salt(self, user: str) -> bytes:
        return hmac.digest(self._key, b"salt " + _bytes(user), "sha256")[:16]

    def verifier(self, user: str, key: str) -> Verifier:
        """Takes a millisecond or two. A key that is not ASCII must have been through SASLprep."""
        salted = hashlib.pbkdf2_hmac("sha256", _bytes(key), self.salt(user), SCRAM_ITERATIONS)
        client_key = hmac.digest(salted, b"Client Key", "sha256")
        return Verifier(hashlib.sha256(client_key).digest(), hmac.digest(salted, b"Server Key", "sha256"))

    def verifiers(self, user: str) -> list[Verifier]:
        """Those of the user's keys that have not been revoked."""
        rows = self._database.run(
            "SELECT stored_key, server_key FROM api_keys WHERE user_name = ? AND revoked IS NULL", (user,)
        )
        return [Verifier(*row) for row in rows]

    def _digest(self, key: str) -> bytes:
        return hmac.digest(self._key, b"key " + _bytes(key), "sha256")


def _bytes(text: str) -> bytes:
    # Header values that were not UTF-8 arrive with lone surrogates.
    return text.encode(errors="surrogatepass")


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
