from contextlib import ExitStack
from itertools import count

import numpy as np
import pytest

from louver.noise import mechanisms
from testbed.learning import Trainer, policy_for, source_of


@pytest.fixture
def trainer(tmp_path):
    """A function from a table, its columns' rules and a budget to a gateway that trains on it."""
    with ExitStack() as stack:
        numbers = count()

        def make(table, columns={}, role={}, tags={}, **budget):  # noqa: B006
            folder = tmp_path / str(next(numbers))
            policy = policy_for(source_of(folder, table, columns), role, **budget)
            return stack.enter_context(Trainer(folder, policy | ({"tags": tags} if tags else {})))

        yield make


@pytest.fixture
def seeded(monkeypatch):
    """Noise of the right size, and draws, that are the same in every run, so that accuracy is too."""
    random, fresh = np.random.default_rng(0), np.random.default_rng

    def draw(scale, pure, count, joint):
        return np.rint((random.laplace if pure else random.normal)(0, scale, count)).astype(np.int64).tolist()

    monkeypatch.setattr(mechanisms, "_draw", draw)
    monkeypatch.setattr(mechanisms, "_RARITY", 2**60)
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: random if seed is None else fresh(seed))
