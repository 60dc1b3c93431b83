"""`release risk`: how many people a table or a file lets someone single out.

A statistics role gets noisy counts, and pays for them. With one row for each person, adding a person
moves the number who are alone by at most 1, and the number in classes under k by at most k - 1.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import to_builtins
from msgspec.structs import replace

from louver.errors import BAD_VALUE, FORBIDDEN, Refusal
from louver.names import column_meant
from louver.noise.curator import Curator
from louver.pipeline import Session
from louver.pipeline.jobs.examples import paid_table
from louver.pipeline.jobs.releases import releasing
from louver.release import Progress
from louver.release.columns import Column, classes_of, column_of
from louver.release.criteria import People
from louver.release.exposure import exposure, exposure_section
from louver.release.intersection import Release, intersect
from louver.release.loading import load_file, load_table
from louver.release.scales import scales_of
from louver.release.writing import origin
from louver.reports.page import Page, Plot, Section, percent
from louver_connectors.types import FLOAT8


@dataclass(frozen=True)
class Inquiry:
    """`person` is a kind of people in a table, and a column in a file."""

    quasi: Sequence[str]
    sensitive: Sequence[str] = ()
    k: int = 10
    person: str | None = None
    earlier: Sequence[Path] = ()
    hierarchies: Sequence[tuple[str, Path]] = ()


class Risk(NamedTuple):
    figures: dict[str, Any]
    page: Page


def risk_of_file(path: Path, asked: Inquiry) -> Risk:
    if asked.earlier:
        hint = f"Run: louver release risk TABLE --earlier {asked.earlier[0]} --earlier {path} ..."
        raise Refusal(BAD_VALUE, "releases are intersected against the table that they were made from", hint)
    columns = load_file(path, asked.sensitive)
    quasi, sensitive = (
        [column_meant(n, columns, path.name) for n in own] for own in (asked.quasi, asked.sensitive)
    )
    people = People.one_a_row(len(quasi[0].codes))
    if asked.person:
        person = column_meant(asked.person, columns, path.name)
        people = People(person.name, person.codes, person.known)
    counted = f"People are told apart by {people.kind}." if asked.person else "Each row counts as one person."
    return _risk(path.name, counted, quasi, list(map(_as_numbers, sensitive)), people)


async def risk_of_table(session: Session, name: str, asked: Inquiry, progress: Progress) -> Risk:
    async with releasing(session, "risk") as reading:
        table = await reading.table(name)
        if not table.private:
            visible = {column.name: column for column in table.columns}
            quasi, sensitive = (
                [column_meant(own, visible, table.name).name for own in names]
                for names in (asked.quasi, asked.sensitive)
            )
            earlier = {str(path): load_file(path) for path in asked.earlier}
            reading.begin([table], quasi=quasi, sensitive=sensitive)
            wanted = [visible[own] for own in dict.fromkeys(quasi + sensitive)]
            columns, kinds = await load_table(reading, table, wanted, asked.person, progress)
            people = min(kinds, key=lambda own: own.total)
            secrets = [columns[own] for own in sensitive]
            risk = _risk(table.name, origin(session), [columns[own] for own in quasi], secrets, people)
            if earlier and people.total:
                scales = scales_of(columns, quasi, asked.hierarchies)
                releases = [Release(file, own, scales) for file, own in earlier.items()]
                together = intersect(releases, people, secrets, asked.k, progress)
                page = risk.page._replace(sections=[*risk.page.sections, together.section(list(earlier))])
                risk = Risk(risk.figures | {"intersection": to_builtins(together)}, page)
            reading.end(0)
            return risk
    return await _noisy_risk(session, name, asked)


def _risk(
    name: str, subtitle: str, quasi: Sequence[Column], sensitive: Sequence[Column], people: People
) -> Risk:
    found = exposure(quasi, people, sensitive)
    section = exposure_section({"people": found}, [column.name for column in quasi])
    counts = {"Rows": f"{found.rows:,}", "People": f"{found.people:,}", "Classes": f"{found.classes:,}"}
    without = {own.name: exposure([c for c in quasi if c is not own], people).unique for own in quasi}
    shares = [count / (found.people or 1) for count in without.values()]
    plots = [*section.plots, Plot("Singled out without this column", list(without), {"people": shares})]
    page = Page(
        f"Risk of {name}", subtitle, [section._replace(facts=counts | dict(section.facts), plots=plots)]
    )
    return Risk(to_builtins(found) | {"unique_without": without}, page)


def _as_numbers(column: Column) -> Column:
    """The column as numbers if all its values are, so that t-closeness is measured along a line."""
    with suppress(pa.ArrowInvalid):
        numbers = column_of(column.name, FLOAT8, [column.texts])
        return numbers._replace(codes=numbers.codes[column.codes])
    return column


async def _noisy_risk(session: Session, name: str, asked: Inquiry) -> Risk:
    async with paid_table(session, "risk", name) as table:
        if asked.sensitive or asked.earlier:
            raise Refusal(FORBIDDEN, "--sensitive and --earlier need a role that reads the table's rows")
        features = {own.name: replace(own, kind="label") for own in map(table.feature, asked.quasi)}
        examples = await table.read(list(features.values()))
        rows, curator = examples.one_each(), Curator(table.cost)
        codes = [own.indices.fill_null(-1).to_numpy()[rows] + 1 for own in examples.labels.values()]
        sizes = np.bincount(classes_of(codes, len(rows)))
        counts: Mapping[str, tuple[str, int, int]] = {
            "people": ("People", len(rows), 1),
            "unique": ("People who can be singled out", int((sizes == 1).sum()), 1),
            "under_k": (
                f"People among fewer than {asked.k}",
                int(sizes[sizes < asked.k].sum()),
                max(asked.k - 1, 1),
            ),
        }
        figures: dict[str, Any] = {"margins": {}, "spent": float(table.spend)}
        facts = {}
        for key, (what, count, sensitivity) in counts.items():
            figures["margins"][key] = margin = curator.tail(1 / 3, sensitivity, 0.025)
            figures[key] = max(int(curator.add(np.array([count]), 1 / 3, sensitivity)[0]), 0)
            facts[what] = f"{figures[key]:,} ± {margin:,}"
        facts["Share singled out"] = percent(min(figures["unique"] / (figures["people"] or 1), 1))
        note = (
            f"Noisy counts with 95% margins, for a spend of {float(table.spend):g}; one row of each person."
        )
        section = Section("Uniqueness and linkage", facts, [note], told=True)
        return Risk(figures, Page(f"Risk of {table.name}", origin(session), [section]))
