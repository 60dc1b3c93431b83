"""Finds the groups of a query from public knowledge alone, where that is possible.

Keys are public if they come from tables about nobody, or are computed from atoms whose values can be
listed: declared `values`, booleans, constants in IN or CASE, fields of a date, and whole numbers or
days in a range that is declared or asked for. Nothing here reads a person's row. A wrong list could
only drop rows or add empty groups; it could not weaken the guarantee.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import product
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.sql.tree import Aggregate, Call, Cast, Column, Constant, Expr, Local, Select
from louver.sql.walk import children, conjoin, new_id, outer_columns, text_of, walk
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.totality import MOMENTS, make_total
from louver.statistics.grouping.groups import Groups, Key, in_order, key_value, spelled
from louver.statistics.rows.shapes import merged
from louver.statistics.rows.tracking import Tracker
from louver.statistics.terms import Ask, Held, Row, Steps, crossed, holds, whole
from louver_connectors.types import BOOL, FLOAT8, INTEGERS, NUMBERS

MAX_GROUPS: Final = 100_000
# A range with more groups than this is likely to be mostly empty, so a threshold serves better.
_MOST_IN_RANGE: Final = 4000
_MOST_DAYS: Final = 50_000
_WHOLE: Final = frozenset(
    {
        "floor",
        "ceil",
        "ceiling",
        "round",
        "trunc",
        "sign",
        "div",
        "width_bucket",
        "/",
        "%",
        "mod",
        "extract",
        "date_part",
    }
)
_CYCLES: Final = frozenset({"quarter", "month", "week", "day", "doy", "dow", "isodow", "hour", "minute"})
_MIRRORED: Final = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class _Atom(NamedTuple):
    """A `closed` one is never NULL. `samples` only stand for the values between them."""

    values: Sequence[str | None]
    closed: bool = False
    ranged: bool = False
    samples: bool = False


# Some keys by position, and their values together, each with whether it is shown only if it has people.
_Part = tuple[list[int], dict[Row, bool]]


def public_groups(
    keys: Sequence[Key], written: Sequence[Expr], tracker: Tracker, conditions: Sequence[Expr]
) -> Steps[Groups | None]:
    meanings = [meant for key in written if (meant := tracker.meaning(key))]
    if len(meanings) < len(keys):
        return None
    parts = yield from _Listing(keys, tracker, conditions).parts(meanings)
    if parts is None or math.prod(len(rows) for _, rows in parts) > MAX_GROUPS:
        return None
    positions = [position for some, _ in parts for position in some]
    found = {}
    for combination in product(*(rows.items() for _, rows in parts)):
        texts = dict(zip(positions, (text for row, _ in combination for text in row), strict=True))
        found[tuple(texts[position] for position in range(len(keys)))] = any(flag for _, flag in combination)
    return Groups(keys, list(found), frozenset(row for row, optional in found.items() if optional))


def _bare(value: Expr) -> Expr:
    """Without the casts that a comparison adds."""
    while (
        isinstance(value, Cast)
        and value.type.size is None
        and value.type.category == value.operand.type.category
    ):
        if value.type.name in ("date", *INTEGERS) and value.operand.type.name not in INTEGERS:
            break
        value = value.operand
    return value


class _Listing:
    def __init__(self, keys: Sequence[Key], tracker: Tracker, conditions: Sequence[Expr]) -> None:
        self._keys, self._tracker, self._conditions = keys, tracker, conditions

    def parts(self, meanings: list[Expr]) -> Steps[list[_Part] | None]:
        tables: dict[int, set[object]] = {}
        atoms: dict[int, dict[Expr, _Atom]] = {}
        for position, meant in enumerate(meanings):
            found = None if self._relations(meant) and isinstance(meant, Column) else self._atoms(meant)
            if found is not None:
                atoms[position] = found
                continue
            meanings[position] = meant = self._joined(meant)
            if not self._relations(meant) or (self._tracker.padded and not isinstance(meant, Column)):
                return None
            tables[position] = self._relations(meant)
        parts: list[_Part] = []
        for relations in merged([*tables.values(), *filter(None, map(self._relations, self._conditions))]):
            if positions := [position for position, own in tables.items() if own <= relations]:
                parts.append((positions, (yield from self._from_tables(positions, meanings, relations))))
        for shared in merged({position, *found} for position, found in atoms.items()):
            positions = [position for position in atoms if position in shared]
            used = {expr: atom for position in positions for expr, atom in atoms[position].items()}
            if math.prod(len(atom.values) for atom in used.values()) > MAX_GROUPS + 2:
                return None
            rows = yield from self._from_atoms(positions, meanings, used)
            if len(rows) > _MOST_IN_RANGE and any(atom.ranged for atom in used.values()):
                return None
            parts.append((positions, rows))
        return parts

    # Tables about nobody

    def _relations(self, value: Expr) -> set[object]:
        """The relations that `value` reads, if they are all public."""
        relations: set[object] = {column.relation for column in outer_columns(value)}
        return relations if relations <= self._tracker.public.keys() else set()

    def _joined(self, key: Expr) -> Expr:
        """A public column that the key is joined to, or else the key."""
        for test in self._conditions:
            if isinstance(test, Call) and test.name == "=" and not self._relations(key):
                for own, other in (test.args, test.args[::-1]):
                    if (
                        _bare(own) == key
                        and self._relations(other)
                        and _bare(other).type.category == key.type.category
                    ):
                        return _bare(other)
        return key

    def _from_tables(
        self, positions: list[int], meanings: list[Expr], relations: set[object]
    ) -> Steps[dict[Row, bool]]:
        tracker = self._tracker
        outputs = tuple(key_value(tracker.value(meanings[p]), self._keys[p].keyed) for p in positions)
        where = conjoin(
            tracker.value(test).expr for test in self._conditions if self._relations(test) & relations
        )
        source = crossed(relation for number, relation in tracker.public.items() if number in relations)
        rows = yield Ask(
            Select(outputs, source, where, distinct=True, limit=whole(MAX_GROUPS + 1)), private=True
        )
        found = dict.fromkeys(self._sorted(positions, rows), False)
        return {(None,) * len(positions): True} | found if tracker.padded else found

    def _sorted(self, positions: list[int], rows: Iterable[Row]) -> list[Row]:
        keys = [self._keys[position] for position in positions]
        return in_order(keys, {spelled(keys, row) for row in rows})

    # Atoms

    def _from_atoms(
        self, positions: list[int], meanings: list[Expr], atoms: dict[Expr, _Atom]
    ) -> Steps[dict[Row, bool]]:
        exact = {expr for expr, atom in atoms.items() if not atom.samples}
        tests = [test for test in self._conditions if _reads_only(test, exact) and not _choices(test)]
        keys, first = [self._keys[position] for position in positions], meanings[positions[0]]
        if isinstance(first, Constant):
            return {spelled(keys, (first.text,)): False}
        if len(positions) == 1 and first in exact and not tests:
            listed: dict[Row, bool] = {spelled(keys, (text,)): False for text in atoms[first].values}
            return listed if atoms[first].closed else listed | {(None,): True}
        held: list[Held] = []
        columns: dict[Expr, Column] = {}
        for expr, atom in atoms.items():
            type = FLOAT8 if expr.type.name in NUMBERS - INTEGERS else expr.type.bare
            rows: list[Row] = [(text, "t") for text in atom.values]
            held.append(
                Held(
                    f"atom{len(held)}",
                    (type, BOOL),
                    rows if atom.closed and expr == first else [*rows, (None, "f")],
                )
            )
            columns[expr] = Column(type, new_id(), 0)

        def total(value: Expr) -> Safe:
            return make_total(
                value, lambda part: unknown(columns[part], False) if part in columns else None, False
            )

        tables = [
            Local(column.relation, h.name, h.types) for column, h in zip(columns.values(), held, strict=True)
        ]
        outputs = tuple(key_value(total(meanings[position]), False) for position in positions)
        if not tables:
            return {spelled(keys, (yield Ask(Select(outputs)))[0]): False}
        source = crossed(tables)
        sure = Aggregate(
            BOOL, "bool_or", (holds("and", *(Column(BOOL, c.relation, 1) for c in columns.values())),)
        )
        rows = yield Ask(
            Select((*outputs, sure), source, conjoin(total(test).expr for test in tests), outputs), held
        )
        optional = {spelled(keys, row[:-1]): row[-1] != "t" or None in row for row in rows}
        return {row: optional[row] for row in in_order(keys, optional)}

    def _atoms(self, value: Expr) -> dict[Expr, _Atom] | None:
        if isinstance(value, Constant):
            return {}
        if atom := self._listed(value) or self._stepped(value):
            return {value: atom}
        if not isinstance(value, Call | Cast):
            return None
        unit = (text_of(value.args[0]) or "").lower() if isinstance(value, Call) and value.args else ""
        if not (
            isinstance(value, Call)
            and value.name in ("extract", "date_part")
            and unit in _CYCLES - {"month", "quarter"}
        ):
            if found := self._sampled(value):
                return found
            inner = [self._atoms(child) for child in children(value) if isinstance(child, Expr)]
            if None not in inner:
                return {expr: atom for some in inner for expr, atom in (some or {}).items()}
        return {value: atom} if (atom := self._whole(value)) else None

    def _listed(self, value: Expr) -> _Atom | None:
        lists = [
            texts
            for test in self._conditions
            if (found := _choices(test))
            for own, texts in [found]
            if own == _bare(value)
        ]
        known = self._tracker.known.get(value) if isinstance(value, Column) else None
        closed = bool(lists) or bool(known and known.closed and not self._tracker.padded)
        if known and known.values:
            lists.insert(0, list(known.values))
        if lists:
            key = [Key(value, value.type, False)]
            others = [{spelled(key, (text,)) for text in texts} for texts in lists[1:]]
            return _Atom(
                [text for text in lists[0] if all(spelled(key, (text,)) in other for other in others)], closed
            )
        if value.type == BOOL:
            return _Atom(["f", "t"])
        if isinstance(value, Call) and value.name == "case":
            results = [*value.args[1::2], value.args[-1]]
            if all(isinstance(result, Constant) for result in results):
                return _Atom([text for result in results if (text := text_of(result)) is not None])
        return None

    def _range(self, column: Column) -> list[tuple[str, str]]:
        """Each operator with the constant that the column stands to in that way."""
        between = self._tracker.known[column].between
        limits = [(">=", between[0]), ("<=", between[1])] if between else []
        for test in self._conditions:
            if isinstance(test, Call) and test.name in _MIRRORED:
                for name, (own, other) in ((test.name, test.args), (_MIRRORED[test.name], test.args[::-1])):
                    if _bare(own) == column and (text := text_of(other)) is not None:
                        limits.append((name, text))
        return limits

    def _numbers(self, column: Column) -> tuple[float, float]:
        step = (
            1
            if column.type.name in INTEGERS
            else 10.0 ** -(6 if column.type.scale is None else column.type.scale)
        )
        limits = [(name, float(text)) for name, text in self._range(column) if math.isfinite(float(text))]
        lows = [end + step * (name == ">" and end % 1 == 0) for name, end in limits if name[0] == ">"]
        highs = [end - step * (name == "<" and end % 1 == 0) for name, end in limits if name[0] == "<"]
        return max(lows, default=-math.inf), min(highs, default=math.inf)

    def _moments(self, column: Column, step: timedelta) -> list[datetime] | None:
        """Both ends of the column's range, and a moment every `step` between them."""
        try:
            limits = [
                (name, datetime.fromisoformat(text).replace(tzinfo=None))
                for name, text in self._range(column)
            ]
            tick = timedelta(microseconds=1)
            first = max(end + tick * (name == ">") for name, end in limits if name[0] == ">")
            last = min(end - tick * (name == "<") for name, end in limits if name[0] == "<")
        except (ValueError, OverflowError):
            return None
        count = (last - first) // step + 1
        return [*(first + step * n for n in range(count)), last] if 0 < count <= _MOST_DAYS else None

    def _stepped(self, value: Expr) -> _Atom | None:
        """A column that takes few values in its range."""
        if not isinstance(value, Column) or value not in self._tracker.known:
            return None
        step = self._tracker.known[value].step
        if value.type.name == "date" or isinstance(step, str):
            days = dict.fromkeys(moment.date() for moment in self._moments(value, timedelta(days=1)) or ())
            kept = (
                day
                for day in days
                if (step not in ("month", "year") or day.day == 1) and (step != "year" or day.month == 1)
            )
            clock = "" if value.type.name == "date" else " 00:00:00"
            return _Atom([f"{day}{clock}" for day in kept], ranged=True) if days else None
        if value.type.name in INTEGERS or step:
            low, high = (end / float(step or 1) for end in self._numbers(value))
            if high - low < _MOST_IN_RANGE:
                multiples = range(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
                return _Atom([f"{n * Decimal(step or 1):f}" for n in multiples], ranged=True)
        return None

    def _sampled(self, value: Call | Cast) -> dict[Expr, _Atom] | None:
        """A timestamp that is read no finer than by the day or the hour."""
        operands = [
            _bare(child)
            for child in children(value)
            if isinstance(child, Expr) and not isinstance(child, Constant)
        ]
        if (
            len(operands) != 1
            or not isinstance(column := operands[0], Column)
            or column.type.name not in MOMENTS - {"date"}
        ):
            return None
        unit = "day" if value.type.name == "date" else ""
        if isinstance(value, Call) and value.name in ("date_trunc", "extract", "date_part"):
            unit = (text_of(value.args[0]) or "").lower()
        elif (
            isinstance(value, Call)
            and value.name == "to_char"
            and not set(text_of(value.args[1]) or "H") - set("YMDQIWon-/ ")
        ):
            unit = "day" if "MI" not in (text_of(value.args[1]) or "") else ""
        if unit not in ("year", "isoyear", "decade", "quarter", "month", "week", "day", "hour"):
            return None
        moments = self._moments(column, timedelta(hours=1 if unit == "hour" else 24))
        return (
            moments and {column: _Atom([str(moment) for moment in moments], ranged=True, samples=True)}
        ) or None

    def _whole(self, value: Call | Cast) -> _Atom | None:
        """A whole number whose range follows from those of its columns."""

        def narrowed(part: Expr) -> Safe | None:
            if not isinstance(part, Column):
                return None
            safe = self._tracker.value(part)
            low, high = self._numbers(part) if part.type.name in NUMBERS else (-math.inf, math.inf)
            if not -1e30 < low <= high < 1e30:
                return safe
            return replace(safe, low=low, high=high, grain=1e-46, declared=True, between=None)

        if isinstance(value, Call) and (
            value.name not in _WHOLE or (value.name in ("round", "trunc") and len(value.args) > 1)
        ):
            return None
        safe = make_total(value, narrowed, False) if value.type.name in NUMBERS else Safe(value)
        if safe.scale != 0 or not safe.declared or safe.high - safe.low >= _MOST_IN_RANGE:
            return None
        return _Atom([str(n) for n in range(math.ceil(safe.low), math.floor(safe.high) + 1)], ranged=True)


def _choices(test: Expr) -> tuple[Expr, list[str | None]] | None:
    """The value that a condition holds to a list of constants, and that list."""
    if not isinstance(test, Call):
        return None
    if test.name == "or":
        each = [found for arg in test.args if (found := _choices(arg))]
        same = len(each) == len(test.args) and len({own for own, _ in each}) == 1
        return (each[0][0], [text for _, texts in each for text in texts]) if same else None
    args = test.args[::-1] if test.name == "=" and isinstance(test.args[0], Constant) else test.args
    if test.name not in ("=", "in") or not all(isinstance(arg, Constant) for arg in args[1:]):
        return None
    own = _bare(args[0])
    fits = own.type.name == args[1].type.name or (
        own.type.category in "NS" and (own.type.name not in INTEGERS or args[1].type.name in INTEGERS)
    )
    return (own, [text for arg in args[1:] if (text := text_of(arg)) is not None]) if fits else None


def _reads_only(value: Expr, atoms: set[Expr]) -> bool:
    def covered(part: Expr) -> bool:
        inner = (child for child in children(part) if isinstance(child, Expr))
        return part in atoms or (isinstance(part, Constant | Call | Cast) and all(map(covered, inner)))

    return covered(value) and any(part in atoms for part in walk(value))
