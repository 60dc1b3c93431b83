"""A worker's routes. All but the health checks need its key, and whoever has that may speak for any user."""

import hmac
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Final
from urllib.parse import unquote

from aiohttp import web
from aiohttp.typedefs import Handler

from louver.errors import BAD_LOGIN, BAD_VALUE, Refusal
from louver.extras import need
from louver.worker import inference
from louver.worker.children import Children, Order
from louver.worker.failures import failure

_BODY_LIMIT: Final = 128 << 20
_OPEN: Final = ("/livez", "/v2/health/live", "/v2/health/ready")


def create_app(key: str, state: Path, models: Path, processes: int) -> web.Application:
    children = Children(state, models, processes)
    expected = f"Bearer {key}".encode()

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path not in _OPEN and not hmac.compare_digest(given, expected):
            return _response(
                401, failure(Refusal(BAD_LOGIN, "this worker needs its key, as a Bearer token"))[1]
            )
        try:
            return await handler(request)
        except web.HTTPException as error:
            return _response(error.status, failure(Refusal(BAD_VALUE, error.reason.lower()))[1])
        except Exception as error:
            return _response(*failure(error))

    async def job(request: web.Request) -> web.Response:
        need("he", "Pyfhel")
        user, name = (unquote(request.headers.get(header, "")) for header in ("Louver-User", "Louver-Name"))
        if not user:
            raise Refusal(BAD_VALUE, "a job needs the header Louver-User")
        result = await children.run(Order(request.match_info["job"], user, name, await request.read()))
        return _response(result.status, result.body)

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def with_children(_: web.Application) -> AsyncIterator[None]:
        await children.warm()
        yield
        await children.close()

    app = web.Application(middlewares=[admit], client_max_size=_BODY_LIMIT)
    app.add_routes([web.post("/v1/jobs/{job}", job), web.get("/livez", live), *inference.routes(models)])
    app.cleanup_ctx.append(with_children)
    return app


def _response(status: int, body: bytes) -> web.Response:
    kind = "application/octet-stream" if status == 200 else "application/json"
    return web.Response(status=status, body=body, content_type=kind)
