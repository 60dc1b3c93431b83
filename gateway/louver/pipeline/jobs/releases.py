"""The one way by which a release reads the rows that a role may see: masked, filtered and recorded.

Only the command line gets here. Whoever runs it holds the state and the store's login already, so limits
on rows, bytes and time, which hold remote users back, do not apply; a user who is blocked is still refused.
Real keys tell whose a row is and what it refers to. They leave this module only as keyed fingerprints.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, closing, suppress
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import field
from msgspec.structs import replace
from numpy.typing import NDArray

from louver.errors import FORBIDDEN, NO_TABLE, Fault, Refusal
from louver.identity import CallerRecord
from louver.pipeline.bugs import shown
from louver.pipeline.faults import shown_error
from louver.pipeline.jobs import table_meant
from louver.pipeline.running import Runner
from louver.pipeline.session import Session
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.stored import key_of
from louver.sql.tree import Column, Query, Scan, Select, Visible
from louver.sql.walk import new_id
from louver_connectors.batches import ArrowBatch
from louver_connectors.catalog import StoreTable
from louver_connectors.store import Batch, Layout, StoreError
from louver_connectors.types import SqlType
from louver_connectors.values import Unrepresentable
from louver_policies.model import Person, Via

# Equal values have equal fingerprints, in every table. That of NULL is 0.
Keys = NDArray[np.uint64]

_NO_KEYS: Final = np.zeros(0, np.uint64)


class ReleaseRecord(CallerRecord, tag="release", kw_only=True):
    """Written before the first row is read, and again before the release is put in its place or if it fails.

    `tables` gives the columns that are read of each. `terms` are the release's own, such as k.
    """

    source: str
    door: str
    release: str
    tables: dict[str, list[str]] = field(default_factory=dict)
    terms: dict[str, object] = field(default_factory=dict)
    rows: int | None = None
    error: str | None = None


class Rows(NamedTuple):
    batch: Batch
    keys: list[Keys]


class _Untimed(Session):
    @property
    def timeout(self) -> None:
        return None


class Reading:
    def __init__(self, runner: Runner, record: ReleaseRecord) -> None:
        self.view = runner.templates.planning.view
        self.record = record
        self._runner, self._session = runner, runner.session
        self._folds = any(column.loose for table in self.view.catalog.tables for column in table.columns)

    async def table(self, name: str) -> VisibleTable:
        """The table that a user means. One that is hidden does not exist."""
        _, template = await table_meant(self._session, name)
        if not template.tables:
            raise Refusal(NO_TABLE, f'relation "{name}" does not exist')
        return self.view.tables[template.tables[0].schema, template.tables[0].name]

    def begin(self, tables: Sequence[VisibleTable], **terms: object) -> None:
        """Records the release in the audit log. From then on only these tables can be read."""
        if private := next((table for table in tables if table.private), None):
            message = f"role {self.record.role} gets only statistics of table {private.name}, not its rows"
            raise Refusal(FORBIDDEN, message, "`louver release synthesize` makes rows from statistics.")
        read = {table.grant.rule.name: [column.name for column in table.columns] for table in tables}
        self.record = replace(self.record, tables=read, terms=terms)
        self._session.gateway.state.audit.write(self.record)

    def end(self, rows: int) -> None:
        self._session.gateway.state.audit.write(replace(self.record, rows=rows))

    def rows(
        self, table: VisibleTable, columns: Sequence[VisibleColumn], keys: Sequence[str] = ()
    ) -> AsyncGenerator[Rows]:
        """The masked rows, with fingerprints of `keys`: columns of the store, which the role need not see."""
        if table.grant.rule.name not in self.record.tables:
            raise RuntimeError("a release read a table that it did not record")
        relation, width = Visible(new_id(), (table.schema, table.name), tuple(keys)), len(table.columns)
        outputs = [Column(column.type, relation.id, table.columns.index(column)) for column in columns]
        for at, name in enumerate(keys):
            outputs.append(Column(self._stored(table.scan, name).type, relation.id, width + at))
        return self._read(Select(tuple(outputs), relation), len(columns))

    async def keys(self, table: VisibleTable, names: Sequence[str]) -> list[Keys]:
        return await _gathered(self.rows(table, (), names), len(names))

    async def people(self, way: Person | Via, kind: str, keys: Keys) -> Keys:
        """The person of each row, given its `keys` in the column that `way` names. 0 is none, or several."""
        if isinstance(way, Person):
            return keys
        onward = self.view.source.tables[way.table].kinds[kind]
        scan = Scan(new_id(), self._store_table(way.table))
        query = Select((self._stored(scan, way.key), self._stored(scan, onward.column)), scan)
        listed, starts = await _gathered(self._read(query, 0), 2)
        owners = await self.people(onward, kind, starts)
        found = positions(keys, listed)
        disputed = listed[np.append(owners, np.uint64(0))[positions(listed, listed)] != owners]
        return np.where(np.isin(keys, disputed), np.uint64(0), np.append(owners, np.uint64(0))[found])

    def _store_table(self, name: str) -> StoreTable:
        if (table := self.view.stored.table(key_of(name))) is None:
            raise _untraced(name)
        return table

    def _stored(self, scan: Scan, name: str) -> Column:
        if (column := self.view.stored.column(scan, name)) is None:
            raise _untraced(scan.table.name)
        return column

    async def _read(self, query: Query, shown: int) -> AsyncGenerator[Rows]:
        plan = await asyncio.to_thread(self._runner.plan, query)
        try:
            with closing(await self._runner.start(plan)) as cursor:
                while batch := await cursor.fetch():
                    yield self._split(batch, shown)
        except StoreError as error:
            raise shown_error(error, self._session.source, quiet=True) from None

    def _split(self, batch: Batch, shown: int) -> Rows:
        types = batch.layout.types
        if shown == len(types):
            return Rows(batch, [])
        texts = batch.texts()
        keys = list(map(self._fingerprints, texts[shown:], types[shown:]))
        return Rows(ArrowBatch(texts[:shown], Layout(types[:shown]), batch.rows), keys)

    def _fingerprints(self, texts: pa.StringArray, type: SqlType) -> Keys:
        """Spellings that a store may call equal get one fingerprint, so that no person counts as two."""
        from pandas.util import hash_array

        encoded = texts.dictionary_encode()
        values = encoded.dictionary
        if type.name == "numeric":
            values = pc.replace_substring_regex(values, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
        elif type.category == "S" and (self._folds or type.name == "bpchar"):
            values = pc.utf8_rtrim(values, " ")
            if self._folds:
                bare = pc.replace_substring_regex(pc.utf8_normalize(values, "NFKD"), r"\p{Mn}", "")
                values = pc.utf8_lower(bare)
        secret = self._session.gateway.salt[:16]
        hashes = hash_array(values.to_numpy(zero_copy_only=False), hash_key=secret, categorize=False)
        keys: Keys = np.append(hashes, np.uint64(0))[encoded.indices.fill_null(-1).to_numpy()]
        return keys


@asynccontextmanager
async def releasing(session: Session, release: str) -> AsyncIterator[Reading]:
    """Whatever ends the release early is recorded, and an error leaves with no protected value in it."""
    caller, reading = session.caller, None
    record = ReleaseRecord(*caller.recorded(None), source=session.source, door=session.door, release=release)
    try:
        if session.door != "cli":
            raise Refusal(FORBIDDEN, "releases are made only on the command line")
        await session.meter.admitted()
        untimed = _Untimed(session.gateway, caller, session.source, session.door, None)
        templates, _, _ = await untimed.template("SELECT 1")
        reading = Reading(Runner(untimed, templates, (), ()), record)
        yield reading
    except BaseException as caught:
        if isinstance(caught, Unrepresentable):
            caught = Refusal(caught.sqlstate, caught.message, "CSV can hold every value.")
        error = shown(caught) if isinstance(caught, Exception) else None
        with suppress(Fault):
            ended = replace(reading.record if reading else record, error=error.sqlstate if error else "57014")
            session.gateway.state.audit.write(ended)
        raise error or caught from None


def positions(keys: Keys, among: Keys) -> NDArray[np.intp]:
    """Where each key first is in `among`; -1 for NULL and for one that is not there."""
    distinct, first = np.unique(among, return_index=True)
    at = np.searchsorted(distinct, keys)
    return np.where(
        (np.append(distinct, np.uint64(0))[at] == keys) & (keys != 0), np.append(first, -1)[at], -1
    )


async def _gathered(batches: AsyncGenerator[Rows], width: int) -> list[Keys]:
    async with aclosing(batches):
        parts = [rows.keys async for rows in batches]
    return [np.concatenate([_NO_KEYS, *(part[at] for part in parts)]) for at in range(width)]


def _untraced(table: str) -> Refusal:
    message = f"people cannot be traced, as table {table} no longer fits the policy"
    return Refusal(FORBIDDEN, message, "`louver check` says why.")
