"""The allow-list of statistics: rewrites an expression so that no row can make it fail.

Where PostgreSQL would raise an error the rewritten expression gives NULL, and what cannot be
rewritten so is refused. Logic and comparisons are here, and the other functions in `numbers`, `texts`,
`times` and `casts`. Numbers may change type on the way; see `arithmetic`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from msgspec.structs import replace

from louver.errors import TOO_BIG, Refusal
from louver.sql.binding.operators import COMPARISONS
from louver.sql.dialects.writer import signature
from louver.sql.tree import Call, Cast, Constant, Expr, Node, Parameter
from louver.sql.walk import size_of, text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.casts import cast, unpadded
from louver.statistics.expressions.numbers import on_numbers
from louver.statistics.expressions.texts import on_text
from louver.statistics.expressions.times import MOMENTS, on_calendar, on_times
from louver.statistics.terms import cases, holds, unsupported
from louver_connectors.types import BOOL, INTEGERS, NUMBERS, SqlType

# Guards repeat their operands, so nesting multiplies the size of an expression.
MAX_NODES: Final = 20_000

_LOGIC: Final = frozenset({"and", "or", "not", "is null", "is not null", "is true", "is false"})
_COMPARING: Final = COMPARISONS | {"is distinct from", "in"}
_CHOOSING: Final = frozenset({"case", "coalesce", "greatest", "least", "nullif"})


def make_total(node: Expr, known: Callable[[Expr], Safe | None], vast: bool, clamps: bool = True) -> Safe:
    """`known` gives the value of a node that the caller has rewritten, and must do so for columns,
    aggregates, windows and subqueries. `vast` says that the store's numerics have no limit.

    Within a condition, or without `clamps`, no column is held to its `between`.
    """
    value = _Rewriting(known, vast, clamps).value(node)
    check_size(value.expr)
    return value


def check_size(node: Node, limit: int = MAX_NODES) -> None:
    if size_of(node) > limit:
        raise Refusal(TOO_BIG, "the statement is too complex for statistics", "Nest less deeply.")


def comparable(values: Sequence[Safe], vast: bool) -> tuple[Expr, ...]:
    """The operands of a comparison, in types that compare without error. They are not clamped."""
    exprs = tuple(value.expr for value in values)
    names = {expr.type.name for expr in exprs}
    if names <= MOMENTS and len(names) > 1:
        days = tuple(map(_as_day, exprs))
        return days if {day.type.name for day in days} == {"date"} else tuple(map(on_calendar, exprs))
    if "bpchar" in names and len(names) > 1:
        return tuple(map(unpadded, exprs))
    if not names <= NUMBERS or names <= INTEGERS:
        return exprs
    if names == {"numeric"}:
        # Engines with 38 digits bring both sides to one scale first.
        scales = [expr.type.scale for expr in exprs if expr.type.scale is not None]
        if vast or (
            len(scales) == len(exprs) and max(v.size for v in values) < 10.0 ** (37 - min(max(scales), 99))
        ):
            return exprs
    return tuple(maths.as_double(maths.settled(value)) for value in values)


def _as_day(value: Expr) -> Expr:
    """A timestamp at midnight as a date, which a date column meets with no conversion."""
    day, _, time = (text_of(value) or "").partition(" ")
    return Constant(SqlType("date"), day) if time == "00:00:00" else value


def alike(values: Sequence[Safe]) -> list[Safe]:
    """Alternatives for one value, in one type."""
    types = {value.expr.type for value in values}
    if not all(type.name in NUMBERS for type in types):
        return [replace(value, expr=unpadded(value.expr)) for value in values]
    if all(value.is_integer and not value.between for value in values):
        return [maths.as_integer(value, max(types, key=lambda type: type.name)) for value in values]
    return [maths.tame(value) for value in values]


class _Rewriting:
    def __init__(self, known: Callable[[Expr], Safe | None], vast: bool, clamps: bool) -> None:
        self._known, self._vast, self._clamps = known, vast, clamps

    def value(self, node: Expr) -> Safe:
        if self._clamps and node.type == BOOL:
            return _Rewriting(self._known, self._vast, clamps=False).value(node)
        if found := self._known(node):
            return found if self._clamps or not found.between else replace(found, between=None)
        match node:
            case _ if node.type.name == "record":
                raise unsupported("a row of several values", "Join them into one text: a || '/' || b.")
            case _ if node.type.element:
                raise unsupported(f"a value of type {node.type.display}")
            case Constant():
                return maths.constant(node) if node.type.name in NUMBERS else Safe(node)
            case Parameter():
                return unknown(node, self._vast)
            case Cast():
                return cast(self.value(node.operand), node.operand.type, node.type)
            case Call(name="= any" | "<> all", args=(value, Parameter() as choices)) if (
                value.type.name != "numeric"
            ):
                return Safe(replace(node, args=(self._cast_back(value), choices)))
            case Call():
                return self._call(node, [self.value(arg) for arg in node.args])
        raise unsupported("this kind of expression")

    def _cast_back(self, node: Expr) -> Expr:
        value = self.value(node)
        return maths.as_integer(value, node.type).expr if node.type.name in INTEGERS else value.expr

    def _call(self, node: Call, args: list[Safe]) -> Safe:
        name, kinds = node.name, {arg.type.name for arg in node.args}
        if name in _LOGIC:
            return Safe(replace(node, args=tuple(arg.expr for arg in args)))
        if name in _COMPARING:
            operands = comparable(args, self._vast)
            if name == "in" and len({operand.type.name for operand in operands} & INTEGERS) > 1:
                operands = tuple(maths.as_integer(replace(arg, between=None)).expr for arg in args)
            return Safe(replace(node, args=operands))
        if name in _CHOOSING:
            return self._choice(node, args)
        result = on_numbers(node, args) if kinds <= NUMBERS else None
        if result := result or on_times(node, args) or on_text(node, args):
            return result
        is_regular = name in ("~", "~*", "!~", "!~*") or name.startswith(("regexp_", "similar_"))
        raise unsupported(signature(node), "Use LIKE, left, right or split_part." if is_regular else None)

    def _choice(self, node: Call, args: list[Safe]) -> Safe:
        positions = [*range(1, len(args), 2), len(args) - 1] if node.name == "case" else range(len(args))
        if node.name == "nullif":
            same = holds("=", *comparable(args, self._vast))
            kept = alike(args[:1])[0]
            return replace(kept, expr=cases((same, Constant(kept.expr.type, None)), otherwise=kept.expr))
        choices = alike([args[position] for position in positions])
        for position, choice in zip(positions, choices, strict=True):
            args[position] = choice
        type = choices[0].expr.type if node.type.name in (*NUMBERS, "bpchar") else node.type
        chosen = maths.either(Call(type, node.name, tuple(arg.expr for arg in args)), choices)
        if node.name in ("least", "greatest") and node.type.name in NUMBERS:
            # These skip NULLs, so only a constant is sure to bound them.
            limits = [one.low for one in choices if text_of(one.expr) is not None]
            high, low = min([chosen.high, *limits]), max([chosen.low, *limits])
            return replace(chosen, high=high) if node.name == "least" else replace(chosen, low=low)
        return chosen
