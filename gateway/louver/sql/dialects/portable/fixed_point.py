"""PostgreSQL's `numeric` on engines whose decimals have a fixed scale and a limited number of digits.

Sums and products are exact, and written only where their digits fit. PostgreSQL gives each value a scale
of its own, so an output whose scale varies is sent with that scale, and a division as its two operands
(see `louver_connectors.rows`). Inside the store a quotient may only be compared, sorted or rounded.
"""

from decimal import Decimal
from typing import ClassVar, NamedTuple

from msgspec.structs import replace

from louver.sql.dialects.portable.constants import number_of
from louver.sql.dialects.portable.forms import bits, family
from louver.sql.dialects.portable.tabled import TabledWriter
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.literals import canonical
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Parameter,
    Query,
    Select,
    SetOperation,
    Subquery,
    Values,
    Window,
    With,
)
from louver.sql.walk import text_of, walk
from louver_connectors.decimals import scale_of
from louver_connectors.types import BOOL, INT4, TEXT, SqlType

MAX_SCALE = 30
QUOTIENT_SCALE = 18
_QUOTIENT_DIGITS = 16
# Columns are declared far wider than their values. Arithmetic is written if it fits where they have this
# many digits before the point; beyond that the engine fails, and never rounds.
_LIKELY_DIGITS = 10
_DIVISIONS = ("/", "average")
_KEEP_SCALES = ("case", "coalesce", "nullif", "+", "-", "*", "%", "abs")
_ROUNDINGS = ("round", "trunc", "floor", "ceil")


class Width(NamedTuple):
    """The most digits before the point, as declared and as is likely, and after it."""

    whole: int
    likely: int
    scale: int


def _widest(widths: list[Width]) -> Width:
    return Width(*map(max, zip(*widths, strict=True)))


def _uncast(value: Expr) -> Expr:
    """Without the casts that only forget a scale."""
    while isinstance(value, Cast) and value.type.size is None:
        if (value.operand.type.name, value.type.name) != ("numeric", "numeric"):
            break
        value = value.operand
    return value


def _shown_scale(value: Expr, keys: tuple[Expr, ...]) -> Expr:
    """The number of decimals that PostgreSQL would show for `value`, where it is not NULL."""
    value = _uncast(value)
    if isinstance(value, Cast) and value.type.scale is None and family(value.operand.type) == "int":
        return Constant(INT4, "0")
    if value.type.scale is not None or isinstance(value, Constant):
        number = Decimal(canonical(text_of(value) or "0", value.type))
        return Constant(INT4, str(value.type.scale or (scale_of(number) if number.is_finite() else 0)))
    if isinstance(value, Aggregate) and value.name == "sum" and not value.distinct:
        present = Call(BOOL, "is not null", value.args)
        scale = Call(INT4, "case", (present, _shown_scale(value.args[0], ()), Constant(INT4, None)))
        return Aggregate(INT4, "max", (scale,))
    if isinstance(value, Call) and value.name in _KEEP_SCALES and value not in keys:
        name, args = value.name, value.args
        if name == "case":
            arms = [
                a if i % 2 == 0 and i < len(args) - 1 else _shown_scale(a, keys) for i, a in enumerate(args)
            ]
            return Call(INT4, "case", tuple(arms))
        scales = tuple(_shown_scale(arg, keys) for arg in args)
        if name == "coalesce":
            arms = [
                x for a, s in zip(args, scales, strict=True) for x in (Call(BOOL, "is not null", (a,)), s)
            ]
            return Call(INT4, "case", (*arms, scales[-1]))
        return scales[0] if name == "nullif" else Call(INT4, "+" if name == "*" else "greatest", scales)
    raise Untranslatable("a numeric whose scale varies")


def _sent(value: Expr, keys: tuple[Expr, ...]) -> Expr:
    """`value` as text that says all that the connector needs."""
    value = _uncast(value)
    if isinstance(value, Call) and value.name in _DIVISIONS and value not in keys:
        sides = tuple(Call(TEXT, "with scale", (arg, _shown_scale(arg, keys))) for arg in value.args)
        return Call(TEXT, f"unfinished {value.name}", (*value.args, *sides))
    return Call(TEXT, "with scale", (value, _shown_scale(value, keys)))


class FixedPointWriter(TabledWriter):
    digits: ClassVar[int]

    def finish(self, query: Query) -> Query:
        varying = [type.name == "numeric" and type.scale is None for type in query.types]
        if not any(varying):
            return query
        if isinstance(query, With):
            return replace(query, body=self.finish(query.body))
        if not isinstance(query, Select) or query.distinct:
            raise Untranslatable("a numeric whose scale varies")
        pairs = zip(query.outputs, varying, strict=True)
        return replace(query, outputs=tuple(_sent(v, query.group or ()) if odd else v for v, odd in pairs))

    def note(self, query: Query) -> None:
        nodes = list(walk(query))
        self._queries = {node.id: node.query for node in nodes if isinstance(node, Derived | Cte)}
        self._queries |= {node.id: self._queries[node.cte] for node in nodes if isinstance(node, CteRef)}
        self._widths: dict[tuple[int, int], Width] = {}

    # Widths

    def width(self, value: Expr) -> Width:
        type = value.type
        if family(type) == "int":
            digits = len(str(2 ** (bits(type) - 1)))
            return Width(digits, min(digits, _LIKELY_DIGITS) if isinstance(value, Aggregate) else digits, 0)
        if isinstance(value, Constant):
            number = Decimal(0 if self.beyond(value) else value.text or 0)
            return Width(whole := max(number.adjusted() + 1, 1), whole, scale_of(number))
        if type.size is not None:
            scale = type.scale or 0
            whole = type.size - min(scale, type.size)
            return Width(
                whole, whole if scale == 0 and whole <= 20 else min(whole, _LIKELY_DIGITS), max(scale, 0)
            )
        match value:
            case Cast() if family(value.operand.type) in ("int", "numeric"):
                return self.width(value.operand)
            case Column() if value.relation in self._queries:
                place = value.relation, value.index
                if place not in self._widths:
                    self._widths[place] = self._output_width(self._queries[value.relation], value.index)
                return self._widths[place]
            case Parameter():
                # Only a token's real value, which is of the type of the column that it meets.
                return Width(1, 1, 0)
            case Subquery():
                return self._output_width(value.query, 0)
            case Aggregate() | Window():
                # What is summed is evaluated on visible rows only, so here the likely width is enough.
                width = _widest(
                    [self.width(arg) for arg in value.args if arg.type.name != "int4"] or [Width(10, 10, 0)]
                )
                return width._replace(whole=width.likely)
            case Call():
                return self._call_width(value)
        raise Untranslatable("a numeric of unknown size")

    def _output_width(self, query: Query, position: int) -> Width:
        match query:
            case Select():
                return self.width(query.outputs[position])
            case SetOperation():
                return _widest([self._output_width(side, position) for side in (query.left, query.right)])
            case Values():
                return _widest([self.width(row[position]) for row in query.rows])
        assert isinstance(query, With)
        return self._output_width(query.body, position)

    def _call_width(self, node: Call) -> Width:
        if node.name in _ROUNDINGS:
            width = self.width(node.args[0])
            return Width(width.whole + 1, width.likely + 1, node.type.scale or 0)
        widths = [self.width(arg) for arg in node.args if arg.type.name == "numeric"]
        if not widths:
            raise Untranslatable(signature(node))
        width = _widest(widths)
        if node.name == "*":
            width = Width(*map(sum, zip(*widths, strict=True)))
        elif node.name in ("+", "-"):
            width = width._replace(whole=width.whole + 1, likely=width.likely + 1)
        elif node.name in _DIVISIONS:
            whole = min(widths[0].likely + widths[1].scale, _QUOTIENT_DIGITS)
            return Width(whole, whole, QUOTIENT_SCALE)
        else:
            return width
        # What fits as declared cannot fail, so it may meet hidden rows, and all done to it must fit too.
        return width if width.whole + width.scale <= self.digits else width._replace(whole=width.likely)

    def must_fit(self, *values: Expr) -> None:
        """Values that meet are given one type, which must hold each of them."""
        numbers = [self.width(value) for value in values if value.type.name == "numeric"]
        if numbers and (
            (width := _widest(numbers)).scale > MAX_SCALE or width.whole + width.scale > self.digits
        ):
            raise Untranslatable(f"a numeric of more than {self.digits} digits")

    def decimal(self, sql: str, scale: int) -> str:
        """Rounds half away from zero."""
        return f"CAST({sql} AS DECIMAL({self.digits}, {scale}))"

    # Expressions

    def constant(self, node: Constant) -> str:
        if node.type.name != "numeric" or node.text is None or self.beyond(node):
            return super().constant(node)
        self.must_fit(node)
        width = self.width(node)
        return self.literals["numeric"].format(node.text, width.whole + width.scale, width.scale)

    def ordinal(self, value: Expr) -> str:
        """Also writes quotients. Times 2, 5 or their powers, one is still exact just where it was."""
        value = _uncast(value)
        if value.type.name == "numeric" and value.type.scale is None:
            if (
                isinstance(value, Subquery)
                and isinstance(query := value.query, Select)
                and not query.distinct
            ):
                inner = Call(value.type, "ordinal", query.outputs)
                return self.subquery(replace(value, query=replace(query, outputs=(inner,))))
            if isinstance(value, Call) and value.name in _DIVISIONS:
                self.must_fit(value)
                args = [self.expr(arg) for arg in value.args]
                sql = self.decimal(f"{self.decimal(args[0], QUOTIENT_SCALE)} / {args[1]}", QUOTIENT_SCALE)
                return self.guarded(f"{value.name}(numeric,numeric)", value, args, sql)
            if isinstance(value, Call) and value.name == "*" and any(map(_is_round, value.args)):
                self.must_fit(value)
                return "({} * {})".format(*map(self.ordinal, value.args))
        return self.expr(value)

    def compare(self, operator: str, left: Expr, right: Expr) -> str:
        self.must_fit(left, right)
        return super().compare(operator, left, right)

    def call(self, node: Call) -> str:
        name, args = node.name, node.args
        if name == "ordinal":
            return self.ordinal(args[0])
        if name.startswith("unfinished"):
            sql = self.form("unfinished", [self.expr(arg) for arg in args[2:]], TEXT) or ""
            return self.guarded(name, node, [self.expr(arg) for arg in args[:2]], sql)
        if node.type.name == "numeric" and name in _ROUNDINGS:
            places = number_of(args[1]) if len(args) > 1 else 0
            if places is None or not 0 <= places <= QUOTIENT_SCALE - 6:
                raise Untranslatable(signature(node))
            self.must_fit(node)
            return self.decimal(
                self.form(name, [self.ordinal(args[0]), str(places)], node.type) or "", places
            )
        if name != "with scale":
            self.must_fit(*args, *([node] if node.type.name == "numeric" and name != "case" else []))
        if name.startswith("strict") and node.type.name == "numeric":
            # These give one of their arguments, which must then be exact.
            self.exprs(args)
        return super().call(node)

    def cast(self, node: Cast) -> str:
        source, target = node.operand.type, node.type
        if target.name == "numeric" and family(source) in ("int", "numeric"):
            if target.size is None:
                sql = self.expr(node.operand)
                return (
                    sql
                    if source.name == "numeric"
                    else f"CAST({sql} AS DECIMAL({self.width(node).whole + 1}, 0))"
                )
            return self._constrained(node.operand, target)
        if source.name == "numeric" and family(target) == "int":
            return self.whole(self.decimal(self.ordinal(node.operand), 0), target)
        if source.name == "numeric" and family(target) == "text":
            if source.scale is None:
                raise Untranslatable("the text of a numeric whose scale varies")
            return (
                self.form("text(numeric)", [self.decimal(self.expr(node.operand), source.scale)], target)
                or ""
            )
        return super().cast(node)

    def _constrained(self, value: Expr, type: SqlType) -> str:
        size, scale, given = type.size or 0, type.scale or 0, self.width(value)
        if not 0 <= scale <= min(size, MAX_SCALE) or max(size, given.likely + scale) > self.digits:
            raise Untranslatable(f"numeric({size}, {scale})")
        if scale > QUOTIENT_SCALE - 6:
            self.expr(value)
        sql = self.decimal(self.ordinal(value), scale)
        if given.whole + (given.scale > scale) <= size - scale or size == self.digits:
            return sql
        largest = self.constant(Constant(type, f"{Decimal((0, (9,) * size, -scale)):f}"))
        return self.unless(f"abs({sql}) > {largest}", "22003", sql)

    def fold(self, node: Aggregate | Window, distinct: str, over: str) -> str:
        # An aggregate gives on what it is given, so that must be exact.
        self.exprs(node.args)
        if node.name == "sum" and node.args[0].type.name == "int8":
            return f"sum({distinct}CAST({self.expr(node.args[0])} AS DECIMAL(20, 0))){over}"
        return super().fold(node, distinct, over)

    def set_operation(self, node: SetOperation) -> str:
        for position, type in enumerate(node.columns):
            if type.name == "numeric":
                width = self._output_width(node, position)
                if width.whole + width.scale > self.digits:
                    raise Untranslatable(f"a numeric of more than {self.digits} digits")
        return super().set_operation(node)


def _is_round(value: Expr) -> bool:
    digits = (text_of(value) or "0").replace(".", "").lstrip("-")
    return digits.isdigit() and int(digits) > 0 and 10**8 % int(digits.rstrip("0")) == 0
