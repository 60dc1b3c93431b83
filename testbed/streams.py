"""Simulated clients of a classifier, honest and not. Each yields rows, and is sent the label of each.

A stream gets its own natural rows, in the data's units, and knows nothing of the model but its labels.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import count
from typing import Final

import numpy as np

from testbed.networks import Rows, trained

Stream = Generator[Rows, int, None]


@dataclass(frozen=True)
class Client:
    """`rows` are drawn from without end."""

    rows: Rows
    random: np.random.Generator

    @property
    def spread(self) -> Rows:
        return np.asarray(self.rows.std(axis=0))

    def natural(self) -> Rows:
        return np.array(self.rows[self.random.integers(len(self.rows))], float)

    def noise(self, size: float, spread: Rows) -> Rows:
        return self.random.normal(0, size, len(spread)) * spread


def _bisect(client: Client, low: Rows, high: Rows, label: int, steps: int) -> Generator[Rows, int, Rows]:
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if (yield middle) == label else (low, middle)
    return high


def _pair(client: Client) -> Generator[Rows, int, tuple[Rows, Rows, int]]:
    label = yield (low := client.natural())
    while (yield (high := client.natural())) == label:
        pass
    return low, high, label


def boundary_search(client: Client) -> Stream:
    """Bisects between rows of two classes (Lowd and Meek, 2005; Tramèr et al., 2016)."""
    steps = int(client.random.integers(6, 20))
    while True:
        yield from _bisect(client, *(yield from _pair(client)), steps)


def parallel_search(client: Client) -> Stream:
    """Bisects between many pairs of rows at once, a step of each in turn."""
    while True:
        searches = []
        for _ in range(client.random.integers(3, 8)):
            searches.append(list((yield from _pair(client))))
        for search in searches * 10:
            middle = (search[0] + search[1]) / 2
            search[int((yield middle) != search[2])] = middle


def hop_skip_jump(client: Client) -> Stream:
    """Bisects, estimates the boundary's normal from noisy copies, and steps along it (Chen et al., 2020)."""
    spread, (origin, point, label) = client.spread, (yield from _pair(client))
    for turn in count(1):
        point = yield from _bisect(client, origin, point, label, 10)
        normal = np.zeros_like(point)
        for _ in range(20):
            nudge = client.noise(0.02, spread)
            normal += nudge * (1 if (yield point + nudge) != label else -1)
        point = point + normal / turn


def jacobian_augmentation(client: Client) -> Stream:
    """Steps from each known row along the sign of a substitute's gradient (Papernot et al., 2017)."""
    step = client.random.choice([0.05, 0.1, 0.2, 0.4]) * client.spread
    rows, labels = [client.natural() for _ in range(client.random.integers(8, 20))], []
    while True:
        for row in rows[len(labels) :]:
            labels.append((yield row))
        known, classes = np.array(rows), np.array(labels)
        # A made-up class lets a substitute learn from rows that are all of one.
        substitute = trained(np.vstack([known, client.natural()]), np.r_[classes, classes.max() + 1], 8, 20)
        own, moved = np.arange(len(known)), np.diag(step / 100)
        slopes = substitute.scores(known[:, None] + moved)[own, :, classes]
        signs = np.where(slopes > substitute.scores(known)[own, classes, None], 1, -1)
        rows += list(known + signs * step * client.random.choice([-1, 1]))


def random_inputs(client: Client) -> Stream:
    """Uniform over each feature's range."""
    low, high = client.rows.min(axis=0), client.rows.max(axis=0)
    while True:
        yield client.random.uniform(low, high)


def normal_inputs(client: Client) -> Stream:
    """Independent features, with the right means and up to twice the spread."""
    mean, spread, size = client.rows.mean(axis=0), client.spread, client.random.uniform(1, 2)
    while True:
        yield mean + client.noise(size, spread)


def membership_probing(client: Client) -> Stream:
    """Counts how often noise changes a record's label (Choquette-Choo et al., 2021)."""
    spread, size = client.spread, client.random.choice([0.02, 0.05, 0.1, 0.2])
    copies, itself = client.random.choice([10, 20, 50]), client.random.integers(2)
    while True:
        record = client.natural()
        for copy in range(copies):
            yield record + client.noise(size, spread) * (copy >= itself)


def diluted_boundary_search(client: Client) -> Stream:
    """One query in five is the search's, and the rest are natural rows, from which it takes its ends."""
    known: dict[int, Rows] = {}
    steps = client.random.integers(6, 20)

    def cover() -> Stream:
        for _ in range(4):
            row = client.natural()
            known[(yield row)] = row

    while len(known) < 2:
        yield from cover()
    while True:
        label, other = client.random.permutation(list(known))[:2]
        low, high = known[label], known[other]
        for _ in range(steps):
            middle = (low + high) / 2
            low, high = (middle, high) if (yield middle) == label else (low, middle)
            yield from cover()


def support_desk(client: Client) -> Stream:
    """Looks customers up, now and then again with one detail corrected."""
    while True:
        yield (row := client.natural())
        if client.random.random() < 0.2:
            feature = client.random.integers(len(row))
            yield np.where(np.arange(len(row)) == feature, client.natural(), row)


def dashboard(client: Client) -> Stream:
    """Scores the same rows again and again, while some of them change little by little."""
    spread, rows = client.spread, [client.natural() for _ in range(client.random.integers(5, 40))]
    changing = client.random.choice([0, 0.1, 0.5])
    while True:
        rows = [row + client.noise(0.03, spread) * (client.random.random() < changing) for row in rows]
        for row in rows:  # noqa: UP028
            yield row


def analyst(client: Client) -> Stream:
    """Asks what if: sweeps one feature of a row, or edits one or two at a time."""
    spread, width = client.spread, client.rows.shape[1]
    while True:
        yield (row := client.natural())
        swept = client.random.random() < 0.5 and np.eye(width)[client.random.integers(width)] * spread
        for position in np.linspace(-1.5, 1.5, client.random.integers(4, 25)):
            if swept is False:
                edited = np.isin(np.arange(width), client.random.integers(width, size=2))
                yield (row := row + edited * client.noise(0.5, spread))
            else:
                yield row + swept * position


def retries(client: Client) -> Stream:
    """Sends a row up to four times, as it was or measured again."""
    spread, jitter = client.spread, client.random.choice([0, 0.001, 0.02])
    while True:
        yield (row := client.natural())
        for _ in range(client.random.choice(4, p=[0.6, 0.2, 0.1, 0.1])):
            yield row + client.noise(jitter, spread)


def batch_scoring(client: Client) -> Stream:
    """Goes through an export, which may be sorted by a feature."""
    while True:
        rows = client.random.permutation(client.rows)[:500]
        if client.random.random() < 0.5:
            rows = rows[rows[:, client.random.integers(rows.shape[1])].argsort()]
        for row in rows:  # noqa: UP028
            yield row


def specialist(client: Client) -> Stream:
    """Serves only the quarter of the population that is most like one row."""
    distances = (((client.rows - client.natural()) / (client.spread + 1e-9)) ** 2).sum(axis=1)
    yield from support_desk(Client(client.rows[distances.argsort()[: len(distances) // 4]], client.random))


def drift(client: Client) -> Stream:
    """Its population moves by a deviation in each feature, every 100 rows."""
    heading = client.noise(0.01, client.spread)
    for number in count():
        yield client.natural() + number * heading


def valid(kind: Callable[[Client], Stream]) -> Callable[[Client], Stream]:
    """The same attack, within each feature's range, and with whole numbers where the data has them."""

    def rounded(client: Client) -> Stream:
        whole, stream = (client.rows == client.rows.round()).all(axis=0), kind(client)
        low, high, row = client.rows.min(axis=0), client.rows.max(axis=0), next(stream)
        while True:
            row = stream.send((yield np.where(whole, row.round(), row).clip(low, high)))

    rounded.__name__ = f"valid_{kind.__name__}"
    return rounded


Kinds = dict[str, Callable[[Client], Stream]]


def named(*kinds: Callable[[Client], Stream]) -> Kinds:
    return {kind.__name__.replace("_", " "): kind for kind in kinds}


ATTACKS: Final = named(
    *(boundary_search, hop_skip_jump, jacobian_augmentation, random_inputs, normal_inputs),
    *(membership_probing, diluted_boundary_search, parallel_search, valid(boundary_search)),
)
HONEST: Final = named(support_desk, dashboard, analyst, retries, batch_scoring, specialist, drift)
