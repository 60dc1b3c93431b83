"""Chooses a sample of whole people, in which no row refers to one that is left out.

People are taken in an order that the state's secret fixes, so sampling again shows nobody new. Each comes
with everyone whom their rows refer to, until there are enough. A table that is not about these people
keeps each row that refers only to rows that are kept, which is usually all of it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.pipeline.jobs.releases import Keys, Reading, positions
from louver.release import Flags, Integers, Progress
from louver.release.links import Link, stored_names
from louver.sql.fitting import VisibleTable


class Sieve(NamedTuple):
    """Keeps the rows whose `columns` have, together, one of the fingerprints in `kept`, which are sorted."""

    columns: Sequence[str]
    kept: Keys

    def keeps(self, keys: Sequence[Keys]) -> Flags:
        together = _together(keys)
        found: Flags = np.searchsorted(self.kept, together, "right") > np.searchsorted(self.kept, together)
        return found


class Sample(NamedTuple):
    """A table that has no sieve is copied whole."""

    sieves: dict[int, Sieve]
    notes: list[str]


class _Reference(NamedTuple):
    """For each row of the link's child, the row of its parent, or -1."""

    link: Link
    rows: Integers


async def sample(
    reading: Reading,
    tables: Sequence[VisibleTable],
    links: Sequence[Link],
    share: float,
    kind: str | None,
    progress: Progress,
) -> Sample:
    kind = _kind(tables, kind)
    ways = {at: way for at, table in enumerate(tables) if (way := table.grant.rule.kinds.get(kind))}
    starts = {at: stored_names(reading.view, tables[at], [way.column])[0] for at, way in ways.items()}
    names = defaultdict(set, {at: {name} for at, name in starts.items()})
    for _ in tables:
        for link in (used := [link for link in links if link.parent in names]):
            names[link.child] |= set(link.columns)
            names[link.parent] |= set(link.keys)
    keys, owners = {}, {}
    for at, own in names.items():
        progress(f"choosing people: reading the keys of {tables[at].name}")
        keys[at] = dict(zip(sorted(own), await reading.keys(tables[at], sorted(own)), strict=True))
        nobody = np.zeros_like(keys[at][min(own)])
        owners[at] = await reading.people(ways[at], kind, keys[at][starts[at]]) if at in ways else nobody
    references = [
        _Reference(link, positions(_key(keys[link.child], link.columns), _key(keys[link.parent], link.keys)))
        for link in used
    ]
    # Each person is a node, and so is each row that is nobody's.
    people = np.setdiff1d(np.concatenate([np.unique(own) for own in owners.values()]), np.zeros(1, np.uint64))
    nodes, count = {}, len(people)
    for at, own_keys in owners.items():
        nodes[at] = np.where(
            own_keys != 0, np.searchsorted(people, own_keys), count + np.arange(len(own_keys))
        )
        count += len(own_keys) * (not own_keys.all())
    wanted, notes = min(max(round(share * len(people)), 1), len(people)), []
    chosen = _closed(references, nodes, count, len(people), wanted)
    if chosen[: len(people)].sum() > 2 * wanted + 10:
        single = [own for own in references if np.bincount(nodes[own.link.child]).max(initial=0) <= 1]
        if len(single) < len(references):
            chosen = _closed(single, nodes, count, len(people), wanted)
    kept = {at: chosen[nodes[at]] | (at not in ways) for at in nodes}
    _drop_dangling(kept, references)
    for at in ways:
        if lost := int((chosen[nodes[at]] & ~kept[at]).sum()):
            notes.append(
                f"{lost:,} rows of {tables[at].name} are left out, as they also refer to people outside the "
                "sample, and following them would have taken far more people than were asked for."
            )
    notes.insert(0, f"The sample has {int(chosen[: len(people)].sum()):,} of {len(people):,} people.")
    sieves = {
        at: Sieve(list(own), np.unique(_together(list(own.values()))[kept[at]])) for at, own in keys.items()
    }
    return Sample(sieves, notes)


def _kind(tables: Sequence[VisibleTable], named: str | None) -> str:
    kinds = Counter(sorted(kind for table in tables for kind in table.grant.rule.kinds))
    if not kinds:
        message = "--sample takes whole people, and the policy names the person of none of these tables"
        raise Refusal(BAD_VALUE, message, "Give each table about people a `person`.")
    if named is not None and named not in kinds:
        raise Refusal(BAD_VALUE, f'no table has people of kind "{named}"', f"The kinds: {', '.join(kinds)}.")
    return named or kinds.most_common(1)[0][0]


def _together(keys: Sequence[Keys]) -> Keys:
    return reduce(lambda one, other: one * np.uint64(0x9E3779B97F4A7C15) + other, keys)


def _key(keys: dict[str, Keys], columns: Sequence[str]) -> Keys:
    """A key of several columns is NULL if any is."""
    parts = [keys[name] for name in columns]
    key: Keys = _together(parts) * np.all(parts, axis=0)
    return key


def _closed(
    references: Sequence[_Reference], nodes: dict[int, Integers], count: int, people: int, wanted: int
) -> Flags:
    """Chooses people in order, each with every node that they refer to, until `wanted` are chosen."""
    pairs = [np.zeros(0, np.int64)]
    for link, rows in references:
        start, end = nodes[link.child][rows >= 0], nodes[link.parent][rows[rows >= 0]]
        pairs.append((start * count + end)[start != end])
    starts, ends = np.divmod(np.unique(np.concatenate(pairs)), count or 1)
    offsets = np.searchsorted(starts, np.arange(count + 1))
    chosen, taken = np.zeros(count, np.bool_), 0
    for person in range(people):
        if taken >= wanted:
            break
        pending = [person]
        while pending:
            if not chosen[node := pending.pop()]:
                chosen[node], taken = True, taken + (node < people)
                pending += ends[offsets[node] : offsets[node + 1]].tolist()
    return chosen


def _drop_dangling(kept: dict[int, Flags], references: Sequence[_Reference]) -> None:
    before = -1
    while before != (before := sum(int(own.sum()) for own in kept.values())):
        for link, rows in references:
            kept[link.child] &= np.append(kept[link.parent], True)[rows]
