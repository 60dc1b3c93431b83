"""What the pipeline hands to a door."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from louver.sql.templates import Field
from louver_connectors.store import Batch

__all__ = ["Field", "Privacy", "Result", "text_rows"]


class Privacy(Struct, frozen=True):
    """What a private answer cost, and how far to trust it.

    `margins` has the shape of the rows: the half-width of a 95% interval, None for what is exact.
    """

    margins: Sequence[Sequence[float | None]]
    spent: float
    queries_left: int
    epsilon_used: float


class Result(Protocol):
    """An answer on its way out. Its door must call `close`, however it ends."""

    @property
    def fields(self) -> tuple[Field, ...]:
        """The same object for every result of one plan, so that a door can cache its description."""

    @property
    def notices(self) -> Sequence[str]: ...

    @property
    def privacy(self) -> Privacy | None: ...

    async def fetch(self) -> Batch | None:
        """The next rows, or None once the answer is whole. Raises a `LouverError` if it is not."""

    def close(self) -> None:
        """Ends the query and records how far it got. Safe to repeat."""


def text_rows(batch: Batch) -> list[tuple[str | None, ...]]:
    """Row by row, in PostgreSQL's text form. No column may be binary."""
    width = len(batch.layout.types)
    return list(zip(*batch.split(width)[1], strict=True)) if width else [()] * batch.rows
