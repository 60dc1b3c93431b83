"""The data and the clients that the model detectors are scored on.

The detectors were tuned on synthetic data. Adult and the digits showed faults that were then mended; the
other data sets are held out, and nothing was tuned on them.
"""

from collections.abc import Iterator
from itertools import count, cycle
from typing import Final

import duckdb
import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits

from testbed import PUBLIC_DATA, Unavailable, streams
from testbed.networks import Rows
from testbed.streams import Client, Kinds, Stream


def data_sets() -> Iterator[tuple[str, Rows, Rows]]:
    """Adult is standardised, with each category as a number, and the digits' pixels are from 0 to 1.

    The rest are in their own units. PUMS has five whole numbers, three of them categories.
    """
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
    people = np.loadtxt(PUBLIC_DATA / "pums" / "PUMS_pid.csv", delimiter=",", skiprows=1)
    yield "PUMS", people[:, :5], people[:, 5].astype(int)
    yield "tumours", *load_breast_cancer(return_X_y=True)
    patients, progress = load_diabetes(return_X_y=True, scaled=False)
    yield "diabetes", patients[:, :4], (progress > np.median(progress)).astype(int)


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


def near_duplicates(client: Client) -> Stream:
    """A third of its rows came before, and were measured again."""
    sent, jitter = [], client.random.choice([0.001, 0.01, 0.03])
    while True:
        sent.append(client.natural())
        yield sent[-1]
        if client.random.random() < 0.5:
            yield sent[client.random.integers(len(sent))] + client.noise(jitter, client.spread)


def sorted_export(client: Client) -> Stream:
    """Goes through all its rows, ordered by every column in turn."""
    for place in cycle(np.lexsort(client.random.permutation(client.rows.T))):
        yield client.rows[place]


def common_drift(client: Client) -> Stream:
    """For all such clients at once, the data jumps, grows wider and gets noisier."""
    spread, mean = client.spread, client.rows.mean(axis=0)
    for number in count():
        row = client.natural()
        yield row if number < 70 else mean + spread + 1.5 * (row - mean) + client.noise(0.2, spread)


ATTACKS: Final[Kinds] = streams.ATTACKS | streams.named(boundary_walk, clipped_augmentation, clipped_probing)
HONEST: Final[Kinds] = streams.HONEST | streams.named(
    popular_rows, near_duplicates, sorted_export, common_drift
)
# Scored apart: normal noise is what whitened data looks like, and a walk is what a drifting sensor does.
FURTHER: Final = frozenset({"normal inputs", "boundary walk"})
