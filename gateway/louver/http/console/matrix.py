"""Who sees what: a row for each column that the policy lists, and a column for each role."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from aiohttp import web

from louver.http.console.pages import Visit
from louver_policies.grants import Grants
from louver_policies.mask_syntax import spell
from louver_policies.masks import CLEAR
from louver_policies.model import PUBLIC, ColumnRule, Role, TableRule

COLUMNS_A_PAGE: Final = 100
ROLES_A_PAGE: Final = 8


class Cell(NamedTuple):
    """`kind` is public, clear, masked, hidden or absent. `notes` qualify it."""

    kind: str
    mask: str
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.mask} ({', '.join(self.notes)})" if self.notes else self.mask


class Row(NamedTuple):
    source: str
    table: TableRule
    column: ColumnRule


_ABSENT: Final = Cell("absent", "")
_HIDDEN: Final = Cell("hidden", "hidden")


async def show(visit: Visit) -> web.Response:
    def facts() -> dict[str, Any]:
        policy = visit.gateway.policy
        roles = visit.part(_roles(visit), ROLES_A_PAGE, "role_page")
        rows = visit.part(list(_rows(visit)), COLUMNS_A_PAGE)
        holders = Counter(role for user in policy.users.values() for role in user.roles)
        cells = [(row, _cells(row, roles.items)) for row in rows.items]
        return {"policy": policy, "roles": roles, "rows": rows, "holders": holders, "cells": cells}

    return await visit.page("matrix", facts)


async def download(visit: Visit) -> web.StreamResponse:
    roles = _roles(visit)

    def lines() -> Iterator[Sequence[str]]:
        table, alike = None, dict[tuple[str, ...], list[str]]()
        for row in _rows(visit):
            if row.table is not table:
                table, alike = row.table, {}
            if (tags := row.column.tags) not in alike:
                alike[tags] = [str(cell) for cell in _cells(row, roles)]
            yield row.source, row.table.name, row.column.name, " ".join(tags), *alike[tags]

    header = ["source", "table", "column", "tags", *(role.name for role in roles)]
    return await visit.download("matrix", header, lines())


def _roles(visit: Visit) -> list[Role]:
    words = visit.text("roles").lower().replace(",", " ").split() or [""]
    roles = visit.gateway.policy.roles
    return [roles[name] for name in sorted(roles) if any(word in name.lower() for word in words)]


def _rows(visit: Visit) -> Iterator[Row]:
    words, tag = visit.text("columns").lower().split(), visit.text("tag")
    for name, source in sorted(visit.gateway.policy.sources.items()):
        for _, table in sorted(source.tables.items()):
            for column in table.columns.values():
                path = f"{name}.{table.name}.{column.name}".lower()
                if (not tag or tag in column.tags) and all(word in path for word in words):
                    yield Row(name, table, column)


def _cells(row: Row, roles: Sequence[Role]) -> list[Cell]:
    return [_cell(row, role) for role in roles]


def _cell(row: Row, role: Role) -> Cell:
    name = row.table.name
    as_rows = name in role.tables.get(row.source, ())
    grants = (role.tables if as_rows else role.statistics).get(row.source)
    if not isinstance(grants, Grants) or name not in grants:
        return _ABSENT
    if (shown := grants.shown.get(row.column.tags)) is None:
        return _HIDDEN
    clear = shown.mask == CLEAR
    notes = {
        "statistics only": not as_rows and bool(row.table.kinds),
        "some rows": grants.outlines[name],
        "may reveal": not clear and shown.tag in role.reveals,
        "may look up": not clear and shown.tag in role.looks_up,
    }
    return Cell(
        "public" if shown.tag == PUBLIC else "clear" if clear else "masked",
        spell(shown.mask),
        tuple(filter(notes.get, notes)),
    )
