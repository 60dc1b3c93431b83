"""Marks the scans whose order could follow a value that the role must not see.

Rows read through an index come in the order of its real values, with no ORDER BY to show for it.
"""

from louver.sql.tree import (
    Call,
    Cast,
    Column,
    Constant,
    Expr,
    Keyed,
    Node,
    Parameter,
    Query,
    Scan,
    Select,
    Subquery,
)
from louver.sql.view import View
from louver.sql.walk import conjuncts, find, map_children, outer_columns, substitute, walk


def mark_scans(query: Query, view: View) -> Query:
    """`query` must go to the store whole, as its conditions are counted on to narrow the scans."""
    nodes = walk(query)
    joins = sum(type(node) is Scan for node in nodes) > 1
    read = {(node.relation, node.index) for node in nodes if type(node) is Column}
    nested = any(type(node) is Subquery for node in nodes)

    def mark(node: Node) -> Node | None:
        if not nested and isinstance(node, Expr):
            return node
        if isinstance(node, Select) and isinstance(node.source, Scan):
            scan = marked(node.source, conjuncts(node.where))
            return map_children(node, lambda child: scan if child is node.source else substitute(child, mark))
        return marked(node, []) if isinstance(node, Scan) else None

    def marked(scan: Scan, conditions: list[Expr]) -> Scan:
        table = scan.table
        pinned = {table.columns[index].name for part in conditions for index in _pins(part, scan)}
        if any(index.unique and set(index.columns) <= pinned for index in table.indexes):
            return scan
        harmless = pinned | view.clear_columns.get(table.path, frozenset())
        secret = {index for index, column in enumerate(table.columns) if column.name not in harmless}
        revealing = [index for index in table.indexes if not set(index.columns) <= harmless]
        # A filter's subquery becomes a join, and the rows may then come in the order of what it joins by.
        joined = (part for part in conditions if find(part, Subquery))
        unordered = any(
            c.relation == scan.id and c.index in secret for part in joined for c in outer_columns(part)
        )
        # A view's own joins, groups and DISTINCT may sort by any of its columns.
        unordered |= table.kind in ("view", "materialized") and bool(secret)
        if view.dialect in ("mysql", "sqlite"):
            # These keep a table in the order of its primary key and take no hints through a view, and
            # hints would cost a join its indexes.
            unordered |= table.kind == "view" or any(index.primary or joins for index in revealing)
        if view.dialect == "sqlite" and joins:
            # SQLite builds indexes of its own for a join, sorted by all the columns that it reads.
            unordered |= any((scan.id, index) in read for index in secret)
        avoid = tuple(index.name for index in revealing)
        return Scan(scan.id, table, avoid, unordered) if avoid or unordered else scan

    return substitute(query, mark)


def _pins(condition: Expr, scan: Scan) -> list[int]:
    """The column that `condition` holds to one real value, if any."""
    if not isinstance(condition, Call) or condition.name != "=":
        return []
    sides = [_bare(side) for side in condition.args]
    columns = [side.index for side in sides if type(side) is Column and side.relation == scan.id]
    return columns if any(isinstance(side, Constant | Parameter) for side in sides) else []


def _bare(value: Expr) -> Expr:
    while (isinstance(value, Keyed) and value.mask.reversible) or (
        isinstance(value, Cast) and (value.operand.type.name, value.type.name) == ("varchar", "text")
    ):
        value = value.operand
    return value
