"""Has the guard count the table rows that an answer shows, before any of them leaves.

Marks are extra columns that the planner adds to say which rows those are. They are removed here.
Rows are held back until the answer ends or is larger than the limit, so one that is refused for its
size has shown nothing and cost nothing. A row without a name is named by the statement that gave it,
so asking the same again is free.
"""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Final

from louver.errors import LouverError, Refusal
from louver.pipeline.statements.fetching import value
from louver.sql.exposure.marks import ROW_SIZE
from louver.sql.exposure.panels import without_filters
from louver.sql.exposure.readings import Exposure
from louver.sql.tree import Parameter
from louver_connectors.store import Batch
from louver_connectors.types import INTEGERS

if TYPE_CHECKING:
    from louver.pipeline.session import Session

Given = Sequence[str | None]
# Gives the rows without their marks; or None, having counted nothing, if the state must be asked.
ShowingAtOnce = Callable[[Batch, str, Sequence[str], Given], Batch | None]

_HELD_BYTES: Final = 32 << 20
_HELD_ROWS: Final = 50_000
# More than this is read on a thread.
_LOOP_BYTES: Final = 2**14
# A row's header, and the words around the value that an error quotes.
_ROW_HEAD: Final = 7
_ERROR_WORDS: Final = 32


def marked(binary: tuple[bool, ...], exposure: Exposure | None) -> tuple[bool, ...]:
    """The formats of an answer's columns with its marks, which are text."""
    return (*binary, *(False for _ in exposure.marks)) if binary and exposure else binary


def name_of(point: tuple[str, Parameter], session: Session, pieces: Sequence[str], given: Given) -> str:
    """Of the one row that a look-up by key can show."""
    key = value(point[1], session, pieces, given)
    if point[1].type.name not in INTEGERS:
        # As the store writes a key's mark.
        key = hashlib.md5((key or "").encode(errors="surrogatepass"), usedforsecurity=False).hexdigest()
    return f"{session.caller.user}\0{session.source}\0{point[0]}\0{key}"


def showing_at_once(session: Session, exposure: Exposure) -> ShowingAtOnce:
    """For a statement's whole answers, for as long as the session has this caller."""
    show, point = session.meter.show_at_once, exposure.point
    table, kind = exposure.marks[0] if exposure.marks else ("", "")
    prefix = f"{session.caller.user}\0{session.source}\0{table}\0"

    def by_point(batch: Batch, sql: str, pieces: Sequence[str], given: Given) -> Batch | None:
        assert point
        return batch if show((name_of(point, session, pieces, given),)) else None

    def by_key(batch: Batch, sql: str, pieces: Sequence[str], given: Given) -> Batch | None:
        batch, (keys,) = batch.split(1)
        return batch if show({prefix + key for key in keys if key}) else None

    def by_marks(batch: Batch, sql: str, pieces: Sequence[str], given: Given) -> Batch | None:
        showing = Showing(session, exposure, sql, pieces, given)
        batch = showing.without_marks(batch)
        return batch if showing.counted_at_once() else None

    only_key = kind == "key" and not (exposure.marks[1:] or exposure.unnamed or exposure.once)
    return by_point if point else by_key if only_key else by_marks


class Showing:
    """The rows that one answer shows. They count against who asked, whatever the session becomes later."""

    __slots__ = (
        "_alike", "_asked", "_counting", "_decoys", "_ended", "_exposure", "_held", "_meter", "_names",
        "_point", "_prefix", "_settings", "_statements", "_unnamed",
    )  # fmt: skip

    def __init__(
        self, session: Session, exposure: Exposure, sql: str, pieces: Sequence[str], given: Given
    ) -> None:
        self._names: set[str] = set()
        self._exposure, self._asked = exposure, (sql, given)
        self._point = [name_of(exposure.point, session, pieces, given)] if exposure.point else []
        self._prefix = f"{session.caller.user}\0{session.source}\0"
        self._meter, self._settings = session.meter, session.settings.values
        self._counting = self._meter.most_new_rows is not None
        self._held: list[Batch] = []
        self._alike: dict[str, int] = {}
        self._statements: dict[bool, bytes] = {}
        self._decoys: set[str] = set()
        self._unnamed = 0
        self._ended = False

    async def fetch(self, source: Callable[[], Awaitable[Batch | None]]) -> Batch | None:
        if not self._held and not self._ended:
            size, most = 0, min(self._meter.most_new_rows or 0, _HELD_ROWS)
            held: list[Batch] = []
            while (
                len(self._names) <= most
                and size < _HELD_BYTES
                and (self._counting or not held)
                and not self._is_too_many()
            ):
                if (batch := await source()) is None:
                    self._ended = True
                    break
                size += batch.nbytes
                small = batch.nbytes < _LOOP_BYTES
                held.append(
                    self.without_marks(batch) if small else await asyncio.to_thread(self.without_marks, batch)
                )
            await self._count()
            self._held = held[::-1]
        return self._held.pop() if self._held else None

    async def pay_for(self, error: LouverError) -> LouverError:
        """An error may quote values, and then shows rows as an answer does. Gives what to raise."""
        if isinstance(error, Refusal) and error.sqlstate.startswith(("2", "42")):
            self._names.clear()
            self._unnamed = 0
            self._add_unnamed(error.message.encode(), max((len(error.message) - _ERROR_WORDS) // ROW_SIZE, 1))
            try:
                await self._count()
            except LouverError as refusal:
                return refusal
        return error

    def without_marks(self, batch: Batch) -> Batch:
        exposure, counts = self._exposure, None
        if exposure.point:
            self._names.update(self._point)
            return batch
        batch, columns = batch.split(len(exposure.marks)) if exposure.marks else (batch, [])
        for (table, kind), column in zip(exposure.marks, columns, strict=True):
            if kind == "count":
                counts = [
                    a + int(float(b or 0)) for a, b in zip(counts or [0] * len(column), column, strict=True)
                ]
            elif kind == "totals":
                self._name_totals(batch, column)
            elif kind == "decoy":
                self._decoys.update([table] if any(column) else [])
            elif self._counting:
                keys = ",".join(filter(None, column)).split(",") if kind == "keys" else column
                self._names.update(map(f"{self._prefix}{table}\0".__add__, filter(None, keys)))
        if self._counting and (exposure.unnamed or exposure.once or exposure.by_size or any(counts or ())):
            self._name_the_rest(batch, counts or [0] * batch.rows)
        return batch

    def _name_the_rest(self, batch: Batch, counts: list[int]) -> None:
        exposure = self._exposure
        counts = [count + exposure.unnamed for count in counts]
        counts[0] += 0 if self._alike else exposure.once
        if exposure.steady:
            return self._add_unnamed(b"", sum(counts))
        for row, count in zip(self._rows(batch), counts, strict=False):
            size = len(row) - _ROW_HEAD - 4 * len(batch.layout.types)
            self._add_unnamed(row, max(size // ROW_SIZE, 1) if exposure.by_size else count)
        return None

    def _name_totals(self, batch: Batch, sizes: Sequence[str | None]) -> None:
        values = self._exposure.values
        for row, size in zip(self._rows(batch), sizes, strict=False):
            if size:
                end = _ROW_HEAD
                for count in values:
                    start, end = end, end + 4 + max(int.from_bytes(row[end : end + 4], signed=True), 0)
                    self._add_unnamed(row[start:end], count, panel=True)
                self._add_unnamed(b"", max(int(size) - sum(values), 0), panel=True)

    def _rows(self, batch: Batch) -> Iterator[bytes]:
        """Each one's DataRow message, for as long as there is a point in counting."""
        data, end = batch.data_rows() if self._counting else b"", 0
        while end < len(data) and not self._is_too_many():
            start, end = end, end + 1 + int.from_bytes(data[end + 1 : end + 5])
            yield data[start:end]

    def _add_unnamed(self, content: bytes, count: int, panel: bool = False) -> None:
        self._unnamed += count
        if not (count and self._counting) or self._is_too_many():
            return
        if panel not in self._statements:
            sql, given = self._asked
            asked = without_filters(sql, given) if panel and len(sql) < _LOOP_BYTES else (sql, [*given])
            settings = self._settings["timezone"] if self._exposure.steady else sorted(self._settings.items())
            self._statements[panel] = hashlib.blake2s(
                ascii((self._meter.role.name, asked, settings)).encode()
            ).digest()
        name = self._prefix + hashlib.blake2s(self._statements[panel] + content, digest_size=12).hexdigest()
        first = self._alike.get(name, 0)
        self._names.update(f"{name} {number}" for number in range(first, first + count))
        self._alike[name] = first + count

    def _is_too_many(self) -> bool:
        return self._counting and self._unnamed > (self._meter.most_new_rows or 0)

    def counted_at_once(self) -> bool:
        if self._decoys or (self._unnamed and self._is_too_many()):
            return False
        return not self._names or self._meter.show_at_once(self._names)

    async def _count(self) -> None:
        meter, names, self._names = self._meter, self._names, set()
        for table in self._decoys:
            meter.report("decoy", f"read a decoy row of {table.removeprefix('public.')}", least="slow")
        self._decoys.clear()
        if self._is_too_many():
            meter.shows_too_many()
            self._counting = False
        elif names and self._counting:
            # A role that is only observed has nothing more to pay with once it is past its limit.
            self._counting = await meter.shown(names)
