"""Answers that were paid for, kept so that the same question gets the same answer.

An answer expires by time alone. While one is being worked out its row is a claim, which tells other
askers to wait, and which lapses within seconds unless its owner renews it.
"""

import hmac
import math
import secrets
from collections.abc import Callable
from fractions import Fraction
from typing import Final

from msgspec import Struct

from louver.state.database import Database
from louver.state.keys import Keys, Seal

CLAIM_SECONDS: Final = 6


class Claim(Struct, frozen=True):
    """The right and the duty to work out an answer."""

    id: str
    question: bytes
    spend: Fraction


class Replays:
    """Times are seconds since 1970. Questions are stored as keyed hashes, and answers encrypted."""

    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._index_key = keys.data_key("replay index")
        self._seal = Seal(keys.data_key("replay answers"))

    def claim(
        self, question: bytes, spend: Fraction, now: float, pay: Callable[[], None]
    ) -> bytes | Claim | None:
        """An answer that cost at least `spend`; or None if one is on its way; or else a claim, which is
        written in one transaction with whatever `pay` writes."""
        digest = hmac.digest(self._index_key, question, "sha256")
        if not (found := self._find(digest, spend, now)):
            with self._database.writing():
                if not (found := self._find(digest, spend, now)):
                    pay()
                    self._database.run("DELETE FROM replays WHERE expires <= ?", (int(now),))
                    claim = Claim(secrets.token_hex(16), digest, spend)
                    self._put(claim, now + CLAIM_SECONDS, None)
                    return claim
        return self._best(found, digest)

    def kept(self, question: bytes, spend: Fraction, now: float) -> bytes | None:
        """The answer that `claim` would give, if there is one."""
        digest = hmac.digest(self._index_key, question, "sha256")
        return self._best(self._find(digest, spend, now), digest)

    def _best(self, found: list[tuple[Fraction, int, bytes | None]], digest: bytes) -> bytes | None:
        # The most exact answer, and of those the one that has been given longest.
        answers = [(-paid, expires, sealed) for paid, expires, sealed in found if sealed is not None]
        return self._seal.open(min(answers)[2], digest) if answers else None

    def renew(self, claim: Claim, now: float) -> None:
        self._database.run(
            "UPDATE replays SET expires = ? WHERE id = ? AND sealed IS NULL",
            (math.ceil(now + CLAIM_SECONDS), claim.id),
        )

    def keep(self, claim: Claim, answer: bytes, until: float) -> None:
        """If a power cut loses the answer, its question is paid for again, which is safe."""
        with self._database.counting():
            self._put(claim, until, self._seal.close(answer, claim.question))

    def give_up(self, claim: Claim) -> None:
        self._database.run("DELETE FROM replays WHERE id = ? AND sealed IS NULL", (claim.id,))

    def _find(self, digest: bytes, spend: Fraction, now: float) -> list[tuple[Fraction, int, bytes | None]]:
        rows = self._database.run(
            "SELECT spend, expires, sealed FROM replays WHERE question = ? AND expires > ?",
            (digest, int(now)),
        )
        return [
            (Fraction(paid), expires, sealed) for paid, expires, sealed in rows if Fraction(paid) >= spend
        ]

    def _put(self, claim: Claim, until: float, sealed: bytes | None) -> None:
        self._database.run(
            "INSERT INTO replays VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET expires = excluded.expires, sealed = excluded.sealed",
            (claim.id, claim.question, str(claim.spend), math.ceil(until), sealed),
        )
