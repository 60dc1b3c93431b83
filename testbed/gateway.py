"""Runs the `louver` command as its users do: in a child process.

with Served(write_policy(folder, text)) as gateway:
    psycopg.connect(gateway.dsn("ana", key, "shop"))
"""

import os
import re
import signal
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from testbed.servers import wait_until

LOUVER = (sys.executable, "-m", "louver")

_LISTENING = re.compile(r"^Listening: SQL on \S+:(\d+), HTTP on (\S+)\n", re.MULTILINE)


def write_policy(folder: Path, text: str) -> Path:
    path = folder / "louver.yaml"
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """The developer's own policy, state and master key must not reach a test."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LOUVER_")} | dict(extra)


def louver(
    *arguments: str | Path, cwd: Path | None = None, env: Mapping[str, str] = {}, input: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs one command to its end."""
    command = [*LOUVER, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment(env), input=input, capture_output=True, text=True, timeout=120
    )


def children_of(process: int) -> list[int]:
    """Where there is a /proc."""
    children = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{process}\n" in status.read_text():
                children.append(int(status.parent.name))
    return children


class Served:
    """`louver serve` on free ports, listening once made. It makes the state beside `policy` if there is none.

    `options` are more arguments, such as `--tls-cert`. `url` is the HTTP door, and `port` the SQL one.
    """

    def __init__(self, policy: Path, *options: str | Path, env: Mapping[str, str] = {}) -> None:
        self.policy, self.state = policy.absolute(), policy.absolute().with_name(".louver")
        self.port, self.url = 0, ""
        self._log = self.policy.with_name("serve.log")
        # A gateway that is killed leaves its temporary folder behind.
        self._options, self._env = options, {"TMPDIR": str(self.policy.parent), **env}
        if not Path(env.get("LOUVER_STATE_FOLDER", self.state)).exists():
            self.run("state", "create").check_returncode()
        self.start()

    def start(self) -> None:
        """Starts it again after `stop`, on new ports."""
        doors = ("--sql", "127.0.0.1:0", "--http", "127.0.0.1:0")
        command = [*LOUVER, "serve", "--policy", self.policy, *doors, *self._options]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=environment(self._env), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            wait_until(self._listening, self.process, self._log, 120)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise

    def stop(self, how: int = signal.SIGTERM) -> int:
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def workers(self) -> list[int]:
        """The ids of its child processes."""
        return children_of(self.process.pid)

    def dsn(self, user: str, key: str, source: str) -> str:
        return f"postgresql://{user}:{key}@127.0.0.1:{self.port}/{source}"

    def run(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Another command, on the same policy and state."""
        return louver(*arguments, "--policy", self.policy, env=self._env)

    def log(self) -> str:
        """All that it has printed since it last started."""
        return self._log.read_text()

    def _listening(self) -> bool:
        if found := _LISTENING.search(self.log()):
            self.port, self.url = int(found[1]), found[2]
        return bool(found)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
