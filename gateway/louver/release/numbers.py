"""Numbers that were computed, as values of a column's own type.

A date is a number of days since 1970, and a timestamp one of microseconds.
"""

from typing import Final

import numpy as np
import pyarrow as pa

from louver.release import Floats
from louver_connectors.types import SqlType
from louver_connectors.values.arrow import arrow_type
from louver_connectors.values.columns import as_texts

_DAY: Final = 86_400e6
_YEAR_1, _YEAR_9999 = -719_162, 2_932_896
_LIMITS: Final = {
    "int2": (-(2**15), 2**15 - 1),
    "int4": (-(2**31), 2**31 - 1),
    "int8": (-(2**63), 2**63 - 1024),
    "float4": (-3.4e38, 3.4e38),
    "date": (_YEAR_1, _YEAR_9999),
    "timestamp": (_YEAR_1 * _DAY, _YEAR_9999 * _DAY),
    "timestamptz": (_YEAR_1 * _DAY, _YEAR_9999 * _DAY),
}


def step_of(type: SqlType) -> float:
    """How far apart the type's values are, or 0 if they are continuous. Times are to the second."""
    if type.name == "numeric":
        return 0 if type.scale is None else 10.0**-type.scale
    return {"timestamp": 1e6, "timestamptz": 1e6, "float4": 0, "float8": 0}.get(type.name, 1)


def units_of(type: SqlType) -> float:
    """How many of its numbers make a day, for a timestamp. For any other type it is 1."""
    return _DAY if type.name.startswith("timestamp") else 1


def texts_of(numbers: Floats, type: SqlType) -> pa.StringArray:
    """The nearest values that the type holds."""
    step = step_of(type)
    most = 10.0 ** (type.size - (type.scale or 0)) * (1 - 1e-15) - step if type.size else 1e308
    low, high = _LIMITS.get(type.name, (-most, most))
    numbers = numbers.clip(float(low), float(high))
    numbers = (np.rint(numbers / step) * step if step else numbers) + 0.0
    if type.name == "numeric":
        if type.scale is None:
            return pa.array([np.format_float_positional(n, trim="-") for n in numbers], pa.string())
        return pa.array([f"{number:.{max(type.scale, 0)}f}" for number in numbers.tolist()], pa.string())
    if type.category == "D":
        values = pa.array(numbers.astype(np.int32 if type.name == "date" else np.int64)).view(
            arrow_type(type)
        )
    else:
        values = pa.array(numbers).cast(arrow_type(type), safe=False)
    return as_texts(values, type, "UTC")
