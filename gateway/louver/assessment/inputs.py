"""Which rows an attacker could send. Whatever an attack proposes is settled into those before it is tried."""

from collections.abc import Collection, Iterator

import numpy as np

from louver.assessment.tables import Table, place_of, spreads_of
from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.constraints import Constraints
from louver.inference.classifiers.tensors import Array
from louver.training.encoding import Category, Number
from louver_policies.classifiers import Classifier
from louver_policies.quantities import as_number
from louver_policies.relations import Operation


class Inputs:
    """The rows that `rule` allows. The columns at `whole` can only be sent as integers.

    `units` is each column's standard deviation, and 0 for one that is not moved by small steps.
    """

    def __init__(
        self, table: Table, rule: Classifier | None, whole: Collection[int], fixed: Collection[int] = ()
    ) -> None:
        columns = table.columns
        self._low, self._high = np.full(len(columns), -np.inf), np.full(len(columns), np.inf)
        self.whole, self._tied = np.zeros((2, len(columns)), bool)
        self.whole[list(whole)] = True
        self._values: dict[int, Array] = {}
        self._constraints = Constraints(rule) if rule and rule.relations else None
        features = [feature for feature in rule.inputs for _ in range(feature.count)] if rule else []
        places = [place_of(feature.name, columns) for feature in features]
        if features and (
            len(features) != len(columns) or any(p not in (at, None) for at, p in enumerate(places))
        ):
            order = ", ".join(column.name for column in columns[:40])
            raise Refusal(BAD_VALUE, f"the declared inputs must be the model's columns, in order: {order}")
        tied = {name for relation in (rule.relations if rule else ()) for name in _names(relation.condition)}
        for at, feature in enumerate(features):
            self._tied[at] = feature.name in tied
            if isinstance(columns[at], Category):
                continue
            self.whole[at] |= feature.whole
            if feature.between:
                self._low[at], self._high[at] = map(float, feature.between)
            if feature.values:
                listed = (as_number(value) for value in feature.values)
                self._values[at] = np.array([float(n) for n in listed if n is not None] or [0.0, 1.0])
        self.units = spreads_of(table.rows) * [isinstance(column, Number) for column in columns]
        self.units[list(fixed)] = 0

    def settled(self, rows: Array, proposed: Array) -> Array:
        """The possible rows nearest to those `proposed`, each of which was made from one of `rows`."""
        # A real row may lie a rounding outside its bounds.
        near = proposed.clip(np.fmin(self._low, rows), np.fmax(self._high, rows))
        near = np.where(self.whole, rows + np.trunc(near - rows), near)
        for at, values in self._values.items():
            near[:, at] = values[np.abs(near[:, [at]] - values).argmin(axis=1)]
        near = np.where(np.isnan(proposed), np.nan, near)
        if self._constraints:
            broken = ~self._constraints.related(near)
            near = np.where(broken[:, None] & self._tied, rows, near)
        return near


def _names(term: Operation | str | float) -> Iterator[str]:
    if isinstance(term, Operation):
        for operand in term.operands:
            yield from _names(operand)
    elif isinstance(term, str):
        yield term
