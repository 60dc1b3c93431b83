"""Reads an upstream's response, whole or as a stream, and gives only what has been rewritten for the caller.

A reply that is cut short, malformed or an error ends in an `UpstreamFault`, never in what looks whole.
"""

import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Final

import msgspec

from louver.inference.language.failures import UpstreamFault, broken, reported
from louver.inference.language.prompts import Object
from louver.inference.language.replies import Reply
from louver.inference.language.restoring import Canaries
from louver.inference.language.routes import Route
from louver.inference.language.streams import Stream
from louver.inference.offloading import aside
from louver_connectors.models.endpoint import EndpointError, Response
from louver_connectors.models.events import Events
from louver_policies.model import LanguageModel

_SECONDS: Final = re.compile(r"[0-9]{1,6}")
# Rewriting a byte of a reply takes about this many times as long as the work that `aside` measures by.
_COST: Final = 4
_MALFORMED: Final = (msgspec.DecodeError, UnicodeError, RecursionError, TypeError, AttributeError)

_decode: Final = msgspec.json.Decoder(dict[str, Any]).decode
_decode_shallow: Final = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode: Final = msgspec.json.encode


class Relay:
    """For one call: `take` its response, and then read `events` if that was a stream."""

    def __init__(self, model: LanguageModel, canaries: Canaries | None, route: Route, reply: Reply) -> None:
        self.reply = reply
        self.stream: Stream | None = None
        self._model = model
        self._canaries = canaries
        self._route = route
        self._response: Response | None = None
        self._size = 0

    @property
    def characters(self) -> int:
        """About how much the model has written."""
        return self.stream.characters if self.stream else self._size

    async def take(self, response: Response) -> bytes | None:
        """The whole reply, or None if it is a stream. Raises an `EndpointError` if it breaks off."""
        self._response = response
        if not 200 <= response.status < 300:
            raise await self._error(response)
        if self._route.stream and "text/event-stream" in response.headers.get("Content-Type", ""):
            self.stream = self._route.stream(self.reply)
            return None
        data = await response.read()
        return await aside(len(data) * _COST, self._whole, data)

    async def events(self) -> AsyncGenerator[bytes, None]:
        response, stream, events = self._response, self.stream, Events()
        if response is None or stream is None:
            raise RuntimeError("the reply is not a stream")
        try:
            while piece := await response.piece():
                complete = events.feed(piece)
                out, fault = await aside(sum(map(len, complete)) * _COST, self._some, stream, complete)
                if out:
                    yield out
                if fault:
                    raise fault
            if not stream.finished:
                raise EndpointError("broke off its reply")
        except EndpointError as error:
            if not stream.finished:
                raise broken(self._model.name, error) from None

    def close(self) -> None:
        """Lets go of the connection, which tells the upstream to stop a reply that is not finished."""
        if self._response:
            self._response.close()

    async def _error(self, response: Response) -> UpstreamFault:
        body = None
        with suppress(EndpointError, *_MALFORMED):
            body = _decode(await response.read())
        fault = reported(self._model, self._canaries, body, response.status)
        if _SECONDS.fullmatch(wait := response.headers.get("Retry-After", "")):
            fault.retry_after = wait
        return fault

    def _whole(self, data: bytes) -> bytes:
        try:
            if self._route.maximum:
                self._size = len(data)
                return _encode(self._rewritten(_decode(data)))
            # Embeddings are large and hold no text, so they pass undecoded.
            parts = _decode_shallow(data)
            vectors = {"data": parts.pop("data")} if "data" in parts else {}
            return _encode(self._rewritten(_decode(_encode(parts))) | vectors)
        except _MALFORMED:
            raise self._malformed() from None

    def _rewritten(self, body: Object) -> Object:
        if body.get("error"):
            raise reported(self._model, self._canaries, body)
        self.reply.rewrite(body)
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
                    return b"".join(out), reported(
                        self._model, self._canaries, event.get("response") or event
                    )
                out.append(stream.rewrite(event))
        except _MALFORMED:
            return b"".join(out), self._malformed()
        return b"".join(out), None

    def _malformed(self) -> UpstreamFault:
        return broken(self._model.name, EndpointError("sent a reply that is not in its API's form"))
