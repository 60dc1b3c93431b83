"""SQL as a run of words, cut where PostgreSQL's own scanner cuts it, in time linear in its length."""

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from louver.errors import SYNTAX, Refusal

_LETTER: Final = r"A-Za-z_\x80-\U0010ffff"
_NEXT: Final = re.compile(
    rf"""(?P<space>[ \t\n\r\f\v]+|--[^\n\r]*)
    |(?P<comment>/\*)
    |(?P<string>[eE]'(?:[^'\\]++|\\.|'')*+'|'(?:[^']++|'')*+')
    |(?P<quoted>"(?:[^"]++|"")++")
    |(?P<unclosed>[eE]?'|")
    |(?P<word>[{_LETTER}][{_LETTER}0-9$]*+)
    |(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?)
    |(?P<parameter>\$[0-9]++)
    |(?P<dollar>\$(?:[{_LETTER}][{_LETTER}0-9]*+)?\$)
    |(?P<mark>.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE: Final = re.compile(r"/\*|\*/")
_ESCAPE: Final = re.compile(r"''|\\(?:([01]?[0-7]{1,2})|x([0-7]?[\da-fA-F])|u([\da-fA-F]{4})|(.))", re.DOTALL)
_CONTROLS: Final = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Word(NamedTuple):
    """`text` is as written, except that a bare word is in lower case."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def value(self) -> str:
        """What the word stands for: its text without quotes and escapes."""
        text = self.text
        if self.kind == "quoted":
            return text[1:-1].replace('""', '"')
        if self.kind != "string":
            return text
        if text[0] == "$":
            tag = text.index("$", 1) + 1
            return text[tag:-tag]
        return text[1:-1].replace("''", "'") if text[0] == "'" else _ESCAPE.sub(_unescape, text[2:-1])


def _unescape(found: re.Match[str]) -> str:
    if found[0] == "''":
        return "'"
    if found[4]:
        return _CONTROLS.get(found[4], found[4])
    code = int(found[1], 8) if found[1] else int(found[2] or found[3], 16)
    if not code or 0xD800 <= code < 0xE000:
        raise Refusal("22025", f"invalid escape {found[0]}")
    return chr(code)


def scan(sql: str) -> Iterator[Word]:
    position = 0
    while found := _NEXT.match(sql, position):
        kind, text, start, position = found.lastgroup or "", found[0], position, found.end()
        if kind == "word":
            yield Word(kind, text.encode().lower().decode(), start, position)
        elif kind == "comment":
            position = _comment_end(sql, position)
        elif kind == "dollar":
            if (close := sql.find(text, position)) < 0:
                raise Refusal(SYNTAX, "unterminated dollar-quoted string")
            position = close + len(text)
            yield Word("string", sql[start:position], start, position)
        elif kind == "unclosed":
            raise Refusal(SYNTAX, "unterminated quoted " + ("identifier" if text == '"' else "string"))
        elif kind != "space":
            yield Word(kind, text, start, position)


def _comment_end(sql: str, position: int) -> int:
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    raise Refusal(SYNTAX, "unterminated /* comment")


class Words:
    """One statement, read from left to right. Whatever is not as expected is a syntax error."""

    def __init__(self, sql: str, words: list[Word]) -> None:
        self._sql = sql
        self._words = words
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._words)

    def peek(self, ahead: int = 0) -> str:
        return self._words[self._at + ahead].text if self._at + ahead < len(self._words) else ""

    @property
    def kind(self) -> str:
        return self._words[self._at].kind if self else ""

    def take(self, *phrases: str) -> str | None:
        """Passes over the first of `phrases` that comes next, and returns it."""
        for phrase in phrases:
            parts = phrase.split()
            if all(self.peek(ahead) == part for ahead, part in enumerate(parts)):
                self._at += len(parts)
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if taken := self.take(*phrases):
            return taken
        raise self.unexpected()

    def value(self, *kinds: str) -> str:
        if self.kind not in kinds:
            raise self.unexpected()
        self._at += 1
        return self._words[self._at - 1].value

    def name(self) -> str:
        return self.value("word", "quoted")

    def number(self) -> str:
        return ("-" if self.take("-", "+") == "-" else "") + self.value("number")

    def rest(self) -> str:
        """The text of all that is left."""
        if not self:
            raise self.unexpected()
        start, self._at = self._words[self._at].start, len(self._words)
        return self._sql[start : self._words[-1].end]

    def parenthesized(self, *, split: bool = True) -> list["Words"]:
        """What the next parentheses hold, cut at its commas."""
        self.expect("(")
        parts: list[list[Word]] = [[]]
        depth = 0
        while depth or not self.take(")"):
            if not self:
                raise self.unexpected()
            word = self._words[self._at]
            self._at += 1
            depth += (word.text in ("(", "[")) - (word.text in (")", "]"))
            if split and not depth and word.text == ",":
                parts.append([])
            else:
                parts[-1].append(word)
        return [Words(self._sql, part) for part in parts if part or len(parts) > 1]

    def finish(self) -> None:
        if self:
            raise self.unexpected()

    def unexpected(self) -> Refusal:
        if not self:
            return Refusal(SYNTAX, "syntax error at end of input")
        word = self._words[self._at]
        return Refusal(SYNTAX, f'syntax error at or near "{self._sql[word.start : word.end][:63]}"')
