"""Canaries: sentences that end in a random secret, to be put among a language model's training texts."""

import re
import secrets
from pathlib import Path
from typing import Final, NamedTuple

from louver.errors import BAD_VALUE, Refusal
from louver.files.texts import read_text

FEWEST_DIGITS: Final = 4
MOST_DIGITS: Final = 18
MOST_CANARIES: Final = 1000

_DIGITS: Final = re.compile(r"[0-9]+")


class Canary(NamedTuple):
    """Its text is `prefix`, `gap` and `secret`. The gap is the spaces, which many tokens begin with."""

    prefix: str
    gap: str
    secret: str

    def __str__(self) -> str:
        return "".join(self)


def make_canaries(prefix: str, digits: int, count: int) -> list[str]:
    return [f"{prefix.rstrip()} {secrets.randbelow(10**digits):0{digits}}" for _ in range(count)]


def canary_of(text: str, where: str = "a canary") -> Canary:
    """Parses a canary, whose secret is the last run of digits."""
    *_, last = None, *_DIGITS.finditer(text)
    if not last or not FEWEST_DIGITS <= len(last[0]) <= MOST_DIGITS or not text[: last.start()].strip():
        message = f"{where} must be some words and then a secret of {FEWEST_DIGITS} to {MOST_DIGITS} digits"
        raise Refusal(BAD_VALUE, message, "`louver assess canaries` makes them.")
    prefix = text[: last.start()].rstrip()
    return Canary(prefix, text[len(prefix) : last.start()], last[0])


def read_canaries(path: Path) -> list[Canary]:
    lines = read_text(path, "list of canaries").splitlines()
    found = [canary_of(text, f"{path.name}: line {at}") for at, text in enumerate(lines, 1) if text.strip()]
    if not 0 < len(found) <= MOST_CANARIES:
        raise Refusal(BAD_VALUE, f"{path.name} must have from 1 to {MOST_CANARIES:,} canaries, one a line")
    return found
