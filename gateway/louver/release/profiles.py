"""The report of a copy, from the first rows of each table, so that its memory stays bounded."""

from collections.abc import Sequence
from typing import Final

import numpy as np
import pyarrow as pa

from louver.release.columns import column_of
from louver.release.criteria import People
from louver.release.exposure import exposure
from louver.release.identifiers import declared_identifiers, keys_of
from louver.release.plots import COMMON, MOST_PLOTS, marginal
from louver.reports.page import Plot, Section, percent
from louver.sql.fitting import VisibleTable
from louver.sql.view import View
from louver_connectors.store import Batch
from louver_policies.masks import Plain

_ROWS, _BYTES = 20_000, 2**24
_PLOTS_A_TABLE: Final = 4
_LIMITS: Final = (
    "A masked copy is not anonymous: it has a row for each real one. Tokens and hashes are the same in every "
    "release, so this copy and any earlier one join row by row, and together show all that either shows."
)


class Profile:
    """`unique` is the share of rows that no other equals in the columns that are clear and no key."""

    def __init__(self, view: View, table: VisibleTable) -> None:
        self.table, self.read, self.written = table, 0, 0
        self.unique: float | None = None
        self.plots: list[Plot] = []
        self._keys, self._identifiers = keys_of(view, table), declared_identifiers(view, table)
        self._before: list[Batch] = []
        self._after: list[Batch] = []

    def add(self, read: Batch, written: Batch) -> None:
        for held, batch, count in ((self._before, read, self.read), (self._after, written, self.written)):
            if count < _ROWS and batch.rows and sum(own.nbytes for own in held) < _BYTES:
                held.append(batch)
        self.read, self.written = self.read + read.rows, self.written + written.rows

    def close(self) -> None:
        before, after = sum(batch.rows for batch in self._before), sum(batch.rows for batch in self._after)
        batches, self._before, self._after = self._before + self._after, [], []
        if not (after and self.table.grant.rule.kinds):
            return
        parts: list[list[pa.Array]] = [batch.texts() for batch in batches]
        clear = []
        for at, visible in enumerate(self.table.columns):
            if visible.name in self._keys:
                continue
            column = column_of(visible.name, visible.type, [part[at] for part in parts])
            shown = column.only(np.arange(before, before + after))
            clear += [shown] * visible.clear
            wanted = len(self.plots) < _PLOTS_A_TABLE and visible.name not in self._identifiers
            if wanted and (column.ordered or np.bincount(shown.codes).max() >= COMMON):
                old, new = (
                    np.bincount(own, minlength=len(column.texts)) for own in np.split(column.codes, [before])
                )
                plot = marginal(column, {"before": old, "after": new}, new >= COMMON)
                self.plots.append(plot._replace(title=f"{self.table.name}.{visible.name}"))
        self.unique = exposure(clear, People.one_a_row(after)).unique / after


def copy_sections(profiles: Sequence[Profile], notes: Sequence[str]) -> list[Section]:
    rows = [["Table", "Rows seen", "Rows written", "Unique on clear columns", "Masked"]]
    for profile in profiles:
        masks = {column.name: column.grant.mask for column in profile.table.columns if not column.clear}
        masked = (
            f"{name} ({m.kind if isinstance(m, Plain) else type(m).__name__.lower()})"
            for name, m in masks.items()
        )
        unique = "" if profile.unique is None else percent(profile.unique)
        rows.append(
            [
                profile.table.grant.rule.name,
                f"{profile.read:,}",
                f"{profile.written:,}",
                unique,
                ", ".join(masked),
            ]
        )
    facts = {
        "Tables": f"{len(profiles):,}",
        "Rows written": f"{sum(profile.written for profile in profiles):,}",
        "Masked columns": f"{sum(not c.clear for profile in profiles for c in profile.table.columns):,}",
    }
    linking = (
        "A row that is unique on its clear columns can be linked by anyone who knows them. "
        f"This and the plots are from about the first {_ROWS:,} rows of each table about people, "
        "which overstates it for larger ones."
    )
    plots = [plot for profile in profiles for plot in profile.plots][:MOST_PLOTS]
    return [
        Section("What was copied", facts, notes, told=True),
        Section("Uniqueness, linkage and what was lost", notes=[linking], table=rows),
        Section(
            "Marginals before and after", notes=["Before is all that the role sees, masked."], plots=plots
        ),
        Section("Limits", notes=[_LIMITS]),
    ]
