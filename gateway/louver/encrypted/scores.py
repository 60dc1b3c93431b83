"""Private prediction: a linear model's scores, from features that the worker never sees (CKKS).

Two features share a complex slot, as the real part of (x + iy)(v - iw) is xv + yw. Features are scaled by
the model's weights and never by their own size, which would show it; only the profile that is chosen for
thousands of rows at once tells whether all are small. A decrypted score never goes back to the worker, since
with its ciphertext it would give away the key.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Final, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from louver.encrypted.digits import OVERFLOW
from louver.encrypted.envelopes import damaged
from louver.encrypted.keys import Keys, fingerprint
from louver.encrypted.messages import CHANGED
from louver.encrypted.profiles import PROFILES, Cipher, dump
from louver.errors import BAD_VALUE, TOO_BIG, Refusal

Floats: TypeAlias = NDArray[np.float64]

_SLOTS: Final = PROFILES["scores"].slots
_MOST_CIPHERTEXTS: Final = 128
_MOST_FEATURES: Final = 20_000
_MOST_OUTPUTS: Final = 256


class Reach(NamedTuple):
    """What a profile can score. These sizes fill its modulus, and keep errors under 1e-4.

    Each feature adds noise. Columns can share a ciphertext only where weights have bits to spare.
    """

    feature_bits: int
    weight_bits: int
    largest_row: int
    most_features: int
    shares: bool


_REACHES: Final = {
    "scores": Reach(35, 52, 2**30, _MOST_FEATURES, shares=True),
    "small-scores": Reach(30, 21, 2**7, 64, shares=False),
}


class Card(msgspec.Struct):
    """What a client is told of a model. `classes` is empty for a regression.

    `scales` are the least powers of two above each feature's weights. `encoding` turns named columns into
    features, for a model that Louver trained; otherwise `features` may name them.
    """

    fingerprint: str
    scales: list[float]
    intercept: list[float]
    classes: list[str | int | float | bool]
    features: list[str]
    encoding: bytes


class Linear(msgspec.Struct):
    """`weights` has a row for each feature and a column for each output."""

    weights: list[list[float]]
    intercept: list[float]
    classes: list[str | int | float | bool]
    features: list[str] = []
    encoding: bytes = b""

    def card(self) -> Card:
        """Refuses a model whose parts do not fit each other."""
        count, outputs = len(self.weights), len(self.intercept)
        if count > _MOST_FEATURES or outputs > _MOST_OUTPUTS:
            raise Refusal(
                TOO_BIG, f"a model has at most {_MOST_FEATURES:,} features and {_MOST_OUTPUTS} outputs"
            )
        if (
            not outputs
            or {len(row) for row in self.weights} != {outputs}
            or len(self.features) not in (0, count)
        ):
            raise Refusal(
                BAD_VALUE, "a model needs a weight for each feature and an intercept, for each output"
            )
        if self.classes and len(self.classes) != max(outputs, 2):
            raise Refusal(BAD_VALUE, "a model needs an output for each class, or one for two classes")
        largest = np.abs(self.weights).max(axis=1)
        if not (np.isfinite(largest).all() and np.isfinite(self.intercept).all()):
            raise Refusal(BAD_VALUE, "a model's weights and intercept must be finite")
        scales = np.ldexp(np.sign(largest), np.frexp(largest)[1]).tolist()
        mark = fingerprint(msgspec.msgpack.encode(self))
        return Card(mark, scales, self.intercept, self.classes, self.features, self.encoding)


class Batch(msgspec.Struct):
    """Features on the way there, and a ciphertext for each output on the way back."""

    model: str
    profile: str
    rows: int
    ciphertexts: list[bytes]

    @property
    def together(self) -> int:
        """How many pairs of columns share a ciphertext, as they do when there are few rows."""
        return _SLOTS // self.rows if reach_of(self.profile).shares else 1


def reach_of(profile: str) -> Reach:
    if profile not in _REACHES:
        raise Refusal(
            BAD_VALUE, f'there is no profile "{profile}" for predictions; use {", ".join(_REACHES)}'
        )
    return _REACHES[profile]


def encrypt(keys: Keys, profile: str | None, card: Card, features: Floats) -> Iterator[Batch]:
    """Encrypts the features in batches, after checking that no row's score can overflow."""
    values, sizes = _scaled(card, features)
    small = _REACHES["small-scores"]
    # With fewer rows, the wider profile is the faster, as its columns share ciphertexts.
    if profile is None and len(values) > _SLOTS // 2 and len(card.scales) <= small.most_features:
        profile = "small-scores" if sizes.max() < small.largest_row else None
    reach = reach_of(profile := profile or "scores")
    if len(card.scales) > reach.most_features:
        raise Refusal(TOO_BIG, f"this profile takes at most {reach.most_features:,} features")
    if not (fits := sizes < reach.largest_row).all():
        raise Refusal(
            OVERFLOW,
            f"the score of row {fits.argmin()} could overflow: its features are infinite or too large",
            f"Here the sizes of a row's weighted features may add up to {reach.largest_row // 2:,}.",
        )
    pairs, seal = _paired(values.T), keys.cipher(profile).seal
    step = _SLOTS // -(-len(pairs) // _MOST_CIPHERTEXTS)
    for start in range(0, len(features), step):
        some = pairs[:, start : start + step]
        batch = Batch(card.fingerprint, profile, some.shape[1], [])
        for slots in _packed(some, batch.together):
            batch.ciphertexts.append(dump(seal.encryptComplex(slots, scale_bits=reach.feature_bits)))
        yield batch


def score(cipher: Cipher, model: Linear, batch: Batch) -> Batch:
    """The worker's side: each output's scores, encrypted and without the intercept."""
    card, seal, bits = model.card(), cipher.seal, reach_of(batch.profile).weight_bits
    if batch.model != card.fingerprint:
        raise Refusal(CHANGED, "the model was replaced during the prediction", "Try again.")
    pairs = _paired(np.array(model.weights) / np.array([[scale or 1] for scale in card.scales])).conj()
    if not 0 < batch.rows <= _SLOTS or len(batch.ciphertexts) != -(-len(pairs) // batch.together):
        raise damaged("the batch of features", "its size does not fit the model")
    features, outputs, together = list(map(cipher.load, batch.ciphertexts)), [], batch.together
    for weights in pairs.T:
        total = None
        for start, column in zip(range(0, len(pairs), together), features, strict=True):
            plain = _encoded(cipher, weights[start : start + together].tobytes(), together, bits)
            part = seal.multiply_plain(column, plain, True)
            total = part if total is None else seal.add(total, part)
        outputs.append(dump(total))
    return msgspec.structs.replace(batch, ciphertexts=outputs)


def decrypt(keys: Keys, card: Card, asked: Batch, answer: Batch) -> Floats:
    """A row for each row, and a column for each output."""
    cipher, together = keys.cipher(asked.profile), asked.together
    slots = np.array([cipher.seal.decryptComplex(cipher.load(data)) for data in answer.ciphertexts])
    if np.abs(slots).max() > 2 * reach_of(asked.profile).largest_row:
        raise damaged("the answer", "it does not decrypt, so it was altered or made under another key")
    blocks = slots.real[:, : _SLOTS - _SLOTS % together].reshape(len(slots), together, -1)
    scores: Floats = blocks.sum(axis=1).T[: asked.rows] + card.intercept
    return scores


@lru_cache(_MOST_CIPHERTEXTS)
def _encoded(cipher: Cipher, weights: bytes, together: int, bits: int) -> object:
    pairs, least = np.frombuffer(weights, np.complex128), 2.0**-bits
    (slots,) = _packed(np.broadcast_to(pairs[:, None], (len(pairs), _SLOTS // together)), together)
    # SEAL cannot multiply by what rounds to 0, so such weights become the least that does not.
    if np.abs(pairs).max() < 2 * least * together:
        slots += least if slots.real.mean() >= 0 else -least
    return cipher.seal.encodeComplex(slots, scale_bits=bits)


def _scaled(card: Card, features: Floats) -> tuple[Floats, Floats]:
    """The scaled features, and each row's size. A missing one counts as 0, as a NaN would spoil all rows."""
    if features.ndim != 2 or features.shape[1] != len(card.scales):
        raise Refusal(BAD_VALUE, f"the model takes rows of {len(card.scales)} features, not {features.shape}")
    with np.errstate(all="ignore"):
        values: Floats = features * card.scales
        values[np.isnan(features)] = 0
        return values, np.abs(values).sum(axis=1)


def _paired(rows: Floats) -> NDArray[np.complex128]:
    pairs = rows[::2].astype(np.complex128, order="C")
    pairs.imag[: len(rows) // 2] = rows[1::2]
    return pairs


def _packed(pairs: NDArray[np.complex128], together: int) -> Iterator[NDArray[np.complex128]]:
    for start in range(0, len(pairs), together):
        slots, some = np.zeros(_SLOTS, np.complex128), pairs[start : start + together]
        slots[: _SLOTS - _SLOTS % together].reshape(together, -1)[: len(some), : some.shape[1]] = some
        yield slots
