"""Private training beside diffprivlib, through `louver train` and `louver predict`.

diffprivlib is given every bound and label for free, and its best settings by a validation split, which it
does not pay for either. Louver has one setting, and pays for whatever its policy does not declare.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.training import accuracy, assessing, data, scale


def run(quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        yield from accuracy.figures(data.adult(), Path(folder), quick)
        if not quick:
            yield from accuracy.figures(data.fair(), Path(folder), quick)
        yield from scale.figures(Path(folder), quick)
        yield from assessing.figures(data.adult(), Path(folder), quick)
