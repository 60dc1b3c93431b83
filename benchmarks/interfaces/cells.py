"""A cell is one piece of work done by Louver and by its baseline. It may take twice as long, or has a cause.

The two sides take turns on the same questions, and must return the same amount of result.
"""

import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_low
from typing import Any, Final, NamedTuple

from benchmarks.figures import Figure

# Takes a question, reads the whole answer, and gives its amount: rows, lines or the like.
Work = Callable[[Any], int]

TARGET: Final = 2


@dataclass(frozen=True)
class Cell:
    """Cells that differ only in `size` are shown together."""

    table: str
    row: str
    column: str
    size: str
    ours: Work
    theirs: Work
    questions: Iterator[Any] = field(default_factory=itertools.count)
    most_turns: int = 40

    @property
    def name(self) -> str:
        return f"{self.table}: {self.row}; {self.column}; {self.size}"

    @property
    def is_command(self) -> bool:
        """Each of its turns starts a process, so the first is no colder than the rest."""
        return "command" in self.name.lower()


def again(question: object, *works: Work) -> Iterator[object]:
    """One question for every turn, which `works` have been asked before."""
    for work in works:
        work(question)
    yield from itertools.repeat(question)


def at_all(work: Work) -> Work:
    """For answers that cannot have the same amount, such as two programs' plans."""
    return lambda question: bool(work(question))


class Cause(NamedTuple):
    """Lets the cells whose names match `cells` take `times` their baseline, and `added` ms on top.

    `added` is for small cells, and for large ones.
    """

    letter: str
    cells: str
    text: str
    times: float = TARGET
    added: tuple[float, float] = (0, 0)

    def added_to(self, cell: Cell) -> float:
        return self.added[cell.size == "large"]

    def covers(self, cell: Cell) -> bool:
        return bool((self.added_to(cell) or self.times > TARGET) and re.search(self.cells, cell.name))


class Timed(NamedTuple):
    """In ms. `causes` is empty where none is needed, or none is known."""

    cell: Cell
    ours: float
    theirs: float
    causes: Sequence[Cause]

    @property
    def figure(self) -> Figure:
        times = max((cause.times for cause in self.causes), default=TARGET)
        ceiling = times + sum(cause.added_to(self.cell) for cause in self.causes) / self.theirs
        name = f"{self.cell.name} {self._letters}".strip()
        return Figure(name, self.ours, "ms", ("baseline", self.theirs), at_most=round(ceiling, 1))

    @property
    def _letters(self) -> str:
        return "".join(sorted({cause.letter for cause in self.causes}))

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        text = f"{ratio:.{1 if ratio < 10 else 0}f}{self._letters}"
        return text if self.figure.met else f"**{text}**"


def timed(
    cell: Cell, causes: Sequence[Cause], seconds: float, clock: Callable[[], float] = time.perf_counter
) -> Timed:
    """The lower median of the turns that fit in `seconds`."""
    times: tuple[list[float], list[float]] = [], []
    fitting, total = [cause for cause in causes if cause.covers(cell)], 0
    for question in itertools.islice(cell.questions, cell.most_turns):
        amounts = []
        for work, own in zip((cell.ours, cell.theirs), times, strict=True):
            began = clock()
            amounts.append(work(question))
            own.append(clock() - began)
        if amounts[0] != amounts[1]:
            raise AssertionError(f"{cell.name}: Louver gave {amounts[0]}, and the baseline {amounts[1]}")
        total += amounts[0]
        ours, theirs = (1000 * median_low(own) for own in times)
        found = Timed(cell, ours, theirs, fitting if ours > TARGET * theirs else [])
        # The first turn may be cold, but for a command's. A cell that falls short gets longer to settle.
        warm = [own[not cell.is_command :] for own in times]
        turns, spent = len(warm[0]), sum(map(sum, warm))
        if total and (spent > seconds if found.figure.met else turns >= 3 and spent > 10 * seconds):
            break
    if not total:
        raise AssertionError(f"{cell.name}: neither side gave anything")
    return found


def markdown(results: Iterable[Timed]) -> Iterator[str]:
    """The tables of ratios, and then the causes that they cite."""
    tables: dict[str, dict[str, dict[str, list[Timed]]]] = {}
    causes: set[Cause] = set()
    for each in results:
        cell = each.cell
        tables.setdefault(cell.table, {}).setdefault(cell.row, {}).setdefault(cell.column, []).append(each)
        causes.update(each.causes)
    for title, rows in tables.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        yield _table(
            [title, *columns],
            [[name, *("; ".join(map(str, row.get(c, []))) for c in columns)] for name, row in rows.items()],
        )
    yield _table(["", "Cause", "Ceiling"], [[c.letter, c.text, _ceiling(c)] for c in sorted(causes)])


def _ceiling(cause: Cause) -> str:
    added = "; ".join(f"+{ms:,g}" for ms in dict.fromkeys(cause.added))
    parts = {f"{cause.times:g}x": cause.times > TARGET, f"{added} ms": any(cause.added)}
    return " ".join(text for text, stated in parts.items() if stated)


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])
