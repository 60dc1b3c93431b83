"""The routes, and the listener that serves them. A client that hangs up cancels what it asked for."""

import asyncio
import logging
import ssl
from typing import Final

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from louver.errors import STORE_DOWN, Fault
from louver.http import classifiers, console, language_models, mcp, openapi, sql, tokens, workers
from louver.http.problems import as_problems
from louver.http.replies import as_json
from louver.http.requests import BODY_LIMIT, GATEWAY, as_one_policy, caller_of, gateway_of
from louver.pipeline import Gateway

_SHUTDOWN_SECONDS: Final = 2.0
# Longer than load balancers usually keep an idle connection, so that they close it first.
_IDLE_SECONDS: Final = 650.0


class Server:
    def __init__(self, runner: web.AppRunner) -> None:
        self._runner = runner
        self.port: int = runner.addresses[0][1]

    async def close(self) -> None:
        await self._runner.cleanup()


def create_app(gateway: Gateway) -> web.Application:
    app = web.Application(middlewares=[as_problems, as_one_policy], client_max_size=BODY_LIMIT)
    app[GATEWAY] = gateway
    app.add_routes(
        [
            web.post("/v1/sql", sql.answer),
            web.get("/v1/budget", _budget),
            web.post("/v1/tokens/reveal", tokens.reveal),
            web.post("/v1/tokens/look-up", tokens.look_up),
            *language_models.routes(),
            *classifiers.routes(),
            *workers.routes(),
            *console.routes(),
            web.post("/mcp", mcp.answer),
            web.get("/livez", _live),
            web.get("/readyz", _ready),
            web.get("/metrics", _metrics),
            web.get("/openapi.json", _openapi),
        ]
    )
    return app


async def serve(gateway: Gateway, host: str, port: int, tls: ssl.SSLContext | None = None) -> Server:
    # aiohttp would log the text of a malformed request, API key and all.
    silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
    runner = web.AppRunner(
        create_app(gateway),
        handler_cancellation=True,
        access_log=None,
        logger=silent,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=_SHUTDOWN_SECONDS,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls, backlog=2048).start()
    except OSError:
        await runner.cleanup()
        raise
    return Server(runner)


async def _budget(request: web.Request) -> web.Response:
    caller = caller_of(request)
    return as_json(
        {"budgets": await asyncio.to_thread(gateway_of(request).budgets.status, caller.user, caller.roles)}
    )


async def _openapi(request: web.Request) -> web.Response:
    return as_json(openapi.document())


async def _live(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _ready(request: web.Request) -> web.Response:
    if request.query.get("only") == "state":
        await asyncio.to_thread(gateway_of(request).state.check)
    elif not await gateway_of(request).ready():
        raise Fault(STORE_DOWN, "a store or the state cannot be used")
    return web.Response(text="ok\n")


async def _metrics(request: web.Request) -> web.Response:
    return web.Response(body=gateway_of(request).metrics(), headers={"Content-Type": CONTENT_TYPE_LATEST})
