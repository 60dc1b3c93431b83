"""Connections to the policy's classifiers. No upstream's error text, id or header is passed on."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from functools import cached_property
from typing import Final
from urllib.parse import quote, urlsplit

import msgspec

from louver.errors import BAD_VALUE, FORBIDDEN, Refusal
from louver.guard.models.classifiers import ClassifierWatch
from louver.identity import Caller
from louver.inference.classifiers.constraints import Constraints
from louver.inference.classifiers.tensors import BYTES_A_VALUE, Array, Batch, Described, read_scores
from louver.inference.offloading import aside
from louver_connectors.models.endpoint import Endpoint, EndpointError
from louver_policies.classifiers import Classifier
from louver_policies.model import Policy

_OWN_PATH: Final = re.compile(r"(.*/v2/models/[^/]+(?:/versions/[^/]+)?)(?:/infer)?")
_REQUESTS_FAULT: Final = (400, 413, 422)


class _Metadata(msgspec.Struct):
    inputs: list[Described] | None = None


class OpenClassifier:
    """Its calls raise an `EndpointError` where the upstream fails."""

    def __init__(self, rule: Classifier) -> None:
        self.rule = rule
        url = urlsplit(rule.url)
        path = url.path.rstrip("/")
        own = _OWN_PATH.fullmatch(path)
        path = own[1] if own else f"{path.removesuffix('/v2')}/v2/models/{quote(rule.upstream)}"
        headers = {"Authorization": f"Bearer {rule.api_key}"} if rule.api_key else {}
        self.endpoint = Endpoint(url._replace(path=path).geturl(), headers, rule.timeout)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.rule)

    async def scores(self, batch: Batch) -> Array:
        body = await aside(batch.size * BYTES_A_VALUE, batch.body, self.rule.scores)
        response = await self.endpoint.post("infer", body, None)
        status, reply = response.status, await response.read()
        if status in _REQUESTS_FAULT:
            hint = "Check the names, shapes and datatypes of the inputs."
            raise Refusal(BAD_VALUE, f"model {self.rule.name} refused the request", hint)
        if status != 200:
            raise EndpointError(f"failed: its upstream answered {status}")
        return await aside(len(reply), read_scores, reply, len(batch), self.rule.scores)

    async def inputs(self) -> list[Described]:
        """Their names, types and shapes, which callers need. Empty where the upstream does not tell."""
        response = await self.endpoint.get("")
        reply = await response.read()
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if response.status == 200:
                return msgspec.json.decode(reply, type=_Metadata).inputs or []
        return []

    async def ready(self) -> bool:
        response = await self.endpoint.get("ready")
        reply = await response.read()
        return response.status == 200 and not re.search(rb'"ready"\s*:\s*false', reply)


class Classifiers:
    """What the detectors have seen is handed on from `previous`."""

    def __init__(self, policy: Policy, previous: Classifiers | None) -> None:
        self.watch: ClassifierWatch = previous.watch if previous else ClassifierWatch()
        self._open = {name: OpenClassifier(rule) for name, rule in policy.classifiers.items()}

    def open(self, caller: Caller, name: str) -> OpenClassifier:
        """A model that the role lacks is refused just as one that does not exist."""
        role = caller.role
        if name in self._open and (name in role.models or name in role.assesses):
            return self._open[name]
        own = ", ".join(sorted((role.models | role.assesses).intersection(self._open)))
        hint = f"Role {role.name} calls {own or 'no classifier'}."
        raise Refusal(FORBIDDEN, "there is no such model that this role may call", hint)

    async def close(self) -> None:
        await asyncio.gather(*(model.endpoint.close() for model in self._open.values()))
