"""Reads the audit log back, and finds every place where it is not what was written.

Both work while gateways write. What a crash leaves after a chain's recorded head is no damage.
"""

import heapq
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from louver.errors import STATE_FAILED, Fault
from louver.state.chain import SUFFIX, Head, Record, Signer, mac_of
from louver.state.database import Database

_decode = msgspec.json.Decoder(Record).decode


class Damage(Struct, frozen=True):
    """`line` counts from 1, and is None where the whole file is meant."""

    path: Path
    line: int | None
    what: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.what}" if self.line else f"{self.path}: {self.what}"


class Verdict(Struct, frozen=True):
    chains: int
    records: int
    damage: list[Damage]


class History:
    def __init__(self, folder: Path, database: Database, signer: Signer) -> None:
        self._folder = folder
        self._database = database
        self._signer = signer

    def records(self) -> Iterator[Record]:
        """All chains' records in order of time, unverified. Lines that are no records are passed over."""
        # Files are named by when they began, so only chains that ran at once are open at once.
        waiting = sorted(
            (first.at, path) for path in self._files() for first in [next(_records(path), None)] if first
        )
        waiting.reverse()
        running: list[tuple[object, Path, Record, Iterator[Record]]] = []
        while waiting or running:
            if waiting and (not running or waiting[-1][0] <= running[0][2].at):
                path = waiting.pop()[1]
                rest = _records(path)
            else:
                _, path, record, rest = heapq.heappop(running)
                yield record
            if following := next(rest, None):
                heapq.heappush(running, (following.at, path, following, rest))

    def verify(self) -> Verdict:
        # In this order, as a chain has its head before its first line, and its lines before their head.
        unknown = {path for path in self._files() if next(_lines(path), None)}
        rows = self._database.run(
            "SELECT number, name, records, mac, closed, seal FROM audit_chains ORDER BY number"
        )
        damage, records, last = [], 0, 0
        for *fields, seal in rows:
            head = Head(*fields)
            path = self._folder / head.name
            unknown.discard(path)
            if head.number != last + 1:
                damage.append(Damage(path, None, "the chain before this one was removed from the state"))
            last = head.number
            if seal != self._signer.seal(head):
                damage.append(Damage(path, None, "the state's record of this chain was changed"))
            elif not path.is_file():
                lost = f"{head.records} record{'s' * (head.records != 1)}"
                damage.append(Damage(path, None, f"the file was removed; it had {lost}"))
            else:
                records += self._verify_chain(path, head, damage)
        damage += [Damage(path, None, "the state has no record of this file") for path in sorted(unknown)]
        return Verdict(len(rows), records, damage)

    def _verify_chain(self, path: Path, head: Head, damage: list[Damage]) -> int:
        """Adds to `damage`, and returns the number of sound records."""
        previous, expected, sound, place, blamed = head.name.encode(), 1, 0, 0, -1
        for place, line in enumerate(_lines(path), 1):
            unsynced = expected > head.records and not head.closed
            if unsynced and (not line.endswith(b"\n") or b"\0" in line):
                break
            if self._signer.follows(previous, line):
                sound += 1
                expected = _decode(line).n + 1
            else:
                record = _record(line)
                # A line cannot be checked if the hash before it is damaged, so it is not blamed too.
                if blamed != place - 1:
                    damage.append(Damage(path, place, _diagnose(line, record, expected)))
                    blamed = place
                expected = record.n + 1 if record else expected + 1
            previous = mac_of(line)
        if expected <= head.records:
            lost = _span(expected, head.records)
            damage.append(Damage(path, place + 1, f"the log was cut off: it lacks {lost}"))
        return sound

    def _files(self) -> list[Path]:
        return list(self._folder.glob(f"*{SUFFIX}"))


def _diagnose(line: bytes, record: Record | None, expected: int) -> str:
    if not line.endswith(b"\n"):
        return "the line was cut off"
    if record is None or record.n == expected:
        return "the line was changed"
    if record.n > expected:
        return f"the log lacks {_span(expected, record.n - 1)} before this line"
    return f"record {record.n} is repeated or out of order"


def _span(first: int, last: int) -> str:
    return f"record {first}" if first == last else f"records {first} to {last}"


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from file
    except OSError as error:
        raise Fault(STATE_FAILED, f"cannot read {path}: {error.strerror}") from None


def _record(line: bytes) -> Record | None:
    try:
        record = _decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return record if record.at.tzinfo else None


def _records(path: Path) -> Iterator[Record]:
    return filter(None, map(_record, _lines(path)))
