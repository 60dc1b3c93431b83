"""What one role reads of one source.

Every rule is decided at load, but a table's grant is written out only when it is first asked for, as
roles times columns run to millions.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from louver_policies.masks import Mask
from louver_policies.model import ColumnGrant, Filter, Filters, Inherited, Source, TableGrant
from louver_policies.problems import Place


class Shown(Struct, frozen=True):
    """The mask that wins among a column's tags. `place` is None for `public`, which no file defines."""

    mask: Mask
    tag: str
    place: Place | None


@dataclass(frozen=True, eq=False)
class Grants(Mapping[str, TableGrant]):
    """`shown` has the tags of each column that the role sees here.

    `outlines` has each table's filters, with a key of `conditions` in place of their SQL; equal outlines
    are one object. A condition of None is `all`.
    """

    source: Source = field(repr=False)
    shown: Mapping[tuple[str, ...], Shown]
    outlines: Mapping[str, Filters]
    conditions: Mapping[str, Filter | None]

    @cached_property
    def _written(self) -> dict[str, TableGrant]:
        return {}

    def __getitem__(self, name: str) -> TableGrant:
        if name not in self._written:
            self._written[name] = self.grant(name)
        return self._written[name]

    def __contains__(self, name: object) -> bool:
        return name in self.outlines

    def __iter__(self) -> Iterator[str]:
        return iter(self.outlines)

    def __len__(self) -> int:
        return len(self.outlines)

    def grant(self, name: str) -> TableGrant:
        """As `self[name]`, but not kept: for whoever goes through every role."""
        filters, rule = self.filters(self.outlines[name]), self.source.tables[name]
        columns = {
            column.name: ColumnGrant(column, shown.mask, shown.tag, shown.place or column.place)
            for column in rule.columns.values()
            if (shown := self.shown.get(column.tags))
        }
        return TableGrant(rule, columns, filters)

    def filters(self, outline: Filters) -> Filters:
        return tuple(map(self._filled, outline))

    def alike(self) -> list[tuple[Filters, list[str]]]:
        """Each outline, with the tables that have it."""
        groups: dict[int, list[str]] = {}
        for name, outline in self.outlines.items():
            groups.setdefault(id(outline), []).append(name)
        return [(self.outlines[names[0]], names) for names in groups.values()]

    def _filled(self, one: Filter | Inherited) -> Filter | Inherited:
        if isinstance(one, Inherited):
            return Inherited(one.column, one.table, one.key, self.filters(one.filters))
        if (condition := self.conditions[one.sql]) is None:
            raise LookupError(f"{one.sql} is all, and so in no outline")
        return Filter(condition.sql, condition.place, one.column)


def filter_text(filter: Filter | Inherited) -> str:
    if isinstance(filter, Filter):
        return f"{filter.sql}, where value is {filter.column}" if filter.column else filter.sql
    passed = " and ".join(map(filter_text, filter.filters))
    return f"inherited through {filter.column} from {filter.table} ({passed})"
