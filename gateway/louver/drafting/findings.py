"""What a source's store has that its policy lacks, as entries for that policy."""

import asyncio
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Final, cast

from louver.drafting.editing import Entry, scalar
from louver.drafting.people import Relations, Ways
from louver.drafting.sampling import Surveyed, policy_name, survey
from louver.drafting.tagging import DEFAULTS, UNSURE, Verdict, tag_columns
from louver.masks.columns import Misfit, mask_column
from louver.pipeline.checking import repeats
from louver.pipeline.faults import shown_error
from louver.pipeline.spill import Spill
from louver.sql.stored import StoreNames, key_of
from louver_connectors.catalog import StoreColumn, StoreTable
from louver_connectors.opening import open_store
from louver_connectors.store import QueryFailed, Store, StoreError
from louver_policies.mask_syntax import spell
from louver_policies.masks import BLANK, CLEAR, HIDDEN, Mask
from louver_policies.model import DEFAULT_KIND, PUBLIC, Person, TableRule, Via

# The tag of a column whose type cannot take the usual mask of its kind ends in this.
_BLANKED: Final = "_blank"
_CONNECTIONS: Final = 4


@dataclass
class Findings:
    """`tables` are new, and `columns` are new in tables that the policy lists, under its names for those.

    `ways` are None for a table about nobody. `seen` has every column of the store, by table.
    """

    tables: list[Entry] = field(default_factory=list)
    columns: dict[str, list[Entry]] = field(default_factory=dict)
    ways: dict[str, Ways | None] = field(default_factory=dict)
    seen: dict[str, list[str]] = field(default_factory=dict)
    sampled: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def tags(self) -> Counter[str]:
        """How many of the new columns have each."""
        tables = (*map(self.columns_of, self.tables), *self.columns.values())
        return Counter(str(column.value).strip('"') for columns in tables for column in columns)

    @staticmethod
    def columns_of(table: Entry) -> Sequence[Entry]:
        columns = cast(Entry, table.value[-1]).value
        return cast(Sequence[Entry], columns)

    def forget(self, table: str | None, entries: Sequence[Entry]) -> None:
        """Drops columns of `table`, or else whole tables, so that the next scan finds them again."""
        keys = {entry.key for entry in entries}
        if table is None:
            self.tables = [entry for entry in self.tables if entry.key not in keys]
            self.seen = {name: columns for name, columns in self.seen.items() if name not in keys}
        else:
            self.columns = {name: columns for name, columns in self.columns.items() if name != table}
            for name in (name for name in self.seen if name.lower() == table.lower()):
                self.seen[name] = [column for column in self.seen[name] if column not in keys]


@dataclass(frozen=True)
class Known:
    """What the policy says already. `masks` has each tag's default, then the masks that roles give it.

    `seen` are the columns that were drafted before: the author has removed those that are not in `tables`.
    """

    tables: Mapping[str, TableRule] = field(default_factory=dict)
    masks: Mapping[str, Sequence[Mask]] = field(default_factory=dict)
    seen: Mapping[str, Collection[str]] = field(default_factory=dict)


def default_of(tag: str) -> Mask:
    return BLANK if tag.endswith(_BLANKED) else DEFAULTS.get(tag, HIDDEN)


def tag_entries(tags: Collection[str]) -> list[Entry]:
    return [Entry(tag, f"{{default: {spell(default_of(tag))}}}") for tag in sorted(tags) if tag != PUBLIC]


async def find(source: str, url: str, known: Known) -> Findings:
    """Raises a `Fault` if the store cannot be read."""
    with closing(Spill()) as spill:
        try:
            store = open_store(url, connections=_CONNECTIONS, spill=spill.path)
            try:
                return await _find(store, known)
            finally:
                await store.close()
        except StoreError as error:
            raise shown_error(error, source, quiet=True) from None


async def _find(store: Store, known: Known) -> Findings:
    catalog, findings = await store.catalog(), Findings()
    names = StoreNames("", catalog, case_blind=store.dialect != "postgres")
    findings.notes += (f"{name} is left out: {cause}" for name, cause in catalog.unreadable)
    rules: dict[str, TableRule] = {}
    for rule in known.tables.values():
        if stored := names.table(key_of(rule.name)):
            rules[policy_name(stored.schema, stored.name)] = rule
        else:
            findings.notes.append(f"{rule.name} is in the policy, but no longer in the store")
    new: dict[str, list[str]] = {}
    for table in catalog.tables:
        name = policy_name(table.schema, table.name)
        findings.seen[name] = [column.name for column in table.columns]
        if "*" in name or "." in table.schema or name == "<<":
            findings.notes.append(f"{name} is left out: a policy cannot spell its name; use a view of it")
        elif name in rules or name not in known.seen:
            unlisted = _unlisted(table, rules.get(name), names.case_blind, findings.notes)
            if columns := [column for column in unlisted if column not in known.seen.get(name, ())]:
                new[name] = columns
    if new:
        tables = await survey(store, catalog, new)
        findings.sampled = list(new)
        await _draft(store, names, tables, new, rules, known, findings)
    return findings


def _unlisted(table: StoreTable, rule: TableRule | None, case_blind: bool, notes: list[str]) -> list[str]:
    def spelled(name: str) -> str:
        return name.lower() if case_blind else name

    listed = {spelled(name): name for name in (rule.columns if rule else ())}
    gone = listed.keys() - {spelled(column.name) for column in table.columns}
    notes += (
        f"{table.name}.{listed[name]} is in the policy, but no longer in the store" for name in sorted(gone)
    )
    return [c.name for c in table.columns if spelled(c.name) not in listed and c.name not in ("", "*", "<<")]


async def _draft(
    store: Store,
    names: StoreNames,
    tables: Mapping[str, Surveyed],
    new: Mapping[str, list[str]],
    rules: Mapping[str, TableRule],
    known: Known,
    findings: Findings,
) -> None:
    checked: dict[tuple[str, str], bool] = {}

    async def is_key(table: str, key: str) -> bool:
        if (table, key) not in checked:
            try:
                checked[table, key] = not await repeats(store, names, table, key)
            except QueryFailed:
                checked[table, key] = False
        return checked[table, key]

    relations = await asyncio.to_thread(Relations, tables, [name for name in rules if rules[name].kinds])
    settled = {
        name: _as_stored(rules.get(name), tables[name]) for name in tables if name in rules or name not in new
    }
    ways = await relations.ways(settled, is_key)
    verdicts = tag_columns(relations, {name: _authors(rule, tables[name]) for name, rule in rules.items()})
    for name, columns in new.items():
        entries = [_column(tables[name].columns[c].stored, verdicts[name][c], known) for c in columns]
        if name in rules:
            findings.columns[rules[name].name] = entries
            continue
        own = {kind: _as_listed(way, rules) for kind, way in ways.get(name, {}).items()}
        nobody = not own and relations.is_about_nobody(name, {v.tag for v in verdicts[name].values()})
        findings.ways[name] = None if nobody else own
        doubt = "" if own or nobody else "whose rows these are is not known: say so with person"
        findings.tables.append(Entry(name, [*_people(own, nobody), Entry("columns", entries)], doubt))


def _as_stored(rule: TableRule | None, table: Surveyed) -> Ways:
    """The policy may spell a column in another case than the store does."""
    ways = (rule.kinds if rule else {}).items()
    return {
        kind: Person(table.spelling(way.column)) if isinstance(way, Person) else way for kind, way in ways
    }


def _as_listed(way: Person | Via, rules: Mapping[str, TableRule]) -> Person | Via:
    return (
        Via(way.column, rules[way.table].name, way.key)
        if isinstance(way, Via) and way.table in rules
        else way
    )


def _authors(rule: TableRule, table: Surveyed) -> dict[str, Verdict]:
    """The author's word on a column holds for the new columns that refer to it."""
    tags = {name.lower(): c.tags[0] if len(c.tags) == 1 else UNSURE for name, c in rule.columns.items()}
    return {name: Verdict(tags[name.lower()]) for name in table.columns if name.lower() in tags}


def _people(ways: Ways, nobody: bool) -> list[Entry]:
    def spelled(way: Person | Via) -> str:
        if isinstance(way, Person):
            return scalar(way.column)
        return f"{{via: {scalar(way.column)}, table: {scalar(way.table)}, key: {scalar(way.key)}}}"

    if nobody or list(ways) == [DEFAULT_KIND]:
        return [Entry("person", "none" if nobody else spelled(ways[DEFAULT_KIND]))]
    return [Entry("people", [Entry(kind, spelled(way)) for kind, way in ways.items()])] if ways else []


def _column(column: StoreColumn, verdict: Verdict, known: Known) -> Entry:
    tag, reason = verdict.tag, verdict.reason
    # The author may use the same word for something that everyone sees.
    while tag in known.masks and known.masks[tag][0] == CLEAR and not verdict.inherited:
        tag = f"{UNSURE}_{tag}"
    if tag != PUBLIC and not all(_fits(mask, column) for mask in known.masks.get(tag, [default_of(tag)])):
        tag, reason = tag + _BLANKED, f"{reason}; its type cannot take that tag's mask"
    return Entry(column.name, scalar(tag), reason)


def _fits(mask: Mask, column: StoreColumn) -> bool:
    try:
        return mask == HIDDEN or bool(mask_column(mask, "", column.type, column.nullable, has_row_key=False))
    except Misfit:
        return False
