"""Prometheus metrics. They name sources, roles and doors, and never a user or a value.

A query costs a few additions here; the metric objects are built only when they are scraped.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import accumulate
from operator import add

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
# How the gauges of several processes come to one. All else is summed.
_JOINED: dict[str, Callable[[float, float], float]] = {
    "louver_source_up": min,
    "louver_policy_stale": max,
    "louver_certificate_stale": max,
    "louver_certificate_expiry_timestamp_seconds": min,
    "process_start_time_seconds": min,
}


class Tally:
    """The queries of one door on one source."""

    __slots__ = ("buckets", "outcomes", "planned", "rows", "seconds")

    def __init__(self) -> None:
        self.outcomes = dict.fromkeys(("answered", "abandoned", "refused", "failed"), 0)
        self.buckets = [0] * (len(_BOUNDS) + 1)
        self.seconds = 0.0
        self.rows = 0
        self.planned = 0

    def add(self, outcome: str, rows: int, seconds: float) -> None:
        self.outcomes[outcome] += 1
        self.rows += rows
        self.seconds += seconds
        self.buckets[bisect_left(_BOUNDS, seconds)] += 1


class Metrics(Collector):
    """Of one process. A worker has `of_all`, which gives the text for the whole gateway."""

    def __init__(
        self,
        excesses: Counter[tuple[str, str]],
        reachable: Callable[[], Mapping[str, bool]],
        steps: Counter[tuple[str, str, str]],
    ) -> None:
        self.of_all: Callable[[], Awaitable[bytes | None]] | None = None
        self._steps = steps
        self._excesses = excesses
        self._reachable = reachable
        self._tallies: dict[tuple[str, str], Tally] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def tally(self, source: str, door: str) -> Tally:
        return self._tallies.setdefault((source, door), Tally())

    def add(self, collector: Collector) -> None:
        self._registry.register(collector)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def families(self) -> list[Metric]:
        return list(self._registry.collect())

    def collect(self) -> Iterator[Metric]:
        by = ["source", "door"]
        queries = CounterMetricFamily(
            "louver_queries", "Queries, by how they ended.", labels=[*by, "outcome"]
        )
        rows = CounterMetricFamily("louver_rows", "Rows given out.", labels=by)
        planned = CounterMetricFamily(
            "louver_plans_made", "Statements that were not in the plan cache.", labels=by
        )
        seconds = HistogramMetricFamily(
            "louver_query_duration_seconds", "From request to last row.", labels=by
        )
        for labels, tally in list(self._tallies.items()):
            for outcome, count in tally.outcomes.items():
                queries.add_metric([*labels, outcome], count)
            rows.add_metric(labels, tally.rows)
            planned.add_metric(labels, tally.planned)
            bounds = [*map(str, map(float, _BOUNDS)), "+Inf"]
            seconds.add_metric(
                labels, list(zip(bounds, accumulate(tally.buckets), strict=True)), tally.seconds
            )
        limits = CounterMetricFamily(
            "louver_limits_reached", "Times that a limit was reached.", labels=["role", "limit"]
        )
        for labels, count in list(self._excesses.items()):
            limits.add_metric(labels, count)
        steps = CounterMetricFamily(
            "louver_guard_steps", "Steps taken on the guard's ladder.", labels=["role", "detector", "step"]
        )
        for step, count in list(self._steps.items()):
            steps.add_metric(step, count)
        up = GaugeMetricFamily(
            "louver_source_up", "Whether the source answered when last asked.", labels=["source"]
        )
        for source, reachable in self._reachable().items():
            up.add_metric([source], reachable)
        yield from (queries, rows, planned, seconds, limits, steps, up)


def added_up(families: Iterable[Metric]) -> list[Metric]:
    """One family for each name, with one sample for each set of labels."""
    totals: dict[str, Metric] = {}
    places: dict[object, int] = {}
    for family in families:
        total = totals.setdefault(family.name, Metric(family.name, family.documentation, family.type))
        join, samples = _JOINED.get(family.name, add), total.samples
        for sample in family.samples:
            place = places.setdefault((sample.name, *sample.labels.items()), len(samples))
            if place == len(samples):
                samples.append(sample)
            else:
                samples[place] = sample._replace(value=join(samples[place].value, sample.value))
    return list(totals.values())


class _Listed(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


def as_text(families: list[Metric]) -> bytes:
    return generate_latest(_Listed(families))
