"""SQLite's dialect. What SQLite lacks, the connector gives it as functions named `louver_...`.

The connector has shown every value to be of its column's type. A `numeric` is its exact text.
"""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import replace

from louver.sql.dialects.portable.constants import number_of
from louver.sql.dialects.portable.forms import bits, family
from louver.sql.dialects.portable.lookups import Hint, Stored
from louver.sql.dialects.portable.tabled import TabledWriter
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Constant,
    Expr,
    Join,
    Parameter,
    Query,
    Scan,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    Values,
    Window,
)
from louver.sql.walk import text_of
from louver_connectors.catalog import StoreColumn
from louver_connectors.sqlite.catalog import SELF_CHECKING, fitting
from louver_connectors.store import HOLE
from louver_connectors.types import SqlType

# A double tells apart, and keeps in order, all decimals of so many digits.
_DOUBLE_DIGITS = 15
_ARITHMETIC = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_PARTS = {"year": "Y", "month": "m", "day": "d", "hour": "H", "minute": "M", "dow": "w", "doy": "j"}
_FIRST_MOMENT = "0001-01-01 00:00:00.000000"
_KEPT = {"year": 4, "month": 7, "day": 10, "hour": 13, "minute": 16, "second": 19}

_FORMS = {
    "now()": "louver_now()",
    "random": "random()",
    "is distinct from": "({0} IS NOT {1})",
    "strict greatest": "max({0}, {1})",
    "strict least": "min({0}, {1})",
    **{f"{sign}(int,int)": f"({{0}} {sign} {{1}})" for sign in "+-*/%"},
    "-(int)": "(- {0})",
    "abs(int)": "abs({0})",
    **{f"{sign}(float,float)": f"louver_float_{name}({{0}}, {{1}})" for sign, name in _ARITHMETIC.items()},
    **{f"{name}(float)": f"louver_{name}({{0}})" for name in ("floor", "ceil", "trunc", "sqrt", "ln", "exp")},
    "-(float)": "({0} * -1.0)",
    "abs(float)": "abs({0})",
    "round(float)": "louver_rint({0})",
    "log(float)": "louver_log10({0})",
    "log10(float)": "louver_log10({0})",
    "power(float,float)": "louver_power({0}, {1})",
    **{f"{sign}(numeric,numeric)": f"louver_{name}({{0}}, {{1}})" for sign, name in _ARITHMETIC.items()},
    "average(numeric,numeric)": "louver_divide({0}, {1})",
    "%(numeric,numeric)": "louver_remainder({0}, {1})",
    "-(numeric)": "louver_subtract(0, {0})",
    "abs(numeric)": "ltrim({0}, '-')",
    "round(numeric)": "louver_round({0}, 0)",
    "round(numeric,int)": "louver_round({0}, {1})",
    "trunc(numeric)": "louver_round_down({0}, 0)",
    "trunc(numeric,int)": "louver_round_down({0}, {1})",
    "floor(numeric)": "louver_round_floor({0})",
    "ceil(numeric)": "louver_round_ceiling({0})",
    "||(text,text)": "({0} || {1})",
    **{f"{name}(text)": f"louver_{name}({{0}})" for name in ("upper", "lower", "md5", "reverse")},
    "btrim(text)": "trim({0})",
    "ltrim(text)": "ltrim({0})",
    "rtrim(text)": "rtrim({0})",
    "right(text,int)": "substr({0}, - {1})",
    "strpos(text,text)": "instr({0}, {1})",
    "repeat(text,int)": "louver_repeat({0}, {1})",
    "split_part(text,text,int)": "louver_split_part({0}, {1}, {2})",
    **{
        f"extract {u}(timestamp)": f"CAST(strftime('%{c}', substr({{0}}, 1, 19)) AS INTEGER)"
        for u, c in _PARTS.items()
    },
    "extract quarter(timestamp)": "((CAST(substr({0}, 6, 2) AS INTEGER) + 2) / 3)",
    **{
        f"date_trunc {u}(timestamp)": f"(substr({{0}}, 1, {n}) || '{_FIRST_MOMENT[n:]}')"
        for u, n in _KEPT.items()
    },
    **{
        f"add {unit}(timestamp,int)": f"louver_add_{unit}({{0}}, {{1}})"
        for unit in ("months", "days", "microseconds")
    },
    "+(date,int)": "substr(louver_add_days({0}, {1}), 1, 10)",
    "-(date,int)": "substr(louver_add_days({0}, - {1}), 1, 10)",
    "-(date,date)": "CAST(julianday({0}) - julianday({1}) AS INTEGER)",
    "matches": "louver_matches({0}, {1})",
    "read int8(text)": "CAST({0} AS INTEGER)",
    "read float8(text)": "louver_float({0})",
    "read date(text)": "{0}",
    "read timestamp(text)": "louver_timestamp({0})",
    "int(float)": "louver_float_integer({0}, {bits})",
    "int(numeric)": "louver_numeric_integer({0}, {bits})",
    "float(int)": "CAST({0} AS REAL)",
    "float(numeric)": "louver_float({0})",
    "numeric(int)": "CAST({0} AS TEXT)",
    "text(int)": "CAST({0} AS TEXT)",
    "text(float)": "louver_float_text({0})",
    "text(numeric)": "{0}",
    # Without a cast, the column's affinity would turn text that it is compared with into a number.
    "text(date)": "CAST({0} AS TEXT)",
    "text(uuid)": "CAST({0} AS TEXT)",
    "text(time)": "rtrim(rtrim({0}, '0'), '.')",
    "text(timestamp)": "rtrim(rtrim({0}, '0'), '.')",
    "date(timestamp)": "substr({0}, 1, 10)",
    "timestamp(date)": f"({{0}} || '{_FIRST_MOMENT[10:]}')",
    "sum(numeric)": "louver_sum({distinct}{0})",
    "sum(float)": "louver_float_total(sum({distinct}{0}){over}, max(abs({0})){over})",
    "avg(float)": "louver_float_total(avg({distinct}{0}){over}, max(abs({0})){over})",
    "percent_rank()": "percent_rank(){over}",
    "cume_dist()": "cume_dist(){over}",
}

_LITERALS = {
    "bool": "{bit}",
    "int": "({0})",
    # SQLite's own reading of a decimal can miss the nearest double.
    "float": "louver_float('{0}')",
    "bytea": "x'{0}'",
    **dict.fromkeys(["numeric", "date", "time", "timestamp"], "'{0}'"),
}
_READINGS = {
    "time": "louver_time({})",
    "timestamp": "louver_timestamp({})",
    "instant": "louver_timestamp({})",
}


def _builds_in_mathematics() -> bool:
    with closing(sqlite3.connect(":memory:")) as empty:
        return ("ENABLE_MATH_FUNCTIONS",) in empty.execute("PRAGMA compile_options")


# Many times quicker than the connector's functions, but they give NULL or infinity where those fail.
_UNCHECKED = frozenset(("floor", "ceil", "trunc", "sqrt", "ln", "exp", "power") * _builds_in_mathematics())


def _is_short(value: Expr) -> bool:
    if isinstance(value, Constant):
        return len(value.text or "") <= _DOUBLE_DIGITS
    if isinstance(value, Cast) and value.operand.type.name in ("int2", "int4"):
        return True
    return (value.type.size or _DOUBLE_DIGITS + 1) <= _DOUBLE_DIGITS and 0 <= (
        value.type.scale or 0
    ) <= _DOUBLE_DIGITS


class SqliteWriter(TabledWriter):
    forms = _FORMS
    literals = _LITERALS
    missing_floats = frozenset({"NaN"})
    correlates_in_from = True
    own_failures = frozenset({"/(numeric,numeric)", "%(numeric,numeric)", "/(float,float)"})

    def statement(self, query: Query) -> str:
        """How deep a statement SQLite parses depends on its build, so it is asked."""
        sql = super().statement(query)
        with closing(sqlite3.connect(":memory:")) as empty:
            try:
                empty.execute(f"EXPLAIN {sql.replace(HOLE, ' ')}")
            except sqlite3.OperationalError as error:
                if re.match("parser stack|Recursion limit|Expression tree|too many", str(error)):
                    raise Untranslatable("so deeply nested a statement") from None
        return SELF_CHECKING + sql if self.total else sql

    def unless(self, condition: str, sqlstate: str, value: str) -> str:
        return f"(CASE WHEN {condition} THEN louver_fail('{sqlstate}') ELSE {value} END)"

    def whole(self, sql: str, type: SqlType) -> str:
        return sql if self.total else f"louver_integer({sql}, {bits(type)})"

    # Tables

    def store_column(self, sql: str, column: StoreColumn) -> str:
        """No person's row may make a statistic fail, so there a value of another type is NULL."""
        return self._if_fitting(sql, column, self._read(sql, column))

    def _if_fitting(self, sql: str, column: StoreColumn, value: str) -> str:
        return f"(CASE WHEN {fitting(sql, column)} THEN {value} END)" if self.total else value

    def _read(self, sql: str, column: StoreColumn) -> str:
        type = column.type
        if family(type) == "text":
            return f"({f'CAST({sql} AS TEXT)' if column.foreign else sql} COLLATE BINARY)"
        if type.name != "numeric":
            return _READINGS.get(family(type), "{}").format(sql)
        if type.scale is None:
            return f"louver_numeric({sql})"
        if (type.size or 0) > _DOUBLE_DIGITS:
            return f"louver_round({sql}, {type.scale})"
        # A hair below zero would be printed with a minus.
        tiny, text = f"1e-{type.scale + 1}", f"printf('%.{type.scale}f', {sql})"
        zero = f"WHEN {sql} IS NOT NULL THEN '{0:.{type.scale}f}'"
        return f"(CASE WHEN {sql} NOT BETWEEN -{tiny} AND {tiny} THEN {text} {zero} END)"

    def _units(self, value: Expr) -> str | None:
        """A table's short decimal as a whole number of its last place, such as cents."""
        if value.type.name != "numeric" or not (stored := self.lookups.as_stored(value)):
            return None
        sql = self.expr(stored)
        units = f"CAST(round({sql} * 1e{value.type.scale}) AS INTEGER)"
        return self._if_fitting(sql, stored.column, units) if _is_short(stored) else None

    def converts(self, column: StoreColumn) -> bool:
        # An index on text may be under NOCASE.
        kinds = ("text", "int", "uuid", "date", "bytea") if self.total else ("text",)
        return (family(column.type) in kinds and not column.foreign) or column.type.scale is not None

    def hint(self, node: Hint) -> Sequence[str] | None:
        kind = family(node.stored.type)
        if kind != "numeric":
            # Under NOCASE text sorts otherwise, and as text a date is not equal to its midnight.
            unordered = kind == "text" and node.operator not in ("=", "in")
            unlike = any(family(other.type) != kind for other in node.others)
            return None if unordered or unlike else [self.expr(other) for other in node.others]
        if node.stored.type.scale:
            return None
        if all(isinstance(other, Stored | Parameter) for other in node.others):
            return [f"CAST({self.expr(other)} AS NUMERIC)" for other in node.others]
        texts = [text_of(other) or "" for other in node.others]
        return texts if all(re.fullmatch(r"-?\d{1,15}", text) for text in texts) else None

    def scan(self, node: Scan) -> str:
        """SQLite can be told to use one index or none, but not to avoid some."""
        indexes = [index for index in node.table.indexes if index.name != "rowid"]
        if node.unordered or not any(index.name in node.avoid for index in indexes):
            return super().scan(node)
        allowed = [index for index in indexes if index.name not in node.avoid and all(index.columns)]
        usable = [index for index in allowed if self.lookups.looks_up(node, index.columns[0])]
        usable = usable or [index for index in allowed if self.lookups.bounds(node, index.columns[0])]
        best = max(usable, key=lambda index: (index.unique, len(index.columns)), default=None)
        return super().scan(node) + (f" INDEXED BY {self.quote(best.name)}" if best else " NOT INDEXED")

    def barrier(self, node: Query) -> str:
        return f"{self.query(node)} LIMIT -1 OFFSET 0"

    def join(self, node: Join) -> str:
        # SQLite 3.40 loses the unmatched rows of a RIGHT or FULL JOIN after a join on a constant.
        if node.kind == "full":
            raise Untranslatable("FULL JOIN")
        if node.kind == "right":
            node = Join("left", node.right, node.left, node.on)
        # To SQLite, CROSS JOIN also fixes the order in which the tables are read.
        return super().join(replace(node, on=node.on or Constant(SqlType("bool"), "t")))

    # Queries

    def select(self, node: Select) -> str:
        self._equal_as_text(node.types if node.distinct else ())
        return super().select(node)

    def _equal_as_text(self, types: Sequence[SqlType]) -> None:
        if any(type.name == "numeric" and type.scale is None for type in types):
            raise Untranslatable("equality of numerics whose scale varies")

    def set_operation(self, node: SetOperation) -> str:
        if (node.operator, node.all) != ("union", True):
            self._equal_as_text(node.columns)
        if node.all and node.operator != "union":
            raise Untranslatable(f"{node.operator.upper()} ALL")
        return super().set_operation(node)

    def side(self, query: Query) -> str:
        bare = isinstance(query, Select) and not (query.order or query.limit or query.offset)
        return self.query(query) if bare else f"SELECT * FROM ({self.query(query)})"

    def values(self, node: Values) -> str:
        names = ", ".join(f"column{position + 1} AS c{position}" for position in range(len(node.columns)))
        return f"SELECT {names} FROM (VALUES {', '.join(f'({self.exprs(row)})' for row in node.rows)})"

    def subquery(self, node: Subquery) -> str:
        if node.kind == "scalar":
            only = self.unless("count(*) > 1", "21000", "min(c0)")
            return f"(SELECT {only} FROM ({self.query(node.query)}))"
        for operand, type in zip(node.operands, node.query.types, strict=False):
            self._equal_as_text([type if type.scale == operand.type.scale else SqlType(type.name)])
            self._equal_as_text([operand.type])
        return super().subquery(node)

    # Values

    def ordinal(self, value: Expr) -> str:
        if value.type.name != "numeric":
            return self.expr(value)
        return f"CAST({self.expr(value)} AS REAL)" if _is_short(value) else f"louver_rank({self.expr(value)})"

    def _ordinals(self, values: Sequence[Expr]) -> list[str]:
        form = "CAST({} AS REAL)" if all(map(_is_short, values)) else "louver_rank({})"
        return [form.format(self.expr(value)) for value in values]

    def compare(self, operator: str, left: Expr, right: Expr) -> str:
        if left.type.name != "numeric":
            return super().compare(operator, left, right)
        return f" {operator} ".join(self._ordinals([left, right])).join("()")

    def call(self, node: Call) -> str:
        name, args = node.name, node.args
        if self.total and node.type.name == "float8" and name in _ARITHMETIC and len(args) == 2:
            return f"({self.expr(args[0])} {name} {self.expr(args[1])})"
        if self.total and name in _UNCHECKED and all(arg.type.name == "float8" for arg in args):
            return f"{name}({self.exprs(args)})"
        if args and args[0].type.name == "numeric":
            if name in ("in", "is distinct from"):
                first, *others = self._ordinals(args)
                return f"({first} {'IN' if name == 'in' else 'IS NOT'} ({', '.join(others)}))"
            if name.startswith("strict"):
                one, other = map(self.expr, args)
                operator = ">=" if name.endswith("greatest") else "<="
                return f"(CASE WHEN {self.compare(operator, *args)} THEN {one} ELSE {other} END)"
            if name in ("round", "trunc") and len(args) == 2 and abs(self._places(args[1])) > 100:
                raise Untranslatable(signature(node))
        return super().call(node)

    def _places(self, value: Expr) -> int:
        if (places := number_of(value)) is None:
            raise Untranslatable("rounding to a number of places that varies")
        return places

    def cast(self, node: Cast) -> str:
        target, whole = node.type, family(node.type) == "int"
        if target.name == "numeric" and target.size and family(node.operand.type) in ("int", "numeric"):
            return f"louver_constrained({self.expr(node.operand)}, {target.size}, {target.scale or 0})"
        if target.name == "float8" and (units := self._units(node.operand)):
            return f"({units} / 1e{node.operand.type.scale})"
        match node.operand:
            # Where nothing can fail, SQLite's own integers do.
            case Call(name="trunc", args=(Expr(type=SqlType("float8")) as value,)) if self.total and whole:
                return f"CAST({self.expr(value)} AS INTEGER)"
            case Aggregate(name="sum", args=(Expr(type=SqlType("int8")),), distinct=False) as summed if (
                self.total and whole
            ):
                return f"sum({self.exprs(summed.args)})"
        return super().cast(node)

    def like(self, value: str, pattern: Sequence[str]) -> str:
        """LIKE ignores case here, and GLOB does not."""
        wild = {"%": "*", "_": "?"}
        pieces = (wild.get(p) or (f"[{p[-1]}]" if p[-1] in "*?[" else p[-1]) for p in pattern)
        return f"({value} GLOB {self.string(''.join(pieces))})"

    def string_agg(self, value: str, separator: str, order: Sequence[SortKey]) -> str:
        if order:
            raise Untranslatable("string_agg with an order")
        # Older releases give NULL where all that they joined is one empty string.
        return f"(CASE WHEN count({value}) THEN coalesce(group_concat({value}, {separator}), '') END)"

    def fold(self, node: Aggregate | Window, distinct: str, over: str) -> str:
        type = node.args[0].type if node.args else node.type
        units = self._units(node.args[0]) if node.args and not distinct else None
        if units and node.name in ("count", "min", "max"):
            folded = f"{node.name}({units}){over}"
            return folded if node.name == "count" else f"louver_halves(0, {folded}, {type.scale})"
        if type.name == "numeric" and node.name in ("min", "max"):
            if type.scale is None:
                raise Untranslatable(signature(node))
            return f"louver_unranked({node.name}(louver_ranked({self.expr(node.args[0])})){over})"
        if node.name == "sum" and (units or (type.name == "int8" and not distinct)):
            # The halves of 2**31 integers add up without overflow.
            value = units or self.expr(node.args[0])
            halves = f"sum({value} >> 32){over}, sum({value} & 4294967295){over}"
            return f"louver_halves({halves}, {type.scale or 0})"
        if node.name == "sum" and (type.name == "int8" or (type.name == "numeric" and over)):
            raise Untranslatable(signature(node))
        if over and type.name == "float8" and node.name in ("sum", "avg") and " BETWEEN " in over:
            # SQLite takes the floats that leave a frame off its total, which loses digits.
            raise Untranslatable(signature(node))
        self._equal_as_text([type] if distinct and node.name == "sum" else [])
        return super().fold(node, distinct, over)
