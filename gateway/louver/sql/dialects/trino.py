"""Trino's dialect. Its integers and decimals fail as PostgreSQL's do; its floats must be made to.

To Trino NaN is unequal to everything, and to PostgreSQL it is equal to itself and above all else.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from louver.sql.castable import CASTABLE
from louver.sql.dialects.portable.fixed_point import FixedPointWriter
from louver.sql.dialects.portable.forms import family
from louver.sql.dialects.portable.lookups import Hint, Stored
from louver.sql.dialects.portable.shapes import contains
from louver.sql.dialects.portable.tabled import ENDLESS
from louver.sql.dialects.writer import Untranslatable, Writer, signature
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    Expr,
    Frame,
    Join,
    Query,
    Select,
    SortKey,
    Subquery,
    Window,
)
from louver.sql.walk import conjuncts, outer_columns, text_of, walk
from louver_connectors.catalog import StoreColumn
from louver_connectors.types import BOOL, SqlType

_TYPES = {
    "bool": "boolean",
    "int2": "smallint",
    "int4": "integer",
    "int8": "bigint",
    "float4": "real",
    "float8": "double",
    "numeric": "decimal(1, 0)",
    "bytea": "varbinary",
    "date": "date",
    "time": "time(6)",
    "timestamp": "timestamp(6)",
    "timestamptz": "timestamp(6)",
}
_FLOATS = ("float", "float4")
_OVERFLOW = "22003"
_UNITS = ("year", "quarter", "month", "day", "hour", "minute")

_TRIMMED = "rtrim(rtrim({}, '0'), '.')"
_FLOAT_TEXT = (
    "(CASE WHEN NOT is_finite({0}) THEN CAST({0} AS varchar)"
    " WHEN {0} = 0 THEN replace(CAST({0} AS varchar), 'E0') WHEN abs({0}) >= 1e-4 AND abs({0}) < 1e15 THEN "
    + _TRIMMED.format("CAST(CAST(CAST({0} AS varchar) AS decimal(38, 22)) AS varchar)")
    + " WHEN {0} IS NOT NULL THEN "
    + _TRIMMED.format("split_part(CAST({0} AS varchar), 'E', 1)")
    + " || format('e%+03d', CAST(split_part(CAST({0} AS varchar), 'E', 2) AS integer)) END)"
)
_RINT = "IF(abs({0} % 1) = 5e-1, 2 * round({0} / 2), round({0}))"
# Java gives NaN for these.
_POWER = "IF({0} = 1 AND NOT is_finite({1}) OR {0} = -1 AND is_infinite({1}), 1e0, power({0}, {1}))"
_LEFT, _RIGHT = "CAST({0} AS bigint)", "CAST({1} AS bigint)"

_FORMS = {
    "now()": "localtimestamp(6)",
    "random": "rand()",
    "is distinct from": "({0} IS DISTINCT FROM {1})",
    "strict greatest": "greatest({0}, {1})",
    "strict least": "least({0}, {1})",
    **{f"{sign}(int,int)": f"({_LEFT} {sign} {_RIGHT})" for sign in "+-*/%"},
    "-(int)": f"(0 - {_LEFT})",
    "abs(int)": f"abs({_LEFT})",
    **{f"{sign}(float,float)": f"({{0}} {sign} {{1}})" for sign in "+-*/"},
    **{
        f"{name}(float)": f"{name}({{0}})"
        for name in ("-", "abs", "sqrt", "ln", "exp", "log10", "floor", "ceil")
    },
    **{f"is nan({kind})": "is_nan({0})" for kind in _FLOATS},
    "round(float)": _RINT,
    "trunc(float)": "truncate({0})",
    "sign(float)": "IF(is_nan({0}), 0e0, sign({0}) + 0e0)",
    "log(float)": "log10({0})",
    "power(float,float)": _POWER,
    **{f"{sign}(numeric,numeric)": f"({{0}} {sign} {{1}})" for sign in "+-*%"},
    "-(numeric)": "(0 - {0})",
    "abs(numeric)": "abs({0})",
    "round": "{0}",
    "trunc": "truncate({0}, {1})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "with scale(numeric,int)": "(CAST({0} AS varchar) || ':' || CAST({1} AS varchar))",
    "unfinished": "({0} || '/' || {1})",
    "||(text,text)": "({0} || {1})",
    **{f"{name}(text)": f"{name}({{0}})" for name in ("upper", "lower", "reverse")},
    "md5(text)": "lower(to_hex(md5(to_utf8({0}))))",
    "btrim(text)": "trim({0}, ' ')",
    "ltrim(text)": "ltrim({0}, ' ')",
    "rtrim(text)": "rtrim({0}, ' ')",
    "right(text,int)": "reverse(substr(reverse({0}), 1, {1}))",
    "strpos(text,text)": "strpos({0}, {1})",
    "repeat(text,int)": "lpad('', greatest({1}, 0), {0})",
    "split_part(text,text,int)": "COALESCE(split_part({0}, {1}, {2}), substr({0}, 1, 0))",
    **{f"extract {unit}(timestamp)": f"{unit}({{0}})" for unit in (*_UNITS, "week", "doy")},
    "extract dow(timestamp)": "(dow({0}) % 7)",
    "extract isodow(timestamp)": "dow({0})",
    **{f"date_trunc {u}(timestamp)": f"date_trunc('{u}', {{0}})" for u in (*_UNITS, "week", "second")},
    **{f"add {unit}s(timestamp,int)": f"date_add('{unit}', {{1}}, {{0}})" for unit in ("month", "day")},
    "+(date,int)": "date_add('day', {1}, {0})",
    "-(date,int)": f"date_add('day', 0 - {_RIGHT}, {{0}})",
    "-(date,date)": "date_diff('day', {1}, {0})",
    **{f"float({kind})": "CAST({0} AS double)" for kind in ("int", "numeric", "float4")},
    **{f"text({kind})": "CAST({0} AS varchar)" for kind in ("int", "numeric", "date")},
    "matches": "regexp_like({0}, {1})",
    **{f"read {name}(text)": f"CAST({{0}} AS {_TYPES[name]})" for name in CASTABLE},
    "in zone(instant,text)": "CAST(at_timezone(with_timezone({0}, 'UTC'), {1}) AS timestamp(6))",
    "text(float)": _FLOAT_TEXT,
    "text(time)": _TRIMMED.format("CAST(CAST({0} AS time(6)) AS varchar)"),
    "text(timestamp)": _TRIMMED.format("CAST(CAST({0} AS timestamp(6)) AS varchar)"),
    "date(timestamp)": "CAST({0} AS date)",
    "timestamp(date)": "CAST({0} AS timestamp(6))",
    "sum(numeric)": "sum({distinct}{0}){over}",
    **{f"{name}(float)": f"{name}({{distinct}}{{0}}){{over}}" for name in ("sum", "avg")},
    **{
        f"{a}_{b}(float)": f"{a}_{b}({{distinct}}{{0}}){{over}}"
        for a in ("var", "stddev")
        for b in ("pop", "samp")
    },
    "max(float)": "IF(bool_or(is_nan({0})){over}, nan(), max({0}){over})",
    "max(float4)": "IF(bool_or(is_nan({0})){over}, CAST(nan() AS real), max({0}){over})",
    "percent_rank()": "percent_rank(){over}",
    "cume_dist()": "cume_dist(){over}",
}

_LITERALS = {
    "bool": "{0}",
    "int": "BIGINT '{0}'",
    "float": "CAST('{0}' AS double)",
    "float4": "CAST('{0}' AS real)",
    "numeric": "DECIMAL '{0}'",
    "bytea": "X'{0}'",
    "date": "DATE '{0}'",
    "time": "TIME '{0}'",
    "timestamp": "TIMESTAMP '{0}'",
}


def _can_overflow(value: Expr) -> bool:
    if not isinstance(value, Call) or value.type.name != "float8":
        return False
    return value.name in ("exp", "power") or (value.name in ("+", "-", "*", "/") and len(value.args) == 2)


def _operands(value: Expr) -> Iterator[Expr]:
    """What a run of sums and products is computed from."""
    assert isinstance(value, Call)
    for arg in value.args:
        yield from _operands(arg) if _extends(value, arg) else [arg]


def _extends(value: Call, arg: Expr) -> bool:
    """Whether an overflow in `arg` is sure to show in `value`."""
    return _can_overflow(arg) and (
        value.name in ("+", "-", "*") or (value.name == "/" and arg is not value.args[1])
    )


class TrinoWriter(FixedPointWriter):
    forms = _FORMS
    literals = _LITERALS
    digits = 38
    own_failures = frozenset({"/(int,int)", "%(int,int)", "/(numeric,numeric)", "%(numeric,numeric)"})

    def null(self, type: SqlType) -> str:
        return f"CAST(NULL AS {_TYPES.get(type.name, 'varchar')})"

    def unless(self, condition: str, sqlstate: str, value: str) -> str:
        return f"IF({condition}, fail('louver {sqlstate}'), {value})"

    def whole(self, sql: str, type: SqlType) -> str:
        return f"CAST({sql} AS {_TYPES[type.name]})"

    # Tables

    def store_column(self, sql: str, column: StoreColumn) -> str:
        kind, native = family(column.type), column.native
        if kind == "json" or native.startswith(("array", "map", "row")):
            return f"json_format(CAST({sql} AS json))"
        if column.foreign or kind == "uuid":
            return f"CAST({sql} AS varchar)"
        if native.startswith("char"):
            return f"rtrim(CAST({sql} AS varchar), ' ')"
        if kind == "instant":
            return f"CAST({sql} AT TIME ZONE 'UTC' AS timestamp(6))"
        return (
            f"CAST({sql} AS {_TYPES[column.type.name]})"
            if re.fullmatch(r"time\w*\(([7-9]|1\d)\)", native)
            else sql
        )

    def converts(self, column: StoreColumn) -> bool:
        return column.type.name == "uuid" or bool(re.fullmatch(r"timestamp\([0-6]\) with .*", column.native))

    def hint(self, node: Hint) -> Sequence[str] | None:
        """These let a connector skip files and partitions."""
        if any(
            isinstance(other, Stored) or contains((other,), Column) or self.beyond(other)
            for other in node.others
        ):
            return None
        if node.stored.type.name != "uuid":
            return [f"with_timezone({self.expr(other)}, 'UTC')" for other in node.others]
        return (
            [f"CAST({self.expr(other)} AS uuid)" for other in node.others]
            if node.operator in ("=", "in")
            else None
        )

    def barrier(self, node: Query) -> str:
        """Trino moves no condition past a value that it takes to be random; a LIMIT would use one node."""
        assert isinstance(node, Select)
        return self.query(replace(node, outputs=tuple(Call(v.type, "opaque", (v,)) for v in node.outputs)))

    def join(self, node: Join) -> str:
        parts = walk(node.on, subqueries=False) if node.on else ()
        if any(isinstance(part, Subquery) and outer_columns(part) for part in parts):
            raise Untranslatable("a subquery on the rows being joined")
        return super().join(node)

    # Queries

    def cte(self, node: Cte) -> str:
        if node.recursive or outer_columns(node):
            raise Untranslatable("a recursive or correlated CTE")
        return super().cte(node)

    def group_by(self, node: Select) -> str:
        if node.grouping_sets is not None and not all(type(key) is Column for key in node.group or ()):
            raise Untranslatable("grouping sets of expressions")
        return Writer.group_by(self, node)

    def sort_key(self, key: SortKey) -> str:
        """Only in the default order does Trino put NaN above all numbers."""
        if family(key.value.type) in _FLOATS and (key.descending or key.nulls_first):
            first = replace(key, value=Call(BOOL, "is nan", (key.value,)))
            return f"{super().sort_key(first)}, {super().sort_key(key)}"
        return super().sort_key(key)

    def limit(self, node: Select) -> str:
        offset, limit = self.count(node.offset, 0), self.count(node.limit, ENDLESS)
        skip = f" OFFSET {offset}" if offset else ""
        if limit == ENDLESS:
            return skip
        # A sort keeps no more of its first rows than an integer can count.
        if offset + limit >= 2**31:
            raise Untranslatable("so large a LIMIT")
        return skip + (
            f" FETCH FIRST {limit} ROWS WITH TIES" if node.with_ties and limit else f" LIMIT {limit}"
        )

    def subquery(self, node: Subquery) -> str:
        """Trino runs a correlated subquery only where it can turn it into a join."""
        if len(node.operands) > 1 or any(family(operand.type) in _FLOATS for operand in node.operands):
            raise Untranslatable("IN over a subquery of floats or of rows")
        if outer := set(outer_columns(query := node.query)):
            if not isinstance(query, Select) or not query.source or query.distinct or query.group:
                raise Untranslatable("this correlated subquery")
            conditions = conjuncts(query.where)
            elsewhere = [replace(query, where=None), *(c for c in conditions if contains((c,), Subquery))]
            if (
                any(outer.intersection(outer_columns(part)) for part in elsewhere)
                or query.limit
                or query.offset
                or contains(query.outputs, Window)
                or (query.group is not None and node.kind != "scalar")
            ):
                raise Untranslatable("this correlated subquery")
        return super().subquery(node)

    # Values

    def compare(self, operator: str, left: Expr, right: Expr) -> str:
        if family(left.type) not in _FLOATS:
            return super().compare(operator, left, right)
        if operator in ("<", "<="):
            return self.compare(operator.replace("<", ">"), right, left)
        if operator == "<>":
            return f"(NOT {self.compare('=', left, right)})"
        one, other = self.expr(left), self.expr(right)
        plain, numbers = f"{one} {operator} {other}", [text_of(v) not in (None, "NaN") for v in (left, right)]
        if numbers[0] or (numbers[1] and operator == "="):
            return f"({plain})"
        test = {"=": "is_nan({})", ">": "NOT is_nan({})", ">=": "{} IS NOT NULL"}[operator].format(other)
        return f"({plain} OR is_nan({one}){'' if numbers[1] else f' AND {test}'})"

    def call(self, node: Call) -> str:
        name, args = node.name, node.args
        if name == "opaque":
            return f"IF(rand() < 1e0, {self.expr(args[0])})"
        if name == "grouping":
            return f"grouping({self.exprs(args)})"
        if name == "unchecked":
            return self._unchecked(args[0])
        if name == "add microseconds" and (micros := int(text_of(args[1]) or 0)) % 1000 == 0:
            moment = f"CAST({self.expr(args[0])} AS timestamp(6))"
            return f"date_add('millisecond', {micros // 1000}, {moment})"
        if _can_overflow(node) and not self.total:
            sql = self._unchecked(node)
            finite = "".join(f" AND is_finite({self.expr(v)})" for v in dict.fromkeys(_operands(node)))
            return self.unless(f"NOT is_finite({sql}){finite}", _OVERFLOW, sql)
        if args and family(args[0].type) in _FLOATS:
            if name == "in" and any(
                text_of(arg) == "NaN" or not isinstance(arg, Constant) for arg in args[1:]
            ):
                raise Untranslatable(signature(node))
            if name == "strict greatest":
                return f"IF({self.compare('>=', *args)}, {self.exprs(args)})"
        return super().call(node)

    def _unchecked(self, node: Expr) -> str:
        """Overflow is looked for once, at the end of a run, or the text would double at each step."""
        assert isinstance(node, Call)
        args = tuple(Call(arg.type, "unchecked", (arg,)) if _extends(node, arg) else arg for arg in node.args)
        return super().call(replace(node, args=args))

    def cast(self, node: Cast) -> str:
        source, target = family(node.operand.type), family(node.type)
        if source in _FLOATS and target == "int":
            value = f"CAST({self.expr(node.operand)} AS double)"
            return self.whole(value if self.total else _RINT.format(value), node.type)
        if (source, target) == ("float", "float4"):
            value = self.expr(node.operand)
            single = f"CAST({value} AS real)"
            return self.unless(f"is_infinite({single}) AND is_finite({value})", _OVERFLOW, single)
        return super().cast(node)

    def string_agg(self, value: str, separator: str, order: Sequence[SortKey]) -> str:
        values = f"array_agg({value}{self.order_by(order)}) FILTER (WHERE {value} IS NOT NULL)"
        return f"array_join({values}, {separator})"

    def fold(self, node: Aggregate | Window, distinct: str, over: str) -> str:
        if distinct and node.name == "count":
            # Trino turns the count of what it finds to be constant into count(*), and forgets DISTINCT.
            self.comparable(node.args[0].type)
            return f"count(DISTINCT IF(rand() >= 0, {self.ordinal(node.args[0])})){over}"
        sql = super().fold(node, distinct, over)
        if self.total or node.type.name != "float8" or node.name in ("min", "max") or not node.args:
            return sql
        finite = f"bool_and(is_finite({self.expr(node.args[0])})){over}"
        return self.unless(f"NOT is_finite({sql}) AND {finite}", _OVERFLOW, sql)

    def frame(self, node: Frame) -> str:
        if node.exclude:
            raise Untranslatable("EXCLUDE in a window frame")
        return super().frame(node)
