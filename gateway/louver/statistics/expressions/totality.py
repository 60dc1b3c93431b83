"""The allow-list of statistics: rewrites an expression so that no row can make it fail.

Where PostgreSQL would raise an error the rewritten expression gives NULL, and what cannot be
rewritten so is refused. Numbers may change type on the way; see `arithmetic`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Final
from zoneinfo import available_timezones

from msgspec.structs import replace

from louver.errors import TOO_BIG, UNSUPPORTED, Refusal
from louver.sql.binding.operators import COMPARISONS
from louver.sql.castable import CASTABLE, STRAY
from louver.sql.dialects.writer import signature
from louver.sql.tree import Call, Cast, Constant, Expr, Node, Parameter
from louver.sql.walk import size_of, text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, number, unknown
from louver.statistics.terms import cases, holds, only, whole
from louver_connectors.types import BOOL, FLOAT8, INT4, INTEGERS, NUMBERS, STRINGS, TEXT, SqlType

# Guards repeat their operands, so nesting multiplies the size of an expression.
MAX_NODES: Final = 20_000
MOMENTS: Final = frozenset({"date", "timestamp", "timestamptz"})
LONGEST_TEXT: Final = 4096

_LOGIC: Final = frozenset({"and", "or", "not", "is null", "is not null", "is true", "is false"})
_COMPARING: Final = COMPARISONS | {"is distinct from", "in"}
_CHOOSING: Final = frozenset({"case", "coalesce", "greatest", "least", "nullif"})
_ON_NUMBERS: Final[dict[str, Callable[..., Safe]]] = {
    "+": lambda one, other=None: maths.add(one, other) if other else one,
    "-": maths.subtract,
    "*": maths.multiply,
    "/": maths.divide,
    "div": lambda one, other: maths.stepped("trunc", maths.divide(one, other)),
    "ceiling": partial(maths.stepped, "ceil"),
    "ln": maths.logarithm,
    "exp": maths.exponential,
    "width_bucket": maths.bucket,
    **{name: partial(maths.stepped, name) for name in ("floor", "ceil", "trunc", "round", "sign")},
    **dict.fromkeys(("%", "mod"), maths.remainder),
    **dict.fromkeys(("abs", "@"), maths.absolute),
    **dict.fromkeys(("sqrt", "|/"), maths.root),
    **dict.fromkeys(("power", "pow", "^"), maths.power),
    **dict.fromkeys(("log", "log10"), lambda *args: maths.logarithm(args[-1], (number(10), *args)[-2])),
}
# Functions of text whose result is no longer than a few times their input, with the least value of
# each integer argument.
_ON_TEXT: Final[dict[str, tuple[int, ...]]] = {
    **dict.fromkeys(("lower", "upper", "initcap", "btrim", "ltrim", "rtrim", "reverse", "md5"), ()),
    **dict.fromkeys(("length", "char_length", "character_length", "strpos", "position", "starts_with"), ()),
    **dict.fromkeys(("substring", "substr"), (-(2**29), 0)),
    **dict.fromkeys(("left", "right"), (-(2**29),)),
    "split_part": (1,),
}
_LIKE: Final = frozenset({"~~", "!~~", "~~*", "!~~*"})
# Matching takes time that grows as a power of the number of these in a pattern.
_MOST_WILDCARDS: Final = 6
# Fields of a date, with the range of those that have one.
FIELDS: Final[dict[str, tuple[int, int] | None]] = {
    "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 31), "doy": (1, 366), "dow": (0, 6),
    "isodow": (1, 7), "hour": (0, 23), "minute": (0, 59),
    **dict.fromkeys(("year", "isoyear", "decade", "century", "second", "epoch")),
}  # fmt: skip
_CLOCK: Final = frozenset({"hour", "minute", "second"})
_NO_UNITS: Final = frozenset({"doy", "dow", "isodow", "isoyear", "epoch"})
_FIELDS_OF: Final = {
    "date": FIELDS.keys() - _CLOCK,
    "timestamp": FIELDS.keys(),
    "timestamptz": FIELDS.keys(),
    "time": _CLOCK | {"epoch"},
    "interval": _CLOCK | {"year", "month", "day", "epoch"},
}
_MODEST_INTERVAL: Final = re.compile(
    r"([+-]?[1-4]?\d?\d years? ?)?([+-]?\d+ mons? ?)?([+-]?\d{1,5} days? ?)?([+-]?\d{2,6}:[\d:.]+)?"
)
_STRIDE: Final = re.compile(r"[1-9]\d{0,4} days?|\d{2,4}:\d\d:\d\d")


def make_total(node: Expr, known: Callable[[Expr], Safe | None], vast: bool) -> Safe:
    """`known` gives the value of a node that the caller has rewritten, and must do so for columns,
    aggregates, windows and subqueries. `vast` says that the store's numerics have no limit."""
    value = _Rewriting(known, vast).value(node)
    check_size(value.expr)
    return value


def check_size(node: Node, limit: int = MAX_NODES) -> None:
    if size_of(node) > limit:
        raise Refusal(TOO_BIG, "the statement is too complex for statistics", "Nest less deeply.")


def unsupported(what: str, hint: str | None = None) -> Refusal:
    hint = hint or "Arithmetic, comparisons, CASE, LIKE and the common text and date functions are allowed."
    return Refusal(UNSUPPORTED, f"{what} cannot be used on people's rows in statistics", hint)


def on_calendar(value: Expr) -> Expr:
    """NULL for a moment so far off that a step from it could leave some store's calendar."""
    if value.type.name not in MOMENTS:
        return value
    if isinstance(value, Constant):
        return value if re.fullmatch(r"[1-8]\d{3}-[^B]*", value.text or "") else Constant(value.type, None)
    first, last = (Constant(value.type.bare, f"{year}-01-01") for year in (1000, 9000))
    return only(holds("and", holds(">=", value, first), holds("<", value, last)), value)


def unpadded(value: Expr) -> Expr:
    """A `character` as text, since two that differ in trailing spaces are equal and yet not alike."""
    if value.type.name != "bpchar":
        return value
    return (
        Constant(TEXT, value.text and value.text.rstrip(" "))
        if isinstance(value, Constant)
        else Cast(TEXT, value)
    )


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
    def __init__(self, known: Callable[[Expr], Safe | None], vast: bool) -> None:
        self._known, self._vast = known, vast

    def value(self, node: Expr) -> Safe:
        if found := self._known(node):
            return found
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
                return self._cast(self.value(node.operand), node.operand.type, node.type)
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
        result = None
        if name == "make_date":
            # Every month has these days.
            ranges = (1000, 8999), (1, 12), (1, 28)
            parts = (
                maths.as_integer(maths.within(n, *ends), INT4) for n, ends in zip(args, ranges, strict=True)
            )
            if 1 <= args[2].low <= args[2].high <= 28:
                result = Safe(replace(node, args=tuple(part.expr for part in parts)))
        elif kinds <= NUMBERS:
            result = self._on_numbers(node, args)
        elif kinds & {*MOMENTS, "interval", "time"} and name not in ("||", "concat"):
            result = self._on_times(node, args)
        if result := result or self._on_text(node, args):
            return result
        raise unsupported(signature(node))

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

    def _on_numbers(self, node: Call, args: list[Safe]) -> Safe | None:
        name = node.name
        if node.type.name in INTEGERS and name in ("/", "%", "mod"):
            return maths.divide_whole(args[0], args[1], "/" if name == "/" else "%")
        if node.type.name == "numeric" and name in ("round", "trunc"):
            decimals = text_of(args[1].expr) if len(args) > 1 else "0"
            return maths.rounded(args[0], int(decimals), name) if decimals else None
        return _ON_NUMBERS[name](*args) if name in _ON_NUMBERS else None

    def _on_times(self, node: Call, args: list[Safe]) -> Safe | None:
        name, first, last = node.name, text_of(node.args[0]), node.args[-1].type.name
        operands = [on_calendar(arg.expr) for arg in args]
        unit = (first or "").lower().removesuffix("s")
        if name in ("extract", "date_part") and unit in _FIELDS_OF.get(last, ()):
            field = replace(node, args=(Constant(TEXT, unit), operands[1]))
            exact = None if unit in ("second", "epoch") else 0
            ends = FIELDS[unit] if last in MOMENTS else None
            low, high = ends or (-1e18, 1e18)
            expr = field if field.type == FLOAT8 else Cast(FLOAT8, field)
            return Safe(expr, low, high, 1 if exact == 0 else 1e-24, exact, declared=bool(ends))
        if name in ("+", "-") and len(args) == 2 and any(arg.type.name in MOMENTS for arg in node.args):
            for position, (arg, given) in enumerate(zip(args, node.args, strict=True)):
                if given.type.name == "int4":
                    operands[position] = maths.as_integer(maths.within(arg, -300_000, 300_000), INT4).expr
                elif given.type.name == "interval" and isinstance(given, Constant):
                    modest = _MODEST_INTERVAL.fullmatch(given.text or "")
                    operands[position] = given if modest else Constant(given.type, None)
                elif given.type.name not in MOMENTS:
                    return None
        elif not (
            (
                name == "date_trunc"
                and len(args) == 2
                and last in MOMENTS
                and unit in FIELDS.keys() - _NO_UNITS
            )
            or (name == "timezone" and last in MOMENTS and first in available_timezones())
            or (
                name == "to_char"
                and node.args[0].type.name in MOMENTS
                and len(text_of(node.args[1]) or "") in range(1, 64)
            )
            or (name == "date_bin" and _STRIDE.fullmatch(first or "") and (first or "").strip("0:"))
            or (name in ("age", "date") and all(arg.type.name in MOMENTS for arg in node.args))
        ):
            return None
        if name == "date_trunc":
            operands[0] = Constant(TEXT, unit)
        return unknown(replace(node, args=tuple(operands)))

    def _on_text(self, node: Call, args: list[Safe]) -> Safe | None:
        name, exprs = node.name, [arg.expr for arg in args]
        texts = [expr for expr in exprs if expr.type.name in STRINGS]
        counts = [arg for arg, given in zip(args, node.args, strict=True) if given.type.name == "int4"]
        if (
            name in _ON_TEXT
            and len(texts) + len(counts) == len(args)
            and bool(counts) == bool(_ON_TEXT[name])
        ):
            limited = (
                maths.within(n, least, 2**29) for n, least in zip(counts, _ON_TEXT[name], strict=False)
            )
            exprs[len(texts) :] = (maths.as_integer(count, INT4).expr for count in limited)
        elif name in _LIKE and len(texts) == 2:
            pattern = text_of(exprs[1]) or ""
            if not isinstance(exprs[1], Constant) or pattern.count("%") > _MOST_WILDCARDS:
                raise unsupported("this LIKE", f"Use a constant pattern with at most {_MOST_WILDCARDS} of %.")
            if (len(pattern) - len(pattern.rstrip("\\"))) % 2:
                return Safe(Constant(BOOL, None))
        elif name in ("||", "concat", "concat_ws") and node.type.name == "text" and len(args) <= 16:
            given = zip(args, node.args, strict=True)
            exprs = [_short(self._cast(arg, source.type, TEXT).expr) for arg, source in given]
        elif name == "replace" and isinstance(exprs[2], Constant) and len(exprs[2].text or "") <= 32:
            exprs[0] = _short(exprs[0])
        elif not _is_harmless(name, *exprs):
            return None
        return unknown(replace(node, args=tuple(exprs)))

    def _cast(self, value: Safe, source: SqlType, target: SqlType) -> Safe:
        expr = value.expr
        if source.name == "bool" and target.name in INTEGERS:
            digit = cases((expr, whole(1)), (holds("not", expr), whole(0)))
            return Safe(digit, 0, 1, 1, 0, declared=True)
        if source.name in INTEGERS and target.name == "bool":
            return Safe(holds("<>", *comparable([value, maths.constant(whole(0))], self._vast)))
        if source.name in STRINGS and target.name not in STRINGS:
            return self._read(expr, target)
        if source.name in NUMBERS and target.name in NUMBERS:
            return _convert(value, source, target)
        if source.name in INTEGERS and target.name in STRINGS:
            return Safe(unpadded(Cast(target, maths.as_integer(value).expr)))
        printable = source.name in (*STRINGS, *MOMENTS, "bool", "uuid", "enum", "time")
        if (printable and target.name in STRINGS) or (
            source.name in MOMENTS and target.name in (*MOMENTS, "time")
        ):
            return Safe(expr if source == target else unpadded(Cast(target, on_calendar(expr))))
        raise unsupported(f"a cast from {source.display} to {target.display}")

    def _read(self, text: Expr, target: SqlType) -> Safe:
        """A cast from text."""
        text = Call(TEXT, "btrim", (text if text.type == TEXT else Cast(TEXT, text),))
        if target.name == "bool":
            word = Call(TEXT, "lower", (text,))
            words = {"true": "t true y yes on 1", "false": "f false n no off 0"}
            arms = (
                (holds("in", word, *(Constant(TEXT, w) for w in listed.split())), Constant(BOOL, truth))
                for truth, listed in words.items()
            )
            return Safe(cases(*arms))
        through = "int8" if target.name in INTEGERS else "float8" if target.name in NUMBERS else target.name
        if through not in CASTABLE:
            raise unsupported(f"a cast from text to {target.display}")
        # Some engines let `$` match before a last line break.
        valid = holds("~", text, Constant(TEXT, CASTABLE[through]))
        plain = holds("not", holds("~", text, Constant(TEXT, STRAY)))
        value = unknown(Cast(SqlType(through), only(holds("and", valid, plain), text)))
        return _convert(value, SqlType(through), target) if target.name in NUMBERS else value


def _is_harmless(name: str, value: Expr | None = None, *others: Expr) -> bool:
    """Whether a function can neither fail nor take long, as all its arguments but the first are constants."""
    if value is None or not all(isinstance(other, Constant) for other in others):
        return False
    if name in ("lpad", "rpad"):
        length, *fill = map(text_of, others)
        return all(fill) and int(length or -1) in range(LONGEST_TEXT + 1)
    return name == "translate" or (name in ("->", "->>") and value.type.name == "jsonb")


def _short(text: Expr) -> Expr:
    """NULL for text so long that joining it could pass a store's limit."""
    if (text.type.size or len(text_of(text) or "") or LONGEST_TEXT + 1) <= LONGEST_TEXT:
        return text
    return only(holds("<=", Call(INT4, "length", (text,)), Constant(INT4, str(LONGEST_TEXT))), text)


def _convert(value: Safe, source: SqlType, target: SqlType) -> Safe:
    """A cast between numbers. One that changes no value is left out."""
    if target.name in INTEGERS:
        if source.name in INTEGERS and source.name <= target.name:
            return value
        exact = source.name == "numeric"
        return maths.as_integer(maths.rounded(value) if exact else maths.stepped("round", value), target)
    if target.name != "numeric" or target.size is None:
        return value
    limit = 10.0 ** min(target.size - (target.scale or 0), 30)
    return maths.within(maths.rounded(value, target.scale or 0), -limit, limit)
