"""Runs every kind of detection over texts, and gives offsets into the texts as they were typed."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Final

import re2

from louver.detection import addresses
from louver.detection.contacts import CONTACTS
from louver.detection.credentials import EVIDENT, LABELLED
from louver.detection.numbers import CARDS, IBANS, NATIONAL_IDS
from louver.detection.plain import Plain, as_ascii
from louver.detection.rules import BREAK, Rules
from louver.detection.spans import Span, merged
from louver.detection.terms import Terms
from louver.errors import BAD_VALUE, Refusal

DEFAULT_MODEL: Final = "dslim/distilbert-NER"
NO_MODEL: Final = "none"
_RULES: Final = Rules(*EVIDENT, *LABELLED, CARDS, IBANS, *NATIONAL_IDS, *CONTACTS)


class Detector:
    """Finds personal data. It blocks, is safe to share between threads, and is cheap to make.

    `kinds` gives each of the policy's own kinds an RE2 pattern or a list of terms. `allow` lists terms
    that are not personal. `ner` is as in the policy: a hub name, a folder, None for the default model,
    or `none` for patterns alone.
    """

    def __init__(
        self,
        kinds: Mapping[str, str | Sequence[str]] | None = None,
        allow: Iterable[str] = (),
        ner: str | None = None,
    ) -> None:
        own = (kinds or {}).items()
        self._patterns = {kind: _pattern(kind, rule) for kind, rule in own if isinstance(rule, str)}
        self._terms = {kind: Terms(rule) for kind, rule in own if not isinstance(rule, str)}
        self._allowed = Terms(allow)
        self._ner = ner or DEFAULT_MODEL

    def load(self) -> None:
        """Loads the model now rather than for the first text. Raises `Fault` if it cannot."""
        self.find("")

    def find(self, text: str) -> list[Span]:
        """Sorted and disjoint. Raises `Fault` rather than do part of the job."""
        return self.find_many([text])[0]

    def find_many(self, texts: Sequence[str], timeout: float = math.inf) -> list[list[Span]]:
        """What `find` gives for each, much sooner when they are short.

        After `timeout` seconds the model stops, with a `Fault`.
        """
        deadline = time.monotonic() + timeout
        plain = Plain(BREAK.join(texts))
        starts = list(accumulate([len(text) + 1 for text in texts], initial=0))
        found: list[list[Span]] = [[] for _ in texts]
        for start, end, kind in self._find_plain(plain.text, deadline):
            start, end = plain.source(start, end)
            index = bisect_right(starts, start) - 1
            found[index].append(Span(start - starts[index], end - starts[index], kind))
        if self._patterns:
            for spans, text in zip(found, texts, strict=True):
                spans.extend(self._find_own(Plain(text)))
        return [merged(spans) if len(spans) > 1 else spans for spans in found]

    def unless_allowed(self, text: str, spans: list[Span]) -> list[Span]:
        """Those of `spans`, which something else found in `text`, that `allow` does not cover."""
        return _outside(spans, self._allowed_in(Plain(text))) if spans else spans

    def _allowed_in(self, plain: Plain) -> list[Span]:
        return merged(Span(*plain.source(*where), "") for where in self._allowed.find(plain.text))

    def _find_plain(self, text: str, deadline: float) -> list[Span]:
        data = as_ascii(text)
        spans = merged(_RULES.find(data))
        spans += list(addresses.find(data, spans))
        allowed = merged(Span(*where, "") for where in self._allowed.find(text))
        spans = _outside(spans, allowed)
        if self._ner != NO_MODEL:
            from louver.detection import model, names

            spans += names.find(text, merged(spans + allowed), model.load(self._ner), deadline)
        for kind, terms in self._terms.items():
            spans += _outside((Span(*where, kind) for where in terms.find(text)), allowed)
        return spans

    def _find_own(self, plain: Plain) -> Iterator[Span]:
        """A policy's pattern may be written with accents or without, so it meets both forms of the text."""
        typed = plain.typed.encode(errors="replace").decode()
        allowed = self._allowed_in(plain)
        for kind, pattern in self._patterns.items():
            places = [plain.source(*match.span()) for match in pattern.finditer(plain.text) if match[0]]
            if typed != plain.text:
                places += [match.span() for match in pattern.finditer(typed) if match[0]]
            yield from _outside((Span(*where, kind) for where in places), allowed)


def _outside(spans: Iterable[Span], allowed: list[Span]) -> list[Span]:
    """Those that no allowed term covers whole: allowing "Acme" does not allow ann@acme.com."""
    if not allowed:
        return list(spans)
    starts = [term.start for term in allowed]
    return [
        s for s in spans if not (index := bisect_right(starts, s.start)) or allowed[index - 1].end < s.end
    ]


def _pattern(kind: str, pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise Refusal(BAD_VALUE, f'the pattern of kind "{kind}" is not valid RE2: {cause}') from None
