"""Reads a condition over a classifier's features, written in SQL, into a tree of arithmetic alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from louver_policies import quantities
from louver_policies.nodes import Node

if TYPE_CHECKING:
    from sqlglot import exp

# By sqlglot's name for each operation: whether it takes conditions, and whether it gives one.
_OPERATIONS: Final = {
    **dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs", "sum"), (False, False)),
    **dict.fromkeys(("eq", "neq", "lt", "lte", "gt", "gte", "between", "in"), (False, True)),
    **dict.fromkeys(("and", "or", "not"), (True, True)),
}
_GRAMMAR: Final = (
    "a relation compares features and numbers, as in debt <= 10 * income; "
    "it may use + - * /, abs, sum, between, in, and, or and not"
)
_LONGEST: Final = 2000


@dataclass(frozen=True)
class Operation:
    """An operand is another operation, a feature's name, or a number."""

    name: str
    operands: tuple[Operation | str | float, ...]


@dataclass(frozen=True)
class Relation:
    text: str
    condition: Operation | str | float


def read_relation(node: Node, counts: Mapping[str, int]) -> Relation:
    """`counts` says how many values each feature has."""
    import sqlglot
    from sqlglot import exp

    def term(tree: exp.Expr, condition: bool) -> Operation | str | float:
        tree = tree.unnest()
        if isinstance(tree, exp.Column) and not tree.table and not condition:
            name = node.beside(tree.name).one_of(counts, "feature")
            if name and (counts[name] > 1) != isinstance(tree.parent, exp.Sum):
                node.fail(f"sum takes a feature with a count, which can stand nowhere else: see {name}")
            return name or 0.0
        if isinstance(tree, exp.Literal) and not tree.is_string and not condition:
            return float(quantities.number(node.beside(tree.name), "a number in a relation"))
        takes, gives = _OPERATIONS.get(tree.key, (None, None))
        operands = list(tree.iter_expressions())
        if takes is None or gives != condition or tree.args.get("symmetric"):
            node.fail(_GRAMMAR)
            return 0.0
        if isinstance(tree, exp.Sum) and not isinstance(tree.this, exp.Column):
            node.fail("sum takes the name of a feature")
        return Operation(tree.key, tuple(term(operand, takes) for operand in operands))

    text = node.name("a condition over the features")
    try:
        trees = sqlglot.Dialect.get_or_raise("postgres").parse_into(exp.Condition, text[:_LONGEST])
        if len(text) <= _LONGEST and len(trees) == 1 and trees[0]:
            return Relation(text, term(trees[0], True))
    except (sqlglot.errors.SqlglotError, RecursionError):
        pass
    node.fail(_GRAMMAR if len(text) <= _LONGEST else f"a relation has at most {_LONGEST:,} characters")
    return Relation(text, 0.0)
