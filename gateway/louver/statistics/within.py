"""Exact aggregates and windows that cannot fail, for use within one person or on public rows."""

from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from louver.sql.dialects.writer import signature
from louver.sql.tree import Aggregate, Expr, Window
from louver.statistics.arithmetic import LARGEST, Safe, either, unknown, within
from louver.statistics.totality import alike, text_of, unsupported
from louver_connectors.types import NUMBERS

_MOST_ROWS: Final = 1e15
_RANKS: Final = frozenset({"row_number", "rank", "dense_rank", "percent_rank", "cume_dist"})
_PICKS: Final = frozenset({"lag", "lead", "first_value", "last_value"})
_SPREADS: Final = frozenset({"stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop"})


def needs_total_order(call: Window) -> bool:
    """Whether the result could depend on how ties are ordered."""
    return call.name in (*_PICKS, "row_number", "ntile") or bool(call.frame and call.frame.unit == "rows")


def _is_count(value: Expr | None, least: int = 0) -> bool:
    return value is None or ((text := text_of(value) or "").isdigit() and least <= int(text) < 2**30)


def fold_rows(node: Aggregate | Window, value: Callable[[Expr], Safe], vast: bool) -> Safe:
    name, args = node.name, [value(arg) for arg in node.args]
    if isinstance(node, Aggregate):
        if node.within_group:
            raise unsupported(f"{name} within one person")
        node = replace(node, order=())
    elif frame := node.frame:
        offsets = (frame.start.offset, frame.end.offset)
        if not all(map(_is_count, offsets)) or (frame.unit == "range" and any(offsets)):
            raise unsupported("this window frame", "Use ROWS with constant offsets.")
    node = replace(node, filter=node.filter and value(node.filter).expr)

    def over(*operands: Expr) -> Expr:
        return replace(node, type=operands[0].type, args=operands)

    if name in ("count", "bool_and", "bool_or", "every", *_RANKS) or (
        name == "ntile" and _is_count(node.args[0], 1)
    ):
        return unknown(replace(node, args=tuple(arg.expr for arg in args)))
    if name in ("min", "max") and node.type.category in "NSDTE":
        return replace(args[0], expr=over(args[0].expr))
    if name in _PICKS and all(map(_is_count, node.args[1:2])):
        choices = alike(args[::2])
        picked = over(choices[0].expr, *node.args[1:2], *(choice.expr for choice in choices[1:]))
        return either(picked, choices)
    if name in ("sum", "avg", *_SPREADS) and node.args[0].type.name in NUMBERS:
        operand = within(args[0], -LARGEST, LARGEST)
        if name in _SPREADS:
            return unknown(over(operand.expr))
        if name == "avg":
            return replace(operand, expr=over(operand.expr), grain=0, scale=None, drifted=True)
        size = operand.size * _MOST_ROWS
        low = 0 if operand.low >= 0 else -size
        return Safe(over(operand.expr), low, size, operand.grain, operand.scale, operand.scale != 0)
    raise unsupported(
        f"{signature(node)} within one person", "Use count, sum, avg, min, max, stddev, bool_or or a ranking."
    )
