"""Who sees what: a row for each column that the policy lists, and a column for each role."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple, TypeVar

from aiohttp import web

from louver.http.console.pages import Visit
from louver_policies.grants import Grants
from louver_policies.mask_syntax import spell
from louver_policies.masks import CLEAR
from louver_policies.model import PUBLIC, ColumnRule, Role, TableRule

COLUMNS_A_PAGE: Final = 100
ROLES_A_PAGE: Final = 8

T = TypeVar("T")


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


class _Reach(NamedTuple):
    """All about a table that bears on a role's cells."""

    as_rows: bool
    of_people: bool
    filtered: bool


_ABSENT: Final = Cell("absent", "")
_HIDDEN: Final = Cell("hidden", "hidden")


async def show(visit: Visit) -> web.Response:
    def facts() -> dict[str, Any]:
        policy = visit.gateway.policy
        roles = visit.part(_roles(visit), ROLES_A_PAGE, "role_page")
        rows = visit.part(list(_rows(visit)), COLUMNS_A_PAGE)
        holders = Counter(role for user in policy.users.values() for role in user.roles)
        cells = list(_with_cells(rows.items, roles.items, lambda cell: cell))
        return {"policy": policy, "roles": roles, "rows": rows, "holders": holders, "cells": cells}

    return await visit.page("matrix", facts)


async def download(visit: Visit) -> web.StreamResponse:
    roles = _roles(visit)

    def lines() -> Iterator[Sequence[str]]:
        for row, cells in _with_cells(_rows(visit), roles, str):
            yield row.source, row.table.name, row.column.name, " ".join(row.column.tags), *cells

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


def _with_cells(
    rows: Iterable[Row], roles: Sequence[Role], shown: Callable[[Cell], T]
) -> Iterator[tuple[Row, list[T]]]:
    """Columns of the same tags, in tables that each role reaches alike, share their cells."""
    known: dict[tuple[str, tuple[_Reach | None, ...]], dict[tuple[str, ...], list[T]]] = {}
    table = None
    for row in rows:
        if (row.source, row.table.name) != table:
            table, reaches = (row.source, row.table.name), tuple(_reach(row, role) for role in roles)
            alike = known.setdefault((row.source, reaches), {})
        if (tags := row.column.tags) not in alike:
            alike[tags] = [shown(_cell(row, *pair)) for pair in zip(roles, reaches, strict=True)]
        yield row, alike[tags]


def _reach(row: Row, role: Role) -> _Reach | None:
    name = row.table.name
    as_rows = name in role.tables.get(row.source, ())
    grants = (role.tables if as_rows else role.statistics).get(row.source)
    if not isinstance(grants, Grants) or name not in grants:
        return None
    return _Reach(as_rows, bool(row.table.kinds), bool(grants.outlines[name]))


def _cell(row: Row, role: Role, reach: _Reach | None) -> Cell:
    if reach is None:
        return _ABSENT
    grants = (role.tables if reach.as_rows else role.statistics)[row.source]
    assert isinstance(grants, Grants)
    if (shown := grants.shown.get(row.column.tags)) is None:
        return _HIDDEN
    clear = shown.mask == CLEAR
    notes = {
        "statistics only": not reach.as_rows and reach.of_people,
        "some rows": reach.filtered,
        "may reveal": not clear and shown.tag in role.reveals,
        "may look up": not clear and shown.tag in role.looks_up,
    }
    return Cell(
        "public" if shown.tag == PUBLIC else "clear" if clear else "masked",
        spell(shown.mask),
        tuple(filter(notes.get, notes)),
    )
