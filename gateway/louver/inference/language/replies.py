"""Rewrites a reply, or one event of a stream: every text in it is restored and scanned."""

from typing import Any, Final

from louver.inference.language.prompts import STORED, Object
from louver.inference.language.receipts import Receipts
from louver.inference.language.restoring import Restorer
from louver.inference.language.vocabulary import WORDS

# These spell a reply's text again, as tokens or as sound, so they go when any of it is redacted.
SPELLINGS: Final = frozenset(
    {"logprobs", "prompt_logprobs", "completion_probabilities", "token_ids", "tokens", "data"}
)

# Only along these keys does the upstream speak for itself. Elsewhere it may echo the caller or quote the
# model, and an id there must get no receipt.
_UPSTREAMS: Final = frozenset(
    "annotation annotations audio choices citation citations container content content_block delta "  # noqa: SIM905
    "extra_content google item message output outputs part response tool_calls".split()
)
OPAQUE: Final = frozenset({"encrypted_content", "encrypted_index", "encrypted_stdout", "thought_signature"})
_SIGNED: Final = STORED | OPAQUE | {"item_id"}
_AS_THEY_ARE: Final = frozenset(
    "call_id created created_at finish_reason index obfuscation object partial_image_b64 sequence_number "  # noqa: SIM905
    "stop_reason system_fingerprint timings type".split()
)
_SPECIAL: Final = _SIGNED | SPELLINGS | {"id", "model", "usage", "signature", "result"}
_CARD_SIZED: Final = 10**11


class Reply:
    """`usage` gathers what the upstream says that the call used. With `stores`, ids name stored state."""

    __slots__ = ("_model", "_spellings", "_stores", "receipts", "restorer", "usage")

    def __init__(self, model: str, restorer: Restorer, receipts: Receipts, stores: bool) -> None:
        self.restorer = restorer
        self.receipts = receipts
        self.usage: Object = {}
        self._model = model
        self._stores = stores
        self._spellings: list[tuple[Object, str]] = []

    def rewrite(self, body: Object) -> None:
        self._upstreams(body, self._stores)
        if self._spellings:
            for holder, key in self._spellings if self.restorer.redacted else ():
                holder[key] = emptied(holder[key])
            self._spellings.clear()

    def _upstreams(self, node: Object, stores: bool) -> None:
        if node.get("signature") and type(node.get("thinking")) is str:
            node["signature"] = self.receipts.sealed(node["thinking"], str(node["signature"]))
        for key, value in node.items():
            if not value or key in _AS_THEY_ARE:
                continue
            kind = type(value)
            if key in _UPSTREAMS and kind is dict:
                self._upstreams(value, stores or key in ("container", "audio"))
            elif key in _UPSTREAMS and kind is list:
                for index, item in enumerate(value):
                    if type(item) is dict:
                        self._upstreams(item, stores)
                    else:
                        value[index] = self._said(item)
            elif key not in _SPECIAL or not self._special(node, key, value, stores):
                node[key] = self._said(value)

    def _special(self, node: Object, key: str, value: Any, stores: bool) -> bool:
        """Whether it was dealt with here."""
        if key == "usage" and type(value) is dict:
            self.usage |= {name: count for name, count in value.items() if type(count) is int}
        elif key in SPELLINGS and (key != "data" or "expires_at" in node or "transcript" in node):
            self._spellings.append((node, key))
        elif type(value) is not str:
            return False
        elif key == "model":
            node[key] = self._model
        elif key in _SIGNED or (key == "id" and stores) or node.get("type") == "redacted_thinking":
            node[key] = self.receipts.signed(value)
        else:
            return key in ("id", "signature") or node.get("type") == "image_generation_call"
        return True

    def _said(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return value if value in WORDS else self.restorer.whole(value)
        if kind is list:
            return [self._said(item) for item in value]
        if kind is dict:
            if value.get("type") == "base64":
                return value
            # In place, since a stream holds on to the objects that its texts go back into.
            entries = [(self._said(key), self._said(item)) for key, item in value.items()]
            value.clear()
            value.update(entries)
            return value
        if value and abs(value) >= _CARD_SIZED and (text := str(int(value))) != (new := self._said(text)):
            return new
        return value


def emptied(spelling: Any) -> Any:
    return type(spelling)() if isinstance(spelling, list | str) else None
