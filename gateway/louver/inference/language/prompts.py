"""Takes every text out of a request's body, and puts each back once it is covered.

Keys, values and long numbers are all taken, in known fields and unknown ones. What is left is only
the APIs' own words, what bears this user's receipt, and attachments where the policy passes them.
"""

import re
from functools import cache
from typing import Any, Final, NoReturn
from zoneinfo import available_timezones

from louver.errors import BAD_VALUE, FORBIDDEN, TOO_DEEP, Refusal
from louver.inference.language.readings import FEWEST_DIGITS
from louver.inference.language.receipts import MARK, MARK_AT, Receipts
from louver.inference.language.vocabulary import SETTINGS, WORDS

Object = dict[str, Any]

DEEPEST: Final = 200

# Under these keys is the caller's own data, where `type` or `file_id` means nothing to the API.
_DATA: Final = frozenset(
    "arguments chat_template_kwargs guided_json input_examples input_schema json_schema metadata "  # noqa: SIM905
    "output_schema parameters schema".split()
)
_ATTACHMENT_TYPES: Final = frozenset(
    "audio_url computer_screenshot container_upload document file image image_generation_call image_url "  # noqa: SIM905
    "input_audio input_file input_image input_video video video_url".split()
)
_ATTACHMENT_KEYS: Final = frozenset(
    "audio audio_url file_data file_url image_data image_embeds image_url images input_audio "  # noqa: SIM905
    "multimodal_data prompt_embeds video_url".split()
)
_PAYLOAD_KEYS: Final = _ATTACHMENT_KEYS | {"data", "result", "url"}
_PAYLOAD: Final = re.compile(r"https?://\S++|(?:data:[^,]{0,200};base64,|(?=.{40}))[A-Za-z0-9+/=_\r\n-]++")
_DATA_URL: Final = re.compile(r"data:[^,]{0,200};base64,")
# What the upstream keeps for the gateway's account, and so for all of its users.
STORED: Final = frozenset(
    "buffer_id comparison_response_id container container_id continuation_id conversation file_id file_ids "  # noqa: SIM905
    "previous_response_id vector_store_ids video_id".split()
)
_TOKEN_IDS: Final = frozenset({"input", "input_ids", "prompt", "prompt_token_ids", "token_ids", "tokens"})
_SPECIAL: Final = _DATA | _ATTACHMENT_KEYS | STORED | _TOKEN_IDS | {*SETTINGS, "timezone"}

# The APIs allow no brackets in the name of a tool or a property, or in an id.
_NAME: Final = re.compile(r"[\w.#/$-]+", re.ASCII)
_PROSE: Final = ("content", "text", "input", "prompt")

_LONG_NUMBER: Final = 10 ** (FEWEST_DIGITS - 1)
# The APIs' own numbers, such as a seed or a maximum, are looked at from the length of a card.
_LONG_SETTING: Final = 10**11
_BOUNDS: Final = frozenset(word for word in WORDS if word.startswith(("max", "min", "exclusive", "multiple")))
_zones: Final = cache(available_timezones)

# Modes: within the API's structure, within the caller's own data, and within an attachment that passes.
_API, _OWN, _PASSED = range(3)


class Prompt:
    """`texts` are the body's strings, and `contexts` the key of each, unless that is one of the API's."""

    __slots__ = ("_attachments", "_keys", "_places", "_receipts", "contexts", "texts")

    def __init__(self, body: Object, receipts: Receipts, passes_attachments: bool) -> None:
        self.texts: list[str] = []
        self.contexts: list[str] = []
        self._places: list[tuple[Any, Any]] = []
        self._keys: dict[int, Object] = {}
        self._receipts = receipts
        self._attachments = passes_attachments
        self._object(body, _API, 0)

    def put_back(self, covered: list[str]) -> None:
        names = {}
        for (holder, at), text, new in zip(self._places, self.texts, covered, strict=True):
            if new == text:
                continue
            if at not in _PROSE and _NAME.fullmatch(text):
                new = new.replace("[", "").replace("]", "")
            if holder is None:
                names[text] = new
            elif at == "seed" and not isinstance(holder[at], str):
                holder[at] = int("0" + re.sub(r"\D", "", new)[-9:])
            else:
                holder[at] = new
        for node in self._keys.values() if names else ():
            renamed = {names.get(key, key): value for key, value in node.items()}
            if len(renamed) < len(node):
                raise Refusal(BAD_VALUE, "two keys of one object are the same once they are redacted")
            node.clear()
            node.update(renamed)

    def _object(self, node: Object, mode: int, depth: int) -> None:
        if mode != _OWN and "type" in node:
            mode = self._typed(node, mode)
            if mode < 0:
                return
        for key, value in node.items():
            if key in WORDS:
                context = key if key == "name" and mode == _OWN else ""
            else:
                context = key
                self._keys[id(node)] = node
                self._take(None, None, key, "")
            if mode != _OWN and key in _SPECIAL and value:
                self._special(node, key, value, context, mode, depth)
            elif type(value) is not str or value not in WORDS:
                self._value(node, key, value, context, mode, depth)

    def _value(self, holder: Any, at: Any, value: Any, context: str, mode: int, depth: int) -> None:
        kind = type(value)
        if kind is str:
            if value in WORDS:
                return
            if mode == _PASSED and (at in _PAYLOAD_KEYS or type(at) is int) and _PAYLOAD.fullmatch(value):
                return
            if mode != _OWN:
                if value[MARK_AT] == MARK and (bare := self._receipts.unsigned(value)) is not None:
                    holder[at] = bare
                    return
                if value[:5] == "data:" and _DATA_URL.match(value) and self._attachment():
                    return
            self._take(holder, at, value, context)
        elif kind is dict or kind is list:
            if depth == DEEPEST:
                raise Refusal(TOO_DEEP, f"the body is nested deeper than the limit of {DEEPEST} levels")
            if kind is dict:
                self._object(value, mode, depth + 1)
            else:
                for index, item in enumerate(value):
                    self._value(value, index, item, context, mode, depth + 1)
        elif value and abs(value) >= _LONG_NUMBER:
            own = context or (mode == _OWN and at not in _BOUNDS)
            if own or abs(value) >= _LONG_SETTING:
                self._take(holder, at, str(int(value)), context)

    def _take(self, holder: Any, at: Any, text: str, context: str) -> None:
        self._places.append((holder, at))
        self.texts.append(text)
        self.contexts.append(context)

    def _typed(self, node: Object, mode: int) -> int:
        """The mode for what is in an object of this type, or -1 if nothing in it is the caller's."""
        kind = node["type"]
        if kind == "thinking" and (signed := self._receipts.unsealed(node.get("signature"))):
            rest = {key: node[key] for key in ("cache_control",) if node.get(key) == {"type": "ephemeral"}}
            node.clear()
            node.update(rest, type=kind, thinking=signed[0], signature=signed[1])
            return -1
        if type(kind) is str and kind in _ATTACHMENT_TYPES:
            source = node.get("source")
            if not (type(source) is dict and source.get("type") in ("text", "content")):
                return self._attachment()
        return _API if kind == "text" else mode

    def _special(self, node: Object, key: str, value: Any, context: str, mode: int, depth: int) -> None:
        if key in STORED or key == "audio":
            self._own_ids(key, value)
        if key in _DATA or (key == "input" and str(node.get("type")).endswith("tool_use")):
            mode = _OWN
        elif key in _ATTACHMENT_KEYS:
            mode = self._attachment()
        elif key in _TOKEN_IDS and type(value) is list and (depth == 0 or key.endswith("_ids")):
            if any(isinstance(one, int | float) for item in value for one in _listed(item)):
                hint = "Send text. In LangChain, set check_embedding_ctx_length=False."
                raise Refusal(FORBIDDEN, f'"{key}" holds token ids, which cannot be scanned', hint)
            if key == "input":
                self._own_items(value)
        elif key == "prompt" and depth == 0 and type(value) is dict and "id" in value:
            _foreign("prompt.id")
        elif type(value) is str and _is_setting(key, value):
            return
        self._value(node, key, value, context, mode, depth)

    def _attachment(self) -> int:
        if not self._attachments:
            hint = 'Its policy passes them, unscanned, with "attachments: pass".'
            raise Refusal(FORBIDDEN, "this model takes no images, audio, files or links to them", hint)
        return _PASSED

    def _own_ids(self, key: str, value: Any) -> None:
        for one in _listed(value):
            named = one.get("id") if type(one) is dict else one
            if named is not None and named != "auto" and self._receipts.unsigned(named) is None:
                _foreign(key)

    def _own_items(self, items: list[Any]) -> None:
        """The upstream looks an item up by its id. One that has its own content can do without."""
        for item in items:
            if type(item) is dict and "id" in item and self._receipts.unsigned(item["id"]) is None:
                if item.get("type") == "item_reference" or item.keys() <= {"id", "type"}:
                    _foreign("an item's id")
                del item["id"]


def last_words(body: Object) -> list[str]:
    """What the model is to go on from: the last turn's text, or each of several prompts."""
    prompts = body.get("prompt")
    if type(prompts) is list:
        return [prompt for prompt in prompts if type(prompt) is str]
    said = body.get("messages") or body.get("input") or prompts
    while type(said) in (list, dict) and said:
        said = said[-1] if type(said) is list else said.get("content") or said.get("text")
    return [said] if type(said) is str else []


def _is_setting(key: str, value: str) -> bool:
    return (
        value in _zones() if key == "timezone" else key in SETTINGS and bool(SETTINGS[key].fullmatch(value))
    )


def _listed(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _foreign(what: str) -> NoReturn:
    raise Refusal(
        FORBIDDEN,
        f"{what} names something that is stored upstream, and that this gateway did not give to this user",
        "Use the id as it came in a reply, or send the content itself.",
    )
