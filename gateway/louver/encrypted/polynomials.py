"""An aggregate's argument as a polynomial in encrypted columns and clear expressions.

Only its products of encrypted columns go to the worker. Its coefficients stay with the client. NULL is
arithmetic too: a value is 0 wherever it is NULL, and goes with a second polynomial that is 1 elsewhere.
"""

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Final, NamedTuple, TypeAlias

from sqlglot import exp

from louver.encrypted.digits import Shape
from louver.errors import BAD_VALUE, TOO_BIG, UNSUPPORTED, Refusal

_MOST_MONOMIALS: Final = 2000
_MOST_EXPONENT: Final = 400
_MOST_POWER: Final = 8
_EXACT_TYPES: Final = ("INT", "BIGINT", "INT128", "DECIMAL")


class Factor(NamedTuple):
    """An encrypted column's name, or a clear expression's SQL. With `absence`, 1 where that is NULL."""

    clear: bool
    name: str
    absence: bool


Polynomial: TypeAlias = Mapping[tuple[Factor, ...], Fraction]

ONE: Final[Polynomial] = {(): Fraction(1)}


class Value(NamedTuple):
    amount: Polynomial
    presence: Polynomial = ONE


def plus(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    totals = {key: left.get(key, 0) + sign * right.get(key, Fraction(0)) for key in {**left, **right}}
    return {key: total for key, total in totals.items() if total}


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    if len(left) * len(right) > _MOST_MONOMIALS:
        raise Refusal(TOO_BIG, "an aggregate over encrypted columns has too many terms; split it up")
    totals: dict[tuple[Factor, ...], Fraction] = defaultdict(Fraction)
    for (first, a), (second, b) in product(left.items(), right.items()):
        absences = {factor for factor in first + second if factor.absence}
        values = [factor for factor in first + second if not factor.absence]
        if not any(factor._replace(absence=True) in absences for factor in values):
            totals[tuple(sorted([*values, *absences]))] += a * b
    return plus(totals, {})


class Reader:
    """`inexact` tells whether it has met a division or a float, and `fractional` a decimal constant."""

    def __init__(self, encrypted: Mapping[str, Shape]) -> None:
        self._encrypted = encrypted
        self.inexact = self.fractional = False

    def value(self, node: exp.Expr) -> Value:
        node = node.unnest()
        if isinstance(node, exp.Null):
            return Value({}, {})
        if (constant := self._constant(node)) is not None:
            return Value({(): constant})
        if not self._secret(node):
            return _variable(True, sql_of(node), True)
        match node:
            case exp.Column():
                return _variable(False, node.name, self._encrypted[node.name].nullable)
            case exp.Neg():
                return _sum(Value({}), self.value(node.this), -1)
            case exp.Add() | exp.Sub():
                sign = 1 if isinstance(node, exp.Add) else -1
                return _sum(self.value(node.this), self.value(node.expression), sign)
            case exp.Mul():
                return _product(self.value(node.this), self.value(node.expression))
            case exp.Div() if not self._secret(node.expression):
                return _product(self.value(node.this), self._reciprocal(node.expression))
            case exp.Pow() if (power := self._constant(node.expression.unnest())) in range(1, _MOST_POWER):
                self.inexact = True
                return reduce(_product, [self.value(node.this)] * int(power or 1))
            case exp.Cast() if node.to.this.name in ("DOUBLE", "FLOAT"):
                self.inexact = True
                return self.value(node.this)
            case exp.Cast() if node.to.this.name in _EXACT_TYPES and self._whole(node.this):
                return self.value(node.this)
            case exp.Coalesce():
                return reduce(_coalesce, map(self.value, [node.this, *node.expressions]))
            case exp.If():
                branches = node.args["true"], node.args.get("false") or exp.Null()
                return self.choice(node.this, *map(self.value, branches))
            case exp.Case():
                chosen = self.value(node.args.get("default") or exp.Null())
                for branch in reversed(node.args["ifs"]):
                    test = (
                        exp.EQ(this=exp.paren(node.this), expression=exp.paren(branch.this))
                        if node.this
                        else branch.this
                    )
                    chosen = self.choice(test, self.value(branch.args["true"]), chosen)
                return chosen
        raise Refusal(
            UNSUPPORTED,
            f"an encrypted column can only be added, subtracted and multiplied, which rules out {node.key}",
        )

    def choice(self, test: exp.Expr, then: Value, otherwise: Value) -> Value:
        check_clear(test, self._encrypted, "a condition")
        holds = _variable(True, f"CASE WHEN {sql_of(test)} THEN 1 ELSE 0 END", False).amount
        return Value(*(plus(b, times(holds, plus(a, b, -1))) for a, b in zip(then, otherwise, strict=True)))

    def _secret(self, node: exp.Expr) -> bool:
        return bool(secrets_in(node, self._encrypted))

    def _whole(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and self._encrypted[node.name].kind == "integer"

    def _constant(self, node: exp.Expr) -> Fraction | None:
        if isinstance(node, exp.Neg):
            return (constant := self._constant(node.this.unnest())) and -constant
        if not isinstance(node, exp.Literal) or node.is_string:
            return None
        digits, scientific, exponent = node.name.lower().partition("e")
        if len(digits) > _MOST_EXPONENT or abs(int(exponent or 0)) > _MOST_EXPONENT:
            raise Refusal(BAD_VALUE, "a number in the query is out of range")
        self.inexact |= bool(scientific)
        self.fractional |= "." in digits
        return Fraction(node.name)

    def _reciprocal(self, node: exp.Expr) -> Value:
        self.inexact = True
        if constant := self._constant(node.unnest()):
            return Value({(): 1 / constant})
        return _variable(True, f"1 / CAST({sql_of(node)} AS DOUBLE)", True)


def sql_of(node: exp.Expr) -> str:
    return node.sql("duckdb", comments=False)


def secrets_in(node: exp.Expr, encrypted: Mapping[str, Shape]) -> list[str]:
    return [column.name for column in node.find_all(exp.Column) if column.name in encrypted]


def check_clear(node: exp.Expr, encrypted: Mapping[str, Shape], place: str) -> None:
    if names := secrets_in(node, encrypted):
        raise Refusal(
            UNSUPPORTED,
            f"column {names[0]} is encrypted, so it cannot be in {place}",
            "Filter and group by clear columns, and sum, average or count the encrypted ones.",
        )


def _variable(clear: bool, name: str, nullable: bool) -> Value:
    absence: Polynomial = {(Factor(clear, name, True),): Fraction(1)} if nullable else {}
    return Value({(Factor(clear, name, False),): Fraction(1)}, plus(ONE, absence, -1))


def _sum(left: Value, right: Value, sign: int) -> Value:
    amount = plus(times(left.amount, right.presence), times(right.amount, left.presence), sign)
    return Value(amount, times(left.presence, right.presence))


def _product(left: Value, right: Value) -> Value:
    return Value(*map(times, left, right))


def _coalesce(first: Value, second: Value) -> Value:
    missing = plus(ONE, first.presence, -1)
    return Value(*(plus(a, times(missing, b)) for a, b in zip(first, second, strict=True)))
