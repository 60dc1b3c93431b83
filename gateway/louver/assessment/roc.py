"""How well scores tell members from others. Equal scores count as a toss of a coin."""

from collections.abc import Mapping
from typing import Final

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import roc_curve

from louver.assessment.chance import SURE, seeded
from louver.assessment.findings import Cell, Measured, Points
from louver.inference.classifiers.tensors import Array

_PLOTTED: Final = np.r_[0, np.geomspace(0.001, 1, 46)]
_FOLDS: Final = 5


def rule_of(limit: float) -> str:
    found = f"the true positives at 1% false are over {_found(limit):.0%}"
    return f"the AUC is over {limit:g}, or {found}, beyond chance"


def _found(limit: float) -> float:
    """The limit on true positives: 5% at an AUC of 0.55."""
    return 0.01 + 0.8 * max(limit - 0.5, 0)


def true_positives(members: Array, scores: Array, false: Array | float) -> Array:
    false_rates, true_rates, _ = roc_curve(members, scores)
    return np.asarray(np.interp(false, false_rates, true_rates))


def figures_of(members: Array, scores: Array) -> dict[str, float]:
    inside, outside = members.sum(), (~members).sum()
    auc = (rankdata(scores)[members].sum() - inside * (inside + 1) / 2) / (inside * outside)
    return {"auc": float(auc), "tpr_at_1pct_fpr": float(true_positives(members, scores, 0.01))}


def measured(members: Array, attacks: Mapping[str, Array], limit: float) -> Measured:
    """The chief figures are of the strongest attack, which each row has chosen for it by other rows.

    Taking the best of all on the rows that they are scored on would find a leak in noise.
    """
    ranks = {name: rankdata(scores) for name, scores in attacks.items()}
    folds, best = seeded("folds").permutation(len(members)) % _FOLDS, np.zeros(len(members))
    for fold in range(_FOLDS):
        rest = folds != fold
        strength = {name: sum(figures_of(members[rest], own[rest]).values()) for name, own in ranks.items()}
        best[~rest] = ranks[max(strength, key=strength.__getitem__)][~rest]
    chief, inside, outside = figures_of(members, best), int(members.sum()), int((~members).sum())
    chance = 1 / inside + 1 / outside
    weak = chief["auc"] > max(limit, 0.5 + SURE * (chance / 12) ** 0.5)
    # So few rows are above the threshold that their count has a long tail.
    weak |= chief["tpr_at_1pct_fpr"] > max(_found(limit), 0.01 + SURE * ((0.01 * chance) ** 0.5 + chance))
    details: list[dict[str, Cell]] = [{"attack": n, **figures_of(members, s)} for n, s in attacks.items()]
    curves = {name: _points(members, scores) for name, scores in attacks.items()}
    return Measured(weak, {**chief, "members": inside, "others": outside}, details, curves)


def _points(members: Array, scores: Array) -> Points:
    found = true_positives(members, scores, _PLOTTED)
    return list(zip(_PLOTTED.round(5).tolist(), found.round(5).tolist(), strict=True))
