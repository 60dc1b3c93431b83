"""Makes findings disjoint. No letter or digit of any is given up, and neighbouring values stay apart.

The end of one value and the start of the next can spell a third: "Haddad (omar" is a name, surname first,
in "Omar Haddad (omar@example.org)". Such a finding is cut at the gap, and does not join the two.
"""

import re
from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Final

from louver.inference.language.readings import Finding

_SIGN: Final = r"""[\s,;:()<>\[\]|/"'*=\u2013\u2014-]"""
_LONGEST_GAP: Final = 32
# By whether the text is within a JSON string, where line breaks and quotes are escaped.
_GAPS: Final = (re.compile(f"{_SIGN}+"), re.compile(rf'(?:{_SIGN}|\\+[nrt"])+'))


def disjoint(text: str, findings: list[Finding], redacted: Callable[[str], bool]) -> list[Finding]:
    """Uses up `findings`. Those that cannot be parted become one, which is redacted if either is."""
    heapify(findings)
    kept: list[Finding] = []
    while findings:
        finding = heappop(findings)
        if not kept or finding.start >= (last := kept[-1]).end:
            kept.append(finding)
        elif parted := _parted(text, last, finding, redacted):
            kept[-1] = parted[0]
            heappush(findings, parted[1])
        else:
            holds = finding.start == last.start and finding.end > last.end and not redacted(last.kind)
            kind = finding.kind if holds or redacted(finding.kind) else last.kind
            kept[-1] = last._replace(end=max(last.end, finding.end), kind=kind)
    return kept


def _parted(
    text: str, left: Finding, right: Finding, redacted: Callable[[str], bool]
) -> tuple[Finding, Finding] | None:
    """One is cut back to a gap at the other's edge, and punctuation makes a better gap than a space."""
    if not left.start < right.start < left.end < right.end or left.depth != right.depth:
        return None

    def yields(one: Finding, other: Finding) -> bool:
        # A password's signs are part of it.
        return one.kind != "credential" and redacted(one.kind) <= redacted(other.kind)

    gaps, ways = _GAPS[left.depth > 0], []
    if yields(right, left) and (gap := gaps.match(text, left.end, right.end)) and gap.end() < right.end:
        ways.append((gap[0] == " ", left, right._replace(start=gap.end())))
    for gap in gaps.finditer(text, max(left.start, right.start - _LONGEST_GAP), right.start):
        if yields(left, right) and gap.start() > left.start and gap.end() == right.start:
            ways.append((gap[0] == " ", left._replace(end=gap.start()), right))
    return min(ways, key=lambda way: way[0])[1:] if ways else None
