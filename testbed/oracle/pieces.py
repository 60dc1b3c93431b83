"""SQL as a tree of pieces, so that a query that shows a difference can be made smaller."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from testbed.oracle import forms


@dataclass(frozen=True)
class Piece:
    """Some SQL. With a `type` it is an expression, and if `optional` the query can do without it."""

    parts: tuple[Piece | str, ...]
    type: str | None = None
    optional: bool = False

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def within(self) -> Iterator[Piece]:
        for part in self.parts:
            if isinstance(part, Piece):
                yield part
                yield from part.within()

    def simpler(self) -> Iterator[Piece]:
        """Each way to drop one part or to put something smaller in its place, the boldest first."""
        if self.optional:
            yield Piece(())
        if self.type:
            yield from (piece for piece in self.within() if piece.type == self.type)
            if self.type in forms.CONSTANTS and len(self.parts) > 1:
                yield Piece((forms.CONSTANTS[self.type][0],))
        for place, part in enumerate(self.parts):
            for other in part.simpler() if isinstance(part, Piece) else ():
                yield replace(self, parts=(*self.parts[:place], other, *self.parts[place + 1 :]))


def text(*parts: Piece | str, type: str | None = None) -> Piece:
    return Piece(parts, type)


def optional(*parts: Piece | str) -> Piece:
    return Piece(parts, optional=True)


def listed(pieces: Sequence[Piece | str]) -> Piece:
    return Piece((*(optional(piece, ", ") for piece in pieces[:-1]), pieces[-1]))


@dataclass(frozen=True)
class Value:
    """Something that an expression can name. `samples` are constants that it is known to equal."""

    sql: Piece | str
    type: str
    kin: str | None = None
    samples: Sequence[str] = ()
    key: bool = False


Scope = Sequence[Value]


@dataclass(frozen=True)
class Rows:
    """A query or a relation. With `keyed`, the values that are marked `key` tell its rows apart."""

    sql: Piece
    values: Scope
    keyed: bool = False
