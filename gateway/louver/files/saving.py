"""Writes files whole or not at all: neither a reader nor a power cut ever meets half of one."""

import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from louver.errors import BAD_VALUE, STATE_FAILED, Fault, Refusal


def create(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Raises `FileExistsError` if the file is there, so of two programs that race the first wins."""
    with _draft(path, content, mode) as draft:
        os.link(draft, path)


def replace(path: Path, content: bytes, mode: int = 0o666) -> None:
    """A file that is already there keeps its mode, and a symbolic link stays a link."""
    path = path.resolve()
    with _draft(path, content, 0o600 if path.exists() else mode) as draft:
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def require_replaceable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuses a place that cannot be written, or that holds anything but an older file of this `kind`."""
    with writing(path):
        if path.exists() and not (path.is_file() and (not path.stat().st_size or is_kind(path))):
            message = f"{path} already exists and is no {kind}, so it is not replaced"
            raise Refusal(BAD_VALUE, message, "Choose another place.")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the operating system's errors into one that names the file."""
    try:
        yield
    except OSError as error:
        raise Fault(STATE_FAILED, f"cannot write {path}: {error.strerror or 'the write failed'}") from None


def sync_folder(folder: Path) -> None:
    """Makes the names in `folder` outlast a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _draft(path: Path, content: bytes, mode: int) -> Iterator[Path]:
    """A hidden file beside `path`, with `content` on disk."""
    draft = path.with_name(f".louver-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
