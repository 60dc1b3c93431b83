"""Writes the audit log: one hash chain a process, and a new one each day or when its file is large.

A record is with the operating system when `write` returns, and on disk within a second. The state
learns a chain's head only after the sync, so a power cut never looks like a cut-off log.
"""

import os
import secrets
import tempfile
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from time import time_ns
from typing import Final

from msgspec import Struct, json, structs

from louver.errors import STATE_FAILED, Fault
from louver.files.saving import sync_folder
from louver.state.chain import SUFFIX, Head, Signer, record_form
from louver.state.database import Database, unusable
from louver.state.ledger import hold_budgets

_SYNC_SECONDS: Final = 0.5
_FILE_BYTES: Final = 256 << 20


class _Chain:
    """An open file, how far it is written, and the head that the state has for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self.file = os.open(path, flags, 0o600)
        self.day = datetime.now(UTC).date()
        self.records = 0
        self.size = 0
        self.mac = path.name.encode()
        self.head = Head(0, path.name, 0, path.name, closed=0)


class AuditLog:
    def __init__(self, folder: Path, database: Database, signer: Signer) -> None:
        self._folder = folder
        self._database = database
        self._signer = signer
        self._encode = json.Encoder().encode
        self._millisecond, self._form = 0, b""
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._chain: _Chain | None = None
        self._beginning = threading.Lock()
        # A server sets this and calls `begin` from a thread. `write` then refuses rather than start a chain.
        self.tended = False
        self._hindrance = "the audit log cannot be written: its file is being replaced"
        self._syncers: list[threading.Thread] = []

    def write(self, event: Struct | dict[str, object] | bytes) -> None:
        """Raises a `Fault` if the record cannot be written, and the request must then be refused.

        Bytes are an event that is JSON already. Such a record may bear a time up to a millisecond early.
        """
        if self._database.down:
            raise unusable(self._database.down)
        with self._lock:
            chain = self._chain or self._begin()
            now = time_ns() // 1_000_000
            if type(event) is not bytes:
                event, self._millisecond = self._encode(event), 0
            if now != self._millisecond:
                self._millisecond, self._form = now, record_form(datetime.now(UTC))
            record = self._form % (chain.records + 1, event)
            line, mac = self._signer.line(chain.mac, record)
            try:
                written = os.write(chain.file, line)
                while written < len(line):
                    written += os.write(chain.file, line[written:])
            except OSError as error:
                self._take_back(chain)
                raise _fault(error) from None
            chain.records += 1
            chain.size += written
            chain.mac = mac

    def begin(self) -> None:
        """Starts this process's chain if it has none. `write` is not held up while this waits."""
        with self._beginning:
            with self._lock:
                if self._chain:
                    return
            try:
                chain = self._new_chain()
            except Fault as fault:
                self._hindrance = fault.message
                raise
            with self._lock:
                self._switch_to(chain)

    def check(self) -> None:
        """Raises a `Fault` unless its disk has room."""
        try:
            with tempfile.TemporaryFile(buffering=0, dir=self._folder) as probe:
                probe.write(b"\n")
        except OSError as error:
            raise _fault(error) from None

    def close(self) -> None:
        self._closing.set()
        while running := [syncer for syncer in self._syncers if syncer.is_alive()]:
            running[0].join()

    def _begin(self) -> _Chain:
        if self.tended:
            raise Fault(STATE_FAILED, self._hindrance)
        return self._switch_to(self._new_chain())

    def _new_chain(self) -> _Chain:
        if self._closing.is_set():
            raise Fault(STATE_FAILED, "the audit log is closed")
        # Names sort as their chains began.
        now = datetime.now(UTC)
        name = f"{now:%Y%m%dT%H%M%SZ}-{now.microsecond:05x}{secrets.token_hex(3)}{SUFFIX}"
        try:
            chain = _Chain(self._folder / name)
        except OSError as error:
            raise _fault(error) from None
        try:
            sync_folder(self._folder)
            with self._database.writing():
                [(last,)] = self._database.run("SELECT coalesce(max(number), 0) FROM audit_chains")
                chain.head = structs.replace(chain.head, number=last + 1)
                self._database.run(
                    "INSERT INTO audit_chains VALUES (?, ?, ?, ?, ?, ?)",
                    (*structs.astuple(chain.head), self._signer.seal(chain.head)),
                )
        except (OSError, Fault) as error:
            os.close(chain.file)
            with suppress(OSError):
                chain.path.unlink()
            raise _fault(error) from None
        return chain

    def _switch_to(self, chain: _Chain) -> _Chain:
        syncer = threading.Thread(target=self._keep_synced, args=(chain,), name="audit sync", daemon=True)
        self._syncers = [*(other for other in self._syncers if other.is_alive()), syncer]
        self._chain = chain
        syncer.start()
        return chain

    def _take_back(self, chain: _Chain) -> None:
        """Removes a half-written line. If that fails too, nothing more may follow it."""
        try:
            os.ftruncate(chain.file, chain.size)
        except OSError:
            self._chain = None

    def _keep_synced(self, chain: _Chain) -> None:
        """A chain that cannot be synced is given up: the next record starts another, or is refused."""
        following = None
        with suppress(OSError, Fault):
            while not self._closing.wait(_SYNC_SECONDS) and self._chain is chain:
                self._sync(chain, closed=False)
                # Records must not go on into a file that was removed, replaced or emptied.
                written, found = chain.size, chain.path.stat()
                if not os.path.samestat(found, os.fstat(chain.file)) or found.st_size < written:
                    break
                if written >= _FILE_BYTES or (written and chain.day != datetime.now(UTC).date()):
                    following = self._new_chain()
                    break
        with self._lock:
            whole = self._chain is chain
            if whole:
                self._chain = None
            if following:
                self._switch_to(following)
        with suppress(OSError, Fault):
            self._sync(chain, closed=whole)
        os.close(chain.file)

    def _sync(self, chain: _Chain, closed: bool) -> None:
        with self._lock:
            head = structs.replace(
                chain.head, records=chain.records, mac=chain.mac.decode(), closed=int(closed)
            )
        if head != chain.head:
            os.fsync(chain.file)
            if not save_head(self._database, self._signer, head, chain.head.records):
                hold_budgets(self._database, 0)
                raise Fault(STATE_FAILED, "the state was put back to an earlier time")
            chain.head = head


def save_head(database: Database, signer: Signer, head: Head, known: int) -> bool:
    """Whether the state has this chain, with at least the records that it was `known` to have."""
    return bool(
        database.run(
            "UPDATE audit_chains SET records = ?, mac = ?, closed = ?, seal = ?"
            " WHERE number = ? AND name = ? AND records >= ? RETURNING number",
            (head.records, head.mac, head.closed, signer.seal(head), head.number, head.name, known),
        )
    )


def _fault(error: OSError | Fault) -> Fault:
    cause = error.message if isinstance(error, Fault) else error.strerror
    return Fault(STATE_FAILED, f"the audit log cannot be written: {cause}")
