"""Homomorphic encryption against TenSEAL, which also builds on SEAL. Every answer is checked as it is timed.

Without a network, a figure is CPU time on one thread to encrypt, evaluate and decrypt, which for Louver
includes writing and reading each ciphertext. Through the gateway it is wall time, the worker's disk included.
No profile is named, but in the rows that say what both sides are able to do.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.figures import Figure, least_seconds
from louver.client.encrypted import Encrypted
from louver.encrypted import scores, totals
from louver.encrypted.keys import Keys
from louver.encrypted.tables import Upload
from testbed.cloud import Worker, cloud_of, gateway_to, need_pyfhel

_VALUES, _ROWS, _FEATURES = 100_000, 4096, 30


def run(quick: bool) -> Iterator[Figure]:
    need_pyfhel()
    random, rounds = np.random.default_rng(), 3 if quick else 10
    values = random.integers(20_000, 200_000, _VALUES)
    features, weights = random.normal(size=(_ROWS, _FEATURES)), random.normal(size=_FEATURES)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(inputs := folder / "inputs.npz", values=values, features=features, weights=weights)
        python = peers.python_of("TenSEAL", ["tenseal==0.3.18", "numpy"])
        command = [python, Path(__file__).with_name("peer_tenseal.py"), inputs, str(rounds)]
        peer = json.loads(peers.output("TenSEAL", command).splitlines()[-1])
        keys = Keys(folder / "my.keys")

        def rate(
            work: str, seconds: float, size: int, against: str = "", at_least: float | None = None
        ) -> Figure:
            names = {"one vector": "TenSEAL, one vector", "per row": "TenSEAL, per row"}
            other = (names.get(against, "tuned TenSEAL"), size / peer[against]) if against else None
            return Figure(work, size / seconds, "values/s" if size == _VALUES else "rows/s", other, at_least)

        scoring = _scores(keys, features, weights, None)
        wide = _scores(keys, features, weights, "scores")
        works = _sum(keys, values, None), _sum(keys, values, "standard"), scoring, wide
        adding, multiplying, small, large = least_seconds(*works, rounds=3 * rounds, clock=time.process_time)
        yield rate("sum of 100,000", adding, _VALUES, "sum", 2)
        yield rate("the same, both able to multiply", multiplying, _VALUES, "sum, able to multiply")
        yield rate("scores for 4,096 x 30", small, _ROWS, "scores", 1)
        yield rate("the same", small, _ROWS, "per row", 100)
        yield rate("the same, both with room for scores of 1e9", large, _ROWS, "large scores", 1)
        error = max(np.abs(work() - features @ weights).max() for work in (scoring, wide))
        yield Figure("the largest error of a score", float(error), at_most=1e-4)

        worker = Worker(folder)
        try:
            with gateway_to(worker.port, folder, {"ana": "analyst"}) as gateway:
                cloud = cloud_of(gateway, "ana", folder / "my.keys")
                cloud.publish_model("m", weights)
                calls = (
                    _upload_and_sum(cloud, values),
                    lambda: _check(cloud.predict("m", features), features @ weights, 1e-4),
                )
                summing, predicting = least_seconds(*calls, rounds=rounds)
                yield rate("through the gateway: upload and sum", summing, _VALUES, "one vector", 2)
                yield rate("through the gateway: scores", predicting, _ROWS, "per row")
                yield from _other_jobs(cloud, values, _VALUES if quick else 10 * _VALUES)
        finally:
            worker.stop()


def _check(got: object, expected: object, tolerance: float = 0) -> None:
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance)


def _sum(keys: Keys, values: np.ndarray, profile: str | None) -> Callable[[], None]:
    frame, expected = pd.DataFrame({"x": values}), int(values.sum())

    def work() -> None:
        upload = Upload(keys, "t", frame, ["x"], profile, None)
        cipher, segments = keys.cipher(upload.layout.profile), upload.segments()
        cells = ((np.zeros(segment.rows, np.int32), segment.columns) for segment, _ in segments)
        (total,) = totals.read(cipher, totals.add_up(cipher, cells, [(("x", False),)], 1), 1, 1)
        if total.numerators[0] != expected * total.denominator:
            raise AssertionError("the sum is wrong")

    return work


def _scores(
    keys: Keys, features: np.ndarray, weights: np.ndarray, profile: str | None
) -> Callable[[], np.ndarray]:
    model = scores.Linear(weights[:, None].tolist(), [0.0], [])
    card = model.card()

    def work() -> np.ndarray:
        (batch,) = scores.encrypt(keys, profile, card, features)
        return scores.decrypt(keys, card, batch, scores.score(keys.cipher(batch.profile), model, batch))[:, 0]

    return work


def _upload_and_sum(cloud: Encrypted, values: np.ndarray) -> Callable[[], None]:
    def work() -> None:
        cloud.upload("t", pd.DataFrame({"x": values}), encrypt="x")
        _check(cloud.sql("select sum(x) from t").iloc[0, 0], values.sum())

    return work


def _other_jobs(cloud: Encrypted, values: np.ndarray, size: int) -> Iterator[Figure]:
    frame = pd.DataFrame({"dept": np.arange(size) % 10, "x": np.resize(values, size)})
    groups = frame.groupby("dept")["x"]

    def variances() -> None:
        _check(cloud.sql("select variance(x) from t group by dept")["variance"], groups.var(), 1)

    jobs: dict[str, Callable[[], object]] = {
        f"upload {size:,} rows": lambda: cloud.upload("t", frame, encrypt="x"),
        "their averages in 10 groups": lambda: _check(
            cloud.sql("select avg(x) from t group by dept")["avg"], groups.mean(), 1e-6
        ),
        "their variances, which first encrypts them again": variances,
        "their variances after that": variances,
        f"publish a list of {size:,}": lambda: cloud.publish_list("l", range(size)),
        "look a key up in it": lambda: _check(cloud.contains("l", 7), True),
    }
    for work, seconds in zip(jobs, least_seconds(*jobs.values(), rounds=1), strict=True):
        yield Figure(f"through the gateway: {work}", seconds, "s")
