"""Seeded, well-typed expressions over the shop's tables: conditions, subqueries, aggregates, windows."""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from testbed.oracle import forms, shop
from testbed.oracle.pieces import Piece, Rows, Scope, Value, optional, text
from testbed.stores import Table

_TYPES: Final = {
    "integer": "int",
    "bigint": "big",
    "numeric": "num",
    "double": "float",
    "text": "text",
    "varchar": "text",
    "char": "text",
    "boolean": "bool",
    "date": "date",
    "timestamp": "time",
    "timestamptz": "instant",
    "uuid": "uuid",
}
_CASTS: Final = {"text": "text", "int": "bigint", "big": "bigint", "num": "numeric", "uuid": "uuid"}
COMMON: Final = ["text"] * 6 + ["int"] * 4 + ["big", "num", "num", "float", "bool", "date", "time"]
ANY: Final = COMMON * 3 + list(forms.CONSTANTS)


class Expressions:
    """`copy` is the masked copy. Constants come from it and from `real`, so that lookups hit and miss."""

    def __init__(self, seed: int, copy: Sequence[Table], real: Sequence[Table]) -> None:
        # Every tenth query is the one before it with other constants, and so meets its cached plan.
        self._chance, self._constants = random.Random(seed - (seed % 10 == 3)), random.Random(-seed)
        self._names = itertools.count(1)
        self._tables: dict[str, Rows] = {}
        for table, bare in zip(copy, real, strict=True):
            values = []
            for place, (name, declared) in enumerate(table.columns.items()):
                found = [row[place] for row in table.rows[:30]]
                found += [row[list(bare.columns).index(name)] for row in bare.rows[:6]]
                samples = [
                    _constant(value) for value in found if value is not None and shop.SECRET not in str(value)
                ]
                type, kin = _TYPES[re.split("[ (]", declared)[0]], shop.COLUMNS[table.name][name].kin
                # Tokens of numbers are large, so they are kept out of arithmetic that could overflow.
                values.append(
                    Value(
                        name, "big" if (kin, type) == ("account", "int") else type, kin, samples, name == "id"
                    )
                )
            self._tables[table.name] = Rows(text(table.name), values, keyed=True)

    def _maybe(self, share: float) -> bool:
        return self._chance.random() < share

    def _expression(self, type: str, scope: Scope, depth: int, nest: int = 0) -> Piece:
        chance = self._chance
        named = [value for value in scope if value.type == type]
        if type == "bool" and scope and self._maybe(0.35):
            return self._lookup(scope)
        if depth <= 0 or (named and self._maybe(0.4)):
            if named and self._maybe(0.9):
                return text(chance.choice(named).sql, type=type)
            constant = chance.choice(forms.CONSTANTS[type])
            return text(f"nullif({constant}, {constant})" if self._maybe(0.05) else constant, type=type)
        if nest and self._maybe(0.3 if type == "bool" else 0.08):
            return self._subquery(type, scope, nest - 1)
        if type == "bool" and self._maybe(0.4):
            form = chance.choice(forms.CONDITIONS).replace("same", chance.choice(ANY))
        elif type not in forms.FORMS or self._maybe(0.15):
            form = chance.choice(forms.GENERIC).replace("same", type)
        else:
            form = chance.choice(forms.FORMS[type])
        return replace(self._filled(form, scope, depth - 1, nest), type=type)

    def _filled(self, form: str, scope: Scope, depth: int, nest: int = 0) -> Piece:
        parts: list[Piece | str] = []
        repeated = None
        for place, part in enumerate(re.split(r"<(\w+=?)>", form)):
            if place % 2 and part.endswith("="):
                repeated = repeated or str(self._expression(part[:-1], scope, depth))
                parts.append(repeated)
            else:
                parts.append(self._expression(part, scope, depth, nest) if place % 2 else part)
        return Piece(tuple(parts))

    def _lookup(self, scope: Scope) -> Piece:
        """A comparison with constants that occur in the data."""
        value = self._chance.choice(scope)
        one, other = self._constants.choices(value.samples or forms.CONSTANTS[value.type], k=2)
        tests = [f"= {one}"] * 3 + [
            f"<> {one}",
            f"in ({one}, {other})",
            f"not in ({one}, {other})",
            f">= {one}",
        ]
        tests += [f"in ({one}, null)", f"is distinct from {one}", "is not null", f"< {one}", "is null"]
        if value.samples and self._maybe(0.25):
            cast = _CASTS.get(value.type)
            tests = [
                f"is not distinct from {one}",
                f"between {one} and {other}",
                f"in (select {one}::{cast})",
            ]
            tests = tests[: 2 + bool(cast)]
            tests += [
                f"= any(array[{one}, {other}]::{cast}[])",
                f"<> all(array[{one}, null]::{cast}[])",
            ] * bool(cast)
            tests += [f"::{cast} = {one}", f"not in (values ({one}::{cast}), ({other}))"] * bool(cast)
            tests += [f"= {one} + 0.0", f"= ' {one}'"] * (value.type in ("int", "big"))
        if value.samples and self._maybe(0.08):
            around = [
                ("coalesce(", f", {one}) = {other}"),
                ("nullif(", f", {one}) is null"),
                (f"{one} = ", ""),
            ]
            before, after = self._chance.choice([*around, ("case ", f" when {one} then true else false end")])
            return text("(", before, value.sql, after, ")", type="bool")
        return text("(", value.sql, f" {self._chance.choice(tests)})", type="bool")

    def _subquery(self, type: str, outer: Scope, nest: int) -> Piece:
        table = self._table()
        link = self._link(outer, table.values) if self._maybe(0.6) else None
        condition = link or self._expression("bool", [*table.values, *outer], 1, nest)
        rows = text(" from ", table.sql, optional(" where ", condition))
        if type == "bool" and self._maybe(0.4):
            return text(f"({self._chance.choice(['', 'not '])}exists (select 1", rows, "))", type=type)
        if type == "bool" and outer:
            left, right = self._pair(outer, table.values) or (outer[0], outer[0])
            if self._maybe(0.2) and (more := self._pair(outer, table.values)):
                pair = text("((", left.sql, ", ", more[0].sql, f") {self._chance.choice(['in', 'not in'])} ")
                return text(pair, "(select ", right.sql, ", ", more[1].sql, rows, "))", type=type)
            operator = self._chance.choice(["in", "in", "not in", "= any", "<> all", "> all", "< any"])
            return text("(", left.sql, f" {operator} (select ", right.sql, rows, "))", type=type)
        if type in ("ints", "texts"):
            return text(
                "array(select ", self._expression(type[:-1], table.values, 1), rows, " order by 1)", type=type
            )
        if type in forms.AGGREGATES and self._maybe(0.6):
            return text("(select ", self._aggregate(type, table.values), rows, ")", type=type)
        return text(
            "(select ", self._expression(type, table.values, 1), rows, " order by 1 limit 1)", type=type
        )

    def _pair(self, left: Scope, right: Scope) -> tuple[Value, Value] | None:
        alike = [(a, b) for a in left for b in right if a.type == b.type]
        related = [(a, b) for a, b in alike if a.kin and a.kin == b.kin]
        return self._chance.choice(related if related and self._maybe(0.85) else alike) if alike else None

    def _link(self, left: Scope, right: Scope) -> Piece | None:
        pair = self._pair(left, right)
        return pair and text(pair[0].sql, " = ", pair[1].sql)

    def _aliased(self, rows: Rows) -> Rows:
        alias = f"t{next(self._names)}"
        values = [replace(value, sql=f"{alias}.{value.sql}") for value in rows.values]
        return Rows(text(rows.sql, f" {alias}"), values, rows.keyed)

    def _table(self, name: str | None = None) -> Rows:
        return self._aliased(
            self._tables[name or self._chance.choice(["customers", "orders", *self._tables])]
        )

    def _aggregate(self, type: str, scope: Scope, window: bool = False) -> Piece:
        ordered = [] if window else forms.ORDERED_AGGREGATES.get(type, [])
        form = self._chance.choice(forms.AGGREGATES.get(type, []) * 2 + ordered)
        if self._maybe(0.15) and form.endswith(")") and not form.startswith("round"):
            form += " filter (where <bool>)"
        return self._filled(form.replace("::numeric", "") if window else form, scope, 1)

    def _window(self, rows: Rows) -> Value:
        chance, scope = self._chance, rows.values
        partition = optional("partition by ", chance.choice(scope).sql, " ") if self._maybe(0.7) else ""
        order = text("order by ", chance.choice(scope).sql, self._direction())
        frames = [
            "",
            "",
            " groups between 1 preceding and current row",
            " range unbounded preceding exclude group",
        ]
        type = chance.choice(list(forms.AGGREGATES))
        calls = [(type, self._aggregate(type, scope, window=True))] * 3
        calls += [("big", text("rank()")), ("big", text("dense_rank()")), ("float", text("cume_dist()"))]
        if rows.keyed:
            order = text(order, *(f", {value.sql}" for value in scope if value.key))
            frames += [" rows between 2 preceding and 1 following"] * 2
            calls += [("big", text("row_number()")), ("int", text("ntile(3)"))]
            shifts = "lag(<text>)", "lead(<text>, 2)", "first_value(<text>)", "last_value(<text>)"
            calls += [("text", self._filled(form, scope, 0)) for form in shifts]
        type, call = chance.choice(calls)
        whole = type in forms.AGGREGATES and call is calls[0][1] and self._maybe(0.4)
        return Value(
            text(call, " over (", partition, "" if whole else text(order, chance.choice(frames)), ")"), type
        )

    def _direction(self) -> str:
        return self._chance.choice(["", "", " desc", " nulls first", " desc nulls last"])


def _constant(value: object) -> str:
    if isinstance(value, bool | int | float) or type(value).__name__ == "Decimal":
        return str(value).lower()
    return "'" + str(value).replace("'", "''") + "'"
