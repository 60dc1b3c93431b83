"""Removes the outputs of subqueries that nothing reads, so that no mask is computed for nothing.

SELECT name FROM (SELECT name, left(email, 1) FROM people)
SELECT name FROM (SELECT name FROM people)
"""

from msgspec.structs import replace

from louver.sql.steps.task import Task
from louver.sql.tree import Column, Derived, Node, Query, Scan, Select, Subquery
from louver.sql.walk import TRUE, rewrite, walk


def drop_unused_columns(query: Query, _: Task) -> Query:
    while True:
        used: dict[int, set[int]] = {}
        subqueries: list[Derived] = []
        exists = False
        for node in walk(query):
            if type(node) is Column:
                used.setdefault(node.relation, set()).add(node.index)
            elif type(node) is Derived and _is_prunable(node.query):
                subqueries.append(node)
            elif type(node) is Subquery and node.kind == "exists":
                exists |= _is_prunable(node.query)
        kept = {
            d.id: sorted(used.get(d.id, ()))
            for d in subqueries
            if len(used.get(d.id, ())) < len(d.query.types)
        }
        if not kept and not exists:
            return query
        query = _keep(query, kept)
        # What a dropped output read may now be unused in turn, unless that is a table of the store.
        pruned = (d.query for d in subqueries if d.id in kept)
        if not exists and all(isinstance(q, Select) and type(q.source) is Scan for q in pruned):
            return query


def _is_prunable(query: Query) -> bool:
    return isinstance(query, Select) and not query.distinct and query.outputs != (TRUE,)


def _keep(query: Query, kept: dict[int, list[int]]) -> Query:
    positions = {relation: {old: new for new, old in enumerate(olds)} for relation, olds in kept.items()}

    def prune(node: Node) -> Node:
        if type(node) is Column and node.relation in kept:
            return Column(node.type, node.relation, positions[node.relation][node.index])
        if type(node) is Derived and node.id in kept and isinstance(node.query, Select):
            outputs = tuple(node.query.outputs[index] for index in kept[node.id])
            return replace(node, query=replace(node.query, outputs=outputs or (TRUE,)))
        if type(node) is Subquery and node.kind == "exists" and _is_prunable(node.query):
            return replace(node, query=replace(node.query, outputs=(TRUE,)))
        return node

    return rewrite(query, prune)
