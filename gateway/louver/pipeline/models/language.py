"""The policy's language models: their connections and detectors, and each user's keys for them."""

from __future__ import annotations

import asyncio
import hmac
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Final
from urllib.parse import urlsplit

from louver.detection import Detector, Span
from louver.errors import FORBIDDEN, UNSUPPORTED, Refusal
from louver.guard.models.prompts import PromptWatch
from louver.identity import Caller
from louver.inference.language.receipts import Receipts
from louver.inference.language.restoring import Canaries
from louver.inference.language.routes import Route
from louver.inference.language.scanning import Scanner
from louver.inference.language.shield import Rules, Shield
from louver.pipeline.models.known_values import KnownSets
from louver.pipeline.models.metrics import ModelMetrics
from louver_connectors.models.endpoint import Endpoint
from louver_policies.model import Action, LanguageModel

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_SCAN_SECONDS: Final = 600.0
_BY_STRICTNESS: Final = ("clear", "placeholder", "redact", "refuse")


class OpenModel:
    def __init__(self, rule: LanguageModel, ner: str | None) -> None:
        self.rule = rule
        self.detector = Detector(rule.kinds, rule.allow, ner)
        self.canaries = Canaries(rule.canaries) if rule.canaries else None
        url = urlsplit(rule.url)
        url = url._replace(path=url.path.rstrip("/") or "/v1")
        self.place = url.netloc + url.path
        self.endpoint = Endpoint(url.geturl(), _headers(rule), rule.timeout)


def _headers(rule: LanguageModel) -> dict[str, str]:
    if rule.api == "anthropic":
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": rule.api_key} if rule.api_key else {})
    return {"Authorization": f"Bearer {rule.api_key}"} if rule.api_key else {}


class LanguageModels:
    """Metrics and the guard's watch carry over from `previous`. Scans do not: a new policy may find more."""

    def __init__(self, gateway: Gateway, previous: LanguageModels | None) -> None:
        self.metrics: ModelMetrics = previous.metrics if previous else ModelMetrics()
        self.watch: PromptWatch = previous.watch if previous else PromptWatch()
        self.known = KnownSets(gateway)
        self.scanner = Scanner(self.metrics.count_scanned)
        self._gateway = gateway
        self._open = {
            name: OpenModel(model, gateway.policy.ner) for name, model in gateway.policy.models.items()
        }
        self._plain = Detector(None, (), gateway.policy.ner)
        self._rules: dict[tuple[str, str | None], Rules] = {}
        self._receipts: dict[tuple[str, str], Receipts] = {}

    def of(self, caller: Caller) -> list[str]:
        return sorted((caller.role.models | caller.role.assesses).intersection(self._open))

    def open(self, caller: Caller, name: object, route: Route) -> OpenModel:
        """A model that the role lacks is refused just as one that does not exist."""
        if (
            type(name) is not str
            or name not in self._open
            or not (name in caller.role.models or name in caller.role.assesses)
        ):
            hint = f"Role {caller.role.name} calls {', '.join(self.of(caller)) or 'no language model'}."
            raise Refusal(FORBIDDEN, '"model" names no model that this role may call', hint)
        model = self._open[name]
        if model.rule.api != route.api:
            raise Refusal(
                UNSUPPORTED, f"model {name} speaks the {model.rule.api} API, and this route does not"
            )
        return model

    async def shield(self, caller: Caller, model: LanguageModel) -> Shield:
        """For the texts of one call."""
        return Shield(self.scanner, await self._rules_of(caller, model))

    async def shield_for_all(self, caller: Caller) -> Shield:
        """For texts bound for a model that is not named: the strictest rules of all that the role calls."""
        each = [await self._rules_of(caller, self._open[name].rule) for name in self.of(caller)]
        each = each or [await self._rules_of(caller, None)]

        def strictest(kind: str | None) -> Action:
            return max(
                (rules.actions.get(kind or "", rules.default) for rules in each), key=_BY_STRICTNESS.index
            )

        actions = {kind: strictest(kind) for rules in each for kind in rules.actions}
        finders = tuple(finder for rules in each for finder in rules.finders)
        merged = replace(
            each[0], whose="the policy", actions=actions, default=strictest(None), finders=finders
        )
        return Shield(self.scanner, merged)

    async def _rules_of(self, caller: Caller, model: LanguageModel | None) -> Rules:
        """With no model, every kind gets a placeholder."""
        name = model.name if model else None
        if (rules := self._rules.get((caller.user, name))) is None:
            rules = await asyncio.to_thread(self._rules_for, caller.user, model)
            self._rules[caller.user, name] = rules
        if (known := await self.known.of(caller)) is None:
            return rules
        detector = self._open[name].detector if name else self._plain

        def find_known(texts: list[str]) -> list[list[Span]]:
            return list(map(detector.unless_allowed, texts, known.find_many(texts)))

        scope = self.scanner.scope(caller.user, name, known.version)
        return replace(rules, finders=(*rules.finders, (scope, find_known)))

    async def receipts(self, user: str, model: OpenModel) -> Receipts:
        if (user, model.place) not in self._receipts:
            key = await asyncio.to_thread(self._gateway.state.keys.data_key, "model receipts")
            self._receipts[user, model.place] = Receipts(key, user, model.place)
        return self._receipts[user, model.place]

    async def check(self) -> list[str]:
        """Loads what detection needs, or raises a `Fault`. Gives a line for each role that calls models."""
        if self._open:
            await asyncio.to_thread(self._plain.load)
        calls = {name: role.models | role.assesses for name, role in self._gateway.policy.roles.items()}
        return [f"{role} calls {', '.join(sorted(models))}" for role, models in calls.items() if models]

    async def close(self) -> None:
        self.scanner.close()
        await asyncio.gather(self.known.close(), *(model.endpoint.close() for model in self._open.values()))

    def _rules_for(self, user: str, model: LanguageModel | None) -> Rules:
        own = hmac.digest(self._gateway.state.keys.data_key("placeholders"), user.encode(), "sha256")
        key, scope = blake2b(key=own, digest_size=16), self.scanner.scope(user, model and model.name)
        detector = self._open[model.name].detector if model else self._plain
        find = partial(detector.find_many, timeout=model.timeout if model else _SCAN_SECONDS)
        if model is None:
            return Rules("the policy", {}, "placeholder", _SCAN_SECONDS, ((scope, find),), key)
        return Rules(
            f"model {model.name}", model.prompts, model.default, model.timeout, ((scope, find),), key
        )
