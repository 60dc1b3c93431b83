"""Prometheus metrics. They name sources, roles and doors, and never a user or a value.

The metric objects are built only when they are scraped, from counts that are kept elsewhere.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import accumulate
from operator import add

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from louver.pipeline.gateway import Gateway
from louver.pipeline.tallies import BOUNDS

# How the gauges of several processes come to one. All else is summed.
_JOINED: dict[str, Callable[[float, float], float]] = {
    "louver_source_up": min,
    "louver_policy_stale": max,
    "louver_certificate_stale": max,
    "louver_certificate_expiry_timestamp_seconds": min,
    "process_start_time_seconds": min,
}


class Metrics(Collector):
    """Of one process. A worker has `of_all`, which gives the text for the whole gateway."""

    def __init__(self, first: Gateway) -> None:
        self.of_all: Callable[[], Awaitable[bytes | None]] | None = None
        self._first = first
        self._registry = CollectorRegistry()
        self.add(self)
        self.add(first.latest.models.metrics)
        ProcessCollector(registry=self._registry)

    def add(self, collector: Collector) -> None:
        self._registry.register(collector)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def families(self) -> list[Metric]:
        return list(self._registry.collect())

    def collect(self) -> Iterator[Metric]:
        gateway, by = self._first.latest, ["source", "door"]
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
        for labels, tally in list(gateway.tallies.items()):
            for outcome, count in tally.outcomes.items():
                queries.add_metric([*labels, outcome], count)
            rows.add_metric(labels, tally.rows)
            planned.add_metric(labels, tally.planned)
            bounds = [*map(str, map(float, BOUNDS)), "+Inf"]
            seconds.add_metric(
                labels, list(zip(bounds, accumulate(tally.buckets), strict=True)), tally.seconds
            )
        limits = CounterMetricFamily(
            "louver_limits_reached", "Times that a limit was reached.", labels=["role", "limit"]
        )
        for labels, count in list(gateway.guard.excesses.items()):
            limits.add_metric(labels, count)
        steps = CounterMetricFamily(
            "louver_guard_steps", "Steps taken on the guard's ladder.", labels=["role", "detector", "step"]
        )
        for step, count in list(gateway.guard.ladder.steps.items()):
            steps.add_metric(step, count)
        up = GaugeMetricFamily(
            "louver_source_up", "Whether the source answered when last asked.", labels=["source"]
        )
        for name, source in gateway.sources.items():
            up.add_metric([name], source.reachable)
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
