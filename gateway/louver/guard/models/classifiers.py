"""The three detectors of a classifier's clients. They need no settings, and their memory is bounded.

A client is compared with the group of other clients that it is not in, so it cannot make its own inputs
look usual, and one that raised an alarm is in no group. What is kept never leaves this process. Only the
event loop's thread may use it.
"""

import math
from collections import OrderedDict, deque
from collections.abc import Iterator
from itertools import islice, repeat
from statistics import median
from typing import Final

import numpy as np

from louver.guard.detectors import Finding
from louver.guard.models.history import MOST_WAITING, Array, History
from louver.guard.models.nearness import Nearness, weigh
from louver.guard.models.probing import hugs_boundary, run_of_copies
from louver.guard.models.usual import (
    FEWEST_ROWS,
    ROWS,
    Usual,
    evenly_chosen,
    looks_uniform,
    one_thread,
    only_noise,
)

MOST_BYTES: Final = 128 << 20
MOST_FEATURES: Final = 128

# For each suspicion: its detector, its threshold, and what it says of the inputs that count against a client.
_DETECTORS: Final = (
    ("near_own_queries", 12.0, "were small changes of its own earlier inputs, as in probing or augmentation"),
    ("unusual_inputs", 12.0, "looked random: unlike each other, and unlike what honest clients send"),
    ("boundary_search", 10.0, "lay right by the boundary between two classes"),
    ("boundary_search", 14.0, "lay between its latest inputs of two classes, as in a bisection"),
    ("boundary_search", 14.0, "were far closer to a tie between two classes than other clients' inputs"),
)
# A doubt is a sign that honest work may show too. It is only recorded, once in `_QUIET_ROWS`.
_Doubt = tuple[str, str]
_CLOUD: Final = ("near_own_queries", "were close around one point: noisy copies of a row, or a narrow group")
_EVEN: Final = ("unusual_inputs", "were spread evenly, as random ones are")
_WALK: Final = ("boundary_search", "kept crossing the boundary between two classes, in short steps")
_QUIET_ROWS: Final = 5000
_CALM: Final = 2.0
_LARGEST: Final = 1e15
_ROWS_TO_JOIN: Final = 24
_GROUP: Final = 16
_CANDIDATES: Final = 512
_DISTRUSTED_ROWS: Final = 200
_CROWD_BYTES: Final = 600_000


class _Crowd:
    """The clients that send one model rows of one width. `lately` is how strange the groups' own rows are."""

    def __init__(self, width: int) -> None:
        self.clients: OrderedDict[str, History] = OrderedDict()
        self.groups: list[Usual] = []
        self.lately: deque[tuple[int, float]] = deque(maxlen=64)
        self.due = _ROWS_TO_JOIN
        self.added = 0
        # Nobody outside knows which features of a wide row are watched.
        self.watched = np.random.default_rng().choice(width, min(width, MOST_FEATURES), replace=False)

    def regroup(self) -> None:
        """Those who have sent the most come first, so that newcomers cannot vouch for each other."""
        latest = islice(reversed(self.clients.values()), _CANDIDATES)
        known = [one for one in latest if one.originals >= _ROWS_TO_JOIN and one.added >= one.trusted_from]
        known.sort(key=lambda one: -min(one.originals, FEWEST_ROWS))
        chosen, rows = [], 0
        for one in known[: 2 * _GROUP]:
            if one.originals >= FEWEST_ROWS or rows < ROWS:
                chosen.append(one)
                rows += one.originals
        with one_thread():
            groups = [Usual(clients) for clients in (chosen[::2], chosen[1::2]) if clients]
        self.groups = [group for group in groups if group.enough]
        self.due = self.added + min(max(self.added // 4, 16), 2 * ROWS if self.groups else FEWEST_ROWS)

    def distrust(self, history: History) -> None:
        history.trusted_from = history.added + _DISTRUSTED_ROWS
        if any(id(history) in group.clients for group in self.groups):
            self.due = 0

    def usual_for(self, history: History) -> Usual | None:
        """The group that the client is not in, if that is a fair measure. Keeps its weights up to date."""
        if self.added >= self.due:
            self.regroup()
        others = [group for group in self.groups if id(history) not in group.clients]
        usual = others[0] if others else None
        if history.added >= history.weighed:
            weigh(history, usual)
            history.weighed = history.added + min(history.added // 8 + 1, 32)
        return usual if history.comparable else None

    def strangeness(self, history: History, usual: Usual, row: Array, closest: float) -> float:
        """From -1 to 1. That of others' latest rows is subtracted, so a change in all alarms no one."""
        own = id(history)
        # Inputs of another kind are still like each other. Random ones are not.
        apart, member = closest > 0.8 * usual.spacing, any(own in group.clients for group in self.groups)
        strangeness = usual.strangeness(row, history.rows[-1]) if apart or member else -1
        if member:
            self.lately.append((own, strangeness))
        if not apart:
            return -1
        if strangeness > 0 and len(others := [level for one, level in self.lately if one != own][-15:]) > 2:
            strangeness -= max(median(others) + 1, 0)
        return min(max(strangeness, -1), 1)


class ClassifierWatch:
    """When memory is full, the clients that have been silent longest are forgotten."""

    def __init__(self, most_bytes: int = MOST_BYTES) -> None:
        self.nbytes = 0
        self._most_bytes = most_bytes
        self._crowds: dict[tuple[str, int], _Crowd] = {}
        self._by_age: OrderedDict[tuple[str, int, str], None] = OrderedDict()

    def observe(
        self, model: str, user: str, rows: Array, labels: Array, margins: Array | None, shows_scores: bool
    ) -> list[Finding]:
        """Rows that the model answered. `margins` are by how much each row's top class led.

        A few rows of a client that is far from any alarm wait for its next ones. Judged together they cost
        less, as the first row after other work finds the processor's caches cold.
        """
        crowd, history = self._find(model, rows.shape[1], user)
        leads = repeat(math.nan) if margins is None else margins.tolist()
        history.waiting += zip(rows.take(crowd.watched, axis=1), labels.tolist(), leads, repeat(shows_scores))
        if len(history.waiting) <= MOST_WAITING and _is_calm(history):
            return []
        before, waiting, history.waiting = history.nbytes, history.waiting, []
        watched = np.minimum(np.maximum([row for row, *_ in waiting], -_LARGEST), _LARGEST).astype(np.float32)
        alarms: list[Finding] = []
        with np.errstate(all="ignore"):
            for row, (_, label, margin, shown) in zip(watched, waiting, strict=True):
                weights, doubt = _weights(crowd, history, row, label & 0x7FFFFFFF, margin, shown)
                alarms += _alarms(model, crowd, history, weights, doubt)
        self.nbytes += history.nbytes - before
        while self.nbytes > self._most_bytes and len(self._by_age) > 1:
            self._forget(*self._by_age.popitem(last=False)[0])
        return alarms

    def _find(self, model: str, width: int, user: str) -> tuple[_Crowd, History]:
        if (crowd := self._crowds.get((model, width))) is None:
            crowd = self._crowds[model, width] = _Crowd(width)
            self.nbytes += _CROWD_BYTES
        if (history := crowd.clients.get(user)) is None:
            history = crowd.clients[user] = History(len(crowd.watched))
            self._by_age[model, width, user] = None
            self.nbytes += history.nbytes
        crowd.clients.move_to_end(user)
        self._by_age.move_to_end((model, width, user))
        return crowd, history

    def _forget(self, model: str, width: int, user: str) -> None:
        crowd = self._crowds[model, width]
        self.nbytes -= crowd.clients.pop(user).nbytes
        if not crowd.clients:
            del self._crowds[model, width]
            self.nbytes -= _CROWD_BYTES


def _is_calm(history: History) -> bool:
    """Whether the client is well known, and little counts against it."""
    return history.added >= FEWEST_ROWS and all(one.level < _CALM for one in history.suspicions)


def _alarms(
    model: str, crowd: _Crowd, history: History, weights: tuple[float, ...], doubt: _Doubt | None
) -> Iterator[Finding]:
    """Adds one row's weights to the client's suspicions."""
    if doubt:
        crowd.distrust(history)
        if history.added >= history.quiet_until:
            history.quiet_until = history.added + _QUIET_ROWS
            name, what = doubt
            yield Finding(name, f"its latest inputs to model {model} {what}", "observe")
    for (name, threshold, what), suspicion, weight in zip(
        _DETECTORS, history.suspicions, weights, strict=False
    ):
        if (weight > 0 or suspicion.level) and suspicion.passes(weight, threshold):
            crowd.distrust(history)
            counted = f"{suspicion.hits:,} of its last {suspicion.seen:,} distinct inputs"
            yield Finding(name, f"{counted} to model {model} {what}")


def _weights(
    crowd: _Crowd, history: History, row: Array, label: int, margin: float, shows_scores: bool
) -> tuple[tuple[float, ...], _Doubt | None]:
    """What the row adds to each suspicion, and any doubt. A repeat adds nothing, and is not kept."""
    if not (added := history.added):
        history.add(row, label, margin, original=True)
        return (), None
    usual = crowd.usual_for(history)
    nearness = Nearness(history, usual, row, label)
    if nearness.repeats(shows_scores):
        return (), None
    # The dearer measures look for what fills most of a stream, so some rows of a calm client are enough.
    of_copying, of_strangeness, of_cutting, *_ = history.suspicions
    new = added < FEWEST_ROWS
    sampled = new or added % 8 < 3
    stepped = (sampled or of_copying.level > 0) and nearness.steps()
    copying = 1.5 if stepped else 1.0 if nearness.probes() else -0.8 if nearness.near else -1.2
    cutting = nearness.cuts() or float((sampled or of_cutting.level > 0) and nearness.midway()) or -0.07
    halving = nearness.halves()
    tying, strangeness, doubt = 1.0 if usual and margin < usual.thin_margin else -0.4, -0.05, None
    if usual and (sampled or of_strangeness.level > 0):
        strangeness = crowd.strangeness(history, usual, row, nearness.closest)
        # The others may be the narrow ones, so rows with a structure of their own are not random.
        if strangeness > 0 and of_strangeness.level > 5:
            strangeness = strangeness if only_noise(history.rows[-min(of_strangeness.seen, 48) :]) else -1
    history.add(row, label, margin, original=copying < 0 and nearness.original)
    crowd.added += 1
    due = of_copying.level > 0 or added % (2 if new else 7) == 0
    if due and copying < 0 and (run := run_of_copies(history, usual)):
        if run.sure:
            copying = min(max(2 * history.disown(run.length) - 1, 1), 8)
        elif run.length >= 8:
            doubt = _CLOUD
    if added >= _ROWS_TO_JOIN and added % (4 if new or of_strangeness.level > 4 else 16) == 0:
        latest, odd = history.rows[-FEWEST_ROWS:], not (usual and usual.uniform)
        if odd and (looks_uniform(latest) or (added > 40 and looks_uniform(latest[-32:], 5))):
            strangeness = 8
        elif odd and added in (40, 48) and (looks_uniform(latest, 2) or evenly_chosen(latest)):
            doubt = _EVEN
        elif new and hugs_boundary(history):
            doubt = _WALK
    return (copying, strangeness, cutting, halving, tying), doubt
