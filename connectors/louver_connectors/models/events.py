"""Server-sent events, from bytes that are split anywhere. An event that is cut short is never given."""

from typing import Final

_MARK: Final = b"\xef\xbb\xbf"


class Events:
    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, piece: bytes) -> list[bytes]:
        """The data of each event that `piece` completes. A comment, which is a sign of life, has none."""
        if self._after_return:
            piece = piece.removeprefix(b"\n")
        self._after_return = piece.endswith(b"\r")
        *lines, rest = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._line:
            lines[0], self._line = b"".join([*self._line, lines[0]]), []
        if rest:
            self._line.append(rest)
        events = []
        for line in lines:
            name, _, value = line.partition(b":")
            if name in (b"data", _MARK + b"data"):
                self._data.append(value.removeprefix(b" "))
            elif line and not name:
                events.append(b"")
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data = []
        return events
