"""What one role sees of one source: the policy's grants, fitted to the store's catalog.

Each table is fitted when it is first asked for, and never changes. What no longer fits the store is blocked,
never shown bare.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from louver.sql.fitting import Fitting, VisibleTable, authored_sql, unreadable
from louver.sql.lazy import Lazy
from louver.sql.stored import StoreNames, TableKey, key_of, store_names
from louver_connectors.catalog import Catalog
from louver_connectors.store import DialectName
from louver_policies.model import Role, Source, TableGrant, TableRule
from louver_policies.problems import Problem

_ATTRIBUTE = re.compile(r"(?<!:):(?!:)(\w*)")


class View:
    """`blocked` gives the cause for each granted table that cannot be served.

    `met` has the problems of the tables fitted so far. `clear_columns` goes by the store's own names for
    tables and columns. Going through `tables` fits them all, which is work for a thread.
    """

    def __init__(
        self,
        source: Source,
        role: Role,
        names: StoreNames,
        dialect: DialectName,
        grants: Mapping[str, TableGrant] | None = None,
    ) -> None:
        """With `grants`, it has those alone, as rows."""
        self.source, self.role, self.stored, self.dialect = source, role, names, dialect
        self.catalog = names.catalog
        self._grants = [by[source.name] for by in (role.tables, role.statistics) if source.name in by]
        rows = role.tables.get(source.name, {}) if grants is None else grants
        counted: Mapping[str, TableGrant] = role.statistics.get(source.name, {}) if grants is None else {}
        listed = {key_of(name): name for name in (*counted, *rows)}
        paths = {table.path: key for key in listed if (table := names.table(key))}
        fitting = Fitting(source, names, dialect)
        twice = _listed_twice(source, names) if grants is None else []
        fitting.problems.extend(_twice(*pair) for pair in twice)
        doubled = {key_of(name) for rule, other in twice for name in (rule.name, other)}

        def fit(key: TableKey) -> VisibleTable | None:
            name = listed[key]
            with fitting.noting():
                if key not in doubled:
                    return fitting.table((rows if name in rows else counted)[name], name not in rows)
            return None

        def cause(key: TableKey) -> str | None:
            if key in doubled:
                return "the policy lists it twice"
            unfit = "it no longer fits the policy; `louver check` says why"
            return None if key in tables else unreadable(names.catalog, listed[key]) or unfit

        def clear(path: tuple[str, ...]) -> frozenset[str] | None:
            table = tables.get(paths[path])
            return frozenset(c.stored.name for c in table.columns if c.clear) if table else None

        # None of these may hold `self`: a view is freed by its reference count.
        self.tables = tables = Lazy(listed, fit)
        self.blocked, self.clear_columns = Lazy(listed, cause), Lazy(paths, clear)
        self.met: Sequence[Problem] = fitting.problems
        self.schemas = frozenset(schema for schema, _ in listed)
        self._listed = listed

    @property
    def problems(self) -> Sequence[Problem]:
        """Those of every table. They fail a check."""
        len(self.tables)  # Counting the tables fits them all.
        return self.met

    @cached_property
    def folded(self) -> Mapping[TableKey, TableKey]:
        """Each table's key, by the same in small letters."""
        return {(key[0].lower(), key[1].lower()): key for key in reversed([*self._listed])}

    @cached_property
    def attributes(self) -> frozenset[str]:
        """The names of the user's attributes that filters and masks may use."""
        sqls = {
            *(one.sql for grants in self._grants for one in grants.conditions.values() if one),
            *(
                sql
                for grants in self._grants
                for one in grants.shown.values()
                for sql in authored_sql(one.mask)
            ),
        }
        return frozenset(name for sql in sqls for name in _ATTRIBUTE.findall(sql))

    def holding(self, tag: str) -> list[VisibleTable]:
        """The tables that have a column with this tag, found without fitting the others."""
        names = {name: None for tags, tables in self.source.tagged.items() if tag in tags for name in tables}
        return [table for name in names if (table := self.tables.get(key_of(name)))]


def listing_problems(source: Source, catalog: Catalog, dialect: DialectName) -> list[Problem]:
    """What the policy lists and the store lacks, or has under another name too, whoever reads it."""
    fitting = Fitting(source, names := store_names(source, catalog, dialect), dialect)
    for rule in source.tables.values():
        with fitting.noting():
            scan = fitting.scan(rule.name, rule.place)
            for name in rule.columns.keys() - {column.name for column in scan.table.columns}:
                with fitting.noting():
                    fitting.column(scan, name, rule.columns[name].place)
    twice = (_twice(*pair) for pair in _listed_twice(source, names))
    return [*fitting.problems, *twice, *(names.own.problems if names.own else ())]


def _listed_twice(source: Source, names: StoreNames) -> list[tuple[TableRule, str]]:
    first: dict[tuple[str, ...], str] = {}
    stored = ((rule, names.table(key_of(name))) for name, rule in source.tables.items())
    pairs = ((rule, first.setdefault(table.path, rule.name)) for rule, table in stored if table)
    return [(rule, other) for rule, other in pairs if other != rule.name]


def _twice(rule: TableRule, other: str) -> Problem:
    return Problem(rule.place, f'"{rule.name}" and "{other}" are one table; list it once')
