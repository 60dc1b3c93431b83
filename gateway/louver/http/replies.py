"""A whole reply in JSON, which no cache may keep."""

from collections.abc import Mapping

import msgspec
from aiohttp import web


def as_json(body: object, status: int = 200, headers: Mapping[str, str] = {}) -> web.Response:
    """A body of bytes is JSON already."""
    data = body if isinstance(body, bytes) else msgspec.json.encode(body)
    fixed = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    return web.Response(status=status, body=data, headers={**fixed, **headers})
