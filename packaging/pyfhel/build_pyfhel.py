"""A build backend that gives Pyfhel's own release, unchanged, built so that it needs no GitHub.

Pyfhel has no Linux wheel, and pip has no way to set a variable for one dependency's build. So this asks
pip for the wheel with that variable set. pip keeps what it builds, so only the first time is slow.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASE = (HERE / "release.txt").read_text().strip()


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    settings = {"CMAKE_TOOLCHAIN_FILE": str(HERE / "seal.cmake")}
    command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", wheel_directory, RELEASE]
    if subprocess.run(command, env=settings | dict(os.environ)).returncode:
        sys.exit(
            "Pyfhel could not be built. It needs make and a C++17 compiler (Debian: g++ make python3-dev)."
        )
    return next(Path(wheel_directory).glob("*.whl")).name
