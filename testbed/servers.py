"""What starting any server takes: its program, a child process that is always ended, and patience."""

import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from testbed import Unavailable


@contextmanager
def child(command: Sequence[str | Path], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` beside its log. It is killed at the end, as its data is thrown away anyway."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(
    ready: Callable[[], bool], process: subprocess.Popen[bytes], log: Path, seconds: float
) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"the server did not start:\n{log.read_text(errors='replace')[-3000:]}")
        time.sleep(0.2)


def conda_package(name: str, version: str) -> Path:
    """The prefix of a conda-forge package, installed once into the user's cache for every clone."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / "louver" / f"{name}-{version}"
    command = ["micromamba", "create", "-y", "-p", str(prefix), "-c", "conda-forge", f"{name}={version}"]
    prefix.parent.mkdir(parents=True, exist_ok=True)
    # Several test processes may want it at once.
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not any(prefix.glob(f"conda-meta/{name}-{version}*.json")) and (
            not shutil.which("micromamba") or subprocess.run(command, capture_output=True).returncode
        ):
            raise Unavailable(f"{name} is not installed: get micromamba, then run `{' '.join(command)}`")
    return prefix
