"""The folder to which embedded engines spill. It may hold real values, so it must not outlive its gateway."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "louver-spill-"


class Spill:
    """Only this user can open it. It is locked while in use, so the next gateway can clear a killed one's."""

    def __init__(self) -> None:
        for left in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError):
                if left.lstat().st_uid == os.getuid():
                    _remove(left, _locked(left))
        # It gets the name that others look for only once it is locked.
        draft = Path(tempfile.mkdtemp(prefix="louver-"))
        self._lock = _locked(draft)
        self.path = draft.rename(draft.with_name(_PREFIX + draft.name.removeprefix("louver-")))

    def close(self) -> None:
        if self.path.exists():
            _remove(self.path, self._lock)


def _locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path, lock: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(lock)
