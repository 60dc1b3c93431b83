"""A stand-in for the servers of OpenAI and Anthropic that records every request.

By default it says back the last thing that it was told, in the route's own form, whole or as a stream.
A test sets `script` to make it say something else, or `handler` to answer with any bytes at all.
"""

import asyncio
import json
import threading
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from aiohttp import web

Object = dict[str, Any]


@dataclass
class Received:
    path: str
    headers: dict[str, str]
    raw: bytes
    body: Any


@dataclass
class Turn:
    """What the model says. A stream cuts each text every `step` characters."""

    text: str = ""
    arguments: str | None = None
    thinking: str | None = None
    step: int = 3
    extra: Object = field(default_factory=dict)

    def pieces(self, text: str | None) -> list[str]:
        return [text[at : at + self.step] for at in range(0, len(text), self.step)] if text else []


def last_text(body: Object) -> str:
    said = body.get("messages") or body.get("input") or body.get("prompt") or ""
    while not isinstance(said, str):
        said = said[-1] if isinstance(said, list) else said.get("content") or said.get("text") or ""
    return said


class Upstream:
    """It runs in a thread of its own. `hung_up` is set when a client leaves before its reply ends."""

    def __init__(self) -> None:
        self.reset()
        self._loop = asyncio.new_event_loop()
        self._runner = web.ServerRunner(
            web.Server(self._answer, handler_cancellation=True, loop=self._loop), shutdown_timeout=0.1
        )
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def reset(self) -> None:
        self.received: list[Received] = []
        self.script: Callable[[Object], Turn] = lambda body: Turn(last_text(body))
        self.handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]] | None = None
        self.hung_up = threading.Event()

    async def _start(self) -> str:
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        raw = await request.content.read()
        body = json.loads(raw)
        self.received.append(Received(request.path_qs, dict(request.headers), raw, body))
        try:
            if self.handler:
                return await self.handler(request)
            whole, events = _FORMS[request.path.removeprefix("/v1/")](self.script(body), body)
            if not body.get("stream"):
                return web.json_response(whole)
            response = await begin_stream(request)
            for event in events:
                await response.write(framed(event))
            return response
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.set()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def begin_stream(request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


def framed(event: Object | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def chunk(delta: Object, finish: str | None = None, **more: Any) -> Object:
    choice = {"index": 0, "delta": delta, "finish_reason": finish, **more}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": [choice],
    }


def chat(turn: Turn, body: Object) -> tuple[Object, Iterator[Object | str]]:
    def spelled(pieces: list[str]) -> Object:
        tokens = [
            {"token": piece, "logprob": -1.0, "bytes": [*piece.encode()], "top_logprobs": []}
            for piece in pieces
        ]
        return {"logprobs": {"content": tokens} if body.get("logprobs") else None}

    def events() -> Iterator[Object | str]:
        yield chunk({"role": "assistant", "content": ""})
        yield from (chunk({"reasoning_content": piece}) for piece in turn.pieces(turn.thinking))
        yield from (chunk({"content": piece}, **spelled([piece])) for piece in turn.pieces(turn.text))
        if turn.arguments:
            yield chunk({"tool_calls": [call | {"index": 0, "function": {"name": "send", "arguments": ""}}]})
        for piece in turn.pieces(turn.arguments):
            yield chunk({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
        yield chunk({}, finish)
        yield "[DONE]"

    call = {"id": "call_1", "type": "function", "function": {"name": "send", "arguments": turn.arguments}}
    finish = "tool_calls" if turn.arguments else "stop"
    message = {
        "role": "assistant",
        "content": turn.text,
        **({"tool_calls": [call]} if turn.arguments else {}),
    }
    choice = {"index": 0, "message": message, "finish_reason": finish, **spelled(turn.pieces(turn.text))}
    usage = {"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 30}
    return chunk({}) | {
        "object": "chat.completion",
        "choices": [choice],
        "usage": usage,
    } | turn.extra, events()


def _completion(turn: Turn, body: Object) -> tuple[Object, Iterator[Object | str]]:
    def one(text: str, finish: str | None) -> Object:
        choices = [{"index": 0, "text": text, "finish_reason": finish}]
        return chunk({}) | {"object": "text_completion", "choices": choices}

    events: list[Object | str] = [one(piece, None) for piece in turn.pieces(turn.text)]
    return one(turn.text, "stop"), iter([*events, one("", "stop"), "[DONE]"])


def _embeddings(turn: Turn, body: Object) -> tuple[Object, Iterator[Object]]:
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, -0.4111111111111111]}]
    return {"object": "list", "data": data, "model": "m", "usage": {"prompt_tokens": 5}}, iter(())


def _response(turn: Turn, body: Object) -> tuple[Object, Iterator[Object]]:
    def events() -> Iterator[Object]:
        yield {"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}
        for index, item in enumerate(items):
            at: Object = {"output_index": index, "item_id": item["id"]}
            empty: Object = {"content": []} if "content" in item else {"arguments": ""}
            yield {"type": "response.output_item.added", "output_index": index, "item": item | empty}
            if "content" in item:
                at["content_index"] = 0
                yield {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
                name, key, text = "output_text", "text", turn.text
                at["logprobs"] = []
            else:
                name, key, text = "function_call_arguments", "arguments", item["arguments"]
            yield from ({"type": f"response.{name}.delta", **at, "delta": one} for one in turn.pieces(text))
            yield {"type": f"response.{name}.done", **at, key: text}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": whole}

    part = {"type": "output_text", "text": turn.text, "annotations": []}
    items: list[Object] = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}]
    if turn.arguments:
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "send"}
        items.append(call | {"arguments": turn.arguments})
    echoed = {key: body[key] for key in ("metadata", "tools", "previous_response_id") if key in body}
    whole: Object = {
        "id": "resp_1",
        "object": "response",
        "model": "m",
        "status": "completed",
        "output": items,
    }
    whole |= echoed | {"usage": {"input_tokens": 10, "output_tokens": 20}} | turn.extra
    return whole, (event | {"sequence_number": number} for number, event in enumerate(events()))


def _message(turn: Turn, body: Object) -> tuple[Object, Iterator[Object]]:
    def events() -> Iterator[Object]:
        yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
        for index, (block, kind, key, text) in enumerate(blocks):
            empty = {
                name: type(block[name])()
                for name in ("text", "thinking", "signature", "input")
                if name in block
            }
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            deltas = [{"type": kind, key: piece} for piece in turn.pieces(text)]
            deltas += (
                [{"type": "signature_delta", "signature": block["signature"]}] if "signature" in block else []
            )
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}}
        yield {"type": "message_stop"}

    blocks: list[tuple[Object, str, str, str]] = [
        ({"type": "text", "text": turn.text}, "text_delta", "text", turn.text)
    ]
    if turn.thinking:
        thinking = {"type": "thinking", "thinking": turn.thinking, "signature": "c2lnbmVk"}
        blocks.insert(0, (thinking, "thinking_delta", "thinking", turn.thinking))
    if turn.arguments:
        use = {"type": "tool_use", "id": "toolu_1", "name": "send", "input": json.loads(turn.arguments)}
        blocks.append((use, "input_json_delta", "partial_json", turn.arguments))
    whole: Object = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "stop_reason": "end_turn",
    }
    usage = {"input_tokens": 10, "output_tokens": 20}
    whole |= {"content": [block for block, *_ in blocks], "usage": usage} | turn.extra
    return whole, events()


_FORMS: dict[str, Callable[[Turn, Object], tuple[Object, Iterator[Object | str]]]] = {
    "chat/completions": chat,
    "completions": _completion,
    "embeddings": _embeddings,
    "responses": _response,
    "messages": _message,
    "messages/count_tokens": lambda turn, body: ({"input_tokens": 10}, iter(())),
}
