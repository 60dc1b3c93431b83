"""Seeded, well-typed queries on the shop, each with one right answer."""

from __future__ import annotations

import re
from dataclasses import replace

from testbed.oracle import forms, shop
from testbed.oracle.expressions import ANY, COMMON, Expressions
from testbed.oracle.pieces import Piece, Rows, Scope, Value, listed, optional, text


class Queries(Expressions):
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
            start = text(f"select {columns}, 1 as n from (", inner.sql, ") s")
            again = f" union all select {columns}, n + 1 from {name} where n < 3"
            inner, kind = Rows(text(start, again), [*inner.values, Value("n", "int")]), "recursive"
        self._tables[name] = Rows(text(name), inner.values)
        body = self._select((), 1, None, first=name)
        del self._tables[name]
        head = f"with recursive {name} as (" if kind == "recursive" else f"with {name} as {kind}("
        return text(head, inner.sql, ") ", body.sql)

    def failing(self) -> Piece:
        """One expression that may fail, placed so that every row of the copy meets it."""
        table = self._table()
        risk = self._filled(self._chance.choice(forms.FAILING), table.values, 0)
        shapes = [
            text("select ", risk, " from ", table.sql),
            text("select count(*) from ", table.sql, " where ", risk, " is not null"),
            text("select count(", risk, ") from ", table.sql),
            text("select x from (select ", risk, " as x from ", table.sql, ") s where x is null"),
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
            text("select count(*) from ", rows.sql, " where ", risk, optional(" and ", lookup)),
            text("select count(*) from ", rows.sql, " join ", other.sql, " on ", link, " and ", risk),
            text("select count(*) from ", rows.sql, " left join ", other.sql, " on ", link, " and ", risk),
            text(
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
            text("select count(*) from (select ", risk, " as x, ", shown, " from ", rows.sql, ") s where x"),
            text(
                "with w as (select ",
                risk,
                " as x from ",
                rows.sql,
                " union all select true) select count(*) from w where x",
            ),
            text(
                "select count(*) from (select 1 from ", rows.sql, " group by ", risk, " having ", risk, ") s"
            ),
        ]
        return self._chance.choice(shapes)

    def unordered(self) -> Piece:
        """A query on one table whose answer depends on the order in which its rows are read."""
        table = self._table()
        chosen = self._chance.sample(table.values, self._chance.randint(1, 2))
        names, first = listed([value.sql for value in chosen]), chosen[0].sql
        rows = text(
            " from ", table.sql, optional(" where ", self._lookup(table.values)) if self._maybe(0.6) else ""
        )
        shapes = [
            text("select ", names, rows),
            text("select ", names, rows, " limit 5"),
            text("select distinct ", names, rows, " limit 5"),
            text("select ", first, ", count(*)", rows, " group by 1"),
            text("select string_agg(", first, "::text, ',')", rows),
            text("select ", names, ", row_number() over ()", rows),
            text("select ", table.values[0].sql, rows, " order by ", first, " limit 7"),
        ]
        return self._chance.choice(shapes)

    def _relation(self, outer: Scope, nest: int) -> Rows:
        if not nest or self._maybe(0.75):
            return self._table()
        inner = self._query(outer, nest - 1)
        return self._aliased(Rows(text("(", inner.sql, ")"), inner.values))

    def _lateral(self, left: Scope, nest: int) -> Rows:
        alias = f"t{next(self._names)}"
        if nest and self._maybe(0.5):
            table = self._table()
            shown = self._chance.choice(table.values)
            link = self._link(left, table.values) or "true"
            rows = text("select ", shown.sql, " from ", table.sql, " where ", link, " order by 1 limit 2")
            return Rows(text("lateral (", rows, f") {alias}(x)"), [replace(shown, sql=f"{alias}.x")])
        type, form = self._chance.choice(
            [
                ("int", "generate_series(1, <int> % 3)"),
                ("int", "unnest(<ints>)"),
                ("text", "unnest(<texts>)"),
                ("text", "lateral (values (<text>), (<text>))"),
                ("text", "jsonb_array_elements_text(jsonb_build_array(<text>, <int>))"),
            ]
        )
        return Rows(text(self._filled(form, left, 1), f" {alias}(x)"), [Value(f"{alias}.x", type)])

    def _source(self, outer: Scope, nest: int, first: str | None) -> Rows:
        rows = self._table(first) if first else self._relation(outer, nest)
        for _ in range(self._chance.choice([0, 0, 0, 1, 1, 2] if nest else [0, 0, 0, 1])):
            if self._maybe(0.2):
                right = self._lateral(rows.values, nest)
                joined = optional(" left join ", right.sql, " on true") if self._maybe(0.4) else None
                joined = joined or optional(" cross join ", right.sql)
            else:
                right = self._relation(outer, nest)
                kind = self._chance.choice(["", "", "left ", "left ", "right ", "full "])
                more = (
                    self._expression("bool", [*rows.values, *right.values], 1) if self._maybe(0.3) else None
                )
                link = self._link(rows.values, right.values) or "false"
                joined = optional(
                    f" {kind}join ", right.sql, " on ", link, optional(" and ", more) if more else ""
                )
            rows = Rows(text(rows.sql, joined), [*rows.values, *right.values], rows.keyed and right.keyed)
        return rows

    def _grouped(self, scope: Scope) -> tuple[Piece, list[Value]]:
        chance = self._chance
        keys = chance.sample(scope, min(len(scope), chance.choice([0, 1, 1, 1, 2])))
        if keys and self._maybe(0.25):
            derived = self._expression(type := chance.choice(COMMON), scope, 1)
            keys[0] = Value(str(derived), type) if re.search(r"\bt\d+\.", str(derived)) else keys[0]
        types = chance.choices(["big", "big", *forms.AGGREGATES, *forms.ORDERED_AGGREGATES], k=3)
        values = [*keys, *(Value(self._aggregate(type, scope), type) for type in types)]
        listed = ", ".join(str(key.sql) for key in keys)
        if not keys:
            return text(" group by ()" if self._maybe(0.2) else " having count(*) >= 0"), values
        if self._maybe(0.2):
            values.append(Value(f"grouping({keys[0].sql})", "int"))
            sets = f"grouping sets (({keys[0].sql}), ({listed}), ())"
            listed = chance.choice([f"rollup({listed})", f"cube({listed})", sets])
        having = optional(" having ", self._expression("bool", values, 1)) if self._maybe(0.25) else ""
        return text(f" group by {listed}", having), values

    def _select(self, outer: Scope, nest: int, like: Scope | None, first: str | None = None) -> Rows:
        chance, rows = self._chance, self._source(outer, nest, first)
        scope = rows.values
        where = optional(" where ", self._expression("bool", scope, 2, nest)) if self._maybe(0.55) else ""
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
            type = wanted.type if wanted else chance.choice(ANY)
            return Value(self._expression(type, scope, 2, nest), type)

        outputs = list(map(output, like)) if like else [output(None) for _ in range(chance.randint(1, 4))]
        named = [text(value.sql, f" as c{place}") for place, value in enumerate(outputs, 1)]
        distinct = optional("distinct ") if self._maybe(0.15) else ""
        sql = text("select ", distinct, listed(named), " from ", rows.sql, where, group)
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
            sql = text(sql, optional(f" {operator} ", self._select(outer, 0, rows.values).sql))
        elif self._maybe(0.05) and not str(sql).startswith("select distinct"):
            names = ", ".join(str(value.sql) for value in rows.values)
            return Rows(text("select distinct on (c1) * from (", sql, f") d order by {names}"), rows.values)
        if self._maybe(0.35):
            keys = ", ".join(
                f"{value.sql}{self._direction()}" for value in chance.sample(rows.values, len(rows.values))
            )
            cut = chance.choice(["", "", " limit 5", " limit 3 offset 2", " fetch first 4 rows only"])
            sql = text(sql, optional(f" order by {keys}{cut}"))
        return Rows(sql, rows.values)

    def _rarer(self) -> Piece:
        """Sorting by what is not shown, ties, sets in the select list, named windows, and names that fail."""
        table, chance = self._table(), self._chance
        key = table.values[0].sql
        one, other = (value.sql for value in chance.sample(table.values, 2))
        rows = text(
            " from ", table.sql, optional(" where ", self._lookup(table.values)) if self._maybe(0.5) else ""
        )
        shapes = [
            text("select ", one, rows, " order by ", other, self._direction(), ", ", key, " limit 6"),
            text("select ", one, " as x", rows, " order by x fetch first 2 rows with ties"),
            text("select distinct on (", one, ") ", other, rows, " order by ", one, ", ", key),
            text("select ", one, ", unnest(", self._expression("texts", table.values, 1), ")", rows),
            text(
                "select ", one, ", count(", other, ") over w", rows, " window w as (partition by ", one, ")"
            ),
            text("select ", one, ", sum(count(*)) over (order by ", one, ")", rows, " group by 1"),
            text("select ", one, ", ", other, rows, " group by ", key),
            text("select array_agg(", one, " order by ", other, ", ", key, ")", rows),
            text("select (select ", one, rows, ")"),
            text("select ", chance.choice(["ssn", "risk", "nothing", "ctid.x"]), rows),
            text("select ", one, " + ", other, " is null", rows, " limit 0"),
        ]
        return chance.choice(shapes)

    def _whole_rows(self) -> Piece:
        """Stars, whole-row references, joins by name, and columns that are left to name themselves."""
        table = self._table()
        alias = str(table.values[0].sql).partition(".")[0]
        unnamed = self._expression(self._chance.choice(ANY), table.values, 2, 1)
        shown: list[Piece | str] = [
            "*",
            alias,
            f"row_to_json({alias})",
            f"to_jsonb({alias})",
            f"{alias}::text",
            unnamed,
            unnamed,
        ]
        where = optional(" where ", self._lookup(table.values))
        if self._maybe(0.25):
            kind = self._chance.choice(["", "left ", "full "])
            using = self._chance.choice(["card", "account", "passport", "card, account", "id"])
            return text(f"select * from customers {kind}join orders using ({using})")
        return text("select ", self._chance.choice(shown), " from ", table.sql, where)
