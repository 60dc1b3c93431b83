"""Aggregates and windows within one person, or on public rows, that neither fail nor follow row order.

The order in which an engine meets a person's rows may depend on other people. A floating-point sum
depends on that order, and so does the choice among values that are equal but can be told apart. So
sums are taken in fixed point, as exact integers, and such values are not allowed where one is chosen.
"""

import math
from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from louver.sql.dialects.writer import signature
from louver.sql.tree import Aggregate, Call, Cast, Column, Constant, Expr, Window
from louver.sql.walk import text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, either, unknown
from louver.statistics.expressions.numbers import root
from louver.statistics.expressions.totality import alike
from louver.statistics.terms import EXACT, add_up, compute, holds, only, real, refuse, unsupported
from louver_connectors.store import DialectName
from louver_connectors.types import BOOL, FLOAT8, INT4, INT8, INTEGERS, NUMBERS, NUMERIC, SqlType

SPREADS: Final = frozenset({"variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"})

_RANKS: Final = frozenset({"row_number", "rank", "dense_rank", "percent_rank", "cume_dist"})
_PICKS: Final = frozenset({"lag", "lead", "first_value", "last_value"})
# Fixed point has this many bits before the point, and as many after it unless decimals are known.
_BITS: Final = 62
# Up to this many decimals come out of the bits before the point, as one integer is faster than two.
_FEW_DECIMALS: Final = 4
_MOST_ROWS: Final = 1e15


def needs_total_order(call: Window) -> bool:
    """Whether the result could depend on how ties are ordered."""
    return call.name in (*_PICKS, "row_number", "ntile") or bool(call.frame and call.frame.unit == "rows")


def interchangeable(value: Expr) -> Expr:
    """`value`, if no allowed function can tell apart two of its type that are equal."""
    type = value.type
    if type.name in ("timetz", "money") or (type.category not in "NSBDE" and type.name != "uuid"):
        what = f"grouping, ordering or choosing by a value of type {type.display}"
        raise unsupported(what, "Turn it into a number, text or date first, as with extract(epoch from ...).")
    return value


def summable(value: Safe) -> Safe:
    """NULL where `value` is too large to be summed in fixed point."""
    decimals = value.scale if value.scale and value.scale <= _FEW_DECIMALS else 0
    limit = 2.0**_BITS / 10**decimals * (1 - 1e-9)
    if (value := maths.tame(value, limit)).size <= limit:
        return value
    guarded = only(holds("<=", compute("abs", value.expr), limit), value.expr)
    return replace(
        value, expr=guarded, low=min(max(value.low, -limit), limit), high=max(min(value.high, limit), -limit)
    )


def as_numeric(node: Expr, value: Callable[[Expr], Safe], dialect: DialectName) -> Expr | None:
    """`node` in PostgreSQL's `numeric`, whose sums are exact and faster there than fixed point; or None."""
    digits: list[int] = []

    def native(part: Expr) -> Expr | None:
        match part:
            case _ if part.type.name not in (*INTEGERS, "numeric"):
                return None
            case Column() if (given := value(part)).expr == part and not given.between:
                if given.is_integer:
                    digits.append(19)
                    return Cast(NUMERIC, part)
                # With any other scale, a type's size says nothing of how large or small its values are.
                if part.type.size and 0 <= (part.type.scale or 0) <= part.type.size:
                    digits.append(part.type.size)
                    return Call(NUMERIC, "nullif", (part, Constant(NUMERIC, "NaN")))
                digits.append(38)
                modest = holds("<", Call(NUMERIC, "abs", (part,)), Constant(NUMERIC, str(2**_BITS)))
                return only(modest, Call(NUMERIC, "round", (part, Constant(INT4, "19"))))
            case Constant() if value(part).size < maths.LARGEST:
                digits.append(len(part.text or ""))
                return Constant(NUMERIC, part.text)
            case Cast() if part.type.name == "numeric" and part.type.size is None:
                return native(part.operand)
            case Call(name="+" | "-" | "*" | "coalesce" | "case"):
                args = [value(arg).expr if arg.type == BOOL else native(arg) for arg in part.args]
                return Call(NUMERIC, part.name, tuple(filter(None, args))) if all(args) else None
        return None

    numeric = native(node) if dialect == "postgres" else None
    # Its square, times any factor of the totals, must still fit double precision.
    return numeric if sum(digits) <= 100 else None


def exact_sum(
    value: Safe, like: Aggregate | Window, dialect: DialectName, numeric: Expr | None = None
) -> Safe:
    """The sum of a `summable` value or a product of two, over the rows that `like` takes.

    `numeric` is the same value `as_numeric`.
    """
    if numeric:
        return Safe(Cast(FLOAT8, replace(like, type=NUMERIC, name="sum", args=(numeric,))), scale=value.scale)
    size = value.size * _MOST_ROWS
    low = 0 if value.low >= 0 else -size
    match value.expr:
        case Cast(operand=narrow) if dialect == "duckdb" and _is_narrow(narrow.type):
            # DuckDB adds these in 128 bits.
            native = replace(
                like, type=SqlType("numeric", scale=narrow.type.scale), name="sum", args=(narrow,)
            )
            return Safe(Cast(FLOAT8, native), low, size, value.grain, value.scale)
    decimal = value.scale is not None and value.scale <= 18
    steps = 10.0 ** (value.scale or 0) if decimal else 2.0**_BITS
    fixed = value.expr if steps == 1 else compute("*", value.expr, steps)
    if steps != 1:
        fixed = compute("floor", compute("+", fixed, 0.5)) if decimal else compute("trunc", fixed)
    # SQLite fails where a sum of integers passes 64 bits, but adds small whole floats exactly.
    bits = _BITS // 2 if dialect == "sqlite" else _BITS
    count = max(math.ceil(math.log2(value.size * steps + 1) / bits), 1)
    if count > 1 and isinstance(like, Aggregate) and like.distinct:
        raise unsupported(f"{like.name}(DISTINCT ...) of this value", "Use SELECT DISTINCT in a subquery.")
    uppers = [fixed, *(compute("trunc", compute("/", fixed, 2.0 ** (bits * n))) for n in range(1, count))]
    parts = []
    for n, upper in enumerate(uppers):
        limb = compute("-", upper, compute("*", uppers[n + 1], 2.0**bits)) if n + 1 < count else upper
        total: Expr = replace(like, type=FLOAT8, name="sum", args=(limb,))
        if dialect != "sqlite":
            total = Cast(FLOAT8, replace(like, type=EXACT, name="sum", args=(Cast(INT8, limb),)))
        parts.append(compute("*", total, 2.0 ** (bits * n)) if n else total)
    total = add_up(parts) if steps == 1 else compute("/", add_up(parts), steps)
    return Safe(total, low, size, 2.0**-53 / steps, value.scale if decimal else None)


def _is_narrow(type: SqlType) -> bool:
    return type.name == "numeric" and 0 <= (type.scale or 0) <= (type.size or 99) <= 18


def _is_count(value: Expr | None, least: int = 0) -> bool:
    return value is None or ((text := text_of(value) or "").isdigit() and least <= int(text) < 2**30)


def fraction_of(percentile: Aggregate) -> float:
    if not 0 <= (fraction := float(text_of(percentile.args[0]) or "nan")) <= 1:
        raise refuse("a percentile must be a constant between 0 and 1", "For the median, use 0.5.")
    return fraction


def _percentile(node: Aggregate, value: Callable[[Expr], Safe]) -> Safe:
    key = node.order[0]
    if not node.name.startswith("percentile_") or key.value.type.name not in NUMBERS:
        raise unsupported(f"this {node.name} within one person", "Use a percentile of numbers, min or max.")
    operand = maths.tame(value(key.value))
    call = replace(
        node,
        type=FLOAT8,
        args=(real(fraction_of(node)),),
        order=(replace(key, value=operand.expr),),
        filter=node.filter and value(node.filter).expr,
    )
    if node.name == "percentile_disc":
        return replace(operand, expr=call)
    return Safe(call, operand.low, operand.high, drifted=True, declared=operand.declared)


def fold_rows(node: Aggregate | Window, value: Callable[[Expr], Safe], dialect: DialectName) -> Safe:
    """An aggregate or a window over one person's rows. `value` rewrites each expression inside it."""
    name, args = node.name, [value(arg) for arg in node.args]
    if isinstance(node, Aggregate):
        if node.within_group:
            return _percentile(node, value)
        node = replace(node, order=())
    elif frame := node.frame:
        offsets = (frame.start.offset, frame.end.offset)
        if not all(map(_is_count, offsets)) or (frame.unit == "range" and any(offsets)):
            raise unsupported("this window frame", "Use ROWS with constant offsets.")
    node = replace(node, filter=node.filter and value(node.filter).expr)
    if name in ("count", "bool_and", "bool_or", "every", *_RANKS) or (
        name == "ntile" and _is_count(node.args[0], 1)
    ):
        return unknown(replace(node, args=tuple(arg.expr for arg in args)))
    if name in ("min", "max"):
        return replace(
            args[0], expr=replace(node, type=args[0].expr.type, args=(interchangeable(args[0].expr),))
        )
    if name in _PICKS and all(map(_is_count, node.args[1:2])):
        picked, *default = choices = alike(args[::2])
        operands = (picked.expr, *node.args[1:2], *(other.expr for other in default))
        return either(replace(node, type=picked.expr.type, args=operands), choices)
    if name not in ("sum", "avg", *SPREADS) or node.args[0].type.name not in NUMBERS:
        hint = "Use count, sum, avg, min, max, stddev, bool_or or a ranking."
        raise unsupported(f"{signature(node)} within one person", hint)
    operand = summable(args[0])
    numeric = as_numeric(node.args[0], value, dialect)
    total = exact_sum(operand, node, dialect, numeric)
    if name == "sum":
        return total
    count = unknown(replace(node, type=INT8, name="count", args=(numeric or operand.expr,)))
    mean = maths.divide(total, count)
    if name == "avg":
        return replace(mean, low=operand.low, high=operand.high, declared=operand.declared)
    squares = exact_sum(maths.multiply(operand, operand), node, dialect)
    rows = count if name.endswith("_pop") else maths.subtract(count, maths.number(1))
    variance = maths.absolute(maths.divide(maths.subtract(squares, maths.multiply(total, mean)), rows))
    return root(variance) if name.startswith("stddev") else variance
