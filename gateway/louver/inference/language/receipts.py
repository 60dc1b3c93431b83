"""Signs what an upstream gave to a user. Only what bears that user's receipt may go back there unscanned.

All users share the gateway's account upstream, so an id without its user's receipt could name another's
stored response or file. Receipts are keyed, not stored, and hold on every gateway with this state.
"""

import hmac
from base64 import b64decode, b64encode
from hashlib import blake2b
from typing import Final

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

MARK: Final = "_lv1"
_DIGITS: Final = 20
# Where `MARK` stands in a text that has a receipt.
MARK_AT: Final = slice(-_DIGITS - len(MARK), -_DIGITS)

_SEALED: Final = "lv1."


class Receipts:
    def __init__(self, key: bytes, user: str, upstream: str) -> None:
        own = hmac.digest(key, msgspec.json.encode([user, upstream]), "sha512")
        self._signer = blake2b(key=own[:32], digest_size=_DIGITS // 2)
        self._cipher = AESSIV(own[32:])

    def signed(self, text: str) -> str:
        signer = self._signer.copy()
        signer.update(text.encode())
        return f"{text}{MARK}{signer.hexdigest()}"

    def unsigned(self, text: object) -> str | None:
        """What was signed, or None if `text` has no receipt of this user's."""
        if not isinstance(text, str):
            return None
        bare = text[: MARK_AT.start]
        return bare if hmac.compare_digest(self.signed(bare).encode(), text.encode()) else None

    def sealed(self, thinking: str, signature: str) -> str:
        """A signature that carries the very text it signs, which the caller only sees restored."""
        return (
            _SEALED
            + b64encode(self._cipher.encrypt(msgspec.json.encode([thinking, signature]), None)).decode()
        )

    def unsealed(self, signature: object) -> tuple[str, str] | None:
        if not (isinstance(signature, str) and signature.startswith(_SEALED)):
            return None
        try:
            opened = self._cipher.decrypt(b64decode(signature.removeprefix(_SEALED)), None)
        except (ValueError, InvalidTag):
            return None
        return msgspec.json.decode(opened, type=tuple[str, str])
