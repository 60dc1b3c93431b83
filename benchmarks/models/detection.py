"""Detection's recall, precision, false hits and speed, with Presidio on the same texts.

Speeds are by CPU time, on text that neither has seen before. A quick run takes every third text.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final

from benchmarks import peers
from benchmarks.figures import Figure, least_seconds
from benchmarks.models import technical
from louver.detection import NO_MODEL, Detector
from testbed import PUBLIC_DATA, Unavailable, pii
from testbed.servers import conda_package

# Presidio also marks these, which Louver does not look for. They are not held against it.
_NOT_COMPARED: Final = ("URL", "DATE_TIME", "NRP", "ORGANIZATION")


def run(quick: bool) -> Iterator[Figure]:
    if not (PUBLIC_DATA / "pii").is_dir():
        raise Unavailable(f"the data set pii is not in {PUBLIC_DATA}; set LOUVER_DATA to its parent")
    step, size = (3, 20_000) if quick else (1, 100_000)
    labelled = pii.half(PUBLIC_DATA, held_out=True)[::step]
    texts = {
        "pii": [each.text for each in labelled],
        "lower": [pii.lowered(each.text) for each in labelled],
        "singly": [each.text for each in pii.half(PUBLIC_DATA, held_out=False)[:: 3 * step]],
        "source code": technical.code(size),
        "technical prose": technical.prose(size),
    }
    theirs, ours = _presidio(texts), _louver(texts)

    def scored(work: str, name: str, score: Any, at_least: float | None = None) -> Iterator[Figure]:
        yield Figure(work, score(labelled, ours[name]["found"]), at_least=at_least)
        yield Figure("  Presidio", score(labelled, _compared(theirs[name]["found"])))

    yield from scored("recall, held-out half", "pii", pii.recall, 0.92)
    yield from scored("precision, held-out half", "pii", pii.precision, 0.94)
    yield from scored("recall, lower-cased", "lower", pii.recall, 0.75)
    yield from scored("precision, lower-cased", "lower", pii.precision)
    yield from scored("street addresses masked whole", "pii", pii.addresses, 0.7)
    for name in ("source code", "technical prose"):
        own, other = (sum(map(len, _compared(each[name]["found"]))) for each in (ours, theirs))
        yield Figure(f"false hits, {name}", own, "", ("Presidio", max(other, 1)), at_most=2)
    own, other = (1000 * each["singly"]["seconds"] / len(texts["singly"]) for each in (ours, theirs))
    yield Figure("detection, one sentence a call", own, "ms", ("Presidio", other))
    patterns = Detector(ner=NO_MODEL)
    for name in ("pii", "source code", "technical prose"):
        kilobytes = sum(len(text.encode()) for text in texts[name]) / 1000
        speed, peer = kilobytes / ours[name]["seconds"], ("Presidio", kilobytes / theirs[name]["seconds"])
        yield Figure(f"detection, {name}", speed, "KB/s", peer, at_least=2)
        [seconds] = least_seconds(lambda name=name: patterns.find_many(texts[name]), clock=time.process_time)
        yield Figure(f"patterns alone, {name}", kilobytes / 1000 / seconds, "MB/s", at_least=5)


def _compared(found: pii.Found) -> pii.Found:
    return [[span for span in spans if span[2] not in _NOT_COMPARED] for spans in found]


def _louver(texts: dict[str, list[str]]) -> dict[str, Any]:
    detector, outcomes = Detector(), {}
    detector.find("Warm up: Xiadani, ann@example.org, +1 212 555 0100")
    for name, some in texts.items():
        start = time.process_time()
        found = list(map(detector.find, some)) if name == "singly" else detector.find_many(some)
        outcomes[name] = {"found": found, "seconds": time.process_time() - start}
    return outcomes


def _presidio(texts: dict[str, list[str]]) -> dict[str, Any]:
    python = peers.python_of("Presidio", ["presidio-analyzer==2.2.366", "spacy>=3.8,<3.9"])
    prefix = conda_package("spacy-model-en_core_web_lg", "3.8.0")
    model = next(prefix.glob("lib/python*/site-packages/en_core_web_lg/en_core_web_lg-*"))
    command: list[str | Path] = [python, Path(__file__).with_name("peer_presidio.py"), model]
    return dict(json.loads(peers.output("Presidio", command, json.dumps(texts))))
