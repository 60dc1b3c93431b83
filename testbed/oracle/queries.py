"""Seeded, well-typed queries on the shop, each with one right answer, and how to make one smaller."""

from __future__ import annotations

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from testbed.oracle import forms, shop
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
_COMMON: Final = ["text"] * 6 + ["int"] * 4 + ["big", "num", "num", "float", "bool", "date", "time"]
_ANY: Final = _COMMON * 3 + list(forms.CONSTANTS)


@dataclass(frozen=True)
class Piece:
    """Some SQL. With a `type` it is an expression, and if `optional` the query can do without it."""

    parts: tuple[Piece | str, ...]
    type: str | None = None
    optional: bool = False

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def within(self) -> Iterator[Piece]:
        for part in self.parts:
            if isinstance(part, Piece):
                yield part
                yield from part.within()

    def simpler(self) -> Iterator[Piece]:
        """Each way to drop one part or to put something smaller in its place, the boldest first."""
        if self.optional:
            yield Piece(())
        if self.type:
            yield from (piece for piece in self.within() if piece.type == self.type)
            if self.type in forms.CONSTANTS and len(self.parts) > 1:
                yield Piece((forms.CONSTANTS[self.type][0],))
        for place, part in enumerate(self.parts):
            for other in part.simpler() if isinstance(part, Piece) else ():
                yield replace(self, parts=(*self.parts[:place], other, *self.parts[place + 1 :]))


def _sql(*parts: Piece | str, type: str | None = None) -> Piece:
    return Piece(parts, type)


def _optional(*parts: Piece | str) -> Piece:
    return Piece(parts, optional=True)


def _listed(pieces: Sequence[Piece | str]) -> Piece:
    return Piece((*(_optional(piece, ", ") for piece in pieces[:-1]), pieces[-1]))


@dataclass(frozen=True)
class Value:
    """Something that an expression can name. `samples` are constants that it is known to equal."""

    sql: Piece | str
    type: str
    kin: str | None = None
    samples: Sequence[str] = ()
    key: bool = False


Scope = Sequence[Value]


@dataclass(frozen=True)
class Rows:
    """A query or a relation. With `keyed`, the values that are marked `key` tell its rows apart."""

    sql: Piece
    values: Scope
    keyed: bool = False


class Queries:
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
            self._tables[table.name] = Rows(_sql(table.name), values, keyed=True)

    def _maybe(self, share: float) -> bool:
        return self._chance.random() < share

    def query(self) -> Piece:
        """If its last words are an ORDER BY, that fixes the order of its rows."""
        if self._maybe(0.1):
            return self.failing()
        if not self._maybe(0.15):
            return self._query((), 2).sql
        name, inner = f"w{next(self._names)}", self._query((), 1)
        kind = self._chance.choice(["", "", "materialized ", "not materialized "])
        if self._maybe(0.2):
            columns = ", ".join(str(value.sql) for value in inner.values)
            start = _sql(f"select {columns}, 1 as n from (", inner.sql, ") s")
            again = f" union all select {columns}, n + 1 from {name} where n < 3"
            inner, kind = Rows(_sql(start, again), [*inner.values, Value("n", "int")]), "recursive"
        self._tables[name] = Rows(_sql(name), inner.values)
        body = self._select((), 1, None, first=name)
        del self._tables[name]
        head = f"with recursive {name} as (" if kind == "recursive" else f"with {name} as {kind}("
        return _sql(head, inner.sql, ") ", body.sql)

    def failing(self) -> Piece:
        """One expression that may fail, placed so that every row of the copy meets it."""
        table = self._table()
        risk = self._filled(self._chance.choice(forms.FAILING), table.values, 0)
        shapes = [
            _sql("select ", risk, " from ", table.sql),
            _sql("select count(*) from ", table.sql, " where ", risk, " is not null"),
            _sql("select count(", risk, ") from ", table.sql),
            _sql("select x from (select ", risk, " as x from ", table.sql, ") s where x is null"),
        ]
        return self._chance.choice(shapes)

    def risky(self) -> Piece:
        """A condition that may fail, wherever an engine might try it on a row before the row filter."""
        if self._maybe(0.3):
            return self.failing()
        rows, other = self._source((), 0, None), self._table()
        harmful = [value for value in rows.values if str(value.sql).partition(".")[2] in shop.HARMFUL]
        value = self._chance.choice(harmful or rows.values)
        form = self._chance.choice(forms.FAILING_UNSEEN.get(value.type, ["true"]))
        risk = self._filled(form, [value], 0)
        link, lookup = self._link(rows.values, other.values) or "true", self._lookup(rows.values)
        shown = self._chance.choice(rows.values).sql
        shapes = [
            _sql("select count(*) from ", rows.sql, " where ", risk, _optional(" and ", lookup)),
            _sql("select count(*) from ", rows.sql, " join ", other.sql, " on ", link, " and ", risk),
            _sql("select count(*) from ", rows.sql, " left join ", other.sql, " on ", link, " and ", risk),
            _sql(
                "select count(*) from ",
                other.sql,
                " where exists (select from ",
                rows.sql,
                " where ",
                link,
                " and ",
                risk,
                ")",
            ),
            _sql("select count(*) from (select ", risk, " as x, ", shown, " from ", rows.sql, ") s where x"),
            _sql(
                "with w as (select ",
                risk,
                " as x from ",
                rows.sql,
                " union all select true) select count(*) from w where x",
            ),
            _sql(
                "select count(*) from (select 1 from ", rows.sql, " group by ", risk, " having ", risk, ") s"
            ),
        ]
        return self._chance.choice(shapes)

    def unordered(self) -> Piece:
        """A query on one table whose answer depends on the order in which its rows are read."""
        table = self._table()
        chosen = self._chance.sample(table.values, self._chance.randint(1, 2))
        names, first = _listed([value.sql for value in chosen]), chosen[0].sql
        rows = _sql(
            " from ", table.sql, _optional(" where ", self._lookup(table.values)) if self._maybe(0.6) else ""
        )
        shapes = [
            _sql("select ", names, rows),
            _sql("select ", names, rows, " limit 5"),
            _sql("select distinct ", names, rows, " limit 5"),
            _sql("select ", first, ", count(*)", rows, " group by 1"),
            _sql("select string_agg(", first, "::text, ',')", rows),
            _sql("select ", names, ", row_number() over ()", rows),
            _sql("select ", table.values[0].sql, rows, " order by ", first, " limit 7"),
        ]
        return self._chance.choice(shapes)

    def _expression(self, type: str, scope: Scope, depth: int, nest: int = 0) -> Piece:
        chance = self._chance
        named = [value for value in scope if value.type == type]
        if type == "bool" and scope and self._maybe(0.35):
            return self._lookup(scope)
        if depth <= 0 or (named and self._maybe(0.4)):
            if named and self._maybe(0.9):
                return _sql(chance.choice(named).sql, type=type)
            constant = chance.choice(forms.CONSTANTS[type])
            return _sql(f"nullif({constant}, {constant})" if self._maybe(0.05) else constant, type=type)
        if nest and self._maybe(0.3 if type == "bool" else 0.08):
            return self._subquery(type, scope, nest - 1)
        if type == "bool" and self._maybe(0.4):
            form = chance.choice(forms.CONDITIONS).replace("same", chance.choice(_ANY))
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
            return _sql("(", before, value.sql, after, ")", type="bool")
        return _sql("(", value.sql, f" {self._chance.choice(tests)})", type="bool")

    def _subquery(self, type: str, outer: Scope, nest: int) -> Piece:
        table = self._table()
        link = self._link(outer, table.values) if self._maybe(0.6) else None
        condition = link or self._expression("bool", [*table.values, *outer], 1, nest)
        rows = _sql(" from ", table.sql, _optional(" where ", condition))
        if type == "bool" and self._maybe(0.4):
            return _sql(f"({self._chance.choice(['', 'not '])}exists (select 1", rows, "))", type=type)
        if type == "bool" and outer:
            left, right = self._pair(outer, table.values) or (outer[0], outer[0])
            if self._maybe(0.2) and (more := self._pair(outer, table.values)):
                pair = _sql("((", left.sql, ", ", more[0].sql, f") {self._chance.choice(['in', 'not in'])} ")
                return _sql(pair, "(select ", right.sql, ", ", more[1].sql, rows, "))", type=type)
            operator = self._chance.choice(["in", "in", "not in", "= any", "<> all", "> all", "< any"])
            return _sql("(", left.sql, f" {operator} (select ", right.sql, rows, "))", type=type)
        if type in ("ints", "texts"):
            return _sql(
                "array(select ", self._expression(type[:-1], table.values, 1), rows, " order by 1)", type=type
            )
        if type in forms.AGGREGATES and self._maybe(0.6):
            return _sql("(select ", self._aggregate(type, table.values), rows, ")", type=type)
        return _sql(
            "(select ", self._expression(type, table.values, 1), rows, " order by 1 limit 1)", type=type
        )

    def _pair(self, left: Scope, right: Scope) -> tuple[Value, Value] | None:
        alike = [(a, b) for a in left for b in right if a.type == b.type]
        related = [(a, b) for a, b in alike if a.kin and a.kin == b.kin]
        return self._chance.choice(related if related and self._maybe(0.85) else alike) if alike else None

    def _link(self, left: Scope, right: Scope) -> Piece | None:
        pair = self._pair(left, right)
        return pair and _sql(pair[0].sql, " = ", pair[1].sql)

    def _aliased(self, rows: Rows) -> Rows:
        alias = f"t{next(self._names)}"
        values = [replace(value, sql=f"{alias}.{value.sql}") for value in rows.values]
        return Rows(_sql(rows.sql, f" {alias}"), values, rows.keyed)

    def _table(self, name: str | None = None) -> Rows:
        return self._aliased(
            self._tables[name or self._chance.choice(["customers", "orders", *self._tables])]
        )

    def _relation(self, outer: Scope, nest: int) -> Rows:
        if not nest or self._maybe(0.75):
            return self._table()
        inner = self._query(outer, nest - 1)
        return self._aliased(Rows(_sql("(", inner.sql, ")"), inner.values))

    def _lateral(self, left: Scope, nest: int) -> Rows:
        alias = f"t{next(self._names)}"
        if nest and self._maybe(0.5):
            table = self._table()
            shown = self._chance.choice(table.values)
            link = self._link(left, table.values) or "true"
            rows = _sql("select ", shown.sql, " from ", table.sql, " where ", link, " order by 1 limit 2")
            return Rows(_sql("lateral (", rows, f") {alias}(x)"), [replace(shown, sql=f"{alias}.x")])
        type, form = self._chance.choice(
            [
                ("int", "generate_series(1, <int> % 3)"),
                ("int", "unnest(<ints>)"),
                ("text", "unnest(<texts>)"),
                ("text", "lateral (values (<text>), (<text>))"),
                ("text", "jsonb_array_elements_text(jsonb_build_array(<text>, <int>))"),
            ]
        )
        return Rows(_sql(self._filled(form, left, 1), f" {alias}(x)"), [Value(f"{alias}.x", type)])

    def _source(self, outer: Scope, nest: int, first: str | None) -> Rows:
        rows = self._table(first) if first else self._relation(outer, nest)
        for _ in range(self._chance.choice([0, 0, 0, 1, 1, 2] if nest else [0, 0, 0, 1])):
            if self._maybe(0.2):
                right = self._lateral(rows.values, nest)
                joined = _optional(" left join ", right.sql, " on true") if self._maybe(0.4) else None
                joined = joined or _optional(" cross join ", right.sql)
            else:
                right = self._relation(outer, nest)
                kind = self._chance.choice(["", "", "left ", "left ", "right ", "full "])
                more = (
                    self._expression("bool", [*rows.values, *right.values], 1) if self._maybe(0.3) else None
                )
                link = self._link(rows.values, right.values) or "false"
                joined = _optional(
                    f" {kind}join ", right.sql, " on ", link, _optional(" and ", more) if more else ""
                )
            rows = Rows(_sql(rows.sql, joined), [*rows.values, *right.values], rows.keyed and right.keyed)
        return rows

    def _aggregate(self, type: str, scope: Scope, window: bool = False) -> Piece:
        ordered = [] if window else forms.ORDERED_AGGREGATES.get(type, [])
        form = self._chance.choice(forms.AGGREGATES.get(type, []) * 2 + ordered)
        if self._maybe(0.15) and form.endswith(")") and not form.startswith("round"):
            form += " filter (where <bool>)"
        return self._filled(form.replace("::numeric", "") if window else form, scope, 1)

    def _window(self, rows: Rows) -> Value:
        chance, scope = self._chance, rows.values
        partition = _optional("partition by ", chance.choice(scope).sql, " ") if self._maybe(0.7) else ""
        order = _sql("order by ", chance.choice(scope).sql, self._direction())
        frames = [
            "",
            "",
            " groups between 1 preceding and current row",
            " range unbounded preceding exclude group",
        ]
        type = chance.choice(list(forms.AGGREGATES))
        calls = [(type, self._aggregate(type, scope, window=True))] * 3
        calls += [("big", _sql("rank()")), ("big", _sql("dense_rank()")), ("float", _sql("cume_dist()"))]
        if rows.keyed:
            order = _sql(order, *(f", {value.sql}" for value in scope if value.key))
            frames += [" rows between 2 preceding and 1 following"] * 2
            calls += [("big", _sql("row_number()")), ("int", _sql("ntile(3)"))]
            shifts = "lag(<text>)", "lead(<text>, 2)", "first_value(<text>)", "last_value(<text>)"
            calls += [("text", self._filled(form, scope, 0)) for form in shifts]
        type, call = chance.choice(calls)
        whole = type in forms.AGGREGATES and call is calls[0][1] and self._maybe(0.4)
        return Value(
            _sql(call, " over (", partition, "" if whole else _sql(order, chance.choice(frames)), ")"), type
        )

    def _direction(self) -> str:
        return self._chance.choice(["", "", " desc", " nulls first", " desc nulls last"])

    def _grouped(self, scope: Scope) -> tuple[Piece, list[Value]]:
        chance = self._chance
        keys = chance.sample(scope, min(len(scope), chance.choice([0, 1, 1, 1, 2])))
        if keys and self._maybe(0.25):
            derived = self._expression(type := chance.choice(_COMMON), scope, 1)
            keys[0] = Value(str(derived), type) if re.search(r"\bt\d+\.", str(derived)) else keys[0]
        types = chance.choices(["big", "big", *forms.AGGREGATES, *forms.ORDERED_AGGREGATES], k=3)
        values = [*keys, *(Value(self._aggregate(type, scope), type) for type in types)]
        listed = ", ".join(str(key.sql) for key in keys)
        if not keys:
            return _sql(" group by ()" if self._maybe(0.2) else " having count(*) >= 0"), values
        if self._maybe(0.2):
            values.append(Value(f"grouping({keys[0].sql})", "int"))
            sets = f"grouping sets (({keys[0].sql}), ({listed}), ())"
            listed = chance.choice([f"rollup({listed})", f"cube({listed})", sets])
        having = _optional(" having ", self._expression("bool", values, 1)) if self._maybe(0.25) else ""
        return _sql(f" group by {listed}", having), values

    def _select(self, outer: Scope, nest: int, like: Scope | None, first: str | None = None) -> Rows:
        chance, rows = self._chance, self._source(outer, nest, first)
        scope = rows.values
        where = _optional(" where ", self._expression("bool", scope, 2, nest)) if self._maybe(0.55) else ""
        group: Piece | str = ""
        extra = []
        if self._maybe(0.3):
            (group, scope), nest = self._grouped(scope), 0
        elif self._maybe(0.2):
            extra = [self._window(rows)]

        def output(wanted: Value | None) -> Value:
            fitting = [value for value in (extra or scope) if not wanted or value.type == wanted.type]
            extra.clear()
            related = [value for value in fitting if wanted and wanted.kin and value.kin == wanted.kin]
            if fitting and self._maybe(0.65):
                return chance.choice(related or fitting)
            type = wanted.type if wanted else chance.choice(_ANY)
            return Value(self._expression(type, scope, 2, nest), type)

        outputs = list(map(output, like)) if like else [output(None) for _ in range(chance.randint(1, 4))]
        named = [_sql(value.sql, f" as c{place}") for place, value in enumerate(outputs, 1)]
        distinct = _optional("distinct ") if self._maybe(0.15) else ""
        sql = _sql("select ", distinct, _listed(named), " from ", rows.sql, where, group)
        return Rows(sql, [replace(v, sql=f"c{place}", key=False) for place, v in enumerate(outputs, 1)])

    def _query(self, outer: Scope, nest: int) -> Rows:
        chance = self._chance
        if nest == 2 and self._maybe(0.12):
            return Rows(self._whole_rows() if self._maybe(0.5) else self._rarer(), ())
        rows = self._select(outer, nest, None)
        sql = rows.sql
        if self._maybe(0.15):
            operator = chance.choice(
                ["union", "union all", "union all", "intersect", "except", "except all", "intersect all"]
            )
            sql = _sql(sql, _optional(f" {operator} ", self._select(outer, 0, rows.values).sql))
        elif self._maybe(0.05) and not str(sql).startswith("select distinct"):
            names = ", ".join(str(value.sql) for value in rows.values)
            return Rows(_sql("select distinct on (c1) * from (", sql, f") d order by {names}"), rows.values)
        if self._maybe(0.35):
            keys = ", ".join(
                f"{value.sql}{self._direction()}" for value in chance.sample(rows.values, len(rows.values))
            )
            cut = chance.choice(["", "", " limit 5", " limit 3 offset 2", " fetch first 4 rows only"])
            sql = _sql(sql, _optional(f" order by {keys}{cut}"))
        return Rows(sql, rows.values)

    def _rarer(self) -> Piece:
        """Sorting by what is not shown, ties, sets in the select list, named windows, and names that fail."""
        table, chance = self._table(), self._chance
        key = table.values[0].sql
        one, other = (value.sql for value in chance.sample(table.values, 2))
        rows = _sql(
            " from ", table.sql, _optional(" where ", self._lookup(table.values)) if self._maybe(0.5) else ""
        )
        shapes = [
            _sql("select ", one, rows, " order by ", other, self._direction(), ", ", key, " limit 6"),
            _sql("select ", one, " as x", rows, " order by x fetch first 2 rows with ties"),
            _sql("select distinct on (", one, ") ", other, rows, " order by ", one, ", ", key),
            _sql("select ", one, ", unnest(", self._expression("texts", table.values, 1), ")", rows),
            _sql(
                "select ", one, ", count(", other, ") over w", rows, " window w as (partition by ", one, ")"
            ),
            _sql("select ", one, ", sum(count(*)) over (order by ", one, ")", rows, " group by 1"),
            _sql("select ", one, ", ", other, rows, " group by ", key),
            _sql("select array_agg(", one, " order by ", other, ", ", key, ")", rows),
            _sql("select (select ", one, rows, ")"),
            _sql("select ", chance.choice(["ssn", "risk", "nothing", "ctid.x"]), rows),
            _sql("select ", one, " + ", other, " is null", rows, " limit 0"),
        ]
        return chance.choice(shapes)

    def _whole_rows(self) -> Piece:
        """Stars, whole-row references, joins by name, and columns that are left to name themselves."""
        table = self._table()
        alias = str(table.values[0].sql).partition(".")[0]
        unnamed = self._expression(self._chance.choice(_ANY), table.values, 2, 1)
        shown: list[Piece | str] = [
            "*",
            alias,
            f"row_to_json({alias})",
            f"to_jsonb({alias})",
            f"{alias}::text",
            unnamed,
            unnamed,
        ]
        where = _optional(" where ", self._lookup(table.values))
        if self._maybe(0.25):
            kind = self._chance.choice(["", "left ", "full "])
            using = self._chance.choice(["card", "account", "passport", "card, account", "id"])
            return _sql(f"select * from customers {kind}join orders using ({using})")
        return _sql("select ", self._chance.choice(shown), " from ", table.sql, where)


def _constant(value: object) -> str:
    if isinstance(value, bool | int | float) or type(value).__name__ == "Decimal":
        return str(value).lower()
    return "'" + str(value).replace("'", "''") + "'"
