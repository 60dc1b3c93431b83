"""From a token to its value and back, for the roles that may."""

from typing import Annotated

import msgspec
from aiohttp import web

from louver.http.replies import as_json
from louver.http.requests import Asking, session_of
from louver.pipeline import reveal as crossing


class Reveal(Asking):
    token: str
    reason: str
    tag: str | None = None
    key_version: Annotated[int, msgspec.Meta(ge=1, le=10**6)] | None = None


class LookUp(Asking):
    tag: str
    value: str


async def reveal(request: web.Request) -> web.Response:
    session, asked = await session_of(request, Reveal)
    value = await crossing.reveal(session, asked.token, asked.reason, asked.tag, asked.key_version)
    return as_json({"value": value})


async def look_up(request: web.Request) -> web.Response:
    session, asked = await session_of(request, LookUp)
    return as_json({"token": await crossing.token_for(session, asked.tag, asked.value)})
