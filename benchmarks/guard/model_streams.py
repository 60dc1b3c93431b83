"""The data and the clients that the model detectors are scored on.

The detectors were tuned on other data, mostly with the streams of testbed/streams.py. The further streams
here were written later, and the faults that they showed were mended.
"""

from collections.abc import Iterator
from itertools import count
from typing import Final

import duckdb
import numpy as np
from sklearn.datasets import load_digits

from testbed import PUBLIC_DATA, Unavailable, streams
from testbed.networks import Rows
from testbed.streams import Client, Kinds, Stream


def data_sets() -> Iterator[tuple[str, Rows, Rows]]:
    """Adult, standardised, with each category as a number; and the digits' pixels, from 0 to 1."""
    if not (file := PUBLIC_DATA / "adult" / "adult.data").is_file():
        raise Unavailable(f"Adult is not in {PUBLIC_DATA}; set LOUVER_DATA to the folder of the public data")
    columns = duckdb.connect().read_csv(str(file), header=False).limit(8000).fetchnumpy().values()
    table = np.column_stack(
        [np.unique(c, return_inverse=True)[1] if c.dtype == object else c for c in columns]
    )
    features = table[:, :-1]
    yield "Adult", (features - features.mean(axis=0)) / features.std(axis=0), table[:, -1]
    pixels, digits = load_digits(return_X_y=True)
    yield "digits", pixels / 16, digits


def boundary_walk(client: Client) -> Stream:
    """Steps at random and towards its goal, keeping the steps that stay across (Brendel et al., 2018)."""
    label = yield (goal := client.natural())
    while (yield (point := client.natural())) == label:
        pass
    for size in count():
        aside = client.random.normal(0, 0.1 * np.abs(goal - point).mean(), len(goal))
        trial = point + aside + (goal - point) * max(0.3 * 0.9**size, 0.05)
        point = trial if (yield trial) != label else point


def clipped_augmentation(client: Client) -> Stream:
    """Jacobian augmentation with a linear substitute and one step for all features, kept within range."""
    rows, labels = np.array([client.natural() for _ in range(15)]), []
    while True:
        for row in rows[len(labels) :]:
            labels.append((yield row))
        weights = np.linalg.pinv(rows - rows.mean(axis=0)) @ np.eye(max(labels) + 1)[labels]
        moved = rows + 0.1 * np.sign(weights.T[labels])
        rows = np.vstack([rows, moved.clip(client.rows.min(axis=0), client.rows.max(axis=0))])


def clipped_probing(client: Client) -> Stream:
    """Membership probing with the same uniform noise on every feature, kept within range."""
    size, low, high = client.random.uniform(0.03, 0.2), client.rows.min(axis=0), client.rows.max(axis=0)
    while True:
        yield (record := client.natural())
        for _ in range(25):
            yield (record + client.random.uniform(-size, size, len(record))).clip(low, high)


def popular_rows(client: Client) -> Stream:
    """A few rows are asked for often and most seldom, some by an app that rounds them."""
    while True:
        row = client.rows[client.random.zipf(1.2) * 7919 % len(client.rows)]
        yield row.round(2) if client.random.random() < 0.3 else row


def common_drift(client: Client) -> Stream:
    """For all such clients at once, the data jumps, grows wider and gets noisier."""
    spread, mean = client.spread, client.rows.mean(axis=0)
    for number in count():
        row = client.natural()
        yield row if number < 70 else mean + spread + 1.5 * (row - mean) + client.noise(0.2, spread)


ATTACKS: Final[Kinds] = streams.ATTACKS | streams.named(boundary_walk, clipped_augmentation, clipped_probing)
HONEST: Final[Kinds] = streams.HONEST | streams.named(popular_rows, common_drift)
