"""Finds audit records, newest first and unverified, reading no more of the log than it must."""

import heapq
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Final

import msgspec

from louver.errors import STATE_FAILED, Fault
from louver.state.chain import SUFFIX, record_of

# Every chain has one block in memory, and there is a chain for each command that was ever run.
_BLOCK: Final = 64 << 10


def search(folder: Path, words: Sequence[str], since: datetime) -> Iterator[tuple[datetime, dict[str, Any]]]:
    """The time and event of each record that holds all of `words`, in whichever case of ASCII's letters."""
    needles = [_as_logged(word) for word in words]
    try:
        paths = [path for path in folder.glob(f"*{SUFFIX}") if path.stat().st_mtime >= since.timestamp()]
        chains = (_found(path, needles, since) for path in paths)
        yield from heapq.merge(*chains, key=lambda found: found[0], reverse=True)
    except OSError as error:
        raise Fault(STATE_FAILED, f"cannot read {error.filename}: {error.strerror}") from None


def _found(path: Path, needles: list[bytes], since: datetime) -> Iterator[tuple[datetime, dict[str, Any]]]:
    for block in _blocks(path):
        for line in reversed(block.splitlines()) if _holds(block, needles) else ():
            # Words must not match in the line's number, time or hash.
            event = line.partition(b'"event":')[2].rpartition(b',"mac":')[0]
            if _holds(event, needles) and (record := record_of(line)) and isinstance(record.event, dict):
                if record.at < since:
                    return
                yield record.at, record.event


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines, from the file's end to its start. The file is not kept open in between."""
    end, rest = path.stat().st_size, b""
    while end:
        start = max(end - max(_BLOCK, len(rest)), 0)
        with path.open("rb") as file:
            file.seek(start)
            block = file.read(end - start) + rest
        end = start
        if start:
            rest, _, block = block.partition(b"\n")
        yield block


def _holds(text: bytes, needles: list[bytes]) -> bool:
    return all(map(text.lower().__contains__, needles))


def _as_logged(word: str) -> bytes:
    return msgspec.json.encode(word.encode(errors="replace").decode())[1:-1].lower()
