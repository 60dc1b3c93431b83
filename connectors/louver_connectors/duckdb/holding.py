"""How DuckDB holds a value of each type: as its own type where that behaves like PostgreSQL's, and
otherwise as PostgreSQL's text form, which loses nothing."""

from typing import Final

from louver_connectors.types import SqlType

MAX_DIGITS: Final = 38
# Up to this many digits a DECIMAL has 64 bits, and is read from text twenty times as fast.
NARROW_DIGITS: Final = 18
# With more decimals than this, a DECIMAL would leave too few digits before the point.
MAX_SCALE: Final = 18

_NATIVE: Final = {
    "bool": "BOOLEAN",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "oid": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "date": "DATE",
    "time": "TIME",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "interval": "INTERVAL",
    "bytea": "BLOB",
}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def held_as(type: SqlType) -> str:
    if type.name == "numeric" and type.scale is not None:
        size = type.size or MAX_DIGITS
        if 0 <= type.scale <= min(MAX_SCALE, size) and size <= MAX_DIGITS:
            return f"DECIMAL({size}, {type.scale})"
    return _NATIVE.get(type.name, "VARCHAR")


def from_text(sql: str, type: SqlType) -> str:
    """The value whose text form, exactly as PostgreSQL prints it, `sql` gives."""
    held = held_as(type)
    if held == "BLOB":
        return f"unhex(substr({sql}, 3))"
    if held.startswith("DECIMAL") and (type.size or MAX_DIGITS) > NARROW_DIGITS:
        narrow = f"CAST(TRY_CAST(n AS DECIMAL({NARROW_DIGITS}, {type.scale})) AS {held})"
        return f"invoke(lambda n: coalesce({narrow}, CAST(n AS {held})), {sql})"
    if held == "INTERVAL":
        sql = f"replace({sql}, '+', '')"
    elif held in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        before_christ = r"regexp_replace(m, '^(\S+)(.*) BC', '\1 (BC)\2')"
        sql = f"invoke(lambda m: if(suffix(m, 'C'), {before_christ}, m), {sql})"
    return sql if held == "VARCHAR" else f"CAST({sql} AS {held})"
