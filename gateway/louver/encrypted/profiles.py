"""The named parameters, and the only code that makes a SEAL context.

Each profile has 128-bit security by the Homomorphic Encryption Standard's table. No context is ever read
from outside, as Pyfhel would load an insecure one. Stored data names its profile, so none may change.
"""

import ctypes
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from louver.encrypted.envelopes import damaged
from louver.errors import BAD_VALUE, Refusal
from louver.extras import need

Integers: TypeAlias = NDArray[np.int64]
Ciphertext: TypeAlias = Any

SECURITY: Final = 128
# A table's numbers are cut into such digits in every profile, so that it can move from one to another.
DIGIT_BITS: Final = 19


@dataclass(frozen=True)
class Profile:
    """BFV, which is exact, with a plaintext modulus of `plain_bits`; or CKKS where that is 0.

    `primes` are sizes in bits. Of several, the last holds no data and only serves to lessen noise.
    `factors` of a table's digits can be multiplied. `lanes` numbers share a slot, which rules out all but
    addition.
    """

    degree: int
    primes: tuple[int, ...]
    plain_bits: int = 0
    factors: int = 0
    lanes: int = 1

    @property
    def slots(self) -> int:
        """How many numbers a ciphertext holds. BFV's last slot stays 0, so that a bad decryption shows."""
        return (self.degree - 1) * self.lanes if self.plain_bits else self.degree // 2

    @property
    def capacity(self) -> int:
        """No number may pass this size, or it would wrap. The modulus is a little under its power of two."""
        return (1 << self.plain_bits // self.lanes - 1) * 63 // 64

    @property
    def ciphertext_bytes(self) -> int:
        return 16 * self.degree * max(len(self.primes) - 1, 1)


PROFILES: Final = {
    "standard": Profile(8192, (60, 60, 60, 20), 46, factors=2),
    "sums": Profile(4096, (60,), 46, factors=1, lanes=2),
    "deep": Profile(16384, (60, 60, 60, 60, 60, 24), 59, factors=3),
    "tally": Profile(4096, (46, 46, 17), 60),
    "look-up": Profile(4096, (46, 46, 17), 33),
    "scores": Profile(8192, (60, 60, 20)),
    "small-scores": Profile(8192, (60, 20)),
}


def table_profile(name: str) -> Profile:
    choices = [known for known, profile in PROFILES.items() if profile.factors]
    if name not in choices:
        raise Refusal(BAD_VALUE, f'there is no profile "{name}" for tables; use {", ".join(choices)}')
    return PROFILES[name]


class Cipher:
    """A profile's context, with whichever keys it is given. Adding and multiplying need none."""

    def __init__(self, name: str, public: bytes = b"", secret: bytes = b"", rotation: bytes = b"") -> None:
        need("he", "Pyfhel")
        from Pyfhel import PyCtxt, Pyfhel

        _hold_memory_pool()
        self.profile = profile = PROFILES[name]
        self.seal = seal = Pyfhel()
        self._ciphertext = PyCtxt
        if sum(profile.primes) > seal.maxBitCount(profile.degree, SECURITY):
            raise ValueError(f"profile {name} has less than {SECURITY}-bit security")
        # Told a security level, Pyfhel ignores BFV's primes; so the level is checked above instead.
        scheme = {"scheme": "bfv", "t_bits": profile.plain_bits} if profile.plain_bits else _CKKS
        seal.contextGen(n=profile.degree, qi_sizes=list(profile.primes), sec=0, **scheme)
        loaders = seal.from_bytes_public_key, seal.from_bytes_secret_key, seal.from_bytes_rotate_key
        try:
            for load, key in zip(loaders, (public, secret, rotation), strict=True):
                if key:
                    load(key)
        except (RuntimeError, ValueError):
            raise damaged("a key", f"it does not fit the profile {name}") from None

    def encrypt(self, numbers: Integers) -> bytes:
        """One ciphertext. The slots that `numbers` does not fill hold 0."""
        profile = self.profile
        lane = profile.degree - 1 if profile.lanes == 2 else profile.degree
        # Also a contiguous copy, since Pyfhel ignores strides.
        slots, lower, upper = np.zeros(profile.degree, np.int64), numbers[:lane], numbers[lane:]
        np.left_shift(upper, profile.plain_bits // 2, out=slots[: len(upper)])
        slots[: len(lower)] += lower
        return dump(self.seal.encryptInt(slots))

    def decrypt(self, data: bytes, witness: int = -1) -> Integers:
        """The slots. Any fault changes all of them, so it shows in the slot `witness`, which should be 0."""
        slots: Integers = self.seal.decodeInt(self.seal.decryptPtxt(self.load(data)))
        if slots[witness]:
            raise damaged("the answer", "it does not decrypt, so it was altered or made under another key")
        return (
            np.concatenate(carry(slots[:-1], self.profile.plain_bits // 2))
            if self.profile.lanes == 2
            else slots
        )

    def load(self, data: bytes) -> Ciphertext:
        try:
            return self._ciphertext(pyfhel=self.seal, bytestring=data, scheme=self.seal.scheme)
        except (RuntimeError, ValueError):
            raise damaged("a ciphertext", "it does not fit its profile") from None


@lru_cache(8)
def kept_cipher(name: str, *, public: bytes = b"", rotation: bytes = b"") -> Cipher:
    """For keys that come again and are no secret: making a context is much of a ballot or a small look-up."""
    return Cipher(name, public, rotation=rotation)


# Every call names its own scale, but Pyfhel warns of any default that is not about 1 or a prime's size.
_CKKS: Final[dict[str, Any]] = {"scheme": "ckks", "scale": 1.5}


@cache
def _hold_memory_pool() -> None:
    """Keeps a small context with no keys for ever, so that SEAL's memory pool is never freed.

    On Linux two of Pyfhel's libraries each release that one pool as the process exits. The second would
    write to freed memory, which now and then aborts a program that has finished its work.
    """
    from Pyfhel import Pyfhel

    holder = Pyfhel()
    holder.contextGen(n=1024, qi_sizes=[27], sec=0, **_CKKS)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


def dump(ciphertext: Ciphertext) -> bytes:
    """The ciphertext's bytes, uncompressed, as not every build of Pyfhel can decompress."""
    data: bytes = ciphertext.to_bytes("none")
    return data


def carry(numbers: Integers, bits: int) -> tuple[Integers, Integers]:
    """The lowest signed digit of each number, and the rest."""
    rest = (numbers + (1 << bits - 1)) >> bits
    return numbers - (rest << bits), rest
