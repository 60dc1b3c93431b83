"""Replaces the master key, or hands it to custodians. No data key changes, and so no token does.

Wherever one of these is stopped, the state still opens: a new key is on disk or with its holders before
anything is wrapped under it, and a file is removed only once it no longer opens the keys.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Final

from louver.errors import BAD_VALUE, Refusal
from louver.files.saving import sync_folder
from louver.state import State
from louver.state.keys import WrongMaster, new_master
from louver.state.master import (
    CUSTODY_FILE,
    MASTER_FILE,
    MASTER_VARIABLE,
    NEXT_FILE,
    SHARES_VARIABLE,
    master_place,
    masters,
    strong,
    write_secret,
)
from louver.state.places import reporting
from louver.state.shares import split

NEW_VARIABLE: Final = "LOUVER_NEW_MASTER_KEY"


def rotate(state: State, leaked: bool = False) -> str:
    """Returns where the new master key is."""
    given = os.environ.get(NEW_VARIABLE)
    master = new_master() if given is None else strong(os.fsencode(given), NEW_VARIABLE)
    with reporting(state.path):
        with state.database.writing():
            _settle(state)
            place = master_place(state.path)
            if place == SHARES_VARIABLE:
                hint = "Run `louver keys split` again: that makes a new master key, and new shares of it."
                raise Refusal(BAD_VALUE, "the master key is held by custodians", hint)
            if place == MASTER_VARIABLE and given is None:
                message = f"the master key is in {MASTER_VARIABLE}, so the new one must be in {NEW_VARIABLE}"
                raise Refusal(
                    BAD_VALUE, message, "Make it with `openssl rand -base64 32`, and store it first."
                )
            if given is not None and state.keys.opens(master):
                raise Refusal(BAD_VALUE, f"{NEW_VARIABLE} is the master key already")
            if place == MASTER_FILE:
                write_secret(state.path / NEXT_FILE, master)
            state.keys.rewrap(master, leaked)
        _finish(state, {"kind": "master key rotated", "leaked": leaked})
    return place


def hand_to_custodians(
    state: State,
    threshold: int,
    count: int,
    deliver: Callable[[list[str]], None],
    new: bool,
    leaked: bool = False,
) -> bool:
    """Returns whether the key was replaced. It always is if custodians held it, to void their shares."""
    note = state.path / CUSTODY_FILE
    with reporting(state.path):
        with state.database.writing():
            _settle(state)
            new = new or leaked or master_place(state.path) == SHARES_VARIABLE
            master = new_master() if new else next(filter(state.keys.opens, masters(state.path)), None)
            if master is None:
                raise WrongMaster
            deliver(split(master, threshold, count))
            write_secret(
                draft := _vacated(note.with_suffix(".draft")), f"{threshold} of {count} custodians".encode()
            )
            draft.replace(note)
            sync_folder(state.path)
            if new:
                state.keys.rewrap(master, leaked)
            else:
                _vacated(state.path / MASTER_FILE)
        _finish(state, {"kind": "master key split", "threshold": threshold, "shares": count, "new": new})
    return new


def end_custody(state: State, master: bytes) -> None:
    """Puts the present master key back into its file."""
    with reporting(state.path), state.database.writing():
        _settle(state)
        if not state.keys.opens(master):
            raise WrongMaster("the key that these shares give")
        state.audit.write({"kind": "master key combined"})
        write_secret(state.path / NEXT_FILE, master)
        _settle(state)
        _vacated(state.path / CUSTODY_FILE)


def _finish(state: State, record: dict[str, object]) -> None:
    with state.database.writing():
        _settle(state)
    state.audit.write(record)
    # The old wrappings would still open under the old key.
    state.database.scrub()


def _settle(state: State) -> None:
    """Clears up after a rotation: no file keeps a key that is out of date. Call it under the write lock."""
    file, following = state.path / MASTER_FILE, state.path / NEXT_FILE
    if following.exists() and state.keys.opens(following.read_bytes().strip()):
        following.replace(file)
    elif (
        file.exists()
        and (state.path / CUSTODY_FILE).exists()
        and not state.keys.opens(file.read_bytes().strip())
    ):
        file.unlink()
    _vacated(following)


def _vacated(file: Path) -> Path:
    file.unlink(missing_ok=True)
    sync_folder(file.parent)
    return file
