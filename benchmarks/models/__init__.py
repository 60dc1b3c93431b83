"""Model calls: detection beside Presidio, and the relay beside LiteLLM."""

from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.models import detection, relay


def run(quick: bool) -> Iterator[Figure]:
    yield from detection.run(quick)
    yield from relay.run(quick)
