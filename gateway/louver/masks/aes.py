"""AES on a block for every row at once, and a keyed digest that is the same for one value and for many."""

import threading
from typing import Final

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Octets = NDArray[np.uint8]
Counts = NDArray[np.int64]

BLOCK: Final = 16


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % BLOCK)


class Aes(threading.local):
    """Blocks are two rows of words, the high halves first. Each thread gets a cipher of its own."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()

    def blocks(self, blocks: Words) -> Words:
        count = blocks.shape[1]
        # The cipher asks for a block of room beyond what it writes.
        clear, sealed = np.empty((count, 2), ">u8"), np.empty((count + 1, 2), ">u8")
        clear[:, 0], clear[:, 1] = blocks
        self._cipher.update_into(clear.data.cast("B"), sealed.data.cast("B"))
        return sealed[:count].T.astype(np.uint64, order="C")

    def chain(self, first: Words, rows: Octets, lengths: Counts) -> Words:
        """The CBC-MAC of the block `first` and then each row, as far as the block in which it ends."""
        state = self.blocks(first)
        words = rows.view(">u8").T
        for start in range(0, int(lengths.max()), BLOCK):
            following = self.blocks(state ^ words[start // 8 : start // 8 + 2])
            state = following if lengths.min() > start else np.where(lengths > start, following, state)
        return state

    def digest(self, data: bytes) -> int:
        """CBC-MAC with the length first, which makes it a pseudorandom function on strings of any length."""
        update, read = self._cipher.update, int.from_bytes
        state = read(update(len(data).to_bytes(BLOCK)))
        data = padded(data)
        for start in range(0, len(data), BLOCK):
            state = read(update((state ^ read(data[start : start + BLOCK])).to_bytes(BLOCK)))
        return state

    def digests(self, rows: Octets, lengths: Counts) -> Words:
        return self.chain(np.stack([np.zeros_like(lengths), lengths]).view(np.uint64), rows, lengths)
