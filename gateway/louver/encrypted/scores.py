"""Private prediction: a linear model's scores, from features that the worker never sees (CKKS).

Two features share a complex slot, as the real part of (x + iy)(v - iw) is xv + yw. Features are scaled by
the model's weights and never by their own size, which would show it. A decrypted score never goes back to
the worker, since with its ciphertext it would give away the key.
"""

from collections.abc import Iterator
from typing import Final, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from louver.encrypted.digits import OVERFLOW
from louver.encrypted.envelopes import damaged
from louver.encrypted.keys import fingerprint
from louver.encrypted.profiles import PROFILES, Cipher, dump
from louver.errors import BAD_VALUE, TOO_BIG, Refusal

Floats: TypeAlias = NDArray[np.float64]

PROFILE: Final = "scores"

_SLOTS: Final = PROFILES[PROFILE].slots
# With a row's size these take 117 of the modulus's 120 bits.
_FEATURE_BITS: Final = 35
_WEIGHT_BITS: Final = 52
_LARGEST_ROW: Final = 2.0**30
_MOST_CIPHERTEXTS: Final = 128
_MOST_FEATURES: Final = 100_000
_MOST_OUTPUTS: Final = 256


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
    rows: int
    ciphertexts: list[bytes]


def scaled(card: Card, features: Floats) -> Floats:
    """Refuses what would overflow. A missing feature counts as 0 here, as a NaN would spoil all rows."""
    if features.ndim != 2 or features.shape[1] != len(card.scales):
        raise Refusal(BAD_VALUE, f"the model takes rows of {len(card.scales)} features, not {features.shape}")
    with np.errstate(all="ignore"):
        values: Floats = np.where(np.isnan(features), 0, features) * card.scales
        fits = np.abs(values).sum(axis=1) < _LARGEST_ROW
    if not fits.all():
        raise Refusal(
            OVERFLOW,
            f"the score of row {fits.argmin()} could overflow: its features are infinite or too large",
            "A row's weighted features may add up to 500 million.",
        )
    return values


def encrypt(cipher: Cipher, card: Card, values: Floats) -> Iterator[Batch]:
    """Column by column. Where there are few rows, several columns share a ciphertext."""
    pairs = _paired(values.T)
    step = _SLOTS // -(-len(pairs) // _MOST_CIPHERTEXTS)
    for start in range(0, len(values), step):
        some = pairs[:, start : start + step]
        encrypted = [cipher.seal.encryptComplex(slots, scale_bits=_FEATURE_BITS) for slots in _packed(some)]
        yield Batch(card.fingerprint, some.shape[1], list(map(dump, encrypted)))


def score(cipher: Cipher, model: Linear, batch: Batch) -> Batch:
    """The worker's side."""
    card, seal = model.card(), cipher.seal
    if batch.model != card.fingerprint:
        raise Refusal("40001", "the model was replaced during the prediction", "Try again.")
    pairs = _paired(np.array(model.weights) / np.array([[scale or 1] for scale in card.scales])).conj()
    if not 0 < batch.rows <= _SLOTS or len(batch.ciphertexts) != -(-len(pairs) // (_SLOTS // batch.rows)):
        raise damaged("the batch of features", "its size does not fit the model")
    features, outputs = list(map(cipher.load, batch.ciphertexts)), []
    for weights in pairs.T:
        total = None
        for column, slots in zip(features, _packed(np.repeat(weights[:, None], batch.rows, 1)), strict=True):
            # SEAL cannot multiply by what rounds to 0, so such weights become the least that does not.
            if np.abs(slots).max() < 2.0 ** (1 - _WEIGHT_BITS) * _SLOTS:
                slots = slots + 2.0 ** (1 - _WEIGHT_BITS)
            part = seal.multiply_plain(column, seal.encodeComplex(slots, scale_bits=_WEIGHT_BITS), True)
            total = part if total is None else seal.add(total, part)
        outputs.append(dump(total))
    return Batch(batch.model, batch.rows, outputs)


def decrypt(cipher: Cipher, card: Card, batch: Batch) -> Floats:
    """A row for each row, and a column for each output."""
    slots = np.array([cipher.seal.decryptComplex(cipher.load(data)) for data in batch.ciphertexts])
    if np.abs(slots).max() > 2 * _LARGEST_ROW:
        raise damaged("the answer", "it does not decrypt, so it was altered or made under another key")
    blocks = slots.real[:, : _SLOTS - _SLOTS % batch.rows].reshape(len(slots), -1, batch.rows)
    scores: Floats = blocks.sum(axis=1).T + card.intercept
    return scores


def _paired(rows: Floats) -> NDArray[np.complex128]:
    pairs = rows[::2].astype(np.complex128, order="C")
    pairs.imag[: len(rows) // 2] = rows[1::2]
    return pairs


def _packed(pairs: NDArray[np.complex128]) -> Iterator[NDArray[np.complex128]]:
    together = _SLOTS // pairs.shape[1]
    for start in range(0, len(pairs), together):
        slots, some = np.zeros(_SLOTS, np.complex128), pairs[start : start + together]
        slots[: some.size] = some.ravel()
        yield slots
