"""Splits a SELECT in DuckDB's dialect into what the worker runs and what the key holder finishes.

The worker gets the conditions, keys and aggregates that use only clear columns. Whatever compares an
encrypted column is refused before anything is sent. HAVING, ORDER BY and LIMIT run after decryption.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Final

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from louver.encrypted.aggregates import FORMULAS, Formula
from louver.encrypted.engine import ROWS
from louver.encrypted.polynomials import (
    Factor,
    Polynomial,
    Reader,
    Value,
    check_clear,
    secrets_in,
    sql_of,
    times,
)
from louver.encrypted.profiles import PROFILES
from louver.encrypted.queries import GROUP, Query
from louver.encrypted.tables import RESERVED, Layout, unpack
from louver.encrypted.totals import Term
from louver.errors import BAD_VALUE, NO_COLUMN, NO_TABLE, SYNTAX, TOO_BIG, TOO_DEEP, UNSUPPORTED, Refusal

_CLAUSES: Final = {"expressions", "from_", "where", "group", "having", "order", "limit", "offset", "distinct"}
_LONGEST: Final = 1 << 20
_DEEPEST: Final = 250
_NOT_GROUPED: Final = "42803"
_OFFER: Final = f"Encrypted columns have: {', '.join(formula.name for formula in FORMULAS.values())}."


@dataclass(frozen=True)
class Aggregate:
    """`sums` are the number of rows, then the formula's. The flags are those of `Reader`."""

    formula: Formula
    sums: list[Polynomial]
    inexact: bool
    fractional: bool


def parse(sql: str, params: Sequence[Any]) -> tuple[exp.Select, str]:
    """The statement with its parameters in place, and its table's name."""
    if len(sql) > _LONGEST:
        raise Refusal(TOO_BIG, f"the query is over the limit of {_LONGEST >> 20} MB")
    try:
        statements = [
            one for one in sqlglot.parse(sql, "duckdb") if one and not isinstance(one, exp.Semicolon)
        ]
    except SqlglotError as error:
        at = error.errors[0]["highlight"] if isinstance(error, ParseError) and error.errors else None
        raise Refusal(
            SYNTAX, f'syntax error at or near "{at}"' if at else "the query has a syntax error"
        ) from None
    level = statements
    for _ in range(_DEEPEST):
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        raise Refusal(TOO_DEEP, "the query is nested too deeply")
    select = statements[0] if len(statements) == 1 else None
    source = (
        select.args["from_"].this if isinstance(select, exp.Select) and select.args.get("from_") else None
    )
    if (
        not isinstance(select, exp.Select)
        or not isinstance(source, exp.Table)
        or not _uses(select) <= _CLAUSES
        or not _uses(source) <= {"this", "alias"}
        or source.alias_column_names
        or len(list(select.find_all(exp.Query))) > 1
    ):
        raise Refusal(
            UNSUPPORTED, "an encrypted query is one SELECT from one table, with no join or subquery"
        )
    for place in list(select.find_all(exp.Placeholder)):
        if not (place.name.isdecimal() and 0 < int(place.name) <= len(params)):
            raise Refusal(BAD_VALUE, f"parameters are written $1, $2 and so on, and {len(params)} were given")
        try:
            place.replace(exp.paren(exp.convert(params[int(place.name) - 1])))
        except ValueError:
            raise Refusal(BAD_VALUE, f"parameter ${place.name} has a type that SQL lacks") from None
    for call in list(select.find_all(exp.Anonymous)):
        if call.name.lower() == "mean" and len(call.expressions) == 1:
            call.replace(exp.Avg(this=call.expressions[0]))
    return select, source.name


class Plan:
    """`query` is for the worker. `finish` is SQL over its groups, followed by a column for each of
    `aggregates`; it gives the columns that `names` names. The table must be in `profile` by then."""

    def __init__(self, select: exp.Select, layout: Layout) -> None:
        self._encrypted, self.profile = layout.encrypted, layout.profile
        self.query = Query(layout, "true", [], [], [], [])
        self.aggregates: list[Aggregate] = []
        self._aliases = {item.alias.lower(): item for item in select.expressions if item.alias}
        self._resolve(select, [*unpack(layout.clear).column_names, *layout.encrypted])
        self.names = list(map(_heading, select.expressions))
        if where := select.args.get("where"):
            self.query.condition = self._clear(where.this, "WHERE")
        self._keys = [self._key(key, select) for key in _keys(select)]
        self.query.keys = [self._clear(key, "GROUP BY") for key in self._keys]
        having = select.args.get("having")
        select.set("where", having and exp.Where(this=having.this))
        for clause in "group", "having", "from_":
            select.set(clause, None)
        outer = select.transform(self._finishing)
        if not (self._keys or self.query.aggregates or self.aggregates):
            raise Refusal(UNSUPPORTED, "an encrypted table answers only aggregates", _OFFER)
        # Ties keep the keys' order. This also makes DuckDB refuse an aggregate that went unnoticed here.
        if isinstance(outer, exp.Select) and not _by_all(outer):
            outer = outer.order_by(exp.column(GROUP, quoted=True))
        self.finish = sql_of(outer.from_(exp.table_(ROWS, quoted=True)))  # type: ignore[attr-defined]

    def _resolve(self, select: exp.Select, names: list[str]) -> None:
        """Gives each column one spelling, so that equal expressions are equal trees."""
        known, table = {name.lower(): name for name in names}, select.args["from_"].this.alias_or_name
        if select.find(exp.Columns, exp.PositionalColumn) or any(
            not isinstance(star.parent, exp.Count) for star in select.find_all(exp.Star)
        ):
            raise Refusal(UNSUPPORTED, "an encrypted table answers only aggregates", _OFFER)
        for column in list(select.find_all(exp.Column)):
            name, clause = (
                column.name.lower(),
                column.find_ancestor(exp.Order, exp.Having, exp.Group, exp.AggFunc),
            )
            if column.table and column.table.lower() != table.lower():
                raise Refusal(NO_TABLE, f"the query has no table {column.table}")
            ordering = isinstance(column.parent, exp.Ordered) and column.parent.parent is select.args.get(
                "order"
            )
            aliased = (
                name in self._aliases and not column.table and not isinstance(clause, exp.AggFunc | None)
            )
            if aliased and (
                ordering
                or name not in known
                or (isinstance(clause, exp.Having) and known[name] in self._encrypted)
            ):
                column.replace(exp.Var(this=sql_of(exp.to_identifier(name, quoted=True))))
            elif name in known:
                column.replace(exp.column(known[name], quoted=True))
            else:
                raise Refusal(
                    NO_COLUMN, f'column "{column.name}" does not exist', f"There are: {', '.join(names)}."
                )

    def _key(self, key: exp.Expr, select: exp.Select) -> exp.Expr:
        if key.is_int:
            if not 0 < key.to_py() <= len(select.expressions):
                raise Refusal(NO_COLUMN, f"GROUP BY position {key.name} is not in the select list")
            key = select.expressions[key.to_py() - 1].unalias()
        elif isinstance(key, exp.Var):
            key = self._aliases[key.name[1:-1].replace('""', '"')].this
        return key.unnest().copy()

    def _clear(self, node: exp.Expr, place: str) -> str:
        check_clear(node, self._encrypted, place)
        return sql_of(node)

    def _finishing(self, node: exp.Expr) -> exp.Expr:
        """A key or an aggregate becomes the column that holds it."""
        call = node.this if isinstance(node, exp.Filter) else node
        if node in self._keys and not node.is_int:
            return _column(self._keys.index(node))
        if isinstance(call, exp.AggFunc) and not _windowed(node):
            if secrets_in(node, self._encrypted):
                self.aggregates.append(self._aggregate(node, call))
                return _column(f"e{len(self.aggregates) - 1}")
            self.query.aggregates.append(sql_of(node))
            return _column(len(self._keys) + len(self.query.aggregates) - 1)
        if isinstance(node, exp.Column):
            if node.name in self._encrypted:
                raise Refusal(UNSUPPORTED, f"column {node.name} is encrypted, and must be aggregated", _OFFER)
            raise Refusal(_NOT_GROUPED, f"column {node.name} must be in GROUP BY or in an aggregate")
        return node

    def _aggregate(self, node: exp.Expr, call: exp.AggFunc) -> Aggregate:
        formula = FORMULAS.get(type(call))
        arguments = list(call.iter_expressions())
        if formula is None or call.find(exp.Distinct) or len(arguments) != 1 + ("y" in formula.sums):
            name = f"{_heading(call)}{' DISTINCT' if call.find(exp.Distinct) else ''}"
            raise Refusal(UNSUPPORTED, f"{name} cannot be computed so on an encrypted column", _OFFER)
        reader = Reader(self._encrypted)
        if node is not call:
            check_clear(node.expression, self._encrypted, "FILTER")
        values = dict(zip("xy", map(reader.value, arguments), strict=False))
        if node is not call:
            values["x"] = reader.choice(node.expression.this, values["x"], Value({}, {}))
        rows = reduce(times, (value.presence for value in values.values()))
        sums = [reduce(times, (values[name].amount for name in names), rows) for names in ("", *formula.sums)]
        for monomial in (monomial for polynomial in sums for monomial in polynomial):
            self._ask_for(monomial)
        return Aggregate(formula, sums, reader.inexact, reader.fractional)

    def _ask_for(self, monomial: tuple[Factor, ...]) -> None:
        query, term = self.query, term_of(monomial)
        if len(term) > PROFILES[self.profile].factors:
            self.profile = "standard" if len(term) <= PROFILES["standard"].factors else "deep"
        if len(term) > (most := PROFILES[self.profile].factors):
            nulls = "The NULLs of a column count as a factor. " if any(absence for _, absence in term) else ""
            raise Refusal(
                UNSUPPORTED,
                f"this multiplies {len(term)} encrypted factors, and the limit is {most}",
                f"{nulls}Upload the product as a column.",
            )
        if term and term not in query.terms:
            query.terms.append(term)
        query.factors = list(dict.fromkeys([*query.factors, *(one.name for one in monomial if one.clear)]))


def term_of(monomial: tuple[Factor, ...]) -> Term:
    return tuple((factor.name, factor.absence) for factor in monomial if not factor.clear)


def _uses(node: exp.Expr) -> set[str]:
    return {name for name, value in node.args.items() if value}


def _keys(select: exp.Select) -> list[exp.Expr]:
    group = select.args.get("group") or exp.Group()
    if not _uses(group) <= {"expressions", "all"} or group.find(
        exp.Rollup, exp.Cube, exp.GroupingSets, exp.Tuple
    ):
        raise Refusal(UNSUPPORTED, "an encrypted query groups by a plain list, with no ROLLUP, CUBE or sets")
    if group.args.get("all"):
        return [
            item.unalias()
            for item in select.expressions
            if item.find(exp.Column) and not item.find(exp.AggFunc)
        ]
    return list(group.expressions)


def _by_all(select: exp.Select) -> bool:
    order = select.args.get("order")
    return order is not None and sql_of(order.expressions[0].this).upper() == "ALL"


def _windowed(node: exp.Expr) -> bool:
    node = node.parent if isinstance(node.parent, exp.Filter) and node.arg_key == "this" else node
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def _column(name: object) -> exp.Column:
    return exp.column(f"{RESERVED}{name}", quoted=True)


def _heading(item: exp.Expr) -> str:
    """As PostgreSQL names a column, like every other answer of Louver's."""
    if isinstance(item, exp.Alias | exp.Column):
        return item.alias_or_name
    if isinstance(item, exp.Cast | exp.Paren | exp.Filter | exp.Window):
        return _heading(item.this)
    name = sql_of(item).partition("(")[0].lower()
    return name if isinstance(item, exp.Func) and name.isidentifier() else "?column?"
