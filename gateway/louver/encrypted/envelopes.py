"""The one wrapping of all that is stored or sent: a mark, a version and a checksum, then MessagePack.

SEAL computes on a damaged ciphertext without complaint, so nothing reaches it unchecked.
"""

import struct
import zlib
from typing import Final, TypeVar

import msgspec

from louver.errors import UNSUPPORTED, Refusal

DAMAGED: Final = "XX001"
VERSION: Final = 1

_MARK: Final = b"LVHE"
_HEADER: Final = struct.Struct("<4sII")

T = TypeVar("T")


def seal(value: object) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _HEADER.pack(_MARK, VERSION, zlib.crc32(body, VERSION)) + body


def unseal(data: bytes, shape: type[T], what: str) -> T:
    """Checks and decodes what `seal` made. `what` names it in errors."""
    if len(data) < _HEADER.size or not data.startswith(_MARK):
        raise damaged(what, "it is not in Louver's format")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    # The checksum starts from the version, which tells a newer format from a damaged one.
    if zlib.crc32(body, version) != checksum:
        raise damaged(what, "its checksum does not match")
    if version != VERSION:
        raise Refusal(
            UNSUPPORTED, f"{what} has format {version}, and this Louver reads {VERSION}; upgrade it"
        )
    try:
        return msgspec.msgpack.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise damaged(what, "it does not hold what it should") from None


def damaged(what: str, why: str) -> Refusal:
    return Refusal(DAMAGED, f"{what} is damaged: {why}")
