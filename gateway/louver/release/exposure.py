"""How many people someone could single out who knows their quasi-identifiers."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec import Struct

from louver.release.columns import Column, classes_of
from louver.release.criteria import People, Tally, shares_of
from louver.reports.page import Plot, Section, percent

_CROWDS: Final = (1, 2, 5, 10, 20, 50, 100)


class Secret(Struct, frozen=True):
    """`disclosed` is how many people are in a class that has only one value."""

    l: int  # noqa: E741
    t: float
    disclosed: int


class Exposure(Struct, frozen=True):
    """`k` is the size of the smallest class, in people. A person is as exposed as their most exposed row.

    `linkage_risk` is the chance of picking the right person from their class, on average over people.
    `crowds` counts the people by the size of their class, from each of its keys up to the next.
    """

    rows: int
    people: int
    classes: int
    k: int
    unique: int
    linkage_risk: float
    crowds: dict[int, int]
    sensitive: dict[str, Secret]

    def facts(self) -> dict[str, str]:
        facts = {
            "People who can be singled out": f"{self.unique:,} ({percent(self.unique / (self.people or 1))})",
            "Smallest class (k)": f"{self.k:,}",
            "Average linkage risk": percent(self.linkage_risk),
        }
        for name, secret in self.sensitive.items():
            facts[f"People whose {name} is disclosed"] = f"{secret.disclosed:,}"
            facts[f"Least diversity (l) and closeness (t) of {name}"] = f"{secret.l:,} and {secret.t:.3f}"
        return facts


def exposure(quasi: Sequence[Column], people: People, sensitive: Sequence[Column] = ()) -> Exposure:
    rows = np.arange(len(people.codes))
    classes = classes_of([column.codes for column in quasi], len(rows))
    count = int(classes.max(initial=-1)) + 1
    sizes = people.among(rows, classes, count)
    least = np.full(people.total + 1, people.total)
    np.minimum.at(least, people.codes, sizes[classes])
    least, secrets = least[:-1], {}
    for column in sensitive if count else ():
        tally = Tally.of(classes, column.codes, count, len(column.texts))
        values = tally.distinct(column.known)
        told = np.setdiff1d(people.codes[(values == 1)[classes]], [people.total])
        distance = tally.distance(shares_of(column), column.ordered)
        secrets[column.name] = Secret(int(values.min()), max(float(distance.max()), 0), len(told))
    crowds = np.bincount(np.searchsorted(_CROWDS, least, "right") - 1, minlength=len(_CROWDS))
    return Exposure(
        len(rows),
        people.total,
        count,
        int(least.min(initial=people.total)),
        int(crowds[0]),
        float((1 / least).sum() / (people.total or 1)),
        dict(zip(_CROWDS, crowds.tolist(), strict=True)),
        secrets,
    )


def exposure_section(found: dict[str, Exposure], quasi: Sequence[str]) -> Section:
    """A section on the last of `found`, with the earlier ones beside it for comparison."""
    *others, last = found.values()
    labels = [
        "alone" if size == 1 else f"{size} to {following - 1}" if following else f"{size} or more"
        for size, following in zip(_CROWDS, (*_CROWDS[1:], 0), strict=True)
    ]
    shares = {name: [n / (own.people or 1) for n in own.crowds.values()] for name, own in found.items()}
    notes = [f"For someone who knows a person's {', '.join(quasi)}, and that they are in the table."]
    notes += [
        f"Before, {own.unique:,} of {own.people:,} people could be singled out, and the average linkage "
        f"risk was {percent(own.linkage_risk)}."
        for own in others
    ]
    plot = Plot("People, by size of class", labels, shares)
    return Section("Uniqueness and linkage", last.facts(), notes, plots=[plot])
