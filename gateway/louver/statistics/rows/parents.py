"""Finds the tables that a query itself joins to the next table of their `via` chain.

    FROM lines l JOIN orders o ON o.id = l.order_id

Where the store keeps `orders.id` unique, a line belongs to the person of the one order that it meets. A
second join to `orders` would only find the same again, and a planner that takes the two for independent
expects next to no rows.

Where it does not, a line is traced as usual, and `same_person` then tests it against its order. As a
condition of the join, that would tempt a planner to pair each line with all of its person's orders first.
But if the line is also matched to some other table of people, the planner needs that condition, and keeps it.
"""

from collections.abc import Sequence
from typing import Final

from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.stored import key_of
from louver.sql.tree import Call, Cast, Column, Derived, Expr, Join, Node, Relation, Subquery, Visible
from louver.sql.view import View
from louver.sql.walk import FALSE, leaves, outer_columns, walk
from louver.statistics.rows.people import is_unique, stored_name, way_of
from louver.statistics.terms import holds
from louver_connectors.types import INT8, INTEGERS, TEXT
from louver_policies.model import Via

# Wide numerics may be compared as floats, in which two keys can be equal.
_COMPARED_EXACTLY: Final = (INTEGERS, {"text", "varchar"}, {"uuid"})


def joined_to_parents(source: Relation, conditions: Sequence[Expr], view: View) -> dict[int, bool]:
    """Such tables in `source`, all of whose rows pass `conditions`: by number, whether the key is unique."""
    if any(map(_needs_people_early, walk(source, subqueries=False))):
        return {}
    tables = {leaf.id: view.tables[leaf.table] for leaf in leaves(source) if isinstance(leaf, Visible)}
    keys: dict[int, Column] = {}
    for test in conditions:
        sides = [_narrow(arg) for arg in test.args] if isinstance(test, Call) and test.name == "=" else []
        own = [side for side in sides if isinstance(side, Column) and side.relation in tables]
        for start, key in (own, own[::-1]) if len(own) == 2 else ():
            child, parent = tables[start.relation], tables[key.relation]
            if _is_step(child, child.columns[start.index], parent, parent.columns[key.index], view):
                keys[start.relation] = key
    public = {number for number, table in tables.items() if not table.private}
    met = [{column.relation for column in outer_columns(test)} for test in conditions if keys]
    found = {}
    for number, key in keys.items():
        parent = tables[key.relation]
        enforced = is_unique(parent.store, parent.columns[key.index].stored.name)
        kin = {number, key.relation, *(other for other, its in keys.items() if its.relation == number)}
        if enforced or all(relations <= kin | public for relations in met if number in relations):
            found[number] = enforced
    return found


def same_person(one: Expr, other: Expr) -> Expr:
    """An equality that no planner can join on."""
    return holds("coalesce", holds("=", one, other), FALSE)


def _needs_people_early(node: Node) -> bool:
    """Whether it could use a table's person before all the tables are joined."""
    if isinstance(node, Join):
        return node.kind != "inner"
    return isinstance(node, Subquery) or (isinstance(node, Derived) and node.lateral)


def _narrow(value: Expr) -> Expr:
    """Without a cast that changes no value."""
    match value:
        case Cast(type=type, operand=operand) if (type == INT8 and operand.type.name in INTEGERS) or (
            type == TEXT and operand.type.name == "varchar"
        ):
            return operand
    return value


def _is_step(
    child: VisibleTable, start: VisibleColumn, parent: VisibleTable, key: VisibleColumn, view: View
) -> bool:
    """Whether the two columns are the first step of `child`'s chain, and are compared as that would be."""
    way = way_of(child.grant.rule, view)
    return (
        child.private
        and parent.private
        and isinstance(way, Via)
        and key_of(way.table) == key_of(parent.grant.rule.name)
        and start.stored.name == stored_name(child.store, way.column, view)
        and key.stored.name == stored_name(parent.store, way.key, view)
        and any({start.type.name, key.type.name} <= names for names in _COMPARED_EXACTLY)
        and (
            (start.clear and key.clear) or all(own.keyed and own.keyed.keeps_equality for own in (start, key))
        )
    )
