"""Evasion: how small a change to a row's numbers makes the model give it the wrong class.

A change's size is the most that any one number moves, in that column's unit. Only possible rows count.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.assessment.chance import seeded
from louver.assessment.evasion import bounds, gradients
from louver.assessment.evasion.hopskipjump import hop_skip_jump
from louver.assessment.evasion.trials import Trials
from louver.assessment.findings import Cell, Finding, Measured, Points
from louver.assessment.inputs import Inputs
from louver.assessment.subjects import Subject, View
from louver.assessment.tables import named
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array
from louver_policies.classifiers import Classifier

# The sizes that are tried, as multiples of the radius.
_SIZES: Final = (0.25, 0.5, 1, 1.5, 2, 3, 4, 5)
_NOISY_TRIES: Final = 10
_ROUNDING: Final = 1 + 1e-9


class Threat(NamedTuple):
    """`rule` declares a model file's inputs. With `scaled`, a unit is its column's standard deviation.

    `queries` bound those of HopSkipJump for each row. `sigma` is the noise to certify a model file under.
    """

    radius: float
    scaled: bool = True
    fixed: Sequence[str] = ()
    queries: int = 500
    sigma: float | None = None
    rule: Classifier | None = None


def assess_evasion(subject: Subject, threat: Threat, limit: float) -> Finding:
    subject.need_classes("evasion")
    table, radius = subject.table, threat.radius
    fixed = [
        table.columns.index(named(name, table.columns, f"model {subject.name}")) for name in threat.fixed
    ]
    inputs = Inputs(table, threat.rule or subject.rule, subject.whole, fixed)
    if not inputs.units.any():
        raise Refusal(BAD_VALUE, "no numeric column is left for an attacker to change")
    units, sizes = inputs.units if threat.scaled else np.sign(inputs.units), radius * np.array([0, *_SIZES])
    views = {}
    for name, view in subject.views.items():
        right = view.labels(table.rows) == subject.truth
        if not right.any():
            raise Refusal(
                BAD_VALUE, f"model {subject.name} gets no row right ({name}), so none is left to evade"
            )
        rows, truth = table.rows[right], subject.truth[right]
        found = _attacked(subject, Trials(view, inputs, units, rows, truth), sizes[1:], threat.queries)
        strongest = np.min(list(found.values()), axis=0)
        evaded = float((strongest <= radius * _ROUNDING).mean())
        figures: dict[str, Cell] = {
            "evaded": evaded,
            "radius": radius,
            "accuracy": float(right.mean()),
            "robust_accuracy": float(right.mean() * (1 - evaded)),
        }
        curves = {attack: _curve(sizes, least, len(right)) for attack, least in found.items()}
        details: list[dict[str, Cell]] = [
            {"attack": attack, "robust_accuracy": dict(curve)[radius]} for attack, curve in curves.items()
        ]
        if subject.model:
            slopes = gradients.Slopes(subject.model, units, rows, truth)
            curves["certified"] = [(0, float(right.mean()))] + [
                (size, float(bounds.certified(slopes, size).sum() / len(right)))
                for size in sizes[1:].tolist()
            ]
            figures["certified_accuracy"] = dict(curves["certified"])[radius]
            figures["clever"] = bounds.clever(slopes, sizes[-1])
        if (radii := _smoothed(subject, view, units, threat.sigma)) is not None:
            curves["smoothed"] = _curve(sizes, radii, len(right))
            figures["smoothed_accuracy"] = curves["smoothed"][0][1]
            figures["smoothed_certified_accuracy"] = dict(curves["smoothed"])[radius]
        views[name] = Measured(evaded > limit, figures, details, curves)
    unit = "standard deviations" if threat.scaled else "of the columns' own units"
    rule = f"over {limit:.0%} of the rows that it gets right are evaded within {radius:g} {unit}"
    return Finding("evasion", subject.name, rule, views, "robustness", subject.notes)


def _attacked(subject: Subject, trials: Trials, sizes: Array, queries: int) -> dict[str, Array]:
    """By attack, the size of the smallest change that it found to fool the model on each row."""
    found, random = {}, seeded("evasion")
    if subject.model:
        for name, attack in gradients.ATTACKS.items():
            attack(trials, subject.model, sizes, random)
            found[name] = trials.ended()
    for size in sizes:
        for _ in range(1 if trials.view.certify else _NOISY_TRIES):
            which = np.flatnonzero(trials.least > size)
            trials.fools(which, random.uniform(-size, size, trials.rows[which].shape))
    found["uniform noise"] = trials.ended()
    hop_skip_jump(trials, subject.table.rows, queries // 5 if trials.view.certify else queries, random)
    return found | {"HopSkipJump": trials.ended()}


def _smoothed(subject: Subject, view: View, units: Array, sigma: float | None) -> Array | None:
    """For each row that smoothing gets right, the largest size that fits within its certified L2 radius."""
    rows = subject.table.rows
    if view.certify:
        said, corner = view.certify(rows), np.linalg.norm(units)
    elif sigma and subject.model:
        said, corner = bounds.smoothed(view, rows, units, sigma), np.count_nonzero(units) ** 0.5
    else:
        return None
    return np.asarray(said["radius"][said["label"] == subject.truth] / corner)


def _curve(sizes: Array, least: Array, rows: int) -> Points:
    return [(size, float((least > size * _ROUNDING).sum() / rows)) for size in sizes.tolist()]
