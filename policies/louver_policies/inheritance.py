"""Decides which filters hold on a table that has none of its own.

A policy names each table's person but not which table lists the people, so that is worked out:

- A table lists people if its person column is its own identifier: it is called `id`, is named after
  the table (`customers.customer_id`), or is the `key` of some `via`, which must be unique.
- A table inherits from every filtered table that lists its people. If no table is known to list
  them, it inherits from every filtered table that holds their identifier.
- A table with `via` also inherits the filters of the tables on its way.

So doubt ends in more filters or in a table that is not covered, which fails the check.
"""

import re
from collections.abc import Iterator, Mapping

from louver_policies.model import DEFAULT_KIND, Filter, Inherited, Nobody, Person, Source, TableRule, Via

Filters = tuple[Filter | Inherited, ...]

_ENDINGS = ("id", "uuid", "key", "no", "number")


class Inheritance:
    """One role's filters in one source. In `own`, the filter `all` is an empty tuple."""

    def __init__(self, source: Source, own: Mapping[str, tuple[Filter, ...]]) -> None:
        self._tables = source.tables
        self._own = own
        self._filtered = sorted(name for name, filters in own.items() if filters)
        self._givers: dict[str, list[tuple[str, str]]] = {}

    def filters(self, table: TableRule) -> Filters | None:
        """All that a row must pass, or None if the table is not covered."""
        if table.name in self._own or not self._filtered or isinstance(table.people, Nobody):
            return self._own.get(table.name, ())
        if DEFAULT_KIND not in table.kinds and any(
            DEFAULT_KIND in self._tables[n].kinds for n in self._filtered
        ):
            # The filtered table's `person` may be any of this table's kinds.
            return None
        return _joined([self._through(table, kind) for kind in sorted(table.kinds)])

    def _through(self, table: TableRule, kind: str) -> Filters | None:
        way = table.kinds[kind]
        if isinstance(way, Person):
            givers = [(name, key) for name, key in self._giving(kind) if name != table.name]
            return _joined([_link(way.column, name, key, self._own[name]) for name, key in givers])
        above = _joined([self._own.get(way.table), self._through(self._tables[way.table], kind)])
        return None if above is None else _link(way.column, way.table, way.key, above)

    def _giving(self, kind: str) -> list[tuple[str, str]]:
        """The tables whose filters pass to all who hold this kind's identifier, with its column."""
        if kind not in self._givers:
            holders = dict(_holders(self._tables, kind))
            giving = (_listing(self._tables, holders, kind) or set(self._filtered)) & self._own.keys()
            self._givers[kind] = sorted(item for item in holders.items() if item[0] in giving)
        return self._givers[kind]


def _link(column: str, table: str, key: str, filters: Filters) -> Filters:
    return (Inherited(column, table, key, filters),) if filters else ()


def _joined(parts: list[Filters | None]) -> Filters | None:
    covering = [part for part in parts if part is not None]
    return tuple(dict.fromkeys(item for part in covering for item in part)) if covering else None


def _holders(tables: Mapping[str, TableRule], kind: str) -> Iterator[tuple[str, str]]:
    for table in tables.values():
        if isinstance(way := table.kinds.get(kind), Person):
            yield table.name, way.column


def _listing(tables: Mapping[str, TableRule], holders: Mapping[str, str], kind: str) -> set[str]:
    keys = {(way.table, way.key) for t in tables.values() if isinstance(way := t.kinds.get(kind), Via)}
    return {name for name, column in holders.items() if (name, column) in keys or _names_itself(name, column)}


def _names_itself(table: str, column: str) -> bool:
    name, identifier = (re.sub(r"[\W_]", "", text.lower()) for text in (table.rpartition(".")[2], column))
    stems = {"", name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}
    return any(identifier in (f"id{stem}", *(stem + ending for ending in _ENDINGS)) for stem in stems)
