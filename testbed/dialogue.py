"""A bare connection to anything that speaks PostgreSQL's protocol, for tests that read as what was said."""

import os
import socket
from collections.abc import Sequence
from typing import Any, Self

import psycopg

from louver_connectors.wire import backend
from louver_connectors.wire.frames import INT16, INT32, NULL, Frames, frame, string


def bind(
    values: Sequence[bytes | None] = (),
    statement: str = "",
    portal: str = "",
    formats: Sequence[int] = (),
    results: Sequence[int] = (),
) -> bytes:
    def counted(parts: Sequence[bytes]) -> bytes:
        return INT16.pack(len(parts)) + b"".join(parts)

    cells = [NULL if value is None else INT32.pack(len(value)) + value for value in values]
    lists = [list(map(INT16.pack, formats)), cells, list(map(INT16.pack, results))]
    return frame(b"B", string(portal) + string(statement) + b"".join(map(counted, lists)))


def describe_portal(portal: str = "") -> bytes:
    return frame(b"D", b"P" + string(portal))


def _gist(kind: str, body: bytes) -> tuple[Any, ...]:
    """What two servers should agree on: not the wording of errors, nor which table a column came from."""
    match kind:
        case "E" | "N":
            return kind, backend.read_report(body)["C"]
        case "T":
            return kind, *backend.read_row_description(body)
        case "D":
            return kind, *backend.read_data_row(body)
        case "C" | "Z" | "S":
            return kind, *body.rstrip(b"\0").decode().split("\0")
    return (kind, body) if body else (kind,)


class Dialogue:
    """Logged in by libpq if `target` is a connection string, or just connected if it is a port."""

    def __init__(self, target: str | int) -> None:
        self._frames = Frames(2**30)
        self.login: psycopg.Connection[Any] | None = None
        if isinstance(target, int):
            self.socket = socket.create_connection(("127.0.0.1", target))
        else:
            self.login = psycopg.connect(target, sslmode="disable", autocommit=True)
            self.socket = socket.socket(fileno=os.dup(self.login.fileno()))
        self.socket.settimeout(60)

    def say(self, *messages: bytes, until: str = "Z", times: int = 1) -> list[tuple[Any, ...]]:
        """The replies up to the `times`th of the kind `until`, or up to the end of the connection."""
        self.socket.sendall(b"".join(messages))
        replies = []
        while times:
            if message := self._frames.next():
                replies.append(_gist(chr(message[0]), message[1]))
                times -= replies[-1][0] == until
            elif data := self.socket.recv(2**16):
                self._frames.feed(data)
            else:
                break
        return replies

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()
        if self.login:
            self.login.close()
