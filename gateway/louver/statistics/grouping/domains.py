"""Finds the groups of a query from public knowledge alone, where that is possible.

Keys are public if they come from tables about nobody, or are computed from `atoms`. Nothing here reads a
person's row. A wrong list could only drop rows or add empty groups; it could not weaken the guarantee.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Final

from msgspec.structs import replace

from louver.sql.tree import Call, Cast, Column, Constant, Expr, Local, Select
from louver.sql.walk import TRUE, children, conjoin, new_id, outer_columns, walk
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.totality import make_total
from louver.statistics.grouping.atoms import MOST_IN_RANGE, Atom, Atoms, bare, choices_of, is_daily, united
from louver.statistics.grouping.groups import Groups, Key, in_order, key_value, spelled
from louver.statistics.rows.shapes import merged
from louver.statistics.rows.tracking import Tracker
from louver.statistics.terms import Ask, Held, Row, Steps, crossed, holds, subquery, whole
from louver_connectors.types import BOOL, FLOAT4, FLOAT8, INTEGERS, NUMBERS

MAX_GROUPS: Final = 100_000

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


class _Listing:
    def __init__(self, keys: Sequence[Key], tracker: Tracker, conditions: Sequence[Expr]) -> None:
        self._keys, self._tracker, self._conditions = keys, tracker, conditions
        self._atoms = Atoms(tracker, conditions)

    def parts(self, meanings: list[Expr]) -> Steps[list[_Part] | None]:
        tables: dict[int, set[object]] = {}
        atoms: dict[int, dict[Expr, Atom]] = {}
        for position, meant in enumerate(meanings):
            found = None if self._relations(meant) and isinstance(meant, Column) else self._atoms.of(meant)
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
                # Their rows with only some of them padded would not be listed.
                if len(relations) > 1 and relations & self._tracker.padded:
                    return None
                parts.append((positions, (yield from self._from_tables(positions, meanings, relations))))
        for shared in merged({position, *found} for position, found in atoms.items()):
            positions = [position for position in atoms if position in shared]
            used = united(atoms[position] for position in positions)
            if math.prod(len(atom.values) for atom in used.values()) > MAX_GROUPS + 2:
                return None
            rows = yield from self._from_atoms(positions, meanings, used)
            if len(rows) > MOST_IN_RANGE and any(atom.ranged for atom in used.values()):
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
        if self._relations(key) or any(map(self._atoms.clamps, walk(key))):
            return key
        equal = (test.args for test in self._conditions if isinstance(test, Call) and test.name == "=")
        for own, other in (map(bare, pair) for args in equal for pair in (args, args[::-1])):
            if own == key and self._relations(other) and other.type.category == key.type.category:
                names = {key.type.name, other.type.name}
                alike = len(names) == 1 or names <= INTEGERS or key.type.category == "S"
                return other if alike else Cast(key.type, other)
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
        self, positions: list[int], meanings: list[Expr], atoms: dict[Expr, Atom]
    ) -> Steps[dict[Row, bool]]:
        exact = {expr for expr, atom in atoms.items() if not atom.samples}
        tests = [test for test in self._conditions if self._narrows(test, atoms)]
        keys, first = [self._keys[position] for position in positions], meanings[positions[0]]
        if isinstance(first, Constant):
            return {spelled(keys, (first.text,)): False}
        if len(positions) == 1 and first in exact and not tests and first.type != FLOAT4:
            listed: dict[Row, bool] = {spelled(keys, (text,)): False for text in atoms[first].values}
            return listed if atoms[first].closed else listed | {(None,): True}
        held: list[Held] = []
        columns: dict[Expr, Column] = {}
        for expr, atom in atoms.items():
            # LIKE sees the padding of a `character`.
            type = {"numeric": FLOAT8, "bpchar": expr.type}.get(expr.type.name, expr.type.bare)
            rows: list[Row] = [(text, "t") for text in atom.values]
            held.append(
                Held(
                    f"atom{len(held)}",
                    (type, BOOL),
                    rows if atom.closed and expr == first else [*rows, (None, "f")],
                )
            )
            columns[expr] = Column(type, new_id(), 0)

        def held_value(part: Expr) -> Safe | None:
            """With its decimals, so that arithmetic on it is rounded as the store's is."""
            if part not in columns:
                return None
            value = replace(unknown(columns[part], False), scale=self._tracker.value(part).scale)
            numbers = [float(text) for text in atoms[part].values if text and part.type.name in NUMBERS]
            size = max(map(abs, numbers), default=0) + 1
            is_small = numbers and all(map(math.isfinite, numbers)) and size < value.size
            return replace(value, low=-size, high=size) if is_small else value

        def total(value: Expr) -> Safe:
            return make_total(value, held_value, False)

        def may_pass(test: Expr, passed: Expr) -> Expr:
            """A value at an end of its range stands for all those beyond, of which any may pass."""
            if any(self._atoms.reads_clamped(part) for part in walk(test) if part in columns):
                return TRUE
            clamped = {
                part: ends for part in columns if (ends := self._atoms.clamps(part)) and part in walk(test)
            }
            at_ends = (
                holds("in", Cast(FLOAT8, columns[part]), *map(float, ends)) for part, ends in clamped.items()
            )
            return holds("or", passed, *at_ends)

        tables = [
            Local(column.relation, h.name, h.types) for column, h in zip(columns.values(), held, strict=True)
        ]
        outputs = tuple(key_value(total(meanings[position]), False) for position in positions)
        if not tables:
            return {spelled(keys, (yield Ask(Select(outputs)))[0]): False}
        listed_ones = (Column(BOOL, column.relation, 1) for column in columns.values())
        passed = [total(test).expr for test in tests]
        sure, where = holds("and", *listed_ones, *passed), conjoin(map(may_pass, tests, passed))
        source, found = subquery(Select((*outputs, sure), crossed(tables), where))
        rows = yield Ask(Select(tuple(found), source, distinct=True), held)
        certain = {spelled(keys, row[:-1]) for row in rows if row[-1] == "t" and None not in row}
        return {row: row not in certain for row in self._sorted(positions, (row[:-1] for row in rows))}

    def _narrows(self, test: Expr, atoms: dict[Expr, Atom]) -> bool:
        """Whether the atoms decide `test`, and were not listed from it."""

        def covered(part: Expr) -> bool:
            if part in atoms:
                return not atoms[part].samples
            inner = (child for child in children(part) if isinstance(child, Expr))
            return any(is_daily(part, expr) for expr in atoms) or (
                isinstance(part, Constant | Call | Cast) and all(map(covered, inner))
            )

        chosen = choices_of(test)
        lists = chosen and chosen[0] in atoms and not self._atoms.reads_clamped(chosen[0])
        return not lists and covered(test) and any(part in atoms for part in walk(test))
