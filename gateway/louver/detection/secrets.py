"""What a model's reply must not hand out: cards, national ids and credentials, by pattern alone.

Passwords that are known only by what they are assigned to are left, as replies are full of examples.
"""

from typing import Final

from louver.detection.credentials import ARMOUR, ARMOURED, EVIDENT, PREFIXES
from louver.detection.numbers import CARDS, NATIONAL_IDS
from louver.detection.plain import Plain, as_ascii
from louver.detection.rules import CONTEXT, Rules, compiled
from louver.detection.spans import Span, merged

__all__ = ["CONTEXT", "find", "held_from"]

_RULES: Final = Rules(CARDS, *NATIONAL_IDS, *EVIDENT)


def _begun(literal: str, rest: str = "") -> str:
    """A pattern for any beginning of `literal`, or all of it and then `rest`."""
    for character in reversed(literal):
        rest = rf"\x{ord(character):02x}({rest})?"
    return rest


_BEGINNINGS: Final = (
    *(r"\b" + _begun(prefix, r"[\w.=-]*") for prefix in PREFIXES),
    _begun("-----BEGIN ", r"[A-Z\d_]{0,40}-{0,4}"),
    ARMOUR + ARMOURED + r"(\\|[\w-]{0,10}|-----END[A-Z\d_]{0,41}-{0,4})",
    # Digits, with the letters and separators that ids have before, among and after them.
    r"""(\b[A-Z]{2}_|\b[A-Za-z]{1,6}-?)?\d(-?[A-Za-z]{0,7}\d|[_.\t/+\x5f-]{1,3}\d|\r?\n\d)*
    ([_-][A-Z]{1,4}|[A-Za-z]{1,7}|[_.\t/+\x5f-]|__|_-_?|\r?\n?)""",
    r"\b([A-Z]{1,6}|[A-Z]{2}_|[A-Z]{1,5}-)",
)
_TAIL: Final = compiled(f"({'|'.join(_BEGINNINGS)})$")


def find(text: str) -> list[Span]:
    plain = Plain(text)
    spans = _RULES.find(as_ascii(plain.text))
    return spans and merged(Span(*plain.source(start, end), kind) for start, end, kind in spans)


def held_from(text: str) -> int:
    """Where the end of a stream's text could still begin or extend a secret; `len(text)` if nowhere.

    What comes before is settled. Its last `CONTEXT` characters bear on what follows, as cue words.
    """
    plain = Plain(text)
    match = _TAIL.search(as_ascii(plain.text))
    return plain.source(*match.span())[0] if match else len(text)
