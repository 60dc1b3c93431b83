"""An OIDC provider's signing keys, and the tokens that they vouch for.

Keys come only from where the policy says, never from a token. They are fetched when first needed, each
minute while in use, and when a token fits none of them; but never more than once a second.
"""

import asyncio
import math
import time
from contextlib import suppress
from typing import Any, Final

import msgspec

from louver.errors import BAD_LOGIN, STORE_DOWN, Fault, Refusal
from louver_policies.oidc import is_trustworthy

FRESH_SECONDS: Final = 60.0
# For how long the last keys serve while the provider cannot be reached.
LASTING_SECONDS: Final = 3600.0
PAUSE_SECONDS: Final = 1.0
LONGEST_TOKEN: Final = 32 << 10

_FETCH_SECONDS: Final = 5.0
_LARGEST_DOCUMENT: Final = 1 << 20
_REMEMBERED_TOKENS: Final = 4096
# The provider's clock may be ahead by this many seconds. A token's end gets no such grace.
_SKEW: Final = 60
# None is keyed by a shared secret, which a public key could be passed off as.
_ALGORITHMS: Final = {
    "RSA": ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    "EC": ("ES256", "ES384", "ES512"),
    "OKP": ("EdDSA",),
}


class _Key(msgspec.Struct, frozen=True):
    id: object
    algorithms: tuple[str, ...]
    public: Any


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def is_token(secret: str) -> bool:
    return secret.startswith("ey") and secret.count(".") == 2


class Provider:
    def __init__(self, issuer: str, jwks_uri: str | None) -> None:
        self.address = issuer, jwks_uri
        self._keys: list[_Key] = []
        self._verified: dict[str, dict[str, Any]] = {}
        self._fetching: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._fetched = self._tried = -math.inf

    async def claims(self, token: str) -> dict[str, Any]:
        """Of a token that the provider signed, and that has an end. Raises a `Fault` if it has no keys."""
        if len(token) > LONGEST_TOKEN:
            raise Refusal(BAD_LOGIN, f"the token is over the limit of {LONGEST_TOKEN >> 10} KB")
        stale = time.monotonic() - self._tried > FRESH_SECONDS
        if stale:
            self._refresh()
        # Nobody waits for a provider that was down when last asked.
        if (self._failure or not stale) and (claims := self._verify(token)) is not None:
            return claims
        await asyncio.shield(self._refresh())
        if (claims := self._verify(token)) is not None:
            return claims
        if self._failure:
            raise Fault(STORE_DOWN, f"the OIDC provider's keys cannot be had: {self._failure}")
        raise Refusal(BAD_LOGIN, "the token was not signed by any of the provider's keys")

    def _refresh(self) -> "asyncio.Task[None]":
        if self._fetching is None or self._fetching.done():
            self._fetching = asyncio.create_task(self._fetch())
        return self._fetching

    def _verify(self, token: str) -> dict[str, Any] | None:
        """None if no key signed it."""
        import jwt

        if time.monotonic() - self._fetched > LASTING_SECONDS:
            return None
        if known := self._verified.get(token):
            return known
        try:
            header = jwt.get_unverified_header(token)
            if not any(header.get("alg") in names for names in _ALGORITHMS.values()):
                raise Refusal(BAD_LOGIN, "the token must be signed with RSA, ECDSA or EdDSA")
            for key in self._keys:
                if header["alg"] in key.algorithms and header.get("kid") in (None, key.id):
                    with suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError):
                        return self._remember(token, key)
        except jwt.ImmatureSignatureError:
            raise Refusal(BAD_LOGIN, "the token is not valid yet") from None
        except jwt.MissingRequiredClaimError:
            raise Refusal(BAD_LOGIN, 'the token has no claim "exp"') from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError):
            raise Refusal(BAD_LOGIN, "the token is malformed") from None
        return None

    def _remember(self, token: str, key: _Key) -> dict[str, Any]:
        import jwt

        # The audience and the end are judged at each use, by the policy and the time of that use.
        claims = jwt.decode(
            token,
            key.public,
            key.algorithms,
            {"verify_aud": False, "verify_exp": False, "require": ["exp"]},
            leeway=_SKEW,
        )
        if not math.isfinite(claims["exp"]):
            raise ValueError
        if len(self._verified) >= _REMEMBERED_TOKENS:
            del self._verified[next(iter(self._verified))]
        self._verified[token] = claims
        return claims

    async def _fetch(self) -> None:
        import aiohttp

        await asyncio.sleep(max(self._tried + PAUSE_SECONDS - time.monotonic(), 0))
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                listed = msgspec.json.decode(await _document(await self._keys_address()), type=_KeySet)
            self._keys = [key for entry in listed.keys if (key := _signing_key(entry))]
            self._verified, self._failure, self._fetched = {}, None, time.monotonic()
        except Fault as fault:
            self._failure = fault.message
        except aiohttp.ClientSSLError:
            self._failure = "its certificate is not trusted"
        except (aiohttp.ClientError, OSError):
            self._failure = "it does not answer"
        except (ValueError, RecursionError, msgspec.DecodeError):
            self._failure = "its answer is not what OpenID Connect prescribes"
        self._tried = time.monotonic()

    async def _keys_address(self) -> str:
        issuer, given = self.address
        if given:
            return given
        text = await _document(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        found = msgspec.json.decode(text, type=_Discovery)
        if found.issuer != issuer:
            raise Fault(STORE_DOWN, "it names another issuer than the policy does; mind a slash at the end")
        if not is_trustworthy(found.jwks_uri):
            raise Fault(STORE_DOWN, "it offers them without TLS")
        return found.jwks_uri


async def _document(url: str) -> bytes:
    import aiohttp

    async with aiohttp.ClientSession() as client, client.get(url, allow_redirects=False) as response:
        if response.status != 200:
            raise Fault(STORE_DOWN, f"it answers with status {response.status}")
        body = bytearray()
        async for piece in response.content.iter_any():
            body += piece
            if len(body) > _LARGEST_DOCUMENT:
                raise Fault(STORE_DOWN, f"its answer is over the limit of {_LARGEST_DOCUMENT >> 20} MB")
        return bytes(body)


def _signing_key(entry: dict[str, Any]) -> _Key | None:
    """A set may also hold keys for encryption, and kinds that are unknown here."""
    import jwt

    family = _ALGORITHMS.get(str(entry.get("kty")), ())
    algorithms = tuple(name for name in family if entry.get("alg", name) == name)
    if algorithms and entry.get("use", "sig") == "sig":
        with suppress(jwt.PyJWTError, ValueError, TypeError):
            return _Key(entry.get("kid"), algorithms, jwt.PyJWK(entry).key)
    return None
