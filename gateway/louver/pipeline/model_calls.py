"""One call to a language model: admit, scan, record, relay, and record again.

Nothing goes upstream before all of it is scanned and the audit log has it. However a call ends, its
connection upstream is let go, which stops a reply that nobody is waiting for.
"""

from __future__ import annotations

import asyncio
import re
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import count
from time import perf_counter
from typing import TYPE_CHECKING, Any, Final, Self

import msgspec

from louver.errors import BAD_VALUE, TOO_DEEP, Fault, LouverError, Refusal
from louver.guard import Meter
from louver.guard.models.alarms import Alarm
from louver.identity import Caller
from louver.inference.language.failures import UpstreamFault, broken, reported
from louver.inference.language.prompts import Object, Prompt, last_words
from louver.inference.language.replies import Reply
from louver.inference.language.restoring import Restorer
from louver.inference.language.routes import CHARACTERS_A_TOKEN, Route, hold_to_limit, tokens_used
from louver.inference.language.streams import Stream
from louver.inference.offloading import aside
from louver.pipeline.language_models import OpenModel
from louver_connectors.models.endpoint import EndpointError, Response
from louver_connectors.models.events import Events

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_BETA: Final = re.compile(r"[a-z][a-z0-9-]{1,60}-(?:20\d\d-\d\d-\d\d|20\d{6})")
_MOST_BETAS: Final = 30
_PROMPTS_A_TURN: Final = 32
_SECONDS: Final = re.compile(r"[0-9]{1,6}")
_HALF_PAIR: Final = re.compile(rb"(?i)\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]")
# How much longer it takes to rewrite a byte of a reply than to recall one of a prompt.
_REPLY_COST: Final = 4
_MALFORMED: Final = (msgspec.DecodeError, UnicodeError, RecursionError, TypeError, AttributeError)

_decode: Final = msgspec.json.Decoder(dict[str, Any]).decode
_decode_shallow: Final = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode: Final = msgspec.json.encode
_numbers: Final = count(1)


class CallRecord(msgspec.Struct, tag_field="kind", tag="model_call", omit_defaults=True):
    """A call that went upstream has a second record, marked `continued`, with the same `call`.

    `found` and `redacted` count, by kind, the values that were kept out of the prompt and the reply.
    """

    call: int
    user: str
    role: str
    route: str
    address: str | None = None
    login: str | None = None
    model: str | None = None
    bytes: int = 0
    found: dict[str, int] = {}
    assessment: bool = False
    continued: bool = False
    outcome: str | None = None
    error: str | None = None
    tokens: int = 0
    redacted: dict[str, int] = {}


class ModelCall:
    """Within `with`: `admit`, then `send`, then, if that gives no reply, `events`."""

    _model: OpenModel
    _reply: Reply

    def __init__(self, gateway: Gateway, caller: Caller, route: Route, address: str | None) -> None:
        self._gateway = gateway
        self._caller = caller
        self._route = route
        self._meter = gateway.guard.meter(caller, address)
        self._record = CallRecord(
            next(_numbers), caller.user, caller.role.name, route.path, address, caller.acted_by
        )
        self._began = perf_counter()
        self._admitted = False
        self._response: Response | None = None
        self._stream: Stream | None = None
        self._reserved = self._written = 0

    def __enter__(self) -> Self:
        return self

    async def admit(self) -> None:
        """A role that assesses models waits until its body says whether this is one of them."""
        if not self._caller.role.assesses:
            await self._enter()

    async def _enter(self) -> None:
        await self._meter.admitted()
        await self._meter.entered("concurrent_calls", "calls")
        self._admitted = True
        self._gateway.models.metrics.open += 1

    async def send(self, data: bytes, betas: str) -> bytes | None:
        """The whole reply, or None if it is a stream. `betas` names the API's optional features."""
        models, caller, record = self._gateway.models, self._caller, self._record
        record.bytes = size = len(data)
        body = await aside(size, _body, data)
        name = body.pop("model", None)
        record.assessment = type(name) is str and name in caller.role.assesses
        if not (self._admitted or record.assessment):
            await self._enter()
        self._model = model = models.open(caller, name, self._route)
        asked = last_words(body) if self._route.maximum and not record.assessment else []
        rule = model.rule
        record.model = rule.name
        hold_to_limit(self._route, body, caller.role.limits.output_tokens)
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
        await self._watch(asked, covered=bool(shield.found))
        headers = await self._features(betas) if betas else None
        body["model"] = rule.upstream
        data = await aside(size, _encode, body)
        restorer = Restorer(shield.values, prompt.texts, model.canaries)
        self._reply = Reply(rule.name, restorer, receipts, self._route.stores)

        self._gateway.state.audit.write(record)
        record.continued = True
        try:
            self._response = response = await model.endpoint.post(self._route.path, data, headers)
            if not 200 <= response.status < 300:
                raise await self._error(response)
            if self._route.stream and "text/event-stream" in response.headers.get("Content-Type", ""):
                self._stream = self._route.stream(self._reply)
                return None
            data = await response.read()
        except EndpointError as error:
            raise broken(rule.name, error) from None
        return await aside(len(data) * _REPLY_COST, self._whole, data)

    async def events(self) -> AsyncGenerator[bytes, None]:
        """Ends in a `Fault` unless the upstream said that its reply was whole."""
        response, stream, events = self._response, self._stream, Events()
        if response is None or stream is None:
            raise RuntimeError("the reply is not a stream")
        try:
            while piece := await response.piece():
                complete = events.feed(piece)
                out, fault = await aside(sum(map(len, complete)) * _REPLY_COST, self._some, stream, complete)
                if out:
                    yield out
                if fault:
                    raise fault
            if not stream.finished:
                raise EndpointError("broke off its reply")
        except EndpointError as error:
            if not stream.finished:
                raise broken(self._model.rule.name, error) from None

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._response:
            self._response.close()
        record, metrics = self._record, self._gateway.models.metrics
        record.outcome, record.error = ending(error)
        # A client may leave as soon as it has the last event.
        if record.outcome == "abandoned" and self._stream and self._stream.finished:
            record.outcome = "answered"
        counts, name = metrics.counts, record.model or ""
        if record.continued:
            if not (isinstance(error, UpstreamFault) and error.repeatable and not self._stream):
                written = self._stream.characters if self._stream else self._written
                record.tokens = tokens_used(self._reply.usage)
                if record.outcome != "answered" or not record.tokens:
                    record.tokens = max(record.tokens, self._reserved + written // CHARACTERS_A_TOKEN)
                counts["tokens"][name,] += record.tokens
            if redacted := self._reply.restorer.redacted:
                record.redacted = dict(Counter(redacted.values()))
                counts["values_redacted"].update((name, kind) for kind in redacted.values())
        if self._admitted:
            metrics.open -= 1
            self._meter.owe(self._meter.leases("tokens"), record.tokens - self._reserved)
            self._meter.leave("concurrent_calls")
        for kind, found in record.found.items():
            counts["values_found"][name, kind] += found
        counts["calls"][name, record.route, record.outcome] += 1
        metrics.seconds[name,] += perf_counter() - self._began
        try:
            self._gateway.state.audit.write(record)
        except Fault:
            if error is None:
                raise

    async def _watch(self, prompts: list[str], covered: bool) -> None:
        watch, name = self._gateway.models.watch, self._model.rule.name
        for number, prompt in enumerate(prompts, 1):
            if alarm := watch.observe(name, self._caller.user, prompt, covered):
                await heed(self._gateway, self._meter, alarm)
            if not number % _PROMPTS_A_TURN:
                await asyncio.sleep(0)

    async def _features(self, betas: str) -> dict[str, str] | None:
        """The one header that is passed on, as far as it has the form of one and holds nothing to hide."""
        asked = [flag.strip() for flag in betas.split(",")[:_MOST_BETAS] if _BETA.fullmatch(flag.strip())]
        # Without their dates, which detection may take for something.
        names = [flag.rstrip("-0123456789") for flag in asked]
        covered = await (await self._gateway.models.shield(self._caller, self._model.rule)).cover(names)
        passed = [flag for flag, name, new in zip(asked, names, covered, strict=True) if name == new]
        return {"anthropic-beta": ",".join(passed)} if passed else None

    async def _error(self, response: Response) -> UpstreamFault:
        body = None
        with suppress(EndpointError, *_MALFORMED):
            body = _decode(await response.read())
        fault = reported(self._model.rule, self._model.canaries, body, response.status)
        if _SECONDS.fullmatch(wait := response.headers.get("Retry-After", "")):
            fault.retry_after = wait
        return fault

    def _whole(self, data: bytes) -> bytes:
        try:
            if self._route.maximum:
                self._written = len(data)
                return _encode(self._rewritten(_decode(data)))
            # Vectors are many, and are neither read nor written again.
            parts = _decode_shallow(data)
            vectors = {"data": parts.pop("data")} if "data" in parts else {}
            return _encode(self._rewritten(_decode(_encode(parts))) | vectors)
        except _MALFORMED:
            raise self._malformed() from None

    def _rewritten(self, body: Object) -> Object:
        if body.get("error"):
            raise reported(self._model.rule, self._model.canaries, body)
        self._reply.rewrite(body)
        return body

    def _some(self, stream: Stream, events: list[bytes]) -> tuple[bytes, UpstreamFault | None]:
        """What these events become, up to the first that is an error."""
        out = []
        try:
            for data in events:
                if not data.strip():
                    out.append(b":\n\n")
                    continue
                if data.strip() == b"[DONE]":
                    stream.finished |= not stream.named
                    out += stream.flush(), b"data: [DONE]\n\n"
                    continue
                event = _decode(data)
                if event.get("error") or event.get("type") in ("error", "response.failed"):
                    said = event.get("response") or event
                    return b"".join(out), reported(self._model.rule, self._model.canaries, said)
                out.append(stream.rewrite(event))
        except _MALFORMED:
            return b"".join(out), self._malformed()
        return b"".join(out), None

    def _malformed(self) -> UpstreamFault:
        return broken(self._model.rule.name, EndpointError("sent a reply that is not in its API's form"))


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


async def heed(gateway: Gateway, meter: Meter, alarm: Alarm) -> None:
    """Takes the alarm to the ladder. If that blocks the caller, this very call ends in `Throttled`."""
    meter.report(*alarm)
    if meter.role.enforced and alarm.most != "observe":
        await asyncio.shield(gateway.guard.settle(everything=False))
        await meter.counted(0, 0)


def ending(error: BaseException | None) -> tuple[str, str | None]:
    """The outcome and the SQLSTATE that the audit log gets."""
    if error is None:
        return "answered", None
    if isinstance(error, LouverError):
        return "refused" if isinstance(error, Refusal) else "failed", error.sqlstate
    if isinstance(error, ConnectionError) or not isinstance(error, Exception):
        return "abandoned", None
    return "failed", "XX000"
