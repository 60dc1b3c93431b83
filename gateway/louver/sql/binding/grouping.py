"""Binds GROUP BY, and checks that what follows it uses only what the groups determine."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, combinations, product
from math import prod

from sqlglot import exp

from louver.errors import TOO_DEEP, Refusal
from louver.sql.binding.calls import GROUPING
from louver.sql.binding.scope import Entry, Statement, expect
from louver.sql.tree import Aggregate, Call, Column, Expr, Node, Query
from louver.sql.walk import children, outer_columns

MAX_GROUPING_SETS = 4096

Sets = list[tuple[int, ...]]


def bind_group(
    node: exp.Expr, bind_key: Callable[[exp.Expr], Expr], statement: Statement
) -> tuple[list[Expr], Sets | None]:
    """The keys, each once, and the sets of their positions if there are several ways of grouping."""
    expect(node, "expressions", "all")
    keys: dict[Expr, int] = {}

    def together(item: exp.Expr) -> tuple[int, ...]:
        values = map(bind_key, item.expressions if isinstance(item, exp.Tuple) else [item])
        return tuple(keys.setdefault(value, len(keys)) for value in values)

    def union(parts: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
        positions = list(chain.from_iterable(parts))
        statement.grow(len(positions))
        return tuple(dict.fromkeys(positions))

    def sets(item: exp.Expr) -> Sets:
        if isinstance(item, exp.GroupingSets):
            return [one for part in item.expressions for one in sets(part)]
        if not isinstance(item, exp.Rollup | exp.Cube):
            return [together(item)]
        parts = [together(part) for part in item.expressions]
        lengths = range(len(parts), -1, -1)
        if isinstance(item, exp.Rollup):
            return [union(parts[:length]) for length in lengths]
        _limit(2 ** len(parts))
        return [union(some) for length in lengths for some in combinations(parts, length)]

    choices = [sets(item) for item in node.expressions]
    _limit(prod(map(len, choices)))
    combined = list(map(union, product(*choices)))
    if node.args.get("all") is False:
        combined = list({frozenset(one): one for one in combined}.values())
    return list(keys), combined if len(combined) > 1 else None


def _limit(count: int) -> None:
    if count > MAX_GROUPING_SETS:
        raise Refusal(TOO_DEEP, f"too many grouping sets present (maximum {MAX_GROUPING_SETS})")


def check_grouped(
    values: Iterable[Expr], keys: list[Expr], sets: Sets | None, entries: Sequence[Entry]
) -> None:
    """A column that a grouped primary key determines is added to `keys`, and to each of `sets`."""
    # An entry with an alias comes last, so that an error can name it.
    named = [*(e for e in entries if e.unqualified and not e.alias), *(e for e in entries if e.alias)]
    owners = {value: (entry, name) for entry in named for name, value in (*entry.columns, *entry.unlisted)}
    grouped = set(keys)
    shared = set(range(len(keys))).intersection(*sets or ())
    everywhere = {keys[position] for position in shared}

    def check(node: Node) -> None:
        if isinstance(node, Query):
            for column in outer_columns(node):
                check(column)
        elif isinstance(node, Call) and node.name == "grouping":
            if not grouped.issuperset(node.args):
                raise Refusal(
                    GROUPING,
                    "arguments to GROUPING must be grouping expressions of the associated query level",
                )
        elif isinstance(node, Aggregate):
            for direct in node.args if node.within_group else ():
                check(direct)
        elif node in grouped:
            return
        elif isinstance(node, Column) and node in owners:
            add(node, *owners[node])
        else:
            for child in children(node):
                check(child)

    def add(column: Column, entry: Entry, name: str) -> None:
        if not entry.key or not everywhere.issuperset(entry.key):
            where = "must appear in the GROUP BY clause or be used in an aggregate function"
            raise Refusal(GROUPING, f'column "{entry.alias or "unnamed_subquery"}.{name}" {where}')
        if sets:
            sets[:] = [(*one, len(keys)) for one in sets]
        keys.append(column)
        grouped.add(column)

    for value in values:
        check(value)
