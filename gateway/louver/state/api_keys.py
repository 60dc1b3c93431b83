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
# A process that has found a key unrevoked relies on that for this long, and revoking waits as long.
LEASE_SECONDS: Final = 0.25

_RECORD: Final = "id, user_name, created, revoked, expires"
_LIVE: Final = "revoked IS NULL AND (expires IS NULL OR expires > ?)"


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
    expires: datetime | None

    @property
    def ends(self) -> float | None:
        return self.expires.timestamp() if self.expires else None


class ApiKeys:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._key = keys.data_key("api keys")
        self._leases: dict[str, float] = {}
        self._found: dict[bytes, ApiKey] = {}
        # From the last `renew`: the ids that were not revoked, the table's counts, and when that lease ends.
        self._renewed: tuple[frozenset[str], object, float] = frozenset(), None, 0.0

    def issue(self, user: str, expires: datetime | None = None) -> tuple[ApiKey, str]:
        """The record of a new key, and the key itself, which cannot be had again."""
        id, now = f"lvr1_{secrets.token_hex(6)}", int(time.time())
        key, end = f"{id}_{secrets.token_hex(24)}", int(expires.timestamp()) if expires else None
        verifier = self.verifier(user, key)
        self._database.run(
            "INSERT INTO api_keys (id, user_name, digest, stored_key, server_key, created, expires)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (id, user, self.digest(key), verifier.stored_key, verifier.server_key, now, end),
        )
        return _record(id, user, now, None, end), key

    def issued(self) -> list[ApiKey]:
        """Every key, revoked and expired ones too, oldest first."""
        rows = self._database.run(f"SELECT {_RECORD} FROM api_keys ORDER BY created, id")
        return [_record(*row) for row in rows]

    def revoke(self, id: str) -> None:
        """Once this returns, no process serves the key, on any connection. Revoking twice changes nothing."""
        if not self._database.run(
            "UPDATE api_keys SET revoked = coalesce(revoked, ?) WHERE id = ? RETURNING id",
            (int(time.time()), id),
        ):
            # Not repeated in the message: it may be a whole key, pasted by mistake.
            raise Refusal(BAD_VALUE, "no API key has this id", "See the ids with: louver api-keys list")
        time.sleep(LEASE_SECONDS)

    def find(self, key: str) -> ApiKey | None:
        """None for a key that is unknown, revoked or expired."""
        digest, now = self.digest(key), time.monotonic()
        rows = self._database.run(
            f"SELECT {_RECORD} FROM api_keys WHERE digest = ? AND {_LIVE}", (digest, int(time.time()))
        )
        if not rows:
            return None
        found = _record(*rows[0])
        self._leases[found.id], self._found[digest] = now + LEASE_SECONDS, found
        return found

    def found_lately(self, key: str) -> ApiKey | None:
        """What `find` last gave for this key, if its lease still runs. It does not read the state."""
        found = self._found.get(self.digest(key))
        ended = found and found.ends is not None and found.ends <= time.time()
        return found if found and not ended and time.monotonic() < self._lease(found.id) else None

    def unrevoked_until(self, id: str) -> float:
        """Until when, by `monotonic`, the key may be served without asking again; 0 if it is revoked."""
        now = time.monotonic()
        if now >= (lease := self._lease(id)):
            live = self._database.run("SELECT 1 FROM api_keys WHERE id = ? AND revoked IS NULL", (id,))
            lease = self._leases[id] = now + LEASE_SECONDS if live else 0.0
        return lease

    def renew(self) -> None:
        """Extends every lease, once any key is in use. Called often enough, it spares requests the wait."""
        if self._leases:
            now, (live, before, _) = time.monotonic(), self._renewed
            # Keys are never deleted or brought back, so any change shows in these.
            counts = self._database.run("SELECT count(*), count(revoked) FROM api_keys")
            if counts != before:
                rows = self._database.run("SELECT id FROM api_keys WHERE revoked IS NULL")
                live = frozenset(id for (id,) in rows)
            self._renewed = live, counts, now + LEASE_SECONDS

    def _lease(self, id: str) -> float:
        live, _, until = self._renewed
        return max(self._leases.get(id, 0.0), until if id in live else 0.0)

    def salt(self, user: str) -> bytes:
        return hmac.digest(self._key, b"salt " + _bytes(user), "sha256")[:16]

    def verifier(self, user: str, key: str) -> Verifier:
        """Takes a millisecond or two. A key that is not ASCII must have been through SASLprep."""
        salted = hashlib.pbkdf2_hmac("sha256", _bytes(key), self.salt(user), SCRAM_ITERATIONS)
        client_key = hmac.digest(salted, b"Client Key", "sha256")
        return Verifier(hashlib.sha256(client_key).digest(), hmac.digest(salted, b"Server Key", "sha256"))

    def verifiers(self, user: str) -> list[tuple[ApiKey, Verifier]]:
        """Those of the user's keys that have neither been revoked nor expired."""
        lease = time.monotonic() + LEASE_SECONDS
        rows = self._database.run(
            f"SELECT stored_key, server_key, {_RECORD} FROM api_keys WHERE user_name = ? AND {_LIVE}",
            (user, int(time.time())),
        )
        self._leases.update({row[2]: lease for row in rows})
        return [(_record(*row[2:]), Verifier(*row[:2])) for row in rows]

    def digest(self, key: str) -> bytes:
        return hmac.digest(self._key, b"key " + _bytes(key), "sha256")


def _bytes(text: str) -> bytes:
    # Header values that were not UTF-8 arrive with lone surrogates.
    return text.encode(errors="surrogatepass")


def _record(id: str, user: str, created: int, *ends: int | None) -> ApiKey:
    revoked, expires = (None if end is None else datetime.fromtimestamp(end, UTC) for end in ends)
    return ApiKey(id, user, datetime.fromtimestamp(created, UTC), revoked, expires)
