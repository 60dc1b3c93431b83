"""Learns what is to be predicted: how many people have a target, and its classes or its scale.

Each refusal here follows from noisy counts alone, so it tells no more than the model would have.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa

from louver.errors import BAD_VALUE, Refusal
from louver.noise.curator import Curator, Floats
from louver.statistics.examples.features import Examples, Feature, Flags
from louver.statistics.examples.surveys import learn_labels, learn_spreads
from louver.training.layers import wanted
from louver.training.preparing import counts_of, number_for, places
from louver_connectors.types import NUMBERS

MAX_CLASSES: Final = 100

_FOR_COUNTS, _FOR_AMOUNTS = 0.01, 0.1
_PAID: Final = "The spend is not refunded."


class Targets(NamedTuple):
    """`values` and `known` are by row, and private. `people` is noisy, and never less than its noise.

    `prior` gives the outputs that are best with no inputs. A number is `centre` + `scale` * output.
    """

    values: Floats
    known: Flags
    people: float
    prior: Floats
    classes: tuple[str, ...] = ()
    centre: float = 0
    scale: float = 1
    notices: Sequence[str] = ()


def learn_amounts(curator: Curator, target: Feature, examples: Examples) -> Targets:
    amounts = examples.numbers[target.name]
    known = ~np.isnan(amounts)
    chosen = examples.one_each(known)
    people = _count(curator, len(chosen))
    [spread] = learn_spreads(curator, [target], [amounts[chosen]], _FOR_AMOUNTS)
    if not spread.found:
        message = f"column {target.name} has no values but 0 that stand out of the noise"
        raise Refusal(BAD_VALUE, message, f"{_PAID} Raise --spend, or give it a `between` in the policy.")
    number = number_for(target, spread)
    values = next(number.inputs(amounts))[:, None]
    return Targets(values, known, people, np.zeros(1), centre=number.centre, scale=number.scale)


def learn_classes(curator: Curator, target: Feature, examples: Examples) -> Targets:
    column = examples.labels[target.name]
    chosen = column.take(examples.one_each(column.is_valid().to_numpy(zero_copy_only=False)))
    people = _count(curator, len(chosen))
    classes, counts, others = _classes(curator, target, chosen, people)
    if len(classes) > MAX_CLASSES:
        message = f"column {target.name} has more than {MAX_CLASSES} classes"
        raise Refusal(BAD_VALUE, message, f"{_PAID} To predict a number, use `louver train linear`.")
    positions = places(classes, column)
    prior = np.log(counts[1:] / counts[0] if len(classes) == 2 else counts / counts.mean())
    notice = f"About {min(others / people, 1):.0%} of people are in none of the classes, and were left out."
    people = max(people - others, curator.deviation(_FOR_COUNTS), 1)
    values = wanted(positions, len(classes))
    return Targets(values, positions >= 0, people, prior, classes, notices=[notice] if others else [])


def _count(curator: Curator, people: int) -> float:
    return max(float(curator.add(np.array([people]), _FOR_COUNTS, 1)[0]), curator.deviation(_FOR_COUNTS), 1)


def _classes(
    curator: Curator, target: Feature, column: pa.DictionaryArray, people: float
) -> tuple[tuple[str, ...], Floats, float]:
    """The classes, the noisy count of each, and that of the people in none if it stands out.

    A first look costs what should show a class of an eighth of the people. A second, dearer one is taken
    if that showed only one class, or left people over.
    """
    threshold = curator.deviation(1) * (45 if curator.pure else 6)
    first = min(max((8 * threshold / people) ** (1 if curator.pure else 2), 0.02), 0.5)
    labels = target.values or ()
    for share in (first, min(0.3, 0.7 - first)):
        if not target.values:
            found = {*labels, *learn_labels(curator, [column], share)[0]}
            labels = tuple(sorted(found, key=lambda label: _place(label, target)))
        counting = share / 4 if target.values else _FOR_COUNTS
        noisy, clear = curator.add(counts_of(labels, column), counting, 1), curator.tail(counting, 1, 1e-5)
        others, counts = float(noisy[0]) if noisy[0] > clear else 0.0, noisy[1:]
        several = np.count_nonzero(counts > clear) > 1 if target.values else len(labels) > 1
        if several and (target.values or others < people / 200):
            break
    # Listed classes are trusted where the noise is too loud to say that all but one are empty.
    if not several and (not target.values or max(counts.max(), others) > 5 * clear):
        number = "only one class" if labels and counts.max() >= others / 5 else "fewer than two classes"
        message = f"column {target.name} has {number} that the noise lets be seen, and a classifier needs two"
        raise Refusal(
            BAD_VALUE, message, f"{_PAID} If it has more, raise --spend, or list its `values` in the policy."
        )
    return labels, counts.clip(clear / 4), others


def _place(label: str, target: Feature) -> tuple[float, str]:
    is_number = target.type.name in NUMBERS and label.lstrip("-").replace(".", "", 1).isdecimal()
    return float(label) if is_number else 0, label
