"""A tally: many users encrypt under the holder's public key, and only their total is ever kept.

The invitation carries a fingerprint of the terms, key included, so that a voter cannot be given another.
Nothing proves that a ballot is well formed; the count refuses totals that honest ballots cannot make.
"""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Final

import msgspec
import numpy as np

from louver.encrypted.digits import OVERFLOW
from louver.encrypted.envelopes import damaged
from louver.encrypted.keys import Keys, fingerprint
from louver.encrypted.profiles import PROFILES, Cipher, dump, kept_cipher
from louver.errors import BAD_VALUE, Refusal

PROFILE: Final = "tally"
MOST_BALLOTS: Final = 1_000_000
LEAST_BALLOTS: Final = 2


class Terms(msgspec.Struct):
    """A ballot picks one of `choices`; or, with `most`, gives each a whole number up to that."""

    key: str
    public: bytes
    choices: list[str]
    least: int
    most: int | None
    voters: list[str] | None
    # So that no ballot can be counted again in a later tally with the same terms.
    nonce: bytes

    def check(self) -> None:
        profile = PROFILES[PROFILE]
        if (
            {*map(type, self.choices)} - {str}
            or type(self.least) is not int
            or type(self.most or 0) is not int
        ):
            raise Refusal(BAD_VALUE, "choices are text, and least and most are whole numbers")
        if not 0 < len(set(self.choices)) == len(self.choices) <= profile.slots:
            raise Refusal(BAD_VALUE, f"a tally needs from 1 to {profile.slots:,} choices, all different")
        if (
            not LEAST_BALLOTS
            <= self.least
            <= (MOST_BALLOTS if self.voters is None else len(set(self.voters)))
        ):
            raise Refusal(BAD_VALUE, f"least must be from {LEAST_BALLOTS} to the number of voters")
        if self.most is not None and not 0 < self.most <= (limit := profile.capacity // MOST_BALLOTS):
            raise Refusal(OVERFLOW, f"most must be from 1 to {limit:,}, or the total could overflow")

    @property
    def fingerprint(self) -> str:
        return fingerprint(msgspec.msgpack.encode(self))

    @property
    def pledge(self) -> str:
        """The end of the invitation, where a voter can read how many ballots theirs will hide among."""
        return f"at-least-{self.least}-{self.fingerprint}"


class Ballots(msgspec.Struct):
    """One ballot, or the sum of many. `terms` is the fingerprint of the terms that they were cast under."""

    terms: str
    count: int = 0
    total: bytes = b""


def cast(terms: Terms, vote: str | Mapping[str, int]) -> Ballots:
    if isinstance(vote, Mapping) == (terms.most is None):
        form = "one choice" if terms.most is None else "a dict of a whole number for each choice"
        raise Refusal(BAD_VALUE, f"a ballot in this tally is {form}")
    amounts = vote if isinstance(vote, Mapping) else {vote: 1}
    if not set(amounts) <= set(terms.choices):
        raise Refusal(BAD_VALUE, f"the choices are: {', '.join(terms.choices)}")
    if not all(isinstance(one, Integral) and 0 <= one <= (terms.most or 1) for one in amounts.values()):
        raise Refusal(OVERFLOW, f"each amount must be a whole number from 0 to {terms.most:,}")
    numbers = np.array([amounts.get(choice, 0) for choice in terms.choices], np.int64)
    return Ballots(terms.fingerprint, 1, kept_cipher(PROFILE, public=terms.public).encrypt(numbers))


def add(cipher: Cipher, before: Ballots, ballot: Ballots) -> Ballots:
    """The worker's side: the total with one more ballot in it."""
    if ballot.terms != before.terms:
        raise Refusal(BAD_VALUE, "the ballot was made under another key, or for other terms")
    total = cipher.load(ballot.total)
    if total.size() != 2:
        raise damaged("the ballot", "it is not a fresh ciphertext")
    if before.count:
        cipher.seal.add(total, cipher.load(before.total))
    return Ballots(before.terms, before.count + 1, dump(total))


def count(keys: Keys, terms: Terms, ballots: Ballots) -> Sequence[int]:
    slots = keys.cipher(PROFILE).decrypt(ballots.total)
    totals: list[int] = slots[: len(terms.choices)].tolist()
    possible = slots.min() >= 0 and not slots[len(totals) :].any()
    if not possible or (
        max(totals) > terms.most * ballots.count if terms.most else sum(totals) != ballots.count
    ):
        raise damaged("the tally", "a ballot broke its terms")
    return totals
