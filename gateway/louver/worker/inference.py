"""Serves the model files in a folder over the Open Inference Protocol. A file is read again when it changes.

A request has a tensor for each column, by name, or one tensor of rows with the columns in the model's order.
"""

import asyncio
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from aiohttp import web

from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array, Batch, read_request, write_reply
from louver.training.encoding import Category, Number
from louver.training.model import Model, load, path_of
from louver_connectors.duckdb.folder import Stamp, stamp


def routes(folder: Path) -> list[web.RouteDef]:
    def model_for(request: web.Request) -> Model:
        path = path_of(folder, request.match_info["name"])
        return _loaded(path, stamp(path))

    async def server(_: web.Request) -> web.Response:
        return web.json_response({"name": "louver", "version": version("louver"), "extensions": []})

    async def health(request: web.Request) -> web.Response:
        return web.json_response({request.match_info["state"]: True})

    async def ready(request: web.Request) -> web.Response:
        await asyncio.to_thread(model_for, request)
        return web.json_response({"name": request.match_info["name"], "ready": True})

    async def metadata(request: web.Request) -> web.Response:
        model = await asyncio.to_thread(model_for, request)
        return web.json_response({"name": request.match_info["name"], **_described(model)})

    async def infer(request: web.Request) -> web.Response:
        body, size = await request.read(), request.headers.get("Inference-Header-Content-Length")
        if size is not None and not (size.isascii() and size.isdigit() and len(size) < 12):
            raise Refusal(BAD_VALUE, "Inference-Header-Content-Length must be a number of bytes")

        def answer() -> bytes:
            model, batch = model_for(request), read_request(body, None if size is None else int(size))
            scores = model.scores(model.encoding.encode(_columns(model, batch)))
            labels = {"label": scores.argmax(axis=1)} if model.classes else {}
            return write_reply(request.match_info["name"], batch, {"scores": scores, **labels})

        return web.Response(body=await asyncio.to_thread(answer), content_type="application/json")

    return [
        web.get("/v2", server),
        web.get("/v2/health/{state:live|ready}", health),
        web.get("/v2/models/{name}", metadata),
        web.get("/v2/models/{name}/ready", ready),
        web.post("/v2/models/{name}/infer", infer),
    ]


@lru_cache(maxsize=32)
def _loaded(path: Path, _: Stamp) -> Model:
    return load(path)


def _described(model: Model) -> dict[str, Any]:
    def tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
        return {"name": name, "datatype": datatype, "shape": [-1, *shape]}

    columns = model.encoding.columns
    return {
        "platform": "louver",
        "inputs": [tensor(c.name, "FP64" if isinstance(c, Number) else "BYTES", 1) for c in columns],
        "outputs": [
            tensor("scores", "FP64", len(model.classes) or 1),
            *[tensor("label", "INT64")] * bool(model.classes),
        ],
        "parameters": {"classes": model.classes},
    }


def _columns(model: Model, batch: Batch) -> dict[str, Array]:
    columns, tensors = model.encoding.columns, {tensor.name: tensor.values for tensor in batch.tensors}
    if len(tensors) == 1:
        [values] = tensors.values()
        # Values that came as a flat list are one row, unless the model has one column.
        flat = values.ndim == 1 or len(values) == len(columns) == 1
        if values.shape[1:] != (len(columns),) and not (flat and len(columns) in (1, values.size)):
            message = (
                f"the model takes {len(columns)} columns: one tensor of that width, or a tensor for each"
            )
            raise Refusal(BAD_VALUE, message, f"They are, in order: {', '.join(model.encoding.names)}.")
        tensors = dict(zip(model.encoding.names, values.reshape(-1, len(columns)).T, strict=True))
    elif any(values.size != len(values) for values in tensors.values()):
        raise Refusal(BAD_VALUE, "a tensor for one column has one value a row")
    return {c.name: _values(c, tensors[c.name].ravel()) for c in columns if c.name in tensors}


def _values(column: Number | Category, values: Array) -> Array:
    """In a tensor of numbers, a text is given as its position among the labels, or as -1 for any other."""
    if isinstance(column, Number) or column.holds != "text" or values.dtype == object:
        return values
    if not np.isin(values, np.arange(-1, column.width)).all():
        message = (
            f"column {column.name} takes text, or a label's position from 0 to {column.width - 1}, or -1"
        )
        raise Refusal(BAD_VALUE, message)
    return column.labels_at(values)
