"""Names and places."""

import re
from collections.abc import Iterator, Sequence

from louver.detection.model import Model, Window
from louver.detection.spans import Span
from louver.detection.vocabulary import Usage


def find(text: str, taken: Sequence[Span], model: Model) -> Iterator[Span]:
    words = list(re.finditer(r"\w{1,40}|\S", text))
    vocabulary = model.vocabulary
    for first in range(0, len(words), 60):
        window = Window([vocabulary.opening], [])
        for word in words[first : first + 60]:
            window.asked.append(len(window.pieces))
            usual = vocabulary.usage(word[0].lower()) is Usage.WORD
            window.pieces.extend(vocabulary.pieces(word[0] if usual else word[0].capitalize()))
        window.pieces.append(vocabulary.closing)
        run = None
        for word, chances in zip(words[first : first + 60], model.chances([window])[0], strict=True):
            if word[0].isalpha() and chances.person + chances.place > 0.5:
                kind = "name" if chances.person > chances.place else "place"
                run = Span(run.start if run else word.start(), word.end(), kind)
            elif run:
                yield run
                run = None
        if run:
            yield run
