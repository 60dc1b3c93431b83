"""The spellings that all three engines share, and where PostgreSQL fails though they would not.

A form's key is a name and its arguments' families, as in `+(int,int)`; a cast is named after its target,
as in `text(int)`. In a form, `{0}` is the first argument. Text compares by bytes, a uuid or JSON value is
its text, and an instant is a timestamp in UTC.
"""

from typing import Final

from louver.sql.dialects.writer import Untranslatable
from louver_connectors.types import BUILTINS, SqlType

_FAMILIES: Final = {
    **{name: name for name in ("bool", "numeric", "float4", "text", "bytea", "uuid", "json", "date", "time")},
    "int2": "int",
    "int4": "int",
    "int8": "int",
    "float8": "float",
    "varchar": "text",
    "timestamp": "timestamp",
    "timestamptz": "instant",
}

_ZERO: Final = ("{1} = 0 AND {0} IS NOT NULL", "22012")
# NaN divided by zero is NaN.
_FLOAT_ZERO: Final = ("{1} = 0 AND abs({0}) >= 0", "22012")
_LOGARITHM: Final = ("{0} <= 0", "2201E")
# Where PostgreSQL fails, and these engines would give NULL, infinity or some other error.
FAILURES: Final = {
    **dict.fromkeys(["/(int,int)", "%(int,int)"], _ZERO),
    "/(float,float)": _FLOAT_ZERO,
    **dict.fromkeys(["/(numeric,numeric)", "%(numeric,numeric)", "unfinished /"], _ZERO),
    "sqrt(float)": ("{0} < 0", "2201F"),
    "ln(float)": _LOGARITHM,
    "log(float)": _LOGARITHM,
    "log10(float)": _LOGARITHM,
    "exp(float)": ("{0} < -745.1332191019411e0 AND {0} >= -1.7976931348623157e308", "22003"),
    "power(float,float)": ("{0} = 0 AND {1} < 0 OR {0} < 0 AND {1} - floor({1}) > 0", "2201F"),
}

FORMS: Final = {
    "same(timestamp)": "{0}",
    "same(instant)": "{0}",
    "text(text)": "{0}",
    "text(uuid)": "{0}",
    "text(json)": "{0}",
    "text(bool)": "(CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END)",
    "int(bool)": "(CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END)",
    "bool(int)": "({0} <> 0)",
    "replace(text,text,text)": "replace({0}, {1}, {2})",
    "substr(text,int)": "substr({0}, {1})",
    "substr(text,int,int)": "substr({0}, {1}, {2})",
    "left(text,int)": "substr({0}, 1, {1})",
    "starts_with(text,text)": "(substr({0}, 1, {length}({1})) = {1})",
    "length(text)": "{length}({0})",
    "count()": "count(*){over}",
    "sum(int)": "sum({distinct}{0}){over}",
    **{f"{name}()": f"{name}(){{over}}" for name in ("row_number", "rank", "dense_rank")},
}


def family(type: SqlType) -> str:
    if type.name not in _FAMILIES:
        raise Untranslatable(f"type {type.display}")
    return _FAMILIES[type.name]


def bits(type: SqlType) -> int:
    return 8 * BUILTINS[type.name].width
