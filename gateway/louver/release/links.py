"""How the tables of a copy refer to each other: by the store's foreign keys, and by the policy's `via`."""

from collections.abc import Sequence
from typing import NamedTuple

from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.stored import key_of
from louver.sql.view import View
from louver_policies.model import Via


class Link(NamedTuple):
    """A reference. Tables are positions in the copy, and columns the store's names. A `via` has no `name`."""

    child: int
    columns: tuple[str, ...]
    parent: int
    keys: tuple[str, ...]
    name: str | None
    on_delete: str


def links_among(view: View, tables: Sequence[VisibleTable]) -> list[Link]:
    places = {table.store.path: at for at, table in enumerate(tables)}
    links: dict[object, Link] = {}
    for child, table in enumerate(tables):
        vias = [way for way in table.grant.rule.kinds.values() if isinstance(way, Via)]
        stated = [((via.column,), key_of(via.table), (via.key,), None, "") for via in vias]
        declared = [
            (key.columns, (key.schema, key.table), key.keys, key.name, key.on_delete)
            for key in table.store.foreign_keys
        ]
        for columns, target, keys, name, action in (*stated, *declared):
            if (stored := view.stored.table(target)) and (parent := places.get(stored.path)) is not None:
                own, other = stored_names(view, table, columns), stored_names(view, tables[parent], keys)
                if len(own) == len(other) == len(columns):
                    links[child, own, parent, other] = Link(child, own, parent, other, name, action)
    return list(links.values())


def stored_names(view: View, table: VisibleTable, names: Sequence[str]) -> tuple[str, ...]:
    found = (view.stored.column(table.scan, name) for name in names)
    return tuple(table.store.columns[column.index].name for column in found if column)


def visible(table: VisibleTable, names: Sequence[str | None]) -> list[VisibleColumn]:
    """The role's columns that have these names in the store. It is empty if the role lacks any of them."""
    columns = {column.stored.name: column for column in table.columns}
    return [columns[name] for name in names if name] if set(names) <= columns.keys() else []


def described(link: Link, tables: Sequence[VisibleTable]) -> str | None:
    """The link in words, or None if the role cannot see both ends, and so may not be told of it."""
    child, parent = tables[link.child], tables[link.parent]
    if not (visible(child, link.columns) and visible(parent, link.keys)):
        return None
    return f"{child.name}({', '.join(link.columns)}) to {parent.name}({', '.join(link.keys)})"


def survives_masks(link: Link, tables: Sequence[VisibleTable]) -> bool:
    ends = zip(
        visible(tables[link.child], link.columns), visible(tables[link.parent], link.keys), strict=False
    )
    return all(
        (one.clear and other.clear)
        or (
            one.keyed is not None
            and one.keyed.keeps_equality
            and (one.grant.mask, one.grant.tag) == (other.grant.mask, other.grant.tag)
        )
        for one, other in ends
    )
