"""What the demos with several processes share. No process outlives its demo, or leaves a file behind."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from louver.errors import STORE_DOWN, Fault

Process = subprocess.Popen[str]


@contextmanager
def started(folder: Path, *arguments: str, **variables: str) -> Iterator[Process]:
    """Runs a `louver` command that serves HTTP on a free port, with all its files in `folder`."""
    command = [sys.executable, "-m", "louver", *arguments, "--http", "127.0.0.1:0"]
    environment = os.environ | variables | {"TMPDIR": str(folder)}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def listening(process: Process) -> str:
    """Waits until the process serves, and gives its URL."""
    said = ""
    for line in process.stderr or ():
        if found := re.match(r"Listening: .*(http://\S+)", line):
            return found[1]
        said += line
    raise Fault(STORE_DOWN, f"a process of the demo did not start: {said.strip()}")


def title(text: str, sql: str | None = None) -> None:
    click.secho(f"\n{text}", bold=True)
    if sql:
        click.secho(sql, fg="cyan")
