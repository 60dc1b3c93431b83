"""The routes, and the door that serves them."""

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from louver.errors import STORE_DOWN, Fault
from louver.http import classifiers, console, language_models, mcp, openapi, sql, tokens, workers
from louver.http.connections import Server, in_the_crowd
from louver.http.problems import as_problems
from louver.http.replies import as_json
from louver.http.requests import BODY_LIMIT, GATEWAY, as_one_policy, caller_of, gateway_of
from louver.pipeline import Gateway


def create_app(gateway: Gateway) -> web.Application:
    app = web.Application(middlewares=[as_problems, as_one_policy, in_the_crowd], client_max_size=BODY_LIMIT)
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


async def serve(gateway: Gateway) -> Server:
    runner = web.AppRunner(create_app(gateway), handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    return Server(runner)


async def _budget(request: web.Request) -> web.Response:
    return as_json({"budgets": await gateway_of(request).budgets_of(caller_of(request))})


async def _openapi(request: web.Request) -> web.Response:
    return as_json(openapi.document())


async def _live(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _ready(request: web.Request) -> web.Response:
    if request.query.get("only") == "state":
        await gateway_of(request).check_state()
    elif not await gateway_of(request).ready():
        raise Fault(STORE_DOWN, "a store or the state cannot be used")
    return web.Response(text="ok\n")


async def _metrics(request: web.Request) -> web.Response:
    metrics = gateway_of(request).metrics
    # One worker's own figures would look like counters that had gone down.
    if (text := await metrics.of_all() if metrics.of_all else metrics.text()) is None:
        raise Fault(STORE_DOWN, "the workers' metrics cannot be gathered")
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})
