"""What a request says: who sent it, its body, and the format it wants. No error quotes a value."""

import asyncio
from decimal import Decimal
from typing import Final, TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from louver.errors import BAD_LOGIN, LouverError, Refusal
from louver.http.problems import Rejected
from louver.identity import Caller, Login
from louver.pipeline import Gateway, Session

# The gateway of the first policy, which may be long gone: handlers use `gateway_of`.
GATEWAY: Final = web.AppKey("gateway", Gateway)
BODY_LIMIT: Final = 4 << 20
BODY_SECONDS: Final = 30.0
MEDIA_TYPES: Final = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "arrow": "application/vnd.apache.arrow.stream",
    "lossless arrow": "application/vnd.apache.arrow.stream; lossless=true",
}

_SERVING: Final = web.RequestKey("gateway", Gateway)
_LOGIN: Final = web.RequestKey[Login | LouverError]("login")
_ACCEPTED: Final = {"*/*": "json", "application/*": "json", "text/*": "csv"} | {
    MEDIA_TYPES[name].partition(";")[0]: name for name in ("json", "csv", "arrow")
}


class Asking(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What any body may say. A misspelt key is refused, since a `role` or `spend` must not go unheeded."""

    source: str | None = None
    role: str | None = None


T = TypeVar("T", bound=Asking)


@web.middleware
async def as_one_policy(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Checks the key or token, which may take a wait, and keeps the request's gateway open to its end.

    A bad one is refused by `login_of`, so that each route answers in its own shape.
    """
    if secret := _secret(request):
        try:
            request[_LOGIN] = await request.app[GATEWAY].latest.log_in(secret, address_of(request))
        except LouverError as error:
            request[_LOGIN] = error
    try:
        return await handler(request)
    finally:
        _release(request)


def gateway_of(request: web.Request) -> Gateway:
    """The latest when the request first asked, and the same from then on."""
    if (gateway := request.get(_SERVING)) is None:
        gateway = request[_SERVING] = request.app[GATEWAY].latest
        gateway.serving.add(id(request))
    return gateway


def address_of(request: web.Request) -> str | None:
    """The client's, behind any trusted proxy. Raises if the policy takes no requests from there."""
    forwarded = request.headers.getall("X-Forwarded-For", ())
    return request.app[GATEWAY].guard.doors.address(request.remote, forwarded)


def is_from_another_origin(request: web.Request) -> bool:
    """Only browsers name the page that a request comes from."""
    origin = request.headers.get("Origin", "")
    return bool(origin) and origin.partition("://")[2] != request.host


def login_of(request: web.Request) -> Login:
    login: Login | LouverError | None = request.get(_LOGIN)
    if login is None:
        address_of(request)
        raise Refusal(BAD_LOGIN, "the request has no API key", "Send the header Authorization: Bearer KEY.")
    if isinstance(login, LouverError):
        raise login
    return login


def caller_of(request: web.Request) -> Caller:
    """For routes whose body is another API's, so that the role comes in a header."""
    return _caller(request, login_of(request), None)


async def session_of(request: web.Request, shape: type[T]) -> tuple[Session, T]:
    """The key is checked before the body is read, and again after, under the policy of that moment."""
    login = login_of(request)
    body = await _body(request, shape)
    caller = _caller(request, login, body.role)
    return Session(gateway_of(request), caller, body.source, "http", address_of(request)), body


def _secret(request: web.Request) -> str:
    if (header := request.headers.get("Authorization")) is None:
        return request.headers.get("x-api-key", "")
    scheme, _, secret = header.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _caller(request: web.Request, login: Login, role: str | None) -> Caller:
    end_users = request.headers.getall("Louver-User", [None])
    if len(end_users) > 1:
        raise Rejected(400, "the header Louver-User is given more than once")
    role = request.headers.get("Louver-Role") if role is None else role
    return gateway_of(request).identity.caller(login, role, end_users[0])


def _release(request: web.Request) -> None:
    if gateway := request.pop(_SERVING, None):
        gateway.serving.discard(id(request))


async def read_body(request: web.Request, limit: int | None) -> bytes:
    """At most `limit` bytes, once any compression is undone."""
    content, size = request.content, request.content_length or 0
    try:
        # A small body has mostly come with its headers, and then needs no timer.
        data = bytearray(content.read_nowait())
        if not content.at_eof():
            async with asyncio.timeout(BODY_SECONDS * (1 + min(size, limit or size) // BODY_LIMIT)):
                while (limit is None or max(size, len(data)) <= limit) and (piece := await content.readany()):
                    data += piece
    except TimeoutError:
        raise Rejected(408, f"the body did not arrive within {BODY_SECONDS:g} seconds") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise Rejected(400, "the body cannot be read as JSON in UTF-8") from None
    if limit is not None and max(size, len(data)) > limit:
        most = f"{limit:,} bytes" if limit % (1 << 20) else f"{limit >> 20} MB"
        raise Rejected(413, f"the body is over the limit of {most}")
    return bytes(data)


async def _body(request: web.Request, shape: type[T]) -> T:
    """Numbers with a fraction are read as decimals, so that none of their digits is lost."""
    data = await read_body(request, BODY_LIMIT)
    try:
        return msgspec.json.Decoder(shape, float_hook=Decimal).decode(data.decode("utf-8-sig"))
    except msgspec.DecodeError as error:
        raise Rejected(400, f"the body is not as this route expects: {str(error)[:200]}") from None
    except RecursionError:
        raise Rejected(400, "the body is nested too deeply") from None
    except (UnicodeError, ArithmeticError):
        raise Rejected(400, "the body cannot be read as JSON in UTF-8") from None


def format_of(request: web.Request) -> str:
    """The most preferred of the formats in `Accept`; between equals, a named type beats a wildcard."""
    offers = []
    for item in (request.headers.get("Accept") or "*/*").lower().replace(" ", "").split(","):
        media, *parameters = item.split(";")
        weight = next((text[2:].rstrip("0").rstrip(".") for text in parameters if text.startswith("q=")), "1")
        # Weights have one digit before the point, so they sort as text.
        if (name := _ACCEPTED.get(media)) and weight not in ("", "0"):
            lossless = name == "arrow" and "lossless=true" in parameters
            offers.append((weight, "*" not in media, "lossless arrow" if lossless else name))
    if not offers:
        raise Rejected(
            406, f"Accept must allow one of: {', '.join(name for name in _ACCEPTED if '*' not in name)}"
        )
    return max(offers, key=lambda offer: offer[:2])[2]
