"""The baseline of every HTTP route: a plain aiohttp server. It prints its port.

python -m benchmarks.interfaces.bare_server URL FOLDER
"""

import socket
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import uvloop
from aiohttp import ClientSession, web

from benchmarks.interfaces import bare_console
from benchmarks.interfaces.bare import Bare, streamed


async def application(store: Bare, folder: Path) -> web.Application:
    session, uploads = ClientSession(), duckdb.connect()

    async def query(request: web.Request) -> web.Response:
        return web.Response(body=getattr(store, request.match_info["format"])(*await request.json()))

    async def relay(request: web.Request) -> web.StreamResponse:
        url = f"http://127.0.0.1:{int(request.match_info['port'])}/{request.match_info['path']}"
        async with session.post(url, data=await request.read()) as reply:
            if reply.content_length:
                return web.Response(body=await reply.read())
            await (response := web.StreamResponse()).prepare(request)
            async for piece in reply.content.iter_any():
                await response.write(piece)
            return response

    async def models(request: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": name} for name in request.query.getall("name")]})

    async def upload(request: web.Request) -> web.Response:
        uploads.register("sent", pa.ipc.open_stream(await request.read()).read_all())
        uploads.execute(f"CREATE OR REPLACE TABLE {request.match_info['table']} AS FROM sent")
        return web.Response()

    async def query_uploads(request: web.Request) -> web.Response:
        return web.Response(body=streamed(uploads.sql(await request.json()).to_arrow_table()))

    async def scores(request: web.Request) -> web.Response:
        width = int(request.match_info["width"])
        rows = np.frombuffer(await request.read()).reshape(-1, width)
        return web.Response(body=(rows @ np.ones(width)).tobytes())

    app = web.Application(client_max_size=2**30)
    app.add_routes(
        [
            web.post("/query/{format}", query),
            web.post("/relay/{port}/{path:.*}", relay),
            web.get("/models", models),
            web.post("/uploads/{table}", upload),
            web.post("/uploads", query_uploads),
            web.post("/scores/{width}", scores),
            *bare_console.routes(store, folder),
        ]
    )
    return app


if __name__ == "__main__":
    listener, folder = socket.create_server(("127.0.0.1", 0)), Path(sys.argv[2])
    app = application(Bare(sys.argv[1], folder), folder)
    print(listener.getsockname()[1], flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())
