"""The messages that a server sends: `read_*` takes a body apart, the others make whole messages."""

from collections.abc import Iterable, Mapping, Sequence
from struct import Struct
from typing import Final

from louver_connectors.types import BUILTINS, SqlType
from louver_connectors.wire.frames import INT16, INT32, NULL, UINT16, UINT32, Reader, frame, string

# The kinds of authentication request.
AUTHENTICATED: Final = 0
PASSWORD: Final = 3
MD5: Final = 5
SASL: Final = 10
SASL_CONTINUE: Final = 11
SASL_FINAL: Final = 12

PARSE_COMPLETE: Final = frame(b"1")
BIND_COMPLETE: Final = frame(b"2")
CLOSE_COMPLETE: Final = frame(b"3")
NO_DATA: Final = frame(b"n")
EMPTY_QUERY: Final = frame(b"I")
PORTAL_SUSPENDED: Final = frame(b"s")
COPY_DONE: Final = frame(b"c")
READY_IDLE: Final = frame(b"Z", b"I")
READY_IN_TRANSACTION: Final = frame(b"Z", b"T")
READY_FAILED: Final = frame(b"Z", b"E")

# After a column's name: its table, its number there, its type, that type's width and modifier, its format.
_COLUMN: Final = Struct("!IhIhih")


def authentication(kind: int, data: bytes = b"") -> bytes:
    return frame(b"R", INT32.pack(kind) + data)


def sasl_offer(mechanisms: Iterable[str]) -> bytes:
    return authentication(SASL, b"".join(map(string, mechanisms)) + b"\0")


def negotiate_version(minor: int, unknown_options: Sequence[str]) -> bytes:
    options = b"".join(map(string, unknown_options))
    return frame(b"v", INT32.pack(3 << 16 | minor) + INT32.pack(len(unknown_options)) + options)


def backend_key(key: bytes) -> bytes:
    """`key` is eight bytes: what clients take for a process number, and a secret."""
    return frame(b"K", key)


def parameter_status(name: str, value: str) -> bytes:
    return frame(b"S", string(name) + string(value))


def parameter_description(types: Sequence[SqlType]) -> bytes:
    return frame(b"t", UINT16.pack(len(types)) + b"".join(UINT32.pack(type.oid) for type in types))


def type_modifier(type: SqlType) -> int:
    """The declared length or precision, packed as in `pg_attribute.atttypmod`."""
    type = type.element or type
    if type.size is None:
        return -1
    if type.name == "numeric":
        return (type.size << 16 | (type.scale or 0) & 0x7FF) + 4
    if type.name == "interval":
        return 0x7FFF << 16 | type.size
    return type.size + 4 if type.name in ("varchar", "bpchar") else type.size


def row_description(columns: Sequence[tuple[str, SqlType]], binary: Sequence[bool] = ()) -> bytes:
    parts = [UINT16.pack(len(columns))]
    for (name, type), is_binary in zip(columns, binary or [False] * len(columns), strict=True):
        width = -1 if type.element else 4 if type.enum else BUILTINS[type.name].width
        parts += string(name), _COLUMN.pack(0, 0, type.oid, width, type_modifier(type), is_binary)
    return frame(b"T", b"".join(parts))


def data_row(values: Sequence[bytes | None]) -> bytes:
    cells = [NULL if value is None else INT32.pack(len(value)) + value for value in values]
    return frame(b"D", UINT16.pack(len(cells)) + b"".join(cells))


def command_complete(tag: str) -> bytes:
    return frame(b"C", string(tag))


def copy_out(columns: int, binary: bool = False) -> bytes:
    return frame(b"H", bytes([binary]) + UINT16.pack(columns) + INT16.pack(binary) * columns)


def error(sqlstate: str, message: str, hint: str | None = None, severity: str = "ERROR") -> bytes:
    return _report(b"E", {"S": severity, "V": severity, "C": sqlstate, "M": message, "H": hint})


def notice(message: str, sqlstate: str = "00000", severity: str = "NOTICE") -> bytes:
    return _report(b"N", {"S": severity, "V": severity, "C": sqlstate, "M": message})


def _report(kind: bytes, fields: Mapping[str, str | None]) -> bytes:
    return frame(kind, b"".join(string(code + text) for code, text in fields.items() if text) + b"\0")


def read_report(body: bytes) -> dict[str, str]:
    """An error's or notice's fields by their letters: C is the SQLSTATE, M the message, V the severity."""
    fields = iter(Reader(body).string, b"")
    return {chr(field[0]): field[1:].decode(errors="replace") for field in fields}


def read_row_description(body: bytes) -> list[tuple[bytes, int]]:
    """Each column's name and the identifier of its type."""
    reader = Reader(body)
    count = reader.number(UINT16)
    return [(reader.string(), _COLUMN.unpack(reader.take(_COLUMN.size))[2]) for _ in range(count)]


def read_data_row(body: bytes) -> list[bytes | None]:
    reader = Reader(body)
    values = [reader.value() for _ in range(reader.number(UINT16))]
    reader.end()
    return values
