"""Metrics of calls to models. They name models, routes and kinds, never a user or a value."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

_FAMILIES: Final = {
    "calls": ("Calls to models, by how they ended.", ["model", "route", "outcome"]),
    "call_seconds": ("Time from request to the end of the reply.", ["model"]),
    "predictions": ("Rows that classifiers answered.", ["model"]),
    "tokens": ("Tokens used, as the upstream reports them or else estimated.", ["model"]),
    "values_found": ("Distinct values that were kept out of each prompt.", ["model", "kind"]),
    "values_redacted": ("Distinct secrets that were kept out of each reply.", ["model", "kind"]),
}


class ModelMetrics(Collector):
    """`counts` is by family, then its labels."""

    def __init__(self) -> None:
        self.counts = {name: defaultdict[tuple[str, ...], float](float) for name in _FAMILIES}
        self.open = 0
        self.scanned = 0

    def count_scanned(self, characters: int) -> None:
        self.scanned += characters

    def collect(self) -> Iterator[Metric]:
        for name, (meaning, labels) in _FAMILIES.items():
            family = CounterMetricFamily(f"louver_model_{name}", meaning, labels=labels)
            for values, count in list(self.counts[name].items()):
                family.add_metric(values, count)
            yield family
        yield GaugeMetricFamily("louver_model_calls_open", "Calls that have not ended.", self.open)
        yield CounterMetricFamily(
            "louver_model_scanned_characters", "Text that was new, and so was scanned.", self.scanned
        )
