"""Evidence adds up in a cumulative sum (Page, 1954), so that no single query raises an alarm."""


class Suspicion:
    """Since `level` was last zero, `seen` queries were weighed, and `hits` of them raised it."""

    __slots__ = ("hits", "level", "seen")

    def __init__(self) -> None:
        self.level, self.hits, self.seen = 0.0, 0, 0

    def passes(self, weight: float, threshold: float) -> bool:
        """Whether this raises an alarm. That halves the level, so the next comes sooner."""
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
