"""Where the state is: all in one folder, or in PostgreSQL with a folder on each gateway's machine.

State appears whole or not at all, and never over other state.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Final

from louver.errors import BAD_VALUE, STATE_FAILED, Fault, Refusal
from louver.files.saving import sync_folder
from louver.state.database import Database
from louver.state.sqlite import SqliteDatabase

if TYPE_CHECKING:
    from louver.state.postgres import PostgresDatabase

DATABASE: Final = "state.db"
AUDIT: Final = "audit"


@dataclass(frozen=True)
class Shared:
    """`folder` holds this machine's audit files, and the master key unless the environment does."""

    url: str = field(repr=False)
    folder: Path


Place = Path | Shared


def folder_of(place: Place) -> Path:
    return (place.folder if isinstance(place, Shared) else place).absolute()


def name_of(place: Place) -> str:
    return "the database at its URL" if isinstance(place, Shared) else str(folder_of(place))


def connect(place: Place) -> Database:
    folder = folder_of(place)
    if not isinstance(place, Shared):
        if not (folder / DATABASE).is_file():
            raise _missing(place)
        return SqliteDatabase(folder / DATABASE)
    with ExitStack() as on_failure:
        database = on_failure.enter_context(closing(_postgres(place)))
        if "state" not in database.tables():
            raise _missing(place)
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / AUDIT).mkdir(0o700, exist_ok=True)
        on_failure.pop_all()
        return database


@contextmanager
def drafting(place: Place) -> Iterator[tuple[Path, Database]]:
    """A folder and an empty database, which become the state if the body ends well."""
    folder = folder_of(place)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        if isinstance(place, Shared):
            shared = stack.enter_context(closing(_postgres(place)))
            stack.enter_context(shared.writing())
            if shared.tables():
                raise Refusal(BAD_VALUE, f"there is state in {name_of(place)} already")
            shared.prepare()
            yield stack.enter_context(_draft(folder)), shared
        else:
            draft = stack.enter_context(_draft(folder))
            with closing(SqliteDatabase.create(draft / DATABASE)) as database, database.writing():
                yield draft, database


@contextmanager
def reporting(path: os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Fault(
            STATE_FAILED, f"cannot use {error.filename or path} for state: {error.strerror}"
        ) from None


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    if (folder / DATABASE).exists():
        raise Refusal(BAD_VALUE, f"there is state in {folder} already")
    # A file system's own lost+found is no reason to refuse a fresh volume.
    if any(entry.name != "lost+found" for entry in folder.iterdir()):
        raise Refusal(
            BAD_VALUE,
            f"{folder} is not empty, and holds no {DATABASE}",
            "If state was lost, restore a backup into an empty folder. Otherwise choose an empty folder.",
        )
    # Of two that create at once, only one makes this folder.
    (folder / AUDIT).mkdir(0o700)
    draft = Path(tempfile.mkdtemp(dir=folder))
    try:
        yield draft
    except BaseException:
        (folder / AUDIT).rmdir()
        raise
    else:
        # The database goes last: once it is there, the state is whole.
        for file in sorted(draft.iterdir(), key=lambda file: file.name == DATABASE):
            file.rename(folder / file.name)
    finally:
        shutil.rmtree(draft)
    sync_folder(folder)


def _postgres(place: Shared) -> "PostgresDatabase":
    if not place.url.startswith(("postgresql://", "postgres://")):
        raise Refusal(BAD_VALUE, "the state is a folder, or a URL that starts with postgresql://")
    if (place.folder / DATABASE).exists():
        raise Refusal(
            BAD_VALUE,
            f"{place.folder} holds another state, whose audit log would mix with that of the one at the URL",
            "Give this machine's audit files a folder of their own with LOUVER_STATE_FOLDER.",
        )
    from louver.state.postgres import PostgresDatabase

    return PostgresDatabase(place.url)


def _missing(place: Place) -> Fault:
    return Fault(
        STATE_FAILED,
        f"there is no state in {name_of(place)}",
        "If this is a new gateway, run: louver state create. Otherwise point --state at "
        "its state: a new one would reset every budget and change every token.",
    )
