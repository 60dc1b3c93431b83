"""A statement's lexemes, read from left to right. Whatever is not as expected is a syntax error."""

from louver.errors import Refusal
from louver.sql.lexing import Lexeme, syntax_error


class Words:
    def __init__(self, sql: str, words: list[Lexeme]) -> None:
        self._sql = sql
        self._words = words
        self._at = 0

    def __bool__(self) -> bool:
        return self._at < len(self._words)

    def peek(self, ahead: int = 0) -> str:
        """Empty at the end. What was quoted gets a quote in front, so that it passes for no keyword."""
        if self._at + ahead >= len(self._words):
            return ""
        kind, text, _, _ = self._words[self._at + ahead]
        return f"'{text}" if kind in ("quoted", "string") else text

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
        return self._words[self._at - 1].text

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
        parts: list[list[Lexeme]] = [[]]
        depth = 0
        while depth or not self.take(")"):
            if not self:
                raise self.unexpected()
            word, mark = self._words[self._at], self.peek()
            self._at += 1
            depth += (mark in ("(", "[")) - (mark in (")", "]"))
            if split and not depth and mark == ",":
                parts.append([])
            else:
                parts[-1].append(word)
        return [Words(self._sql, part) for part in parts if part or len(parts) > 1]

    def finish(self) -> None:
        if self:
            raise self.unexpected()

    def unexpected(self) -> Refusal:
        return syntax_error(self._sql, self._words[self._at] if self else None)
