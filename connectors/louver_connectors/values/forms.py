"""One value between PostgreSQL's text and binary forms. No error quotes the value."""

import ipaddress
import math
import struct
from collections.abc import Callable
from typing import Any, Final, NamedTuple
from uuid import UUID

from louver_connectors.store import QueryFailed
from louver_connectors.types import BY_OID, STRINGS, SqlType
from louver_connectors.values import nested, numbers, times
from louver_connectors.wire.frames import INT32, NULL, UINT32, Reader, Violation

MALFORMED: Final = (ArithmeticError, LookupError, ValueError, struct.error, Violation)
_MOST_DIMENSIONS: Final = 6


class Unrepresentable(QueryFailed):
    """A value cannot be written in the form asked for. The message holds no value, so it may be shown."""


class _Form(NamedTuple):
    pack: Callable[[str], bytes]
    unpack: Callable[[bytes], str]


def binary_form(text: str, type: SqlType) -> bytes:
    """`text` is as PostgreSQL writes it."""
    try:
        return _form(type).pack(text)
    except MALFORMED:
        raise Unrepresentable("22P02", f"a value is not a valid {type.display}") from None


def parameter_text(data: bytes, type: SqlType) -> str:
    """The text of a value that a client sent in binary. Raises `ValueError` if it is malformed."""
    try:
        return _form(type).unpack(data)
    except Unrepresentable as error:
        raise ValueError(error.message) from None
    except MALFORMED:
        raise ValueError(f"incorrect binary data format for type {type.display}") from None


def is_plain(type: SqlType) -> bool:
    """Whether the type's binary form is its text."""
    return _FORMS.get(type.name) is _PLAIN


def _form(type: SqlType) -> _Form:
    if type.element:
        return _array(type.element)
    if type.name == "record":
        return _record(type.fields)
    if type.name not in _FORMS:
        raise Unrepresentable("0A000", f"type {type.display} is not supported in binary format here")
    return _FORMS[type.name]


def _fixed(layout: str, read: Callable[[str], Any], write: Callable[[Any], str]) -> _Form:
    packer = struct.Struct(layout)
    return _Form(lambda text: packer.pack(read(text)), lambda data: write(packer.unpack(data)[0]))


def _moment(
    layout: str, endless: int, shift: int, read: Callable[[str], int], write: Callable[[int], str]
) -> _Form:
    to_binary = {endless: endless, -endless: -endless - 1}
    from_binary = {packed: number for number, packed in to_binary.items()}
    return _fixed(
        layout,
        lambda text: to_binary.get(number := read(text), number - shift),
        lambda packed: write(from_binary.get(packed, packed + shift)),
    )


def _timestamp(timezone: str | None) -> _Form:
    shift = times.DAYS_TO_2000 * times.DAY
    return _moment(
        "!q", times.ENDLESS_MICROS, shift, times.read_timestamp, lambda at: times.timestamp_text(at, timezone)
    )


def _time_text(micros: int) -> str:
    if not 0 <= micros <= times.DAY:
        raise ValueError("time out of range")
    return times.time_text(micros)


def _pack_timetz(text: str) -> bytes:
    micros, east = times.read_time(text)
    return struct.pack("!qi", micros, -east)


def _unpack_timetz(data: bytes) -> str:
    micros, west = struct.unpack("!qi", data)
    return _time_text(micros) + times.offset_text(-west)


def _unpack_text(data: bytes) -> str:
    if 0 in data:
        raise ValueError("text cannot hold a zero byte")
    return data.decode()


def _unpack_versioned(data: bytes) -> str:
    if data[0] != 1:
        raise ValueError("unknown version")
    return _unpack_text(data[1:])


def _pack_char(text: str) -> bytes:
    return bytes([int(text[1:], 8)]) if len(text) == 4 else text.encode() or b"\0"


def _unpack_char(data: bytes) -> str:
    (code,) = data
    return f"\\{code:o}" if code > 127 else chr(code).strip("\0")


def _pack_bits(text: str) -> bytes:
    size = (len(text) + 7) // 8
    return INT32.pack(len(text)) + int(text.ljust(8 * size, "0") or "0", 2).to_bytes(size)


def _unpack_bits(data: bytes) -> str:
    (length,) = UINT32.unpack_from(data)
    if (length + 7) // 8 != len(data) - 4:
        raise ValueError("wrong length")
    return "".join(f"{byte:08b}" for byte in data[4:])[:length]


def _address(is_network: bool) -> _Form:
    def pack(text: str) -> bytes:
        address = ipaddress.ip_interface(text)
        family = 2 if address.version == 4 else 3
        return bytes([family, address.network.prefixlen, is_network, len(address.packed)]) + address.packed

    def unpack(data: bytes) -> str:
        address = ipaddress.ip_address(data[4:])
        return f"{address}/{data[1]}" if is_network or data[1] != address.max_prefixlen else str(address)

    return _Form(pack, unpack)


def _cell(form: _Form, text: str | None) -> bytes:
    return NULL if text is None else INT32.pack(len(data := form.pack(text))) + data


def _next_text(form: _Form, reader: Reader) -> str | None:
    return None if (data := reader.value()) is None else form.unpack(data)


def _array(element: SqlType) -> _Form:
    form = _form(element)

    def pack(text: str) -> bytes:
        dimensions, elements = nested.read_array(text)
        head = struct.pack("!iiI", len(dimensions), None in elements, element.oid)
        bounds = [struct.pack("!ii", *dimension) for dimension in dimensions]
        return b"".join([head, *bounds, *(_cell(form, text) for text in elements)])

    def unpack(data: bytes) -> str:
        reader = Reader(data)
        depth, _, oid = struct.unpack("!IiI", reader.take(12))
        if depth > _MOST_DIMENSIONS or (oid != element.oid and _form(BY_OID[oid]) is not form):
            raise ValueError("not an array of this type")
        dimensions = [(reader.number(UINT32), reader.number(INT32)) for _ in range(depth)]
        count = math.prod(length for length, _ in dimensions) if depth else 0
        elements = [_next_text(form, reader) for _ in range(count)]
        reader.end()
        return nested.array_text(nested.Array(dimensions, elements))

    return _Form(pack, unpack)


def _record(fields: tuple[tuple[str, SqlType], ...]) -> _Form:
    def pack(text: str) -> bytes:
        pairs = zip(fields, nested.read_record(text) if fields or text != "()" else (), strict=True)
        cells = (UINT32.pack(type.oid) + _cell(_form(type), text) for (_, type), text in pairs)
        return INT32.pack(len(fields)) + b"".join(cells)

    def unpack(_: bytes) -> str:
        raise Unrepresentable("0A000", "input of anonymous composite types is not implemented")

    return _Form(pack, unpack)


def _range(name: str) -> _Form:
    empty, has_lower, has_upper, no_lower, no_upper = 1, 2, 4, 8, 16

    def pack(text: str) -> bytes:
        if text == "empty":
            return bytes([empty])
        lower, upper = nested.read_record(text)
        flags = no_lower if lower is None else has_lower * (text[0] == "[")
        flags |= no_upper if upper is None else has_upper * (text[-1] == "]")
        return bytes([flags]) + b"".join(_cell(_FORMS[name], bound) for bound in (lower, upper) if bound)

    def unpack(data: bytes) -> str:
        flags, reader = data[0], Reader(data[1:])
        if flags & empty:
            return "empty"
        bounds = [
            None if flags & absent else _next_text(_FORMS[name], reader) for absent in (no_lower, no_upper)
        ]
        reader.end()
        return nested.record_text(bounds, "(["[bool(flags & has_lower)] + ")]"[bool(flags & has_upper)])

    return _Form(pack, unpack)


_PLAIN: Final = _Form(str.encode, _unpack_text)
_VERSIONED: Final = _Form(lambda text: b"\1" + text.encode(), _unpack_versioned)
_FORMS: Final[dict[str, _Form]] = dict.fromkeys([*STRINGS, "enum", "json", "xml", "unknown"], _PLAIN) | {
    "bool": _fixed("!?", {"t": True, "f": False}.__getitem__, lambda value: "t" if value else "f"),
    "int2": _fixed("!h", int, str),
    "int4": _fixed("!i", int, str),
    "int8": _fixed("!q", int, str),
    "oid": _fixed("!I", int, str),
    "float4": _fixed("!f", float, numbers.float4_text),
    "float8": _fixed("!d", float, numbers.float8_text),
    "numeric": _Form(numbers.pack_numeric, numbers.unpack_numeric),
    "date": _moment("!i", times.ENDLESS_DAYS, times.DAYS_TO_2000, times.read_date, times.date_text),
    "timestamp": _timestamp(None),
    "timestamptz": _timestamp("UTC"),
    "time": _fixed("!q", lambda text: times.read_time(text)[0], _time_text),
    "timetz": _Form(_pack_timetz, _unpack_timetz),
    "interval": _Form(
        lambda text: struct.pack("!qii", *reversed(times.read_interval(text))),
        lambda data: times.interval_text(*reversed(struct.unpack("!qii", data))),
    ),
    "bytea": _Form(lambda text: bytes.fromhex(text[2:]), lambda data: f"\\x{data.hex()}"),
    "uuid": _Form(lambda text: UUID(text).bytes, lambda data: str(UUID(bytes=data))),
    "jsonb": _VERSIONED,
    "jsonpath": _VERSIONED,
    "char": _Form(_pack_char, _unpack_char),
    "bit": _Form(_pack_bits, _unpack_bits),
    "varbit": _Form(_pack_bits, _unpack_bits),
    "inet": _address(is_network=False),
    "cidr": _address(is_network=True),
    "macaddr": _fixed("6s", lambda text: bytes.fromhex(text.replace(":", "")), lambda data: data.hex(":")),
    "int4range": _range("int4"),
    "int8range": _range("int8"),
    "numrange": _range("numeric"),
    "daterange": _range("date"),
    "tsrange": _range("timestamp"),
    "tstzrange": _range("timestamptz"),
}
