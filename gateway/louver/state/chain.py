"""The format of the audit log, shared by its writer and its checker.

A chain is a file of JSON lines. Each line ends in a keyed hash of the rest of it and of the hash
before; the first line's predecessor is the file's name. The state holds each chain's sealed head.
"""

import hashlib
from datetime import datetime
from typing import Any, Final

from msgspec import DecodeError, Struct, json

RECORD_FORMAT: Final = 1
SUFFIX: Final = ".jsonl"
PRUNED: Final = 2
_MAC_BYTES: Final = 16
_ENDING: Final = b',"mac":"%b"}\n'
_ENDING_SIZE: Final = len(_ENDING % bytes(2 * _MAC_BYTES))


class Record(Struct, frozen=True, gc=False):
    """Line `n` of its chain, counted from 1, in format `v`."""

    v: int
    n: int
    at: datetime
    event: Any


_decode: Final = json.Decoder(Record).decode


class Head(Struct, frozen=True):
    """How much of a chain is known to be on disk. Chains are numbered from 1, with no gaps.

    `closed` is 1 once nothing can follow, and `PRUNED` once the file has been removed on purpose.
    """

    number: int
    name: str
    records: int
    mac: str
    closed: int


class Signer:
    def __init__(self, key: bytes) -> None:
        self._lines = hashlib.blake2b(key=key, digest_size=_MAC_BYTES, person=b"audit line")
        self._heads = hashlib.blake2b(key=key, digest_size=_MAC_BYTES, person=b"audit head")

    def line(self, previous: bytes, record: bytes) -> tuple[bytes, bytes]:
        """The line for a record's JSON, and its hash."""
        hashed = self._lines.copy()
        hashed.update(previous + record)
        mac = hashed.hexdigest().encode()
        return record[:-1] + _ENDING % mac, mac

    def follows(self, previous: bytes, line: bytes) -> bool:
        return self.line(previous, line[:-_ENDING_SIZE] + b"}")[0] == line

    def seal(self, head: Head) -> str:
        hashed = self._heads.copy()
        hashed.update(f"{head.number} {head.name} {head.records} {head.mac} {head.closed}".encode())
        return hashed.hexdigest()


def record_form(at: datetime) -> bytes:
    """A `Record` as JSON, with places for its number and its event."""
    return b'{"v":%d,"n":%%d,"at":%b,"event":%%b}' % (RECORD_FORMAT, json.encode(at))


def mac_of(line: bytes) -> bytes:
    return line[-2 * _MAC_BYTES - 3 : -3]


def record_of(line: bytes) -> Record | None:
    """None if the line is damaged so that it is no record. Its hash is not checked."""
    try:
        record = _decode(line)
    except (ValueError, RecursionError, DecodeError):
        return None
    return record if record.at.tzinfo else None
