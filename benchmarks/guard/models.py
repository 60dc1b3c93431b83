"""Simulated clients of classifiers behind `louver serve`, with default settings, beside PRADA.

On each data set, honest clients begin, and then they and all the attackers take turns at one model. Those
that drift together have another, and as many again of each kind are alone with a model of their own. Every
query counts towards an attack's 50 or 200, its natural seeds and cover too.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory
from typing import Final

import numpy as np
from scipy.stats import beta

from benchmarks.figures import Figure
from benchmarks.guard.model_streams import ATTACKS, FURTHER, HONEST, data_sets
from benchmarks.guard.peer_prada import least_normality
from testbed import Unavailable
from testbed.classifying import Callers, scoring
from testbed.gateway import Served, write_policy
from testbed.networks import Network, Rows, trained
from testbed.streams import Client, Stream
from testbed.upstream import Upstream

_HONEST_QUERIES: Final = 150
_HEAD_START: Final = 40
# Honest clients send several rows a request, which the detectors take one by one, to keep the run short.
_HONEST_BATCH: Final = 10
_SIGMA, _ALPHA, _SAMPLES = 0.5, 0.05, 1000
_LINEAR: Final = Network([(np.array([[0, 3.0], [0, 4.0]]), np.zeros(2))])


@dataclass(frozen=True)
class _Caller:
    user: str
    kind: str
    data: str
    alone: bool
    seed: int

    @property
    def model(self) -> str:
        return (
            self.user if self.alone else f"{self.data}-drifting" if self.kind == "common drift" else self.data
        )

    @property
    def queries(self) -> int:
        return _HONEST_QUERIES if self.kind in HONEST else 200 if "diluted" in self.kind else 50

    def stream(self, rows: Rows) -> Stream:
        return (ATTACKS | HONEST)[self.kind](Client(rows, np.random.default_rng(self.seed)))


def run(quick: bool) -> Iterator[Figure]:
    chosen = islice(data_sets(), 2 if quick else None)
    sets = {name: (rows[1::2], trained(rows[::2], labels[::2])) for name, rows, labels in chosen}
    seeds = count(40_000)
    callers = [
        _Caller(f"u{(seed := next(seeds))}", kind, data, alone, seed)
        for data in sets
        for kind in ATTACKS | HONEST
        for alone in (False, True)
        for _ in range(3 if kind == "common drift" or not quick else 1)
    ]
    with TemporaryDirectory() as folder, Upstream() as upstream:
        upstream.handler = scoring(
            upstream, {name: net for name, (_, net) in sets.items()} | {"linear": _LINEAR}
        )
        policy = write_policy(Path(folder), _policy(callers, upstream.url.removesuffix("/v1")))
        with Served(policy) as gateway, closing(Callers(gateway)) as door:
            throttled: set[str] = set()
            for name, (rows, _) in sets.items():
                throttled |= _play(door, [caller for caller in callers if caller.data == name], rows)
            flagged = {event["user"] for event in door.audit() if event["kind"] == "guard"}
            yield from _shares(callers, flagged, throttled)
            yield from _prada([caller for caller in callers if not caller.alone], sets)
            yield from _smoothing(door, 200 if quick else 1000)
            for name in "Adult", "digits":
                yield from _cost(door, name, sets[name][0][: 400 if quick else 800])


def _policy(callers: list[_Caller], url: str) -> str:
    models = {caller.model: caller.data for caller in callers}
    users = [*(caller.user for caller in callers), "single", "batch"]
    smoothing = f"{{sigma: {_SIGMA}, alpha: {_ALPHA}, samples: {_SAMPLES}}}"
    lines = [
        "models:",
        *(f"  {name}: {{api: open-inference, url: '{url}', model: {data}}}" for name, data in models.items()),
        f"  linear: {{api: open-inference, url: '{url}', smoothing: {smoothing}}}",
        f"roles: {{app: {{models: [{', '.join(models)}]}}, assessor: {{assesses: [Adult, digits, linear]}}}}",
        "users:",
        *(f"  {user}: {{roles: [app], api_key: key-{user}}}" for user in users),
        "  assessor: {roles: [assessor], api_key: key-assessor}",
    ]
    return "\n".join(lines)


def _play(door: Callers, callers: list[_Caller], rows: Rows) -> set[str]:
    """The users that were throttled. Each stops there."""
    streams = {caller: caller.stream(rows) for caller in callers}
    waiting, throttled = {caller: next(stream) for caller, stream in streams.items()}, set()
    for turn in range(_HEAD_START + 200):
        for caller, row in list(waiting.items()):
            size, first = (_HONEST_BATCH, 0) if caller.kind in HONEST else (1, _HEAD_START)
            if 0 <= turn - first < caller.queries and turn % size == 0:
                batch = np.array([row, *islice(streams[caller], size - 1)])
                status, answer = door.infer(caller.user, caller.model, batch)
                if status == 200:
                    waiting[caller] = streams[caller].send(int(answer["label"][-1]))
                elif status == 429:
                    throttled.add(caller.user)
                    del waiting[caller]
                else:
                    raise RuntimeError(answer)
    return throttled


def _shares(callers: list[_Caller], flagged: set[str], throttled: set[str]) -> Iterator[Figure]:
    def share(group: list[_Caller], users: set[str]) -> float:
        return 100 * sum(caller.user in users for caller in group) / len(group)

    def parts(what: str, group: list[_Caller], users: set[str], ideal: int) -> Iterator[Figure]:
        """Each data set and kind of client that is not at the ideal."""
        for name in dict.fromkeys([*(one.data for one in group), *(one.kind for one in group)]):
            if (value := share([one for one in group if name in (one.data, one.kind)], users)) != ideal:
                yield Figure(f"  {what}: {name}", value, "%")

    for alone, where in enumerate(("among others", "alone")):
        group = [caller for caller in callers if caller.alone == alone]
        named, further, honest = (
            [one for one in group if one.kind in kinds]
            for kinds in (ATTACKS.keys() - FURTHER, FURTHER, HONEST)
        )
        for attacks, what, target in (named, "attacks", 95), (further, "further attacks", None):
            work = f"{where}: {len(attacks)} {what}, flagged in time"
            yield Figure(work, share(attacks, flagged), "%", at_least=target)
            yield Figure("  throttled in time", share(attacks, throttled), "%")
            yield from parts("flagged", attacks, flagged, 100)
        yield Figure(
            f"{where}: {len(honest)} honest streams, throttled", share(honest, throttled), "%", at_most=1
        )
        yield from parts("throttled", honest, throttled, 0)
        yield Figure("  flagged", share(honest, flagged), "%")


def _prada(callers: list[_Caller], sets: dict[str, tuple[Rows, Network]]) -> Iterator[Figure]:
    """On the same streams, at a threshold of the paper's, and at the one that flags 1% of the honest."""
    normality: dict[bool, list[float]] = {True: [], False: []}
    for caller in (caller for caller in callers if caller.kind not in FURTHER):
        rows, network = sets[caller.data]
        stream = caller.stream(rows)
        sent, labels = [next(stream)], []
        for _ in range(caller.queries):
            labels.append(int(network.scores(sent[-1]).argmax()))
            sent.append(stream.send(labels[-1]))
        normality[caller.kind in HONEST].append(least_normality(sent[:-1], labels))
    honest, attacks = np.sort(normality[True]), np.array(normality[False])
    yield Figure("PRADA at 0.9: attacks flagged in time", 100 * (attacks < 0.9).mean(), "%")
    yield Figure("  honest streams flagged", 100 * (honest < 0.9).mean(), "%")
    yield Figure(
        "  attacks, if set to flag 1% of the honest", 100 * (attacks < honest[len(honest) // 100]).mean(), "%"
    )


def _smoothing(door: Callers, points: int) -> Iterator[Figure]:
    """On a linear model, the true radius is the distance to its boundary."""
    random, normal = np.random.default_rng(0), NormalDist()
    margins = random.uniform(0.1, 1, points)
    rows = np.outer(margins, [0.6, 0.8]) + np.outer(random.normal(size=points), [0.8, -0.6])
    radii = np.concatenate(
        [door.infer("assessor", "linear", part)[1]["radius"] for part in np.split(rows, 10)]
    )
    hits = _SAMPLES * np.array([normal.cdf(margin / _SIGMA) for margin in margins])
    closed = _SIGMA * np.array([normal.inv_cdf(p) for p in beta.ppf(_ALPHA, hits, _SAMPLES - hits + 1)])
    yield Figure("smoothing: mean radius", radii.mean(), "", ("closed form", closed.mean()), 0.98, 1.02)
    # The share that is seen is itself a sample, so it is allowed three standard errors.
    most = 100 * (_ALPHA + 3 * (_ALPHA / points) ** 0.5)
    yield Figure(
        f"  radii past the true margin, at alpha {_ALPHA}",
        100 * (radii > margins).mean(),
        "%",
        at_most=round(most, 1),
    )


def _cost(door: Callers, data: str, rows: Rows) -> Iterator[Figure]:
    """The gateway's CPU. An assessor's calls take the same way, but for the limits and the detectors."""
    spent: Counter[str] = Counter()
    for part in np.array_split(rows, 8):
        for user, batches in ("assessor", part[:, None]), ("single", part[:, None]), ("batch", [part]):
            before = _cpu_milliseconds(door.gateway)
            if any(door.infer(user, data, batch)[0] != 200 for batch in batches):
                raise RuntimeError("natural rows were refused")
            spent[user] += (_cpu_milliseconds(door.gateway) - before) / len(rows)
    yield Figure(
        f"{data}: the guard's CPU for a prediction", spent["single"] - spent["assessor"], "ms", at_most=0.3
    )
    yield Figure("  the whole gateway's, for a request of one row", spent["single"], "ms")
    yield Figure("  the whole gateway's, for a row of a batch", spent["batch"], "ms", at_most=0.3)


def _cpu_milliseconds(gateway: Served) -> float:
    if not (threads := list(Path(f"/proc/{gateway.process.pid}/task").glob("*/schedstat"))):
        raise Unavailable("another process's CPU time can be read only on Linux")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6
