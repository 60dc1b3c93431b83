"""A distribution fitted to noisy marginals: a mixture of many, in each of which columns are independent.

Any marginal of it is a product of matrices, so the marginals may overlap in any way (as in Liu, Vietri and
Wu, "Iterative Methods for Private Synthetic Data", 2021). It never meets a real row, and its randomness
protects nothing.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from louver.release import Floats, Integers

Clique = tuple[int, ...]
Singles = NDArray[np.float32]

_PARTS: Final = 256
_PACE: Final = 0.17
_GOLDEN: Final = (5**0.5 - 1) / 2


class Mixture:
    """Starts from independent columns with those shares."""

    def __init__(self, shares: Sequence[Floats]) -> None:
        self._sizes = [len(own) for own in shares]
        ends = np.cumsum(self._sizes)
        self._cells = [slice(end - size, end) for end, size in zip(ends, self._sizes, strict=True)]
        self._columns = np.repeat(np.eye(len(shares), dtype=np.float32), self._sizes, axis=1)
        self._random = np.random.default_rng()
        start = np.log(np.concatenate(shares).clip(1e-6))[:, None]
        self._logits = (start + self._random.normal(0, 0.1, (ends[-1], _PARTS))).astype(np.float32)
        # What was measured, times its weight; and the weights. Marginals of one column are on the diagonal.
        self._aims, self._weights = np.zeros((2, ends[-1], ends[-1]), np.float32)
        self._triples: dict[Clique, tuple[Singles, float]] = {}
        self._chances = self._softmax()

    def learn(self, clique: Clique, shares: Floats, weight: float) -> None:
        """Takes a measurement of one, two or three columns. `weight` is inverse to its noise's variance."""
        if len(clique) == 3:
            aim, before = self._triples.get(clique, (np.float32(0), 0))
            self._triples[clique] = aim + np.float32(weight) * shares.astype(np.float32), before + weight
        elif len(clique) == 2:
            one, other = (self._cells[column] for column in clique)
            for place, own in (((one, other), shares), ((other, one), shares.T)):
                self._aims[place] += weight * own
                self._weights[place] += weight
        else:
            cells = np.arange(len(self._aims))[self._cells[clique[0]]]
            self._aims[cells, cells] += weight * shares
            self._weights[cells, cells] += weight

    def marginal(self, clique: Clique) -> Singles:
        """The shares in each cell of two or three columns together."""
        *first, last = (self._chances[self._cells[column]] for column in clique)
        shares: Singles = (first[0] if len(first) == 1 else first[0][:, None] * first[1]) @ last.T
        return shares / np.float32(_PARTS)

    def fit(self, steps: int) -> None:
        """Takes so many steps of Adam towards the least squared error on what was measured."""
        mean, square = np.zeros((2, *self._logits.shape), np.float32)
        for step in range(1, steps + 1):
            slope = self._slope()
            slope -= self._columns.T @ (self._columns @ (slope * self._chances))
            slope *= self._chances
            mean += 0.1 * (slope - mean)
            square += 0.02 * (slope * slope - square)
            pace = _PACE * min(1, 3 * (1 - step / steps) + 0.1) * (1 - 0.98**step) ** 0.5 / (1 - 0.9**step)
            self._logits -= pace * mean / (np.sqrt(square) + 0.3 * np.sqrt(square.mean()) + 1e-20)
            self._logits.clip(-20, 20, out=self._logits)
            self._chances = self._softmax()

    def _slope(self) -> Singles:
        chances = self._chances
        excess = self._weights * (chances @ chances.T) / _PARTS - self._aims
        np.fill_diagonal(excess, 0)
        alone = self._weights.diagonal() * chances.mean(axis=1) - self._aims.diagonal()
        slope: Singles = excess @ chances + alone[:, None]
        for clique, (aim, weight) in self._triples.items():
            a, b, c = (self._cells[column] for column in clique)
            pairs = (chances[a][:, None] * chances[b]).reshape(-1, _PARTS)
            off = weight / _PARTS * (pairs @ chances[c].T) - aim.reshape(len(pairs), -1)
            through = (off @ chances[c]).reshape(*aim.shape[:2], _PARTS)
            slope[a] += np.einsum("abk,bk->ak", through, chances[b])
            slope[b] += np.einsum("abk,ak->bk", through, chances[a])
            slope[c] += off.T @ pairs
        return slope

    def _softmax(self) -> Singles:
        odds = np.exp(self._logits)
        chances: Singles = odds / (self._columns.T @ (self._columns @ odds))
        return chances

    def draw(self, count: int) -> list[Integers]:
        """Each column's cells, in rows that are spread more evenly than independent draws would be."""
        random, drawn = self._random, list[Integers]()
        parts = random.permutation(np.resize(random.permutation(_PARTS), count))
        for cells, size in zip(self._cells, self._sizes, strict=True):
            # Each column takes the rows in a new order, or its draws would follow another's.
            order = random.permutation(_PARTS)[parts]
            for column in random.permutation(len(drawn))[:2]:
                order = order * self._sizes[column] + drawn[column]
            spots = np.empty(count)
            spots[np.argsort(order + random.random(count))] = (
                random.random() + _GOLDEN * np.arange(count)
            ) % 1
            steps = np.cumsum(self._chances[cells], axis=0, dtype=np.float64)
            steps = (steps / steps[-1] + np.arange(_PARTS)).T.ravel()
            drawn.append(np.searchsorted(steps, parts + spots, "right") % size)
        return drawn
