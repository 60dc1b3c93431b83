"""Installs each peer in an environment of its own under .peers/, once."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Final

from testbed import Unavailable

HOME: Final = Path(__file__).parents[1] / ".peers"


def python_of(peer: str, packages: list[str]) -> Path:
    folder = HOME / peer.lower()
    python, done = folder / "bin" / "python", folder / "installed.json"
    if not done.exists() or json.loads(done.read_text()) != packages:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        output(peer, [sys.executable, "-m", "venv", "--clear", folder])
        output(peer, [python, "-m", "pip", "install", "--quiet", "--no-compile", *packages])
        done.write_text(json.dumps(packages))
    return python


def output(peer: str, command: list[str | Path], input: str = "") -> str:
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    done = subprocess.run(command, input=input, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Unavailable(f"{peer} failed:\n{done.stderr[-2000:]}")
    return done.stdout
