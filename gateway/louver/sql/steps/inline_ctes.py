"""Puts each WITH query that is read once where it is read, as PostgreSQL does, and drops those never read.

    WITH adults AS (SELECT ... FROM people) SELECT ... FROM adults WHERE id = 7
    SELECT ... FROM (SELECT ... FROM people) WHERE id = 7

No answer changes, and later steps can move conditions into it.
"""

from collections import Counter

from louver.sql.steps.task import Task
from louver.sql.tree import Cte, CteRef, Derived, Node, Query, With
from louver.sql.walk import find, is_volatile, rewrite


def inline_ctes(query: Query, _: Task) -> Query:
    if not (ctes := find(query, Cte)):
        return query
    reads = Counter(reference.cte for reference in find(query, CteRef))
    once = {
        cte.id: cte.query
        for cte in ctes
        if reads[cte.id] <= 1 and not (cte.recursive or cte.materialized or is_volatile(cte))
    }

    def inline(node: Node) -> Node:
        if type(node) is CteRef and node.cte in once:
            return Derived(node.id, rewrite(once[node.cte], inline))
        if type(node) is With:
            kept = tuple(cte for cte in node.ctes if cte.id not in once)
            return With(kept, node.body) if kept else node.body
        return node

    def drop(node: Node) -> Node:
        # Dropping the definitions first keeps the work linear where each WITH query reads the last.
        if type(node) is With:
            once.update({cte.id: cte.query for cte in node.ctes if cte.id in once})
            return inline(node)
        return node

    return rewrite(rewrite(query, drop), inline) if once else query
