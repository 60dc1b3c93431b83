"""FF1 (NIST SP 800-38G) under one key. Single values go to fastfpe, and columns to numpy; they agree.

A range that is no power of ten is permuted by cycle walking (Black and Rogaway, 2002): FF1 in radix 2,
on the fewest bits that hold the range, is repeated until the result falls inside it.
"""

from typing import Final, NamedTuple

import numpy as np
from fastfpe import ff1

from louver.masks.aes import BLOCK, Aes, Counts, Octets, Words, padded

SMALLEST_DOMAIN: Final = 10**6
DIGITS: Final = "0123456789"
# Up to these sizes a round takes one AES block, which is all that the column forms do.
MOST_DIGITS: Final = 19
MOST_BITS: Final = 192

_ROUNDS: Final = 10
# Walking this few values one by one costs less than the passes that they would still need.
_STRAGGLERS: Final = 16
_ONES: Final = np.uint64(2**64 - 1)


class Tweaks(NamedTuple):
    """A tweak for each row, or one for all. Each counts as padded with zeros to whole blocks."""

    rows: Octets
    lengths: Counts

    @classmethod
    def of(cls, tweak: bytes) -> "Tweaks":
        return cls(np.frombuffer(padded(tweak), np.uint8)[None], np.array([len(tweak)]))


def to_words(*numbers: int) -> Words:
    """A column of numbers, as `permute_many` takes them: three rows of words, the highest first."""
    octets = b"".join([number.to_bytes(MOST_BITS // 8) for number in numbers])
    return np.frombuffer(octets, ">u8").reshape(len(numbers), -1).T.astype(np.uint64, order="C")


def from_words(words: Words) -> list[int]:
    octets, width = words.T.astype(">u8").tobytes(), 8 * len(words)
    return [int.from_bytes(octets[start : start + width]) for start in range(0, len(octets), width)]


class Ff1:
    def __init__(self, key: bytes) -> None:
        self._key = key.hex()
        self._aes = Aes(key)

    def digits(self, digits: str, tweak: bytes, back: bool = False) -> str:
        result: str = (ff1.decrypt if back else ff1.encrypt)(self._key, padded(tweak).hex(), DIGITS, digits)
        return result

    def permute(self, number: int, size: int, tweak: bytes, back: bool = False) -> int:
        """The image of `number` under a permutation of `range(size)`."""
        step, spelled = ff1.decrypt if back else ff1.encrypt, padded(tweak).hex()
        last = f"{size - 1:b}"
        bits = step(self._key, spelled, "01", f"{number:b}".zfill(len(last)))
        while bits > last:
            bits = step(self._key, spelled, "01", bits)
        return int(bits, 2)

    def digits_many(self, numbers: Words, length: int, tweaks: Tweaks, back: bool = False) -> Words:
        """`digits` on numbers that are written with `length` digits."""
        sizes = np.uint64(10 ** (length // 2)), np.uint64(10 ** (length - length // 2))
        width = (int(sizes[1] - 1).bit_length() + 7) // 8
        start = self._start(10, np.array([length]), tweaks)
        left = numbers // sizes[1]
        right = numbers - left * sizes[1]
        block = np.empty((2, len(numbers)), np.uint64)
        block[0] = start[0]
        # Going back is the same rounds from the last, on exchanged halves, each subtracting what it added.
        way = -1 if back else 1
        left, right = (left, right)[::way]
        for round in range(_ROUNDS)[::way]:
            size = sizes[round % 2]
            np.bitwise_xor(right, start[1] ^ np.uint64(round << 8 * width), out=block[1])
            high, low = self._aes.blocks(block)
            high -= high // size * size
            if width > 4:
                for shift in (48, 32):
                    high = high << 16 | low >> shift & 0xFFFF
                    high -= high // size * size
            if back:
                high = size - high
            high += left
            left, right = right, np.minimum(high, high - size)
        left, right = (left, right)[::way]
        return left * sizes[1] + right

    def permute_many(
        self, numbers: Words, last: Words, bits: Counts, tweaks: Tweaks, back: bool = False
    ) -> Words:
        """`permute` on ranges that end with `last`, a number of `bits` bits: one for each row, or for all."""
        right_bits = bits - bits // 2
        words = 1 if right_bits.max() <= 64 else 2
        width = (right_bits + 7) // 8
        masks = _ones(bits // 2, words), _ones(right_bits, words)

        def halves(whole: Words) -> Words:
            return np.concatenate([_shifted(whole, right_bits, words), whole[-words:] & masks[1]])

        # A round's number stands just before the half, and its output is cut to a multiple of four bytes.
        counter = _shifted(np.ones((1, 1), np.uint64), -8 * width, 2)
        unused = (96 - 32 * ((width + 3) // 4)).astype(np.uint64)
        settings = [self._start(2, bits, tweaks), counter, unused[None], *masks, halves(last)]
        done = self._rounds(back, halves(numbers), *settings[:-1])
        rows, walked = np.arange(done.shape[1]), done
        while len(outside := np.flatnonzero(_exceeds(walked, settings[-1]))) > _STRAGGLERS:
            settings = [each if each.shape[1] == 1 else each.take(outside, axis=1) for each in settings]
            rows, walked = rows[outside], self._rounds(back, walked.take(outside, axis=1), *settings[:-1])
            done[:, rows] = walked
        joined = _shifted(done[:words], -right_bits, len(numbers))
        joined[-words:] |= done[words:]
        for row in rows[outside].tolist():
            tweak = tweaks.rows[row % len(tweaks.rows), : tweaks.lengths[row % len(tweaks.rows)]].tobytes()
            (number,), (end,) = from_words(joined[:, [row]]), from_words(last[:, [row % last.shape[1]]])
            joined[:, row] = to_words(self.permute(number, end + 1, tweak, back))[-len(joined) :, 0]
        return joined

    def _start(self, radix: int, length: Counts, tweaks: Tweaks) -> Words:
        """The CBC-MAC of all that precedes the last block, which is the same in every round."""
        high = (0x010201 << 40 | radix << 16 | _ROUNDS << 8) + length // 2
        low = (length << 32) + (tweaks.lengths + BLOCK - 1) // BLOCK * BLOCK
        first = np.stack(np.broadcast_arrays(high, low)).view(np.uint64)
        return self._aes.chain(first, *tweaks)

    def _rounds(
        self, back: bool, halves: Words, start: Words, counter: Words, unused: Words, *masks: Words
    ) -> Words:
        words, way = len(halves) // 2, -1 if back else 1
        left, right = (halves[:words], halves[words:])[::way]
        block = np.empty((2, halves.shape[1]), np.uint64)
        used = 64 - unused[0]
        for round in range(_ROUNDS)[::way]:
            np.bitwise_xor(start, counter * round, out=block)
            block[-words:] ^= right
            output = self._aes.blocks(block)
            total = output[-words:] >> unused
            total[-1] |= output[0] << used
            # `left - total` is `~(~left + total)`.
            left = ~left if back else left
            total += left
            if words == 2:
                total[0] += total[1] < left[1]
            total = ~total if back else total
            total &= masks[round % 2]
            left, right = right, total
        return np.concatenate([left, right][::way])


def _shifted(number: Words, by: Counts, words: int) -> Words:
    """The lowest `words` words of `number >> by`; a negative `by` shifts to the left."""
    result = np.zeros((words, max(number.shape[1], len(by))), np.uint64)
    least, most = int(by.min()), int(by.max())
    for place, target in enumerate(result[::-1]):
        for origin, word in enumerate(number[::-1]):
            gap = 64 * (place - origin)
            if least + gap < 64 and most + gap > -64:
                # numpy shifts by 64 or more to zero, and a negative count wraps around to more.
                count = (by + gap).view(np.uint64)
                target |= word >> count | word << -count
    return result


def _ones(bits: Counts, words: int) -> Words:
    return np.stack(
        [~(_ONES << np.maximum(bits - 64 * place, 0).view(np.uint64)) for place in range(words)][::-1]
    )


def _exceeds(numbers: Words, limits: Words) -> np.ndarray:
    greater: np.ndarray = numbers[-1] > limits[-1]
    for word, limit in zip(numbers[-2::-1], limits[-2::-1], strict=True):
        greater = (word > limit) | ((word == limit) & greater)
    return greater
