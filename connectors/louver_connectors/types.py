"""The types that every store's columns are described in. They are PostgreSQL's, as clients see those."""

from __future__ import annotations

from typing import Final, NamedTuple

from msgspec import Struct


class Builtin(NamedTuple):
    oid: int
    array_oid: int
    width: int
    category: str
    display: str


# Keyed by `pg_type.typname`. A width of -1 means variable; the category is `pg_type.typcategory`.
BUILTINS: Final = {
    "bool": Builtin(16, 1000, 1, "B", "boolean"),
    "bytea": Builtin(17, 1001, -1, "U", "bytea"),
    "char": Builtin(18, 1002, 1, "Z", '"char"'),
    "name": Builtin(19, 1003, 64, "S", "name"),
    "int8": Builtin(20, 1016, 8, "N", "bigint"),
    "int2": Builtin(21, 1005, 2, "N", "smallint"),
    "int4": Builtin(23, 1007, 4, "N", "integer"),
    "text": Builtin(25, 1009, -1, "S", "text"),
    "oid": Builtin(26, 1028, 4, "N", "oid"),
    "json": Builtin(114, 199, -1, "U", "json"),
    "xml": Builtin(142, 143, -1, "U", "xml"),
    "cidr": Builtin(650, 651, -1, "I", "cidr"),
    "float4": Builtin(700, 1021, 4, "N", "real"),
    "float8": Builtin(701, 1022, 8, "N", "double precision"),
    "unknown": Builtin(705, 0, -2, "X", "unknown"),
    "money": Builtin(790, 791, 8, "N", "money"),
    "macaddr": Builtin(829, 1040, 6, "U", "macaddr"),
    "inet": Builtin(869, 1041, -1, "I", "inet"),
    "bpchar": Builtin(1042, 1014, -1, "S", "character"),
    "varchar": Builtin(1043, 1015, -1, "S", "character varying"),
    "date": Builtin(1082, 1182, 4, "D", "date"),
    "time": Builtin(1083, 1183, 8, "D", "time without time zone"),
    "timestamp": Builtin(1114, 1115, 8, "D", "timestamp without time zone"),
    "timestamptz": Builtin(1184, 1185, 8, "D", "timestamp with time zone"),
    "interval": Builtin(1186, 1187, 16, "T", "interval"),
    "timetz": Builtin(1266, 1270, 12, "D", "time with time zone"),
    "bit": Builtin(1560, 1561, -1, "V", "bit"),
    "varbit": Builtin(1562, 1563, -1, "V", "bit varying"),
    "numeric": Builtin(1700, 1231, -1, "N", "numeric"),
    "record": Builtin(2249, 2287, -1, "P", "record"),
    "uuid": Builtin(2950, 2951, 16, "U", "uuid"),
    "tsvector": Builtin(3614, 3643, -1, "U", "tsvector"),
    "tsquery": Builtin(3615, 3645, -1, "U", "tsquery"),
    "jsonb": Builtin(3802, 3807, -1, "U", "jsonb"),
    "int4range": Builtin(3904, 3905, -1, "R", "int4range"),
    "numrange": Builtin(3906, 3907, -1, "R", "numrange"),
    "tsrange": Builtin(3908, 3909, -1, "R", "tsrange"),
    "tstzrange": Builtin(3910, 3911, -1, "R", "tstzrange"),
    "daterange": Builtin(3912, 3913, -1, "R", "daterange"),
    "int8range": Builtin(3926, 3927, -1, "R", "int8range"),
    "jsonpath": Builtin(4072, 4073, -1, "U", "jsonpath"),
}


class Enumeration(Struct, frozen=True):
    """An enum type of a PostgreSQL store. Clients see it under the store's own identifiers."""

    schema: str
    name: str
    oid: int
    array_oid: int
    labels: tuple[str, ...]


class SqlType(Struct, frozen=True):
    """`name` is a key of `BUILTINS`, or `array` or `enum`. A domain is described by its base type.

    `size` is the declared length of a string or the precision of a number or time. `scale` is set on
    a `numeric` whose values all have that many decimals, even where its precision is not known.
    """

    name: str
    size: int | None = None
    scale: int | None = None
    element: SqlType | None = None
    enum: Enumeration | None = None
    fields: tuple[tuple[str, SqlType], ...] = ()

    @property
    def oid(self) -> int:
        if self.element:
            return (self.element.enum or BUILTINS[self.element.name]).array_oid
        return (self.enum or BUILTINS[self.name]).oid

    @property
    def category(self) -> str:
        return "A" if self.element else "E" if self.enum else BUILTINS[self.name].category

    @property
    def display(self) -> str:
        """The name that PostgreSQL uses in messages, without length or precision."""
        if self.element:
            return f"{self.element.display}[]"
        return self.enum.name if self.enum else BUILTINS[self.name].display

    @property
    def bare(self) -> SqlType:
        """This type without its length, precision and scale."""
        if self.element:
            return array_of(self.element.bare)
        return self if self.size is None and self.scale is None else SqlType(self.name)


def array_of(element: SqlType) -> SqlType:
    """As in PostgreSQL, the number of dimensions is no part of an array's type."""
    return element if element.element else SqlType("array", element=element)


BY_OID: Final = {builtin.oid: SqlType(name) for name, builtin in BUILTINS.items()} | {
    builtin.array_oid: array_of(SqlType(name)) for name, builtin in BUILTINS.items() if builtin.array_oid
}

BOOL: Final = SqlType("bool")
BYTEA: Final = SqlType("bytea")
DATE: Final = SqlType("date")
FLOAT4: Final = SqlType("float4")
FLOAT8: Final = SqlType("float8")
INT2: Final = SqlType("int2")
INT4: Final = SqlType("int4")
INT8: Final = SqlType("int8")
INTERVAL: Final = SqlType("interval")
JSON: Final = SqlType("json")
JSONB: Final = SqlType("jsonb")
NAME: Final = SqlType("name")
NUMERIC: Final = SqlType("numeric")
OID: Final = SqlType("oid")
TEXT: Final = SqlType("text")
TIME: Final = SqlType("time")
TIMESTAMP: Final = SqlType("timestamp")
TIMESTAMPTZ: Final = SqlType("timestamptz")
UNKNOWN: Final = SqlType("unknown")
UUID: Final = SqlType("uuid")

INTEGERS: Final = frozenset({"int2", "int4", "int8"})
INTEGER_BITS: Final = {name: 8 * BUILTINS[name].width for name in INTEGERS}
FLOATS: Final = frozenset({"float4", "float8"})
NUMBERS: Final = INTEGERS | FLOATS | {"numeric"}
STRINGS: Final = frozenset({"text", "varchar", "bpchar", "name"})
