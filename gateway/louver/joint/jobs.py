"""What the parties of one job can do together: tell each other things, and add up vectors in secret.

Each pair agrees on a key for the job, by X25519 under their certificates' signatures, so the leader can
neither read nor forge what it relays. For a sum, each pair draws a mask from its key, which one adds and the
other takes away (Bonawitz et al., "Practical Secure Aggregation", 2017, without recovery of dropouts). Any
parties who pool what they saw learn only the sum of the others' vectors. Masks also depend on every total
opened so far, so parties that were told different things add up to nothing but randomness.
"""

import asyncio
import hashlib
import hmac
import itertools
from collections.abc import Callable, Coroutine, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from fractions import Fraction
from typing import Annotated, Any, Final, Self, TypeVar

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Meta, Struct, msgpack

from louver.errors import BAD_VALUE, FORBIDDEN, Fault, Refusal
from louver.joint.credentials import Credentials, verify
from louver.joint.network import OUT_OF_PROTOCOL, Network, garbled
from louver.joint.unions import Words, unite
from louver.noise.accounting import Cost
from louver.noise.parties import Key, Parties
from louver_policies.joint import Joint

T = TypeVar("T")

# If set, it is called with the sender and body of each message that this party decrypts.
WITNESS: Final[ContextVar[Callable[[str, bytes], None] | None]] = ContextVar("witness", default=None)

_WORD: Final = np.dtype("<i8")
_PUBLIC_KEY: Final = 32
_STEP: Final = 32
_Fraction = Annotated[str, Meta(pattern=r"^[0-9]{1,400}(/[1-9][0-9]{0,400})?\Z")]


class _Offer(Struct):
    amount: _Fraction
    delta: _Fraction
    pure: bool


class Job(Parties):
    """Every party runs the same code on its own `Job`. `parties` are in one order for all."""

    def __init__(self, joint: Joint, network: Network, secrets: Mapping[str, bytes]) -> None:
        super().__init__(len(joint.parties), joint.overlap)
        self.parties, self.me, self.leader = tuple(joint.parties), network.me, network.leader
        self.leads = self.me == self.leader
        self.others = tuple(secrets)
        self._network, self._secrets = network, secrets
        self._ciphers = {
            way: (AESGCM(self.key(party, repr(way))), itertools.count())
            for party in self.others
            for way in ((self.me, party), (party, self.me))
        }
        self._history, self._witness = hashlib.sha256(), WITNESS.get()
        # A job that ends wakes its thread anyway. This timeout is for a loop that has stopped.
        self._loop, self._patience = asyncio.get_running_loop(), joint.deadline + 10
        # On the loop's shared pool, jobs that wait for each other could use up all the threads.
        self._thread = ThreadPoolExecutor(1, "joint")

    @classmethod
    async def begin(cls, joint: Joint, credentials: Credentials, network: Network, hello: bytes) -> Self:
        """Agrees on keys. It fails unless all were sent the same `hello`."""
        about = b"louver joint job" + hashlib.sha256(msgpack.encode((network.leader, hello))).digest()
        secret, others = (
            X25519PrivateKey.generate(),
            [party for party in joint.parties if party != network.me],
        )
        public = secret.public_key().public_bytes_raw()
        greeting = public + credentials.sign(about + public + network.me.encode())
        for party in others:
            network.send(party, greeting)
        secrets = {}
        for party in others:
            greeting = await network.receive(party)
            public, signature = greeting[:_PUBLIC_KEY], greeting[_PUBLIC_KEY:]
            verify(party, joint.parties[party].certificate, about + public + party.encode(), signature)
            secrets[party] = hmac.digest(
                about, secret.exchange(X25519PublicKey.from_public_bytes(public)), "sha256"
            )
        return cls(joint, network, secrets)

    def key(self, party: str, purpose: str) -> bytes:
        """32 bytes that only this party and that one have."""
        return hmac.digest(self._secrets[party], purpose.encode(), "sha256")

    def send(self, party: str, body: bytes) -> None:
        """Sends `body` encrypted, so that the leader who relays it cannot read it."""
        cipher, numbers = self._ciphers[self.me, party]
        self._network.send(party, cipher.encrypt(next(numbers).to_bytes(12), body, None))

    async def receive(self, party: str) -> bytes:
        sealed = await self._network.receive(party)
        cipher, numbers = self._ciphers[party, self.me]
        try:
            body = cipher.decrypt(next(numbers).to_bytes(12), sealed, None)
        except InvalidTag:
            raise garbled(party) from None
        if self._witness:
            self._witness(party, body)
        return body

    async def receive_as(self, party: str, type: type[T]) -> T:
        try:
            return msgpack.decode(await self.receive(party), type=type)
        except (ValueError, RecursionError):
            raise garbled(party) from None

    def tell(self, value: object) -> None:
        body = msgpack.encode(value)
        for party in self.others:
            self.send(party, body)

    async def exchange(self, value: T, type: type[T]) -> dict[str, T]:
        """Tells `value` to all, and gives every party's. None goes on before all have come this far."""
        self.tell(value)
        return {p: value if p == self.me else await self.receive_as(p, type) for p in self.parties}

    async def strictest(self, cost: Cost | None) -> Cost:
        """A cost within every party's, whose noise they add together. A party with no data gives None."""
        own = [_Offer(str(cost.amount), str(cost.delta), cost.pure)] if cost else []
        offers = {p: offer for p, some in (await self.exchange(own, list[_Offer])).items() for offer in some}
        if 0 < len(pure := [party for party, offer in offers.items() if offer.pure]) < len(offers):
            message = f"the budget of party {pure[0]} has no delta, and that of another party has one"
            raise Refusal(FORBIDDEN, message, "All parties' budgets need a delta, or all need delta: 0.")
        amount = min(Fraction(offer.amount) for offer in offers.values())
        return Cost(amount, min(Fraction(offer.delta) for offer in offers.values()), bool(pure), self)

    async def sum(self, vector: Words, step: object = "") -> Words:
        """The sum of all parties' vectors, modulo 2^64, with no noise. All must give the same `step`."""
        if vector.dtype != np.int64:
            raise Refusal(BAD_VALUE, "a secure sum takes 64-bit integers")
        self._history.update(repr((vector.shape, step)).encode())
        mark, masked = self._history.digest(), vector.astype(_WORD).ravel()
        for party in self.others:
            mask = words(self.key(party, f"mask {mark.hex()}"), len(masked))
            masked += mask if self.me < party else -mask
        if self.leads:
            for party in self.others:
                masked += await self._vector_of(party, mark, len(masked))
            total = masked
            for party in self.others:
                self.send(party, mark + total.tobytes())
        else:
            self.send(self.leader, mark + masked.tobytes())
            total = await self._vector_of(self.leader, mark, len(masked))
        self._history.update(total.tobytes())
        return total.astype(np.int64).reshape(vector.shape)

    async def _vector_of(self, party: str, mark: bytes, size: int) -> Words:
        body = await self.receive(party)
        if body[:_STEP] != mark or len(body) != _STEP + size * _WORD.itemsize:
            message = f"party {party} is adding up something else than {self.me} is, so nothing was opened"
            raise Fault(OUT_OF_PROTOCOL, message, "Check that their tables and policies are alike.")
        return np.frombuffer(body, _WORD, offset=_STEP)

    async def apart(self, function: Callable[..., T], *arguments: object) -> T:
        """Runs `function` on the job's own thread, where it may block in `total` and `union`."""
        return await self._loop.run_in_executor(self._thread, function, *arguments)

    def total(self, numbers: Iterable[int], step: object) -> list[int]:
        vector = np.array([int(number) % 2**64 for number in numbers], np.uint64).view(np.int64)
        return list(self._wait(self.sum(vector, step)).tolist())

    def union(self, keys: Iterable[Key]) -> list[Key]:
        own = set(map(msgpack.encode, keys))
        everyones = unite(own, lambda table: self._wait(self.sum(table, "union")))
        self.adopted = not own.issuperset(everyones)
        found = map(msgpack.decode, everyones)
        return [tuple(key) if isinstance(key, list) else key for key in found]  # type: ignore[misc]

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _wait(self, step: Coroutine[Any, Any, T]) -> T:
        try:
            self._network.check()
        except BaseException:
            step.close()
            raise
        return asyncio.run_coroutine_threadsafe(step, self._loop).result(self._patience)


def words(key: bytes, count: int) -> Words:
    """So many pseudo-random words, by AES-CTR. They look random to anyone who lacks the key."""
    stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(count * _WORD.itemsize)), _WORD)
