"""A pattern and the check of what it matches.

Patterns run in RE2 over `plain.as_ascii`, and have no groups, which keeps RE2 in its fastest engine.
A check reads its match and a bounded stretch around it, so a scan is linear in the text.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Final, NamedTuple

import re2

from louver.detection.spans import Span

# Texts that are scanned together are joined by this, and no pattern or check reads across it.
BREAK: Final = "\0"
# How far before a value a word such as "passport" counts.
CONTEXT: Final = 48

Check = Callable[[bytes, int, int], Iterable[Span]]


def compiled(pattern: str) -> Any:
    """White space in `pattern` is only layout: a space is written `_`, and an underscore `\\x5f`."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.log_errors = False
    options.max_mem = 32 << 20
    return re2.compile("".join(pattern.split()).replace("_", " ").encode(), options)


def before(text: bytes, start: int, reach: int = CONTEXT) -> bytes:
    return text[max(start - reach, 0) : start].rpartition(b"\0")[2]


def after(text: bytes, end: int, reach: int = CONTEXT) -> bytes:
    return text[end : end + reach].partition(b"\0")[0]


class Rule(NamedTuple):
    """Every match is of one kind, or a check says what in it is."""

    pattern: str
    verdict: str | Check


class Rules:
    def __init__(self, *rules: Rule) -> None:
        self._rules = rules

    @cached_property
    def _compiled(self) -> list[tuple[Any, str | Check]]:
        return [(compiled(pattern), verdict) for pattern, verdict in self._rules]

    @cached_property
    def _any(self) -> Any:
        return compiled("|".join(f"({rule.pattern})" for rule in self._rules))

    def find(self, text: bytes) -> list[Span]:
        """In no order, and perhaps overlapping."""
        spans: list[Span] = []
        # Starting a search costs more than reading a short text, and most of those hold nothing.
        if len(text) < 1000 and not self._any.search(text):
            return spans
        for pattern, verdict in self._compiled:
            for match in pattern.finditer(text):
                start, end = match.span()
                spans += (
                    [Span(start, end, verdict)] if isinstance(verdict, str) else verdict(text, start, end)
                )
        return spans
