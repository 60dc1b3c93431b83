"""Reads a role and decides what it sees: each table's columns, masks and filters."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from louver_policies.inheritance import Filters, Inheritance
from louver_policies.limits import read_limits
from louver_policies.mask_syntax import read_mask, spell
from louver_policies.masks import CLEAR, HIDDEN, Mask
from louver_policies.model import (
    PUBLIC,
    Budget,
    ColumnGrant,
    ColumnRule,
    Filter,
    Limits,
    Nobody,
    Role,
    Source,
    TableGrant,
    TableRule,
)
from louver_policies.nodes import Fields, Node
from louver_policies.problems import Place, Problem
from louver_policies.ranking import strictest
from louver_policies.tags import Tag

_Table = tuple[str, TableRule]


@dataclass(frozen=True)
class Definitions:
    """All that a role can name."""

    sources: Mapping[str, Source]
    tags: Mapping[str, Tag]
    budgets: Mapping[str, Budget]
    models: Collection[str]
    workers: Collection[str]
    limits: Limits

    @cached_property
    def tables(self) -> Mapping[str, _Table]:
        return {f"{s.name}.{t.name}": (s.name, t) for s in self.sources.values() for t in s.tables.values()}

    @cached_property
    def patterns(self) -> Mapping[str, list[_Table]]:
        """Each way to name tables: `shop.customers`, `shop.sales.*`, `shop.*`."""
        patterns: dict[str, list[_Table]] = {f"{source}.*": [] for source in self.sources}
        for name, table in self.tables.items():
            patterns[name] = [table]
            for dot in (index for index, character in enumerate(name) if character == "."):
                patterns.setdefault(f"{name[:dot]}.*", []).append(table)
        return patterns


def read_role(name: str, node: Node, defined: Definitions) -> Role:
    fields = node.fields(
        *("reads", "sees", "rows", "reveals", "looks_up", "statistics", "models", "limits", "guard"),
        *("assesses", "workers"),
        unavailable=("extends", "except"),
    )
    reveals, looks_up = (_reversible(key, fields.get(key), defined.tags) for key in ("reveals", "looks_up"))
    sight = _Sight(name, fields, defined, reveals | looks_up)
    budget, counted = _statistics(fields["statistics"], defined) if "statistics" in fields else (None, [])
    return Role(
        name,
        sight.grants([table for table, _ in _named(fields.get("reads"), defined)]),
        sight.grants(counted),
        budget,
        reveals,
        looks_up,
        frozenset(fields.get("models").each_of(defined.models, "model")),
        frozenset(fields.get("assesses").each_of(defined.models, "model")),
        frozenset(fields.get("workers").each_of(defined.workers, "worker")),
        read_limits(fields.get("limits").entries(), defined.limits),
        fields.get("guard", "enforce").one_of(("enforce", "observe"), "guard") != "observe",
        node.place,
    )


def _named(node: Node, defined: Definitions) -> Iterator[tuple[_Table, Node]]:
    for pattern, item in node.each_of(defined.patterns, "table").items():
        for table in defined.patterns[pattern]:
            yield table, item


def _reversible(key: str, node: Node, tags: Mapping[str, Tag]) -> frozenset[str]:
    named = node.each_of(tags, "tag")
    for tag, item in named.items():
        tags[tag].hold(CLEAR, item, f"{key} ranks as clear, which")
    return frozenset(named)


def _statistics(node: Node, defined: Definitions) -> tuple[Budget | None, list[_Table]]:
    fields = node.fields("of", "budget", unavailable=("except",))
    budget = defined.budgets.get(fields["budget"].one_of(defined.budgets, "budget") or "")
    named = list(_named(fields["of"], defined))
    if budget is None:
        return None, []
    kinds = {kind for (_, table), _ in named for kind in table.kinds}
    if kinds and budget.protects not in kinds:
        fields["budget"].fail(
            f'none of these tables has a "{budget.protects}"; budget {budget.name} ({budget.place}) '
            f"must say which kind of person it protects: {', '.join(sorted(kinds))}"
        )
    counted = []
    for (source, table), item in named:
        if isinstance(table.people, Nobody) or budget.protects in table.kinds:
            counted.append((source, table))
        else:
            item.warn(
                f"{source}.{table.name} is left out of statistics: "
                f'it names no {budget.protects}, nor says "person: none"'
            )
    return budget, counted


class _Sight:
    """One role's masks and filters, applied to the tables that it names."""

    def __init__(self, role: str, fields: Fields, defined: Definitions, reversible: frozenset[str]) -> None:
        self._role = role
        self._defined = defined
        self._reversible = reversible
        self._rows = fields.get("rows")
        self._sees = dict(self._read_sees(fields.get("sees")))
        self._inheritance = {
            source: Inheritance(defined.sources[source], own) for source, own in self._read_rows().items()
        }
        self._winners: dict[tuple[str, ...], str | None] = {}

    def grants(self, tables: list[_Table]) -> dict[str, dict[str, TableGrant]]:
        grants: dict[str, dict[str, TableGrant]] = {}
        for source, table in tables:
            columns = {rule.name: grant for rule in table.columns.values() if (grant := self._column(rule))}
            grants.setdefault(source, {})[table.name] = TableGrant(
                table, columns, self._filters(source, table)
            )
        return grants

    def _filters(self, source: str, table: TableRule) -> Filters:
        if source not in self._inheritance or self._rows.failed:
            return ()
        filters = self._inheritance[source].filters(table)
        if filters is None:
            self._rows.beside(None).fail(
                f"role {self._role} filters rows in {source}, but no filter covers {source}.{table.name}; "
                'give it its own ("all" shows every row), filter the table that lists its people, '
                'or mark it "person: none"'
            )
        elif surprise := self._inheritance[source].surprise(table):
            self._rows.warn(f"for role {self._role}, {source}.{table.name} {surprise}")
        return filters or ()

    def _read_sees(self, node: Node) -> Iterator[tuple[str, tuple[Mask, Place]]]:
        for name, entry in node.entries().items():
            mask, key = read_mask(entry), entry.beside(name)
            if name == PUBLIC:
                key.fail(f'"{PUBLIC}" is clear for every role; give those columns another tag')
            elif tag := key.one_of(self._defined.tags, "tag"):
                self._defined.tags[tag].hold(mask, entry, f"role {self._role} sees {spell(mask)}, which")
                yield tag, (mask, entry.place)

    def _read_rows(self) -> dict[str, dict[str, tuple[Filter, ...]]]:
        own: dict[str, dict[str, tuple[Filter, ...]]] = defaultdict(dict)
        for name, entry in self._rows.entries().items():
            key = entry.beside(name)
            if name.startswith("tag:"):
                key.fail("a filter by tag is not available in this version of Louver; name each table")
            elif entry.value is None and name not in self._defined.tables:
                key.fail(
                    f'"{name}" has no filter; inside {{ }}, put quotes around a filter that holds a comma'
                )
            if known := key.one_of(self._defined.tables, "table"):
                source, table = self._defined.tables[known]
                sql = entry.name('a condition in SQL, or "all"')
                own[source][table.name] = () if sql.lower() == "all" else (Filter(sql, entry.place),)
            else:
                # The tables that this filter was meant to cover would only repeat the problem.
                self._rows.failed = True
        return own

    def _mask(self, tag: str, column: ColumnRule) -> tuple[Mask, Place]:
        if tag == PUBLIC:
            return CLEAR, column.place
        return self._sees.get(tag) or (self._defined.tags[tag].default, self._defined.tags[tag].place)

    def _column(self, column: ColumnRule) -> ColumnGrant | None:
        if column.tags not in self._winners:
            choices = {tag: self._mask(tag, column)[0] for tag in column.tags}
            self._winners[column.tags] = strictest(choices, self._reversible)
        tag = self._winners[column.tags]
        if tag is None:
            if column.tags:
                masks = " and ".join(f"{spell(self._mask(tag, column)[0])} ({tag})" for tag in column.tags)
                message = f"role {self._role} sees {column.name} under masks that cannot be ranked: {masks}"
                self._rows.findings.problems.append(Problem(column.place, message))
            return None
        mask, place = self._mask(tag, column)
        return None if mask == HIDDEN else ColumnGrant(column, mask, tag, place)
