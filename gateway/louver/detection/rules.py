"""A pattern and the check of what it matches.

Patterns run in RE2 over `plain.as_ascii`, and have no groups, which keeps RE2 in its fastest engine.
A check reads its match and a bounded stretch around it, so a scan is linear in the text.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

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


class Rule:
    """Every match is of one kind, or a check says what in it is."""

    def __init__(self, pattern: str, verdict: str | Check) -> None:
        self._pattern = compiled(pattern)
        self._verdict = verdict

    def find(self, text: bytes) -> Iterator[Span]:
        verdict = self._verdict
        for match in self._pattern.finditer(text):
            start, end = match.span()
            if isinstance(verdict, str):
                yield Span(start, end, verdict)
            else:
                yield from verdict(text, start, end)
