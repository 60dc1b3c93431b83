"""A stand-in server of the Open Inference Protocol, and a gateway's callers."""

import http.client
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from aiohttp import web

from testbed.gateway import Served
from testbed.networks import Network, Rows
from testbed.upstream import Upstream


def scoring(upstream: Upstream, models: Mapping[str, Network]) -> Callable[[Any], Awaitable[web.Response]]:
    """A `handler` for the upstream. It leaves nothing in `received` but the last request."""

    async def answer(request: web.BaseRequest) -> web.Response:
        del upstream.received[:-1]
        inputs = upstream.received[0].body["inputs"]
        rows = np.column_stack([np.reshape(one["data"], one["shape"]) for one in inputs])
        scores = models[request.path.split("/")[-2]].scores(rows)
        return web.json_response({"outputs": [tensor(scores, "probabilities")]})

    return answer


def tensor(values: Rows | list[Any], name: str = "x", datatype: str = "FP64") -> dict[str, Any]:
    array = np.asarray(values)
    return {"name": name, "shape": array.shape, "datatype": datatype, "data": array.ravel().tolist()}


class Callers:
    """All users of one gateway, over one connection. A user's key is `key-` and their name."""

    def __init__(self, gateway: Served) -> None:
        self.gateway = gateway
        self._connection = http.client.HTTPConnection(urlsplit(gateway.url).netloc, timeout=120)
        self.headers: dict[str, str] = {}

    def send(self, user: str, path: str, body: object = None) -> tuple[int, Any]:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(
            "POST" if data else "GET", path, data, {"Authorization": f"Bearer key-{user}"}
        )
        response = self._connection.getresponse()
        self.headers = dict(response.headers)
        return response.status, json.load(response)

    def infer(self, user: str, model: str, rows: Rows | list[Any]) -> tuple[int, Any]:
        """The status, and each output's values by name, or else the error's text."""
        status, reply = self.send(user, f"/v2/models/{model}/infer", {"inputs": [tensor(rows)]})
        if status != 200:
            return status, reply["error"]
        return status, {one["name"]: np.reshape(one["data"], one["shape"]) for one in reply["outputs"]}

    def audit(self) -> list[dict[str, Any]]:
        files = sorted((self.gateway.state / "audit").iterdir())
        return [json.loads(line)["event"] for file in files for line in file.read_text().splitlines()]

    def close(self) -> None:
        self._connection.close()
