"""The groups of an answer, and the private choice of them where their keys are not public.

A key is known by one spelling of its value, so that no person decides how a group is written, and
groups are in an order that depends on those values alone.

Selection is the weighted Gaussian mechanism of Gopi et al., "Differentially Private Set Union" (2020).
A person with k groups gives each a weight of 1 / sqrt(k), or none if k is above a limit, so the
sensitivity is 1. The store returns no group that weighs 1 or less; a group that one person brings
into view therefore weighs at most 1 + 1 / sqrt(k), and the threshold allows for that.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Final, NamedTuple

from louver.noise.accounting import Cost
from louver.noise.mechanisms import Threshold
from louver.sql.tree import Constant, Expr
from louver.statistics.expressions.arithmetic import Safe, settled, tame
from louver.statistics.expressions.casts import unpadded
from louver.statistics.expressions.times import MOMENTS
from louver.statistics.expressions.within import interchangeable
from louver.statistics.grouping.received import received
from louver.statistics.measures.clipping import GRID, SENSITIVITY, Band
from louver.statistics.terms import Row, compute, holds, only
from louver_connectors.store import DialectName
from louver_connectors.types import FLOATS, NUMBERS, SqlType

# A person with k groups is in band ceil(log2(k)), so this limits k to 1,024.
MOST_GROUPS_BAND: Final = 10
_MOST_LISTED: Final = 1000
_HELD_BEYOND: Final = {
    ("mysql", "int8"): (str(-(2**63)), str(2**63 - 1)),
    ("mysql", "time"): ("00:00:00", "23:59:59.999999"),
    **{("trino", name): ("0001-01-02", "9999-12-31") for name in MOMENTS},
}


class Key(NamedTuple):
    """`expr` is what the store groups by, and `type` what the user gets. A `keyed` one is masked on its way
    out, so the store cannot be told its values."""

    expr: Expr
    type: SqlType
    keyed: bool


class Groups(NamedTuple):
    """One of the `optional` is shown only if its noisy totals stand out, as for an unexpected NULL."""

    keys: Sequence[Key]
    rows: Sequence[Row]
    optional: frozenset[Row] = frozenset()

    def conditions(self) -> list[Expr]:
        """Tests that the rows of these groups pass, which spare the store the others."""
        tests: list[Expr] = []
        for position, key in enumerate(self.keys):
            texts = dict.fromkeys(row[position] for row in self.rows)
            listed = [
                Constant(key.expr.type.bare if key.expr.type.size else key.expr.type, text)
                for text in texts
                if text is not None
            ]
            if not key.keyed and 0 < len(listed) <= _MOST_LISTED and key.expr.type.category in "SE":
                among = holds("in", key.expr, *listed)
                tests.append(holds("or", among, holds("is null", key.expr)) if None in texts else among)
        return tests


def key_value(value: Safe, keyed: bool) -> Expr:
    """A key in a form whose equal values are all spelled alike, but for a numeric's trailing zeros."""
    type = interchangeable(value.expr).type
    if type.name in FLOATS or value.between:
        # Adding zero turns -0 into 0.
        return compute("+", tame(settled(value)).expr, 0)
    return value.expr if keyed else unpadded(value.expr)


def returnable(key: Key, dialect: DialectName) -> Key:
    """With NULL for what the store can hold but the key's type cannot, which would fail on its way back."""
    type = key.expr.type
    if key.keyed or (ends := _HELD_BEYOND.get((dialect, type.name))) is None:
        return key
    tests = (
        holds(name, key.expr, Constant(type.bare, end)) for name, end in zip((">=", "<="), ends, strict=True)
    )
    return key._replace(expr=only(holds("and", *tests), key.expr))


def spelled(keys: Sequence[Key], row: Row) -> Row:
    """Two rows are spelled alike only if the store holds them equal."""
    return tuple(text and _spelled(text, key.type) for key, text in zip(keys, row, strict=True))


def _spelled(text: str, type: SqlType) -> str:
    if type.name == "bpchar":
        return text.rstrip(" ")
    is_plain = text.isdigit() and not (type.scale or text.startswith("0"))
    if is_plain or type.name not in NUMBERS or not (value := Decimal(text)).is_finite():
        return text
    units, _, decimals = f"{value or Decimal(0):f}".partition(".")
    decimals = decimals.rstrip("0").ljust(type.scale or 0, "0")
    return f"{units}.{decimals}" if decimals else units


def in_order(keys: Sequence[Key], rows: Iterable[Row]) -> list[Row]:
    def place(key: Key, text: str | None) -> tuple[bool, float, str]:
        size = float(text) if text and text != "NaN" and key.type.name in NUMBERS else 0
        return text is None, size, text or ""

    return sorted(rows, key=lambda row: tuple(map(place, keys, row)))


def threshold(cost: Cost, voters: int) -> Threshold:
    weights = {1: GRID + SENSITIVITY, 2**voters: GRID + math.ceil(SENSITIVITY / math.sqrt(min(2**voters, 2)))}
    return Threshold(cost, SENSITIVITY, weights=weights)


def select_groups(
    keys: Sequence[Key], votes: Mapping[Row, Sequence[Band]], cost: Cost, voters: int
) -> Groups:
    weights = {
        row: sum(band.by_norm for band in bands if band.band <= voters) for row, bands in votes.items()
    }
    passed = list(threshold(cost, voters).select(weights))
    return Groups(keys, in_order(keys, received([k.type for k in keys], passed) if cost.parties else passed))
