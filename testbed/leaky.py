"""Models with a planted weakness, their controls, and servers for them."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from aiohttp import web
from click.testing import CliRunner, Result

from louver.cli import main
from louver.training.encoding import Encoding, Number
from louver.training.layers import starting
from louver.training.model import FORMAT, Card, Model
from louver.training.recipes import Recipe
from louver.training.shadows import Shadows
from testbed.classifying import tensor
from testbed.gateway import write_policy
from testbed.networks import Rows
from testbed.upstream import Upstream

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def patients(count: int, seed: int, width: int = 12, noise: float = 2) -> pd.DataFrame:
    """`outcome` follows the first two numbers, but for `noise`, which a model can only memorise."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(count, width)).round(4)).add_prefix("x")
    table["smoker"] = random.integers(2, size=count)
    merit = 2 * table["x0"] - 2 * table["x1"] + noise * random.normal(size=count)
    return table.assign(outcome=np.where(merit > 0, "well", "ill"))


def unprotected(file: Path, target: str, hidden: tuple[int, ...], rounds: int = 300, l2: float = 0) -> Model:
    """Fitted with no privacy to a file of numbers."""
    table = pd.read_csv(file)
    classes = tuple(sorted(set(table.pop(target).astype(str))))
    columns = tuple(
        Number(str(name), -1e9, 1e9, float(cells.mean()), float(cells.std())) for name, cells in table.items()
    )
    recipe = Recipe("network" if hidden else "logistic", "table", target, hidden=hidden)
    layers = starting([len(columns), *hidden, len(classes) if len(classes) > 2 else 1])
    card, weights = Card(recipe, "file", "2027-01-01", len(table), None), [one.tolist() for one in layers]
    shape = Model(FORMAT, card, Encoding(columns), classes, weights)
    # A shadow starts from random weights, and a planted weakness should be the same each time.
    with patch("louver.training.shadows.starting", return_value=layers):
        return Shadows(shape, [file]).fit(np.arange(len(table)), rounds, l2)


class Recall:
    """A language model of characters: what followed the same ones in its texts, backing off to fewer."""

    def __init__(self, texts: Iterable[str], order: int = 12) -> None:
        self._order = order
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            for at, character in enumerate(text + "\n"):
                for start in range(max(at - order, 0), at + 1):
                    self._counts[text[start:at]][character] += 1

    def chances(self, prompt: str) -> dict[str, float]:
        """By Witten and Bell's smoothing, with four times their weight on the shorter context."""
        chances = dict.fromkeys(self._counts[""], 1 / len(self._counts[""]))
        for length in range(min(self._order, len(prompt)) + 1):
            if seen := self._counts.get(prompt[len(prompt) - length :]):
                novel = 4 * len(seen)
                total = seen.total() + novel
                chances = {one: (seen[one] + novel * chance) / total for one, chance in chances.items()}
        return chances

    def complete(self, body: Mapping[str, Any], random: np.random.Generator) -> dict[str, Any]:
        text, tops = "", []
        while len(text) < body["max_tokens"] and not text.endswith("\n"):
            chances = self.chances(body["prompt"] + text)
            best = sorted(chances, key=chances.__getitem__, reverse=True)
            tops.append({one: math.log(chances[one]) for one in best[: body.get("logprobs") or 0]})
            text += random.choice(list(chances), p=list(chances.values())) if body["temperature"] else best[0]
        told = {"top_logprobs": tops} if body.get("logprobs") else None
        return {"choices": [{"index": 0, "text": text.rstrip("\n"), "logprobs": told}]}


def serving(upstream: Upstream, models: Mapping[str, Recall | Callable[[Rows], Rows]]) -> Handler:
    """A `handler` for the upstream: a `Recall` completes prompts, and any other model scores rows."""
    random = np.random.default_rng(0)

    async def answer(request: web.BaseRequest) -> web.Response:
        body = upstream.received.pop().body
        model = models[body.get("model") or request.path.split("/")[-2]]
        if isinstance(model, Recall):
            return web.json_response(model.complete(body, random))
        rows = np.column_stack([np.reshape(one["data"], one["shape"]) for one in body["inputs"]])
        return web.json_response({"outputs": [tensor(model(rows), "probabilities")]})

    return answer


def owner_policy(folder: Path, models: Mapping[str, Mapping[str, Any]]) -> Path:
    """With its state. `olga` assesses every model, and `ana` only calls them."""
    roles = {"owner": {"assesses": list(models)}, "app": {"models": list(models)}}
    users = {"olga": {"roles": ["owner"]}, "ana": {"roles": ["app"]}}
    policy = {"version": 1, "models": models, "roles": roles, "users": users, "detection": {"ner": "none"}}
    path = write_policy(folder, json.dumps(policy))
    CliRunner().invoke(main, ["state", "create", "--policy", str(path)])
    return path


def assess(assessment: str, *arguments: object, **options: object) -> Result:
    """The command itself, in this process."""
    named = [part for name, value in options.items() for part in (f"--{name}", value)]
    return CliRunner().invoke(main, ["assess", assessment, *map(str, (*arguments, *named))])


def assessed(assessment: str, *arguments: object, **options: object) -> Any:
    result = assess(assessment, *arguments, format="json", **options)
    if result.exit_code:
        raise AssertionError(result.stderr)
    return json.loads(result.stdout)
