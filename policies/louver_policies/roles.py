"""Reads a role and decides what it sees: each table's columns, masks and filters."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from louver_policies.extending import Terms, read_terms
from louver_policies.grants import Grants, Shown
from louver_policies.inheritance import BY_TAG, Inheritance, outlined
from louver_policies.limits import read_limits
from louver_policies.mask_syntax import read_mask, spell
from louver_policies.masks import CLEAR, HIDDEN
from louver_policies.model import PUBLIC, Budget, Filter, Filters, Limits, Nobody, Role, Source, TableRule
from louver_policies.nodes import Fields, Node
from louver_policies.problems import Problem, some_of
from louver_policies.ranking import is_reversible, strictest
from louver_policies.tags import Tag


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
    def tables(self) -> Mapping[str, tuple[str, TableRule]]:
        return {f"{s.name}.{t.name}": (s.name, t) for s in self.sources.values() for t in s.tables.values()}

    @cached_property
    def patterns(self) -> Mapping[str, list[str]]:
        """Each way to name tables: `shop.customers`, `shop.sales.*`, `shop.*`."""
        patterns: dict[str, list[str]] = {f"{source}.*": [] for source in self.sources}
        for name in self.tables:
            patterns[name] = [name]
            for dot in (index for index, character in enumerate(name) if character == "."):
                patterns.setdefault(f"{name[:dot]}.*", []).append(name)
        return patterns

    @cached_property
    def inheritances(self) -> dict[tuple[str, frozenset[tuple[str, bool]]], Inheritance]:
        """Roles that filter the same tables and tags share one, whatever their SQL."""
        return {}


def read_roles(entries: Mapping[str, Node], defined: Definitions) -> dict[str, Role]:
    terms = read_terms(entries, defined.patterns)
    undoes = {
        name: [_reversible(key, own.fields.get(key), defined.tags) for key in ("reveals", "looks_up")]
        for name, own in terms.items()
    }
    undone = frozenset(tag for pair in undoes.values() for tags in pair for tag in tags)
    return {name: _role(name, own, defined, undoes[name], undone) for name, own in terms.items()}


def _role(
    name: str, terms: Terms, defined: Definitions, undoes: list[frozenset[str]], undone: frozenset[str]
) -> Role:
    """It `undoes` the tokens of some tags, by `reveals` and `looks_up`. `undone` has those of all roles."""
    fields, (reveals, looks_up) = terms.fields, undoes
    sight = _Sight(name, fields, defined, reveals | looks_up, undone)
    budget, counted = _statistics(terms, defined) if "budget" in fields else (None, [])
    return Role(
        name,
        sight.grants(terms.reads),
        sight.grants(counted),
        budget,
        reveals,
        looks_up,
        frozenset(fields.get("models").each_of(defined.models, "model")),
        frozenset(fields.get("assesses").each_of(defined.models, "model")),
        frozenset(fields.get("workers").each_of(defined.workers, "worker")),
        read_limits(fields.get("limits").entries(), defined.limits),
        fields.get("guard", "enforce").one_of(("enforce", "observe"), "guard") != "observe",
        fields.node.place,
        {tag: shown.mask for tag, shown in sight.sees.items()},
    )


def _reversible(key: str, node: Node, tags: Mapping[str, Tag]) -> frozenset[str]:
    named = node.each_of(tags, "tag")
    for tag, item in named.items():
        tags[tag].hold(CLEAR, item, f"{key} ranks as clear, which")
    return frozenset(named)


def _statistics(terms: Terms, defined: Definitions) -> tuple[Budget | None, list[str]]:
    node = terms.fields["budget"]
    budget = defined.budgets.get(node.one_of(defined.budgets, "budget") or "")
    if budget is None:
        return None, []
    kinds = {kind for name in terms.counted for kind in defined.tables[name][1].kinds}
    if kinds and budget.protects not in kinds:
        node.fail(
            f'none of these tables has a "{budget.protects}"; budget {budget.name} ({budget.place}) '
            f"must say which kind of person it protects: {', '.join(sorted(kinds))}"
        )
    counted, left_out = [], defaultdict(list)
    for name, item in terms.counted.items():
        people = defined.tables[name][1].people
        if isinstance(people, Nobody) or budget.protects in people:
            counted.append(name)
        else:
            left_out[item].append(name)
    for item, names in left_out.items():
        verb, why = (
            ("is", "it names no {}, nor says") if len(names) == 1 else ("are", "they name no {}, nor say")
        )
        item.warn(
            f'{some_of(names)} {verb} left out of statistics: {why.format(budget.protects)} "person: none"'
        )
    return budget, counted


class _Sight:
    """One role's masks and filters, applied to the tables that it names."""

    def __init__(
        self,
        role: str,
        fields: Fields,
        defined: Definitions,
        reversible: frozenset[str],
        undone: frozenset[str],
    ) -> None:
        self._role = role
        self._defined = defined
        self._reversible, self._undone = reversible, undone
        self._rows = fields.get("rows")
        self.sees = dict(self._read_sees(fields.get("sees")))
        self._conditions = self._read_rows()

    def grants(self, tables: Iterable[str]) -> dict[str, Grants]:
        by_source: dict[str, list[str]] = defaultdict(list)
        for source, table in map(self._defined.tables.__getitem__, tables):
            by_source[source].append(table.name)
        return {name: self._grants(self._defined.sources[name], names) for name, names in by_source.items()}

    def _grants(self, source: Source, names: list[str]) -> Grants:
        conditions = self._conditions.get(source.name, {})
        outlines = self._outlines(source, names, conditions)
        shown = {
            tags: winner
            for tags, tables in source.tagged.items()
            if not outlines.keys().isdisjoint(tables.keys())
            and (winner := self._winner(tags, source, outlines))
        }
        return Grants(source, shown, outlines, conditions)

    def _outlines(
        self, source: Source, names: list[str], conditions: Mapping[str, Filter | None]
    ) -> dict[str, Filters]:
        if not conditions or self._rows.failed:
            return dict.fromkeys(names, ())
        keys = frozenset((key, condition is not None) for key, condition in conditions.items())
        if (inheritance := self._defined.inheritances.get((source.name, keys))) is None:
            inheritance = self._defined.inheritances[source.name, keys] = outlined(source, dict(keys))
        outlines, uncovered = {}, []
        for name in names:
            outline, surprise = inheritance.verdict(name)
            outlines[name] = outline or ()
            if outline is None:
                uncovered.append(f"{source.name}.{name}")
            elif surprise:
                self._rows.warn(f"for role {self._role}, {source.name}.{name} {surprise}")
        if uncovered:
            self._rows.beside(None).fail(
                f"role {self._role} filters rows in {source.name}, "
                f"but no filter covers {some_of(uncovered)}; "
                'give it its own ("all" shows every row), filter the table that lists its people, '
                'or mark it "person: none"'
            )
        return outlines

    def _read_sees(self, node: Node) -> Iterator[tuple[str, Shown]]:
        for name, entry in node.entries().items():
            mask, key = read_mask(entry), entry.beside(name)
            if name == PUBLIC:
                key.fail(f'"{PUBLIC}" is clear for every role; give those columns another tag')
            elif tag := key.one_of(self._defined.tags, "tag"):
                self._defined.tags[tag].hold(mask, entry, f"role {self._role} sees {spell(mask)}, which")
                yield tag, Shown(mask, tag, entry.place)

    def _read_rows(self) -> dict[str, dict[str, Filter | None]]:
        """For each source, the condition on each of its tables and tags."""
        conditions: dict[str, dict[str, Filter | None]] = defaultdict(dict)
        for name, entry in self._rows.entries().items():
            key = entry.beside(name)
            if entry.value is None and name not in self._defined.tables:
                key.fail(
                    f'"{name}" has no filter; inside {{ }}, put quotes around a filter that holds a comma'
                )
            if targets := self._filtered(name, key):
                sql = entry.name('a condition in SQL, or "all"')
                for source, target in targets:
                    if target in conditions[source]:
                        key.fail(f'rows has "{target}" twice')
                    conditions[source][target] = None if sql.lower() == "all" else Filter(sql, entry.place)
            else:
                # The tables that this filter was meant to cover would only repeat the problem.
                self._rows.failed = True
        return conditions

    def _filtered(self, name: str, key: Node) -> list[tuple[str, str]]:
        """The sources that a key of `rows` bears on, each with the table or the tag that it means there."""
        if name == BY_TAG.rstrip(":"):
            key.fail(f'write a filter by tag as "{BY_TAG}NAME": "value = ...", with no space in its key')
        if not name.startswith(BY_TAG):
            known = key.one_of(self._defined.tables, "table")
            return [(source, table.name) for source, table in [self._defined.tables[known]]] if known else []
        tag = key.beside(name.removeprefix(BY_TAG), key.failed).one_of(self._defined.tags, "tag")
        sources = self._defined.sources.values()
        targets = [(s.name, f"{BY_TAG}{tag}") for s in sources if any(tag in tags for tags in s.tagged)]
        if tag and not targets:
            key.fail(f'no column has the tag "{tag}", so this filter would hold nowhere')
        return targets

    def _shown(self, tag: str) -> Shown:
        if tag == PUBLIC:
            return Shown(CLEAR, tag, None)
        return self.sees.get(tag) or Shown(
            self._defined.tags[tag].default, tag, self._defined.tags[tag].place
        )

    def _winner(self, tags: tuple[str, ...], source: Source, read: Collection[str]) -> Shown | None:
        choices = {tag: self._shown(tag).mask for tag in tags}
        # Under a ceiling, a token that another role can turn back would be a way round it.
        capped = not source.capped.isdisjoint(tags)
        undone = {tag for tag in self._undone & set(tags) if capped and is_reversible(choices[tag])}
        if tag := strictest(choices, self._reversible | undone):
            return None if choices[tag] == HIDDEN else self._shown(tag)
        masks = " and ".join(f"{spell(mask)} ({tag})" for tag, mask in choices.items())
        for table, columns in source.tagged[tags].items():
            for column in columns if tags and table in read else ():
                message = f"role {self._role} sees {column.name} under masks that cannot be ranked: {masks}"
                self._rows.findings.problems.append(Problem(column.place, message))
        return None
