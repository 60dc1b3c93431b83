"""Encrypted jobs. Their bodies are the Python client's and the worker's business."""

from functools import partial
from typing import Final

from aiohttp import web

from louver.http.requests import address_of, caller_of, gateway_of, read_body

_BODY_LIMIT: Final = 128 << 20


def routes() -> list[web.RouteDef]:
    return [web.post("/v1/workers/{worker}/{job}", _forward)]


async def _forward(request: web.Request) -> web.Response:
    caller, path = caller_of(request), request.match_info
    job = path["worker"], path["job"], request.query.get("name", "")
    body = partial(read_body, request, _BODY_LIMIT)
    reply = await gateway_of(request).workers.run(caller, address_of(request), *job, body)
    return web.Response(
        body=reply, content_type="application/octet-stream", headers={"Cache-Control": "no-store"}
    )
