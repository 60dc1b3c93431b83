"""The messages that a client sends: `read_*` takes a body apart, the others make whole messages.

Names, SQL and values are read as bytes, since their encoding is the connection's business.
"""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from louver_connectors.wire.frames import (
    INT16,
    INT32,
    NULL,
    UINT16,
    UINT32,
    Reader,
    Violation,
    frame,
    string,
)

CANCEL_CODE: Final = 80877102
SSL_CODE: Final = 80877103
GSS_CODE: Final = 80877104

SSL_REQUEST: Final = frame(b"", INT32.pack(SSL_CODE))
SYNC: Final = frame(b"S")
FLUSH: Final = frame(b"H")
TERMINATE: Final = frame(b"X")

_length = INT32.pack


class Startup(NamedTuple):
    major: int
    minor: int
    parameters: dict[str, str]


class EncryptionRequest(NamedTuple):
    """Asks for TLS, or else for GSSAPI encryption."""

    tls: bool


class CancelRequest(NamedTuple):
    """`key` is the body of the BackendKeyData message that named the connection."""

    key: bytes


class Parse(NamedTuple):
    statement: bytes
    sql: bytes
    oids: tuple[int, ...]


class Bind(NamedTuple):
    """A list of formats has a 1 for binary and is empty, one for all, or one for each: see `binary_flags`."""

    portal: bytes
    statement: bytes
    formats: tuple[int, ...]
    values: list[bytes | None]
    result_formats: tuple[int, ...]


def read_startup(body: bytes) -> Startup | EncryptionRequest | CancelRequest:
    reader = Reader(body)
    code = reader.number(UINT32)
    if code == CANCEL_CODE:
        return CancelRequest(body[4:])
    if code in (SSL_CODE, GSS_CODE):
        reader.end()
        return EncryptionRequest(code == SSL_CODE)
    parameters = {}
    # Other versions lay the rest out differently.
    if code >> 16 == 3:
        while name := reader.string():
            parameters[name.decode(errors="replace")] = reader.string().decode(errors="replace")
        reader.end()
    return Startup(code >> 16, code & 0xFFFF, parameters)


def read_query(body: bytes) -> bytes:
    if not body or body.find(0) != len(body) - 1:
        raise Violation("invalid string in message")
    return body[:-1]


def read_parse(body: bytes) -> Parse:
    reader = Reader(body)
    message = Parse(reader.string(), reader.string(), reader.numbers(UINT32))
    reader.end()
    return message


def read_bind(body: bytes) -> Bind:
    """Written out without a `Reader`, since prepared queries pay for it."""
    try:
        portal, statement, rest = body.split(b"\0", 2)
        count = rest[0] << 8 | rest[1]
        at = 4 + 2 * count
        formats = _formats(rest[: at - 2]) if count else ()
        values: list[bytes | None] = []
        for _ in range(rest[at - 2] << 8 | rest[at - 1]):
            (size,) = INT32.unpack_from(rest, at)
            at += 4
            if size >= 0:
                values.append(rest[at : (at := at + size)])
            elif size == -1:
                values.append(None)
            else:
                raise Violation("invalid length of a parameter")
        results = _formats(rest[at:])
    except (ValueError, IndexError, struct.error):
        raise Violation("invalid message format") from None
    return tuple.__new__(Bind, (portal, statement, formats, values, results))


@lru_cache(maxsize=64)
def _formats(listed: bytes) -> tuple[int, ...]:
    return struct.unpack(f"!{listed[0] << 8 | listed[1]}h", listed[2:])


def read_target(body: bytes) -> tuple[bool, bytes]:
    """For Describe and Close: whether a portal is meant rather than a statement, and its name."""
    if body[:1] not in (b"P", b"S"):
        raise Violation("invalid DESCRIBE or CLOSE message subtype")
    return body[:1] == b"P", read_query(body[1:])


def read_execute(body: bytes) -> tuple[bytes, int]:
    """The portal, and the most rows to send; 0 for all."""
    return read_query(body[:-4]), max(INT32.unpack(body[-4:])[0], 0)


def read_sasl_start(body: bytes) -> tuple[bytes, bytes]:
    """The mechanism and the client's first message. Later SASL messages are their bodies."""
    reader = Reader(body)
    mechanism, first = reader.string(), reader.value()
    reader.end()
    return mechanism, first or b""


def binary_flags(formats: tuple[int, ...], count: int) -> tuple[bool, ...]:
    """Which of `count` values are binary; empty if none is."""
    if len(formats) not in (0, 1, count):
        raise Violation(f"bind message has {len(formats)} formats for {count} values")
    if not any(formats):
        return ()
    if not {0, 1}.issuperset(formats):
        raise Violation("unsupported format code")
    return (True,) * count if len(formats) == 1 else tuple(map(bool, formats))


def startup(parameters: Mapping[str, str]) -> bytes:
    pairs = b"".join(string(name) + string(value) for name, value in parameters.items())
    return frame(b"", INT32.pack(3 << 16) + pairs + b"\0")


def cancel_request(key: bytes) -> bytes:
    return frame(b"", INT32.pack(CANCEL_CODE) + key)


def sasl_start(mechanism: str, first: bytes) -> bytes:
    return frame(b"p", string(mechanism) + INT32.pack(len(first)) + first)


def query(sql: str) -> bytes:
    return frame(b"Q", string(sql))


def parse(statement: bytes, sql: str, oids: Sequence[int] = ()) -> bytes:
    types = b"".join(map(UINT32.pack, oids))
    return frame(b"P", statement + b"\0" + string(sql) + UINT16.pack(len(oids)) + types)


def bind_ends(statement: bytes, count: int, binary: Sequence[bool] = ()) -> tuple[bytes, bytes]:
    """What stands before and after `count` text parameters in a Bind of the unnamed portal."""
    formats = b"".join(map(INT16.pack, binary))
    return b"\0" + statement + b"\0\0\0" + UINT16.pack(count), UINT16.pack(len(binary)) + formats


def bind(ends: tuple[bytes, bytes], parameters: Sequence[str | None]) -> bytes:
    body = bytearray(ends[0])
    for parameter in parameters:
        if parameter is None:
            body += NULL
        else:
            # The server refuses a lone surrogate, as it does any other invalid text.
            value = parameter.encode("utf-8", "surrogatepass")
            body += _length(len(value)) + value
    body += ends[1]
    return b"B" + _length(len(body) + 4) + body


def describe_statement(statement: bytes) -> bytes:
    return frame(b"D", b"S" + statement + b"\0")


def close_statement(statement: bytes) -> bytes:
    return frame(b"C", b"S" + statement + b"\0")


def execute(portal: bytes = b"", rows: int = 0) -> bytes:
    return frame(b"E", portal + b"\0" + INT32.pack(rows))
