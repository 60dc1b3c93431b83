"""PRADA (Juuti et al., 2019), written from the paper's algorithm 3.

It holds that the distances from each of a client's queries to the nearest earlier one of its class are
normally distributed. The paper begins to test after 100 queries; here it begins after 20, or it could
flag nothing within 50.
"""

from collections import defaultdict

import numpy as np
from scipy.stats import shapiro

from testbed.networks import Rows


def least_normality(rows: list[Rows], labels: list[int]) -> float:
    """The lowest Shapiro-Wilk statistic along the stream. PRADA flags it if that is under its threshold."""
    kept: defaultdict[int, list[Rows]] = defaultdict(list)
    gaps: defaultdict[int, list[float]] = defaultdict(lambda: [0.0])
    thresholds: defaultdict[int, float] = defaultdict(float)
    distances, least = [], 1.0
    for number, (row, label) in enumerate(zip(rows, labels, strict=True), 1):
        if kept[label]:
            distances.append(distance := float(np.linalg.norm(kept[label] - row, axis=1).min()))
            if distance > thresholds[label]:
                kept[label].append(row)
                gaps[label].append(distance)
                thresholds[label] = max(thresholds[label], float(np.mean(gaps[label]) - np.std(gaps[label])))
        else:
            kept[label].append(row)
        if number >= 20 and not number % 10:
            values = np.array(distances)
            values = values[np.abs(values - values.mean()) <= 3 * values.std()]
            least = min(least, shapiro(values).statistic if np.ptp(values) else 0.0)
    return least
