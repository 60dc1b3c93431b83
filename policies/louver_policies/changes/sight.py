"""What a role gains or loses of tables, rows and columns. A filter's SQL is compared only as text."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction

from louver_policies.changes.change import Change, Effect
from louver_policies.grants import Grants, Shown, filter_text
from louver_policies.mask_syntax import spell
from louver_policies.masks import BLANK, CLEAR, HIDDEN, Bucket, Generalize, Mask, Sql, When
from louver_policies.model import Filter, Filters, Inherited, Person, Policy, Role, Source, TableRule, Via
from louver_policies.ranking import branches, is_pseudonym, is_reversible, within

_Finding = tuple[Effect, str]
# A column's tags before and after, where it is listed.
_Tags = tuple[tuple[str, ...] | None, tuple[str, ...] | None]
_VERBS = {"gain": "gains", "loss": "loses", "neither": "keeps"}


class Sights:
    def __init__(self, old: Policy, new: Policy) -> None:
        both = old.sources.keys() & new.sources.keys()
        self._edited = {name: _edited(old.sources[name], new.sources[name]) for name in both}
        self._old, self._new = old, new
        self._alike: dict[tuple[str, str], dict[_Tags, list[str]]] = {}

    def changes(self, who: str, old: Role | None, new: Role | None) -> Iterator[Change]:
        places: dict[_Finding, list[str]] = defaultdict(list)
        sources = {source for role in (old, new) if role for source in (*role.tables, *role.statistics)}
        for source in sorted(sources):
            comparison = _Comparison(_Access(old, source), _Access(new, source))
            for table in sorted(comparison.suspects(self._edited.get(source, set()))):
                for finding in comparison.of_table(table):
                    places[finding].append(f"{source}.{table}")
                for finding, columns in comparison.of_columns(table, self._columns(source, table)):
                    places[finding] += columns
        return (Change(who, effect, what, tuple(where)) for (effect, what), where in places.items())

    def _columns(self, source: str, table: str) -> dict[_Tags, list[str]]:
        """A table's columns, by their tags. They are the same for every role."""
        if (source, table) not in self._alike:
            rules = (
                p.sources[source].tables.get(table) if source in p.sources else None
                for p in (self._old, self._new)
            )
            before, after = (
                {c.name: c.tags for c in rule.columns.values()} if rule else {} for rule in rules
            )
            alike = self._alike[source, table] = {}
            for name in before | after:
                alike.setdefault((before.get(name), after.get(name)), []).append(f"{source}.{table}.{name}")
        return self._alike[source, table]


class _Access:
    """A role's grants in one source. A table that it reads both ways counts as rows."""

    def __init__(self, role: Role | None, source: str) -> None:
        self.rows = role.tables.get(source) if role else None
        self.counted = role.statistics.get(source) if role else None
        self.reveals = role.reveals | role.looks_up if role else frozenset()

    def of(self, table: str) -> tuple[Grants | None, str]:
        if self.rows is not None and table in self.rows.outlines:
            return self.rows, "rows"
        return (self.counted, "statistics") if self.counted and table in self.counted else (None, "")


class _Comparison:
    def __init__(self, old: _Access, new: _Access) -> None:
        self._old, self._new = old, new
        self._columns: dict[tuple[int, int], dict[_Tags, _Finding | None]] = defaultdict(dict)
        self._rows: dict[tuple[int, int], _Finding | None] = {}

    def suspects(self, edited: set[str]) -> set[str]:
        """The tables that may differ, found without a look at each column."""
        suspects: set[str] = set()
        for old, new in (self._old.rows, self._new.rows), (self._old.counted, self._new.counted):
            if not (old and new):
                suspects.update(old or (), new or ())
                continue
            suspects |= old.outlines.keys() ^ new.outlines.keys() | edited
            # Filters and people pass from one table to another.
            if _conditions(old) != _conditions(new) or (
                edited and (new.conditions or new is self._new.counted)
            ):
                suspects.update(new)
            for tags in old.shown.keys() | new.shown.keys():
                if _column(old.shown.get(tags), new.shown.get(tags), self._new.reveals):
                    suspects.update(new.source.tagged.get(tags, ()))
        return suspects

    def of_table(self, table: str) -> Iterator[_Finding]:
        old, before = self._old.of(table)
        new, after = self._new.of(table)
        if before != after:
            if before == "rows" or not after:
                yield "loss", f"loses {before}{', but keeps statistics,' * bool(after)} of"
            else:
                yield "gain", f"gains {after} of"
        if new is not None and (finding := self._filters(table, old, new)):
            yield finding
        counted = before == after == "statistics"
        if counted and old and new and _ways(old.source, table) != (ways := _ways(new.source, table)):
            protected = "other people are" if ways else "nobody is"
            yield "gain", f"may gain, as {protected} now protected in statistics of"

    def of_columns(self, table: str, alike: dict[_Tags, list[str]]) -> Iterator[tuple[_Finding, list[str]]]:
        old, before = self._old.of(table)
        new, after = self._new.of(table)
        if new is None:
            return
        if old is not None and before == after == "statistics":
            for finding, name in _bounds(old.source.tables[table], new.source.tables[table]):
                yield finding, [f"{new.source.name}.{table}.{name}"]
        known = self._columns[id(old), id(new)]
        for tags, columns in alike.items():
            if tags not in known:
                was = old.shown.get(tags[0] or ()) if old is not None else None
                known[tags] = _column(was, new.shown.get(tags[1] or ()), self._new.reveals)
            if found := known[tags]:
                yield found, columns

    def _filters(self, table: str, old: Grants | None, new: Grants) -> _Finding | None:
        outline = old.outlines[table] if old is not None else None
        if (pair := (id(outline), id(new.outlines[table]))) not in self._rows:
            before = old.filters(outline or ()) if old is not None else None
            self._rows[pair] = _rows(before, new.filters(new.outlines[table]))
        return self._rows[pair]


def _edited(old: Source, new: Source) -> set[str]:
    def meaning(rule: TableRule) -> object:
        return rule.people, {c.name: (c.tags, c.values, c.between) for c in rule.columns.values()}

    both = old.tables.keys() & new.tables.keys()
    differing = {name for name in both if meaning(old.tables[name]) != meaning(new.tables[name])}
    return differing | old.tables.keys() ^ new.tables.keys()


def _conditions(grants: Grants) -> dict[str, str | None]:
    return {key: condition.sql if condition else None for key, condition in grants.conditions.items()}


def _ways(source: Source, table: str) -> dict[str, list[Person | Via]]:
    """Every step from a table to each kind of its people."""
    ways = {kind: [way] for kind, way in source.tables[table].kinds.items()}
    for kind, steps in ways.items():
        while isinstance(last := steps[-1], Via):
            steps.append(source.tables[last.table].kinds[kind])
    return ways


def _bounds(old: TableRule, new: TableRule) -> Iterator[tuple[_Finding, str]]:
    for name, now in new.columns.items():
        was = old.columns.get(name, now)
        if was.values and not (now.values and set(now.values) <= set(was.values)):
            yield ("gain", "gains groups, beyond the values that were listed, in statistics of"), name
        elif (set(was.values or ()), was.between) != (set(now.values or ()), now.between):
            yield ("neither", "has other public values or bounds for"), name


def _rows(old: Filters | None, new: Filters) -> _Finding | None:
    def text(filters: Filters) -> str:
        return " and ".join(map(filter_text, filters)) or "all"

    if old is None:
        return ("neither", f"is held to rows ({text(new)}) of") if new else None
    narrower, wider = _implies(new, old), _implies(old, new)
    if narrower and wider:
        return None
    verb = "loses" if narrower else "gains" if wider else "may gain"
    return "loss" if narrower else "gain", f"{verb} rows (now {text(new)}; was {text(old)}) of"


def _implies(filters: Filters, others: Filters) -> bool:
    """Whether each row that passes `filters` is sure to pass `others`."""

    def holds(one: Filter | Inherited, other: Filter | Inherited) -> bool:
        if isinstance(one, Filter) and isinstance(other, Filter):
            return (one.sql, one.column) == (other.sql, other.column)
        return (
            isinstance(one, Inherited)
            and isinstance(other, Inherited)
            and (one.column, one.table, one.key) == (other.column, other.table, other.key)
            and _implies(one.filters, other.filters)
        )

    return all(any(holds(one, other) for one in filters) for other in others)


def _column(old: Shown | None, new: Shown | None, reveals: frozenset[str]) -> _Finding | None:
    before, after = (shown.mask if shown else HIDDEN for shown in (old, new))
    was, now = spell(before), spell(after)
    effect = mask_effect(before, after)
    if old and new and old.tag != new.tag and is_pseudonym(before) and is_pseudonym(after):
        # They now match those of other columns, and may be ones that the role can reveal.
        effect, was, now = "gain", f"{was} of {old.tag}", f"{now} of {new.tag}"
    elif effect and new and new.tag in reveals and is_reversible(after) and not _shows(before, after):
        effect, now = "gain", f"{now}, which it can turn back"
    if effect is None:
        return None
    if was == now:
        was = "with another hierarchy"
    return effect, f"{_VERBS[effect]} sight (now {now}; was {was}) of"


def _shows(old: Mask, new: Mask) -> bool:
    """Whether each value that can be had from the tokens of `new` could be had under `old`."""
    if isinstance(old, When) and isinstance(new, When) and old.condition == new.condition:
        return _shows(old.then, new.then) and _shows(old.otherwise, new.otherwise)
    return not is_reversible(new) or all(one == CLEAR or is_reversible(one) for one in branches(old))


def mask_effect(old: Mask, new: Mask) -> Effect | None:
    """None where they are the same."""
    if isinstance(old, Generalize) and isinstance(new, Generalize):
        if old.ancestors == new.ancestors:
            return None
        before, after = dict(old.ancestors), dict(new.ancestors)
        pairs = {("*", "*"), *((before.get(v, "*"), after.get(v, "*")) for v in before.keys() | after.keys())}
        return "loss" if len(dict(pairs)) == len(pairs) else "gain"
    if isinstance(old, When) and old.then == old.otherwise and old != new:
        return mask_effect(old.then, new)
    if isinstance(old, When) and isinstance(new, When) and old.condition == new.condition:
        effects = {mask_effect(old.then, new.then), mask_effect(old.otherwise, new.otherwise)}
        ranked: tuple[Effect, ...] = ("gain", "loss", "neither")
        return next((effect for effect in ranked if effect in effects), None)
    if old == new:
        return None
    if new in (HIDDEN, BLANK) and old != HIDDEN:
        return "loss"
    # The policy's own SQL can show anything, even another column.
    if any(isinstance(branch, Sql) for mask in (old, new) for branch in branches(mask)):
        return "gain"
    # Which branch a row takes tells what the condition found.
    if isinstance(new, When) and old != CLEAR:
        return "gain"
    if not all(within(new, branch) and _merges(new, branch) for branch in branches(old)):
        return "gain"
    return "neither" if old != CLEAR and all(within(old, branch) for branch in branches(new)) else "loss"


def _merges(new: Mask, old: Mask) -> bool:
    """Buckets of 15 are wider than those of 10, and yet tell 14 from 16."""
    if isinstance(new, Bucket) and isinstance(old, Bucket):
        return not Fraction(new.width) % Fraction(old.width)
    if isinstance(new, Generalize) and isinstance(old, Generalize):
        return mask_effect(old, new) != "gain"
    return True
