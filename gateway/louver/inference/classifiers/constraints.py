"""Refuses a batch in which any row is impossible, naming the row and the rule but never the value.

A value is not refused for having been rounded to 32 bits on its way here.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Final, NoReturn

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.inference.classifiers.tensors import Array, Batch
from louver_policies.classifiers import Classifier, Feature
from louver_policies.quantities import as_number
from louver_policies.relations import Operation

# A value, and how far rounding may have moved it.
_Rough = tuple[Array, Array]

_ROUNDING: Final = 2.0**-23
_ARITHMETIC: Final[dict[str, Callable[..., _Rough]]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[0], a[1] + b[1]),
    "mul": lambda a, b: (a[0] * b[0], a[1] * abs(b[0]) + b[1] * abs(a[0])),
    "div": lambda a, b: (a[0] / b[0], (a[1] + b[1] * abs(a[0] / b[0])) / abs(b[0])),
    "neg": lambda a: (-a[0], a[1]),
    "abs": lambda a: (abs(a[0]), a[1]),
    "sum": lambda a: (a[0].sum(axis=1, keepdims=True), a[1].sum(axis=1, keepdims=True)),
}
# On the order of the first operand against each of the others: -1, 0, 1, or NaN where there is none.
_COMPARISONS: Final[dict[str, Callable[..., Array]]] = {
    "eq": lambda order: order == 0,
    "neq": lambda order: order != 0,
    "lt": lambda order: order < 0,
    "lte": lambda order: order <= 0,
    "gt": lambda order: order > 0,
    "gte": lambda order: order >= 0,
    "between": lambda low, high: (low >= 0) & (high <= 0),
    "in": lambda *orders: np.any(np.equal(orders, 0), axis=0),
}
# As in SQL, a condition is true (1), false (0) or unknown (0.5), and only a true one passes.
_LOGIC: Final[dict[str, Callable[..., Array]]] = {
    "and": np.minimum,
    "or": np.maximum,
    "not": lambda truth: operator.sub(1, truth),
}


class Constraints:
    def __init__(self, rule: Classifier) -> None:
        self._rule = rule
        counts = [feature.count for feature in rule.inputs]
        ends = np.cumsum(counts).tolist()
        self._columns = {f.name: slice(end - f.count, end) for f, end in zip(rule.inputs, ends, strict=True)}
        self._owners = np.repeat(np.arange(len(counts)), counts)
        ranges = [f.between or (Decimal("-inf"), Decimal("inf")) for f in rule.inputs]
        self._least = np.repeat([min(_roundings(least)) for least, _ in ranges], counts)
        self._most = np.repeat([max(_roundings(most)) for _, most in ranges], counts)
        self._whole = np.repeat([feature.whole for feature in rule.inputs], counts)
        self._numeric = np.repeat([f.whole or f.between is not None for f in rule.inputs], counts)
        self._allowed = [(f, _allowed(f.values)) for f in rule.inputs if f.values is not None]

    def checked(self, batch: Batch) -> Batch:
        """The batch, with its tensors in the declared order."""
        if len(batch.tensors) > 1:
            batch = self._by_name(batch)
        parts = [tensor.values.reshape(len(batch), -1) for tensor in batch.tensors]
        if (width := sum(part.shape[1] for part in parts)) != len(self._owners):
            self._refuse(f"a row has {len(self._owners):,} values, not {width:,}")
        numbers = np.hstack(
            [np.full(p.shape, np.nan) if p.dtype == object else p for p in parts], dtype=float
        )
        fits = (numbers >= self._least) & (numbers <= self._most)
        fits &= ~self._whole | (numbers == np.floor(numbers))
        if (wrong := self._numeric & ~fits).any():
            row, column = np.argwhere(wrong)[0]
            feature = self._rule.inputs[self._owners[column]]
            self._refuse(f"in row {row + 1}, {feature.name} must be {_range(feature)}")
        cells = np.hstack(parts, dtype=object) if any(part.dtype == object for part in parts) else numbers
        for feature, allowed in self._allowed:
            given = cells[:, self._columns[feature.name]].ravel().tolist()
            if not allowed.issuperset(given):
                row = next(at for at, value in enumerate(given) if value not in allowed) // feature.count
                self._refuse(f"in row {row + 1}, {feature.name} is not one of its declared values")
        for relation in self._rule.relations:
            with np.errstate(all="ignore"):
                broken = self._truth(relation.condition, numbers) < 1
            if broken.any():
                self._refuse(f"row {broken.argmax() + 1} breaks the rule {relation.text}")
        return batch

    def related(self, numbers: Array) -> Array:
        """Whether each row keeps every relation."""
        kept = np.ones(len(numbers), bool)
        with np.errstate(all="ignore"):
            for relation in self._rule.relations:
                kept &= (self._truth(relation.condition, numbers) == 1).all(axis=1)
        return kept

    def _by_name(self, batch: Batch) -> Batch:
        """An upstream may read tensors by name or by place, so the two must agree."""
        given = {tensor.name: tensor for tensor in batch.tensors}
        counts = {name: tensor.values[0:1].size for name, tensor in given.items()}
        if counts != {feature.name: feature.count for feature in self._rule.inputs}:
            self._refuse(f"send one input, or one for each of {', '.join(self._columns)}")
        return replace(batch, tensors=[given[name] for name in self._columns])

    def _truth(self, condition: Operation | str | float, numbers: Array) -> Array:
        if not isinstance(condition, Operation):
            raise TypeError("a relation is a condition")
        if logic := _LOGIC.get(condition.name):
            return logic(*(self._truth(operand, numbers) for operand in condition.operands))
        first, *others = (self._value(operand, numbers) for operand in condition.operands)
        gaps = [_ARITHMETIC["sub"](first, other) for other in others]
        orders = [np.sign(gap) * (abs(gap) > slack) for gap, slack in gaps]
        known = np.isfinite(gaps).all(axis=(0, 1))
        return np.where(known, _COMPARISONS[condition.name](*orders), 0.5)

    def _value(self, term: Operation | str | float, numbers: Array) -> _Rough:
        if isinstance(term, Operation):
            return _ARITHMETIC[term.name](*(self._value(operand, numbers) for operand in term.operands))
        values = (
            numbers[:, self._columns[term]] if isinstance(term, str) else np.full((len(numbers), 1), term)
        )
        # Whole numbers, such as dates and amounts in cents, are taken as exact.
        return values, abs(values) * _ROUNDING * (values != np.floor(values))

    def _refuse(self, why: str) -> NoReturn:
        raise Refusal(BAD_VALUE, f"model {self._rule.name} takes no such input: {why}")


def _roundings(number: Decimal) -> set[float]:
    exact = float(number)
    return {exact} if number == number.to_integral_value() else {exact, float(np.float32(exact))}


def _allowed(values: tuple[str, ...]) -> frozenset[str | float]:
    truths = {"false": Decimal(0), "true": Decimal(1)}
    numbers = (truths.get(value, as_number(value)) for value in values)
    return frozenset(values).union(*(_roundings(number) for number in numbers if number is not None))


def _range(feature: Feature) -> str:
    ends = f" from {feature.between[0]} to {feature.between[1]}" if feature.between else ""
    return f"a {'whole ' if feature.whole else ''}number{ends}"
