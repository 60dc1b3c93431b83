"""The dialect that MySQL and MariaDB share.

The connector's sessions have a collation that compares bytes and pads nothing, and `CAST(... AS CHAR)`
puts each column under it. Neither engine can raise an error of our choosing, but both quote the
expression that overflows a BIGINT, so the SQLSTATE is put into one.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from louver.sql.dialects.portable.fixed_point import FixedPointWriter
from louver.sql.dialects.portable.forms import bits, family
from louver.sql.dialects.portable.lookups import Hint, Stored
from louver.sql.dialects.portable.tabled import ENDLESS
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.staging import last_values
from louver.sql.tree import (
    Aggregate,
    Cast,
    Constant,
    Cte,
    Derived,
    Expr,
    Frame,
    Join,
    Parameter,
    Query,
    Scan,
    Select,
    SetOperation,
    SortKey,
    Values,
    Window,
)
from louver.sql.walk import outer_columns, walk
from louver_connectors.catalog import StoreColumn
from louver_connectors.types import SqlType

# A sort looks at so many bytes of a value, at least, under the connector's `max_sort_length`.
_SORTED_BYTES = 4000
# Text in these character sets is the same after a trip through Unicode.
_COLLATION = re.compile(r"(?:varchar|char|\w*text)\b.* collate ((utf8mb4|utf8mb3|utf8|latin1|ascii)_\w+)")
_CALENDAR = ("date", "timestamp", "instant")
_READ = {"int8": "SIGNED", "float8": "DOUBLE", "date": "DATE", "timestamp": "DATETIME(6)"}
_STARTS = {
    "year": "%Y-01-01",
    "month": "%Y-%m-01",
    "day": "%Y-%m-%d",
    "hour": "%Y-%m-%d %H:00:00",
    "minute": "%Y-%m-%d %H:%i:00",
    "second": "%Y-%m-%d %H:%i:%s",
}

_TRIMMED = "TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {}))"
# A float's digits are the shortest that tell it apart, but where the point goes differs from PostgreSQL.
_MANTISSA = "SUBSTRING_INDEX(CAST(abs({0}) AS CHAR), 'e', 1)"
_DIGITS = f"TRIM(LEADING '0' FROM replace({_MANTISSA}, '.', ''))"
_EXPONENT = (
    "(CAST(SUBSTRING_INDEX(SUBSTRING_INDEX(concat(abs({0}), 'e0'), 'e', 2), 'e', -1) AS SIGNED)"
    f" + length({_DIGITS}) - length(SUBSTRING_INDEX(concat({_MANTISSA}, '.'), '.', 2))"
    f" + length(SUBSTRING_INDEX({_MANTISSA}, '.', 1)))"
)
_FLOAT_TEXT = (
    "(CASE WHEN {0} = 0 THEN '0' WHEN abs({0}) >= 1e-4 AND abs({0}) < 1e15 THEN "
    + _TRIMMED.format("CAST(CAST({0} AS DECIMAL(38, 22)) AS CHAR)")
    + " ELSE concat(IF({0} < 0, '-', ''), "
    + _TRIMMED.format(f"insert(concat({_DIGITS}, '0'), 2, 0, '.')")
    + f", IF(abs({{0}}) < 1, 'e-', 'e+'), IF(abs({_EXPONENT}) < 10, '0', ''), abs({_EXPONENT})) END)"
)

# Integers may be unsigned or decimal underneath, so arithmetic is done on decimals.
_EXACT = "CAST({} AS DECIMAL(20, 0))"
_LEFT, _RIGHT = _EXACT.format("{0}"), _EXACT.format("{1}")

_FORMS = {
    "now()": "now(6)",
    "random": "rand()",
    "is distinct from": "(NOT ({0} <=> {1}))",
    "strict greatest": "greatest({0}, {1})",
    "strict least": "least({0}, {1})",
    **{f"{sign}(int,int)": f"({_LEFT} {sign} {_RIGHT})" for sign in "+-*"},
    "/(int,int)": f"({_LEFT} DIV {_RIGHT})",
    "%(int,int)": f"(({_LEFT} % {_RIGHT}) DIV 1)",
    "-(int)": f"(0 - {_LEFT})",
    "abs(int)": f"abs({_LEFT})",
    **{f"{sign}(float,float)": f"({{0}} {sign} {{1}})" for sign in "+-*/"},
    **{f"{name}(float)": f"{name}({{0}})" for name in ("-", "abs", "sqrt", "ln", "exp", "log10")},
    # Left alone, a rounded float would make what is computed from it keep few decimals.
    **{f"{name}(float)": f"CAST({name}({{0}}) AS DOUBLE)" for name in ("floor", "ceil", "round", "sign")},
    "trunc(float)": "CAST(truncate({0}, 0) AS DOUBLE)",
    "log(float)": "log10({0})",
    "power(float,float)": "power({0}, {1})",
    **{f"{sign}(numeric,numeric)": f"({{0}} {sign} {{1}})" for sign in "+-*"},
    # MariaDB's remainder can be a negative zero, which is not equal to zero.
    "%(numeric,numeric)": "({0} % {1} * 1)",
    "-(numeric)": "(0 - {0})",
    "abs(numeric)": "abs({0})",
    "round": "round({0}, {1})",
    "trunc": "truncate({0}, {1})",
    "floor": "floor({0})",
    "ceil": "ceil({0})",
    "with scale(numeric,int)": "concat({0}, ':', {1})",
    "unfinished": "concat({0}, '/', {1})",
    "||(text,text)": "concat({0}, {1})",
    **{f"{name}(text)": f"{name}({{0}})" for name in ("upper", "lower", "md5", "reverse", "ltrim", "rtrim")},
    # MariaDB looks at the replacement only where it has found something to replace.
    "replace(text,text,text)": "IF({2} IS NULL, NULL, replace({0}, {1}, {2}))",
    "btrim(text)": "trim({0})",
    "right(text,int)": "right({0}, {1})",
    "strpos(text,text)": "locate({1}, {0})",
    "repeat(text,int)": "repeat({0}, {1})",
    "split_part(text,text,int)": (
        "SUBSTRING_INDEX(SUBSTRING_INDEX(concat({0}, repeat({1}, {2})), {1}, {2}), {1}, -1)"
    ),
    **{
        f"extract {u}(timestamp)": f"{u}({{0}})"
        for u in ("year", "quarter", "month", "day", "hour", "minute")
    },
    "extract dow(timestamp)": "(dayofweek({0}) - 1)",
    "extract isodow(timestamp)": "(weekday({0}) + 1)",
    "extract week(timestamp)": "weekofyear({0})",
    "date_trunc week(timestamp)": "CAST(date({0}) - INTERVAL weekday({0}) DAY AS DATETIME(6))",
    "date_trunc quarter(timestamp)": (
        "(CAST(date_format({0}, '%Y-01-01') AS DATETIME(6)) + INTERVAL (quarter({0}) - 1) QUARTER)"
    ),
    "extract doy(timestamp)": "dayofyear({0})",
    **{
        f"date_trunc {u}(timestamp)": f"CAST(date_format({{0}}, '{f}') AS DATETIME(6))"
        for u, f in _STARTS.items()
    },
    **{f"add {u}s(timestamp,int)": f"({{0}} + INTERVAL {{1}} {u})" for u in ("month", "day", "microsecond")},
    "+(date,int)": "({0} + INTERVAL {1} DAY)",
    "-(date,int)": "({0} - INTERVAL {1} DAY)",
    "-(date,date)": "datediff({0}, {1})",
    "matches": "({0} REGEXP {1})",
    **{f"read {name}(text)": f"CAST({{0}} AS {native})" for name, native in _READ.items()},
    "float(int)": "CAST({0} AS DOUBLE)",
    "float(numeric)": "CAST({0} AS DOUBLE)",
    "float(float4)": "{0}",
    "float4(float)": "CAST(CAST({0} AS FLOAT) AS DOUBLE)",
    **{f"text({kind})": "CAST({0} AS CHAR)" for kind in ("int", "numeric", "date")},
    "text(float)": _FLOAT_TEXT,
    "text(time)": _TRIMMED.format("time_format({0}, '%H:%i:%s.%f')"),
    "text(timestamp)": _TRIMMED.format("date_format({0}, '%Y-%m-%d %H:%i:%s.%f')"),
    "date(timestamp)": "CAST({0} AS DATE)",
    "timestamp(date)": "CAST({0} AS DATETIME(6))",
    "sum(numeric)": "sum({distinct}{0}){over}",
    # A total that overflows is sent as 0 unless something is computed from it.
    **{f"{name}(float)": f"({name}({{distinct}}{{0}}){{over}} + 0e0)" for name in ("sum", "avg")},
    **{
        f"{a}_{b}(float)": f"({a}_{b}({{0}}){{over}} + 0e0)"
        for a in ("var", "stddev")
        for b in ("pop", "samp")
    },
}

_LITERALS = {
    "bool": "{0}",
    "int": "({0})",
    "float": "CAST('{0}' AS DOUBLE)",
    "float4": "CAST(CAST('{0}' AS FLOAT) AS DOUBLE)",
    "numeric": "CAST({0} AS DECIMAL({1}, {2}))",
    "bytea": "CAST(X'{0}' AS BINARY)",
    "date": "DATE '{0}'",
    "time": "TIME '{0}'",
    "timestamp": "TIMESTAMP '{0}'",
}
_NULLS = {
    **dict.fromkeys(["bool", "int"], "SIGNED"),
    **dict.fromkeys(["float", "float4"], "DOUBLE"),
    **dict.fromkeys(["timestamp", "instant"], "DATETIME(6)"),
    "numeric": "DECIMAL(1, 0)",
    "bytea": "BINARY",
    "date": "DATE",
    "time": "TIME(6)",
}
_SHAPES = ("geom", "point", "linestring", "polygon", "multi")


class MySqlWriter(FixedPointWriter):
    forms = _FORMS
    literals = _LITERALS
    length = "char_length"
    digits = 65
    missing_floats = frozenset({"NaN", "Infinity", "-Infinity"})

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def string(self, text: str) -> str:
        """What a backslash means depends on a setting, so none is ever written."""
        return f"CAST(_utf8mb4 X'{text.encode().hex()}' AS CHAR)" if "\\" in text else super().string(text)

    def null(self, type: SqlType) -> str:
        return f"CAST(NULL AS {_NULLS.get(family(type), 'CHAR')})"

    def unless(self, condition: str, sqlstate: str, value: str) -> str:
        overflow = f"length('louver {sqlstate}') * ({condition}) + {ENDLESS}"
        return f"(CASE WHEN {overflow} = 0 THEN NULL ELSE {value} END)"

    def whole(self, sql: str, type: SqlType) -> str:
        """DIV fails beyond 64 bits, so a smaller type's range is stretched to those."""
        stretch = 2 ** (64 - bits(type))
        return f"({sql} DIV 1)" if stretch == 1 else f"(({sql} * {stretch}.0) DIV 1 DIV {stretch})"

    # Tables

    def store_column(self, sql: str, column: StoreColumn) -> str:
        kind, native = family(column.type), column.native
        if native.startswith(_SHAPES):
            sql = f"ST_AsText({sql})"
        elif native.startswith(("bit", "year")) or "zerofill" in native:
            sql = f"({sql} + 0)"
        if kind in ("text", "uuid", "json"):
            return f"CAST({sql} AS CHAR)"
        if kind in _CALENDAR:
            return f"(CASE WHEN year({sql}) > 0 AND month({sql}) > 0 AND day({sql}) > 0 THEN {sql} END)"
        if kind == "float4" or (kind == "float" and native != "double"):
            return f"CAST({sql} AS DOUBLE)"
        return f"({sql} <> 0)" if kind == "bool" else sql

    def converts(self, column: StoreColumn) -> bool:
        return family(column.type) in (*_CALENDAR, "uuid") or bool(_COLLATION.fullmatch(column.native))

    def hint(self, node: Hint) -> Sequence[str] | None:
        if any(map(self.beyond, node.others)):
            return None
        others = [self.expr(other) for other in node.others]
        if family(node.stored.type) in _CALENDAR:
            return others
        if node.operator not in ("=", "in"):
            return None
        found = _COLLATION.fullmatch(node.stored.column.native)
        if not found or isinstance(node.others[0], Stored):
            return others
        collation, characters = found.groups()
        # Converting what a character set lacks gives a warning, and many would crowd out those that matter.
        fixed = len(others) < 500 and all(isinstance(other, Constant | Parameter) for other in node.others)
        if characters == "utf8mb4" or fixed:
            return [f"CONVERT({other} USING {characters}) COLLATE {collation}" for other in others]
        return None

    def scan(self, node: Scan) -> str:
        ignored = f" IGNORE INDEX ({', '.join(map(self.quote, node.avoid))})"
        return super().scan(node) + (ignored if node.avoid and not node.unordered else "")

    def barrier(self, node: Query) -> str:
        return f"{self.query(node)} LIMIT {ENDLESS}"

    def join(self, node: Join) -> str:
        if node.kind == "full":
            raise Untranslatable("FULL JOIN")
        return super().join(node)

    # Queries

    def select(self, node: Select) -> str:
        parts = (part for value in last_values(node) for part in walk(value, subqueries=False))
        # MariaDB can give a window the sorted rows that it made for another.
        if len({(part.partition, part.order) for part in parts if isinstance(part, Window)}) > 1:
            raise Untranslatable("several different windows")
        if node.source is None and node.where:
            one_row = Select((Constant(SqlType("int4"), "1"),))
            node = replace(node, source=Derived(0, one_row))
        return super().select(node)

    def cte(self, node: Cte) -> str:
        # A recursive query's columns are as wide as its first row needs.
        if outer_columns(node) or node.recursive:
            raise Untranslatable("a recursive or correlated CTE")
        return super().cte(node)

    def set_operation(self, node: SetOperation) -> str:
        if node.all and node.operator != "union":
            raise Untranslatable(f"{node.operator.upper()} ALL")
        return super().set_operation(node)

    def side(self, query: Query) -> str:
        return f"({self.members(query)})"

    def members(self, query: Query) -> str:
        """IN takes no LIMIT, and neither it nor a set operation's side takes a WITH."""
        if isinstance(query, Select) and not (query.limit or query.offset):
            return self.query(query)
        return f"SELECT * FROM {self.derived(Derived(0, query))}"

    def values(self, node: Values) -> str:
        self.must_fit(*(value for row in node.rows for value in row))
        return " UNION ALL ".join(self.select(Select(row)) for row in node.rows)

    def key(self, value: Expr) -> str:
        """Long values that begin alike are told apart by a digest."""
        sql = super().key(value)
        if family(value.type) in ("text", "bytea") and 4 * (value.type.size or _SORTED_BYTES) > _SORTED_BYTES:
            return f"{sql}, IF(length({sql}) > {_SORTED_BYTES}, md5({sql}), '')"
        return sql

    def sort_key(self, key: SortKey) -> str:
        """NULL sorts first here. Where none can occur, saying nothing lets an index give the order."""
        sql = super().key(key.value)
        first = f"{sql}{' DESC' * key.descending}{self.key(key.value).removeprefix(sql)}"
        if key.nulls_first != key.descending or self.lookups.never_null(key.value):
            return first
        return f"({sql} IS NULL){' DESC' * key.nulls_first}, {first}"

    # Values

    def cast(self, node: Cast) -> str:
        if family(node.type) == "int" and family(node.operand.type) in ("float", "float4"):
            if self.total:
                return f"CAST({self.expr(node.operand)} AS SIGNED)"
            value = f"round({self.expr(node.operand)})"
            outside = f"abs({value} + 0.5e0) >= {2 ** (bits(node.type) - 1)}e0"
            return self.unless(outside, "22003", f"CAST({value} AS SIGNED)")
        if (node.operand.type.name, node.type.name) == ("float8", "float4"):
            # The least double that would round to infinity.
            outside = f"abs({self.expr(node.operand)}) >= 3.4028235677973366e38"
            return self.unless(outside, "22003", super().cast(node))
        return super().cast(node)

    def string_agg(self, value: str, separator: str, order: Sequence[SortKey]) -> str:
        if not separator.startswith("'"):
            raise Untranslatable("a backslash as a separator")
        return f"group_concat({value}{self.order_by(order)} SEPARATOR {separator})"

    def fold(self, node: Aggregate | Window, distinct: str, over: str) -> str:
        if distinct and node.name not in ("count", "sum", "avg", "min", "max"):
            raise Untranslatable(signature(node))
        return super().fold(node, distinct, over)

    def window(self, node: Window) -> str:
        # MariaDB has no default for `lag`, and loses an empty text from a frame that grows.
        running_text = node.name in ("min", "max") and node.order and family(node.type) in ("text", "bytea")
        if len(node.args) > 2 or node.name.endswith("_value") or running_text:
            raise Untranslatable(signature(node))
        # With nothing to sort by, it numbers rows in an order that changes from run to run.
        if not node.order and (node.frame or node.name in ("row_number", "ntile", "lag", "lead")):
            raise Untranslatable(f"{signature(node)} with no order")
        return super().window(node)

    def frame(self, node: Frame) -> str:
        """MariaDB takes the values that leave a frame off its total, which loses a float's digits."""
        if (
            node.exclude
            or node.unit == "groups"
            or node.start.side != "preceding"
            or node.start.offset
            or node.end.offset
        ):
            raise Untranslatable("a window frame that moves")
        return super().frame(node)
