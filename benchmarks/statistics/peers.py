"""Installs each peer in an environment of its own under .peers/, once, and hands it a job."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, Final

from testbed import Unavailable

_HOME: Final = Path(__file__).parents[2] / ".peers"
_PACKAGES: Final = {
    "SmartNoise": ["smartnoise-sql==1.0.10", "duckdb>=1.4,<1.5"],
    "Qrlew": ["pyqrlew==0.9.27", "duckdb>=2.0,<2.1"],
}


def outcomes(peer: str, job: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By question: whether it was taken `verbatim`, and its `error` and `seconds` if it was answered."""
    script = Path(__file__).with_name(f"peer_{peer.lower()}.py")
    return dict(json.loads(_output(peer, [_python(peer), script], json.dumps(job, default=str))))


def _python(peer: str) -> Path:
    folder = _HOME / peer.lower()
    python, done = folder / "bin" / "python", folder / "installed.json"
    if not done.exists() or json.loads(done.read_text()) != _PACKAGES[peer]:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        _output(peer, [sys.executable, "-m", "venv", "--clear", folder])
        _output(peer, [python, "-m", "pip", "install", "--quiet", "--no-compile", *_PACKAGES[peer]])
        done.write_text(json.dumps(_PACKAGES[peer]))
    return python


def _output(peer: str, command: list[str | Path], input: str = "") -> str:
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    done = subprocess.run(command, input=input, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Unavailable(f"{peer} failed:\n{done.stderr[-2000:]}")
    return done.stdout
