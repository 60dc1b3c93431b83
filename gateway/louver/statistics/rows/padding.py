"""Plans an outer join that keeps a public table's rows as an inner join, where the answer is the same.

Such a join pads each public row that no person matches with NULLs. One person could remove many padded rows,
so `tracking` refuses it. But each group of a public table's columns appears in an answer anyway, so padded
rows that add to no aggregate are not needed. A mistake here could give a wrong answer, and never a leak.
"""

from collections.abc import Callable, Sequence
from typing import Final

from msgspec.structs import replace

from louver.sql.binding.operators import COMPARISONS
from louver.sql.tree import Aggregate, Call, Cast, Column, Constant, Expr, Join, Relation, Select
from louver.sql.walk import conjuncts, id_of, leaves, text_of
from louver.statistics.expressions.texts import LIKE
from louver.statistics.rows.shapes import Shapes
from louver_connectors.types import NUMBERS

# The relations whose columns are NULL in the rows that one join pads.
Padded = frozenset[int]

# Calls that are NULL if any argument is.
_STRICT: Final = COMPARISONS | LIKE | {
    "+", "-", "*", "/", "%", "not", "abs", "round", "floor", "ceil", "lower", "upper", "length",
    "extract", "date_part", "date_trunc", "date", "age",
}  # fmt: skip


def joined_inner(select: Select, aggregates: Sequence[Aggregate], shapes: Shapes) -> Select:
    """`select` itself, if its padded rows could show in the answer."""
    assert select.source
    source, paddings = _inner(select.source, shapes)
    if paddings := [padded for padded in paddings if not _fails(select.where, padded)]:
        tests = [test for test in conjuncts(select.where) if shapes.is_personal(test)]
        # These ask which public rows have no match, and inner joins would list them all.
        unmatched = any(not aggregates or (type(test) is Call and test.name == "is null") for test in tests)
        idle = all(_adds_nothing(aggregate, padded) for aggregate in aggregates for padded in paddings)
        if unmatched or not idle or any(map(shapes.is_personal, select.group or ())):
            return select
    return replace(select, source=source)


def _inner(node: Relation, shapes: Shapes) -> tuple[Relation, list[Padded]]:
    """`node` with such joins made inner, and the kinds of padded row that it then lacks."""
    if not isinstance(node, Join):
        return node, []
    paddings: list[Padded] = []
    sides, kind = [], node.kind
    for name, own, other in (("left", node.left, node.right), ("right", node.right, node.left)):
        side, earlier = _inner(own, shapes)
        sides.append(side)
        others = frozenset(map(id_of, leaves(other)))
        for padded in earlier:
            if not _fails(node.on, padded):
                paddings.append(padded)
            elif node.kind in (name, "full"):
                paddings.append(padded | others)
        # In an inner join, a test of the public side alone would drop its groups.
        matching = node.on and all(map(shapes.is_personal, conjuncts(node.on)))
        if node.kind == name and matching and not shapes.is_personal(own):
            kind = "inner"
            paddings.append(others)
    return Join(kind, sides[0], sides[1], node.on), paddings


def _adds_nothing(aggregate: Aggregate, padded: Padded) -> bool:
    values = [key.value for key in aggregate.order] if aggregate.within_group else aggregate.args
    idle = _is_null_or_zero if aggregate.name == "sum" else is_null
    return _fails(aggregate.filter, padded) or any(idle(value, padded) for value in values)


def _fails(test: Expr | None, padded: Padded) -> bool:
    """Whether `test` is sure to be false or NULL."""
    match test:
        case Call(name="and" | "or"):
            return (any if test.name == "and" else all)(_fails(arg, padded) for arg in test.args)
        case Call(name="is not null" | "is true" | "is false"):
            return test.args[0].type.name != "record" and is_null(test.args[0], padded)
    return test is not None and is_null(test, padded)


def is_null(value: Expr, padded: Padded) -> bool:
    """Whether `value` is sure to be NULL where the columns of these relations are."""
    match value:
        case Column():
            return value.relation in padded
        case Cast(operand=first) | Call(name="in" | "nullif", args=(first, *_)):
            return is_null(first, padded)
        case Call() if value.name in _STRICT:
            return any(is_null(arg, padded) for arg in value.args)
    return (type(value) is Constant and value.text is None) or _chooses(value, padded, is_null)


def _is_null_or_zero(value: Expr, padded: Padded) -> bool:
    if isinstance(value, Cast) and value.operand.type.name in NUMBERS:
        return _is_null_or_zero(value.operand, padded)
    zero = value.type.name in NUMBERS and float(text_of(value) or 1) == 0
    return zero or is_null(value, padded) or _chooses(value, padded, _is_null_or_zero)


def _chooses(value: Expr, padded: Padded, is_such: Callable[[Expr, Padded], bool]) -> bool:
    """Whether `value` is a choice, and all that it could choose is such."""
    match value:
        case Call(name="coalesce"):
            return all(is_such(arg, padded) for arg in value.args)
        case Call(name="case", args=(*arms, otherwise)):
            tried = zip(arms[::2], arms[1::2], strict=True)
            results = (result for test, result in tried if not _fails(test, padded))
            return all(is_such(result, padded) for result in (*results, otherwise))
    return False
