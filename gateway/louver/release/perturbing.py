"""Rank swapping (Moore, 1996), and additive and multiplicative noise. None of them gives a guarantee.

A person's equal values get equal noise, so that it cannot be averaged away over their rows.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Final, Literal

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise
from louver.release import Floats
from louver.release.columns import Column, classes_of, column_of, shuffled
from louver.release.criteria import Amount, People
from louver.release.numbers import texts_of
from louver_connectors.types import NUMBERS

Perturbation = Literal["swap", "add-noise", "multiply-noise"]

_FINENESS: Final = 2**20


def perturbed(column: Column, how: Perturbation, amount: Amount, people: People) -> Column:
    if not (column.ordered if how == "swap" else column.type.name in NUMBERS):
        raise Refusal(BAD_VALUE, f"--{how} does not fit column {column.name}, of type {column.type.display}")
    if how == "swap":
        return _swapped(column, amount)
    values = np.append(column.numbers, [np.nan] * 2)[column.codes]
    finite = np.flatnonzero(np.isfinite(values))
    if not len(finite):
        return column
    alike = classes_of([people.codes[finite], column.codes[finite]], len(finite))
    noise = Noise(Cost(Fraction(1, 2), Fraction(0), pure=False), _FINENESS)
    normal = noise.add_to(np.zeros(alike.max() + 1, np.int64))
    texts = texts_of(_NOISES[how](values[finite], normal[alike] / _FINENESS, amount), column.type)
    both = column_of(column.name, column.type, [texts, column.texts])
    codes = both.codes[len(finite) :][column.codes]
    codes[finite] = both.codes[: len(finite)]
    return both._replace(codes=codes).only(np.arange(len(codes)))


def _added(values: Floats, normal: Floats, amount: Amount) -> Floats:
    return values + normal * amount.size * (float(values.std()) if amount.relative else 1)


def _multiplied(values: Floats, normal: Floats, amount: Amount) -> Floats:
    """Multiplies by a log-normal factor, which is above 0 and has a mean of 1."""
    return values * np.exp(normal * amount.size - amount.size**2 / 2)


_NOISES: Final[Mapping[str, Callable[[Floats, Floats, Amount], Floats]]] = {
    "add-noise": _added,
    "multiply-noise": _multiplied,
}


def _swapped(column: Column, amount: Amount) -> Column:
    """Rows trade values in pairs, within runs of so many ranks."""
    rows = shuffled(len(column.codes))
    rows = rows[column.codes[rows] < len(column.numbers)]
    rows = rows[np.argsort(column.codes[rows], kind="stable")]
    run = max(int(amount.size * (len(rows) if amount.relative else 1)) // 2 * 2, 2)
    order = shuffled(len(rows))
    rows = rows[order[np.argsort(order // min(run, len(rows) + 1), kind="stable")]][: len(rows) // 2 * 2]
    codes = column.codes.copy()
    codes[rows] = codes[rows.reshape(-1, 2)[:, ::-1].ravel()]
    return column._replace(codes=codes)
