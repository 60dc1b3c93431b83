"""Each aggregate as a formula over exact sums, so that only its last step rounds."""

import math
from collections.abc import Callable, Mapping
from decimal import Context, Decimal
from fractions import Fraction
from typing import Final, NamedTuple

from sqlglot import exp


class Formula(NamedTuple):
    """`sums` are products of the arguments x and y, over the rows that have both. `result` is given the
    number of those rows, which is at least `least`, and then the sums."""

    name: str
    sums: tuple[str, ...]
    least: int
    result: Callable[..., Fraction | float]


def _spread(n: Fraction, x: Fraction, y: Fraction, xy: Fraction) -> Fraction:
    return xy - x * y / n


def _correlation(n: Fraction, x: Fraction, y: Fraction, xy: Fraction, xx: Fraction, yy: Fraction) -> float:
    together, apart = _spread(n, x, y, xy), _spread(n, x, x, xx) * _spread(n, y, y, yy)
    return math.sqrt(together**2 / apart) * (-1 if together < 0 else 1) if apart else math.nan


_DEVIATION: Final = Formula(
    "stddev", ("x", "x", "xx"), 2, lambda n, *sums: math.sqrt(_spread(n, *sums) / (n - 1))
)

FORMULAS: Final[Mapping[type[exp.Expr], Formula]] = {
    exp.Count: Formula("count", (), 0, lambda n: n),
    exp.Sum: Formula("sum", ("x",), 1, lambda n, x: x),
    exp.Avg: Formula("avg", ("x",), 1, lambda n, x: x / n),
    exp.Variance: Formula("variance", ("x", "x", "xx"), 2, lambda n, *sums: _spread(n, *sums) / (n - 1)),
    exp.VariancePop: Formula("var_pop", ("x", "x", "xx"), 1, lambda n, *sums: _spread(n, *sums) / n),
    exp.Stddev: _DEVIATION,
    exp.StddevSamp: _DEVIATION._replace(name="stddev_samp"),
    exp.StddevPop: Formula(
        "stddev_pop", ("x", "x", "xx"), 1, lambda n, *sums: math.sqrt(_spread(n, *sums) / n)
    ),
    exp.CovarSamp: Formula("covar_samp", ("x", "y", "xy"), 2, lambda n, *sums: _spread(n, *sums) / (n - 1)),
    exp.CovarPop: Formula("covar_pop", ("x", "y", "xy"), 1, lambda n, *sums: _spread(n, *sums) / n),
    exp.Corr: Formula("corr", ("x", "y", "xy", "xx", "yy"), 1, _correlation),
}


def as_decimal(number: Fraction) -> Decimal:
    """Exact for a sum of decimals that SQL's 38 digits can hold."""
    return Context(prec=100).divide(Decimal(number.numerator), Decimal(number.denominator))
