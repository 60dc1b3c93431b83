"""Servers and data for tests and benchmarks. Everything here is thrown away afterwards."""

import os
from pathlib import Path
from typing import Final

PUBLIC_DATA: Final = Path(os.environ.get("LOUVER_DATA") or Path(__file__).parents[2] / "shared" / "data")


class Unavailable(Exception):
    """A program that is needed is not installed. The text says how to get it."""
