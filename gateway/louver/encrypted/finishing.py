"""From a worker's answer to a DataFrame: decrypt, apply each aggregate's formula, and run what is left."""

import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa

from louver.encrypted.aggregates import as_decimal
from louver.encrypted.digits import KINDS, OVERFLOW, Kind
from louver.encrypted.engine import select
from louver.encrypted.planning import Aggregate, Plan, term_of
from louver.encrypted.polynomials import Factor, Polynomial
from louver.encrypted.profiles import Cipher
from louver.encrypted.queries import Answer
from louver.encrypted.tables import RESERVED, unpack
from louver.encrypted.totals import Exact, read, weighted
from louver.errors import BAD_VALUE, Refusal

_PRECISION: Final = 38


def finish(cipher: Cipher, plan: Plan, answer: Answer) -> pa.Table:
    groups = unpack(answer.groups)
    sums = _Sums(cipher, plan, answer, len(groups))
    for number, aggregate in enumerate(plan.aggregates):
        groups = groups.append_column(f"{RESERVED}e{number}", sums.column(aggregate))
    return select(plan.finish, groups).rename_columns(plan.names)


class _Sums:
    def __init__(self, cipher: Cipher, plan: Plan, answer: Answer, groups: int) -> None:
        query, cells = plan.query, unpack(answer.cells)
        of_cells, *factors, sizes, _ = cells.columns
        self._shapes, self._groups, self._of_cells = query.layout.encrypted, groups, np.asarray(of_cells)
        self._factors = dict(zip(query.factors, factors, strict=True))
        totals = read(cipher, answer.sheets, len(query.terms), len(cells))
        self._terms = dict(zip(query.terms, totals, strict=True))
        self._terms[()] = Exact(np.asarray(sizes).astype(object), 1)
        self._infinite = False

    def column(self, aggregate: Aggregate) -> pa.Array:
        formula = aggregate.formula
        sums = zip(*map(self._by_group, aggregate.sums), strict=True)
        try:
            values: list[Any] = [formula.result(*one) if one[0] >= formula.least else None for one in sums]
            kind, places = self._type(aggregate)
            if kind == "float":
                return pa.array([None if value is None else float(value) for value in values], pa.float64())
            if formula.name == "count":
                return pa.array(map(int, values), pa.int64())
            decimals = [None if value is None else as_decimal(value) for value in values]
            places = max([places, *(-int(one.as_tuple().exponent) for one in decimals if one)])
            return pa.array(decimals, pa.decimal128(_PRECISION, places))
        except (OverflowError, ValueError):
            raise Refusal(OVERFLOW, f"the {formula.name} is out of range") from None

    def _type(self, aggregate: Aggregate) -> tuple[Kind, int]:
        """A sum is as exact as its least exact column, and has no fewer decimal places than any."""
        if aggregate.formula.name != "sum" or aggregate.inexact:
            return "integer" if aggregate.formula.name == "count" else "float", 0
        types = [self._type_of(one) for monomial in aggregate.sums[1] for one in monomial if not one.absence]
        kind: Kind = max((kind for kind, _ in types), key=KINDS.index, default="integer")
        if kind == "integer" and aggregate.fractional:
            return "float", 0
        return kind, max((places for _, places in types), default=0)

    def _type_of(self, factor: Factor) -> tuple[Kind, int]:
        if not factor.clear:
            return self._shapes[factor.name].kind, self._shapes[factor.name].places
        type = self._factors[factor.name].type
        if pa.types.is_decimal(type):
            return "decimal", type.scale
        return "float" if pa.types.is_floating(type) else "integer", 0

    def _by_group(self, polynomial: Polynomial) -> Iterator[Fraction]:
        cells, totals = self._by_cell(polynomial, 0), np.zeros(self._groups, object)
        # An infinite factor is harmless where a condition rules it out, as in CASE WHEN n > 0 THEN x / n END.
        if self._infinite and (cells.numerators != self._by_cell(polynomial, 1).numerators).any():
            raise Refusal(BAD_VALUE, "an encrypted column is divided by 0, or meets infinity or NaN")
        np.add.at(totals, self._of_cells, cells.numerators)
        return (Fraction(total, cells.denominator) for total in totals)

    def _by_cell(self, polynomial: Polynomial, infinity: int) -> Exact:
        parts = []
        for monomial, coefficient in polynomial.items():
            part = self._terms[term_of(monomial)]
            for factor in (self._exact(factor, infinity) for factor in monomial if factor.clear):
                part = Exact(part.numerators * factor.numerators, part.denominator * factor.denominator)
            parts.append((coefficient, part))
        return weighted(parts, len(self._of_cells))

    def _exact(self, factor: Factor, infinity: int) -> Exact:
        column = self._factors[factor.name]
        if factor.absence:
            return Exact(np.asarray(column.is_null()).astype(int).astype(object), 1)
        values = [0 if value is None else value for value in column.to_pylist()]
        if not all(isinstance(value, int | float | Decimal) for value in values):
            raise Refusal(BAD_VALUE, f"{factor.name} is not a number")
        self._infinite |= not all(map(math.isfinite, values))
        ratios = [(value if math.isfinite(value) else infinity).as_integer_ratio() for value in values]
        denominator = math.lcm(*{below for _, below in ratios})
        return Exact(
            np.array([above * (denominator // below) for above, below in ratios], object), denominator
        )


def frame_of(table: pa.Table) -> pd.DataFrame:
    """Whole numbers are `int64` where they fit, `Int64` beside a NULL, and otherwise Python's own."""
    columns = {}
    for at, column in enumerate(table.columns):
        if pa.types.is_integer(column.type) or (pa.types.is_decimal(column.type) and not column.type.scale):
            whole = [None if value is None else int(value) for value in column.to_pylist()]
            fits = all(abs(value) < 2**63 for value in whole if value)
            columns[at] = pd.Series(
                whole, dtype=("Int64" if column.null_count else "int64") if fits else object
            )
        else:
            columns[at] = column.to_pandas(date_as_object=False)
    return pd.DataFrame(columns).set_axis(table.column_names, axis=1)
