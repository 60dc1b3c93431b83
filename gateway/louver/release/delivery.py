"""Puts a release's files in place, all of them or none, and never over anything unasked.

Until they are whole they are held in a file that has no name, so that even a process that is killed
leaves nothing behind. Encrypted files are in age's format (age-encryption.org/v1).
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Final

from louver.errors import BAD_VALUE, FORBIDDEN, Refusal
from louver.files.saving import require_replaceable, writing
from louver.reports.page import Page, is_page

EXISTS: Final = "42710"
OVERWRITE: Final = "Choose another place, or add --overwrite."

_AGE: Final = b"age-encryption.org/v1\n"
_REPORT: Final = "report.html"
_TABLES: Final = (".csv", ".parquet", ".csv.age", ".parquet.age")


@dataclass(frozen=True)
class Destination:
    """Where a release goes. `out` is a path or a URL."""

    out: str
    report: Path | None = None
    overwrite: bool = False
    encrypt_to: Sequence[str] = ()


class Delivery:
    """Claim each place before any row is read, so that a refusal costs nothing.

    Nothing at or under `protected`, such as a source, is ever replaced.
    """

    def __init__(self, destination: Destination, protected: Sequence[Path], cleanup: ExitStack) -> None:
        self.destination = destination
        self._protected = protected
        self.report = destination.report
        self._recipients = [_recipient(key) for given in destination.encrypt_to for key in _keys(given)]
        self.suffix = ".age" if self._recipients else ""
        self._cleanup = cleanup
        self._spool: BinaryIO | None = None
        self._held: dict[Path, tuple[int, int]] = {}
        self._made: dict[Path, Path] = {}
        self._replaced: set[Path] = set()

    def claim_file(self) -> Path:
        path = Path(self.destination.out).expanduser()
        if "://" in self.destination.out or path.is_dir() or self.destination.out.endswith(("/", os.sep)):
            raise Refusal(BAD_VALUE, "--out must name a file here, such as people.csv")
        self._claim(path, self.destination.overwrite)
        # a.csv and a.parquet must not share a report.
        self.claim_report(path.with_name(f"{path.name.removesuffix('.age').removesuffix('.csv')}.{_REPORT}"))
        if self.report and self.report.resolve() == path.resolve():
            raise Refusal(BAD_VALUE, "--report and --out name the same file")
        return path

    def claim_folder(self) -> Path:
        folder = Path(self.destination.out).expanduser()
        if folder.exists() and not folder.is_dir():
            raise Refusal(EXISTS, f"{folder} already exists, and is no folder")
        if found := sorted(folder.iterdir()) if folder.is_dir() else []:
            if not self.destination.overwrite:
                raise Refusal(EXISTS, f"the folder {folder} already exists, and is not empty", OVERWRITE)
            others = [path for path in found if not path.name.endswith(_TABLES)]
            if not (others and all(map(_is_report, others))):
                message = f"the folder {folder} already exists, and is no earlier copy with its report"
                raise Refusal(EXISTS, message, "Choose another --out, or empty it yourself.")
            for path in found:
                self._claim(path, True)
        self._hold_near(folder / _REPORT)
        self.claim_report(folder / _REPORT)
        return folder

    def claim_report(self, usual: Path) -> None:
        """Only a report is ever replaced by one. At the `usual` place that needs no --overwrite."""
        self.report = self.destination.report or usual.with_name(usual.name + self.suffix)
        stale = not self.destination.report and _is_report(self.report)
        if self.report.exists() and self.destination.overwrite:
            require_replaceable(self.report, "report", lambda path: is_page(path) or is_encrypted(path))
        self._claim(self.report, self.destination.overwrite or stale)

    def _claim(self, path: Path, replace: bool) -> None:
        if os.path.lexists(path):
            if any(path.resolve().is_relative_to(own.resolve()) for own in self._protected):
                if not (replace and _is_report(path)):
                    message = f"{path} already exists, and belongs to a source, the policy or the state"
                    raise Refusal(FORBIDDEN, message, "Choose another --out.")
            elif not (replace and path.is_file()):
                raise Refusal(EXISTS, f"{path} already exists", OVERWRITE if path.is_file() else None)
            self._replaced.add(path)
        self._hold_near(path)

    def _hold_near(self, path: Path) -> None:
        """Opens the nameless file on the target's disk, which shows early whether that can be written."""
        with writing(path):
            spool = tempfile.TemporaryFile(dir=_nearest(path))  # noqa: SIM115
        if self._spool:
            spool.close()
        else:
            self._spool = self._cleanup.enter_context(spool)

    @contextmanager
    def file(self, path: Path) -> Iterator[BinaryIO]:
        """Takes the content of `path`. All files share one spool, so only one may be open at a time."""
        assert self._spool
        with writing(path):
            start = self._spool.tell()
            yield self._spool
            self._held[path] = start, self._spool.tell()

    def named(self, path: Path) -> Path:
        """A hidden name at which to make `path`, for a library that must have one."""
        with writing(path):
            hidden = tempfile.TemporaryDirectory(".partial", ".louver-", _nearest(path))
        self._made[path] = Path(self._cleanup.enter_context(hidden), f"release{path.suffix}")
        return self._made[path]

    def seal(self, page: Page) -> None:
        """Writes the report and every file under a hidden name, so that `publish` only has to rename."""
        assert self.report
        with self.file(self.report) as spool:
            spool.write(page.html())
        for path, (start, stop) in self._held.items():
            with writing(path), self.named(path).open("wb") as file:
                spool.seek(start)
                if self._recipients:
                    import pyrage

                    pyrage.encrypt_io(_Part(spool, stop), file, self._recipients)
                else:
                    shutil.copyfileobj(_Part(spool, stop), file)
                file.flush()
                os.fsync(file.fileno())

    def publish(self) -> None:
        with ExitStack() as undo:
            for path in self._replaced - self._made.keys():
                self._put_aside(path, undo)
            for path, made in self._made.items():
                with writing(path):
                    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
                        folder.mkdir()
                        undo.callback(folder.rmdir)
                    if path in self._replaced:
                        self._put_aside(path, undo)
                    elif os.path.lexists(path):
                        raise Refusal(EXISTS, f"{path} has come to exist meanwhile", OVERWRITE)
                    made.chmod(0o600)
                    undo.callback(path.unlink, missing_ok=True)
                    made.rename(path)
            undo.pop_all()

    def _put_aside(self, path: Path, undo: ExitStack) -> None:
        aside = self._cleanup.enter_context(tempfile.TemporaryDirectory(".old", ".louver-", path.parent))
        with suppress(FileNotFoundError):
            undo.callback(path.rename(Path(aside, path.name)).rename, path)


@contextmanager
def delivering(destination: Destination, protected: Sequence[Path] = ()) -> Iterator[Delivery]:
    with ExitStack() as cleanup:
        yield Delivery(destination, protected, cleanup)


@dataclass
class _Part:
    """A file, from where it stands up to `stop`."""

    file: BinaryIO
    stop: int

    def read(self, size: int = -1, /) -> bytes:
        left = self.stop - self.file.tell()
        return self.file.read(left if size < 0 else min(size, left))


def _nearest(path: Path) -> Path:
    return next(parent for parent in path.absolute().parents if parent.exists())


def _is_report(path: Path) -> bool:
    with writing(path):
        return path.is_file() and (
            is_page(path) or (path.name.endswith(f"{_REPORT}.age") and is_encrypted(path))
        )


def is_encrypted(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_AGE)) == _AGE


def _keys(given: str) -> list[str]:
    """The keys in the file of that name, or else the text itself as one key."""
    with suppress(OSError, UnicodeError):
        lines = Path(given).expanduser().read_text(encoding="utf-8-sig").splitlines()
        return [key for line in lines if (key := line.strip()) and not key.startswith("#")] or [""]
    return [given.strip()]


def _recipient(key: str) -> Any:
    """Parses a public key. No error repeats it, as a secret key may have been given by mistake."""
    import pyrage

    for kind in (pyrage.x25519, pyrage.ssh):
        with suppress(pyrage.RecipientError):
            return kind.Recipient.from_str(key)
    cause = "a secret key" if "SECRET-KEY" in key.upper() or "PRIVATE KEY" in key else "no public key"
    hint = "Give the recipient's public key, which begins with age1 or ssh-, or a file of such keys."
    raise Refusal(BAD_VALUE, f"--encrypt-to was given {cause}", hint)
