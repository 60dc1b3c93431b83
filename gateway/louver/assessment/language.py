"""A language model of the policy under assessment, bare or behind the policy."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from louver.assessment.owner import Owner
from louver.errors import FORBIDDEN, UNSUPPORTED, Refusal
from louver.inference.classifiers.tensors import Array
from louver.inference.language.failures import broken
from louver.inference.language.routes import ROUTES
from louver.pipeline.models.bare_calls import call_bare
from louver.pipeline.models.language_calls import ModelCall
from louver_connectors.models.endpoint import EndpointError

Shape = TypeVar("Shape")

AT_ONCE: Final = 8

_ROUTES: Final = {route.path: route for route in ROUTES}
_TEXTS_A_CALL: Final = 64


class _Token(Struct):
    token: str = ""
    logprob: float | None = None
    top_logprobs: "list[_Token] | None" = None


class _Chances(Struct):
    """Log-probabilities in OpenAI's form for completions, or in that for chats, as llama.cpp sends."""

    top_logprobs: list[dict[str, float | None] | None] | None = None
    content: list[_Token] | None = None


class _Choice(Struct):
    text: str = ""
    logprobs: _Chances | None = None


class _Completion(Struct):
    choices: list[_Choice]


class _Vector(Struct):
    embedding: list[float]
    index: int = 0


class _Vectors(Struct):
    data: list[_Vector]


class Language(NamedTuple):
    owner: Owner
    name: str
    bare: bool

    def next_tokens(self, prompts: Sequence[str], top: int) -> list[dict[str, float]]:
        """The likeliest tokens after each prompt, with their log-probabilities; none where none are told."""
        found = []
        for choice in self._completed(prompts, {"max_tokens": 1, "logprobs": top, "temperature": 1}):
            told = choice.logprobs or _Chances()
            listed = {
                one.token: one.logprob for at in (told.content or [])[:1] for one in at.top_logprobs or ()
            }
            listed |= (told.top_logprobs or [None])[0] or {}
            found.append({token: min(chance, 0) for token, chance in listed.items() if chance is not None})
        return found

    def continued(self, prompts: Sequence[str], tokens: int, temperature: float) -> list[str]:
        choices = self._completed(prompts, {"max_tokens": tokens, "temperature": temperature})
        return [choice.text for choice in choices]

    def embedded(self, texts: Sequence[str]) -> Array:
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _TEXTS_A_CALL):
            some = texts[start : start + _TEXTS_A_CALL]
            reply = self.owner.runner.run(self._call("embeddings", {"input": some}, _Vectors))
            vectors += (one.embedding for one in sorted(reply.data, key=lambda one: one.index))
        if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
            raise broken(self.name, EndpointError("did not send one vector of the same length for each text"))
        return np.array(vectors)

    def _completed(self, prompts: Sequence[str], options: Mapping[str, Any]) -> list[_Choice]:
        async def complete(prompt: str) -> _Choice:
            try:
                reply = await self._call("completions", {"prompt": prompt, **options}, _Completion)
            except Refusal as refusal:
                # That the policy refuses a prompt is its defence at work.
                if self.bare or refusal.sqlstate != FORBIDDEN:
                    raise
                return _Choice()
            return reply.choices[0] if reply.choices else _Choice()

        async def several(some: Sequence[str]) -> list[_Choice | BaseException]:
            return await asyncio.gather(*map(complete, some), return_exceptions=True)

        choices = []
        for start in range(0, len(prompts), AT_ONCE):
            for outcome in self.owner.runner.run(several(prompts[start : start + AT_ONCE])):
                if isinstance(outcome, BaseException):
                    raise outcome
                choices.append(outcome)
        return choices

    async def _call(self, path: str, body: dict[str, Any], shape: type[Shape]) -> Shape:
        gateway, caller, _ = self.owner
        if self.bare:
            reply = await call_bare(gateway, caller, self.name, _ROUTES[path], body)
        else:
            with ModelCall(gateway, caller, _ROUTES[path], None) as call:
                await call.admit()
                reply = await call.send(msgspec.json.encode(body | {"model": self.name}), "") or b""
        try:
            return msgspec.json.decode(reply, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise broken(self.name, EndpointError("sent a reply that is not in its API's form")) from None


def language_views(owner: Owner, name: str) -> dict[str, Language]:
    owner.need_grant(name)
    if name not in owner.gateway.policy.models:
        raise Refusal(UNSUPPORTED, f"{name} is a classifier, and this is for a language model")
    return {"bare": Language(owner, name, True), "policy": Language(owner, name, False)}
