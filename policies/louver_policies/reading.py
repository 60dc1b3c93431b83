"""Reads the text of a policy's files, and remembers what was read, so that a change to any can be seen."""

import glob
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

MOST_BYTES = 16_000_000
MOST_FILES = 20_000


class Unreadable(Exception):
    """A file cannot be read. The text says why, and follows the file's name."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise Unreadable(f"is larger than the limit of {MOST_BYTES:,} bytes")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"is not UTF-8 text (line {line}); save it as UTF-8") from None


def matches(folder: Path, pattern: str) -> tuple[Path, ...]:
    """The files that an `include` pattern names now; as in a shell, not those that start with a dot."""
    found = islice(glob.iglob(pattern, root_dir=folder, recursive=True), 2 * MOST_FILES)  # noqa: PTH207
    return tuple(sorted(folder / name for name in found if not (folder / name).is_dir()))


@dataclass
class Reading:
    """What one load has read, whether or not it succeeded.

    `files` has the text of each, or None where it could not be read, under its path as the policy spells it.
    `patterns` has what `matches` gave for each folder and pattern.
    """

    files: dict[Path, str | None] = field(default_factory=dict)
    patterns: dict[tuple[Path, str], tuple[Path, ...]] = field(default_factory=dict)

    def text(self, path: Path) -> str:
        """Raises `Unreadable`."""
        if (text := self.files.setdefault(path, None)) is None:
            text = self.files[path] = read_text(path)
        return text

    def note(self, path: Path) -> None:
        """For a file that has a reader of its own."""
        with suppress(Unreadable):
            self.text(path)
