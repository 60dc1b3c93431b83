"""PostgreSQL's input rules, for engines that are not PostgreSQL. Errors are its own, as `QueryFailed`."""

import re
from collections.abc import Callable
from typing import Final
from uuid import UUID

from louver_connectors.inputs import arrays, documents, intervals, moments, numbers
from louver_connectors.store import QueryFailed
from louver_connectors.types import INTEGERS, SqlType
from louver_connectors.values.nested import Array, array_text
from louver_connectors.values.numbers import float4_text, float8_text

_UUID: Final = re.compile(r"(\{)?((?:[0-9a-fA-F]{4}-?){7}[0-9a-fA-F]{4})(?(1)\})")
_BYTE_ESCAPE: Final = re.compile(rb"\\(\\|[0-3][0-7]{2})?")
_MOMENTS: Final = ("date", "time", "timestamp", "timestamptz")
_NAME_BYTES: Final = 63


def canonical(text: str, type: SqlType, timezone: str = "UTC") -> str:
    """What PostgreSQL would print for `CAST(text AS type)`."""
    if element := type.element:
        dimensions, elements = arrays.read_array(text)
        return array_text(
            Array(dimensions, [e if e is None else canonical(e, element, timezone) for e in elements])
        )
    if type.name in _MOMENTS:
        return moments.canonical_moment(text, type, timezone)
    if type.name not in _READERS:
        raise QueryFailed("0A000", f"a value of type {type.display} cannot be read for this source")
    try:
        return _READERS[type.name](text, type)
    except RecursionError:
        raise QueryFailed("54001", "stack depth limit exceeded") from None


def reads(type: SqlType) -> bool:
    return (name := (type.element or type).name) in _READERS or name in _MOMENTS


def read_bytes(text: str) -> bytes:
    return read_hex(text[2:]) if text.startswith("\\x") else read_escaped(text)


def read_hex(text: str) -> bytes:
    if stray := re.search(r"[^0-9a-fA-F \n\t\r]", text):
        raise QueryFailed("22023", f'invalid hexadecimal digit: "{stray[0]}"')
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise QueryFailed("22023", "invalid hexadecimal data: odd number of digits") from None


def read_escaped(text: str) -> bytes:
    def byte(escape: re.Match[bytes]) -> bytes:
        if not escape[1]:
            raise QueryFailed("22P02", "invalid input syntax for type bytea")
        return escape[1] if escape[1] == b"\\" else bytes([int(escape[1], 8)])

    return _BYTE_ESCAPE.sub(byte, text.encode())


def _uuid(text: str, _: SqlType) -> str:
    if not (found := _UUID.fullmatch(text)):
        raise numbers.bad_syntax("uuid", text)
    return str(UUID(found[2]))


def _enum(text: str, type: SqlType) -> str:
    if not type.enum or text not in type.enum.labels:
        raise QueryFailed("22P02", f'invalid input value for enum {type.display}: "{text}"')
    return text


def _json(text: str, _: SqlType) -> str:
    documents.read_json(text, documents.SKIMMER)
    return text


def _interval(text: str, type: SqlType) -> str:
    interval = intervals.read_interval(text)
    return interval._replace(micros=moments.to_precision(interval.micros, type.size)).text


_READERS: Final[dict[str, Callable[[str, SqlType], str]]] = {
    "bool": lambda text, _: "t" if numbers.read_bool(text) else "f",
    **dict.fromkeys((*INTEGERS, "oid"), lambda text, type: str(numbers.read_integer(text, type))),
    "float4": lambda text, type: float4_text(numbers.read_float(text, type)),
    "float8": lambda text, type: float8_text(numbers.read_float(text, type)),
    "numeric": lambda text, type: numbers.numeric_text(numbers.fit_numeric(numbers.read_numeric(text), type)),
    **dict.fromkeys(("text", "varchar", "unknown"), lambda text, type: text[: type.size]),
    "bpchar": lambda text, type: text[: type.size].ljust(type.size or 0),
    "name": lambda text, _: text.encode()[:_NAME_BYTES].decode(errors="ignore"),
    "char": lambda text, _: text[:1],
    "bytea": lambda text, _: "\\x" + read_bytes(text).hex(),
    "uuid": _uuid,
    "enum": _enum,
    "json": _json,
    "jsonb": lambda text, _: documents.jsonb_text(documents.read_json(text)),
    "interval": _interval,
}
