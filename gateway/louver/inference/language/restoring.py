"""Turns a model's text into the caller's: placeholders restored, and secrets that it was not sent redacted.

However a text is split into pieces, the result is the same. Only an end that could begin a placeholder,
a secret or a canary is held back. In JSON, what is put in is escaped or quoted, so it stays valid.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Final

from louver.detection import secrets
from louver.inference.language.readings import escaped, unescaped
from louver.inference.language.shield import DIGITS, redacted

# Start, end, and then either a secret's kind and the secret, or None and the value of a placeholder.
Edit = tuple[int, int, str | None, str]

_ENDING: Final = re.compile(rf"_(?=[0-9]{{{DIGITS}}})")
_HALF_ESCAPE: Final = re.compile(r"\\(?:u[0-9a-fA-F]{0,3})?\Z")
_QUOTE: Final = re.compile(r'\\.|"', re.DOTALL)
_NUMBER: Final = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_SEPARATORS: Final = bytes(code for code in range(1, 128) if not chr(code).isalnum())
# A match with fewer characters than this outside its placeholders, as in "Bearer X", is no secret.
_SETTING: Final = 12
# Past this, what is held is looked at again only as it grows by a quarter, which keeps the work linear.
_LONG_HELD: Final = 4000


class Beginnings:
    """Whether a text ends in the beginning of one of some words."""

    def __init__(self, words: Collection[str], *, any_case: bool) -> None:
        self._any_case = any_case
        self._words = sorted(word.lower() if any_case else word for word in words)
        self._longest = max(map(len, words), default=0)
        self._firsts = {word[0] for word in self._words}

    def held_from(self, text: str) -> int:
        for start in range(max(len(text) - self._longest + 1, 0), len(text)):
            if text[start] in self._firsts or self._any_case:
                tail = text[start:].lower() if self._any_case else text[start:]
                at = bisect_left(self._words, tail + "\0")
                if at < len(self._words) and self._words[at].startswith(tail):
                    return start
        return len(text)


class Canaries:
    """The texts that a policy says no reply may hold, in any case."""

    def __init__(self, canaries: Collection[str]) -> None:
        self.beginnings = Beginnings(canaries, any_case=True)
        self.pattern = re.compile("|".join(map(re.escape, sorted(canaries, key=len)[::-1])), re.IGNORECASE)


class Restorer:
    """For one call. `redacted` maps each secret that was kept from the caller to its kind."""

    def __init__(self, values: Mapping[str, str], sent: Sequence[str], canaries: Canaries | None) -> None:
        self.redacted: dict[str, str] = {}
        self._values = values
        self._sent = sent
        self._canaries = canaries
        self._own: dict[str, bool] = {}

    def whole(self, text: str) -> str:
        edits = self.edits(text)
        return Flow(self).edited(text, 0, len(text), edits) if edits else text

    def edits(self, text: str) -> list[Edit]:
        """What to replace in `text`, in order."""
        restored = list(self._placeholders(text)) if self._values and "_" in text else []
        plain, place = unescaped(text)
        spans: list[tuple[int, int, str]] = list(secrets.find(plain))
        if self._canaries:
            spans += ((*match.span(), "canary") for match in self._canaries.pattern.finditer(plain))
        if not spans:
            return restored
        hidden: list[Edit] = []
        for start, end, kind in spans:
            secret = plain[start:end]
            within = sum(last - first for first, last, _, _ in self._placeholders(secret))
            if not (within and len(secret) - within < _SETTING) and not self._was_sent(secret):
                hidden.append((place(start), place(end), kind, secret))
        return sorted(restored + hidden, key=lambda edit: (edit[0], -edit[1]))

    def held_from(self, text: str) -> int:
        half = _HALF_ESCAPE.search(text, max(len(text) - 5, 0))
        plain, place = unescaped(text[: half.start()] if half else text)
        held = min(secrets.held_from(plain), self._beginnings.held_from(plain))
        return place(min(held, self._canaries.beginnings.held_from(plain)) if self._canaries else held)

    def _placeholders(self, text: str) -> Iterator[Edit]:
        for ending in _ENDING.finditer(text):
            end = ending.end() + DIGITS
            for length in self._lengths:
                if length <= end and (value := self._spellings.get(text[end - length : end])) is not None:
                    start = end - length
                    bracketed = text[start - 1 : start] == "[" and text[end : end + 1] == "]"
                    yield start - bracketed, end + bracketed, None, value
                    break

    def _was_sent(self, secret: str) -> bool:
        """Spaces, dashes and case do not make it another value."""
        if secret not in self._own:
            self._own[secret] = (_squeezed(secret) or b"\xff") in self._all_sent
        return self._own[secret]

    @cached_property
    def _all_sent(self) -> bytes:
        sent = "\0".join([*self._sent, *self._values.values()])
        # A key within JSON has its line breaks escaped.
        return _squeezed(sent + "\0" + sent.replace("\\n", "") if "\\n" in sent else sent)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        """Models that write Markdown may escape each underscore."""
        return {bare.replace("_", "\\_"): value for bare, value in self._values.items()} | dict(self._values)

    @cached_property
    def _lengths(self) -> list[int]:
        return sorted(set(map(len, self._spellings)), reverse=True)

    @cached_property
    def _beginnings(self) -> Beginnings:
        return Beginnings([*self._spellings, *(f"[{bare}]" for bare in self._spellings)], any_case=False)


def _squeezed(text: str) -> bytes:
    return text.lower().encode(errors="replace").translate(None, _SEPARATORS)


class Flow:
    """One text of a reply, piece by piece. It is taken for JSON if it opens as JSON or a code block does."""

    __slots__ = ("_before", "_is_json", "_look_at", "_quoted", "_restorer", "held")

    def __init__(self, restorer: Restorer) -> None:
        self.held = ""
        self._restorer = restorer
        self._before = ""
        self._is_json: bool | None = None
        self._quoted = False
        self._look_at = 0

    def feed(self, piece: str, *, last: bool = False) -> str:
        """What may go to the caller now."""
        self.held += piece
        if not self.held or (len(self.held) < self._look_at and not last):
            return ""
        text, start = self._before + self.held, len(self._before)
        end = len(text) if last else max(self._restorer.held_from(text), start)
        edits = self._restorer.edits(text) if end > start else []
        for first, past, _, _ in reversed(edits):
            if first < end < past:
                end = max(first, start)
        # A backslash stays with what it escapes.
        if not last and (end - start - len(text[start:end].rstrip("\\"))) % 2:
            end -= 1
        self._before, self.held = text[max(end - secrets.CONTEXT, 0) : end], text[end:]
        self._look_at = len(self.held) * 5 // 4 if len(self.held) > _LONG_HELD else 0
        return self.edited(text, start, end, edits)

    def edited(self, text: str, start: int, end: int, edits: list[Edit]) -> str:
        pieces = []
        for first, past, kind, value in edits:
            if start < past <= end:
                pieces.append(self._passing(text[start:first]))
                start, self._is_json = past, bool(self._is_json)
                if kind:
                    self._restorer.redacted[value] = kind
                    bare = self._is_json and not self._quoted and _NUMBER.fullmatch(value)
                    pieces.append(f'"{redacted(kind)}"' if bare else redacted(kind))
                else:
                    pieces.append(escaped(value) if self._quoted else value)
        pieces.append(self._passing(text[start:end]))
        return "".join(pieces)

    def _passing(self, text: str) -> str:
        if self._is_json is None and (opening := text.lstrip()):
            self._is_json = opening[0] in "{[`"
        if self._is_json and '"' in text and _QUOTE.findall(text).count('"') % 2:
            self._quoted = not self._quoted
        return text
