"""POST /v1/sql. A result that was cut short never looks whole, to HTTP or to its format's parsers."""

import asyncio
import json
from contextlib import aclosing, closing, suppress
from decimal import Decimal
from time import monotonic
from typing import Any, Final, cast

import msgspec
from aiohttp import web

from louver.errors import Refusal
from louver.http.formats import FORMATS, encode
from louver.http.parameters import text_of, type_of
from louver.http.problems import BAD_REQUEST, problem
from louver.http.requests import MEDIA_TYPES, Asking, format_of, session_of
from louver.pipeline import Session
from louver.pipeline.clients.standing import confirm
from louver.pipeline.results import Result
from louver_connectors.types import TEXT

# This much is held back before the status is sent, so that most errors get their own.
_HELD_BACK: Final = 1 << 20
_PIECE: Final = 128 << 10
# An answer that takes more seconds than this is sent only if its caller is still allowed in.
_MOMENT: Final = 1.0
_NOTICE_HEADERS: Final = 10
_NOTICE_LENGTH: Final = 400


class Question(Asking):
    sql: str
    params: list[Any] | None = None
    spend: Decimal | None = None
    timezone: str | None = None


async def answer(request: web.Request) -> web.StreamResponse:
    session, question = await session_of(request, Question)
    format = format_of(request)
    for name, value in (("louver.spend", question.spend), ("timezone", question.timezone)):
        if value is not None:
            session.settings.set(name, str(value))
    began = monotonic()
    with closing(await _run(session, text_of(question.sql, TEXT) or "", question.params)) as result:
        return await _send(request, session, result, format, began)


async def _run(session: Session, sql: str, values: list[Any] | None) -> Result:
    if not values:
        return await session.query(sql)
    prepared = await session.prepare(sql, [type_of(value) for value in values])
    if len(values) != len(prepared.parameter_types):
        counts = f"{len(prepared.parameter_types)} parameters, but params has {len(values)}"
        raise Refusal(BAD_REQUEST, f"the statement takes {counts}")
    texts = map(text_of, values, prepared.parameter_types)
    nested = any(isinstance(value, list | dict) for value in values)
    return await session.run(prepared, await asyncio.to_thread(list, texts) if nested else list(texts))


async def _send(
    request: web.Request, session: Session, result: Result, format: str, began: float
) -> web.StreamResponse:
    encoder, first = FORMATS[format](result), bytearray()
    holds, source, transport = session.gateway.holds, session.source, request.transport

    def evict(_: Refusal) -> None:
        result.close()
        if transport:
            transport.abort()

    async def write(data: bytes) -> None:
        try:
            for start in range(0, len(data), _PIECE):
                holds.add(source, evict)
                await response.write(data[start : start + _PIECE])
        finally:
            holds.remove(source, evict)

    async with aclosing(encode(result, encoder)) as chunks:
        async for chunk in chunks:
            first += chunk
            if len(first) >= _HELD_BACK:
                break
        else:
            if monotonic() > began + _MOMENT:
                confirm(session)
            return web.Response(body=first, headers=_headers(result, format))
        response = web.StreamResponse(headers=_headers(result, format))
        try:
            await response.prepare(request)
            await write(bytes(first))
            async for chunk in chunks:
                confirm(session)
                await write(chunk)
        except Exception as error:
            result.close()
            if transport and not transport.is_closing():
                with suppress(ConnectionError):
                    await write(encoder.broken(cast(bytes, problem(error).body)))
                # Closing before the last chunk is how HTTP says that a body is not whole.
                transport.close()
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
