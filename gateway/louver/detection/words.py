"""The project's own short lists of English words, by the label that each has in words.txt."""

from importlib.resources import files
from typing import Final

_LINES: Final = [line.split() for line in files(__package__).joinpath("words.txt").read_text().splitlines()]
WORDS: Final = {
    label: frozenset(word for line in _LINES if line[:1] == [f"{label}:"] for word in line[1:])
    for label in {line[0][:-1] for line in _LINES if line and line[0] != "#"}
}
