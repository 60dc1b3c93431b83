"""The only functions that the catalog lists: those of the types, by whose names drivers tell types apart."""

from functools import cache
from typing import Final

from louver.sql.system.objects import number_of
from louver.sql.system.relations import OWN_TYPES
from louver_connectors.types import BUILTINS

_JOINED: Final = frozenset(
    {"bool", "bytea", "char", "name", "int2", "int4", "int8", "text", "oid", "float4", "float8", "unknown"}
    | {"bpchar", "varchar", "tsvector", "tsquery", *OWN_TYPES}
)
ENDINGS: Final = {"typinput": "in", "typoutput": "out", "typreceive": "recv", "typsend": "send"}


def procedure_name(type: str, ending: str) -> str:
    """`type` is a type's name, or `array` or `enum`."""
    stem = "cash" if type == "money" else "range" if type.endswith("range") else type
    return stem + "_" * (type not in _JOINED) + ending


@cache
def procedures() -> dict[str, int]:
    types = (*BUILTINS, *OWN_TYPES, "array", "enum")
    names = (procedure_name(type, ending) for type in types for ending in ENDINGS.values())
    return {name: number_of("function", name) for name in names}
