"""Adds what stores have gained to a policy's files. Nothing there is changed, and the result loads."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from louver.drafting.editing import Document, Entry, Keys, lines
from louver.drafting.findings import Findings, Known, tag_entries
from louver_policies.inheritance import outlined
from louver_policies.loading import load_policy
from louver_policies.masks import Mask
from louver_policies.model import ColumnRule, Nobody, Policy, Source, TableRule, Via
from louver_policies.problems import Place
from louver_policies.reading import Reading


def known_of(policy: Policy, source: Source, seen: Mapping[str, Collection[str]]) -> Known:
    masks: dict[str, list[Mask]] = {name: [tag.default] for name, tag in policy.definitions.items()}
    for role in policy.roles.values():
        for tag, mask in role.sees.items():
            masks[tag] += [mask] * (mask not in masks[tag])
    return Known(source.tables, masks, seen)


def with_findings(
    path: Path, policy: Policy, read: Reading, found: Mapping[str, Findings]
) -> dict[Path, str]:
    """The new text of each file that changes. What cannot be added moves from `found` to its notes.

    Raises `PolicyError` if the policy would then not load.
    """
    document = cache(lambda file: Document(read.text(file), str(file)))
    additions: dict[Path, dict[Keys, list[Entry]]] = defaultdict(dict)
    for name, findings in found.items():
        source = policy.sources[name]
        _leave_out_uncovered(policy, source, findings)
        places: list[tuple[Place, Keys, list[Entry]]] = [(source.place, (), findings.tables)]
        places += [
            (source.tables[t].place, (t, "columns"), entries) for t, entries in findings.columns.items()
        ]
        for place, rest, entries in places:
            file, keys = Path(place.file), ("sources", name, "tables", *rest)
            if entries and document(file).takes(keys):
                additions[file][keys] = entries.copy()
            elif entries:
                why = f"{place}: an anchor or alias shares {'.'.join(keys)}, so add this yourself:"
                findings.notes.append("\n".join([why, *lines(entries, 2)]))
                findings.forget(rest[0] if rest else None, entries)
    if tags := tag_entries({tag for findings in found.values() for tag in findings.tags} - policy.tags):
        additions[path]["tags",] = tags
    texts = {file: document(file).with_entries(entries) for file, entries in additions.items()}
    load_policy(path, Reading({**read.files, **texts}), secrets=False)
    return texts


def _leave_out_uncovered(policy: Policy, source: Source, findings: Findings) -> None:
    """A role that filters rows may read no table that escapes its filters, or the policy would not load."""
    drafted = {}
    for entry in findings.tables:
        tags = {column.key: (str(column.value),) for column in findings.columns_of(entry)}
        columns = {name: ColumnRule(name, tag, None, None, source.place) for name, tag in tags.items()}
        ways = findings.ways[entry.key]
        drafted[entry.key] = TableRule(entry.key, Nobody() if ways is None else ways, columns, source.place)
    grown = replace(source, tables={**source.tables, **drafted})
    left_out: dict[str, str] = {}
    for role in policy.roles.values() if drafted else ():
        if (grants := role.tables.get(source.name) or role.statistics.get(source.name)) and grants.conditions:
            inheritance = outlined(grown, {key: sql is not None for key, sql in grants.conditions.items()})
            uncovered = (name for name in drafted if inheritance.verdict(name)[0] is None)
            left_out |= dict.fromkeys(uncovered, f"no filter of role {role.name} would cover it")
    while more := {
        name: f"its people are found via {way.table}"
        for name, rule in drafted.items()
        for way in rule.kinds.values()
        if name not in left_out and isinstance(way, Via) and way.table in left_out
    }:
        left_out |= more
    for entry in [entry for entry in findings.tables if entry.key in left_out]:
        why = f"{entry.key} is left out, as {left_out[entry.key]}; add it with a filter or its person:"
        findings.notes.append("\n".join([why, *lines([entry], 2)]))
        findings.forget(None, [entry])
