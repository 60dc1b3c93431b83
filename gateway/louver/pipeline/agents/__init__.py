"""What an agent is told of the tables that its role sees."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from louver.errors import NO_TABLE, Refusal
from louver.identity import Caller
from louver.pipeline.agents.origins import MEASURES, Origins
from louver.sql.fitting import VisibleColumn, VisibleTable, is_authored
from louver_policies.kinds import KINDS
from louver_policies.mask_syntax import spell
from louver_policies.model import PUBLIC

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway
    from louver.pipeline.session import Session

# These hold many columns' values under their own keys, which detection reads one by one.
_MIXED: Final = ("json", "jsonb", "record")


class AgentTable(NamedTuple):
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


async def tables_of(gateway: Gateway, caller: Caller) -> list[AgentTable]:
    role, found = caller.role, []
    for name, source in gateway.sources.items():
        if role.tables.get(name) or role.statistics.get(name):
            view, _ = await source.view(role)
            found += [AgentTable(name, table) for table in view.tables.values()]
    return found


def table_named(tables: Sequence[AgentTable], name: str, source: str | None) -> AgentTable:
    found = [t for t in tables if name in (t.name, f"public.{t.name}") and source in (None, t.source)]
    if len(found) != 1:
        problem = "is in several sources, so name one" if found else "does not exist"
        raise Refusal(NO_TABLE, f'table "{name[:63]}" {problem}')
    return found[0]


def _column(column: VisibleColumn) -> dict[str, str]:
    mask = column.grant.mask
    masked = {} if column.clear else {"mask": "varies" if is_authored(mask) else spell(mask)}
    return {"name": column.name, "type": column.type.display} | masked


class Output(NamedTuple):
    """`tokens` are no real values, and an agent needs them as they are to find their rows again.

    `tags` are those of the columns in clear that it is made of.
    """

    tokens: bool = False
    tags: frozenset[str] = frozenset()


async def outputs_of(gateway: Gateway, session: Session, sql: str) -> dict[int, Output]:
    """By position; nothing for a statement that returns no table's values."""
    if (bound := (await session.prepare(sql)).bound) is None or bound[1].explain:
        return {}
    query, listed = bound[1].bound.query, gateway.policy.known_tags
    origins, outputs = Origins(query, bound[0].planning.view), {}
    for index, type in enumerate(query.types):
        columns, unchanged = origins.of(index)
        tokens = unchanged and all(column.keyed and column.keyed.keeps_equality for column in columns)
        tags = frozenset(
            tag
            for column in columns
            if column.clear and column.type.name not in MEASURES and (type.element or type).name not in _MIXED
            for tag in column.grant.rule.tags
            if tag != PUBLIC and (listed is None or tag in listed or tag in KINDS)
        )
        outputs[index] = Output(tokens, tags)
    return outputs
