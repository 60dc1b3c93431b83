"""Data keys, stored only wrapped under the master key. A key's bytes never change; its wrapping may.

A running gateway is not told a new master key, but may still need to read or make a data key. So a rotation
stores the new wrapping key encrypted under a data key that every gateway already holds: the handover.
Keys are wrapped only under the write lock, so all of them are always under the same wrapping key.
"""

import hmac
import os
import re
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Final

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from louver.errors import STATE_FAILED, Fault
from louver.state.database import Database

_SEALED_FORMAT: Final = b"\x01"
_NONCE: Final = 12
# Version 0 of this purpose is the encrypted wrapping key. Later versions are keys that encrypt it.
_HANDOVER: Final = "handover"
# A destroyed key leaves its row, so that its version is never given to another.
_DESTROYED: Final = b""
# Marks a master key that holds 256 random bits, in base64. Any other text may be a person's choice.
_RANDOM_MARK: Final = "louver-key-1."
_RANDOM_MASTER: Final = re.compile(rf"{re.escape(_RANDOM_MARK)}[\w+/-]{{43}}=?".encode())


def new_master() -> bytes:
    return f"{_RANDOM_MARK}{secrets.token_urlsafe(32)}".encode()


class Seal:
    """AES-256-GCM. What is sealed opens only under the same `place`, so rows cannot be swapped."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def close(self, secret: bytes, place: bytes) -> bytes:
        nonce = os.urandom(_NONCE)
        return _SEALED_FORMAT + nonce + self._cipher.encrypt(nonce, secret, _SEALED_FORMAT + place)

    def open(self, sealed: bytes, place: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[1 : 1 + _NONCE], sealed[1 + _NONCE :], sealed[:1] + place)
        except (InvalidTag, ValueError):
            raise Fault(
                STATE_FAILED, "the state is damaged: an entry does not decrypt", "Restore it from a backup."
            ) from None


class WrongMaster(Fault):
    def __init__(self, what: str = "the master key") -> None:
        super().__init__(
            STATE_FAILED,
            f"{what} is not the one that this state's keys are wrapped under",
            "Has it been rotated? LOUVER_MASTER_KEY, when set, is used in place of a file or of shares.",
        )


class Keys:
    """Threads may share it. Any method may wait for the disk, except `data_key` for a key that is loaded."""

    def __init__(self, database: Database, master: bytes, salt: bytes) -> None:
        self._database, self._salt = database, salt
        self._seal = Seal(self._wrapping_key(master))
        # Unwrapping all of them proves the master key, and spares requests a read.
        if (stored := self._stored(self._seal)) is None:
            raise WrongMaster
        self._keys = {purpose: key for (purpose, _), key in stored.items()}

    def data_key(self, purpose: str) -> bytes:
        """The 32-byte key for `purpose`, made if there is none. A process keeps the version it first read."""
        if purpose not in self._keys:
            with self._database.writing():
                stored = {name: key for (name, _), key in self._present().items()}
                key = stored.get(purpose) or self._add(purpose, 1)
            self._keys.setdefault(purpose, key)
        return self._keys[purpose]

    def versions(self, purpose: str) -> dict[int, bool]:
        """Every version that `purpose` has had, and whether it still exists."""
        rows = self._database.run(
            "SELECT version, wrapped FROM data_keys WHERE purpose = ? ORDER BY 1", (purpose,)
        )
        return {version: wrapped != _DESTROYED for version, wrapped in rows}

    def version(self, purpose: str, version: int) -> bytes | None:
        with self._database.reading():
            return self._present().get((purpose, version))

    def renew(self, purposes: Collection[str]) -> int | None:
        """Gives a new key to each of `purposes` that has one already, and returns their common version."""
        with self._database.writing():
            self._present()
            newest = {purpose: max(had) for purpose in purposes if (had := self.versions(purpose))}
            version = max(newest.values(), default=0) + 1
            for purpose in newest:
                self._add(purpose, version)
        return version if newest else None

    def destroy(self, purposes: Collection[str], versions: Collection[int]) -> None:
        """Each purpose keeps its newest key, whatever its version."""
        with self._database.writing():
            doomed = [(p, v) for p in purposes for v in list(self.versions(p))[:-1] if v in versions]
            self._put([(_DESTROYED, *key) for key in doomed])
        self._database.scrub()

    def opens(self, master: bytes) -> bool:
        return self._stored(Seal(self._wrapping_key(master))) is not None

    def rewrap(self, master: bytes, leaked: bool = False) -> None:
        """Wraps every key under `master`, in one transaction.

        If the old one has `leaked`, the handover gets a new key, which running gateways lack too.
        """
        with self._database.writing():
            stored = self._present()
            if leaked:
                version = max(self.versions(_HANDOVER), default=0) + 1
                stored[_HANDOVER, version] = self._add(_HANDOVER, version)
            seal = Seal(wrapping_key := self._wrapping_key(master))
            self._put([(seal.close(key, _place(*name)), *name) for name, key in stored.items()])
            handover = _handover({purpose: key for (purpose, _), key in stored.items()})
            self._database.run("DELETE FROM data_keys WHERE purpose = ? AND version = 0", (_HANDOVER,))
            self._insert(_HANDOVER, 0, handover.close(wrapping_key, _HANDOVER.encode()))
        self._seal = seal

    def _wrapping_key(self, master: bytes) -> bytes:
        """A passphrase is stretched, to make guessing it slow. A random key cannot be guessed."""
        if _RANDOM_MASTER.fullmatch(master):
            return hmac.digest(self._salt, master, "sha256")
        return Scrypt(self._salt, length=32, n=2**14, r=8, p=1).derive(master)

    def _stored(self, seal: Seal) -> dict[tuple[str, int], bytes] | None:
        """By purpose and version, the oldest first. None means that they are wrapped under another key."""
        rows = self._database.run(
            "SELECT purpose, version, wrapped FROM data_keys WHERE version > 0 ORDER BY 2"
        )
        keys, damage = {}, None
        for purpose, version, wrapped in rows:
            try:
                if wrapped != _DESTROYED:
                    keys[purpose, version] = seal.open(wrapped, _place(purpose, version))
            except Fault as fault:
                damage = fault
        if damage and keys:
            raise damage
        return None if damage else keys

    def _present(self) -> dict[tuple[str, int], bytes]:
        """As `_stored`, but takes up the handover after a rotation. Call it inside a transaction."""
        if (stored := self._stored(self._seal)) is not None:
            return stored
        left = self._database.run(
            "SELECT wrapped FROM data_keys WHERE purpose = ? AND version = 0", (_HANDOVER,)
        )
        with suppress(Fault):
            for (sealed,) in left:
                self._seal = Seal(_handover(self._keys).open(sealed, _HANDOVER.encode()))
        if (stored := self._stored(self._seal)) is None:
            raise Fault(
                STATE_FAILED, "the master key has been replaced", "Restart the gateway with the new one."
            )
        return stored

    def _add(self, purpose: str, version: int) -> bytes:
        key = secrets.token_bytes(32)
        self._insert(purpose, version, self._seal.close(key, _place(purpose, version)))
        return key

    def _insert(self, purpose: str, version: int, wrapped: bytes) -> None:
        self._database.run(
            "INSERT INTO data_keys VALUES (?, ?, ?, ?)", (purpose, version, wrapped, int(time.time()))
        )

    def _put(self, rows: Sequence[tuple[bytes, str, int]]) -> None:
        self._database.run_each("UPDATE data_keys SET wrapped = ? WHERE purpose = ? AND version = ?", rows)


def _place(purpose: str, version: int) -> bytes:
    return purpose.encode() + (b"\0%d" % version if version > 1 else b"")


def _handover(keys: Mapping[str, bytes]) -> Seal:
    """Every process holds the audit log's key, so that serves until `rewrap` is told of a leak."""
    return Seal(hmac.digest(keys.get(_HANDOVER) or keys["audit"], _HANDOVER.encode(), "sha256"))
