"""Carries margins through what a query does with its noisy tables, as extra columns.

Errors are carried to the first order. Those from different noises add in squares, and those that may
share a noise add in full. A result that is not a number, or is a rank or a count of groups, has none.
Division, roots, logarithms and casts give NULL where noise has taken their operand out of range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.names import MARGIN
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Derived,
    Expr,
    Join,
    Node,
    Query,
    Relation,
    Select,
    SetOperation,
    Subquery,
    Window,
)
from louver.sql.walk import N, map_children, rewrite, substitute
from louver.statistics.aggregates import scaled
from louver.statistics.expanding import MONTH, SECOND, distinct_apart
from louver.statistics.expressions.arithmetic import INTEGER_LIMITS
from louver.statistics.expressions.times import UNITS
from louver.statistics.expressions.totality import check_size
from louver.statistics.terms import NO_NUMBER, add_up, cases, compute, holds, only, subquery
from louver_connectors.types import FLOAT8, INT8, INTEGERS, NUMBERS, SqlType

_KEEPING: Final = frozenset({"abs", "@", "round", "trunc", "floor", "ceil", "ceiling", "nullif"})
_PICKING: Final = frozenset({"lag", "lead", "first_value", "last_value", "nth_value"})
# The size of each derivative, from the result and the arguments.
_SLOPES: Final[dict[str, Callable[..., Sequence[Expr | float]]]] = {
    **dict.fromkeys(("+", "-"), lambda _, *args: [1] * len(args)),
    "*": lambda _, a, b: (b, a),
    **dict.fromkeys(("/", "div"), lambda _, a, b: (_over(1, b), _over(_over(a, b), b))),
    **dict.fromkeys(("sqrt", "|/"), lambda root, _: (_over(0.5, root),)),
    "ln": lambda _, a: (_over(1, a),),
    **dict.fromkeys(
        ("log", "log10"), lambda _, *args: [_over(1 / math.log(10 if len(args) == 1 else 2), a) for a in args]
    ),
    "exp": lambda result, _: (result,),
    **dict.fromkeys(
        ("power", "pow", "^"),
        lambda result, a, b: (
            _over(compute("*", result, b), a),
            compute("*", result, compute("ln", compute("nullif", compute("abs", a), 0))),
        ),
    ),
}
_DOMAINS: Final = {"sqrt": ">=", "|/": ">=", "ln": ">", "log": ">", "log10": ">"}


# A query with margins added, and the noises in each of its outputs that has one.
_Carried = tuple[Query, dict[int, frozenset[object]]]


class Margin(NamedTuple):
    """`noises` names those that it comes from."""

    expr: Expr
    noises: frozenset[object]


def _over(above: Expr | float, below: Expr) -> Expr:
    return compute("/", above, compute("nullif", below, 0))


def _double(value: Expr) -> Expr:
    return value if value.type == FLOAT8 else Cast(FLOAT8, value)


def _limit(type: SqlType) -> Decimal:
    """The least size that a number of this type may not reach, once rounded."""
    if type.name in INTEGERS:
        return Decimal(INTEGER_LIMITS[type.name]) - Decimal("0.5")
    if type.name == "numeric" and type.size:
        return Decimal(10**type.size - Decimal("0.5")).scaleb(-(type.scale or 0))
    return Decimal("Infinity")


def _forgiving(node: Node) -> Node:
    if isinstance(node, Cast) and node.operand.type.name in NUMBERS:
        limit = _limit(node.type)
        if limit < _limit(node.operand.type):
            return only(holds("<", compute("abs", _double(node.operand)), float(limit)), node)
    if isinstance(node, Call) and node.args and node.args[-1].type.name in NUMBERS:
        *first, last = node.args
        zero = Constant(last.type, "0")
        if node.name in ("/", "%", "div", "mod") and not (isinstance(last, Call) and last.name == "nullif"):
            return replace(node, args=(*first, Call(last.type, "nullif", (last, zero))))
        if node.name in _DOMAINS:
            return replace(node, args=(*first, only(holds(_DOMAINS[node.name], last, zero), last)))
    return node


class Margins:
    """`columns` has the margin of each noisy column, and `ratios` that of a pair's quotient."""

    def __init__(self) -> None:
        self.columns: dict[tuple[int, int], Margin] = {}
        self.ratios: dict[tuple[Expr, Expr], Margin] = {}
        self._done: dict[int, tuple[Query, _Carried]] = {}

    def carry(self, query: Query) -> tuple[Query, list[int]]:
        """`query` with a margin after its outputs for each of those at the positions given."""
        check_size(query := rewrite(query, _forgiving))
        carried, margins = self._query(query)
        check_size(carried)
        return carried, list(margins)

    def _query(self, node: Query) -> _Carried:
        if id(node) not in self._done:
            self._done[id(node)] = node, self._carry(node)
        return self._done[id(node)][1]

    def _carry(self, node: Query) -> _Carried:
        if isinstance(node, SetOperation):
            return self._set_operation(node)
        if not isinstance(node, Select):
            return map_children(node, lambda child: self._plain(child, None)), {}
        source = node.source and self._relation(node.source)
        found = {i: margin for i, output in enumerate(node.outputs) if (margin := self._margin(output, node))}
        select = map_children(replace(node, source=None), lambda child: self._plain(child, node))
        select = replace(select, source=source, outputs=(*select.outputs, *(m.expr for m in found.values())))
        if node.distinct and found:
            outer = distinct_apart(node, select)
            values, margins = outer.outputs[: len(node.outputs)], outer.outputs[len(node.outputs) :]
            widest = (Aggregate(FLOAT8, "max", (margin,)) for margin in margins)
            select = replace(outer, outputs=(*values, *widest), group=values, distinct=False)
        return select, {position: margin.noises for position, margin in found.items()}

    def _set_operation(self, node: SetOperation) -> _Carried:
        sides = [self._query(side) for side in (node.left, node.right)]
        width = len(node.columns)
        noises = {
            i: frozenset().union(*(own.get(i, ()) for _, own in sides))
            for i in range(width)
            if any(i in own for _, own in sides)
        }
        if noises and node.operator != "union":
            raise Refusal(
                UNSUPPORTED,
                f"{node.operator.upper()} cannot match noisy numbers",
                "Apply it to the keys alone.",
            )
        if noises and not node.all:
            united, columns = subquery(replace(node, all=True))
            return self._query(Select(tuple(columns), united, distinct=True))
        padded: list[Query] = []
        for query, own in sides:
            relation, columns = subquery(query)
            margins = dict(zip(own, columns[width:], strict=True))
            padded.append(Select((*columns[:width], *(margins.get(i, NO_NUMBER) for i in noises)), relation))
        return SetOperation(node.operator, node.all, padded[0], padded[1], padded[0].types), noises

    def _relation(self, node: Relation) -> Relation:
        if isinstance(node, Join):
            left, right = self._relation(node.left), self._relation(node.right)
            return Join(node.kind, left, right, node.on and self._plain(node.on, None))
        if not isinstance(node, Derived):
            return node
        query, noises = self._query(node.query)
        for extra, (position, own) in enumerate(noises.items(), len(node.query.types)):
            self.columns[node.id, position] = Margin(Column(FLOAT8, node.id, extra), own)
        return replace(node, query=query)

    def _outputs(self, query: Query, wanted: Sequence[int]) -> Query:
        carried, _ = self._query(query)
        if len(wanted) == len(carried.types):
            return carried
        relation, columns = subquery(carried)
        return Select(tuple(columns[position] for position in wanted), relation)

    def _plain(self, node: N, select: Select | None) -> N:
        """With each call for a margin answered."""

        def answered(part: Node) -> Node | None:
            if isinstance(part, Query):
                return self._outputs(part, range(len(part.types)))
            if isinstance(part, Call) and part.name == MARGIN:
                margin = self._margin(part.args[0], select)
                return margin.expr if margin else NO_NUMBER
            return None

        return substitute(node, answered)

    def _margin(self, node: Expr, select: Select | None) -> Margin | None:
        """`select` is given where `node` comes after its grouping."""
        if select and node in (select.group or ()):
            found = self._margin(node, None)
            return found and found._replace(expr=Aggregate(FLOAT8, "max", (found.expr,)))
        if isinstance(node, Column):
            return self.columns.get((node.relation, node.index))
        match node:
            case Call(name="justify_hours", args=(Call(name="*", args=(seconds, unit)),)) if unit == SECOND:
                return self._margin(seconds, select)
            case Call(name="justify_hours", args=(Call(name="*", args=(months, unit)),)) if unit == MONTH:
                margin = self._margin(months, select)
                return margin and margin._replace(expr=compute("*", margin.expr, UNITS["1 mon"]))
            case Call(name="extract" | "date_part", args=(Constant(text="epoch"), value)) if (
                value.type.name == "interval"
            ):
                return self._margin(value, select)
            case _ if node.type.name not in NUMBERS:
                return None
            case Cast() if node.operand.type.name in NUMBERS:
                return self._margin(node.operand, select)
            case Call() if node.name != MARGIN:
                return self._of_call(node, select)
            case Aggregate() | Window() if select and node.args:
                return self._of_rows(node, select)
            case Subquery(kind="scalar") if noises := self._query(node.query)[1]:
                query = self._outputs(node.query, [len(node.query.types)])
                return Margin(Subquery(FLOAT8, "scalar", query), noises[0])
        return None

    def _of_call(self, node: Call, select: Select | None) -> Margin | None:
        margins = [self._margin(arg, select) for arg in node.args]
        if not any(margins):
            return None
        noises = [margin.noises for margin in margins if margin]
        whole, args = frozenset().union(*noises), [self._plain(arg, select) for arg in node.args]
        own = [margin.expr if margin else NO_NUMBER for margin in margins]
        if node.name == "/" and not (select and select.group is not None):
            (a, above), (b, below) = map(scaled, node.args)
            if b and (ratio := self.ratios.get((above, below))):
                return Margin(compute("*", ratio.expr, abs(a / b)), whole)
        if node.name in _KEEPING:
            return Margin(own[0], whole)
        if node.name == "case":
            return Margin(cases(*zip(args[:-1:2], own[1::2], strict=True), otherwise=own[-1]), whole)
        if node.name == "coalesce":
            return Margin(
                cases(*((holds("is not null", arg), m) for arg, m in zip(args, own, strict=True))), whole
            )
        if node.name not in _SLOPES or not all(arg.type.name in NUMBERS for arg in node.args):
            # What is left moves no faster than its arguments, or has no meaningful margin.
            return (
                Margin(compute("greatest", *own), whole)
                if node.name in ("greatest", "least", "%", "mod", "sin", "cos", "atan", "tanh")
                else None
            )
        slopes = _SLOPES[node.name](_double(replace(node, args=tuple(args))), *map(_double, args))
        terms = [
            compute(
                "coalesce", margin.expr if slope == 1 else compute("abs", compute("*", slope, margin.expr)), 0
            )
            for slope, margin in zip(slopes, margins, strict=True)
            if margin
        ]
        if len(terms) == 1 or sum(map(len, noises)) > len(whole):
            return Margin(add_up(terms), whole)
        return Margin(compute("sqrt", add_up(compute("power", term, 2) for term in terms)), whole)

    def _of_rows(self, node: Aggregate | Window, select: Select) -> Margin | None:
        within = select if isinstance(node, Window) else None
        value = node.order[0].value if isinstance(node, Aggregate) and node.within_group else node.args[0]
        if node.name in ("count", "ntile") or (margin := self._margin(value, within)) is None:
            return None
        plain = self._plain(node, within)
        if isinstance(plain, Aggregate):
            plain = replace(plain, distinct=False, order=(), within_group=False)

        def over(name: str, *args: Expr) -> Expr:
            return replace(plain, type=FLOAT8, name=name, args=args)

        total = over("max", margin.expr)
        if node.name in _PICKING:
            total = over(node.name, margin.expr, *plain.args[1:2])
        elif node.name in ("sum", "avg"):
            # A join can repeat a row, and its noise with it.
            independent = not isinstance(select.source, Join)
            total = (
                compute("sqrt", over("sum", compute("power", margin.expr, 2)))
                if independent
                else over("sum", margin.expr)
            )
            if node.name == "avg":
                total = _over(total, Cast(FLOAT8, replace(plain, type=INT8, name="count")))
        elif node.name.startswith("var"):
            spread = compute("sqrt", _double(plain))
            total = compute("*", total, compute("+", total, compute("*", spread, 2)))
        elif not node.name.startswith(("min", "max", "stddev", "percentile", "mode")):
            return None
        return Margin(total, margin.noises)
