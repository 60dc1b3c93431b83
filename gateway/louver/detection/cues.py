"""What the text around a phrase says of it. Each pattern reads a short, bounded stretch."""

import re
from typing import Final

from louver.detection.rules import BREAK, compiled
from louver.detection.words import WORDS

_IS: Final = r"""(?:["']?\s?[:=]\s{0,4}["']?|\s(?:is|was)\s|'s\s)"""

# These are searched for in the `lead`.
INTRODUCES: Final = re.compile(
    rf"""(?ix)(?:\b(?:mrs?|mx|dr|prof|herr|frau|mme|sra)\.?\ |(?<!\d\ )\bms\.\ ?
    |(?-i:\b(?:Ms|Miss|Officer|Nurse|Judge|Sergeant|Detective|Professor|Doctor|Uncle|Aunt)\ )
    |(?:\b(?:my|his|her)\ |(?:first|last|given|family|middle|maiden|full|sur)[\ _-]?)name{_IS})\Z"""
)
HINTS: Final = re.compile(
    rf"""(?ix)(?:(?<![a-z])(?:name|author|customer|patient|owner|contact|user|from|to|cc|attn|city|town|by)
    (?:{_IS}|\?\s)|TODO\(
    |\b(?:i'?m|i\ am|this\ is|it's|dear|hi|hello|hey|thanks|regards|sincerely|cheers|named|call\ me|ask|tell
    |met|meet|says|said|wife|husband|son|daughter|friend|colleague|brother|sister|boss
    |lives?\ in),?\s{{1,2}})\Z"""
)
# What is done to people. A strange word with a capital after one of these is a name.
REACHES: Final = re.compile(
    r"""(?ix)\b(?:ask|tell|call|contact|email|text|message|phone|ping|b?cc:?|notify|remind|invite|greet|thank
    |congratulate|meet|pay|refund|invoice|charge|help|dear|hi|hello|hey|(?:reply|write|speak|talk)\ to)\ \Z"""
)
# After these a name in small letters may stand, even where the writer uses capitals.
ADMITS: Final = re.compile(
    r"""(?ix)(?:\b(?:with|to|from|for|by|in|and|cc|call|called|email|contact|ping|invite|remind|add|is|did|has|if
    |when|that|about|customer|patient|user|client)\ |[,:.?!]\s|["',]|\A)\Z"""
)
DETERMINES: Final = re.compile(r"(?i)(?:\b(?:an?|the|this|its|your|each|any|no) |[=*+|&(\[{<#-] ?)\Z")
OPENS: Final = re.compile(r"(?:\A|[.?!#]\s+|\n)\Z")
LOCATES: Final = re.compile(
    r"(?i)(?:\b(?:in|at|to|from|of|near|visit|visited|via) |[a-z],\s?|(?:city|town)\W+)\Z"
)
NAMES_PLACE: Final = re.compile(
    r"(?i)\b(?:university|city|town|village|county|province|born|grew up) (?:of|in) \Z"
)

# These are matched where the phrase ends.
OBJECT: Final = re.compile(r" (?:the|this|these|those|my|your|our|an?|it|me|each|all|with)\b")
OPERATOR: Final = re.compile(r" ?[=*+|<>{}\[\]);]")
COMPANY: Final = re.compile(rf"(?i),? (?:{'|'.join(sorted(WORDS['company']))})\b")
ADDRESSED: Final = re.compile(
    r"(?i), (?:can|could|would|will|do|did|are|please|thanks?)\b|: \"| (?:said|says|told)\b"
)
SYLLABLE: Final = re.compile(r"-(?!(?:like|led|run|made|only|era|free|and|to|in|on)\b)[a-z]{2,5}\b(?<!ed)")
POSTCODE: Final = re.compile(
    r",? ((?!(?:19|20)\d\d\b)(?:\d{4,6}(?:-\d{3,4})?|\d{3} \d\d|\d\d-\d{3}))(?![\w%]|[-.,/]\d)"
)

_TECHNICAL: Final = compiled(
    rf"(?i)\b(?:{'|'.join(sorted(WORDS['computing']))})\b|\w\(|[=`]|\w\x5f\w+\x5f|\b[a-z]+\.[a-z]+\("
)


def lead(text: str, start: int, reach: int = 32) -> str:
    return text[max(start - reach, 0) : start].rpartition(BREAK)[2]


def trail(text: str, end: int, reach: int = 32) -> str:
    return text[end : end + reach].partition(BREAK)[0]


def around(text: str, start: int, end: int, reach: int) -> str:
    """What stands on both sides, within the same text."""
    return f"{lead(text, start, reach)} {trail(text, end, reach)}"


def is_technical(text: str, start: int, end: int) -> bool:
    """Whether the phrase stands amid code or talk of it. A string that holds only the phrase is data."""
    if text[start - 1 : start] in ("'", '"') and text[end : end + 1] == text[start - 1]:
        return False
    signs = _TECHNICAL.finditer(around(text, start, end, 160).encode(errors="replace"))
    return bool(next(signs, None) and next(signs, None))
