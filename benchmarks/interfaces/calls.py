"""Calls to models, beside a relay that reads nothing; and encrypted jobs, beside the same in clear.

Each stand-in for a model answers at once, so the ratios are far above those in front of a real one.
"""

import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Final
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pyarrow as pa
from aiohttp import web
from faker import Faker

from benchmarks.interfaces import shop
from benchmarks.interfaces.bare import streamed
from benchmarks.interfaces.cells import Cell, Work, again
from benchmarks.interfaces.ways import Sides
from testbed.classifying import scoring, tensor
from testbed.cloud import WORKER_KEY, Worker
from testbed.networks import Network
from testbed.upstream import Turn, Upstream, last_text


def _chat(text: str) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": text}]}


# Each route's model, the body that holds a text, and what to count in the reply.
_ROUTES: Final[dict[str, tuple[str, Callable[[str], dict[str, Any]], bytes]]] = {
    "chat/completions": ("openai", _chat, b"!"),
    "completions": ("openai", lambda text: {"prompt": text}, b"!"),
    "responses": ("openai", lambda text: {"input": text}, b"!"),
    "messages": ("anthropic", lambda text: _chat(text) | {"max_tokens": 4096}, b"!"),
    "messages/count_tokens": ("anthropic", _chat, b"input_tokens"),
    "embeddings": ("embedder", lambda text: {"input": text.split("! ")}, b'"index"'),
}
# About 200 bytes, and 8 KB. The model says the prompt back, four characters to an event.
_SENTENCES: Final = {"small": 3, "large": 120}
_FEATURES: Final = 30
_USER: Final = "app"
_USERS: Final = (_USER, "voter")
_OTHERS: Final = "Other calls"
# Smoothing takes this many noisy copies of a row by default.
_SIGMA, _COPIES = 0.25, 1100


def backends(folder: Path, stack: ExitStack) -> dict[str, Any]:
    """Starts the models and the worker, and gives the policy's sections for them."""
    talker, embedder, classifier = (stack.enter_context(Upstream()) for _ in range(3))
    talker.script = lambda body: Turn(last_text(body), step=4)
    vector = json.dumps(np.random.default_rng().normal(size=1536).round(9).tolist())

    async def embed(request: web.BaseRequest) -> web.Response:
        count = len(embedder.received.pop().body["input"])
        data = ",".join(
            f'{{"object": "embedding", "index": {n}, "embedding": {vector}}}' for n in range(count)
        )
        return web.json_response(text=f'{{"object": "list", "model": "m", "data": [{data}]}}')

    embedder.handler = embed
    layer = np.random.default_rng().normal(size=(_FEATURES, 2)), np.zeros(2)
    classifier.handler = scoring(classifier, {"credit": Network([layer])})
    stack.callback((worker := Worker(folder)).stop)
    models: dict[str, dict[str, Any]] = {
        "openai": {"api": "openai", "url": talker.url},
        "anthropic": {"api": "anthropic", "url": talker.url},
        "embedder": {"api": "openai", "url": embedder.url},
        "credit": {"api": "open-inference", "url": classifier.url.removesuffix("/v1")},
    }
    models["smoothed"] = models["credit"] | {"model": "credit", "smoothing": {"sigma": _SIGMA}}
    return {
        "models": models,
        "workers": {"cloud": {"url": f"http://127.0.0.1:{worker.port}", "api_key": WORKER_KEY}},
        "roles": {_USER: {"models": list(models), "workers": ["cloud"], "guard": "observe"}},
        "users": {user: {"roles": [_USER], "api_key": shop.key_of(user)} for user in _USERS},
        "limits": shop.LIMITS,
    }


def of_models(sides: Sides, models: dict[str, Any]) -> Iterator[Cell]:
    def both(model: str, path: str, amount: Callable[[bytes], int]) -> tuple[Work, Work]:
        relay = f"/relay/{urlsplit(models[model]['url']).port}{path}"
        return (
            lambda body: amount(sides.http(_USER, path, body)),
            lambda body: amount(sides.bare(relay, body)),
        )

    fake = Faker()
    for route, (model, holding, mark) in _ROUTES.items():
        pair = both(model, f"/v1/{route}", lambda reply, mark=mark: reply.count(mark))
        # The first call loads the model that finds names.
        pair[0](holding(shop.sentences(fake, 1)) | {"model": model})
        for stream, new in itertools.product((False, True) if mark == b"!" else (False,), (True, False)):
            options = {"model": model} | ({"stream": True} if stream else {})
            column = f"{'streamed' if stream else 'whole'}, {'new' if new else 'seen'} text"
            for size, count in _SENTENCES.items():
                texts = (shop.sentences(fake, count) for _ in itertools.count())
                bodies = (json.dumps(holding(text) | options).encode() for text in texts)
                bodies = bodies if new else again(next(bodies), *pair)
                yield Cell("Language models", f"`/v1/{route}`", column, size, *pair, bodies)
    names = "&".join(f"name={name}" for name, own in models.items() if own["api"] != "open-inference")
    yield Cell(
        "Language models", "`/v1/models`", "whole, seen text", "small",
        lambda _: len(json.loads(sides.http(_USER, "/v1/models"))["data"]),
        lambda _: len(json.loads(sides.bare(f"/models?{names}"))["data"]),
    )  # fmt: skip


def of_classifiers(sides: Sides, models: dict[str, Any]) -> Iterator[Cell]:
    relay = f"/relay/{urlsplit(models['credit']['url']).port}/v2/models/credit/infer"

    def asked(send: Callable[[object], bytes], rows: Any) -> Any:
        [output, *_] = json.loads(send({"inputs": [tensor(rows)]}))["outputs"]
        return np.reshape(output["data"], output["shape"])

    def ours(model: str) -> Work:
        return lambda rows: len(asked(partial(sides.http, _USER, f"/v2/models/{model}/infer"), rows))

    def plainly(rows: Any) -> Any:
        return asked(partial(sides.bare, relay), rows).argmax(axis=1)

    def smoothed_plainly(rows: Any) -> int:
        noise = np.random.default_rng().normal(0, _SIGMA, (len(rows), _COPIES, _FEATURES))
        return len([np.bincount(plainly(copies)).argmax() for copies in rows[:, None] + noise])

    for name, pair, large in (
        ("classifier", (ours("credit"), lambda rows: len(plainly(rows))), 1000),
        ("smoothed classifier", (ours("smoothed"), smoothed_plainly), 10),
    ):
        for size, count in ("small", 1), ("large", large):
            yield Cell(_OTHERS, f"{name}, over HTTP", "ratio", size, *pair, _features(count))


def of_worker(sides: Sides, large: int) -> Iterator[Cell]:
    cloud = sides.client(_USER).encrypted("cloud", keys=sides.folder / "my.keys")
    voters = [sides.client(user).encrypted("cloud") for user in _USERS]
    cloud.publish_model("sum", np.ones(_FEATURES))
    averages = "SELECT dept, avg(salary) AS mean FROM pay GROUP BY dept"

    def upload(frame: pd.DataFrame) -> int:
        cloud.upload("pay", frame, encrypt=["salary"])
        return len(frame)

    def upload_plainly(frame: pd.DataFrame) -> int:
        sides.bare("/uploads/pay", streamed(pa.table(frame)))
        return len(frame)

    def ask_plainly(sql: str) -> int:
        return len(pa.ipc.open_stream(sides.bare("/uploads", sql)).read_pandas())

    def look_up_plainly(key: int) -> int:
        return ask_plainly(f"SELECT salary FROM pay WHERE id = {key}")

    def predict_plainly(rows: Any) -> int:
        return len(np.frombuffer(sides.bare(f"/scores/{_FEATURES}", rows.tobytes())))

    def tally(number: int) -> int:
        invitation = cloud.open_tally(f"poll-{number}", ["yes", "no"], least=len(voters))
        for voter in voters:
            voter.vote(invitation, "yes")
        return int(cloud.close_tally(f"poll-{number}").sum())

    def tally_plainly(number: int) -> int:
        for user in _USERS:
            sides.bare(f"/uploads/{user}", streamed(pa.table({"choice": ["yes"]})))
        return ask_plainly(" UNION ALL ".join(f"FROM {user}" for user in _USERS))

    yield Cell(_OTHERS, "encrypted tally, from Python", "ratio", "small", tally, tally_plainly)
    for size, count in ("small", 100), ("large", large):
        salaries = np.random.default_rng().integers(20_000, 200_000, count)
        frame = pd.DataFrame({"id": range(count), "dept": np.arange(count) % 10, "salary": salaries})
        upload(frame), upload_plainly(frame)
        cloud.publish_list("pay-list", dict(enumerate(salaries.tolist())))
        jobs: dict[str, tuple[Work, Work, Iterator[Any]]] = {
            "upload": (upload, upload_plainly, itertools.repeat(frame)),
            "query": (lambda sql: len(cloud.sql(sql)), ask_plainly, itertools.repeat(averages)),
            "look-up": (lambda key: cloud.look_up("pay-list", key) > 0, look_up_plainly, itertools.count()),
            "predict": (
                lambda rows: len(cloud.predict("sum", rows)),
                predict_plainly,
                _features(count // 100),
            ),
        }
        for name, job in jobs.items():
            yield Cell(_OTHERS, f"encrypted {name}, from Python", "ratio", size, *job)


def _features(rows: int) -> Iterator[Any]:
    while True:
        yield np.random.default_rng().normal(size=(rows, _FEATURES))
