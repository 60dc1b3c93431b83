"""`release copy`: all that a role sees of a source, as files or in a new database, a batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from louver.errors import BAD_VALUE, FORBIDDEN, Refusal
from louver.pipeline import Session
from louver.pipeline.jobs.releases import Reading, releasing
from louver.pipeline.results import Field
from louver.release import Progress
from louver.release.databases import connector_for, new_database
from louver.release.delivery import Delivery
from louver.release.links import Link, described, links_among, survives_masks
from louver.release.profiles import Profile, copy_sections
from louver.release.sampling import Sample, Sieve, sample
from louver.release.writing import Format, Write, origin, table_file
from louver.reports.page import Page
from louver.sql.fitting import VisibleTable
from louver.sql.view import View
from louver_connectors.batches import ArrowBatch
from louver_connectors.store import Batch


@dataclass(frozen=True)
class Copy:
    """`sample` is a share of the people, and `person` their kind."""

    format: Format | None = None
    sample: float | None = None
    person: str | None = None


class Target(Protocol):
    @contextmanager
    def table(self, table: VisibleTable) -> Iterator[Write]: ...

    def finish(self, tables: Sequence[VisibleTable], links: Sequence[Link]) -> list[str]:
        """Adds keys and indexes, and gives a note on each that could not be kept."""


class _Folder:
    def __init__(self, delivery: Delivery, format: Format) -> None:
        self._delivery, self._format, self._path = delivery, format, delivery.claim_folder()

    @contextmanager
    def table(self, table: VisibleTable) -> Iterator[Write]:
        name = "".join(
            quote(letter, safe="") if letter in '/\\:%<>"|?*' else letter for letter in table.grant.rule.name
        )
        path = Path(self._path, f"{name}.{self._format}{self._delivery.suffix}")
        fields = [Field(column.name, column.type) for column in table.columns]
        with table_file(self._delivery, path, fields) as write:
            yield write

    def finish(self, tables: Sequence[VisibleTable], links: Sequence[Link]) -> list[str]:
        return []


async def copy(session: Session, asked: Copy, delivery: Delivery, progress: Progress) -> Page:
    async with releasing(session, "copy") as reading:
        tables, notes = _tables(reading.view)
        links = links_among(reading.view, tables)
        notes += [
            f"The key from {link_text} no longer joins: give both ends one tag, whose mask is token or hash."
            for link in links
            if (link_text := described(link, tables)) and not survives_masks(link, tables)
        ]
        with _target(session, asked, delivery, reading.view) as target:
            reading.begin(tables, sample=asked.sample or 1)
            chosen = Sample({}, [])
            if asked.sample is not None and asked.sample < 1:
                # Following a hidden or masked reference would tell what it holds, by who is sampled together.
                joining = [link for link in links if described(link, tables) and survives_masks(link, tables)]
                chosen = await sample(reading, tables, joining, asked.sample, asked.person, progress)
            profiles = []
            for at, table in enumerate(tables):
                with target.table(table) as write:
                    profiles.append(await _copy_table(reading, table, chosen.sieves.get(at), write, progress))
            progress("adding keys and indexes")
            notes = [*chosen.notes, *notes, *target.finish(tables, links)]
            sections = copy_sections(profiles, notes)
            page = Page(f"Masked copy of {session.source}", origin(session), sections)
            delivery.seal(page)
            reading.end(sum(profile.written for profile in profiles))
        delivery.publish()
        return page


def _tables(view: View) -> tuple[list[VisibleTable], list[str]]:
    if not view.role.tables.get(view.source.name):
        message = f"role {view.role.name} gets only statistics of source {view.source.name}, not its rows"
        raise Refusal(FORBIDDEN, message, "`louver release synthesize` makes rows from statistics.")
    if view.problems or view.blocked:
        message = f"source {view.source.name} no longer fits the policy, so the copy would not be whole"
        raise Refusal(FORBIDDEN, message, "`louver check` says why.")
    tables = sorted(view.tables.values(), key=lambda table: table.grant.rule.name)
    notes = [
        f"Left out {table.name}: the role sees no {'rows' if table.private else 'columns'} of it."
        for table in tables
        if table.private or not table.columns
    ]
    return [table for table in tables if table.columns and not table.private], notes


@contextmanager
def _target(session: Session, asked: Copy, delivery: Delivery, view: View) -> Iterator[Target]:
    if (connector := connector_for(delivery.destination.out)) is None:
        yield _Folder(delivery, asked.format or "parquet")
        return
    if asked.format or delivery.destination.encrypt_to:
        raise Refusal(
            BAD_VALUE, "--format and --encrypt-to are for a folder of files, and --out names a database"
        )
    sources = [source.url for source in session.gateway.policy.sources.values()]
    with new_database(connector, delivery, sources, view.dialect) as database:
        yield database


async def _copy_table(
    reading: Reading, table: VisibleTable, sieve: Sieve | None, write: Write, progress: Progress
) -> Profile:
    profile = Profile(reading.view, table)
    async with aclosing(reading.rows(table, table.columns, sieve.columns if sieve else ())) as batches:
        async for batch, keys in batches:
            kept: Batch = batch
            if sieve:
                keeps = sieve.keeps(keys)
                kept = ArrowBatch([texts.filter(keeps) for texts in batch.texts()], batch.layout)
            profile.add(batch, kept)
            if kept.rows:
                write(kept)
            progress(f"copying {table.name}: {profile.written:,} rows")
    profile.close()
    return profile
