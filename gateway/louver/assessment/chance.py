"""Chance, as assessments use it and allow for it."""

from typing import Final

import numpy as np

# A figure is beyond chance at so many standard errors, which chance reaches once in 740 times.
SURE: Final = 3.0


def seeded(purpose: str) -> np.random.Generator:
    """A small seed would not do: made-up data often has the same one, and would match the draws."""
    return np.random.default_rng(list(purpose.encode()))
