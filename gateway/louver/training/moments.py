"""The inputs' means and covariance, from one noisy sum, and what follows from them: centring and PCA.

Each row's outer product with itself is clipped as a gradient is (Dwork, Talwar, Thakurta and Zhang,
"Analyze Gauss", 2014).
"""

import math
from typing import NamedTuple

import numpy as np

from louver.noise.curator import Curator, Floats
from louver.training import sums
from louver.training.encoding import Encoding
from louver.training.layers import with_ones
from louver.training.sums import Rows


class Moments(NamedTuple):
    """`covariance` has no negative variance. Along any direction, noise has moved it by up to `blur`.

    `size` is the norm of a usual row with its one: in L2, or in L1 for pure epsilon.
    """

    mean: Floats
    covariance: Floats
    blur: float
    size: float

    @property
    def products(self) -> Floats:
        """The mean of each row's outer product, with its one."""
        mean = np.append(self.mean, 1)
        return np.asarray(np.pad(self.covariance, (0, 1)) + np.outer(mean, mean))


def learn_moments(
    curator: Curator, rows: Rows, encoding: Encoding, people: float, share: float
) -> tuple[Moments, Floats]:
    """The noisy moments, and the weight at which each row counted, which clipping lowers for a long one."""
    width = encoding.width + 1
    active = 1 + sum(column.width > 0 for column in encoding.columns)
    usual = active**2 if curator.pure else active
    # The less noise there is, the fewer rows need to be clipped.
    relative = curator.deviation(share) / people * math.sqrt(width)
    cap = usual * min(max(0.1 / math.sqrt(relative), 1), 10)
    pieces = (([(inputs[None], inputs[None])], weights) for inputs, _, weights in rows.pieces())
    [total] = sums.release(curator, pieces, [(width, width)], cap, share).sums
    noise = curator.deviation(share) * cap / math.sqrt(2)
    weight = max(total[-1, -1], people / 4, 4 * noise)
    products, noise = (total + total.T) / (2 * weight), noise / weight
    mean = products[-1, :-1]
    mean = mean * max(1 - width * noise**2 / (mean @ mean + 1e-30), 0)
    variances, directions = np.linalg.eigh(products[:-1, :-1] - np.outer(mean, mean))
    blur = 2 * noise * math.sqrt(width)
    # Only what stands out of the noise is believed.
    variances = np.sqrt(np.maximum(variances.clip(0) ** 2 - blur**2, 0))
    covariance = (directions * variances) @ directions.T
    size = (
        0.9 * active
        if curator.pure
        else math.sqrt(min(max(np.trace(products) - mean @ mean, active / 3), 2 * active))
    )
    lengths = [sums.norms([(inputs[None], inputs[None])], curator.pure) for inputs, _, _ in rows.pieces()]
    counted = rows.weights / np.maximum(np.concatenate([[], *lengths]) / cap, 1)
    return Moments(mean, covariance, blur, size), counted


def centring(moments: Moments) -> tuple[Floats, Moments]:
    """A layer that moves the mean to zero, which shortens rows and so lessens noise; and the moments then."""
    layer = np.vstack([np.eye(len(moments.mean)), -moments.mean])
    return layer, moments._replace(mean=moments.mean * 0)


def principal(moments: Moments, encoding: Encoding, count: int, pure: bool) -> tuple[Floats, Moments]:
    """A layer that gives the first principal components, of standardised numbers; and the moments then."""
    variances = np.diag(moments.covariance)
    scales = np.where(encoding.steps > 0, 1 / np.sqrt(variances + moments.blur + 1e-4), 1)
    spreads, directions = np.linalg.eigh(moments.covariance * np.outer(scales, scales))
    spreads, directions = spreads[::-1][:count], directions[:, ::-1][:, :count]
    # Parties' libraries may differ in the sign that they give a direction.
    directions = directions * np.where(np.cos(np.arange(len(scales))) @ directions < 0, -1, 1)
    blur = moments.blur * float(np.median(scales)) ** 2
    sizes = np.sqrt(spreads.clip(0) + blur + 1e-4)
    matrix = scales[:, None] * directions / sizes
    size = 1 + 0.8 * len(sizes) if pure else math.sqrt(1 + len(sizes))
    after = Moments(np.zeros(len(sizes)), np.eye(len(sizes)), min(blur / sizes[-1] ** 2, 1), size)
    return np.vstack([matrix, -moments.mean @ matrix]), after


def through(layer: Floats, rows: Rows) -> Rows:
    """`rows` after that layer. Their old inputs are overwritten."""
    exact, width, start = sums.as_weights(layer), layer.shape[1] + 1, 0
    for inputs, _, _ in rows.pieces():
        rows.inputs[start : start + len(inputs), :width] = (
            with_ones(sums.as_inputs(inputs @ exact)) / sums.STEP
        )
        start += len(inputs)
    return rows._replace(inputs=rows.inputs[:, :width])
