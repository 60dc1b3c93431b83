"""The columns of the system relations, and the two kinds of type that only they have.

A `reg` type is an identifier that is written as a name, and a vector is an array that counts from zero.
Both are told from their plain kin by `scale` alone, so the binder treats them as it does those.
"""

from functools import cache
from importlib.resources import files
from typing import Final, NamedTuple

from louver_connectors.types import INT2, OID, SqlType, array_of

REGCLASS: Final = SqlType("oid", scale=2205)
REGTYPE: Final = SqlType("oid", scale=2206)
REG_TYPES: Final = {
    "regproc": SqlType("oid", scale=24),
    "regprocedure": SqlType("oid", scale=2202),
    "regclass": REGCLASS,
    "regtype": REGTYPE,
    "regnamespace": SqlType("oid", scale=4089),
    "regrole": SqlType("oid", scale=4096),
}
VECTORS: Final = {
    "int2vector": SqlType("array", scale=22, element=INT2),
    "oidvector": SqlType("array", scale=30, element=OID),
}
OWN_TYPES: Final = REG_TYPES | VECTORS


class SystemRelation(NamedTuple):
    schema: str
    name: str
    oid: int
    kind: str
    columns: tuple[tuple[str, SqlType], ...]
    required: frozenset[str]

    @property
    def unlisted(self) -> tuple[tuple[str, SqlType], ...]:
        """The one system column of a table that clients use."""
        return (("tableoid", OID),) if self.kind == "r" else ()

    @property
    def local_name(self) -> str:
        """What its rows are called in the embedded engine."""
        return f"{self.schema}_{self.name}"


def type_written(name: str) -> SqlType:
    return array_of(type_written(name[:-2])) if name.endswith("[]") else OWN_TYPES.get(name) or SqlType(name)


def _entries(file: str) -> list[list[str]]:
    text = files(__package__).joinpath(file).read_text("ascii").replace("\n  ", " ")
    return [line.split() for line in text.splitlines() if line and not line.startswith("#")]


@cache
def relations() -> dict[tuple[str, str], SystemRelation]:
    found = {}
    for qualified, oid, kind, *written in _entries("relations.txt"):
        schema, name = qualified.split(".")
        pairs = [column.split(":") for column in written]
        columns = tuple((column, type_written(type.removesuffix("!"))) for column, type in pairs)
        required = frozenset(column for column, type in pairs if type.endswith("!"))
        found[schema, name] = SystemRelation(schema, name, int(oid), kind, columns, required)
    return found


@cache
def keywords() -> dict[str, tuple[str, bool]]:
    """Each key word's category, and whether it can be a column's label without AS."""
    found = {w.rstrip("*"): (code, w[-1] != "*") for code, *words in _entries("keywords.txt") for w in words}
    return dict(sorted(found.items()))
