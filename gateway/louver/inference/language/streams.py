"""Rewrites a streamed reply, event by event, for each API.

Each text that grows over events is one flow. What a flow holds back goes out before the event that
ends it, and so do the log probabilities that spell it. If a stream breaks, what was held is lost.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from typing import Any, Final

import msgspec

from louver.inference.language.prompts import Object
from louver.inference.language.replies import OPAQUE, SPELLINGS, Reply, emptied
from louver.inference.language.restoring import Flow

Path = tuple[str | int, ...]
# A piece of text: the choice or block that it is of, the way to it within that, and where it is now.
Piece = tuple[Hashable, Path, Object, str]

_WHOLE: Final = frozenset({"role", "id", "type", "name", "format", "data", "signature", *OPAQUE})
_BLOCK_TEXTS: Final = {"text": "text_delta", "partial_json": "input_json_delta", "thinking": "thinking_delta"}


class Stream(ABC):
    """`characters` counts the text that the model wrote. It is `finished` once the upstream has said so."""

    named = True

    def __init__(self, reply: Reply) -> None:
        self.finished = False
        self.characters = 0
        self._reply = reply
        self._flows: dict[Hashable, dict[Path, Flow]] = {}
        self._spelled: dict[tuple[Hashable, str], Any] = {}

    def rewrite(self, event: Object) -> bytes:
        pieces, ended = list(self._pieces(event)), self._ended(event)
        texts = []
        for _, _, holder, key in pieces:
            texts.append(holder[key])
            holder[key] = ""
        before, spellers = b"", self._spellers(event)
        for group, path, _, _ in pieces:
            if path not in (flows := self._flows.setdefault(group, {})):
                # Reasoning is over once the answer begins, and that once a tool call does. Only tool
                # calls, whose paths are longer, may take turns.
                going_on = [piece[:2] for piece in pieces]
                over = [old for old in flows if len(old) <= 2 and (group, old) not in going_on]
                before += b"".join(self._rest(group, old) for old in over)
                flows[path] = Flow(self._reply.restorer)
        for group, holder in spellers:
            self._withhold(group, holder)
        # The flows come first, so that the rest of the event is rewritten knowing what they redacted.
        for position, (group, path, _, _) in enumerate(pieces):
            self.characters += len(texts[position])
            texts[position] = self._flows[group][path].feed(texts[position], last=group in ended)
        before += self.flush(ended) if ended else b""
        self._reply.rewrite(event)
        for (_, _, holder, key), text in zip(pieces, texts, strict=True):
            holder[key] = text
        for group, holder in spellers if self._spelled else ():
            self._release(group, holder)
        return before + self._framed(event)

    def flush(self, groups: list[Hashable] | None = None) -> bytes:
        """Events for what the flows of these groups, or of all, still hold."""
        groups = list(self._flows) if groups is None else groups
        events = [self._rest(group, path) for group in groups for path in self._flows.get(group, ())]
        for group in groups:
            self._flows.pop(group, None)
        return b"".join(events)

    def _rest(self, group: Hashable, path: Path) -> bytes:
        if not (text := self._flows[group][path].feed("", last=True)):
            return b""
        event, holder = self._carrier(group, path, text)
        self._release(group, holder)
        return self._framed(event)

    def _withhold(self, group: Hashable, holder: Object) -> None:
        for key in SPELLINGS.intersection(holder):
            if holder[key]:
                self._spelled[group, key] = _joined(self._spelled.get((group, key)), holder[key])
                holder[key] = emptied(holder[key])

    def _release(self, group: Hashable, holder: Object) -> None:
        if self._reply.restorer.redacted:
            self._spelled.clear()
        elif not any(flow.held for flow in self._flows.get(group, {}).values()):
            holder |= {
                key: self._spelled.pop((group, key)) for key in SPELLINGS if (group, key) in self._spelled
            }

    def _framed(self, event: Object) -> bytes:
        return framed(event, self.named)

    def _spellers(self, event: Object) -> list[tuple[Hashable, Object]]:
        """The objects in which tokens may spell a group's text."""
        return []

    @abstractmethod
    def _pieces(self, event: Object) -> Iterator[Piece]: ...

    @abstractmethod
    def _ended(self, event: Object) -> list[Hashable]:
        """The groups that have no more text after this event."""

    @abstractmethod
    def _carrier(self, group: Any, path: Path, text: str) -> tuple[Object, Object]:
        """An event that only adds `text` to a flow, and the object in it that takes spellings."""


class Choices(Stream):
    """Chat and plain completions. A group is a choice."""

    named = False

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._open: set[Hashable] = set()
        self._first: Object = {}

    def _spellers(self, event: Object) -> list[tuple[Hashable, Object]]:
        for key in SPELLINGS.intersection(event):
            event[key] = emptied(event[key])
        return [(choice.get("index", 0), choice) for choice in event.get("choices") or ()]

    def _pieces(self, event: Object) -> Iterator[Piece]:
        for choice in event.get("choices") or ():
            self._first = self._first or event
            if choice.get("text"):
                yield choice.get("index", 0), ("text",), choice, "text"
            yield from _leaves(choice.get("index", 0), ("delta",), choice.get("delta") or {})

    def _ended(self, event: Object) -> list[Hashable]:
        ended = []
        for choice in event.get("choices") or ():
            if choice.get("finish_reason"):
                ended.append(choice.get("index", 0))
            else:
                self._open.add(choice.get("index", 0))
        self._open.difference_update(ended)
        self.finished = bool(ended or self.finished) and not self._open
        return ended

    def _carrier(self, group: Any, path: Path, text: str) -> tuple[Object, Object]:
        choice = {"index": group, **_nested(path, text), "finish_reason": None}
        envelope: Object = {
            key: self._first[key] for key in ("id", "object", "created", "model") if key in self._first
        }
        return {**envelope, "choices": [choice]}, choice


class Items(Stream):
    """The responses API. A group is an item of the output."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._latest: dict[tuple[Hashable, Path], Object] = {}
        self._number = 0

    def _spellers(self, event: Object) -> list[tuple[Hashable, Object]]:
        return [(_item(event), event)] if "delta" in event else []

    def _pieces(self, event: Object) -> Iterator[Piece]:
        if "delta" in event and event.get("type") != "response.audio.delta":
            part = " ".join(str(event[key]) for key in sorted(event) if key.endswith(("type", "_index")))
            delta = event["delta"]
            own = (_item(event), (part, "delta"), event, "delta")
            for piece in [own] if isinstance(delta, str) else _leaves(*own[:2], delta):
                self._latest[piece[:2]] = event
                yield piece

    def _ended(self, event: Object) -> list[Hashable]:
        kind = str(event.get("type"))
        if kind in ("response.completed", "response.incomplete"):
            self.finished = True
            return list(self._flows)
        return [_item(event)] if kind.endswith(".done") else []

    def _carrier(self, group: Any, path: Path, text: str) -> tuple[Object, Object]:
        latest = self._latest[group, path]
        event = latest | {key: emptied(latest[key]) for key in SPELLINGS.intersection(latest)}
        event |= _nested(path[1:], text)
        return event, event

    def _framed(self, event: Object) -> bytes:
        """Events are numbered afresh, since some are added."""
        if "sequence_number" in event:
            event["sequence_number"] = self._number
        self._number += 1
        return super()._framed(event)


class Blocks(Stream):
    """Anthropic's messages. A group is a content block. A signature waits for the end of its thinking."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self._thoughts: dict[tuple[Hashable, str], list[str]] = {}

    def rewrite(self, event: Object) -> bytes:
        index, part = event.get("index"), _block_part(event)
        for key in "thinking", "signature":
            if isinstance(part.get(key), str) and part[key]:
                self._thoughts.setdefault((index, key), []).append(part[key])
        if part.get("type") == "signature_delta":
            return b""
        if part.get("signature"):
            part["signature"] = ""
        if event.get("type") != "content_block_stop" or (index, "signature") not in self._thoughts:
            return super().rewrite(event)
        thinking, signature = (
            "".join(self._thoughts.pop((index, key), ())) for key in ("thinking", "signature")
        )
        delta = {"type": "signature_delta", "signature": self._reply.receipts.sealed(thinking, signature)}
        signed = self._framed({"type": "content_block_delta", "index": index, "delta": delta})
        return self.flush([index]) + signed + super().rewrite(event)

    def _pieces(self, event: Object) -> Iterator[Piece]:
        part = _block_part(event)
        for key in _BLOCK_TEXTS if "content_block" in event else part:
            if key not in _WHOLE and isinstance(part.get(key), str) and part[key]:
                kind = _BLOCK_TEXTS.get(key) or part.get("type", "")
                yield event.get("index"), (kind, key), part, key

    def _ended(self, event: Object) -> list[Hashable]:
        if event.get("type") in ("message_delta", "message_stop"):
            self.finished = event["type"] == "message_stop"
            return list(self._flows)
        return [event.get("index")] if event.get("type") == "content_block_stop" else []

    def _carrier(self, group: Any, path: Path, text: str) -> tuple[Object, Object]:
        event = {"type": "content_block_delta", "index": group, "delta": {"type": path[0], path[1]: text}}
        return event, event


def framed(event: Object, named: bool) -> bytes:
    """An event's name is its type, in the APIs that name them."""
    data = b"data: %b\n\n" % msgspec.json.encode(event)
    return b"event: %b\n%b" % (msgspec.json.encode(str(event.get("type")))[1:-1], data) if named else data


def _leaves(group: Hashable, path: Path, node: Object) -> Iterator[Piece]:
    """The texts in a delta that add to those before them. In a path, a number is an item's `index`."""
    for key, value in node.items():
        if isinstance(value, str):
            if value and key not in _WHOLE:
                yield group, (*path, key), node, key
        elif isinstance(value, dict):
            yield from _leaves(group, (*path, key), value)
        elif isinstance(value, list) and key != "annotations":
            for position, item in enumerate(value):
                if isinstance(item, dict):
                    yield from _leaves(group, (*path, key, item.get("index") or position), item)


def _nested(path: Path, text: str) -> Object:
    value: Any = text
    for step in reversed(path):
        value = [{"index": step, **value}] if isinstance(step, int) else {step: value}
    return dict(value)


def _joined(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: _joined(earlier.get(key), later.get(key)) for key in earlier | later}
    if isinstance(earlier, list) and isinstance(later, list):
        earlier += later
    return earlier or later


def _item(event: Object) -> Hashable:
    return event.get("output_index", event.get("item_id"))


def _block_part(event: Object) -> Object:
    return (event.get("content_block") or event.get("delta") or {}) if "index" in event else {}
