"""`release anonymize`: a table in which each person hides among at least k.

The rows are judged once more as they will be written, by their cells alone, and are written only if all
pass. Their order is random, and tells nothing of the store's or of the classes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.names import column_meant
from louver.pipeline import Session
from louver.pipeline.jobs.releases import releasing
from louver.pipeline.results import Field
from louver.release import Integers, Progress
from louver.release.columns import Column, classes_of, renumbered, shuffled
from louver.release.criteria import Amount, Criteria, Judge
from louver.release.delivery import Delivery
from louver.release.exposure import exposure, exposure_section
from louver.release.full_domain import choose_levels
from louver.release.identifiers import declared_identifiers, keys_of, without_rare
from louver.release.intersection import Release, generalized_in, intersect
from louver.release.links import visible
from louver.release.loading import load_file, load_table
from louver.release.losses import loss_sections
from louver.release.mondrian import partition
from louver.release.perturbing import Perturbation, perturbed
from louver.release.regrouping import regrouped
from louver.release.scales import Cells, Scale, scales_of
from louver.release.writing import BATCH_ROWS, origin, table_file
from louver.reports.page import Page, percent
from louver.sql.fitting import VisibleTable
from louver.sql.view import View
from louver_connectors.batches import ArrowBatch
from louver_connectors.store import Layout

Method = Literal["mondrian", "full-domain"]


@dataclass(frozen=True)
class Anonymization:
    """`suppress` is the largest share of rows that may be left out. `person` is a kind of people."""

    table: str
    quasi: Sequence[str]
    criteria: Criteria
    sensitive: Sequence[str] = ()
    method: Method = "mondrian"
    hierarchies: Sequence[tuple[str, Path]] = ()
    suppress: float = 0.05
    keep: Sequence[str] = ()
    drop: Sequence[str] = ()
    perturb: Sequence[tuple[Perturbation, str, Amount]] = ()
    person: str | None = None
    earlier: Sequence[Path] = ()


class Generalized(NamedTuple):
    """`cells` cover every row of the table, but only `rows` meet the criteria and may be written."""

    rows: Integers
    cells: list[Cells]


@dataclass
class _Parts:
    """What becomes of each column, by its own name. `dropped` gives the reason."""

    quasi: list[str]
    sensitive: list[str]
    perturb: dict[str, tuple[Perturbation, Amount]]
    named: Mapping[str, str]
    dropped: dict[str, str]
    starred: dict[str, str] = field(default_factory=dict)

    def screened(self, table: VisibleTable, columns: Mapping[str, Column], judge: Judge) -> dict[str, Column]:
        """The columns to write. Those that no option names lose their rare values, or go if part of a key."""
        kept, k = dict(columns), max(judge.criteria.k, 2)
        for name in (name for name in columns if name not in self.named):
            column, rare = without_rare(columns[name], judge.people, k)
            if column is None:
                self.dropped[name] = f"most rows have a value that fewer than {k} people share"
                continue
            kept[name] = column
            if rare:
                self.starred[name] = f"{rare:,} rows, whose value fewer than {k} people share"
        for index in table.store.indexes:
            names = [column.name for column in visible(table, index.columns) if index.unique]
            if not set(names) & {*self.dropped, *self.quasi}:
                self.dropped |= {name: "it is part of a key" for name in names if name not in self.named}
        return {name: column for name, column in kept.items() if name not in self.dropped}

    def notes(self, table: VisibleTable, written: Mapping[str, Column], judge: Judge) -> list[str]:
        notes = [f"Dropped {name}: {why}." for name, why in self.dropped.items()]
        notes += [f"Wrote * for {name} in {rows}." for name, rows in self.starred.items() if name in written]
        notes += [f"Perturbed {name}: --{how} {amount}." for name, (how, amount) in self.perturb.items()]
        if kept := [name for name in written if name not in {*self.quasi, *self.sensitive, *self.perturb}]:
            alone = exposure([written[name] for name in (*self.quasi, *kept)], judge.people[0]).unique
            notes.append(
                f"Not generalised: {', '.join(kept)}. Someone who also knew these could single out {alone:,} "
                "people, so add to --quasi or --drop any that others may know."
            )
        if not table.grant.rule.kinds:
            notes.append("The policy does not say whose the rows are, so each counts as one person.")
        return notes


def generalize(
    scales: Sequence[Scale], judge: Judge, method: Method, suppress: float, progress: Progress
) -> Generalized:
    total = len(judge.people[0].codes)
    suppressible = int(total * suppress)
    if method == "mondrian" and scales:
        classes = regrouped(scales, judge, partition(scales, judge, progress), progress)
        cells = [scale.cells(classes) for scale in scales]
    else:
        levels = choose_levels(scales, judge, suppressible, progress) if scales else ()
        chosen = zip(scales, levels, strict=True)
        cells = [s.cells(renumbered(s.nodes[level, s.column.codes]), level) for s, level in chosen]
    progress("verifying")
    rows, classes = np.arange(total), classes_of([own.column.codes for own in cells], total)
    # Leaving rows out moves the distribution that the others must be close to.
    while not (passing := judge.passes(np.arange(len(rows)), classes, int(classes.max()) + 1)[classes]).all():
        rows, classes = rows[passing], renumbered(classes[passing])
        if total - len(rows) > suppressible or not len(rows):
            message = f"this would leave out {percent(1 - len(rows) / total)} of the rows"
            raise Refusal(BAD_VALUE, message, "Raise --suppress, or try the other --method.")
        judge = judge.only(np.flatnonzero(passing))
    return Generalized(rows, cells)


async def anonymize(session: Session, asked: Anonymization, delivery: Delivery, progress: Progress) -> Page:
    async with releasing(session, "anonymize") as reading:
        table = await reading.table(asked.table)
        parts = _parts(reading.view, table, asked)
        path, earlier = delivery.claim_file(), {str(file): load_file(file) for file in asked.earlier}
        reading.begin([table], quasi=parts.quasi, sensitive=parts.sensitive, **asked.criteria.terms())
        # Whoever holds an earlier release may know its quasi-identifiers too.
        known = [name for name in generalized_in(earlier.values(), table) if name not in parts.sensitive]
        wanted = [own for own in table.columns if own.name not in parts.dropped or own.name in known]
        loaded, people = await load_table(reading, table, wanted, asked.person, progress)
        columns = {name: column for name, column in loaded.items() if name not in parts.dropped}
        judge = Judge(asked.criteria, people, [columns[name] for name in parts.sensitive])
        judge.require_possible()
        linking = scales_of(loaded, list(dict.fromkeys(parts.quasi + known)), asked.hierarchies)
        scales = linking[: len(parts.quasi)]
        releases = [Release(name, own, linking) for name, own in earlier.items()]
        changed = {name: perturbed(columns[name], *how, people[0]) for name, how in parts.perturb.items()}
        result = generalize(scales, judge, asked.method, asked.suppress, progress)
        changed |= {cells.column.name: cells.column for cells in result.cells}
        rows = result.rows[shuffled(len(result.rows))]
        shown = {name: column.only(rows) for name, column in (columns | changed).items()}
        written = parts.screened(table, shown, after := judge.only(rows))
        _write(list(written.values()), delivery, path, progress)

        progress("writing the report")
        shown = {name: shown[name] for name in written}
        found = {
            "before": exposure([columns[name] for name in parts.quasi], people[0]),
            "after": exposure([shown[name] for name in parts.quasi], after.people[0], after.sensitive),
        }
        sections = [exposure_section(found, parts.quasi)] if scales else []
        if releases:
            truthful = {name: column for name, column in shown.items() if name not in parts.perturb}
            releases.insert(0, Release(str(path), truthful, linking))
            together = intersect(releases, people[0], judge.sensitive, asked.criteria.k, progress)
            sections.append(together.section(list(earlier)))
        generalized = list(zip(scales, result.cells, strict=True))
        sections += loss_sections(
            columns, shown, generalized, result.rows, judge, parts.notes(table, written, after)
        )
        terms = ", ".join(f"{name} = {value}" for name, value in asked.criteria.terms().items())
        promise = f"Verified: {terms}, by {asked.method}." if scales else "Perturbed only, with no guarantee."
        page = Page(f"Anonymised table {table.name}", f"{origin(session)} {promise}", sections)
        delivery.seal(page)
        reading.end(len(rows))
        delivery.publish()
        return page


def _parts(view: View, table: VisibleTable, asked: Anonymization) -> _Parts:
    columns = {column.name: column for column in table.columns}
    named: dict[str, str] = {}

    def meant(name: str, option: str) -> str:
        own = column_meant(name, columns, table.name).name
        if named.setdefault(own, option) != option:
            raise Refusal(BAD_VALUE, f"column {own} is named by both --{named[own]} and --{option}")
        return own

    quasi, sensitive, _, drop = (
        list(dict.fromkeys(meant(name, option) for name in getattr(asked, option)))
        for option in ("quasi", "sensitive", "keep", "drop")
    )
    perturb = {meant(name, how): (how, amount) for how, name, amount in asked.perturb}
    for name in keys_of(view, table):
        if named.get(name) in ("sensitive", "keep", "swap"):
            raise Refusal(BAD_VALUE, f"column {name} is a key, and would tell whose each row is")
    for name in sensitive if asked.criteria.epsilon else ():
        if columns[name].type.category != "N":
            raise Refusal(BAD_VALUE, f"--epsilon is for numbers, and {name} is {columns[name].type.display}")
    dropped = {name: why for name, why in declared_identifiers(view, table).items() if name not in named}
    return _Parts(quasi, sensitive, perturb, named, dropped | dict.fromkeys(drop, "as asked"))


def _write(columns: Sequence[Column], delivery: Delivery, path: Path, progress: Progress) -> None:
    fields, total = [Field(column.name, column.type) for column in columns], len(columns[0].codes)
    layout = Layout(tuple(column.type for column in columns))
    with table_file(delivery, path, fields) as write:
        for start in range(0, total, BATCH_ROWS):
            progress(f"writing: {start:,} of {total:,} rows")
            write(
                ArrowBatch([own.texts.take(own.codes[start : start + BATCH_ROWS]) for own in columns], layout)
            )
