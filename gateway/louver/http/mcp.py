"""POST /mcp: the Model Context Protocol over streamable HTTP, with no sessions and no stream of its own."""

from importlib.metadata import version
from typing import Any, Final, Literal

import msgspec
from aiohttp import web

from louver.http.problems import Rejected
from louver.http.replies import as_json
from louver.http.requests import (
    BODY_LIMIT,
    address_of,
    caller_of,
    gateway_of,
    is_from_another_origin,
    read_body,
)
from louver.http.tools import TOOLS, Agent, encoded, listing
from louver.pipeline.bugs import shown

# Those that begin with `initialize`, to which newer clients fall back.
VERSIONS: Final = ("2025-03-26", "2025-06-18", "2025-11-25")
_NOT_JSON, _NOT_A_REQUEST, _NO_METHOD, _BAD_PARAMETERS = -32700, -32600, -32601, -32602


class _Message(msgspec.Struct):
    """One with no `id` is a notification, and one with no `method` is a reply."""

    jsonrpc: Literal["2.0"]
    id: int | str | None = None
    method: str | None = None
    params: dict[str, Any] | None = None


class _Failure(Exception):
    """JSON-RPC's own errors, as a code and a message."""


async def answer(request: web.Request) -> web.Response:
    agent = Agent(gateway_of(request), caller_of(request), address_of(request))
    if is_from_another_origin(request):
        raise Rejected(403, "a page from another origin may not call this route")
    try:
        message = msgspec.json.decode(await read_body(request, BODY_LIMIT), type=_Message)
    except (msgspec.DecodeError, RecursionError) as error:
        code = _NOT_A_REQUEST if isinstance(error, msgspec.ValidationError) else _NOT_JSON
        return _reply(None, 400, error={"code": code, "message": "the body must be one JSON-RPC message"})
    if message.id is None or message.method is None:
        return web.Response(status=202)
    try:
        return _reply(message.id, result=await _result(agent, message.method, message.params or {}))
    except _Failure as failure:
        return _reply(message.id, error=dict(zip(("code", "message"), failure.args, strict=True)))


def _reply(id: int | str | None, status: int = 200, **outcome: dict[str, Any]) -> web.Response:
    return as_json(encoded({"jsonrpc": "2.0", "id": id, **outcome}), status)


async def _result(agent: Agent, method: str, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            asked = params.get("protocolVersion")
            return {
                "protocolVersion": asked if asked in VERSIONS else VERSIONS[-1],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "louver", "version": version("louver")},
            }
        case "ping":
            return {}
        case "tools/list":
            return {"tools": listing()}
        case "tools/call":
            return await _call(agent, str(params.get("name")), params.get("arguments") or {})
    raise _Failure(_NO_METHOD, "method not found")


async def _call(agent: Agent, name: str, arguments: object) -> dict[str, Any]:
    """What goes wrong in a tool is its result, so that the model can read it and try otherwise."""
    if name not in TOOLS:
        raise _Failure(_BAD_PARAMETERS, f"there is no such tool; the tools are {', '.join(TOOLS)}")
    try:
        content = await msgspec.convert(arguments, TOOLS[name]).use(agent)
    except msgspec.ValidationError as error:
        return _failed(f"the arguments do not fit the tool: {str(error)[:200]}")
    except Exception as caught:
        refusal = shown(caught)
        return _failed(f"{refusal.message} (SQLSTATE {refusal.sqlstate}). {refusal.hint or ''}".strip())
    return {"content": [{"type": "text", "text": encoded(content).decode()}], "structuredContent": content}


def _failed(text: str) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": text}], "isError": True}
