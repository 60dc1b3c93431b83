"""What a name or a comment says, by the words in cues.txt. Names in any style come to the same words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Final

# The sorts of personal data, from the most telling: `email_address` is an email.
PERSONAL: Final = (
    *("credential", "card", "bank_account", "national_id", "ip", "email", "phone", "identifier", "name"),
    *("postcode", "city", "birth_date", "location", "address", "photo", "sensitive", "health", "income"),
    *("demographic", "age", "personal_date", "free_text"),
)
_WORD: Final = re.compile(r"[^\W\d_]+\d*|\d+")
_HUMP: Final = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_UNACCENTED: Final = str.maketrans({"ß": "ss", "ø": "o", "æ": "ae", "ł": "l", "\u0131": "i", "đ": "d"})
_ACCENTS: Final = re.compile("[\u0300-\u036f]")
# The short words that count inside a compound. Most others would be found too often: `age` is in `usage`.
_SHORT_PARTS: Final = frozenset(
    {"id", "no", "nr", "nm", "dt", "cd", "tel", "dob", "ssn", "zip", "fax", "num", "qty", "amt", "emp", "usr"}
    | {"ord", "inv", "geb", "dat", "nom", "art", "bez", "typ", "ref", "kd", "plz", "ort"}
)
# The sorts that a plural takes from its singular even where it is listed itself.
_OF_PLURALS: Final = frozenset({"person", "thing", "event", "vague", "worker"})
_LONGEST_PHRASE: Final = 3
_LONGEST_COMPOUND: Final = 40


def folded(text: str) -> str:
    """In small letters, and without accents."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.lower()))
    return unicodedata.normalize("NFC", plain).translate(_UNACCENTED)


def _lines(name: str) -> list[str]:
    lines = files(__package__).joinpath(name).read_text("utf-8").splitlines()
    return [folded(line) for line in lines if line and not line.startswith("#")]


@cache
def known_names() -> frozenset[str]:
    return frozenset(word for line in _lines("names.txt") for word in line.split())


@cache
def _sorts() -> dict[str, frozenset[str]]:
    sorts = defaultdict(set)
    for sort, _, words in (line.partition(":") for line in _lines("cues.txt")):
        for word in words.split():
            sorts[word.replace("_", "")].add(sort)
    return {word: frozenset(found) for word, found in sorts.items()}


def sorts_of(word: str) -> frozenset[str]:
    """A plural is of its singular's sorts, and `phone2` of `phone`'s."""
    known, bare = _sorts(), word.rstrip("0123456789")
    if word in known:
        return known[word] | (known.get(singular(word), frozenset()) & _OF_PLURALS)
    forms = (bare, singular(bare), bare.removesuffix("es"), bare.removesuffix("en"))
    return next(
        (known[form] for form in forms if form in known and (form == bare or len(form) > 2)), frozenset()
    )


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word.removesuffix("ies") + "y"
    return re.sub(r"(?<=ss|ch|sh)es$|(?<![su])s$", "", word)


@dataclass(frozen=True)
class Said:
    """A name or a comment. `sorts` are the lines of cues.txt that list its words; `unknown` are in none."""

    words: tuple[str, ...]
    sorts: frozenset[str]
    unknown: frozenset[str]

    def has(self, *sorts: str) -> bool:
        return not self.sorts.isdisjoint(sorts)

    @property
    def personal(self) -> str | None:
        return next((sort for sort in PERSONAL if sort in self.sorts), None)


@lru_cache(maxsize=1 << 16)
def said(text: str) -> Said:
    words = tuple(part for word in _WORD.findall(folded(_HUMP.sub(" ", text))) for part in _parts(word))
    sorts: set[str] = set()
    unknown, start = set(), 0
    while start < len(words):
        # The longest phrase wins, so that `last_login` is a time and no identifier.
        ends = range(min(start + _LONGEST_PHRASE, len(words)), start + 1, -1)
        end = next((end for end in ends if "".join(words[start:end]) in _sorts()), start + 1)
        found = sorts_of(word := "".join(words[start:end]))
        if not (found or word.isdigit()):
            unknown.add(word)
        sorts |= found or set(_inside(word))
        start = end
    return Said(words, frozenset(sorts), frozenset(unknown))


@lru_cache(maxsize=1 << 16)
def _parts(word: str) -> tuple[str, ...]:
    """A compound such as `custname` or `rechnungsbetrag`, if it is all made of known words."""
    if not sorts_of(word) and len(word) <= _LONGEST_COMPOUND:
        for cut in range(len(word) - 2, 1, -1):
            if _is_part(head := word[:cut]) and all(map(_is_part, rest := _parts(word[cut:]))):
                return head, *rest
    return (word,)


def _is_part(word: str) -> bool:
    sorts = _sorts().get(word, frozenset()) if len(word) < 5 else sorts_of(word)
    plain = len(word) == 3 and sorts.isdisjoint((*PERSONAL, "person", "actor", "filler"))
    return word in _SHORT_PARTS or (bool(sorts) and (plain or len(word) > 3))


def _inside(word: str) -> Iterator[str]:
    """An unknown word may still hold a telling one. Scripts with no spaces have short ones."""
    for cue, sorts in _telling():
        if cue in word and (len(cue) > 6 or not cue.isascii() or word.startswith(cue) or word.endswith(cue)):
            yield from sorts


@cache
def _telling() -> list[tuple[str, frozenset[str]]]:
    wary = {*PERSONAL, "called"}
    return [
        (cue, sorts if cue > "\u2e80" else sorts & wary)
        for cue, sorts in _sorts().items()
        if (cue > "\u2e80" and len(cue) > 1) or (sorts & wary and (len(cue) > 4 or cue in ("name", "mail")))
    ]
