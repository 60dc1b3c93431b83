"""Data that leaves for good: masked copies, anonymised tables and synthetic rows.

A release is read through the pipeline and recorded, and it is either written whole or not at all. Each
is the only work of its process, so it computes on the event loop, where an interrupt ends it at once.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Called often with what is being done. It decides for itself when to show that.
Progress = Callable[[str], None]
