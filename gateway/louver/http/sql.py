"""POST /v1/sql. A result that was cut short never looks whole, to HTTP or to its format's parsers."""

import json
from contextlib import aclosing, closing, suppress
from decimal import Decimal
from typing import Any, Final, cast

import msgspec
from aiohttp import web
from msgspec import Struct

from louver.errors import Refusal
from louver.http.formats import FORMATS, encode
from louver.http.problems import BAD_REQUEST, problem
from louver.http.requests import GATEWAY, MEDIA_TYPES, body_of, format_of, text_of, type_of, user_of
from louver.pipeline import Session
from louver.pipeline.results import Result
from louver_connectors.types import TEXT

# This much is held back before the status is sent, so that most errors get their own.
_HELD_BACK: Final = 1 << 20
_NOTICE_HEADERS: Final = 10
_NOTICE_LENGTH: Final = 400


class Question(Struct, forbid_unknown_fields=True):
    sql: str
    source: str | None = None
    params: list[Any] | None = None
    role: str | None = None
    spend: Decimal | None = None
    timezone: str | None = None


async def answer(request: web.Request) -> web.StreamResponse:
    user, format = user_of(request), format_of(request)
    question = await body_of(request, Question)
    session = request.app[GATEWAY].session(
        user, role=question.role, source=question.source, door="http", address=request.remote
    )
    for name, value in (("louver.spend", question.spend), ("timezone", question.timezone)):
        if value is not None:
            session.settings.set(name, str(value))
    with closing(await _run(session, text_of(question.sql, TEXT) or "", question.params)) as result:
        return await _send(request, result, format)


async def _run(session: Session, sql: str, values: list[Any] | None) -> Result:
    if not values:
        return await session.query(sql)
    prepared = await session.prepare(sql, [type_of(value) for value in values])
    if len(values) != len(prepared.parameter_types):
        counts = f"{len(prepared.parameter_types)} parameters, but params has {len(values)}"
        raise Refusal(BAD_REQUEST, f"the statement takes {counts}")
    return await session.run(prepared, list(map(text_of, values, prepared.parameter_types)))


async def _send(request: web.Request, result: Result, format: str) -> web.StreamResponse:
    encoder, first = FORMATS[format](result), bytearray()
    async with aclosing(encode(result, encoder)) as chunks:
        async for chunk in chunks:
            first += chunk
            if len(first) >= _HELD_BACK:
                break
        else:
            return web.Response(body=first, headers=_headers(result, format))
        response = web.StreamResponse(headers=_headers(result, format))
        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                await response.write(first)
                async for chunk in chunks:
                    await response.write(chunk)
            except ConnectionError:
                raise
            except Exception as error:
                result.close()
                await response.write(encoder.broken(cast(bytes, problem(error).body)))
                # Closing before the last chunk is how HTTP says that a body is not whole.
                if request.transport:
                    request.transport.close()
        return response


def _headers(result: Result, format: str) -> list[tuple[str, str]]:
    headers = [("Content-Type", MEDIA_TYPES[format]), ("Cache-Control", "no-store")]
    if format == "csv":
        # CSV has no room for remarks. As JSON in ASCII, they cannot break out of a header.
        notices = result.notices[:_NOTICE_HEADERS]
        headers += [("Louver-Notice", json.dumps(notice[:_NOTICE_LENGTH])) for notice in notices]
        if result.privacy:
            cost = {
                key: value
                for key, value in msgspec.structs.asdict(result.privacy).items()
                if key != "margins"
            }
            headers.append(("Louver-Privacy", json.dumps(cost)))
    return headers
