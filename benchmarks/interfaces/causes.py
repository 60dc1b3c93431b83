"""Why a cell may take more than twice its baseline, and how much more. Each was seen in a profile."""

from typing import Final

from benchmarks.interfaces.cells import Cause

CAUSES: Final[list[Cause]] = []
