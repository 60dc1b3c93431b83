"""A stand-in for a model's provider. It speaks OpenAI's chat API, and answers with what it was told."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiohttp import web


@asynccontextmanager
async def stand_in(heard: list[str]) -> AsyncIterator[str]:
    """Gives its base URL. `heard` holds the last prompt."""

    async def answer(request: web.BaseRequest) -> web.Response:
        body = await request.json()
        heard[:] = [str(body["messages"][-1]["content"])]
        message = {"role": "assistant", "content": f"Noted: {heard[0]}"}
        choice = {"index": 0, "finish_reason": "stop", "delta" if body.get("stream") else "message": message}
        reply = {"id": "demo", "object": "chat.completion", "created": 0, "model": "", "choices": [choice]}
        if not body.get("stream"):
            return web.json_response(reply)
        chunk = msgspec.json.encode(reply | {"object": "chat.completion.chunk"})
        return web.Response(body=b"data: %b\n\ndata: [DONE]\n\n" % chunk, content_type="text/event-stream")

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        await runner.cleanup()
