"""Cuts a stream of bytes into messages, in time linear in its length however it was chunked.

A declared length is checked before its message is collected, and whatever is wrong with the bytes
raises `Violation` and nothing else.
"""

from struct import Struct
from typing import Final

INT16: Final = Struct("!h")
UINT16: Final = Struct("!H")
INT32: Final = Struct("!i")
UINT32: Final = Struct("!I")
HEADER: Final = Struct("!Bi")
NULL: Final = INT32.pack(-1)

# PostgreSQL's own limit on a connection's first message.
STARTUP_LIMIT: Final = 10_000


class Violation(Exception):
    """The peer broke the protocol. The text quotes nothing that it sent."""


class TooLarge(Violation):
    def __init__(self, size: int, limit: int) -> None:
        super().__init__(f"a message of {size} bytes is over the limit of {limit}")


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return kind + INT32.pack(len(body) + 4) + body


def string(text: str) -> bytes:
    """A zero inside the text would end it early and let the rest pass for other fields, so it is replaced."""
    return text.replace("\0", "\ufffd").encode(errors="replace") + b"\0"


class Frames:
    """`limit` bounds a message's body and may be changed; `held` counts bytes fed and not yet taken.

    `unwanted` counts those still to come of a message that was discarded.
    """

    __slots__ = ("_at", "_data", "_later", "held", "limit", "unwanted")

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._data = b""
        self._at = 0
        self._later: list[bytes] = []
        self.unwanted = 0

    def feed(self, data: bytes) -> None:
        if self.unwanted:
            data, self.unwanted = data[self.unwanted :], max(self.unwanted - len(data), 0)
        if self.held:
            self._later.append(data)
        else:
            self._data, self._at = data, 0
        self.held += len(data)

    def next(self) -> tuple[int, bytes] | None:
        """The kind and body of the next message, or None until all of it has come."""
        if self.held < 5:
            return None
        if self._at + 5 > len(self._data):
            self._gather()
        kind, length = HEADER.unpack_from(self._data, self._at)
        end = self._at + 1 + length
        if 0 <= length - 4 <= self.limit and end <= len(self._data):
            self._at = end
            self.held -= 1 + length
            return kind, self._data[end + 4 - length : end]
        body = self._take(5, length - 4, self.limit)
        return None if body is None else (kind, body)

    def take_if(self, expected: bytes) -> bool:
        """Takes those whole messages if they are next. False may also mean that they came in pieces."""
        if not self._data.startswith(expected, self._at):
            return False
        self._at += len(expected)
        self.held -= len(expected)
        return True

    def startup(self) -> bytes | None:
        """The body of a connection's first message, which has no kind."""
        if self.held < 4:
            return None
        self._gather()
        return self._take(4, INT32.unpack_from(self._data)[0] - 4, STARTUP_LIMIT)

    def discard(self) -> int:
        """Drops the message that `next` found too large, also what is yet to come of it. Gives its kind."""
        kind, length = HEADER.unpack_from(self._data, self._at)
        self._gather()
        self.unwanted, self.held = 1 + length, 0
        self.feed(self._data)
        return int(kind)

    def _take(self, header: int, size: int, limit: int) -> bytes | None:
        if not 0 <= size <= limit:
            raise TooLarge(size, limit) if size > 0 else Violation("invalid message length")
        whole = header + size
        if self.held < whole:
            return None
        if self._at + whole > len(self._data):
            self._gather()
        self._at = end = self._at + whole
        self.held -= whole
        return self._data[end - size : end]

    def _gather(self) -> None:
        self._data, self._at = b"".join([self._data[self._at :], *self._later]), 0
        self._later.clear()


class Reader:
    """Takes the fields of one message's body in order."""

    __slots__ = ("_at", "_body")

    def __init__(self, body: bytes) -> None:
        self._body = body
        self._at = 0

    def take(self, size: int) -> bytes:
        end = self._at + size
        if size < 0 or end > len(self._body):
            raise Violation("insufficient data left in message")
        self._at = end
        return self._body[end - size : end]

    def number(self, form: Struct) -> int:
        value: int = form.unpack(self.take(form.size))[0]
        return value

    def numbers(self, form: Struct) -> tuple[int, ...]:
        """A count, then that many numbers."""
        return tuple([value for (value,) in form.iter_unpack(self.take(self.number(UINT16) * form.size))])

    def string(self) -> bytes:
        start, end = self._at, self._body.find(0, self._at)
        if end < 0:
            raise Violation("invalid string in message")
        self._at = end + 1
        return self._body[start:end]

    def value(self) -> bytes | None:
        """A length, then that many bytes; None for NULL."""
        size = self.number(INT32)
        return None if size == -1 else self.take(size)

    def end(self) -> None:
        if self._at != len(self._body):
            raise Violation("invalid message format")
