"""Random tokens and the values that they stand for.

Within a tag a value has one token and a token one value, whichever processes ask at once. An entry
is on disk before its token is returned. Values are stored encrypted, and found by a keyed hash.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Final

from louver.errors import TOO_BIG, Refusal
from louver.state.database import Database
from louver.state.keys import Keys, Seal

# With nine tenths of the tokens taken, this many draws all collide less than once in 10^9 values.
_DRAWS: Final = 200


class Vault:
    """Every method may wait for the disk: call them from a thread."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._index_key = keys.data_key("vault index")
        self._seal = Seal(keys.data_key("vault values"))

    def tokens(
        self, tag: str, values: Sequence[str], draw: Callable[[list[str]], Sequence[str]]
    ) -> list[str]:
        """The token of each value. `draw` proposes a random token for each new value that it is given,
        and is asked again for those whose proposal was taken."""
        known = self.find(tag, values)
        if missing := [value for value in dict.fromkeys(values) if value not in known]:
            with self._database.writing():
                known |= self.find(tag, missing)
                known |= self._add(tag, [value for value in missing if value not in known], draw)
        return [known[value] for value in values]

    def find(self, tag: str, values: Sequence[str]) -> dict[str, str]:
        """The tokens of those values that have one, by value."""
        by_digest = self._by_digest(tag, values)
        rows = self._database.run_among(
            "SELECT digest, token FROM vault WHERE digest IN ({})", (), sorted(by_digest)
        )
        return {by_digest[digest]: token for digest, token in rows}

    def reveal(self, tag: str, tokens: Sequence[str]) -> dict[str, str]:
        """The values of those tokens that stand for one, by token."""
        rows = self._database.run_among(
            "SELECT token, sealed FROM vault WHERE tag = ? AND sealed IS NOT NULL AND token IN ({})",
            (tag,),
            tokens,
        )
        return {token: self._seal.open(sealed, _place(tag, token)).decode() for token, sealed in rows}

    def erase(self, tag: str, tokens: Sequence[str]) -> int:
        """Unlinks tokens from their values for good, and returns how many were linked.

        The bare token stays, so that no other value is ever given it.
        """
        with self._database.writing():
            erased = self._database.run_among(
                "UPDATE vault SET digest = NULL, sealed = NULL"
                " WHERE tag = ? AND sealed IS NOT NULL AND token IN ({}) RETURNING token",
                (tag,),
                tokens,
            )
        self._database.scrub()
        return len(erased)

    def _add(self, tag: str, values: list[str], draw: Callable[[list[str]], Sequence[str]]) -> dict[str, str]:
        added: dict[str, str] = {}
        for _ in range(_DRAWS):
            if not values:
                return added
            proposed = dict(zip(draw(values), values, strict=True))
            for (taken,) in self._database.run_among(
                "SELECT token FROM vault WHERE tag = ? AND token IN ({})", (tag,), sorted(proposed)
            ):
                del proposed[taken]
            fresh = {value: token for token, value in proposed.items()}
            rows = [
                (tag, fresh[value], digest, self._seal.close(value.encode(), _place(tag, fresh[value])))
                for digest, value in self._by_digest(tag, list(fresh)).items()
            ]
            self._database.run_each("INSERT INTO vault VALUES (?, ?, ?, ?)", rows)
            added |= fresh
            values = [value for value in values if value not in fresh]
        raise Refusal(TOO_BIG, f"the vault has run out of tokens for the tag {tag}")

    def _by_digest(self, tag: str, values: Sequence[str]) -> dict[bytes, str]:
        tagged = hashlib.blake2b(_place(tag, ""), key=self._index_key, digest_size=20)
        by_digest = {}
        for value in set(values):
            digest = tagged.copy()
            digest.update(value.encode())
            by_digest[digest.digest()] = value
        return by_digest


def _place(tag: str, token: str) -> bytes:
    return f"{len(tag)}:{tag}{token}".encode()
