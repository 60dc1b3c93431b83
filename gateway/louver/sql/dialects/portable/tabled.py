"""A writer that is told by tables how its engine spells each function, and refuses all others."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, Final

from msgspec.structs import replace

from louver.sql.dialects.portable.constants import in_canonical_form, number_of
from louver.sql.dialects.portable.forms import FAILURES, FORMS, bits, family
from louver.sql.dialects.portable.lookups import Hint, Lookups, Stored
from louver.sql.dialects.portable.lowering import COMPARISONS, lower, spell_out_aggregates
from louver.sql.dialects.portable.shapes import contains, reshape
from louver.sql.dialects.writer import Untranslatable, Writer, signature
from louver.sql.tree import (
    Aggregate,
    Bound,
    Call,
    Cast,
    Column,
    Constant,
    Derived,
    Expr,
    Frame,
    Parameter,
    Query,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    Window,
    With,
)
from louver.sql.walk import TRUE, outer_columns, size_of, text_of
from louver_connectors.catalog import StoreColumn
from louver_connectors.quoting import literal
from louver_connectors.types import SqlType

_CALENDAR: Final = re.compile(r"\d{4}-\d\d-\d\d( [\d:.+]+)?")
_ENDLESS_NUMERICS: Final = frozenset({"NaN", "Infinity", "-Infinity"})
_POSITIONAL: Final = frozenset({"lag", "lead", "first_value", "last_value", "nth_value"})
_FRAMELESS: Final = frozenset(
    {"row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead"}
)
# Trino takes no longer statement by default, and none of these engines is quick on one.
_LONGEST: Final = 900_000
# Some rewrites repeat an operand, so nesting them multiplies a tree.
_GROWTH: Final = 20
ENDLESS: Final = 2**63 - 1


def _called(name: str) -> str:
    """What users know a lowered call as."""
    name = name.removeprefix("unusual ")
    return {"in": "AT TIME ZONE", "add": "+"}.get(name.split()[0], name) if " " in name else name


class TabledWriter(Writer):
    # Spellings by key; `literals` has one for a constant of each family, over its canonical text.
    forms: ClassVar[Mapping[str, str]]
    literals: ClassVar[Mapping[str, str]]
    length: ClassVar[str] = "length"
    # The texts of floats that the engine cannot hold, and the keys whose failures it raises by itself.
    missing_floats: ClassVar[frozenset[str]] = frozenset()
    own_failures: ClassVar[frozenset[str]] = frozenset()
    # Whether a subquery in FROM can read the columns of a query around its own.
    correlates_in_from: ClassVar[bool] = False

    lookups: Lookups

    # What each dialect supplies

    def unless(self, condition: str, sqlstate: str, value: str) -> str:
        """`value`, or a failure where `condition` is true."""
        raise NotImplementedError

    def whole(self, sql: str, type: SqlType) -> str:
        """The 64-bit integer `sql` as a `type`, failing if it does not fit."""
        raise NotImplementedError

    def string(self, text: str) -> str:
        return literal(text)

    def null(self, type: SqlType) -> str:
        return "NULL"

    def converts(self, column: StoreColumn) -> bool:
        """Whether `store_column` hides the column from an index that `hint` can reach."""
        raise NotImplementedError

    def hint(self, node: Hint) -> Sequence[str] | None:
        """`node.others` in the stored column's terms; None where no hint is sure to be true."""
        raise NotImplementedError

    def finish(self, query: Query) -> Query:
        """Changes how the statement's own outputs are sent."""
        return query

    # Statements

    def statement(self, query: Query) -> str:
        most = _GROWTH * size_of(query) + 1000
        for step in (spell_out_aggregates, self.finish, reshape, partial(lower, timezone=self.timezone)):
            if size_of(query := step(query)) > most:
                raise Untranslatable("so deeply nested a statement")
        self._written: dict[int, tuple[Expr, str]] = {}
        self.lookups = Lookups(query, self.converts)
        self.note(self.lookups.query)
        return self.checked(self.query(self.lookups.query))

    def note(self, query: Query) -> None:
        """Is shown the tree that is about to be written."""

    def checked(self, sql: str) -> str:
        if len(sql) > _LONGEST:
            raise Untranslatable("so long a statement")
        return sql

    def select(self, node: Select) -> str:
        if node.distinct_on:
            raise Untranslatable("DISTINCT ON")
        for value in (*(node.outputs if node.distinct else ()), *(node.group or ())):
            self.comparable(value.type)
        if contains(node.group or (), Subquery):
            raise Untranslatable("a subquery as a group's key")
        return super().select(node if node.outputs else replace(node, outputs=(TRUE,)))

    def comparable(self, type: SqlType) -> None:
        if family(type) == "json":
            raise Untranslatable(f"a comparison of {type.display}")

    def key(self, value: Expr) -> str:
        """What `value` is sorted and grouped by. A bare number would be taken for a column's position."""
        self.comparable(value.type)
        if isinstance(value, Call) and value.name == "random":
            # Anywhere else, an engine might draw it again at each mention.
            return self.forms["random"]
        varies = contains((value,), Column, Aggregate, Window)
        return self.ordinal(value) if varies else f"COALESCE({self.ordinal(value)}, NULL)"

    def ordinal(self, value: Expr) -> str:
        return self.expr(value)

    def group_by(self, node: Select) -> str:
        if node.grouping_sets is not None:
            raise Untranslatable("grouping sets")
        return ", ".join(map(self.key, node.group or ()))

    def one_group(self, node: Select) -> str:
        return ""

    def sort_key(self, key: SortKey) -> str:
        direction = "DESC" if key.descending else "ASC"
        return f"{self.key(key.value)} {direction} NULLS {'FIRST' if key.nulls_first else 'LAST'}"

    def count(self, value: Expr | None, otherwise: int) -> int:
        """The number in a LIMIT, an OFFSET or the like, which these engines take only as digits."""
        if value is None or value == Constant(value.type, None):
            return otherwise
        if (number := number_of(value)) is None or not 0 <= number <= ENDLESS:
            raise Untranslatable("a count that is not a constant")
        return number

    def limit(self, node: Select) -> str:
        if node.with_ties:
            raise Untranslatable("WITH TIES")
        offset = f" OFFSET {self.count(node.offset, 0)}" if node.offset else ""
        return f" LIMIT {self.count(node.limit, ENDLESS)}{offset}" if node.limit or offset else ""

    def set_operation(self, node: SetOperation) -> str:
        for type in node.columns if (node.operator, node.all) != ("union", True) else ():
            self.comparable(type)
        return f"{self.side(node.left)} {node.operator.upper()}{' ALL' * node.all} {self.side(node.right)}"

    def side(self, query: Query) -> str:
        return (
            f"(SELECT * FROM ({self.query(query)}) AS w)"
            if isinstance(query, With)
            else f"({self.query(query)})"
        )

    def derived(self, node: Derived) -> str:
        if (node.lateral or not self.correlates_in_from) and outer_columns(node):
            raise Untranslatable("LATERAL" if node.lateral else "a correlated subquery in FROM")
        return super().derived(Derived(node.id, node.query, barrier=node.barrier))

    # Values

    def expr(self, node: Expr) -> str:
        if isinstance(node, Stored):
            scan, column = self.scans.get(node.operand.relation), self.quote(node.column.name)
            return f"{self.alias(scan.id)}.{column}" if scan else self.column(node.operand)
        if isinstance(node, Hint):
            if not (others := self.hint(node)):
                return "(1 = 1)"
            right = f"({', '.join(others)})" if node.operator == "in" else others[0]
            return f"({self.expr(node.stored)} {node.operator.upper()} {right})"
        # An operand is often asked for twice, which would double the work at each level.
        if id(node) not in self._written:
            family(node.type)
            self._written[id(node)] = node, self.checked(super().expr(node))
        return self._written[id(node)][1]

    def parameter(self, node: Parameter) -> str:
        """Whether what is done with a numeric can be written depends on its digits."""
        if family(node.type) == "numeric" and not node.token:
            raise Untranslatable(f"a parameter of type {node.type.display}")
        return super().parameter(node)

    def beyond(self, node: Expr) -> int:
        """1 for a constant above all that the engine can hold, -1 for one below, else 0."""
        text, kind = text_of(node), family(node.type)
        if text is None:
            return 0
        if kind in ("date", "timestamp", "instant"):
            return 0 if _CALENDAR.fullmatch(text) else -1 if text[0] == "-" or "BC" in text else 1
        missing = _ENDLESS_NUMERICS if kind == "numeric" else self.missing_floats
        if kind in ("numeric", "float", "float4") and text in missing:
            return -1 if text[0] == "-" else 1
        return 0

    def constant(self, node: Constant) -> str:
        kind = family(node.type)
        if node.text is None:
            return self.null(node.type)
        # A parameter's value arrives here as it was typed.
        node = in_canonical_form(node, self.timezone)
        text = (node.text or "").removesuffix("+00" if kind == "instant" else "")
        if self.beyond(node) or (kind == "time" and text.startswith("24")):
            raise Untranslatable(f"the {node.type.display} {text}")
        if kind in ("text", "uuid", "json"):
            return self.string(text)
        if kind in ("time", "timestamp", "instant"):
            whole, _, fraction = text.partition(".")
            text, kind = f"{whole}.{fraction:0<6}", kind.replace("instant", "timestamp")
        elif kind == "bool":
            text = "TRUE" if text == "t" else "FALSE"
        if kind not in self.literals:
            raise Untranslatable(f"type {node.type.display}")
        return self.literals[kind].format(text.removeprefix("\\x"), bit=int(text == "TRUE"))

    def form(self, key: str, args: Sequence[str], type: SqlType, **more: object) -> str | None:
        if (form := self.forms.get(key) or FORMS.get(key)) is None:
            return None
        return form.format(*args, length=self.length, bits=bits(type), **more)

    def cast(self, node: Cast) -> str:
        source, target = node.operand.type, node.type
        key, sql = f"{family(target)}({family(source)})", self.expr(node.operand)
        if key == "int(int)":
            return sql if bits(source) <= bits(target) else self.whole(sql, target)
        if target.size is None and source.name == target.name:
            return sql
        if target.size is None and (cast := self.form(key, [sql], target)):
            return cast
        return super().cast(node)

    def call(self, node: Call) -> str:
        if node.name in COMPARISONS:
            return self.comparison(node)
        if node.name == "matches":
            # Elsewhere `$` also matches before a last line break.
            pattern = self.string((text_of(node.args[1]) or "").replace("$", "$(?!\\n)"))
            return self.forms["matches"].format(self.expr(node.args[0]), pattern)
        if node.name == "like":
            return self.like(self.expr(node.args[0]), re.findall(r"(?s)\\?.", text_of(node.args[1]) or ""))
        if node.name in ("in", "is distinct from", "strict greatest", "strict least"):
            for arg in node.args:
                self.comparable(arg.type)
            if sql := self.form(node.name, [self.ordinal(arg) for arg in node.args[:2]], node.type):
                return sql
        key = f"{node.name}({','.join(family(arg.type) for arg in node.args)})"
        if key not in self.forms and key not in FORMS:
            return super().call(Call(node.type, _called(node.name), node.args))
        args = [self.expr(arg) for arg in node.args]
        sql = self.form(key, args, node.type) or ""
        if key in ("+(int,int)", "-(int,int)", "*(int,int)", "/(int,int)", "-(int)", "abs(int)"):
            sql = self.whole(sql, node.type)
        return self.guarded(key, node, args, sql)

    def guarded(self, key: str, node: Call, args: Sequence[str], sql: str) -> str:
        failure = FAILURES.get(key)
        if (
            not failure
            or self.total
            or key in self.own_failures
            or (failure[1] == "22012" and float(text_of(node.args[1]) or 0))
        ):
            return sql
        return self.unless(failure[0].format(*args), failure[1], sql)

    def comparison(self, node: Call) -> str:
        left, right = node.args
        self.comparable(left.type)
        if side := self.beyond(right) - self.beyond(left):
            value = self.expr(left if self.beyond(right) else right)
            holds = node.name in (("<", "<=", "<>") if side > 0 else (">", ">=", "<>"))
            return f"({value} {'=' if holds else '<>'} {value})"
        return self.compare(node.name, left, right)

    def compare(self, operator: str, left: Expr, right: Expr) -> str:
        return f"({self.ordinal(left)} {operator} {self.ordinal(right)})"

    def like(self, value: str, pattern: Sequence[str]) -> str:
        """`pattern` is in pieces: a character, or a backslash and the character that it escapes."""
        escaped = ("!" + piece[-1] if piece in ("!", "\\!", "\\%", "\\_") else piece[-1] for piece in pattern)
        return f"({value} LIKE {self.string(''.join(escaped))} ESCAPE '!')"

    # Aggregates and windows

    def aggregate(self, node: Aggregate) -> str:
        if node.within_group:
            raise Untranslatable(signature(node))
        if node.name == "string_agg":
            separator = text_of(node.args[1])
            if node.distinct or separator is None or family(node.type) != "text":
                raise Untranslatable(signature(node))
            return self.string_agg(self.expr(node.args[0]), self.string(separator), node.order)
        return self.fold(node, "DISTINCT " if node.distinct else "", "")

    def string_agg(self, value: str, separator: str, order: Sequence[SortKey]) -> str:
        raise NotImplementedError

    def fold(self, node: Aggregate | Window, distinct: str, over: str) -> str:
        args = [self.expr(arg) for arg in node.args]
        key = f"{node.name}({','.join(family(arg.type) for arg in node.args)})"
        if sql := self.form(key, args, node.type, distinct=distinct, over=over):
            return sql
        if node.name == "count" and args and not distinct:
            return f"count({args[0]}){over}"
        if node.name in ("count", "min", "max"):
            self.comparable(node.args[0].type)
            return f"{node.name}({distinct}{self.ordinal(node.args[0])}){over}"
        raise Untranslatable(signature(node))

    def window(self, node: Window) -> str:
        partition = f"PARTITION BY {', '.join(map(self.key, node.partition))}" if node.partition else ""
        frame = self.frame(node.frame) if node.frame and node.name not in _FRAMELESS else ""
        # Some of these functions must have an order, even one in which all rows are equal.
        order = self.order_by(node.order or (SortKey(TRUE),) * (node.name in _FRAMELESS or bool(frame)))
        over = f" OVER ({partition}{order}{frame})"
        if node.name in (*_POSITIONAL, "ntile"):
            first = node.name != "ntile"
            counted = [self.count(arg, -1) for arg in node.args[first : first + 1]]
            if any(number < (node.name not in ("lag", "lead")) for number in counted):
                raise Untranslatable(signature(node))
            args = [*map(self.expr, node.args[:first]), *map(str, counted), *map(self.expr, node.args[2:])]
            return f"{node.name}({', '.join(args)}){over}"
        return self.fold(node, "", over)

    def frame(self, node: Frame) -> str:
        if node.unit == "range" and (node.start.offset or node.end.offset):
            raise Untranslatable("a RANGE frame with an offset")
        return super().frame(node)

    def bound(self, node: Bound) -> str:
        if node.offset is None:
            return super().bound(node)
        if not 0 <= (offset := self.count(node.offset, -1)) < 2**30:
            raise Untranslatable("this window frame")
        return f"{offset} {node.side.upper()}"

    def subquery(self, node: Subquery) -> str:
        if node.kind in ("scalar", "exists"):
            return super().subquery(node)
        for operand, type in zip(node.operands, node.query.types, strict=True):
            self.comparable(type)
            if family(operand.type) != family(type):
                raise Untranslatable(f"{operand.type.display} compared with a subquery's {type.display}")
        if (node.operator, node.kind) not in (("=", "any"), ("<>", "all")):
            raise Untranslatable(f"{node.kind.upper()} over a subquery")
        among = f"(({self.exprs(node.operands)}) IN ({self.members(node.query)}))"
        return among if node.kind == "any" else f"(NOT {among})"

    def members(self, query: Query) -> str:
        return self.query(query)
