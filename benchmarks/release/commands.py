"""Runs and times Louver's command, and the peers' scripts."""

import io
import json
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.peers import output, python_of
from louver.cli import main
from testbed.gateway import environment

_PEERS = {"anjana": ["anjana==1.2.3"], "dpmm": ["dpmm==0.1.9"]}
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)])
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def in_process(*arguments: object) -> float:
    """CPU seconds of `louver release`, with Python and its libraries loaded, as the peers are timed."""
    start = time.process_time()
    with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
        if main(["release", *map(str, arguments)], standalone_mode=False):
            raise RuntimeError(errors.getvalue())
    return time.process_time() - start


def in_child(*command: object) -> Usage:
    """Of a whole process. It is started by a small one, as a child's peak memory starts from its parent's."""
    start = time.perf_counter()
    words = [sys.executable, "-c", _MEASURE, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, env=environment({}))
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Usage(time.perf_counter() - start, *json.loads(done.stdout))


def peer(name: str, jobs: list[dict[str, Any]]) -> list[Any]:
    script = Path(__file__).with_name(f"peer_{name}.py")
    printed = output(name, [python_of(name, _PEERS[name]), "-P", script], json.dumps(jobs, default=str))
    answers: list[Any] = json.loads(printed.splitlines()[-1])
    return answers
