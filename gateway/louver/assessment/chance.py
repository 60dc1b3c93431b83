"""Repeatable random draws, and the bar that a figure must pass to be more than chance."""

from typing import Final

import numpy as np

# A figure is beyond chance at so many standard errors, which chance reaches once in 740 times.
SURE: Final = 3.0


def seeded(purpose: str) -> np.random.Generator:
    """A generator seeded by `purpose`. Made-up data often has a small seed, and would match its draws."""
    return np.random.default_rng(list(purpose.encode()))
