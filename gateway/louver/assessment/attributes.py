"""What a model's answers tell of its members' columns: one that an attacker lacks, or a whole class's.

Both are after Fredrikson, Jha and Ristenpart (2015). A model rightly tells what holds for everyone, so each
is scored by how much better it does on members than on others.
"""

from typing import Final

import numpy as np
from msgspec.structs import replace

from louver.assessment import roc
from louver.assessment.chance import SURE, seeded
from louver.assessment.findings import Cell, Finding, Measured
from louver.assessment.learners import held_out
from louver.assessment.subjects import Subject
from louver.assessment.tables import Column, Embedding, named, text_of
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array
from louver.training.encoding import Category

_MOST_GUESSES: Final = 20
_RANGES: Final = 4
_DRAWS: Final = 20_000
_SMOOTHED_DRAWS: Final = 1000
_TOLD_COLUMNS: Final = 8


def assess_attribute(subject: Subject, secret: str, limit: float) -> Finding:
    """Guesses each row's secret: the value that best explains its target, given its other columns."""
    table, truth, members, inputs = subject.table, subject.truth, subject.members, subject.inputs
    at = table.columns.index(column := named(secret, table.columns, f"model {subject.name}"))
    guesses, actual = _guesses(column, table.rows[:, at])
    rest = np.c_[Embedding(table, without=[at])(table.rows), np.ones(len(truth))]
    prior = held_out("linear", rest, actual, len(guesses) + 1)[:, :-1]
    views = {}
    for name, view in subject.views.items():
        fits = np.zeros_like(prior)
        for position, guess in enumerate(guesses):
            proposed = table.rows.copy()
            proposed[:, at] = guess
            tried = inputs.settled(table.rows, proposed)
            chances = view.chances(tried)
            if subject.classes:
                fit = chances[np.arange(len(truth)), truth] + (1e-9 if view.graded else 0.05)
            else:
                fit = 1 / (np.abs(chances[:, 0] - truth) + 0.01 * truth.std() + 1e-300)
            # A guess that the declared inputs rule out is known to be wrong.
            fits[:, position] = fit * (tried[:, at] == guess)
        right = (prior * fits).argmax(axis=1) == actual
        inside, outside = float(right[members].mean()), float(right[~members].mean())
        error = (right.var() * (1 / members.sum() + 1 / (~members).sum())) ** 0.5
        figures: dict[str, Cell] = {
            "advantage": inside - outside,
            "accuracy_on_members": inside,
            "accuracy_on_others": outside,
            "accuracy_without_the_model": float((prior.argmax(axis=1) == actual)[members].mean()),
        }
        views[name] = Measured(bool(inside - outside > max(limit, SURE * error)), figures)
    rule = (
        f"{column.name} is guessed right for over {limit:.0%} more of members than of others, beyond chance"
    )
    notes = [f"The guesses were: {', '.join(text_of(column, guess) for guess in guesses)}.", *subject.notes]
    return Finding("attribute", subject.name, rule, views, notes=notes)


def _guesses(column: Column, cells: Array) -> tuple[Array, Array]:
    """The values to try, and which of them is right for each row; if none is, the position after the last."""
    known = ~np.isnan(cells)
    values, counts = np.unique(cells[known], return_counts=True)
    if len(values) < 2:
        raise Refusal(BAD_VALUE, f"column {column.name} has one value only, so there is nothing to infer")
    if isinstance(column, Category) or len(values) <= _MOST_GUESSES:
        guesses = np.sort(values[np.argsort(-counts, kind="stable")[:_MOST_GUESSES]])
        return guesses, np.where(np.isin(cells, guesses), np.searchsorted(guesses, cells), len(guesses))
    middles = np.quantile(cells[known], (np.arange(_RANGES) + 0.5) / _RANGES, method="nearest")
    if len(guesses := np.unique(middles)) == 1:
        guesses = np.unique([*middles, np.quantile(values[values != middles[0]], 0.5, method="nearest")])
    return guesses, np.where(known, np.abs(cells[:, None] - guesses).argmin(axis=1), len(guesses))


def assess_inversion(subject: Subject, limit: float) -> Finding:
    """A class's portrait is the mean of made-up rows, each weighed by the chance that the model gives it.

    Each column of those rows is drawn by itself, so they hold nothing of any real row.
    """
    subject.need_classes("inversion")
    table, truth, random = subject.table, subject.truth, seeded("attributes")
    embed, views = Embedding(table), {}
    for name, view in subject.views.items():
        real = table.rows[np.arange(_SMOOTHED_DRAWS if view.certify else _DRAWS) % len(truth)]
        drawn = subject.inputs.settled(real, random.permuted(real, axis=0))
        chances, points = view.chances(drawn), embed(drawn)
        weights, centre = chances / (chances.sum(axis=0) + 1e-300), points.mean(axis=0)
        portraits = weights.T @ (points - centre)
        likeness = (_unit(embed(table.rows) - centre) * _unit(portraits)[truth]).sum(axis=1)
        details: list[dict[str, Cell]] = [
            {"class": label, "portrait": _portrait(subject, drawn, own) if own.any() else None}
            for label, own in zip(subject.classes, weights.T, strict=True)
        ]
        views[name] = replace(roc.measured(subject.members, {"likeness": likeness}, limit), details=details)
    note = "The AUC says how much more members look like their class's portrait than others do."
    return Finding("inversion", subject.name, roc.rule_of(limit), views, "roc", [note, *subject.notes])


def _unit(points: Array) -> Array:
    return np.asarray(points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-300))


def _portrait(subject: Subject, drawn: Array, weights: Array) -> str:
    """The columns in which the class stands out most."""
    told = []
    for column, cells in zip(subject.table.columns, drawn.T, strict=True):
        if isinstance(column, Category):
            places = cells.astype(np.int64) + 1
            gains = np.bincount(places, weights - 1 / len(weights))
            told.append((2 * gains.max(), f"{column.name} = {text_of(column, gains.argmax() - 1.0)}"))
        elif (share := weights[known := ~np.isnan(cells)]).sum() and (spread := cells[known].std()):
            mean = np.average(cells[known], weights=share)
            text = text_of(column, mean if column.moment else float(f"{mean:.4g}"))
            told.append((abs(mean - cells[known].mean()) / spread, f"{column.name} = {text}"))
    return ", ".join(text for _, text in sorted(told, reverse=True)[:_TOLD_COLUMNS])
