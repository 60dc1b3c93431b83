"""What is wrong with a policy, and where."""

from collections.abc import Iterable

from msgspec import Struct


class Place(Struct, frozen=True, order=True):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(Struct, frozen=True, order=True):
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class PolicyError(Exception):
    """A policy that cannot be used. Its text has one line for each problem, in file order."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__("\n".join(map(str, self.problems)))


def some_of(names: Iterable[str], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    listed = list(names)
    rest = len(listed) - most
    return f"{', '.join(listed[:most])} and {rest:,} more" if rest > 1 else ", ".join(listed)
