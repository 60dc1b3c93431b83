"""Decides which filters hold on a table that has none of its own.

A policy names each table's person but not which table lists the people, so that is worked out:

- A table lists people if its person column is its own identifier: it is called `id`, is named after
  the table (`customers.customer_id`), or is the `key` of some `via`, which must be unique.
- A table only refers to people if its person column is named after a table that lists them
  (`orders.customer_id`). Its filter passes on through `via` alone.
- The filter on any other table that holds the identifier passes to every table that holds it.
- A table with `via` inherits the filters of the tables on its way, and what those would inherit.
- A filter by tag is a table's own too, but it only ever narrows: the table keeps what filters that name
  a table give it. It passes on from a table that lists people, or from any where none does.

Where some table lists the people, only a filter on such a table covers the others. So doubt ends in
more filters, or in a table that is not covered, which fails the check.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from louver_policies.model import (
    DEFAULT_KIND,
    Filter,
    Filters,
    Inherited,
    Nobody,
    Person,
    Source,
    TableRule,
    Via,
)
from louver_policies.problems import Place, some_of

BY_TAG = "tag:"

_ENDINGS = ("id", "uuid", "key", "no", "number")
_NOWHERE = Place("", 0)


def outlined(source: Source, keys: Mapping[str, bool]) -> "Inheritance":
    """`keys` are tables and `tag:NAME`s, each false for `all`. A key stands where its filter's SQL would."""
    named: dict[str, Filters] = {
        key: (Filter(key, _NOWHERE),) * filters for key, filters in keys.items() if key in source.tables
    }
    by_name = Inheritance(source, named, named)
    tagged: dict[str, list[Filter]] = {}
    for tags, tables in source.tagged.items():
        for key in keys.keys() & {BY_TAG + tag for tag in tags}:
            for table, columns in tables.items():
                tagged.setdefault(table, []).extend(
                    Filter(key, _NOWHERE, c.name) for c in columns if keys[key]
                )
    own = {
        table: (*(by_name.verdict(table)[0] or ()), *sorted(filters, key=lambda one: (one.sql, one.column)))
        for table, filters in tagged.items()
    }
    return Inheritance(source, named | own, named) if own else by_name


class Inheritance:
    """Filters in one source. In `own`, `all` is an empty tuple; `named` has those that name their table."""

    def __init__(self, source: Source, own: Mapping[str, Filters], named: Mapping[str, Filters]) -> None:
        self._tables = source.tables
        self._own = own
        self._named = named
        self._filtered = sorted(name for name, filters in own.items() if filters)
        self._filtered_kinds = {kind for name in self._filtered for kind in self._tables[name].kinds}
        self._givers = {kind: self._giving(kind) for kind in {k for n in own for k in self._tables[n].kinds}}
        self._verdicts: dict[object, tuple[Filters | None, str | None]] = {}
        self._distinct: dict[Filters | None, Filters | None] = {}

    def verdict(self, name: str) -> tuple[Filters | None, str | None]:
        """All that a row must pass, or None if the table is not covered; and what might surprise its author.

        Equal filters are one object.
        """
        if name not in self._verdicts:
            table = self._tables[name]
            # Tables with no filter of their own fare alike if their people are found alike.
            alike = name if name in self._own else (type(table.people), *table.kinds.items())
            if (verdict := self._verdicts.get(alike)) is None:
                filters = self._filters(table)
                verdict = self._distinct.setdefault(filters, filters), self._surprise(table, filters)
            self._verdicts[name] = self._verdicts[alike] = verdict
        return self._verdicts[name]

    def _filters(self, table: TableRule) -> Filters | None:
        if table.name in self._own or not self._filtered or isinstance(table.people, Nobody):
            return self._own.get(table.name, ())
        if DEFAULT_KIND in self._filtered_kinds and DEFAULT_KIND not in table.kinds:
            # The filtered table's `person` may be any of this table's kinds.
            return None
        return self._inherited(table)

    def _surprise(self, table: TableRule, filters: Filters | None) -> str | None:
        if self._named.get(table.name):
            above = sorted(
                {link.table for link in self._inherited(table) or () if isinstance(link, Inherited)}
            )
            return f"has a filter of its own, so it inherits none from {some_of(above)}" if above else None
        if table.name in self._named and filters:
            return 'says "all", but a filter by tag holds on every table that has the tag'
        if table.name not in self._own and filters == () and self._filtered_kinds & set(table.kinds):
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
            if (name, column) in keys or any(_letters(column) in _names_after(after) for after in (name, ""))
        }
        if listing and not listing & self._own.keys():
            return []
        references = {reference for name in listing for reference in _names_after(name)}
        unsure = {
            name
            for name in self._filtered
            if name in holders and _letters(holders[name]) not in references
            if not listing or self._named.get(name)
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


@lru_cache(maxsize=1 << 15)
def _names_after(table: str) -> frozenset[str]:
    name = _letters(table.rpartition(".")[2])
    stems = {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}
    return frozenset(both for stem in stems for end in _ENDINGS for both in (stem + end, end + stem))


@lru_cache(maxsize=1 << 15)
def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
