"""Findings, and how overlapping ones combine: no character that was found is ever given up."""

from collections.abc import Iterable
from typing import Final, NamedTuple

from louver_policies.kinds import KINDS

_RANKS: Final = {kind: rank for rank, kind in enumerate(KINDS)}


class Span(NamedTuple):
    """`text[start:end]` is a value of this kind."""

    start: int
    end: int
    kind: str


def merged(spans: Iterable[Span]) -> list[Span]:
    """Sorted and disjoint. Spans that overlap become one, of the most telling kind among them.

    So a card number stays a `card`, which a policy may refuse, whatever else claims its digits.
    A policy's own kinds rank first.
    """
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start < (last := result[-1]).end:
            kind = min(last.kind, span.kind, key=lambda kind: _RANKS.get(kind, -1))
            result[-1] = Span(last.start, max(last.end, span.end), kind)
        else:
            result.append(span)
    return result
