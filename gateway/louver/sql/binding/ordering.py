"""Binds the keys by which rows are sorted or partitioned, and the windows that are made of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, cast

from sqlglot import exp

from louver.errors import NO_FUNCTION, SYNTAX, UNSUPPORTED, Refusal
from louver.sql.binding import coercion
from louver.sql.binding.coercion import coerce, settle
from louver.sql.binding.scope import Scope, expect
from louver.sql.tree import Bound, Expr, Frame, SortKey
from louver.sql.walk import outer_columns
from louver_connectors.types import FLOAT8, FLOATS, INT8, INTEGERS, INTERVAL, NUMERIC

WINDOWING = "42P20"

Bind = Callable[[exp.Expr, Scope], Expr]

_UNORDERED = frozenset({"json", "xml", "jsonpath"})


def comparable(value: Expr, purpose: str) -> Expr:
    """`value`, if rows can be sorted or grouped by it."""
    if (value.type.element or value.type).name in _UNORDERED:
        raise Refusal(NO_FUNCTION, f"could not identify an {purpose} operator for type {value.type.display}")
    return settle(value)


def sort_key(node: exp.Expr, value: Expr) -> SortKey:
    expect(node, "this", "desc", "nulls_first")
    return SortKey(
        comparable(value, "ordering"), bool(node.args.get("desc")), bool(node.args.get("nulls_first"))
    )


def bind_window(
    node: exp.Expr, scope: Scope, bind: Bind
) -> tuple[tuple[Expr, ...], tuple[SortKey, ...], Frame | None]:
    parts: dict[str, Any] = {}
    for _ in range(len(scope.windows) + 1):
        expect(node, "this", "partition_by", "order", "spec", "alias", "over")
        parts = {key: value for key, value in node.args.items() if value} | parts
        if not (base := node.args.get("alias")):
            break
        if base.name not in scope.windows:
            raise Refusal("42704", f'window "{base.name}" does not exist')
        node = scope.windows[base.name]
        scope.statement.grow(1)
    else:
        raise Refusal("42704", "windows cannot be defined by one another in a circle")
    partition = tuple(comparable(bind(key, scope), "equality") for key in parts.get("partition_by", ()))
    order = tuple(
        sort_key(key, bind(key.this, scope))
        for key in (parts["order"].expressions if "order" in parts else ())
    )
    for value in (*partition, *(key.value for key in order)):
        scope.statement.repeat(value)
    return partition, order, _frame(parts["spec"], order, scope, bind) if "spec" in parts else None


def _frame(spec: exp.Expr, order: Sequence[SortKey], scope: Scope, bind: Bind) -> Frame:
    unit = cast(Literal["rows", "range", "groups"], spec.text("kind").lower() or spec.args["kind"].lower())

    def bound(value: exp.Expr | str | None, side: str | None) -> Bound:
        if value is None or value == "CURRENT ROW":
            return Bound("current row")
        if side is None:
            raise Refusal(SYNTAX, "a window frame's end needs PRECEDING or FOLLOWING")
        direction: Literal["preceding", "following"] = "preceding" if side == "preceding" else "following"
        if isinstance(value, str):
            return Bound(direction)
        offset = bind(value, scope.within("window frames"))
        if outer_columns(offset):
            raise Refusal("42P10", f"argument of {unit.upper()} must not contain variables")
        return Bound(
            direction, _range_offset(offset, order) if unit == "range" else coercion.cast(offset, INT8)
        )

    start, end = (bound(spec.args.get(end), spec.args.get(f"{end}_side")) for end in ("start", "end"))
    sides = ("preceding", "current row", "following")
    if (
        sides.index(start.side) > sides.index(end.side)
        or Bound("following") == start
        or Bound("preceding") == end
    ):
        raise Refusal(WINDOWING, "a window frame cannot start after its end")
    if unit == "groups" and not order:
        raise Refusal(WINDOWING, "GROUPS mode requires an ORDER BY clause")
    exclude = spec.text("exclude").lower()
    return Frame(unit, start, end, None if exclude in ("", "no others") else cast(Any, exclude))


def _range_offset(offset: Expr, order: Sequence[SortKey]) -> Expr:
    if len(order) != 1:
        raise Refusal(WINDOWING, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
    key = order[0].value.type
    type = INT8 if key.name in INTEGERS else FLOAT8 if key.name in FLOATS else NUMERIC
    type = INTERVAL if key.category in "DT" else type
    if key.category not in "NDT" or not coercion.converts(offset.type, type):
        raise Refusal(
            UNSUPPORTED, f"RANGE with an offset of {offset.type.display} is not supported for {key.display}"
        )
    return coerce(offset, type)
