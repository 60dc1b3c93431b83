"""Two screens for poisoned rows in a training table. They name suspects, and remove nothing.

Spectral signatures (Tran, Li and Madry, 2018) find a backdoor's rows, which stand apart within their class.
The mimic model, in the manner of De-Pois (Chen et al., 2021), learns from trusted rows and doubts labels.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import fisher_exact
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd

from louver.assessment import learners
from louver.assessment.chance import SURE, seeded
from louver.assessment.findings import Cell, Finding, Measured
from louver.assessment.tables import Embedding, columns_of, named, read_table, split_target
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array
from louver.training.layers import with_ones

_FITTED_ROWS: Final = 10_000
_DIRECTIONS: Final = 4
_VARIED: Final = 0.65
_COLUMNS: Final = 32
_TURNS: Final = 4
_QUICK_ROWS: Final = 2000
_FEWEST: Final = 10
_MOST_TRIED: Final = 12
# A backdoor's rows nearly all have one class, which the other rows would give to far fewer of them.
_PURE: Final = 0.9
_DISOWNED: Final = 0.3
_SURER: Final = 4.0
# Two halves of one bell are 2.7 of their own deviations apart.
_APART: Final = 4.0
_DOUBTED: Final = 0.02
_MADE: Final = 4000


class _Group(NamedTuple):
    """Rows of any class that lie beyond a gap in one class's spectrum."""

    separation: float
    label: int
    rows: Array


def assess_poisoning(
    file: Path, target: str, features: Sequence[str], trusted: Path | None, limit: float
) -> Finding:
    present = columns_of(file)
    wanted = named(target, present, file.name)
    columns = [
        c for c in [named(name, present, file.name) for name in features] or present if c is not wanted
    ]
    if not columns:
        raise Refusal(BAD_VALUE, f"{file.name} has no column but {target}")
    paths = [file, *filter(None, [trusted])]
    table, truth, classes = split_target(read_table(paths, [*columns, wanted]))
    table, truth = table.take(truth >= 0), truth[truth >= 0]
    table.need_rows(paths)
    points, own = Embedding(table)(table.rows), table.files == 0
    if min(len(np.unique(truth[table.files == one])) for one in range(len(paths))) < 2:
        raise Refusal(BAD_VALUE, f"column {target} has one class only in a file; two are needed")

    spectral, details = _spectral(points[own], truth[own], classes)
    suspects, weak = {"spectral": spectral}, bool(spectral.any())
    figures: dict[str, Cell] = {"rows": int(own.sum()), "spectral_suspects": int(spectral.sum())}
    notes = ["The mimic model needs some rows that are known to be clean: give --trusted."]
    if trusted:
        doubted, usual = _mimic(points[own], truth[own], points[~own], truth[~own], len(classes))
        counts = [[flags.sum(), (~flags).sum()] for flags in (doubted, usual)]
        sure = -ndtri(fisher_exact(counts, alternative="greater").pvalue) > SURE
        weak |= bool(sure and doubted.mean() - usual.mean() > limit)
        suspects["mimic"], notes = doubted, []
        figures |= {"mimic_share": float(doubted.mean()), "mimic_share_of_trusted": float(usual.mean())}
    rule = (
        "a group stands apart within its class, and the other rows would not give it that class; or if the "
        f"mimic doubts over {limit:.0%} more of the rows than of trusted ones, beyond chance"
    )
    numbers = {screen: (table.numbers[own][flags] + 1).tolist() for screen, flags in suspects.items()}
    return Finding(
        "poisoning", file.name, rule, {"local": Measured(weak, figures, details, {}, numbers)}, notes=notes
    )


def _spectral(points: Array, truth: Array, classes: Sequence[str]) -> tuple[Array, list[dict[str, Cell]]]:
    """The suspect rows, and details of each group of them.

    A group is cleared if a model of the other rows gives it its class, as it does to most honest ones.
    """
    some = seeded("poisoning").permutation(len(truth))[:_FITTED_ROWS]
    network = learners.quietly_fitted(learners.network(64, 30, 0), points[some], truth[some])
    hidden = np.maximum(points @ network.coefs_[0] + network.intercepts_[0], 0)
    distinct = {group.rows.tobytes(): group for group in _groups(points, hidden, truth)}
    spreads = points.var(axis=0)
    groups = [
        g for g in distinct.values() if g.separation > 2 * _APART or _is_varied(points[g.rows], spreads)
    ]
    doubt = partial(_doubt, with_ones(points), truth, some[:_QUICK_ROWS])
    suspects, tried, details = np.zeros(len(truth), bool), list[Array](), []
    for group in sorted(groups, key=doubt, reverse=True):
        own = group.rows & (truth == group.label)
        if suspects[own].mean() > 0.5 or any((own ^ other).sum() < 0.1 * own.sum() for other in tried):
            continue
        if len(tried) == _MOST_TRIED:
            break
        tried.append(own)
        rest = some[~group.rows[some]]
        chances = learners.fitted("forest", points[rest], truth[rest], len(classes))(points[group.rows])
        disowned, expected = float((chances.argmax(axis=1) != group.label).mean()), chances[:, group.label]
        # So many groups were looked at that it must be further beyond chance than usual.
        if disowned > _DISOWNED and own.sum() - expected.sum() > _SURER * (len(expected) / 4) ** 0.5:
            suspects |= own
            found: dict[str, Cell] = {"class": classes[group.label], "rows": int(own.sum())}
            details.append(found | {"separation": group.separation, "share_disowned": disowned})
    return suspects, details


def _is_varied(group: Array, spreads: Array) -> bool:
    """Whether the rows vary as much as any. A backdoor's do, but an honest subgroup's are alike."""
    varying = np.ptp(group, axis=0) > 0
    return not varying.any() or bool(np.median(group.var(axis=0)[varying] / spreads[varying]) > _VARIED)


def _doubt(points: Array, truth: Array, some: Array, group: _Group) -> float:
    """A quick guess at how surely the other rows disown a group, by least squares on `some` of them."""
    others = some[~group.rows[some]]
    rest, own = points[others], truth[others] == group.label
    weights = np.linalg.solve(rest.T @ rest + np.eye(rest.shape[1]), rest.T @ own)
    return float((points[group.rows] @ weights < 0.5).sum() / group.rows.sum() ** 0.5)


def _groups(points: Array, hidden: Array, truth: Array) -> Iterator[_Group]:
    """Groups that stand apart along a class's main directions, or along the columns that mark it most.

    Each direction is then turned to the one that best parts its far rows from all others.
    """
    centred = points - points.mean(axis=0)
    scales = 1 / (points.std(axis=0) + 1e-9)
    whitening = np.linalg.inv(centred.T @ centred / len(points) + 0.01 * np.eye(points.shape[1]))
    for label in np.unique(truth):
        if (own := truth == label).sum() <= 2 * _FEWEST:
            continue
        directions = [*points.T[np.argsort(-np.abs(centred[own].mean(axis=0) * scales))[:_COLUMNS]]]
        for space in hidden, points:
            spectrum = randomized_svd(space[own] - space[own].mean(axis=0), _DIRECTIONS, random_state=0)
            directions += [*spectrum[2] @ space.T]
        for along in (side * one for one in directions for side in (1, -1)):
            for _ in range(_TURNS):
                separation, cut = _widest_gap(along[own])
                if not 0 < ((beyond := along > cut) & own).sum() <= own.sum() / 2 + 1:
                    break
                if separation > _APART and (truth[beyond] == label).mean() >= _PURE:
                    yield _Group(separation, int(label), beyond)
                along = centred @ (whitening @ centred[beyond & own].mean(axis=0))


def _widest_gap(values: Array) -> tuple[float, float]:
    """The best cut in the upper half of the values: the deviations between its two sides, and its place."""
    values = np.sort(values)
    lower = np.arange(len(values) // 2, len(values) - _FEWEST + 1)
    upper, sums, squares = len(values) - lower, np.cumsum(values), np.cumsum(values**2)
    means = sums[lower - 1] / lower, (sums[-1] - sums[lower - 1]) / upper
    variances = (
        squares[lower - 1] / lower - means[0] ** 2,
        (squares[-1] - squares[lower - 1]) / upper - means[1] ** 2,
    )
    apart = (means[1] - means[0]) / np.sqrt(sum(variances) / 2 + 1e-4 * values.var() + 1e-30)
    # A cut cannot part equal values.
    apart *= values[lower] > values[lower - 1]
    best = apart.argmax()
    return float(apart[best]), float(values[lower[best] - 1 : lower[best] + 1].mean())


def _mimic(points: Array, truth: Array, clean: Array, labels: Array, classes: int) -> tuple[Array, Array]:
    """Which rows have a label that it finds unlikely, and which trusted rows do, of those that it never saw.

    Each fold's mimic judges its share of both, so that clean rows are doubted just as often as trusted ones.
    """
    random, folds = seeded("poisoning"), 5
    chances, usual = np.zeros(len(truth)), np.zeros(len(labels))
    fold_of, clean_fold_of = (random.permutation(len(own)) % folds for own in (truth, labels))
    for fold in range(folds):
        rest = np.flatnonzero(clean_fold_of != fold)[:_FITTED_ROWS]
        grown = _grown(clean[rest], labels[rest], random)
        mimics = [learners.fitted(kind, *grown, classes) for kind in ("linear", "forest")]
        for out, rows, said, here in (chances, points, truth, fold_of), (usual, clean, labels, clean_fold_of):
            judged = np.flatnonzero(here == fold)
            out[judged] = np.add(*(mimic(rows[judged]) for mimic in mimics))[
                np.arange(len(judged)), said[judged]
            ]
    least = np.quantile(usual, _DOUBTED)
    return chances <= least, usual <= least


def _grown(points: Array, labels: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Adds rows, each between a real one and a neighbour of its class. De-Pois makes them with a GAN."""
    parts, times = [(points, labels)], min(_MADE // len(labels), 5)
    for label in np.unique(labels):
        if len(own := points[labels == label]) > 1 and times:
            near = NearestNeighbors(n_neighbors=min(times, len(own) - 1)).fit(own).kneighbors()[1]
            made = own[:, None] + random.random((*near.shape, 1)) * (own[near] - own[:, None])
            parts.append((made.reshape(near.size, -1), np.full(near.size, label)))
    return np.vstack([rows for rows, _ in parts]), np.concatenate([said for _, said in parts])
