"""What an agent is told of the tables that its role sees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from louver.errors import NO_TABLE, Refusal
from louver.identity import Caller
from louver.sql.tree import Column, Derived, Query, Select, Visible, With
from louver.sql.view import View, VisibleColumn, VisibleTable, is_authored
from louver.sql.walk import leaves
from louver_policies.mask_syntax import spell

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway
    from louver.pipeline.session import Session


class Listed(NamedTuple):
    source: str
    table: VisibleTable

    @property
    def name(self) -> str:
        table = self.table
        return table.name if table.schema == "public" else f"{table.schema}.{table.name}"

    def summary(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "table": self.name,
            "access": "statistics" if self.table.private else "rows",
        }

    def description(self) -> dict[str, Any]:
        return self.summary() | {"columns": [*map(_column, self.table.columns)]}


async def tables_of(gateway: Gateway, caller: Caller) -> list[Listed]:
    role, found = caller.role, []
    for name, source in gateway.sources.items():
        if role.tables.get(name) or role.statistics.get(name):
            view, _ = await source.view(role)
            found += [Listed(name, table) for table in view.tables.values()]
    return found


def table_named(tables: Sequence[Listed], name: str, source: str | None) -> Listed:
    found = [t for t in tables if name in (t.name, f"public.{t.name}") and source in (None, t.source)]
    if len(found) != 1:
        problem = "is in several sources, so name one" if found else "does not exist"
        raise Refusal(NO_TABLE, f'table "{name[:63]}" {problem}')
    return found[0]


def _column(column: VisibleColumn) -> dict[str, str]:
    mask = column.grant.mask
    masked = {} if column.clear else {"mask": "varies" if is_authored(mask) else spell(mask)}
    return {"name": column.name, "type": column.type.display} | masked


async def token_columns(session: Session, sql: str) -> set[int]:
    """The outputs that are nothing but a column's tokens. Those are no real values, and an agent needs them
    as they are to find their rows again."""
    if (bound := (await session.prepare(sql)).bound) is None or bound[1].explain:
        return set()
    view, query = bound[0].planning.view, bound[1].bound.query
    return {index for index in range(len(query.types)) if _is_token(query, index, view)}


def _is_token(query: Query, index: int, view: View) -> bool:
    if isinstance(query, With):
        return _is_token(query.body, index, view)
    if not isinstance(query, Select) or not isinstance(output := query.outputs[index], Column):
        return False
    for leaf in leaves(query.source):
        if isinstance(leaf, Derived) and leaf.id == output.relation:
            return _is_token(leaf.query, output.index, view)
        if isinstance(leaf, Visible) and leaf.id == output.relation:
            keyed = view.tables[leaf.table].columns[output.index].keyed
            return keyed is not None and keyed.keeps_equality
    return False
