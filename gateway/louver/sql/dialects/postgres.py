"""PostgreSQL's dialect. The tree is in its terms already, so each node is written as itself."""

from louver.sql.binding.overloads import is_operator, signatures
from louver.sql.dialects.writer import Untranslatable, Writer, signature
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Constant,
    Cte,
    Parameter,
    Query,
    Select,
    TableFunction,
    Window,
)
from louver.sql.walk import walk
from louver_connectors.catalog import StoreColumn
from louver_connectors.quoting import literal
from louver_connectors.types import SqlType

_TEMPLATES = {
    "is distinct from": "({} IS DISTINCT FROM {})",
    "nullif": "NULLIF({}, {})",
    "current_date": "CURRENT_DATE",
    "current_time": "CURRENT_TIME",
    "localtime": "LOCALTIME",
    "localtimestamp": "LOCALTIMESTAMP",
}
_KEYWORDS = frozenset({"greatest", "least", "grouping"})


class PostgresWriter(Writer):
    takes_parameters = True
    keeps_order_of_steps = True
    sorts_aggregates = True

    def type(self, type: SqlType) -> str:
        if type.element:
            return f"{self.type(type.element)}[]"
        if type.enum:
            return f"{self.quote(type.enum.schema)}.{self.quote(type.enum.name)}"
        # Unquoted, `char` and `bit` would each mean a length of one.
        name = self.quote(type.name) if type.name in ("char", "bit") else type.name
        if type.size is None:
            return name
        return f"{name}({type.size})" if type.scale is None else f"{name}({type.size}, {type.scale})"

    def cte(self, node: Cte) -> str:
        keyword = "AS MATERIALIZED" if node.materialized else "AS"
        return f"{self.alias(node.id)} {keyword} ({self.query(node.query)})"

    def one_group(self, node: Select) -> str:
        # `GROUP BY ()` is a grouping set. That rules out parallel aggregates and `max` by index, and has
        # a view's columns computed before the view is joined to its filter.
        parts = (part for value in node.outputs for part in walk(value, subqueries=False))
        return "" if any(type(part) is Aggregate for part in parts) else super().one_group(node)

    def barrier(self, node: Query) -> str:
        return f"{self.query(node)} OFFSET 0"

    def table_function(self, node: TableFunction) -> str:
        calls = ", ".join(map(self.call, node.calls))
        width = sum(len(call.type.fields) or 1 for call in node.calls) + node.ordinality
        ordinality = " WITH ORDINALITY" if node.ordinality else ""
        return f"ROWS FROM ({calls}){ordinality} AS {self.alias(node.id)} ({self.column_names(width)})"

    def store_column(self, sql: str, column: StoreColumn) -> str:
        # With no length to check, the cast of a domain keeps the column's indexes.
        return f"{sql}::{self.type(column.type.bare)}" if column.foreign else sql

    def constant(self, node: Constant) -> str:
        text = "NULL" if node.text is None else literal(node.text)
        return f"{text}::{self.type(node.type)}"

    def parameter(self, node: Parameter) -> str:
        return f"${self.parameters.setdefault(node, len(self.parameters)) + 1}"

    def cast(self, node: Cast) -> str:
        return f"{self.expr(node.operand)}::{self.type(node.type)}"

    def call(self, node: Call) -> str:
        name, args = node.name, node.args
        if is_operator(name):
            operator, _, quantifier = name.partition(" ")
            last = f"{quantifier.upper()} ({self.expr(args[-1])})" if quantifier else self.expr(args[-1])
            return f"({self.expr(args[0])} {operator} {last})" if len(args) == 2 else f"({operator} {last})"
        match name:
            case "and" | "or" | "not" | "in" | "case" | "coalesce":
                return super().call(node)
            case "is null" | "is not null" | "is true" | "is false":
                return super().call(node)
            case "array":
                return f"ARRAY[{self.exprs(args)}]::{self.type(node.type.bare)}"
            case "[]":
                return f"({self.expr(args[0])})" + "".join(f"[{self.expr(arg)}]" for arg in args[1:])
            case "[:]":
                return "({})[{}:{}]".format(*map(self.expr, args))
            case "row":
                return self.row(node)
            case "collate" if isinstance(args[1], Constant):
                return f"({self.expr(args[0])} COLLATE {self.quote(args[1].text or '')})"
        if name in _TEMPLATES:
            return _TEMPLATES[name].format(*map(self.expr, args))
        if name in _KEYWORDS:
            return f"{name.upper()}({self.exprs(args)})"
        if name not in signatures():
            raise Untranslatable(signature(node))
        return f"{self.quote(name)}({self.exprs(args)})"

    def row(self, node: Call) -> str:
        names = [name for name, _ in node.type.fields]
        if names == [f"f{position + 1}" for position in range(len(names))]:
            return f"ROW({self.exprs(node.args)})"
        # Only a subquery's row can carry names, which JSON functions show.
        fields = (
            f"{self.expr(arg)} AS {self.quote(name)}" for arg, name in zip(node.args, names, strict=True)
        )
        return f"(SELECT r.*::record FROM (SELECT {', '.join(fields)}) AS r)"

    def aggregate(self, node: Aggregate) -> str:
        args = ("DISTINCT " if node.distinct else "") + (self.exprs(node.args) or "*")
        order = self.order_by(node.order)
        if node.within_group:
            return f"{node.name}({self.exprs(node.args)}) WITHIN GROUP ({order}){self.filter(node.filter)}"
        return f"{node.name}({args}{order}){self.filter(node.filter)}"

    def window(self, node: Window) -> str:
        args = self.exprs(node.args) or ("*" if node.name == "count" else "")
        return f"{node.name}({args}){self.filter(node.filter)}{self.over(node)}"
