"""Rewrites that change no answer and leave the later steps fewer shapes to know.

Each WITH query stands where it is read, each grouping set is a query of its own, a list of percentiles
is a list of aggregates, LIKE ANY is a list of LIKEs, the parts of a regression are counts, averages and
covariances, windows come before DISTINCT, and intervals are aggregated as seconds.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count

from msgspec.structs import replace

from louver.errors import TOO_BIG, Refusal
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    CteRef,
    Derived,
    Expr,
    Join,
    Node,
    Query,
    Relation,
    Select,
    SetOperation,
    Window,
    With,
)
from louver.sql.walk import (
    N,
    children,
    conjoin,
    conjuncts,
    find,
    id_of,
    map_children,
    new_id,
    rewrite,
    select_all,
    substitute,
    walk,
)
from louver.statistics.expressions.texts import LIKE
from louver.statistics.expressions.times import UNITS
from louver.statistics.expressions.totality import MAX_NODES, check_size
from louver.statistics.terms import compute, holds, only, unsupported, whole
from louver_connectors.types import FLOAT8, INT8, INTERVAL, TEXT, TIMESTAMP
from louver_connectors.values.nested import read_array

MAX_GROUPING_SETS = 16
SECOND, MONTH = Constant(INTERVAL, "00:00:01"), Constant(INTERVAL, "1 mon")


def renumber(node: N, fresh: Callable[[], int] = new_id) -> N:
    """A copy whose own relations have `fresh` numbers, in the order in which they come."""
    own = {id_of(part): None for part in walk(node) if isinstance(part, Relation) and type(part) is not Join}
    numbers = {old: fresh() for old in own}

    def change(part: Node) -> Node:
        if type(part) is Column:
            return Column(part.type, numbers.get(part.relation, part.relation), part.index)
        if isinstance(part, Relation) and type(part) is not Join:
            return replace(part, id=numbers[id_of(part)])
        return part

    return rewrite(node, change)


def fingerprint(query: Query) -> str:
    """The same for two queries with no WITH exactly when they differ only in spacing and aliases."""
    return repr(renumber(query, count(-1, -1).__next__))


def inline_with(query: Query) -> Query:
    definitions: dict[int, Query] = {}
    room = MAX_NODES

    def inline(node: Node) -> Node:
        nonlocal room
        if isinstance(node, With):
            for cte in node.ctes:
                if cte.recursive and any(type(p) is CteRef and p.cte == cte.id for p in walk(cte.query)):
                    raise unsupported("WITH RECURSIVE", "Its run time could depend on one person.")
                definitions[cte.id] = map_children(cte, inline).query
            return inline(node.body)
        if isinstance(node, CteRef):
            room -= sum(1 for _ in walk(definitions[node.cte]))
            if room < 0:
                raise Refusal(
                    TOO_BIG, "the statement is too complex for statistics", "Reuse fewer WITH queries."
                )
            return Derived(node.id, renumber(definitions[node.cte]))
        return map_children(node, inline)

    inlined = inline(query)
    assert isinstance(inlined, Query)
    return inlined


def listed(array: Expr) -> list[Expr] | None:
    """The elements of an array that is written out."""
    if isinstance(array, Call) and array.name == "array":
        return list(array.args)
    if isinstance(array, Constant) and array.text is not None and array.type.element:
        return [Constant(array.type.element, text) for text in read_array(array.text).elements]
    return None


def expand(query: Query) -> Query:
    def change(node: Node) -> Node:
        match node:
            case Select(grouping_sets=sets) if sets:
                return _unite_sets(node, sets)
            case Select(distinct=True) if any(find(own, Window, subqueries=False) for own in node.outputs):
                # They may be within each person, where DISTINCT is across people.
                return distinct_apart(node, node)
            case Aggregate(within_group=True, args=(array,)) if node.type.element and (each := listed(array)):
                return Call(
                    node.type, "array", tuple(replace(node, type=node.type.element, args=(p,)) for p in each)
                )
            case Aggregate(
                name="regr_count" | "regr_avgx" | "regr_avgy" | "regr_sxx" | "regr_syy" | "regr_sxy"
            ):
                return _regression_part(node)
            case Call(name="date_trunc", args=(Constant(text=str(unit)) as by, moment, zone)) if (
                unit.lower() in ("day", "week", "month", "quarter", "year")
            ):
                local = Call(TIMESTAMP, "date_trunc", (by, Call(TIMESTAMP, "timezone", (zone, moment))))
                return Call(node.type, "timezone", (zone, local))
            case Call(name="= any" | "<> all", args=(value, array)) if choices := listed(array):
                found = Call(node.type, "in", (value, *choices))
                return found if node.name == "= any" else Call(node.type, "not", (found,))
            case Call(args=(value, array)) if node.name[:-4] in LIKE and (choices := listed(array)):
                tests = (holds(node.name[:-4], value, pattern) for pattern in choices)
                return holds("or" if node.name.endswith(" any") else "and", *tests)
            case Aggregate(
                name="count",
                distinct=False,
                args=(Call(name="case", args=(present, Call(name="row"), Constant(text=None))),),
            ):
                # A whole row from the padded side of an outer join, as in count(orders.*).
                return replace(node, args=(only(present, whole(1)),))
        return node

    return rewrite(query, change)


def distinct_apart(select: Select, inner: Select) -> Select:
    """The DISTINCT, order and limits of `select`, over the rest of `inner`, which starts with its outputs."""
    rows = select_all(replace(inner, distinct=False, order=(), limit=None, offset=None, with_ties=False))
    order = tuple(replace(key, value=rows.outputs[select.outputs.index(key.value)]) for key in select.order)
    return replace(
        rows, distinct=True, order=order, limit=select.limit, offset=select.offset, with_ties=select.with_ties
    )


def _regression_part(node: Aggregate) -> Expr:
    if node.distinct:
        return node
    paired = conjoin([*conjuncts(node.filter), *(holds("is not null", arg) for arg in node.args)])
    rows = Aggregate(INT8, "count", (), filter=paired)
    named = dict(zip("yx", node.args, strict=True))
    if node.name == "regr_count":
        return rows
    if node.name.startswith("regr_avg"):
        return Aggregate(FLOAT8, "avg", (named[node.name[-1]],), filter=paired)
    spread = Aggregate(FLOAT8, "covar_pop", tuple(map(named.__getitem__, node.name[-2:])), filter=paired)
    return compute("*", spread, Cast(FLOAT8, rows))


def in_seconds(select: Select) -> Select:
    """With each aggregate of intervals taken over their seconds, as only numbers can be clipped."""

    def change(node: Node) -> Node | None:
        if not isinstance(node, Aggregate) or node.type.name != "interval":
            return node if isinstance(node, Query) else None
        return over_seconds(node, MONTH if _has_age(node, select) else SECOND)

    changed = map_children(after_grouping(select), lambda child: substitute(child, change))
    return replace(changed, source=select.source, where=select.where, group=select.group)


def over_seconds(node: Aggregate, unit: Constant = SECOND) -> Expr:
    """An aggregate of intervals, as a multiple of `unit`."""

    def seconds(value: Expr) -> Expr:
        return (
            compute("date_part", Constant(TEXT, "epoch"), value) if value.type.name == "interval" else value
        )

    order = tuple(replace(key, value=seconds(key.value)) for key in node.order)
    number: Expr = replace(node, type=FLOAT8, args=tuple(map(seconds, node.args)), order=order)
    if unit != SECOND:
        number = compute("*", number, 1 / UNITS[unit.text or ""])
    return Call(node.type, "justify_hours", (Call(node.type, "*", (number, unit)),))


def _has_age(value: Node, select: Select) -> bool:
    """Whether an interval comes from `age`, which counts in years and months where others count in days."""
    queries = {table.id: table.query for table in find(select, Derived)}
    pending, seen = [value], set[Column]()
    while pending:
        part = pending.pop()
        if type(part) is Call and part.name == "age":
            return True
        if type(part) is Column and part not in seen:
            seen.add(part)
            query = queries.get(part.relation)
            pending += [query.outputs[part.index]] if isinstance(query, Select) else []
        pending += (own for own in children(part) if not isinstance(own, Expr) or own.type.name == "interval")
    return False


def after_grouping(select: Select) -> Select:
    """What `select` does with its groups."""
    return replace(select, source=None, where=None, group=None, grouping_sets=None)


def aggregates_of(select: Select) -> list[Expr]:
    """The aggregates and GROUPING calls of this query level, each once."""
    nodes = walk(after_grouping(select), subqueries=False)
    return list(
        {n: None for n in nodes if isinstance(n, Aggregate) or (isinstance(n, Call) and n.name == "grouping")}
    )


def over_groups(select: Select, source: Relation | None, columns: dict[Expr, Expr]) -> Select:
    """The rest of `select`, reading its keys and aggregates from the `columns` of `source`."""

    def key(node: Node) -> Node | None:
        return (
            columns.get(node)
            if isinstance(node, Expr) and not isinstance(node, Constant | Aggregate)
            else None
        )

    def column(node: Node) -> Node | None:
        # The aggregates of a subquery are its own, however alike they look.
        if isinstance(node, Query):
            return substitute(node, key)
        return columns[node] if isinstance(node, Aggregate) else key(node)

    outer = map_children(after_grouping(select), lambda child: substitute(child, column))
    return replace(outer, source=source, where=outer.having, having=None)


def _unite_sets(select: Select, sets: Sequence[tuple[int, ...]]) -> Select:
    if len(sets) > MAX_GROUPING_SETS:
        raise Refusal(
            TOO_BIG,
            f"statistics allow at most {MAX_GROUPING_SETS} grouping sets",
            "Each takes a share of the spend.",
        )
    keys, aggregates = select.group or (), aggregates_of(select)
    types = tuple(value.type for value in (*keys, *aggregates))

    def one(positions: tuple[int, ...]) -> Query:
        group = tuple(keys[position] for position in positions)
        outputs = [key if key in group else Constant(key.type, None) for key in keys]
        for value in aggregates:
            if isinstance(value, Call):
                value = Constant(
                    value.type, str(int("".join("01"[arg not in group] for arg in value.args), 2))
                )
            outputs.append(value)
        return renumber(Select(tuple(outputs), select.source, select.where, group))

    united = Derived(new_id(), reduce(lambda a, b: SetOperation("union", True, a, b, types), map(one, sets)))
    check_size(united)
    columns: dict[Expr, Expr] = {v: Column(v.type, united.id, i) for i, v in enumerate((*keys, *aggregates))}
    return over_groups(select, united, columns)
