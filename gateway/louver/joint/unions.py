"""The union of the parties' sets of keys, by secure sums, so that nobody learns whose each key is.

A key goes into a row of a table that its hash picks, as a count of 1 and its bytes. Equal keys add up in one
row, which is then a multiple of the key. Different keys that meet spoil each other's checksum, and try again
under another hash. So the tables follow from the keys and from how many parties have each.
"""

import hashlib
import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Final

import numpy as np
from numpy.typing import NDArray

from louver.errors import TOO_BIG, Refusal

Words = NDArray[np.int64]

_CHECK: Final = 16
_ROWS_TO_A_KEY: Final = 3
# Keys share a table with those of about their length: up to 2^n words of four bytes.
_WIDTHS: Final = 2 ** np.arange(32)
_MOST_WORDS: Final = 30_000_000


def unite(own: Collection[bytes], add_up: Callable[[Words], Words]) -> list[bytes]:
    """The sorted union of all parties' keys. Every party calls this at once, with its secure sum."""
    found: set[bytes] = set()
    left = {key: _packed(key) for key in own}
    for attempt in itertools.count():
        widths = np.array([len(words) for words in left.values()])
        counts = add_up((widths == _WIDTHS[:, None]).sum(1, np.int64)).tolist()
        shapes = {w: (n * _ROWS_TO_A_KEY, 1 + w) for w, n in zip(_WIDTHS.tolist(), counts, strict=True) if n}
        if not shapes:
            break
        if sum(abs(rows) * columns for rows, columns in shapes.values()) > _MOST_WORDS:
            raise Refusal(TOO_BIG, "the parties have too many groups between them", "Ask for fewer groups.")
        for width, shape in shapes.items():
            table = np.zeros(shape, np.int64)
            for key, words in left.items():
                if len(words) == width:
                    row = table[int.from_bytes(_digest(b"%d:%b" % (attempt, key))) % len(table)]
                    row[0] += 1
                    row[1:] += words
            found.update(_keys_in(add_up(table)))
        left = {key: words for key, words in left.items() if key not in found}
    return sorted(found)


def _packed(key: bytes) -> NDArray[np.uint32]:
    body = _digest(key) + key + b"\1"
    return np.frombuffer(body.ljust(4 << ((len(body) - 1) // 4).bit_length(), b"\0"), "<u4")


def _keys_in(table: Words) -> Iterator[bytes]:
    used = table[table[:, 0] > 0]
    for words in (used[:, 1:] // used[:, :1]).astype("<u4"):
        body = words.tobytes().rstrip(b"\0")[:-1]
        if _digest(key := body[_CHECK:]) == body[:_CHECK]:
            yield key


def _digest(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=_CHECK).digest()
