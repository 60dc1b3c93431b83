"""Reads a small text file whole. Every failure is a refusal that names the file."""

from pathlib import Path
from typing import Final

from louver.errors import BAD_VALUE, TOO_BIG, Refusal

_MOST_BYTES: Final = 64 * 2**20


def read_text(path: Path, kind: str) -> str:
    """`kind` says in errors what the file should be."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise Refusal(TOO_BIG, f"{path.name} is no {kind}: it is larger than {_MOST_BYTES // 2**20} MiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise Refusal(BAD_VALUE, f"{path.name} cannot be opened ({error.strerror})") from None
    except UnicodeError:
        raise Refusal(BAD_VALUE, f"{path.name} is no {kind}: it is not UTF-8 text") from None
