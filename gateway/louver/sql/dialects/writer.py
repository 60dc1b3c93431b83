"""Writes a tree as SQL. A dialect subclasses `Writer` and says how its engine spells each piece.

Nothing that a user typed is copied through: relations are called `t1`, `t2`, ..., their columns
`c0`, `c1`, ..., and constants are quoted by the dialect. Every expression is written so that it can
stand beside any operator. A dialect writes only what gives PostgreSQL's result, errors included,
and raises `Untranslatable` for the rest.
"""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from louver.errors import TOO_BIG, Refusal
from louver.sql.tree import (
    Aggregate,
    Bound,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Frame,
    Join,
    Local,
    Parameter,
    Query,
    Relation,
    Scan,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    TableFunction,
    Values,
    Window,
    With,
)
from louver_connectors.catalog import StoreColumn
from louver_connectors.quoting import identifier
from louver_connectors.store import HOLE

# A template that repeats its argument doubles the text at each level of nesting.
MAX_WRITTEN = 16 * 2**20

# Begins the name of a `Call` of one of the store's own functions; its path in the store follows.
OWN = "the store's "

_INFIX = {"and": " AND ", "or": " OR "}
_POSTFIX = frozenset({"is null", "is not null", "is true", "is false"})


class Untranslatable(Exception):
    """The engine cannot be made to do this as PostgreSQL does. The text names it, as in `to_char(...)`."""


def signature(node: Call | Aggregate | Window) -> str:
    """How a call is named to users: `round(numeric, integer)`."""
    return f"{node.name}({', '.join(arg.type.display for arg in node.args)})"


class Writer:
    """Writes one statement. `collation` is the locale in which the source orders text."""

    # Where this is false, each parameter is a `HOLE`, for which the store is given what `constant` writes.
    takes_parameters: ClassVar[bool] = False
    # Whether the engine is known to compute a query's results only from rows that passed its conditions.
    keeps_order_of_steps: ClassVar[bool] = False
    # Whether every aggregate, `sum` and `max` too, meets its rows in the order that it asks for.
    sorts_aggregates: ClassVar[bool] = False

    def __init__(self, timezone: str = "UTC", collation: str = "C") -> None:
        self.timezone = timezone
        self.collation = collation
        # Set where the tree is known never to fail, so that no check need stand in for PostgreSQL's errors.
        self.total = False
        # Set where the SQL is for the source's own store, which alone has its functions.
        self.in_store = False
        # Set where the rows are so few that the engine would spend longer planning than computing.
        self.few_rows = False
        self.parameters: dict[Parameter, int] = {}
        self.scans: dict[int, Scan] = {}
        self._numbers: dict[int, int] = {}

    # Names

    def quote(self, name: str) -> str:
        return identifier(name)

    def alias(self, relation: int) -> str:
        return f"t{self._numbers.setdefault(relation, len(self._numbers) + 1)}"

    def column_names(self, count: int) -> str:
        return ", ".join(f"c{index}" for index in range(count))

    # Queries

    def statement(self, query: Query) -> str:
        """The whole statement. A dialect overrides this to rewrite the tree first."""
        return self.query(query)

    def query(self, node: Query) -> str:
        match node:
            case Select():
                return self.select(node)
            case SetOperation():
                return self.set_operation(node)
            case Values():
                return self.values(node)
            case With():
                return self.with_(node)
        raise Untranslatable(type(node).__name__)

    def select(self, node: Select) -> str:
        # FROM comes first so that columns know their tables.
        source = f" FROM {self.from_list(node.source)}" if node.source else ""
        outputs = ", ".join(f"{self.output(value)} AS c{i}" for i, value in enumerate(node.outputs))
        sql = f"SELECT {self.distinct(node)}{outputs}{source}"
        if node.where:
            sql += f" WHERE {self.expr(node.where)}"
        if node.group or node.grouping_sets:
            sql += f" GROUP BY {self.group_by(node)}"
        elif node.group is not None:
            sql += self.one_group(node)
        if node.having:
            sql += f" HAVING {self.expr(node.having)}"
        return sql + self.order_by(node.order) + self.limit(node)

    def output(self, value: Expr) -> str:
        return self.expr(value)

    def distinct(self, node: Select) -> str:
        if node.distinct_on:
            return f"DISTINCT ON ({self.exprs(node.distinct_on)}) "
        return "DISTINCT " if node.distinct else ""

    def group_by(self, node: Select) -> str:
        keys = [self.expr(key) for key in node.group or ()]
        if node.grouping_sets is None:
            return ", ".join(keys)
        sets = (f"({', '.join(keys[i] for i in positions)})" for positions in node.grouping_sets)
        return f"GROUPING SETS ({', '.join(sets)})"

    def one_group(self, node: Select) -> str:
        """Makes all rows one group, even where no output is an aggregate."""
        return " GROUP BY ()"

    def order_by(self, keys: Sequence[SortKey]) -> str:
        return f" ORDER BY {', '.join(map(self.sort_key, keys))}" if keys else ""

    def sort_key(self, key: SortKey) -> str:
        direction = "DESC" if key.descending else "ASC"
        return f"{self.expr(key.value)} {direction} NULLS {'FIRST' if key.nulls_first else 'LAST'}"

    def limit(self, node: Select) -> str:
        offset = f" OFFSET {self.expr(node.offset)}" if node.offset else ""
        if node.limit and node.with_ties:
            return f"{offset} FETCH FIRST ({self.expr(node.limit)}) ROWS WITH TIES"
        return f" LIMIT {self.expr(node.limit)}{offset}" if node.limit else offset

    def set_operation(self, node: SetOperation) -> str:
        operator = node.operator.upper() + (" ALL" if node.all else "")
        return f"({self.query(node.left)}) {operator} ({self.query(node.right)})"

    def values(self, node: Values) -> str:
        rows = ", ".join(f"({self.exprs(row)})" for row in node.rows)
        return f"SELECT * FROM (VALUES {rows}) AS v ({self.column_names(len(node.columns))})"

    def with_(self, node: With) -> str:
        keyword = "WITH RECURSIVE" if any(cte.recursive for cte in node.ctes) else "WITH"
        ctes = ", ".join(map(self.cte, node.ctes))
        body = self.query(node.body)
        return f"{keyword} {ctes} " + (f"SELECT * FROM ({body}) AS w" if type(node.body) is With else body)

    def cte(self, node: Cte) -> str:
        return f"{self.alias(node.id)} AS ({self.query(node.query)})"

    # FROM

    def from_list(self, node: Relation) -> str:
        """Commas leave the engine free to choose the order of any number of joins."""
        if not isinstance(node, Join) or node.on:
            return self.relation(node)
        left, right = self.from_list(node.left), self.relation(node.right)
        return f"{left}, ({right})" if type(node.right) is Join else f"{left}, {right}"

    def relation(self, node: Relation) -> str:
        match node:
            case Scan():
                self.scans[node.id] = node
                return self.scan(node)
            case Derived():
                return self.derived(node)
            case Join():
                return self.join(node)
            case CteRef():
                return f"{self.alias(node.cte)} AS {self.alias(node.id)}"
            case TableFunction():
                return self.table_function(node)
            case Local():
                return self.local(node)
        raise Untranslatable(type(node).__name__)

    def scan(self, node: Scan) -> str:
        return f"{'.'.join(map(self.quote, node.table.path))} AS {self.alias(node.id)}"

    def derived(self, node: Derived) -> str:
        query = self.barrier(node.query) if node.barrier else self.query(node.query)
        return f"{'LATERAL ' if node.lateral else ''}({query}) AS {self.alias(node.id)}"

    def barrier(self, node: Query) -> str:
        """`node`, a plain `Select`, written so that the engine moves nothing from outside into it."""
        raise Untranslatable("an expression that can fail, over filtered rows")

    def join(self, node: Join) -> str:
        left, right = self.relation(node.left), self.relation(node.right)
        if type(node.right) is Join:
            right = f"({right})"
        if node.on is None:
            return f"{left} CROSS JOIN {right}"
        return f"{left} {node.kind.upper()} JOIN {right} ON {self.expr(node.on)}"

    def table_function(self, node: TableFunction) -> str:
        raise Untranslatable(signature(node.calls[0]))

    def local(self, node: Local) -> str:
        raise Untranslatable("rows held by the gateway")

    # Expressions

    def exprs(self, nodes: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, nodes))

    def expr(self, node: Expr) -> str:
        match node:
            case Column():
                return self.column(node)
            case Call():
                sql = self.own_call(node) if node.name.startswith(OWN) else self.call(node)
            case Constant():
                return self.constant(node)
            case Cast():
                sql = self.cast(node)
            case Parameter():
                return self.parameter(node)
            case Aggregate():
                sql = self.aggregate(node)
            case Window():
                sql = self.window(node)
            case Subquery():
                sql = self.subquery(node)
            case _:
                raise Untranslatable("a keyed mask")
        if len(sql) > MAX_WRITTEN:
            raise Refusal(TOO_BIG, "the statement is too complex", "Nest fewer functions in each other.")
        return sql

    def column(self, node: Column) -> str:
        alias = self.alias(node.relation)
        if scan := self.scans.get(node.relation):
            column = scan.table.columns[node.index]
            return self.store_column(f"{alias}.{self.quote(column.name)}", column)
        return f"{alias}.c{node.index}"

    def store_column(self, sql: str, column: StoreColumn) -> str:
        """The store's column `sql` as a value of `column.type`."""
        return sql

    def constant(self, node: Constant) -> str:
        raise NotImplementedError

    def parameter(self, node: Parameter) -> str:
        return f"{HOLE}{self.parameters.setdefault(node, len(self.parameters))}{HOLE}"

    def cast(self, node: Cast) -> str:
        raise Untranslatable(f"a cast from {node.operand.type.display} to {node.type.display}")

    def call(self, node: Call) -> str:
        """Writes the forms that all of SQL shares. A dialect tries its own table first."""
        name = node.name
        if name in _INFIX:
            return f"({_INFIX[name].join(map(self.expr, node.args))})"
        if name in _POSTFIX:
            return f"({self.expr(node.args[0])} {name.upper()})"
        if name == "not":
            return f"(NOT {self.expr(node.args[0])})"
        if name == "in":
            return f"({self.expr(node.args[0])} IN ({self.exprs(node.args[1:])}))"
        if name == "coalesce":
            return f"COALESCE({self.exprs(node.args)})"
        if name == "case":
            *arms, otherwise = map(self.expr, node.args)
            whens = "".join(f" WHEN {a} THEN {b}" for a, b in zip(arms[::2], arms[1::2], strict=True))
            return f"(CASE{whens} ELSE {otherwise} END)"
        raise Untranslatable(signature(node))

    def own_call(self, node: Call) -> str:
        if not self.in_store:
            raise Untranslatable(signature(node))
        name = ".".join(map(self.quote, node.name.removeprefix(OWN).split(".")))
        return self.store_column(f"{name}({self.exprs(node.args)})", StoreColumn("", node.type, foreign=True))

    def aggregate(self, node: Aggregate) -> str:
        raise Untranslatable(signature(node))

    def window(self, node: Window) -> str:
        raise Untranslatable(signature(node))

    def filter(self, condition: Expr | None) -> str:
        return f" FILTER (WHERE {self.expr(condition)})" if condition else ""

    def over(self, node: Window) -> str:
        partition = f"PARTITION BY {self.exprs(node.partition)}" if node.partition else ""
        return f" OVER ({partition}{self.order_by(node.order)}{self.frame(node.frame) if node.frame else ''})"

    def frame(self, node: Frame) -> str:
        exclude = f" EXCLUDE {node.exclude.upper()}" if node.exclude else ""
        return f" {node.unit.upper()} BETWEEN {self.bound(node.start)} AND {self.bound(node.end)}{exclude}"

    def bound(self, node: Bound) -> str:
        if node.side == "current row":
            return "CURRENT ROW"
        return f"{self.expr(node.offset) if node.offset else 'UNBOUNDED'} {node.side.upper()}"

    def subquery(self, node: Subquery) -> str:
        query = self.query(node.query)
        if node.kind == "scalar":
            return f"({query})"
        if node.kind in ("exists", "array"):
            return f"({node.kind.upper()}({query}))"
        test = "IN" if (node.operator, node.kind) == ("=", "any") else f"{node.operator} {node.kind.upper()}"
        return f"(({self.exprs(node.operands)}) {test} ({query}))"
