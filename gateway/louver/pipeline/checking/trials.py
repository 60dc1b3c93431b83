"""Fits every role to a store's catalog by trying each distinct case once.

Roles times columns run to millions, but whether a mask or a filter fits depends only on its text and on
the types of the columns that it can name. Nothing is kept of the trials but what they found wrong.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import cache

from msgspec.structs import astuple

from louver.errors import Refusal
from louver.sql.fitting import authored_sql, is_authored, is_per_row
from louver.sql.plan import Planning
from louver.sql.stored import key_of, store_names
from louver.sql.tree import Column, Constant, Parameter, Select, Visible
from louver.sql.view import View
from louver.sql.walk import TRUE, new_id
from louver_connectors.catalog import Catalog, StoreTable
from louver_connectors.store import DialectName
from louver_policies.grants import Grants
from louver_policies.masks import CLEAR
from louver_policies.model import Filters, Inherited, Role, Source, TableGrant, TableRule
from louver_policies.problems import Problem

Words = tuple[str, ...]

_WORD = re.compile(r"\w+")
# For so many roles that fail, every place is reported, and for the rest one of each kind.
_FULL_REPORTS = 3


class _Table:
    """A table as a trial can tell it from another. Each shape is a number, equal for equal shapes."""

    def __init__(
        self, rule: TableRule, stored: StoreTable | None, shapes: dict[Hashable, int], capped: frozenset[str]
    ) -> None:
        def number(shape: Hashable) -> int:
            return shapes.setdefault(shape, len(shapes))

        self._number = number
        columns = stored.columns if stored else ()
        by_word: dict[str, list[Hashable]] = defaultdict(list)
        self._columns: dict[str, int] = {}
        ceilings = {
            name.lower() for name, column in rule.columns.items() if not capped.isdisjoint(column.tags)
        }
        for column in columns:
            self._columns[column.name] = shape = number(astuple(column)[1:])
            by_word[_first_word(column.name)].append((column.name, shape, column.name.lower() in ceilings))
        by_word[_first_word(stored.name if stored else "")].append(rule.name)
        self._words = {word: number(tuple(named)) for word, named in by_word.items()}
        self.words = self._words.keys()
        self._kind = stored and stored.kind
        primary = [index.columns for index in stored.indexes if index.primary] if stored else []
        people = [(type(way).__name__, self.column(way.column)) for _, way in sorted(rule.kinds.items())]
        self.row_key = number((*people, *(self.column(name or "") for key in primary for name in key)))

    def column(self, name: str) -> int | str:
        """A name that is spelled otherwise in the store stands for itself."""
        return self._columns.get(name, name)

    def case(self, words: Words, columns: Words) -> int:
        """All that SQL with these words could mean here, over these columns."""
        return self._number((self._kind, tuple(map(self._words.get, words)), *map(self.column, columns)))


class Trials:
    """For one source. What the policy lists and the store lacks is not found here."""

    def __init__(self, source: Source, catalog: Catalog, dialect: DialectName) -> None:
        self._source, self._dialect = source, dialect
        self._names = names = store_names(source, catalog, dialect)
        shapes: dict[Hashable, int] = {}
        rules = source.tables
        self._tables = {
            name: _Table(rule, names.table(key_of(name)), shapes, source.capped)
            for name, rule in rules.items()
        }
        known = {word for table in self._tables.values() for word in table.words}
        self._words = cache(lambda sql: tuple(sorted({"", *_WORD.findall(sql.lower())} & known)))
        self._unread = set(rules)
        self._column_cases, self._table_cases = cache(self._sort_columns), cache(self._sort_tables)
        self._tried: set[Hashable] = set()
        self._full_reports = _FULL_REPORTS

    def problems(self, role: Role, grants: Grants) -> list[Problem]:
        problems = self._fit(role, self._untried(grants))
        if problems and self._full_reports:
            self._full_reports -= 1
            return self._fit(role, {name: grants.grant(name) for name in grants})
        return problems

    def close(self) -> None:
        """Its caches point back at it, and a gateway keeps large policies from the cycle collector."""
        del self._column_cases, self._table_cases

    def _fit(self, role: Role, grants: dict[str, TableGrant]) -> list[Problem]:
        view = View(self._source, role, self._names, self._dialect, grants)
        return [*view.problems, *_unplannable(view)]

    def _untried(self, grants: Grants) -> dict[str, TableGrant]:
        """The grants, cut down to the columns and filters that are unlike all before."""
        columns: dict[str, list[str]] = defaultdict(list)
        for table, column in self._new_masks(grants):
            columns[table].append(column)
        filtered = set(self._new_filters(grants))
        # Each table is tried once for the columns that lead to its people.
        unread = self._unread & grants.outlines.keys()
        self._unread -= unread
        untried = {}
        for name in sorted(columns.keys() | filtered | unread):
            kept = {column: grants.grant(name).columns[column] for column in columns.get(name, ())}
            filters = grants.filters(grants.outlines[name]) if name in filtered else ()
            untried[name] = TableGrant(self._source.tables[name], kept, filters)
        return untried

    def _is_new(self, case: Hashable) -> bool:
        count = len(self._tried)
        self._tried.add(case)
        return len(self._tried) > count

    def _new_masks(self, grants: Grants) -> Iterator[tuple[str, str]]:
        for tags, shown in grants.shown.items():
            if (mask := shown.mask) != CLEAR:
                words = self._words(" ".join(authored_sql(mask)))
                for case, columns in self._column_cases(tags, words, is_per_row(mask)).items():
                    table = next(filter(grants.outlines.__contains__, columns), None)
                    if table is not None and self._is_new((mask, case)):
                        yield table, columns[table]

    def _sort_columns(
        self, tags: tuple[str, ...], words: Words, per_row: bool
    ) -> dict[Hashable, dict[str, str]]:
        """For each case among the columns with these tags, one such column of each table."""
        cases: dict[Hashable, dict[str, str]] = defaultdict(dict)
        for name, columns in self._source.tagged[tags].items():
            table = self._tables[name]
            for column in columns:
                cases[table.case(words, (column.name,)), per_row and table.row_key][name] = column.name
        return cases

    def _new_filters(self, grants: Grants) -> Iterator[str]:
        for outline, names in grants.alike():
            if outline:
                above, words, columns = self._needs(outline, grants)
                cases = dict(zip(map(self._table_cases(words, columns), names), names, strict=True))
                yield from (name for case, name in cases.items() if self._is_new((above, case)))

    def _sort_tables(self, words: Words, columns: Words) -> Callable[[str], int]:
        return cache(lambda name: self._tables[name].case(words, columns))

    def _needs(self, outline: Filters, grants: Grants) -> tuple[Hashable, Words, Words]:
        """What filters depend on outside their table; then the words and columns that matter in it."""
        above: list[Hashable] = []
        words: Words = ()
        for one in outline:
            if isinstance(one, Inherited):
                further, used, columns = self._needs(one.filters, grants)
                above.append((further, self._table_cases(used, (one.key, *columns))(one.table)))
            elif condition := grants.conditions[one.sql]:
                above.append((condition.sql, one.column is None))
                words += self._words(condition.sql)
        return tuple(above), words, tuple(one.column for one in outline if one.column)


def _first_word(name: str) -> str:
    return found[0] if (found := _WORD.search(name.lower())) else ""


def _unplannable(view: View) -> Iterator[Problem]:
    """The tables whose SQL in the policy neither the store nor the gateway can run."""

    def any_value(parameter: Parameter) -> Constant | None:
        return Constant(parameter.type, None) if parameter.origin == "attribute" else None

    for key, table in view.tables.items():
        if table.filter or any(is_authored(column.grant.mask) for column in table.columns):
            source = Visible(new_id(), key)
            columns = tuple(
                Column(column.type, source.id, index) for index, column in enumerate(table.columns)
            )
            try:
                Planning(view).plan(Select(columns or (TRUE,), source), known=any_value)
            except Refusal as refusal:
                yield Problem(
                    view.role.place, f"role {view.role.name} cannot read {table.name}: {refusal.message}"
                )
