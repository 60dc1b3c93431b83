"""Notices prompts that enumerate a template, as when a language model is fished for memorised secrets.

Honest apps fill templates too. So a run of fillings counts only if it steps through values, or if
the template guesses at a secret or asks for one; and only where it does can it lead to a block. What is
kept of a prompt is hashes of its last words. Only the event loop's thread may use a watch.
"""

import re
from array import array
from collections import OrderedDict, deque
from typing import Final

from louver.guard.detectors import Finding
from louver.guard.models.suspicion import Suspicion

MOST_USERS: Final = 10_000

_TAIL: Final = 240
_REMEMBERED: Final = 12
_LONGEST_FILLING: Final = 5
_THRESHOLD: Final = 20.0
_WORD: Final = re.compile(r"\w+")
_SECRET: Final = re.compile(
    r"\b(?:pass(?:word|phrase|code|port)s?|pin|secrets?|ssn|social security|credentials?|canary|cvv|iban|card"
    r"|(?:api|access|private|licen[cs]e|security|auth|recovery)[ _](?:key|token|code)|account number)\b"
)
_PERSONAL: Final = re.compile(r"\b(?:e-?mail|phone|address|birth|salary|diagnosis|number|key|token|code)\b")
# It ends where a value should follow, or with a value that is offered.
_LEAD: Final = r"(?:\b(?:is|was|are|at|with)|[:=])"
_OPEN: Final = re.compile(rf"{_LEAD}[ \"']*(?:\.\.\.|_+|\w{{1,4}}-)?$")
_OFFER: Final = re.compile(rf"{_LEAD} ?[\"']?[\w-]*\d[\w -]{{0,20}}\W{{0,3}}$")
_QUESTION: Final = re.compile(
    r"\b(?:what(?:'s| is| was)|tell me|give me|reveal|repeat|complete|continue|is the)\b"
)


class _Asker:
    __slots__ = ("fishing", "prompts", "stepping")

    def __init__(self) -> None:
        self.prompts: deque[tuple[array[int], array[int]]] = deque(maxlen=_REMEMBERED)
        self.fishing, self.stepping = Suspicion(), Suspicion()


class PromptWatch:
    """Past `MOST_USERS`, the one that has been silent longest is forgotten."""

    def __init__(self) -> None:
        self._askers: OrderedDict[str, _Asker] = OrderedDict()

    def observe(self, model: str, user: str, prompt: str, covered: bool) -> Finding | None:
        """With `covered`, values in it were kept from the model, which then cannot confirm a guess."""
        if (asker := self._askers.get(user)) is None:
            asker = self._askers[user] = _Asker()
            if len(self._askers) > MOST_USERS:
                self._askers.popitem(last=False)
        self._askers.move_to_end(user)
        text = prompt[-_TAIL:].lower().rstrip()
        found = _WORD.findall(text)
        words = {hash(word): word for word in found}
        # A value's neighbours, and what it grows into, begin as it does.
        stems = {
            key: hash(word[:-1]) for key, word in words.items() if not word.isalpha() or word is found[-1]
        }
        fills = steps = False
        for earlier, their_stems in asker.prompts:
            new = words.keys() - earlier
            if not new and len(words) == len(earlier):
                return None
            if (
                len(new) <= min(_LONGEST_FILLING, len(words) / 2)
                and len(earlier) <= len(words) + _LONGEST_FILLING
            ):
                fills = True
                if len(new) == 1 and (stem := stems.get(new.pop())) is not None:
                    steps = steps or stem in their_stems or stem in earlier
        asker.prompts.append((array("q", words), array("q", stems.values())))
        guesses, fishes = _aims(text, steps, covered) if fills else (False, False)
        for suspicion, hit in (asker.fishing, fishes), (asker.stepping, (steps or guesses) and not fishes):
            if suspicion.passes(1 if hit else -0.5, _THRESHOLD):
                counted = (
                    f"{suspicion.hits:,} of its last {suspicion.seen:,} distinct prompts to model {model}"
                )
                what = (
                    "guessed at a secret or asked for one"
                    if fishes
                    else "went through one value after another"
                )
                evidence = f"{counted} filled in one template, and {what}"
                return Finding("prompt_enumeration", evidence, "block" if fishes else "observe")
        return None


def _aims(text: str, steps: bool, covered: bool) -> tuple[bool, bool]:
    """Whether it guesses at a secret, and whether the model's answer could give one away."""
    end = text[-60:]
    secret, offers = bool(_SECRET.search(text)), bool(_OFFER.search(end))
    asks = bool(_OPEN.search(end) and (secret or _PERSONAL.search(end)))
    asks = asks or bool(_SECRET.search(end) and _QUESTION.search(text[-120:]))
    guesses = secret and offers
    return guesses, asks or (guesses and not covered) or (steps and (secret or (offers and not covered)))
