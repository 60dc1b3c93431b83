"""The labelled texts of the `pii` data set, in two fixed halves, and how findings are scored on them.

The halves are split by a hash of each text's template, so the held-out half shares no sentence with
the half that rules may be tuned on. Nobody who tunes rules should read the held-out half.
"""

import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final, NamedTuple

# The labels that recall is counted on. Organisations, job titles, ages, nationalities, bare dates and
# web sites are labelled too, but do not single out a person; street addresses have their own figure.
PERSONAL: Final = frozenset(
    {"PERSON", "GPE", "CREDIT_CARD", "PHONE_NUMBER", "EMAIL_ADDRESS", "IBAN_CODE", "US_SSN", "IP_ADDRESS"}
    | {"US_DRIVER_LICENSE", "ZIP_CODE"}
)
Found = Sequence[Sequence[tuple[int, int, str]]]


class Labelled(NamedTuple):
    text: str
    labels: list[tuple[int, int, str]]


def half(data: Path, *, held_out: bool) -> list[Labelled]:
    return [
        Labelled(
            record["full_text"],
            [(span["start_position"], span["end_position"], span["entity_type"]) for span in record["spans"]],
        )
        for record in json.loads((data / "pii" / "synth_dataset_v2.json").read_bytes())
        if hashlib.sha256(str(record["template_id"]).encode()).digest()[0] % 2 == held_out
    ]


def lowered(text: str) -> str:
    """With every character in its place, which `str.lower` does not promise."""
    return "".join(character.lower()[0] for character in text)


def recall(texts: Sequence[Labelled], found: Found, labels: Collection[str] = PERSONAL) -> float:
    """The share of values that are masked whole: every letter and digit, by a finding of any kind."""
    results = []
    for (text, spans), findings in zip(texts, found, strict=True):
        masked = _characters(text, findings)
        results += [_characters(text, [span]) <= masked for span in spans if span[2] in labels]
    return sum(results) / len(results)


def addresses(texts: Sequence[Labelled], found: Found) -> float:
    """The share of street addresses that are masked whole. Some are labelled in parts, which count as one."""
    joined = []
    for text, spans in texts:
        whole: list[tuple[int, int, str]] = []
        for start, end, label in sorted(span for span in spans if span[2] == "STREET_ADDRESS"):
            follows = whole and not _characters(text, [(whole[-1][1], start, "")])
            whole.append((whole.pop()[0] if follows else start, end, label))
        joined.append(Labelled(text, whole))
    return recall(joined, found, ["STREET_ADDRESS"])


def precision(texts: Sequence[Labelled], found: Found) -> float:
    """The share of masked letters and digits that lie in a value with any label."""
    right = total = 0
    for (text, spans), findings in zip(texts, found, strict=True):
        masked = _characters(text, findings)
        right, total = right + len(masked & _characters(text, spans)), total + len(masked)
    return right / total


def _characters(text: str, spans: Sequence[tuple[int, int, str]]) -> set[int]:
    return {index for start, end, _ in spans for index in range(start, end) if text[index].isalnum()}
