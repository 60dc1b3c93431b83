"""Where the master key comes from: `LOUVER_MASTER_KEY`, a file only its owner can read, or custodians.

The file's new key is on disk, as `master.next`, before anything is wrapped under it, and the old one stays
until then. So wherever a rotation stops, one of the two files opens the state.
"""

import getpass
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Final

from louver.errors import BAD_VALUE, STATE_FAILED, Fault, Refusal
from louver.files.saving import sync_folder
from louver.state.database import Database
from louver.state.keys import Keys, WrongMaster, new_master
from louver.state.shares import PREFIX, combine, lacking, shares_in
from louver_policies.reading import Unreadable, read_text

MASTER_VARIABLE: Final = "LOUVER_MASTER_KEY"
SHARES_VARIABLE: Final = "LOUVER_KEY_SHARES"
MASTER_FILE: Final = "master.key"
NEXT_FILE: Final = "master.next"
# It says how the key is shared, and holds no secret.
CUSTODY_FILE: Final = "master.shared"
_SHORTEST: Final = 16


def make_master(folder: Path) -> None:
    """Writes a master key into `folder`, unless the environment has one."""
    if MASTER_VARIABLE not in os.environ:
        write_secret(folder / MASTER_FILE, new_master())


def write_secret(file: Path, line: bytes) -> None:
    """Writes a new file that only its owner can read. It is on disk when this returns."""
    file.touch(0o600, exist_ok=False)
    with file.open("wb") as out:
        out.write(line + b"\n")
        out.flush()
        os.fsync(out.fileno())
    sync_folder(file.parent)


def open_keys(database: Database, folder: Path, salt: bytes) -> Keys:
    # Twice, as a rotation may come between reading a file and reading the keys.
    for lock in nullcontext, database.writing:
        with lock():
            for master in masters(folder):
                with suppress(WrongMaster):
                    return Keys(database, master, salt)
    raise WrongMaster(f"the master key in {master_place(folder)}")


def read_master(folder: Path) -> bytes:
    return next(masters(folder))


def masters(folder: Path) -> Iterator[bytes]:
    """The candidates for the master key: one, or more if a rotation was interrupted."""
    if (place := master_place(folder)) == MASTER_VARIABLE:
        yield strong(os.fsencode(os.environ[MASTER_VARIABLE]), place)
    elif place == MASTER_FILE:
        yield strong(_read(folder / MASTER_FILE), place)
        with suppress(FileNotFoundError):
            yield (folder / NEXT_FILE).read_bytes().strip()
        if (folder / CUSTODY_FILE).exists():
            yield _from_custodians(folder)
    else:
        yield _from_custodians(folder)


def master_place(folder: Path) -> str:
    if MASTER_VARIABLE in os.environ:
        return MASTER_VARIABLE
    shared = SHARES_VARIABLE in os.environ or (folder / CUSTODY_FILE).exists()
    return SHARES_VARIABLE if shared and not (folder / MASTER_FILE).exists() else MASTER_FILE


def strong(master: bytes, place: str) -> bytes:
    if len(master := master.strip()) < _SHORTEST:
        raise Fault(
            STATE_FAILED,
            f"the master key in {place} is shorter than {_SHORTEST} characters",
            "Make a new one with: openssl rand -base64 32",
        )
    return master


def read_shares(entries: Sequence[str]) -> list[str]:
    """Each entry is shares or the path of a file of them. No error repeats one, as it may be secret."""
    shares = []
    for position, entry in enumerate(entries, 1):
        try:
            found = shares_in(
                entry
                if entry.startswith(PREFIX) and not Path(entry[:200]).exists()
                else read_text(Path(entry))
            )
        except Unreadable as error:
            raise Refusal(BAD_VALUE, f"entry {position} is no share, and as a file it {error}") from None
        if not found:
            raise Refusal(BAD_VALUE, f"the file of entry {position} holds no share")
        shares += found
    return shares


def ask_for_shares(shares: Sequence[str] = ()) -> list[str]:
    """At a terminal, the custodians type as many as are lacking."""
    typed = list(shares)
    while lacking(typed) and sys.stdin and sys.stdin.isatty():
        try:
            line = getpass.getpass(f"Share {len(set(typed)) + 1} of the master key: ")
            lacking(more := [*typed, *(shares_in(line) or [line])])
        except EOFError:
            break
        except Refusal as refusal:
            print(refusal.message, file=sys.stderr)
        else:
            typed = more
    return typed


def _from_custodians(folder: Path) -> bytes:
    entries = [entry.strip() for entry in re.split("[,\n]", os.environ.get(SHARES_VARIABLE, ""))]
    try:
        shares = ask_for_shares(read_shares([entry for entry in entries if entry]))
        master = combine(shares)
    except Refusal as refusal:
        note = folder / CUSTODY_FILE
        held = note.read_text().strip() if note.exists() else "custodians"
        raise Fault(
            STATE_FAILED,
            f"the master key is held by {held}: {refusal.message}",
            f"Set {SHARES_VARIABLE} to the shares or their files, with commas between, or use a terminal.",
        ) from None
    if set(shares) != set(entries):
        # A gateway's other processes open the state too, and custodians are asked once.
        os.environ[SHARES_VARIABLE] = ",".join(shares)
    return master


def _read(file: Path) -> bytes:
    try:
        if os.name == "posix" and file.stat().st_mode & 0o077:
            raise Fault(
                STATE_FAILED, f"other accounts can open the master key {file}", f"Run: chmod 600 {file}"
            )
        return file.read_bytes().strip()
    except FileNotFoundError:
        raise Fault(
            STATE_FAILED,
            f"the master key is missing: {MASTER_VARIABLE} is not set, and there is no {file}",
            f"Set {MASTER_VARIABLE} to this state's key.",
        ) from None
