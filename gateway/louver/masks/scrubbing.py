"""The mask `scrub`: free text with each piece of personal data replaced by its kind, as `[name]`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    from louver.detection import Detector, Span


class Scrubbed:
    """A label may be longer than what it replaces, so the result is cut to the column's length."""

    def __init__(self, detector: Detector, length: int | None) -> None:
        self._detector, self._length = detector, length

    def one(self, value: str) -> str:
        return self._replaced(value, self._detector.find(value))

    def many(self, values: pa.StringArray) -> pa.StringArray:
        coded = values.dictionary_encode()
        texts = coded.dictionary.to_pylist()
        results = list(map(self._replaced, texts, self._detector.find_many(texts)))
        return pa.array(results, pa.string()).take(coded.indices)

    def _replaced(self, text: str, spans: list[Span]) -> str:
        parts, kept = [], 0
        for start, end, kind in spans:
            parts.append(f"{text[kept:start]}[{kind}]")
            kept = end
        return "".join([*parts, text[kept:]])[: self._length]
