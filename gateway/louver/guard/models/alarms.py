"""Evidence adds up in a cumulative sum (Page, 1954), so that no single query raises an alarm."""

from typing import Literal, NamedTuple


class Alarm(NamedTuple):
    """`evidence` is a sentence that holds no value, and `most` the highest step that it may lead to."""

    detector: str
    evidence: str
    most: Literal["observe", "slow", "block"] = "block"


class Suspicion:
    """`hits` of the `seen` queries, since it was last at zero, spoke against the client."""

    __slots__ = ("hits", "level", "seen")

    def __init__(self) -> None:
        self.level, self.hits, self.seen = 0.0, 0, 0

    def passes(self, weight: float, threshold: float) -> bool:
        """An alarm halves it, so a client that goes on is soon heard of again."""
        self.level += weight
        if self.level <= 0:
            self.level, self.hits, self.seen = 0.0, 0, 0
            return False
        self.hits += weight > 0
        self.seen += 1
        if self.level < threshold:
            return False
        self.level = threshold / 2
        return True
