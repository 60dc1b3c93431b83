"""Reads the audit log back, and finds every place where it is not what was written.

Both work while gateways write. What a crash leaves after a chain's recorded head is no damage.
"""

import glob
import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct, structs

from louver.errors import STATE_FAILED, Fault
from louver.state.audit import save_head
from louver.state.chain import PRUNED, SUFFIX, Head, Record, Signer, mac_of, record_of
from louver.state.database import Database


class Damage(Struct, frozen=True):
    """`line` counts from 1, and is None where the whole file is meant."""

    path: Path
    line: int | None
    what: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.what}" if self.line else f"{self.path}: {self.what}"


class Verdict(Struct, frozen=True):
    """`elsewhere` counts the chains that were passed over, and `pruned` those removed on purpose."""

    chains: int
    records: int
    damage: list[Damage]
    elsewhere: int = 0
    pruned: int = 0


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

    def verify(self, others: Sequence[Path] = (), only_present: bool = False) -> Verdict:
        """`others` are more folders with files of this log: an archive, or those of other machines."""
        # Files first, then heads: a chain that begins meanwhile is in the state before it has a line.
        unknown = {path for path in self._files(*others) if next(_lines(path), None)}
        heads, damage, records, last, elsewhere, pruned = self._heads(), [], 0, 0, 0, 0
        for head, sealed in heads:
            paths = [folder / head.name for folder in (self._folder, *others)]
            unknown.difference_update(paths)
            path = next(filter(Path.is_file, paths), paths[0])
            if head.number != last + 1:
                damage.append(Damage(path, None, "the chain before this one was removed from the state"))
            last = head.number
            if not sealed:
                damage.append(Damage(path, None, "the state's record of this chain was changed"))
            elif path.is_file():
                records += self._verify_chain(path, head, damage)
            elif head.closed == PRUNED:
                pruned += 1
            elif only_present:
                elsewhere += 1
            else:
                lost = f"{head.records} record{'s' * (head.records != 1)}"
                damage.append(Damage(path, None, f"the file was removed; it had {lost}"))
        damage += [Damage(path, None, "the state has no record of this file") for path in sorted(unknown)]
        return Verdict(len(heads) - elsewhere - pruned, records, damage, elsewhere, pruned)

    def outruns_state(self) -> bool:
        """Whether the state lacks the newest chain here, as when it was put back to an older copy."""
        # Every command does this and leaves one more file, so no `Path` is made for each of them.
        for name in sorted(glob.iglob(f"*{SUFFIX}", root_dir=self._folder), reverse=True):  # noqa: PTH207
            if line := next(_lines(self._folder / name), None):
                known = self._database.run("SELECT 1 FROM audit_chains WHERE name = ?", (name,))
                return not known and self._signer.follows(name.encode(), line)
        return False

    def ended_before(self, moment: datetime) -> list[Head]:
        """The sound chains of this folder that have no record from `moment` on."""
        ended = []
        for head, sealed in self._heads():
            path, damage = self._folder / head.name, list[Damage]()
            is_old = sealed and path.is_file() and all(record.at < moment for record in _records(path))
            # An open chain with no record may be that of an idle gateway.
            if is_old and (self._verify_chain(path, head, damage) or head.closed) and not damage:
                ended.append(head)
        return ended

    def prune(self, head: Head) -> None:
        save_head(self._database, self._signer, structs.replace(head, closed=PRUNED), head.records)
        (self._folder / head.name).unlink()

    def _heads(self) -> list[tuple[Head, bool]]:
        """Each with whether its seal holds."""
        rows = self._database.run(
            "SELECT number, name, records, mac, closed, seal FROM audit_chains ORDER BY number"
        )
        return [(head := Head(*fields), seal == self._signer.seal(head)) for *fields, seal in rows]

    def _verify_chain(self, path: Path, head: Head, damage: list[Damage]) -> int:
        """Adds to `damage`, and returns the number of sound records."""
        previous, expected, sound, place, blamed = head.name.encode(), 1, 0, 0, -1
        for place, line in enumerate(_lines(path), 1):
            unsynced = expected > head.records and not head.closed
            if unsynced and (not line.endswith(b"\n") or b"\0" in line):
                break
            record = record_of(line)
            if self._signer.follows(previous, line):
                sound += 1
            # A line cannot be checked if the hash before it is damaged, so it is not blamed too.
            elif blamed != place - 1:
                damage.append(Damage(path, place, _diagnose(line, record, expected)))
                blamed = place
            expected = record.n + 1 if record else expected + 1
            previous = mac_of(line)
        if expected <= head.records:
            lost = _span(expected, head.records)
            damage.append(Damage(path, place + 1, f"the log was cut off: it lacks {lost}"))
        return sound

    def _files(self, *others: Path) -> list[Path]:
        return [path for folder in (self._folder, *others) for path in folder.glob(f"*{SUFFIX}")]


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


def _records(path: Path) -> Iterator[Record]:
    return filter(None, map(record_of, _lines(path)))
