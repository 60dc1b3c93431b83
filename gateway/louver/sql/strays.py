"""Finds where a policy's subquery reads the filtered table's column in place of one of its own.

A bare name that a subquery's tables lack is looked for outside it. So once `teams` loses its column
`team`, `team IN (SELECT team FROM teams)` is still valid SQL, and true of every row.
"""

from louver.sql.tree import Call, Cast, Column, Expr, Scan, Select, Subquery
from louver.sql.walk import walk
from louver_connectors.types import BOOL


def strayed_column(value: Expr, scan: Scan) -> Column | None:
    """A column of `scan` that a subquery selects as it is, or compares with itself."""
    suspects: list[Expr] = []
    for subquery in (node for node in walk(value) if type(node) is Subquery):
        # A mask may well select the row's own value, as in (SELECT value FROM consent WHERE ...).
        tested = subquery.kind in ("any", "all") or (subquery.kind != "exists" and value.type == BOOL)
        for node in walk(subquery.query):
            if type(node) is Select and node.source and tested:
                suspects += node.outputs
            elif type(node) is Call and node.name == "=" and node.args[0] == node.args[1]:
                suspects.append(node.args[0])
    bare = (suspect.operand if isinstance(suspect, Cast) else suspect for suspect in suspects)
    return next((column for column in bare if type(column) is Column and column.relation == scan.id), None)
