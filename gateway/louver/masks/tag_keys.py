"""Renews and destroys tags' keys, and erases from the vault. It masks nothing, and so loads quickly."""

from collections.abc import Sequence
from typing import Final

from louver.masks.keyed import FAMILIES
from louver.state import State

# Noise keeps its key: with a second draw for each value, the two could be averaged.
_RENEWED: Final = ("token", "hash", "fake")


class TagKeys:
    """Every method waits for the disk."""

    def __init__(self, state: State) -> None:
        self._state = state

    def versions(self, tag: str, kinds: Sequence[str] = _RENEWED) -> dict[int, bool]:
        """Of the tag's keys, each with whether it still exists."""
        had = [pair for kind in kinds for pair in self._state.keys.versions(f"{kind}:{tag}").items()]
        return dict(sorted(had, key=lambda pair: (pair[0], not pair[1])))

    def renew(self, tag: str) -> int | None:
        """The version of the tag's new key, which processes take up as they start; None if it had none."""
        return self._state.keys.renew([f"{kind}:{tag}" for kind in _RENEWED])

    def destroy(self, tag: str, versions: Sequence[int]) -> None:
        self._state.keys.destroy([f"{kind}:{tag}" for kind in _RENEWED], versions)

    def erase(self, tag: str, tokens: Sequence[str], values: Sequence[str] = ()) -> int:
        """Unlinks vault tokens for good, and those of `values`. Returns how many were linked."""
        vault, shelves = self._state.vault, (shelf(family, tag) for family in FAMILIES)
        return sum(vault.erase(each, [*tokens, *vault.find(each, values).values()]) for each in shelves)


def shelf(family: str, tag: str) -> str:
    """Where the vault keeps a tag's values of one family, so that a token has its value's type."""
    return f"{family}:{tag}"
