"""Tells when a policy's files have changed, and whether their writers can be taken to have finished.

Files are looked at by their paths, through any links, so a save by rename or a swapped link is a change
like any other. Everything here waits for the disk.
"""

import signal
import sys
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from louver_policies.reading import Reading, matches


class _Stamp(NamedTuple):
    file: tuple[int, int]
    size: int
    written: int
    changed: int


class Watch:
    """`in_place` holds the files that were last seen written bit by bit, and not replaced whole.

    `moved_at` is when, by `monotonic`, any was last seen to have changed.
    """

    def __init__(self, reading: Reading) -> None:
        self.in_place: set[Path] = set()
        self.moved_at = monotonic()
        self._reading = reading
        self._stamps: dict[Path, _Stamp | None] = {}

    def has_moved(self) -> bool:
        """Whether anything has changed since the last look, or else since the files were read."""
        if not self._stamps:
            return not self.settle_on(self._reading)
        before, self._stamps = self._stamps, self._look()
        return self._note(before, before.keys() | self._stamps.keys())

    def settle_on(self, reading: Reading) -> bool:
        """Watches these files from now on. Says whether all has stayed as it was before they were read."""
        self._reading = reading
        before, self._stamps = self._stamps, self._look()
        if before:
            self.in_place |= self._stamps.keys() - before.keys()
        if changed := self._changed():
            self.in_place, self.moved_at = self.in_place | changed, monotonic()
        return not (self._note(before, before.keys() & self._stamps.keys()) or changed)

    def _note(self, before: dict[Path, _Stamp | None], paths: set[Path]) -> bool:
        moved = [path for path in paths if before.get(path) != self._stamps.get(path)]
        for path in moved:
            was, now = before.get(path), self._stamps.get(path)
            replaced = was and now and was.file != now.file
            (self.in_place.discard if replaced else self.in_place.add)(path)
            self.moved_at = monotonic()
        return bool(moved)

    def _look(self) -> dict[Path, _Stamp | None]:
        found = (path for pattern in self._reading.patterns for path in matches(*pattern))
        return {path: _stamp(path) for path in {*self._reading.files, *found}}

    def _changed(self) -> set[Path]:
        reading, again = self._reading, Reading()
        for path in reading.files:
            again.note(path)
        changed = {path for path, text in reading.files.items() if again.files[path] != text}
        return changed.union(*({*matches(*key)} ^ {*found} for key, found in reading.patterns.items()))


def is_open_for_writing(path: Path) -> bool:
    """By any process. Only Linux tells, and only a file's owner or root: it refuses them a lease."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError), path.open("rb", 0) as file:
            # A writer that comes during the lease is announced by a signal, and the usual one is fatal.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def stops_short(before: str, after: str) -> bool:
    """Whether more lines are gone from the end of a text than have taken their place."""
    old, new = _lines(before), _lines(after)
    missing, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
    gone = sum(1 for _ in takewhile(missing.__contains__, reversed(old)))
    fresh = sum(1 for _ in takewhile(added.__contains__, reversed(new)))
    half_a_line = bool(fresh) and any(line.startswith(new[-1]) for line in missing)
    return gone > fresh - half_a_line


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()[:1] not in ("", "#")]


def _stamp(path: Path) -> _Stamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return _Stamp((found.st_dev, found.st_ino), found.st_size, found.st_mtime_ns, found.st_ctime_ns)
