"""The server's side of SCRAM-SHA-256 and SCRAM-SHA-256-PLUS (RFC 5802, RFC 7677), for several keys.

Nothing that is sent or refused before the proof depends on whether the user exists. As in
PostgreSQL, the user is the one in the start-up message, and the name inside SCRAM is ignored.
"""

import binascii
import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Final

from louver.errors import BAD_LOGIN, Refusal
from louver.identity.callers import Login
from louver.state.api_keys import SCRAM_ITERATIONS, Verifier

PLAIN: Final = "SCRAM-SHA-256"
PLUS: Final = "SCRAM-SHA-256-PLUS"

_VIOLATION: Final = "08P01"
_LONGEST: Final = 4096
_NONCE: Final = r"r=(?P<nonce>[!-+\--~]+)"
_EXTENSIONS: Final = r"(?:,[A-Za-z]=[^,]+)*"
_FIRST: Final = re.compile(rf"(?P<header>(?P<flag>[ny]|p=[\w.-]+),,)(?P<bare>n=[^,]*,{_NONCE}{_EXTENSIONS})")
_FINAL: Final = re.compile(rf"(?P<signed>c=(?P<channel>[^,]+),{_NONCE}{_EXTENSIONS}),p=(?P<proof>[^,]+)")


class ScramExchange:
    """One attempt to log in. `binding` is the TLS channel's binding type and data, if it has one."""

    def __init__(
        self,
        user: str,
        salt: bytes,
        verifiers: Callable[[], Sequence[tuple[Login, Verifier]]],
        binding: tuple[str, bytes] | None,
    ) -> None:
        self.mechanisms = (PLUS, PLAIN) if binding else (PLAIN,)
        self._user = user
        self._salt = salt
        self._verifiers = verifiers
        self._binding = binding
        self._begun: tuple[str, str, bytes] | None = None

    def first(self, mechanism: str, client_first: str) -> str:
        if mechanism not in self.mechanisms:
            raise Refusal(_VIOLATION, "the client chose a SASL mechanism that was not offered")
        message = _read(_FIRST, client_first)
        channel = message["header"].encode() + self._bound(mechanism, message["flag"])
        nonce = message["nonce"] + secrets.token_urlsafe(18)
        server_first = f"r={nonce},s={b64encode(self._salt).decode()},i={SCRAM_ITERATIONS}"
        self._begun = nonce, f"{message['bare']},{server_first}", channel
        return server_first

    def final(self, client_final: str) -> tuple[Login, str]:
        """Returns only if the client has proved that it holds one of the user's keys: that, and the reply."""
        begun, self._begun = self._begun, None
        message = _read(_FINAL, client_final)
        proof = _decoded(message["proof"])
        if begun is None or message["nonce"] != begun[0] or len(proof) != 32:
            raise _malformed()
        _, transcript, channel = begun
        if not hmac.compare_digest(_decoded(message["channel"]), channel):
            raise Refusal(_VIOLATION, "SCRAM channel binding check failed")
        signed = f"{transcript},{message['signed']}".encode(errors="surrogatepass")
        proved = [(login, one) for login, one in self._verifiers() if _proves(proof, signed, one)]
        if not proved:
            raise Refusal(BAD_LOGIN, f'password authentication failed for user "{self._user}"')
        login, verifier = proved[0]
        return login, f"v={b64encode(hmac.digest(verifier.server_key, signed, 'sha256')).decode()}"

    def _bound(self, mechanism: str, flag: str) -> bytes:
        """The channel's data that the client must repeat."""
        if self._binding and mechanism == PLUS and flag == f"p={self._binding[0]}":
            return self._binding[1]
        # With "y" the client says that it was offered no binding: if it was, someone removed the offer.
        if mechanism == PLAIN and (flag == "n" or (flag == "y" and not self._binding)):
            return b""
        raise Refusal(_VIOLATION, "SCRAM channel binding negotiation failed")


def _proves(proof: bytes, signed: bytes, verifier: Verifier) -> bool:
    signature = hmac.digest(verifier.stored_key, signed, "sha256")
    client_key = (int.from_bytes(proof) ^ int.from_bytes(signature)).to_bytes(32)
    return hmac.compare_digest(hashlib.sha256(client_key).digest(), verifier.stored_key)


def _read(form: re.Pattern[str], text: str) -> re.Match[str]:
    if len(text) > _LONGEST or not (message := form.fullmatch(text)):
        raise _malformed()
    return message


def _decoded(text: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        raise _malformed() from None


def _malformed() -> Refusal:
    return Refusal(_VIOLATION, "malformed SCRAM message")
