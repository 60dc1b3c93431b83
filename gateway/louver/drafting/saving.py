"""Writes files whole or not at all, as a running gateway may read them at any moment."""

import os
import secrets
from pathlib import Path


def save(path: Path, text: str, mode: int = 0o666) -> None:
    """A file that is there keeps its mode, and a link stays a link."""
    path = path.resolve()
    draft = path.with_name(f".{secrets.token_hex(8)}")
    try:
        with open(
            draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if path.exists() else mode)
        ) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
