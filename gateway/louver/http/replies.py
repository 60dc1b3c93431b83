"""A whole reply in JSON, which no cache may keep."""

import msgspec
from aiohttp import web


def as_json(body: object, status: int = 200) -> web.Response:
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    return web.Response(status=status, body=msgspec.json.encode(body), headers=headers)
