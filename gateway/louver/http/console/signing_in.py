"""Lets in only administrators, and only by their own doing.

A cookie stands for a login, which is judged again at every request: it ends with its key or token, and when
the policy no longer names its user. A form counts only if it comes from the console and repeats its token.
"""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from typing import Final
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from louver.errors import BAD_LOGIN, FORBIDDEN, Refusal
from louver.http.console.pages import Visit, go_to, page
from louver.http.problems import Rejected, status_of
from louver.http.requests import address_of, gateway_of, is_from_another_origin, login_of, read_body
from louver.identity import Login
from louver.pipeline.bugs import shown

COOKIE: Final = "louver_console"
SESSION_SECONDS: Final = 8 * 3600
FORM_LIMIT: Final = 1 << 20

_PATH: Final = "/console"
_MOST_FIELDS: Final = 20


def guarded(show: Callable[[Visit], Awaitable[web.StreamResponse]]) -> Handler:
    async def handler(request: web.Request) -> web.StreamResponse:
        visit = None
        try:
            visit = await _visit(request)
            return await show(visit)
        except Exception as error:
            return await _refusal(request, error, visit)

    return handler


async def sign_in(request: web.Request) -> web.Response:
    try:
        secret = (await _form(request)).get("secret", "").strip()
        gateway = gateway_of(request)
        login = await gateway.log_in(secret, address_of(request))
        _admit(request, login)
        cookie = await asyncio.to_thread(
            gateway.state.sign_ins.begin, msgspec.json.encode(login), SESSION_SECONDS
        )
        Visit(request, login, {}, "").record("sign in")
    except Exception as error:
        return await _refusal(request, error, None)
    response = go_to(_PATH)
    # Where TLS ends in front, only the browser knows of it.
    secure = request.secure or request.headers.get("Origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, path=_PATH, httponly=True, samesite="Strict", secure=secure)
    return response


async def sign_out(visit: Visit) -> web.Response:
    await asyncio.to_thread(visit.gateway.state.sign_ins.end, visit.request.cookies.get(COOKIE, ""))
    response = go_to(_PATH)
    response.del_cookie(COOKIE, path=_PATH)
    return response


async def _visit(request: web.Request) -> Visit:
    posted = request.method == "POST"
    asked = await _form(request) if posted else request.query
    sign_ins, token = gateway_of(request).state.sign_ins, ""
    address_of(request)
    if "Authorization" in request.headers:
        # No other site can make a browser send this header.
        login = login_of(request)
    else:
        cookie = request.cookies.get(COOKIE, "")
        kept = await asyncio.to_thread(sign_ins.login, cookie) if cookie else None
        if kept is None:
            raise Refusal(BAD_LOGIN, "your session has ended" if cookie else "")
        login, token = msgspec.json.decode(kept, type=Login), sign_ins.form_token(cookie)
        if posted and not hmac.compare_digest(asked.get("token", "").encode(), token.encode()):
            raise Rejected(403, "this form is not from your present session; load its page again")
    _admit(request, login)
    return Visit(request, login, asked, token)


def _admit(request: web.Request, login: Login) -> None:
    if not gateway_of(request).identity.is_administrator(login):
        hint = 'The policy names them: "administrator: true" for a user, or "administrators" under "oidc".'
        raise Refusal(FORBIDDEN, f"user {login.name} is not an administrator", hint)


async def _form(request: web.Request) -> dict[str, str]:
    site = request.headers.get("Sec-Fetch-Site")
    if site != "same-origin" and (site or is_from_another_origin(request)):
        raise Rejected(403, "a page from another origin may not send this form")
    body = await read_body(request, FORM_LIMIT)
    try:
        return dict(parse_qsl(body.decode(), errors="strict", max_num_fields=_MOST_FIELDS))
    except ValueError:
        raise Rejected(400, "the body cannot be read as a form in UTF-8") from None


async def _refusal(request: web.Request, cause: Exception, visit: Visit | None) -> web.Response:
    error = shown(cause)
    status, headers = status_of(error)
    response = await page("error" if visit else "sign_in", lambda: {"visit": visit, "error": error}, status)
    response.headers.update(headers)
    return response
