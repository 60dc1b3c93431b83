"""A client's key file: a key pair for each profile, made once and never changed, so one backup is enough."""

import hashlib
import hmac
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from louver.encrypted.envelopes import seal, unseal
from louver.encrypted.profiles import PROFILES, Cipher
from louver.errors import BAD_VALUE, Refusal
from louver.files.saving import create

WRONG_KEY: Final = "39000"


class Pair(msgspec.Struct):
    public: bytes
    secret: bytes
    rotation: bytes


class _File(msgspec.Struct):
    signing: bytes
    pairs: dict[str, Pair]


class Keys:
    """Makes the file if there is none. One that cannot be read is an error, and is never replaced."""

    def __init__(self, path: str | Path) -> None:
        self._path = path = Path(path).expanduser()
        try:
            if not path.exists():
                _create(path)
            self._file = unseal(path.read_bytes(), _File, f"the key file {path}")
        except OSError as error:
            raise Refusal(BAD_VALUE, f"cannot use the key file {path}: {error.strerror}") from None
        self.fingerprint = fingerprint(b"".join(pair.public for pair in self._file.pairs.values()))
        self._ciphers: dict[str, Cipher] = {}

    def pair(self, profile: str) -> Pair:
        if profile not in self._file.pairs:
            raise Refusal(WRONG_KEY, f"the key file {self._path} has no key for the profile {profile}")
        return self._file.pairs[profile]

    def cipher(self, profile: str) -> Cipher:
        if profile not in self._ciphers:
            pair = self.pair(profile)
            self._ciphers[profile] = Cipher(profile, pair.public, pair.secret)
        return self._ciphers[profile]

    def sign(self, value: object) -> bytes:
        return hmac.digest(self._file.signing, msgspec.msgpack.encode(value), "sha256")

    def check(self, key: str, what: str) -> None:
        if key != self.fingerprint:
            raise Refusal(
                WRONG_KEY,
                f"{what} was encrypted under another key: its fingerprint is {key[:32]}, "
                f"and that of {self._path} is {self.fingerprint}",
            )


def fingerprint(public: bytes) -> str:
    return hashlib.sha256(public).hexdigest()[:32]


def _create(path: Path) -> None:
    content = seal(_File(secrets.token_bytes(32), {name: _pair(name) for name in PROFILES}))
    # Another program that began at the same time may have made it, and then its key is used.
    with suppress(FileExistsError):
        create(path, content)


def _pair(profile: str) -> Pair:
    context, rotation = Cipher(profile).seal, b""
    context.keyGen()
    if profile == "look-up":
        context.rotateKeyGen([1])
        rotation = context.to_bytes_rotate_key("none")
    return Pair(context.to_bytes_public_key("none"), context.to_bytes_secret_key("none"), rotation)
