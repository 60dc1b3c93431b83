"""Data keys, each made once and stored only wrapped under the master key.

The master key is `LOUVER_MASTER_KEY`, or else a file in the state folder that only its owner can read.
"""

import os
import secrets
import time
from pathlib import Path
from typing import Final

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from louver.errors import STATE_FAILED, Fault
from louver.state.database import Database

MASTER_VARIABLE: Final = "LOUVER_MASTER_KEY"
MASTER_FILE: Final = "master.key"
_SHORTEST_MASTER: Final = 16
_SEALED_FORMAT: Final = b"\x01"
_NONCE: Final = 12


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


class Keys:
    def __init__(self, database: Database, master: bytes, salt: bytes) -> None:
        self._database = database
        # Stretched, since a person may have chosen the master key.
        self._seal = Seal(Scrypt(salt, length=32, n=2**14, r=8, p=1).derive(master))
        stored = database.run("SELECT purpose, wrapped FROM data_keys WHERE version = 1")
        # Unwrapping all of them proves the master key, and spares requests a read.
        self._keys: dict[str, bytes] = {}
        for purpose, wrapped in stored:
            try:
                self._keys[purpose] = self._seal.open(wrapped, purpose.encode())
            except Fault:
                if self._keys:
                    raise
                raise _wrong_master() from None

    def data_key(self, purpose: str) -> bytes:
        """The 32 bytes that every process gets for `purpose`, for as long as the state lasts."""
        if purpose not in self._keys:
            wrapped = self._seal.close(secrets.token_bytes(32), purpose.encode())
            self._database.run(
                "INSERT INTO data_keys VALUES (?, 1, ?, ?) ON CONFLICT DO NOTHING",
                (purpose, wrapped, int(time.time())),
            )
            [(wrapped,)] = self._database.run(
                "SELECT wrapped FROM data_keys WHERE purpose = ? AND version = 1", (purpose,)
            )
            self._keys[purpose] = self._seal.open(wrapped, purpose.encode())
        return self._keys[purpose]


def make_master(folder: Path) -> None:
    """Writes a master key into `folder`, unless the environment has one."""
    if MASTER_VARIABLE not in os.environ:
        (folder / MASTER_FILE).touch(0o600, exist_ok=False)
        with (folder / MASTER_FILE).open("w") as file:
            print(secrets.token_urlsafe(32), file=file, flush=True)
            os.fsync(file.fileno())


def read_master(folder: Path) -> bytes:
    file = folder / MASTER_FILE
    if MASTER_VARIABLE in os.environ:
        master = os.fsencode(os.environ[MASTER_VARIABLE]).strip()
    elif not file.exists():
        raise Fault(
            STATE_FAILED,
            f"the master key is missing: {MASTER_VARIABLE} is not set, and there is no {file}",
            f"Set {MASTER_VARIABLE} to the key that this state was made with.",
        )
    elif os.name == "posix" and file.stat().st_mode & 0o077:
        raise Fault(STATE_FAILED, f"other accounts can open the master key {file}", f"Run: chmod 600 {file}")
    else:
        master = file.read_bytes().strip()
    if len(master) < _SHORTEST_MASTER:
        raise Fault(
            STATE_FAILED,
            f"the master key in {_master_place()} is shorter than {_SHORTEST_MASTER} characters",
            "For a new state, make one with: openssl rand -base64 32",
        )
    return master


def _master_place() -> str:
    return MASTER_VARIABLE if MASTER_VARIABLE in os.environ else MASTER_FILE


def _wrong_master() -> Fault:
    return Fault(
        STATE_FAILED,
        f"the master key in {_master_place()} is not the one that this state was made with",
        f"{MASTER_VARIABLE}, when set, is used in place of {MASTER_FILE} in the state folder.",
    )
