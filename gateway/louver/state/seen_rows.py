"""Which rows each user has been shown. A row is kept as 8 bytes of a keyed hash, and never as a value."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Final

from louver.state.database import Database
from louver.state.keys import Keys

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Digests = NDArray[np.uint64]

REMEMBERED_SECONDS: Final = 30 * 86400
_CACHED_DIGESTS: Final = 8_000_000
_CACHED_USERS: Final = 2000


class SeenRows:
    """One thread at a time may use it."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys
        # Least recently used first: the number of the last entry read, and all digests so far, sorted.
        self._cached: dict[str, tuple[int, Digests]] = {}
        self._size = 0

    def digests(self, names: Iterable[str]) -> Digests:
        """Sorted, and each once."""
        import numpy as np

        keyed, digests = hashlib.blake2s(key=self._keys.data_key("seen rows"), digest_size=8), []
        for name in names:
            (digest := keyed.copy()).update(name.encode(errors="surrogatepass"))
            digests.append(digest.digest())
        # np.unique takes several times as long.
        ordered = np.sort(np.frombuffer(b"".join(digests), "<u8"))
        return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])

    def unseen(self, user: str, digests: Digests) -> Digests:
        """Must not follow `add` inside one transaction, which could yet be rolled back."""
        seen = self._read(user)
        return (
            digests[seen.take(seen.searchsorted(digests), mode="clip") != digests] if len(seen) else digests
        )

    def add(self, user: str, digests: Digests, now: float) -> None:
        """Call it in the transaction that found them unseen."""
        if len(digests):
            [(last,)] = self._database.run("SELECT max(number) FROM seen_rows WHERE user_name = ?", (user,))
            # From the clock, so that no number is used again once the entries before it have expired.
            number = max((last or 0) + 1, int(now * 1000))
            self._database.run(
                "INSERT INTO seen_rows VALUES (?, ?, ?, ?)",
                (user, number, digests.tobytes(), now + REMEMBERED_SECONDS),
            )

    def _read(self, user: str) -> Digests:
        import numpy as np

        last, seen = self._cached.pop(user, None) or (0, np.empty(0, "<u8"))
        self._size -= len(seen)
        if rows := self._database.run(
            "SELECT number, digests FROM seen_rows WHERE user_name = ? AND number > ? ORDER BY number",
            (user, last),
        ):
            added = np.sort(np.frombuffer(b"".join(digests for _, digests in rows), "<u8"))
            last, seen = rows[-1][0], np.insert(seen, seen.searchsorted(added), added)
        while self._size > _CACHED_DIGESTS or len(self._cached) >= _CACHED_USERS:
            self._size -= len(self._cached.pop(next(iter(self._cached)))[1])
        self._cached[user] = last, seen
        self._size += len(seen)
        return seen
