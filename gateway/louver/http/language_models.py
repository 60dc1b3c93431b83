"""OpenAI's and Anthropic's routes. Errors have the API's own shape, in a stream too."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Final

from aiohttp import web

from louver.errors import FORBIDDEN, Refusal
from louver.http.problems import status_of, with_hint
from louver.http.replies import as_json
from louver.http.requests import address_of, caller_of, gateway_of, read_body
from louver.inference.language.failures import UpstreamFault
from louver.inference.language.routes import ROUTES, Route
from louver.inference.language.streams import framed
from louver.pipeline.bugs import shown
from louver.pipeline.models.language_calls import ModelCall

# The last keeps nginx from gathering a stream before it passes it on.
_EVENTS: Final = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_TYPES: Final = {
    401: "authentication_error",
    403: "permission_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


def routes() -> list[web.RouteDef]:
    return [
        *(web.post(f"/v1/{route.path}", partial(_relay, route)) for route in ROUTES),
        web.get("/v1/models", _models),
        web.get("/v1/models/{name:.+}", _models),
    ]


async def _relay(route: Route, request: web.Request) -> web.StreamResponse:
    stream = None
    try:
        caller = caller_of(request)
        with ModelCall(gateway_of(request), caller, route, address_of(request)) as call:
            await call.admit()
            body = await read_body(request, caller.role.limits.prompt_size)
            betas = request.headers.get("anthropic-beta", "") if route.api == "anthropic" else ""
            if (reply := await call.send(body, betas)) is not None:
                return as_json(reply)
            stream = web.StreamResponse(headers=_EVENTS)
            await stream.prepare(request)
            await _pass_on(call.events(), stream)
    except Exception as error:
        if stream is None:
            return _error_response(error, route.api)
        if not isinstance(error, ConnectionError):
            _, body_of_error, _ = _error(error, route.api)
            if route.stores:
                # Its own event has the fields at the top, while clients raise only for `error`.
                body_of_error |= body_of_error["error"] | {"type": "error"}
            with suppress(ConnectionError):
                await stream.write(framed(body_of_error, named="type" in body_of_error))
    return stream


async def _pass_on(events: AsyncGenerator[bytes, None], stream: web.StreamResponse) -> None:
    async with aclosing(events):
        async for some in events:
            await stream.write(some)


async def _models(request: web.Request) -> web.Response:
    """One answer has the fields of both APIs."""
    try:
        names = gateway_of(request).models.of(caller_of(request))
        if (name := request.match_info.get("name")) and name not in names:
            raise Refusal(FORBIDDEN, "there is no such model that this role may call")
    except Exception as error:
        return _error_response(error, "anthropic" if "anthropic-version" in request.headers else "openai")
    fixed = {"object": "model", "created": 0, "owned_by": "louver"}
    fixed |= {"type": "model", "created_at": "1970-01-01T00:00:00Z"}
    listed = {one: {"id": one, "display_name": one, **fixed} for one in names}
    ends = {"first_id": min(names, default=None), "last_id": max(names, default=None)}
    body = listed[name] if name else {"object": "list", "data": [*listed.values()], "has_more": False, **ends}
    return as_json(body)


def _error_response(cause: Exception, api: str) -> web.Response:
    status, body, headers = _error(cause, api)
    return as_json(body, status, headers)


def _error(cause: Exception, api: str) -> tuple[int, dict[str, Any], dict[str, str]]:
    error, details = shown(cause), {}
    status, headers = status_of(error)
    if isinstance(error, UpstreamFault):
        status, details = error.status, error.details
        if error.retry_after or status == 429:
            headers["Retry-After"] = error.retry_after or "1"
        if not error.repeatable:
            # The official clients heed this, and would otherwise send the call again.
            headers["x-should-retry"] = "false"
    kind = details.get("type") or _TYPES.get(
        status, "api_error" if status >= 500 else "invalid_request_error"
    )
    message = with_hint(error)
    if api == "anthropic":
        return status, {"type": "error", "error": {"type": kind, "message": message}}, headers
    return (
        status,
        {"error": {"message": message, "param": None, "code": None, **details, "type": kind}},
        headers,
    )
