"""The database that holds the state, whichever engine it is.

A transaction that has returned is on disk, and writers of all threads, processes and machines take
turns. Readers never wait for a writer. Every failure surfaces as a `Fault`, which never repeats a
value. Only the two subclasses hold SQL that is peculiar to an engine.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Final

from louver.errors import STATE_FAILED, Fault

# Well under the number of parameters that any SQLite build allows in a statement.
_CHUNK: Final = 500


class Database(ABC):
    """Each thread gets a connection of its own, so `run` joins that thread's open transaction.

    Parameters are written `?`. `down` says why, for as long as the database is known to be out of reach.
    """

    down: str | None = None

    @abstractmethod
    def run(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]: ...

    @abstractmethod
    def run_each(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Runs a statement once for each row, in one transaction."""

    def run_among(self, sql: str, parameters: Sequence[object], members: Sequence[object]) -> list[Any]:
        """Runs a query whose `{}` stands for a list of `members`, however long."""
        rows = []
        for start in range(0, len(members), _CHUNK):
            chunk = members[start : start + _CHUNK]
            rows += self.run(sql.format(", ".join("?" * len(chunk))), (*parameters, *chunk))
        return rows

    @abstractmethod
    def stream(self, sql: str) -> Iterator[Any]:
        """A query's rows, few of which are held at a time."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """All that is read inside is of one moment."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """Holds the write lock, so that what is read inside stays true. An inner use joins the outer."""

    @abstractmethod
    def counting(self) -> AbstractContextManager[None]:
        """As `writing`, with no wait for the disk: what is written outlasts a crash, but not a power cut."""

    @abstractmethod
    def tables(self) -> list[str]: ...

    @abstractmethod
    def scrub(self) -> None:
        """Leaves no trace of deleted rows in the files of the tables."""

    @abstractmethod
    def close(self) -> None: ...


def unusable(cause: object) -> Fault:
    return Fault(STATE_FAILED, f"the state cannot be used: {cause}")
