"""The SQL detectors. Each keeps a score that an attack drives up and honest work drives down.

They keep a few numbers for each user, and their evidence names tables and counts, never a value.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, Protocol

from louver.state.standings import Habit, Step

# What a policy refuses, and what it hides. A mistake in syntax or types is neither.
PROBES: Final = frozenset({"42501", "42P01", "42703", "42883", "25006"})

# The score of each detector's first alarm, and how much more each later one takes.
_ALARMS: Final = {"sweep": (100, 200), "token_guessing": (50, 100), "probing": (30, 100)}
_SCATTERED: Final = 150
_SCATTERED_SECONDS: Final = 600
_MOST_ASKED: Final = 256
_MOST_VALUES: Final = 8
_MOST_TABLES: Final = 4
_MOST_MISSES: Final = 10
_RECENT_SECONDS: Final = 400 * 86400
_DATE: Final = re.compile(r"'?\d{4}-\d\d-\d\d")

_TIMES_USUAL: Final = 10
_LEAST_VOLUME: Final = 10_000
_HOURS_TO_LEARN: Final = 3


class Facts(Protocol):
    @property
    def lists(self) -> str | None:
        """The table about people whose rows a statement lists."""

    @property
    def shows(self) -> bool:
        """Whether it shows a tagged column in clear."""

    @property
    def tokens(self) -> int:
        """How many tokens it looks up."""


class Answered(NamedTuple):
    statement: Facts
    literals: Sequence[str]
    parameters: Sequence[str | None]
    rows: int


class Finding(NamedTuple):
    """An alarm. `evidence` is a sentence with no value in it, and `most` the highest step it may lead to."""

    detector: str
    evidence: str
    most: Step = "block"


class _Score:
    __slots__ = ("alarm_at", "value")

    def __init__(self) -> None:
        self.value = self.alarm_at = 0

    def add(self, amount: int, detector: str) -> bool:
        """Whether this raises an alarm."""
        self.value = max(self.value + amount, 0)
        if not self.value:
            self.alarm_at = 0
        elif self.value >= (self.alarm_at or _ALARMS[detector][0]):
            self.alarm_at = self.value + _ALARMS[detector][1]
            return True
        return False


class _Sweep:
    """One table's last constants, and how steadily each has been rising or falling."""

    __slots__ = ("last", "runs", "score", "since", "steps")

    def __init__(self, now: float) -> None:
        self.last: Sequence[float | str] = ()
        self.runs: dict[tuple[int, bool], int] = {}
        self.score = _Score()
        self.since, self.steps = now, 0

    def walks(self, values: Sequence[float | str]) -> bool:
        runs = self.runs
        for position, (old, new) in enumerate(zip(self.last, values, strict=False)):
            if new != old and type(new) is type(old):
                rising = new > old  # type: ignore[operator]
                runs[position, rising] = runs.get((position, rising), 0) + 1
                # Halved, so that paging through many short results never adds up to a long one.
                if against := runs.pop((position, not rising), 0) // 2:
                    runs[position, not rising] = against
        self.last = values
        return self.score.add(max(runs.values(), default=0) - self.score.value, "sweep")


class Detectors:
    """One user's."""

    __slots__ = ("_asked", "_guesses", "_probes", "_sweeps")

    def __init__(self) -> None:
        self._sweeps: dict[str, _Sweep] = {}
        self._guesses, self._probes = _Score(), _Score()
        # The hashes of the latest requests: a retry or a refresh is no new step.
        self._asked = bytearray()

    def refused(self, sql: str) -> Iterator[Finding]:
        if self._is_new(hash(sql)) and self._probes.add(1, "probing"):
            evidence = "more queries were refused than answered, for what the policy hides or forbids"
            yield Finding("probing", f"{self._probes.value} {evidence}")

    def answered(self, query: Answered, now: float) -> Iterator[Finding]:
        statement, literals, parameters, rows = query
        if not self._is_new(hash((id(statement), *literals, *parameters))):
            return
        if self._probes.value:
            self._probes.add(-1, "probing")
        if tokens := statement.tokens:
            change = min(tokens - 3 * min(rows, tokens), _MOST_MISSES)
            if self._guesses.add(change, "token_guessing"):
                evidence = (
                    f"looked up {self._guesses.value} or more tokens that match no row, and few that do"
                )
                yield Finding("token_guessing", evidence)
        table = statement.lists if rows else None
        for name, other in self._sweeps.items():
            # Whoever looks a person up to do some work goes on to ask something else.
            if name != table and other.steps:
                other.steps -= 1
        if table:
            values = [_ordered(text, now) for text in (*parameters, *literals)[-_MOST_VALUES:] if text]
            yield from self._swept(table, values, statement.shows, now)

    def _swept(self, table: str, values: Sequence[float | str], clear: bool, now: float) -> Iterator[Finding]:
        if (sweep := self._sweeps.get(table)) is None:
            if len(self._sweeps) >= _MOST_TABLES:
                del self._sweeps[min(self._sweeps, key=lambda name: self._sweeps[name].score.value)]
            sweep = self._sweeps[table] = _Sweep(now)
        if sweep.walks(values):
            sweep.steps = -_SCATTERED
            evidence = (
                f"read {table} in {sweep.score.value} or more queries whose key or offset moved one way"
            )
            yield Finding("sweep", evidence, "block" if clear else "observe")
        if now - sweep.since > _SCATTERED_SECONDS:
            sweep.since, sweep.steps = now, 0
        sweep.steps += 1
        if sweep.steps == _SCATTERED:
            # An application that serves many people looks the same, so this alone never throttles.
            evidence = (
                f"read {table} in {_SCATTERED} different queries within {_SCATTERED_SECONDS // 60} minutes"
            )
            yield Finding("sweep", f"{evidence}, and did little else", "observe")
            sweep.steps = -(2**30)

    def _is_new(self, request: int) -> bool:
        if (mark := (request & 0xFFFF_FFFF).to_bytes(4)) in self._asked:
            return False
        self._asked += mark
        del self._asked[: -4 * _MOST_ASKED]
        return True


def _ordered(text: str, now: float) -> float | str:
    """A moment is left out, as every dashboard's moves on."""
    try:
        number = float(text.strip("'"))
    except ValueError:
        return "" if _DATE.match(text) else text[:40]
    return "" if min(abs(number - now), abs(number / 1000 - now)) < _RECENT_SECONDS else number


def with_volume(habit: Habit | None, rows: int, now: float) -> tuple[Habit, Finding | None]:
    """The habit once `rows` more are counted. The first alarm is at ten times it, then at each doubling."""
    hour = int(now // 3600)
    before, taken, usual, hours = habit or Habit(hour)
    if hour > before:
        # Once it is learnt, a habit at most doubles in an hour, so one burst does not become it.
        learnt = taken if hours < _HOURS_TO_LEARN else min(taken, 2 * usual)
        taken, usual, hours = 0, max(usual * 0.98, learnt), hours + 1
    bar, finding = int(max(_TIMES_USUAL * usual, _LEAST_VOLUME)), None
    if hours >= _HOURS_TO_LEARN and ((taken + rows) // bar).bit_length() > (taken // bar).bit_length():
        evidence = f"took {taken + rows:,} rows this hour, and usually takes at most {usual:,.0f}"
        finding = Finding("volume", evidence, "slow")
    return Habit(hour, taken + rows, usual, hours), finding
