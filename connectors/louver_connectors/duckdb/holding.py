"""How DuckDB holds a value of each type: as its own type where that behaves like PostgreSQL's, and
otherwise as PostgreSQL's text form, which loses nothing."""

from typing import Final

from louver_connectors.types import SqlType

MAX_DIGITS: Final = 38
# Up to this many digits a DECIMAL has 64 bits, and is read from text twenty times as fast.
NARROW_DIGITS: Final = 18
# With more decimals than this, a DECIMAL would leave too few digits before the point.
MAX_SCALE: Final = 18

# The name of the function that answers one query's own questions; see `functions.asking`.
ASK: Final = "getvariable('ask')"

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


def held_as(type: SqlType) -> str:
    if type.name == "numeric" and type.scale is not None:
        size = type.size or MAX_DIGITS
        if 0 <= type.scale <= min(MAX_SCALE, size) and size <= MAX_DIGITS:
            return f"DECIMAL({size}, {type.scale})"
    return _NATIVE.get(type.name, "VARCHAR")


def _once(pattern: str, sql: str) -> str:
    """`pattern` over `sql`, which is computed only once. A lambda is slow to plan, and a name needs none."""
    return pattern.format(sql) if sql.isidentifier() else f"invoke(lambda m: {pattern.format('m')}, {sql})"


def from_text(sql: str, type: SqlType) -> str:
    """The value whose text form, exactly as PostgreSQL prints it, `sql` gives."""
    held = held_as(type)
    if held == "BLOB":
        return f"unhex(substr({sql}, 3))"
    if held.startswith("DECIMAL") and (type.size or MAX_DIGITS) > NARROW_DIGITS:
        narrow = f"CAST(TRY_CAST({{0}} AS DECIMAL({NARROW_DIGITS}, {type.scale})) AS {held})"
        return _once(f"coalesce({narrow}, CAST({{0}} AS {held}))", sql)
    if held == "INTERVAL":
        sql = f"replace({sql}, '+', '')"
    elif held in ("DATE", "TIMESTAMP", "TIMESTAMPTZ"):
        sql = _once(r"if(suffix({0}, 'C'), regexp_replace({0}, '^(\S+)(.*) BC', '\1 (BC)\2'), {0})", sql)
    return sql if held == "VARCHAR" else f"CAST({sql} AS {held})"
