"""Decides which filters hold on a table that has none of its own.

A policy names each table's person but not which table lists the people, so that is worked out:

- A table lists people if its person column is its own identifier: it is called `id`, is named after
  the table (`customers.customer_id`), or is the `key` of some `via`, which must be unique.
- A table only refers to people if its person column is named after a table that lists them
  (`orders.customer_id`). Its filter passes on through `via` alone.
- The filter on any other table that holds the identifier passes to every table that holds it.
- A table with `via` inherits the filters of the tables on its way, and what those would inherit.

Where some table lists the people, only a filter on such a table covers the others. So doubt ends in
more filters, or in a table that is not covered, which fails the check.
"""

import re
from collections.abc import Mapping

from louver_policies.model import DEFAULT_KIND, Filter, Inherited, Nobody, Person, Source, TableRule, Via

Filters = tuple[Filter | Inherited, ...]

_ENDINGS = ("id", "uuid", "key", "no", "number")


class Inheritance:
    """One role's filters in one source. In `own`, the filter `all` is an empty tuple."""

    def __init__(self, source: Source, own: Mapping[str, tuple[Filter, ...]]) -> None:
        self._tables = source.tables
        self._own = own
        self._filtered = sorted(name for name, filters in own.items() if filters)
        self._filtered_kinds = {kind for name in self._filtered for kind in self._tables[name].kinds}
        self._givers = {kind: self._giving(kind) for kind in {k for n in own for k in self._tables[n].kinds}}

    def filters(self, table: TableRule) -> Filters | None:
        """All that a row must pass, or None if the table is not covered."""
        if table.name in self._own or not self._filtered or isinstance(table.people, Nobody):
            return self._own.get(table.name, ())
        if DEFAULT_KIND in self._filtered_kinds and DEFAULT_KIND not in table.kinds:
            # The filtered table's `person` may be any of this table's kinds.
            return None
        return self._inherited(table)

    def surprise(self, table: TableRule) -> str | None:
        """Says so where a covered table is free of a filter that its author might expect on it."""
        if self._own.get(table.name):
            above = sorted(
                {link.table for link in self._inherited(table) or () if isinstance(link, Inherited)}
            )
            return f"has a filter of its own, so it inherits none from {', '.join(above)}" if above else None
        if (
            table.name not in self._own
            and self.filters(table) == ()
            and self._filtered_kinds & set(table.kinds)
        ):
            return 'shows every row: it inherits "all", and no filter from the other tables about its people'
        return None

    def _inherited(self, table: TableRule) -> Filters | None:
        return _joined([self._through(table, kind) for kind in sorted(table.kinds)])

    def _through(self, table: TableRule, kind: str) -> Filters | None:
        way = table.kinds[kind]
        if isinstance(way, Person):
            givers = [(name, key) for name, key in self._givers.get(kind, ()) if name != table.name]
            return _joined([_link(way.column, name, key, self._own[name]) for name, key in givers])
        above = _joined([self._own.get(way.table), self._through(self._tables[way.table], kind)])
        return None if above is None else _link(way.column, way.table, way.key, above)

    def _giving(self, kind: str) -> list[tuple[str, str]]:
        """The tables whose filters pass to all that hold this kind's identifier, each with its column."""
        ways = {table.name: table.kinds.get(kind) for table in self._tables.values()}
        holders = {name: way.column for name, way in ways.items() if isinstance(way, Person)}
        keys = {(way.table, way.key) for way in ways.values() if isinstance(way, Via)}
        listing = {
            name
            for name, column in holders.items()
            if (name, column) in keys or _letters(column) in _names_after(name) | _names_after("")
        }
        if listing and not listing & self._own.keys():
            return []
        references = {reference for name in listing for reference in _names_after(name)}
        unsure = {
            name for name in self._filtered if name in holders and _letters(holders[name]) not in references
        }
        return [(name, holders[name]) for name in sorted(listing & self._own.keys() | unsure)]


def rival_lists(tables: Mapping[str, TableRule]) -> list[str]:
    """Tables that `person` makes one kind, though their identifiers' names say that they are several."""
    lists = {
        _letters(way.column): name
        for name, table in sorted(tables.items())
        if isinstance(way := table.kinds.get(DEFAULT_KIND), Person)
        and _letters(way.column) in _names_after(name)
    }
    return list(lists.values()) if len(lists) > 1 else []


def _link(column: str, table: str, key: str, filters: Filters) -> Filters:
    return (Inherited(column, table, key, filters),) if filters else ()


def _joined(parts: list[Filters | None]) -> Filters | None:
    covering = [part for part in parts if part is not None]
    return tuple(dict.fromkeys(item for part in covering for item in part)) if covering else None


def _names_after(table: str) -> set[str]:
    name = _letters(table.rpartition(".")[2])
    stems = {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}
    return {spelled for stem in stems for ending in _ENDINGS for spelled in (stem + ending, ending + stem)}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
