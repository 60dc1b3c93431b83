"""The Open Inference Protocol's routes. An error is `{"error": text}`, as that protocol has it."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from typing import Final

from aiohttp import web

from louver.errors import BAD_VALUE, Refusal
from louver.http.problems import Rejected, status_of, with_hint
from louver.http.replies import as_json
from louver.http.requests import address_of, caller_of, gateway_of, read_body
from louver.inference.classifiers.hardening import described
from louver.inference.classifiers.tensors import read_request, write_reply
from louver.inference.offloading import aside
from louver.pipeline.bugs import shown
from louver.pipeline.models.classifier_calls import ClassifierCall

_Handler = Callable[[web.Request], Awaitable[web.Response]]

_JSON_SIZE: Final = "Inference-Header-Content-Length"


def routes() -> list[web.RouteDef]:
    return [
        web.post("/v2/models/{name}/infer", partial(_in_own_shape, _infer)),
        web.get("/v2/models/{name}/ready", partial(_in_own_shape, _model_ready)),
        web.get("/v2/models/{name}", partial(_in_own_shape, _metadata)),
        web.get("/v2/health/live", _live),
        web.get("/v2/health/ready", partial(_in_own_shape, _ready)),
        web.get("/v2", _server),
        web.get("/v2/", _server),
        web.route("*", "/v2/models/{name}/versions/{rest:.+}", partial(_in_own_shape, _no_route)),
    ]


async def _in_own_shape(handler: _Handler, request: web.Request) -> web.Response:
    try:
        return await handler(request)
    except Exception as cause:
        error = shown(cause)
        return as_json({"error": with_hint(error)}, *status_of(error))


async def _infer(request: web.Request) -> web.Response:
    caller, name = caller_of(request), request.match_info["name"]
    with ClassifierCall(gateway_of(request), caller, "infer", address_of(request)) as call:
        await call.admit(name)
        body, json_size = (
            await read_body(request, caller.role.limits.prompt_size),
            request.headers.get(_JSON_SIZE),
        )
        if json_size is not None and not (json_size.isdecimal() and len(json_size) < 12):
            raise Refusal(BAD_VALUE, f"{_JSON_SIZE} must be a number of bytes")
        batch = await aside(len(body), read_request, body, None if json_size is None else int(json_size))
        answers = await call.answer(batch)
        reply = await aside(
            sum(answer.nbytes for answer in answers.values()), write_reply, name, batch, answers
        )
        return as_json(reply)


async def _metadata(request: web.Request) -> web.Response:
    with ClassifierCall(gateway_of(request), caller_of(request), "metadata", address_of(request)) as call:
        rule = await call.admit(request.match_info["name"])
        tensors = {"inputs": await call.inputs(), "outputs": described(rule)}
        return as_json({"name": rule.name, "versions": [], "platform": "louver", **tensors})


async def _model_ready(request: web.Request) -> web.Response:
    with ClassifierCall(gateway_of(request), caller_of(request), "ready", address_of(request)) as call:
        rule, ready = await call.admit(request.match_info["name"]), await call.ready()
        return as_json({"name": rule.name, "ready": ready}, 200 if ready else 503)


async def _live(request: web.Request) -> web.Response:
    return as_json({"live": True})


async def _ready(request: web.Request) -> web.Response:
    ready = await gateway_of(request).ready()
    return as_json({"ready": ready}, 200 if ready else 503)


async def _server(request: web.Request) -> web.Response:
    return as_json({"name": "louver", "version": version("louver"), "extensions": []})


async def _no_route(request: web.Request) -> web.Response:
    raise Rejected(404, "there is no such route; rows go to POST /v2/models/NAME/infer, with no version")
