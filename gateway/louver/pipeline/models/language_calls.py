"""One call to a language model: admit, scan, record, relay, and record again.

Nothing goes upstream before all of it is scanned and the audit log has it. However a call ends, its
connection upstream is let go, which stops a reply that nobody is waiting for.
"""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count
from typing import TYPE_CHECKING, Any, Final

import msgspec

from louver.errors import BAD_VALUE, TOO_DEEP, Refusal
from louver.identity import Caller
from louver.inference.language.failures import UpstreamFault, broken
from louver.inference.language.prompts import Object, Prompt, last_words
from louver.inference.language.relaying import Relay
from louver.inference.language.replies import Reply
from louver.inference.language.restoring import Restorer
from louver.inference.language.routes import CHARACTERS_A_TOKEN, Route, hold_to_limit, tokens_used
from louver.inference.offloading import aside
from louver.pipeline.models.calls import Call, CallRecord
from louver_connectors.models.endpoint import EndpointError
from louver_policies.model import LanguageModel

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_BETA: Final = re.compile(r"[a-z][a-z0-9-]{1,60}-(?:20\d\d-\d\d-\d\d|20\d{6})")
_MOST_BETAS: Final = 30
_PROMPTS_A_TURN: Final = 32
_HALF_PAIR: Final = re.compile(rb"(?i)\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]")

_decode: Final = msgspec.json.Decoder(dict[str, Any]).decode
_numbers: Final = count(1)


class PromptRecord(CallRecord, tag="model_call", kw_only=True):
    """A call that went upstream has a second record, marked `continued`, with the same `call`.

    `found` and `redacted` count, by kind, the values that were kept out of the prompt and the reply.
    """

    call: int
    bytes: int = 0
    found: dict[str, int] = msgspec.field(default_factory=dict)
    continued: bool = False
    tokens: int = 0
    redacted: dict[str, int] = msgspec.field(default_factory=dict)


class ModelCall(Call[PromptRecord]):
    """Within `with`: `admit`, then `send`, then, if that gives no reply, `events`."""

    _relay: Relay

    def __init__(self, gateway: Gateway, caller: Caller, route: Route, address: str | None) -> None:
        record = PromptRecord(*caller.recorded(address), route=route.path, call=next(_numbers))
        super().__init__(gateway, caller, record)
        self._route = route
        self._reserved = 0

    async def admit(self) -> None:
        """A role that assesses models waits until its body says whether this is one of them."""
        if not self._caller.role.assesses:
            await self._admit()

    async def send(self, data: bytes, betas: str) -> bytes | None:
        """The whole reply, or None if it is a stream. `betas` names the API's optional features."""
        models, caller, record, route = self._gateway.models, self._caller, self._record, self._route
        record.bytes = size = len(data)
        body = await aside(size, _body, data)
        name = body.pop("model", None)
        record.assessment = type(name) is str and name in caller.role.assesses
        if not (self._admitted or record.assessment):
            await self._admit()
        model = models.open(caller, name, route)
        asked = last_words(body) if route.maximum and not record.assessment else []
        rule = model.rule
        record.model = rule.name
        hold_to_limit(route, body, caller.role.limits.output_tokens)
        receipts = await models.receipts(caller.user, model)
        prompt = await aside(size, Prompt, body, receipts, rule.passes_attachments)
        estimate = sum(map(len, prompt.texts)) // CHARACTERS_A_TOKEN + 1
        if not record.assessment:
            await self._meter.taken([(lease, estimate) for lease in self._meter.leases("tokens")], "prompt")
        self._reserved = estimate

        shield = await models.shield(caller, rule)
        record.found = shield.found
        if (covered := await shield.cover(prompt.texts, prompt.contexts)) is not prompt.texts:
            await aside(size, prompt.put_back, covered)
        await self._watch(rule, asked, covered=bool(shield.found))
        headers = await self._features(rule, betas) if betas else None
        body["model"] = rule.upstream
        data = await aside(size, msgspec.json.encode, body)
        reply = Reply(
            rule.name, Restorer(shield.values, prompt.texts, model.canaries), receipts, route.stores
        )
        self._relay = Relay(rule, model.canaries, route, reply)

        self._gateway.state.audit.write(record)
        record.continued = True
        try:
            whole = await self._relay.take(await model.endpoint.post(route.path, data, headers))
        except EndpointError as error:
            raise broken(rule.name, error) from None
        self._check_access()
        return whole

    async def events(self) -> AsyncGenerator[bytes, None]:
        """Ends in a `Fault` unless the upstream said that its reply was whole."""
        async with aclosing(self._relay.events()) as events:
            async for some in events:
                self._check_access()
                yield some

    def _account(self, error: BaseException | None) -> None:
        record, counts, name = self._record, self._metrics.counts, self._record.model or ""
        for kind, found in record.found.items():
            counts["values_found"][name, kind] += found
        if record.continued:
            relay = self._relay
            relay.close()
            # A client may leave as soon as it has the last event.
            if record.outcome == "abandoned" and relay.stream and relay.stream.finished:
                record.outcome = "answered"
            record.tokens = self._tokens(error)
            counts["tokens"][name,] += record.tokens
            if redacted := relay.reply.restorer.redacted:
                record.redacted = dict(Counter(redacted.values()))
                for kind, found in record.redacted.items():
                    counts["values_redacted"][name, kind] += found
        if self._admitted:
            self._meter.owe(self._meter.leases("tokens"), record.tokens - self._reserved)

    def _tokens(self, error: BaseException | None) -> int:
        """What the upstream reports for a whole reply, and otherwise at least an estimate."""
        relay = self._relay
        if isinstance(error, UpstreamFault) and error.repeatable and not relay.stream:
            return 0
        reported = tokens_used(relay.reply.usage)
        if reported and self._record.outcome == "answered":
            return reported
        return max(reported, self._reserved + relay.characters // CHARACTERS_A_TOKEN)

    async def _watch(self, rule: LanguageModel, prompts: list[str], covered: bool) -> None:
        watch = self._gateway.models.watch
        for number, prompt in enumerate(prompts, 1):
            if finding := watch.observe(rule.name, self._caller.user, prompt, covered):
                await self._report(finding)
            if not number % _PROMPTS_A_TURN:
                await asyncio.sleep(0)

    async def _features(self, rule: LanguageModel, betas: str) -> dict[str, str] | None:
        """The one header that is passed on: those of its flags that are well formed and hold no finding."""
        asked = [flag.strip() for flag in betas.split(",")[:_MOST_BETAS] if _BETA.fullmatch(flag.strip())]
        # Without their dates, which detection may take for personal data.
        names = [flag.rstrip("-0123456789") for flag in asked]
        covered = await (await self._gateway.models.shield(self._caller, rule)).cover(names)
        passed = [flag for flag, name, new in zip(asked, names, covered, strict=True) if name == new]
        return {"anthropic-beta": ",".join(passed)} if passed else None


def _body(data: bytes) -> Object:
    try:
        return _decode(data.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeError) as error:
        cause = str(error)[:200] if isinstance(error, msgspec.DecodeError) else "it is not UTF-8"
        if _HALF_PAIR.search(data):
            cause = "it holds half of a surrogate pair, as when text is cut within an emoji"
        raise Refusal(BAD_VALUE, f"the body must be a JSON object: {cause}") from None
    except RecursionError:
        raise Refusal(TOO_DEEP, "the body is nested too deeply") from None
