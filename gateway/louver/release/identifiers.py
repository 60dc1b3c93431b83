"""Tells which columns identify people outright, and so have no place in an anonymised table."""

import re
from collections.abc import Sequence
from typing import Final

import numpy as np
import pyarrow.compute as pc

from louver.release.columns import Column, column_of
from louver.release.criteria import People
from louver.release.scales import ANYTHING
from louver.release.writing import spelled
from louver.sql.fitting import VisibleTable
from louver.sql.stored import key_of
from louver.sql.view import View
from louver_connectors.types import TEXT
from louver_policies import masks
from louver_policies.model import PUBLIC, Person, Via

_DIRECT: Final = re.compile(
    r"\b((full|first|last|middle|given|family|sur|user|nick|maiden) ?name|e ?mail|(tele)?phone|mobile|fax"
    r"|address|street|ssn|iban|passport|ip|national id|tax id|card (number|no)|credit card|password)\b"
    r"|^((customer|patient|employee|person|client) )?name$|^card$"
)
# These leave a value that many people share, or that is no longer exact.
_BLURRING: Final = (masks.Bucket, masks.Truncate, masks.Generalize, masks.Noise, masks.Random)


def keys_of(view: View, table: VisibleTable) -> set[str]:
    """The columns that say which row this is, or whose."""
    store = table.store
    ways = (way for rule in view.source.tables.values() for way in rule.kinds.values())
    named = [way.key for way in ways if isinstance(way, Via) and way.table == table.grant.rule.name]
    named += [way.column for way in table.grant.rule.kinds.values()]
    found = {
        store.columns[real.index].name for name in named if (real := view.stored.column(table.scan, name))
    }
    found |= {index.columns[0] or "" for index in store.indexes if index.unique and len(index.columns) == 1}
    personal = [view.stored.table(key_of(name)) for name, rule in view.source.tables.items() if rule.kinds]
    for key in store.foreign_keys:
        if view.stored.table((key.schema, key.table)) in personal:
            found |= set(key.columns)
    return {column.name for column in table.columns if column.stored.name in found}


def declared_identifiers(view: View, table: VisibleTable) -> dict[str, str]:
    """The columns that the policy and the catalog show to be identifiers, each with the reason."""
    reasons, rules = {}, view.source.tables.values()
    listing = (r.columns.get(w.column) for r in rules for w in r.kinds.values() if isinstance(w, Person))
    naming = {tag for rule in listing if rule for tag in rule.tags}
    for column in table.columns:
        tags, mask = [tag for tag in column.grant.rule.tags if tag != PUBLIC], column.grant.mask
        if not (column.clear or isinstance(mask, _BLURRING)):
            reasons[column.name] = "it is masked"
        elif column.clear and naming & set(tags):
            reasons[column.name] = "it has the tag of people's identifiers"
        elif column.clear and any(_DIRECT.search(words_of(name)) for name in (column.name, *tags)):
            reasons[column.name] = "its name or tag is that of an identifier"
    return reasons | dict.fromkeys(keys_of(view, table), "it is a key")


def without_rare(column: Column, people: Sequence[People], k: int) -> tuple[Column | None, int]:
    """The column with `*` for each value that fewer than k people have, and how many rows that changed.

    If it would change most rows, the column is None.
    """
    rows = np.arange(len(column.codes))
    rare = np.any([own.among(rows, column.codes, len(column.texts)) < k for own in people], axis=0)
    rare[column.known :] = False
    if not (count := int(rare[column.codes].sum())):
        return column, 0
    if count * 2 > (column.codes < column.known).sum():
        return None, count
    shown = column_of(column.name, TEXT, [pc.if_else(rare, ANYTHING, spelled(column.texts, column.type))])
    return shown._replace(codes=shown.codes[column.codes]), count


def words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_\d]+", " ", name).strip().lower()
