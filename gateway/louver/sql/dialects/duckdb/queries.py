"""Writes queries for DuckDB, and hands each expression to the module that knows it."""

import re
from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from louver.sql.dialects.duckdb import comparisons, containers, times
from louver.sql.dialects.duckdb.aggregates import Gathering
from louver.sql.dialects.duckdb.casts import cast
from louver.sql.dialects.duckdb.decimals import as_decimal, is_arithmetic
from louver.sql.dialects.duckdb.forms import Forms, Sql, failing, is_decimal, python
from louver.sql.dialects.duckdb.numerics import arithmetic, is_worked_out
from louver.sql.dialects.duckdb.sets import table_function
from louver.sql.dialects.duckdb.templates import write
from louver.sql.dialects.writer import Untranslatable, Writer
from louver.sql.staging import Stage, map_last_values
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    Derived,
    Expr,
    Join,
    Local,
    Node,
    Query,
    Relation,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    TableFunction,
    Window,
)
from louver.sql.walk import new_id, outer_columns, substitute
from louver_connectors.catalog import StoreColumn
from louver_connectors.duckdb.holding import ASK, from_text, held_as
from louver_connectors.store import HOLE
from louver_connectors.types import BOOL, FLOAT8, INT8, NUMERIC, SqlType, array_of

_SHARED: Final = frozenset({"and", "or", "not", "is true", "is false", "case", "coalesce"})
_NEGATED: Final = frozenset({"!~~", "!~~*", "!~", "!~*"})
_RANKING: Final = frozenset({
    "row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead", "first_value",
    "last_value", "nth_value",
})  # fmt: skip
_ON_DOUBLES: Final = frozenset({
    "+", "-", "*", "/", "<", "<=", ">", ">=", "=", "<>", "abs", "ceil", "floor", "trunc", "sqrt", "ln",
    "exp", "power", "nullif", "greatest", "least", "coalesce",
})  # fmt: skip
_SPELLINGS: Final = {"TIMESTAMP WITH TIME ZONE": "TIMESTAMPTZ"}


def _ask(writer: Forms, node: Call) -> str:
    return from_text(f"louver([{ASK}, {', '.join(map(writer.text, node.args))}])", node.type)


def _round(writer: Forms, node: Call) -> str:
    """Rounding to a fixed scale is what a cast does, and that has a fast path."""
    value, *digits = node.args
    places = [arg.text for arg in digits if isinstance(arg, Constant)] or ["0"]
    if is_decimal(node.type) and not is_decimal(value.type) and places == [str(node.type.scale)]:
        return cast(writer, value, node.type)
    return write(writer, node.name, node.args, node.type)


_CALLS: Final[dict[str, Callable[[Forms, Call], str]]] = {
    **comparisons.CALLS,
    **containers.CALLS,
    **times.CALLS,
    "ask": _ask,
    "round": _round,
    "collate": lambda writer, node: writer.expr(node.args[0]),
    "equal key": lambda writer, node: writer.equal(node.args[0]),
    "grouping": lambda writer, node: f"CAST(grouping({writer.exprs(node.args)}) AS INTEGER)",
}


def _key(sql: str) -> str:
    """A bare constant would be taken for the name or number of a column."""
    return f"coalesce({sql}, NULL)" if sql.startswith(("'", "CAST('", HOLE)) else sql


def _double(text: str | None) -> str | None:
    """A finite number as the shortest constant that DuckDB reads as a DOUBLE."""
    if text is None or not re.fullmatch(r"-?\d+(\.\d+)?(e[+-]?\d\d?)?", text):
        return None
    return text if "e" in text else f"{text}e0"


def _numbered(select: Select) -> tuple[Select, tuple[SortKey, ...]]:
    """DuckDB shuffles the rows of a correlated function, so this gives the keys that restore their order."""
    keys: list[SortKey] = []

    def numbered(source: Relation) -> Relation:
        if isinstance(source, Join):
            return replace(source, left=numbered(source.left), right=numbered(source.right))
        if not isinstance(source, TableFunction):
            return source
        keys.append(
            SortKey(Column(INT8, source.id, sum(len(call.type.fields) or 1 for call in source.calls)))
        )
        return replace(source, ordinality=True)

    return replace(select, source=select.source and numbered(select.source)), tuple(keys)


def _gathered_in_order(select: Select) -> Select:
    numbered, keys = _numbered(select)

    def ordered(node: Node) -> Node | None:
        if isinstance(node, Aggregate) and node.name.endswith("_agg") and not (node.order or node.distinct):
            return replace(node, order=keys)
        return node if isinstance(node, Query) else None

    changed = map_last_values(numbered, lambda value: substitute(value, ordered)) if keys else numbered
    return select if changed == numbered else changed


class DuckDbWriter(Forms):
    # Queries

    def statement(self, query: Query) -> str:
        if "interval" not in (type.name for type in query.types):
            return self.query(query)
        # Arrow counts an interval's time in nanoseconds, and DuckDB lets them wrap round.
        too_long = failing("22008", "interval out of range")
        columns = (
            f"if(abs(hour(c{i})) > 2562046, {too_long}, c{i})" if type.name == "interval" else f"c{i}"
            for i, type in enumerate(query.types)
        )
        return f"SELECT {', '.join(columns)} FROM ({self.query(query)})"

    def select(self, node: Select) -> str:
        if not node.outputs:
            node = replace(node, outputs=(Constant(BOOL, None),))
        if node.group is not None:
            node = _gathered_in_order(node)
        if node.with_ties and node.limit:
            return self.select(self._with_ties(node, node.limit))
        if any(type(key) is not Column or self.has_twins(key.type) for key in node.group or ()):
            return self._grouped_apart(node)
        return super().select(node)

    def _with_ties(self, node: Select, limit: Expr) -> Select:
        """The rows whose rank is within the limit."""
        keys, inner, ranked = [key.value for key in node.order], new_id(), new_id()
        values = (*node.outputs, *keys)
        rows = replace(node, outputs=values, limit=None, offset=None, with_ties=False)

        def over(relation: int) -> tuple[tuple[Expr, ...], tuple[SortKey, ...]]:
            columns = tuple(Column(value.type, relation, index) for index, value in enumerate(values))
            sorted_by = columns[len(node.outputs) :]
            return columns, tuple(
                replace(key, value=value) for key, value in zip(node.order, sorted_by, strict=True)
            )

        (columns, order), (shown, final_order) = over(inner), over(ranked)
        numbered = Select((*columns, Window(INT8, "rank", (), order=order)), Derived(inner, rows))
        last = Call(INT8, "+", (limit, node.offset)) if node.offset else limit
        within = Call(BOOL, "<=", (Column(INT8, ranked, len(values)), last))
        return Select(
            shown[: len(node.outputs)],
            Derived(ranked, numbered),
            within,
            order=final_order,
            offset=node.offset,
        )

    def _grouped_apart(self, node: Select) -> str:
        """Groups in a subquery, as DuckDB finds a key again only where it is written in the very same way."""
        keys = {
            key: Call(key.type, "equal key", (key,)) if self.has_twins(key.type) else key
            for key in node.group or ()
        }
        stage = Stage(node, lambda _: False)
        outer = map_last_values(node, stage.after_grouping)
        outer = replace(
            outer,
            where=node.having and stage.after_grouping(node.having),
            having=None,
            group=None,
            grouping_sets=None,
        )
        source = stage.source(Select((), node.source, node.where, tuple(keys.values()), node.grouping_sets))
        assert isinstance(source.query, Select)

        def output(value: Expr) -> Expr:
            if isinstance(value, Call) and value.name == "grouping":
                return replace(value, args=tuple(keys[key] for key in value.args))
            if keys.get(value, value) == value:
                return value
            # Any one of the equal values stands for its group, but not in a total over all groups.
            any_one = Aggregate(value.type, "any_value", (value,))
            return Call(
                value.type,
                "case",
                (Call(BOOL, "is null", (keys[value],)), Constant(value.type, None), any_one),
            )

        inner = replace(source.query, outputs=tuple(map(output, source.query.outputs)))
        return super().select(replace(outer, source=replace(source, query=_Written(super().select(inner)))))

    def query(self, node: Query) -> str:
        return node.sql if isinstance(node, _Written) else super().query(node)

    def distinct(self, node: Select) -> str:
        keys = node.distinct_on or (
            node.outputs if node.distinct and any(map(self.has_twins, node.types)) else ()
        )
        return (
            f"DISTINCT ON ({', '.join(_key(self.equal(key)) for key in keys)}) "
            if keys
            else super().distinct(node)
        )

    def sort_key(self, key: SortKey) -> str:
        return super().sort_key(replace(key, value=Sql(key.value.type, _key(self.order(key.value)))))

    def limit(self, node: Select) -> str:
        limit = self._count(node.limit, "2201W", "LIMIT")
        offset = self._count(node.offset, "2201X", "OFFSET")
        return (f" LIMIT {limit}" if limit else "") + (f" OFFSET {offset}" if offset else "")

    def _count(self, count: Expr | None, sqlstate: str, clause: str) -> str:
        if count is None or (
            isinstance(count, Constant) and (count.text or "").isdigit() and len(count.text or "") < 18
        ):
            return self.expr(count) if count else ""
        negative = python("fail", f"'{sqlstate}'", f"'{clause} must not be negative'")
        checked = f"if({{0}} < 0, CAST({negative} AS BIGINT), if({{0}} > 1e18, {10**18}, {{0}}))"
        return self.let([count], lambda value: checked.format(value.text))

    def set_operation(self, node: SetOperation) -> str:
        if not any(map(self.has_twins, node.columns)) or (node.all and node.operator == "union"):
            return super().set_operation(node)
        columns = self.column_names(len(node.columns))
        keys = ", ".join(self.equal(Sql(type, f"c{i}")) for i, type in enumerate(node.columns))
        if node.operator == "union":
            both = super().set_operation(replace(node, all=True))
            return f"SELECT DISTINCT ON ({keys}) {columns} FROM ({both})"
        # The nth of some equal rows on one side is matched by the nth on the other.
        left, right = (
            f"(SELECT *, row({keys}) AS k, row_number() OVER (PARTITION BY {keys}) AS n"
            f" FROM ({self.query(side)}))"
            for side in (node.left, node.right)
        )
        join = "SEMI" if node.operator == "intersect" else "ANTI"
        return (
            f"SELECT {columns} FROM {left} l {join} JOIN {right} r ON l.k = r.k AND l.n = r.n"
            + " WHERE l.n = 1" * (not node.all)
        )

    def cte(self, node: Cte) -> str:
        query = node.query
        if not (node.recursive and isinstance(query, SetOperation)):
            return f"{self.alias(node.id)} AS {'MATERIALIZED ' * node.materialized}({self.query(query)})"
        # The first rows decide the types of all that follow.
        columns = ", ".join(f"CAST(c{i} AS {held_as(type)}) AS c{i}" for i, type in enumerate(query.columns))
        first = _Written(f"SELECT {columns} FROM ({self.query(query.left)})")
        return f"{self.alias(node.id)} AS ({Writer.set_operation(self, replace(query, left=first))})"

    # FROM

    def derived(self, node: Derived) -> str:
        self.subqueries[node.id] = node.query
        return super().derived(node)

    def barrier(self, node: Query) -> str:
        return f"{self.query(node)} OFFSET 0"

    def table_function(self, node: TableFunction) -> str:
        return f"LATERAL ({table_function(self, node)}) AS {self.alias(node.id)}"

    def local(self, node: Local) -> str:
        return f"{self.quote(node.name)} AS {self.alias(node.id)}"

    def store_column(self, sql: str, column: StoreColumn) -> str:
        held = held_as(column.type)
        if column.loose:
            return f'({sql} COLLATE "binary")'
        if held == "VARCHAR" and column.type.name == "numeric":
            return rf"regexp_replace(CAST({sql} AS VARCHAR), '^(-?)\.', '\10.')"
        if element := column.type.element:
            return self.array_of(f"CAST({sql} AS {held_as(element)}[])", element)
        return (
            sql
            if _SPELLINGS.get(column.native, column.native) == held.replace(" ", "")
            else f"CAST({sql} AS {held})"
        )

    # Expressions

    def cast(self, node: Cast) -> str:
        match node.operand:
            # A sum of whole numbers needs no detour through DECIMAL.
            case Aggregate(name="sum", args=(Expr(type=SqlType("int8")),)) as summed if (
                self.total and node.type in (INT8, FLOAT8)
            ):
                return self.aggregate(replace(summed, type=node.type))
        return cast(self, node.operand, node.type)

    def call(self, node: Call) -> str:
        name = node.name
        if self.total and name in _ON_DOUBLES and all(arg.type == FLOAT8 for arg in node.args):
            return self._on_doubles(node)
        if name in _SHARED:
            return super().call(node)
        if name in _NEGATED:
            return f"(NOT {self.call(replace(node, name=name[1:]))})"
        if name.endswith((" any", " all")):
            return comparisons.over_array(self, node)
        if name == "+" and node.type.name == "timestamptz" and node.args[0].type.name == "interval":
            node = replace(node, args=node.args[::-1])
        if is_arithmetic(node):
            return as_decimal(self, node)
        if is_worked_out(name, node.args):
            return cast(self, Sql(NUMERIC, arithmetic(self, name, node.args)), node.type)
        return _CALLS[name](self, node) if name in _CALLS else write(self, name, node.args, node.type)

    def _on_doubles(self, node: Call) -> str:
        """With no cast that is not needed, as DuckDB takes longer to plan a small query than to run it."""
        args = [_double(arg.text) if isinstance(arg, Constant) else None for arg in node.args]
        written = [short or self.expr(arg) for short, arg in zip(args, node.args, strict=True)]
        if node.name.isalpha():
            return f"{node.name}({', '.join(written)})"
        return f"({f' {node.name} '.join(['', *written][-2:])})"

    def aggregate(self, node: Aggregate) -> str:
        return Gathering(
            self, node.name, node.type, node.args, self.filter(node.filter), node.distinct, node.order
        ).write()

    def window(self, node: Window) -> str:
        frame = node.frame
        if frame and frame.unit == "range" and (frame.start.offset or frame.end.offset):
            offsets = [bound.offset.type for bound in (frame.start, frame.end) if bound.offset]
            if any(held_as(type) == "VARCHAR" for type in (node.order[0].value.type, *offsets)):
                raise Untranslatable("RANGE with an offset over numerics of no fixed scale")
        partition = tuple(Sql(key.type, self.equal(key)) for key in node.partition)
        clauses = self.filter(node.filter) + self.over(replace(node, partition=partition))
        if node.name not in _RANKING:
            return Gathering(self, node.name, node.type, node.args, clauses).write()
        args = [self.expr(arg) for arg in node.args]
        if node.name == "nth_value":
            failure = failing("22016", "argument of nth_value must be greater than zero")
            args[1] = self.let(node.args[1:], lambda n: f"if({n.text} < 1, {failure}, {n.text})")
        return f"CAST({node.name}({', '.join(args)}){clauses} AS {held_as(node.type)})"

    def subquery(self, node: Subquery) -> str:
        if node.kind in ("scalar", "exists"):
            return super().subquery(node)
        types, relation = node.query.types, new_id()
        columns = [Column(type, relation, index) for index, type in enumerate(types)]
        if node.kind == "array":
            return self._array(node.query)
        if node.operator not in comparisons.MIRRORED:
            array = Subquery(array_of(types[0]), "array", node.query)
            return self.expr(Call(BOOL, f"{node.operator} {node.kind}", (node.operands[0], array)))
        keyed = comparisons.equal_keys if node.operator in ("=", "<>") else comparisons.order_keys
        left, right = zip(
            *(keyed(self, pair) for pair in zip(node.operands, columns, strict=True)), strict=True
        )
        source = f"FROM ({self.query(node.query)}) AS {self.alias(relation)}"
        test = {("=", "any"): "IN", ("<>", "all"): "NOT IN"}.get((node.operator, node.kind))
        if not test and len(columns) > 1:
            raise Untranslatable(f"comparing a row by {node.operator} {node.kind.upper()}")
        if len(columns) > 1 and outer_columns(node.query):
            # DuckDB has no correlated IN for rows.
            same = " AND ".join(f"{one} = {other}" for one, other in zip(left, right, strict=True))
            outcome = f"CASE WHEN bool_or({same}) THEN true WHEN count({same}) = count(*) THEN false END"
            found = f"(SELECT {outcome} {source})"
            return found if test == "IN" else f"(NOT {found})"
        test = test or f"{node.operator} {node.kind.upper()}"
        return f"(({', '.join(left)}) {test} (SELECT {', '.join(right)} {source}))"

    def _array(self, query: Query) -> str:
        """`ARRAY(query)`. DuckDB keeps a subquery's order only where the aggregate repeats it."""
        (element,), relation = query.types, new_id()
        order: tuple[SortKey, ...] = ()
        if isinstance(query, Select):
            keys = query.order
            if not keys and query.group is None and not query.distinct:
                query, keys = _numbered(query)
            order = tuple(
                replace(key, value=Column(key.value.type, relation, i)) for i, key in enumerate(keys, 1)
            )
            query = replace(query, outputs=(*query.outputs, *(key.value for key in keys)))
        gathered = Aggregate(array_of(element), "array_agg", (Column(element, relation, 0),), order=order)
        return f"coalesce(({self.query(Select((gathered,), Derived(relation, query), group=()))}), '{{}}')"


class _Written(Query, frozen=True):
    sql: str
