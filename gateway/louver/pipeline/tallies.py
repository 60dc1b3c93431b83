"""Counts of queries, kept for the metrics. A query costs a few additions here."""

from bisect import bisect_left

# The upper bounds of the buckets of durations, in seconds.
BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Tally:
    """The queries of one door on one source."""

    __slots__ = ("buckets", "outcomes", "planned", "rows", "seconds")

    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(("answered", "abandoned", "refused", "failed"), 0)
        self.buckets = [0] * (len(BOUNDS) + 1)
        self.seconds = 0.0
        self.rows = 0
        self.planned = 0

    def add(self, outcome: str, rows: int, seconds: float) -> None:
        self.outcomes[outcome] += 1
        self.rows += rows
        self.seconds += seconds
        self.buckets[bisect_left(BOUNDS, seconds)] += 1
