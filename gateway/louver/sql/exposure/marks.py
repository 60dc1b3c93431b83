"""Marks, which say which rows of tables one row of a query shows, and what aggregates make of them.

An aggregate that collects values, as `array_agg` does, collects their marks too. One that sums values up
gives a cell that could still be one row's value, so each such cell counts as one row without a name.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Final, Literal, NamedTuple

from louver.sql.binding.coercion import cast
from louver.sql.binding.operators import call
from louver.sql.binding.overloads import resolve
from louver.sql.exposure.uses import Uses
from louver.sql.tree import Aggregate, Call, Cast, Constant, Expr, Window
from louver_connectors.types import BOOL, INT4, INT8, INTEGERS, TEXT

# Where values cannot be traced to rows, so many characters count as one.
ROW_SIZE: Final = 4
# How many such rows the digits of a 64-bit number count as.
_WORD: Final = 5
# Aggregates whose result is a count or one of their inputs, and so cannot pack several values.
PICKING: Final = frozenset({"count", "min", "max", "mode", "percentile_disc", "bool_and", "bool_or", "every"})

# A `key` names one row, and `keys` many, between commas. A `count` is of rows without a name, and
# `totals` of the cells in a panel's group of several rows.
Kind = Literal["key", "keys", "count", "totals", "decoy"]
# Makes an aggregate, or a window function, of a name and its arguments.
Over = Callable[[str, Sequence[Expr]], Expr]


class Mark(NamedTuple):
    table: str
    kind: Kind
    value: Expr

    @property
    def text(self) -> Expr:
        """A key that is no integer is hashed, so that it is short and holds no comma."""
        hashed = self.kind == "key" and self.value.type.name not in INTEGERS
        return call("md5", self.value) if hashed else cast(self.value, TEXT)


class Marks(NamedTuple):
    """The marks of one row of a query. The row shows `unnamed` rows besides those that `each` accounts for.

    It shows at `most` so many in all; None is any number. `tested` says that a condition reads an exposed
    value, so that a missing row tells of that value too. `mixed` says that the rows are joined or united
    with others, next to which a missing one can be noticed.
    """

    each: tuple[Mark, ...] = ()
    unnamed: int = 0
    most: int | None = 0
    tested: bool = False
    mixed: bool = False

    def joined(self, other: "Marks") -> "Marks":
        most = None if self.most is None or other.most is None else self.most + other.most
        flags = self.tested or other.tested, self.mixed or other.mixed
        return Marks(self.each + other.each, self.unnamed + other.unnamed, most, *flags)

    def at(self, values: Sequence[Expr]) -> "Marks":
        """The same marks, found in `values`."""
        return self._replace(each=tuple(m._replace(value=v) for m, v in zip(self.each, values, strict=True)))

    @property
    def shows(self) -> bool:
        return self.most != 0


def unnamed(count: int, tested: bool = True) -> Marks:
    return Marks((), count, count, tested and bool(count))


def grouped(name: str, args: Sequence[Expr]) -> Expr:
    _, type, converted = resolve(name, args)
    return Aggregate(type, name, converted)


def windowed(window: Window) -> Over:
    def over(name: str, args: Sequence[Expr]) -> Expr:
        _, type, converted = resolve(name, args)
        return Window(type, name, converted, None, window.partition, window.order, window.frame)

    return over


def collects(aggregates: Sequence[Aggregate | Window], marks: Marks) -> bool:
    """Whether one cell can hold the values of any number of rows."""
    packs = any(each.name.endswith("_agg") or each.type.element for each in aggregates)
    return packs or any(mark.kind == "keys" for mark in marks.each)


def collected(marks: Marks, over: Over) -> Marks:
    each = []
    for table, kind, value in marks.each:
        if kind in ("key", "keys"):
            text = Mark(table, kind, value).text
            each.append(Mark(table, "keys", over("string_agg", (text, Constant(TEXT, ",")))))
        else:
            each.append(Mark(table, kind, over("sum" if kind == "count" else "max", (value,))))
    if marks.unnamed:
        each.append(Mark("", "count", _times(over("count", ()), marks.unnamed)))
    return Marks(tuple(each), 0, None if marks.shows else 0, marks.tested, marks.mixed)


def summed_up(
    marks: Marks, aggregates: Sequence[Aggregate | Window], over: Over, uses: Uses, keys: int, singly: bool
) -> Marks:
    """The marks of a group. `keys` is how many cells its GROUP BY values count as.

    With `singly`, a group that has only one row is marked with that row's key.
    """
    if not marks.shows:
        return Marks()
    cells, sized = _cells(aggregates, uses, keys, _by_length)
    each, count = [], cells * marks.unnamed
    for table, kind, value in marks.each:
        if kind == "count":
            each.append(Mark(table, kind, _times(over("max", (value,)), cells)))
        elif kind == "key" and singly:
            least, greatest = over("min", (value,)), over("max", (value,))
            each.append(Mark(table, kind, when(call("=", least, greatest), least)))
            each.append(Mark("", "count", when(call("<>", least, greatest), Constant(INT4, str(cells)))))
        elif kind == "key":
            count += cells
    return Marks(tuple(each), count, marks.most and cells * marks.most, marks.tested, marks.mixed).joined(
        sized
    )


def totalled(marks: Marks, aggregates: Sequence[Aggregate], uses: Uses, keys: int, telling: bool) -> Marks:
    """The marks of a panel's group. A group of one row shows that row, by its key if that is an integer.

    With `telling`, even such a group tells of other rows, which are missing from it.
    """
    cells, sized = _cells(aggregates, uses, keys, _if_long)
    each, several, nameless = [], list[Expr](), marks.unnamed
    for table, kind, value in marks.each:
        if kind == "count":
            each.append(Mark(table, kind, _times(grouped("max", (value,)), cells)))
        elif kind == "key" and value.type.name in INTEGERS:
            least, greatest = grouped("min", (value,)), grouped("max", (value,))
            each.append(Mark(table, kind, when(call("=", least, greatest), least)))
            several.append(call("<>", least, greatest))
        elif kind == "key" and marks.mixed:
            # A join can repeat one row, so counting them would not tell.
            least, greatest = (grouped(name, (_first_part(value),)) for name in ("min", "max"))
            each.append(Mark("", "count", when(call("=", least, greatest), Constant(INT4, "1"))))
            several.append(call("<>", least, greatest))
        elif kind == "key":
            nameless += 1
    if nameless:
        rows, one = grouped("count", ()), Constant(INT8, "1")
        each.append(Mark("", "count", when(call("=", rows, one), Constant(INT4, str(nameless)))))
        several.append(call(">", rows, one))
    size: Expr = Constant(INT4, str(cells))
    if several and not telling:
        size = when(reduce(lambda left, right: Call(BOOL, "or", (left, right)), several), size)
    most = marks.most and cells * marks.most
    return Marks((*each, Mark("", "totals", size)), 0, most, marks.tested, marks.mixed).joined(sized)


def over_totals(marks: Marks, window: Window, uses: Uses) -> Marks:
    """A window over a panel's groups shows one more row only where one of them is a single row."""
    over = windowed(window)
    seen = (over("count", (mark.value,)) for mark in marks.each if mark.kind != "totals")
    each = (Mark("", "count", when(call(">", n, Constant(INT8, "0")), Constant(INT4, "1"))) for n in seen)
    return Marks(tuple(each), 0, 1).joined(_cells([window], uses, 0, _if_long)[1])


def _cells(
    aggregates: Sequence[Aggregate | Window], uses: Uses, keys: int, measure: Callable[[Expr], Marks]
) -> tuple[int, Marks]:
    """How many cells of a group can tell of a value, and more marks for those that can hold several."""
    cells, sized = keys, Marks()
    for aggregate in aggregates:
        cells += bool(aggregate.args or aggregate.filter or getattr(aggregate, "within_group", False))
        # Values can be weighted so that each lands in digits of its own.
        if aggregate.name not in PICKING and not all(map(uses.stored, aggregate.args)):
            sized = sized.joined(measure(aggregate))
    return max(cells, 1), sized


def when(condition: Expr, value: Expr) -> Expr:
    return Call(value.type, "case", (condition, value, Constant(value.type, None)))


def as_text(values: Sequence[Expr]) -> Expr:
    """One text for a key of several columns. It is NULL where they all are, as after an outer join."""
    texts = (Call(TEXT, "coalesce", (cast(value, TEXT), Constant(TEXT, ""))) for value in values)
    joined = reduce(lambda text, part: call("||", call("||", text, Constant(TEXT, "\x1f")), part), texts)
    return Call(TEXT, "nullif", (joined, Constant(TEXT, "\x1f" * (len(values) - 1))))


def _first_part(key: Expr) -> Expr:
    """The first column of a key that `as_text` made."""
    while isinstance(key, Call):
        key = key.args[0]
    return key.operand if isinstance(key, Cast) and key.operand.type.name in INTEGERS else key


def _by_length(number: Expr) -> Marks:
    """Counts a number as the rows that its digits have room for."""
    if number.type.name not in INTEGERS | {"numeric", "bit"}:
        return unnamed(_WORD - 1, tested=False)
    size = call("/", call("length", cast(number, TEXT)), Constant(INT4, str(ROW_SIZE)))
    return Marks((Mark("", "count", size),), 0, _WORD if number.type.name in INTEGERS else None)


def _if_long(number: Expr) -> Marks:
    """As `_by_length`, for a number with more digits than an average has."""
    if number.type.name not in ("numeric", "bit"):
        return Marks()
    (size,) = (marks := _by_length(number)).each
    return marks.at([when(call(">", size.value, Constant(INT4, str(2 * _WORD))), size.value)])


def _times(count: Expr, factor: int) -> Expr:
    return count if factor == 1 else call("*", cast(count, INT8), Constant(INT8, str(factor)))
