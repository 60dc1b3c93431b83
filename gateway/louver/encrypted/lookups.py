"""Private look-up: the worker reads a whole list, and cannot tell which entry it gave.

Entries are hashed into one bucket a slot. The question encrypts 1 in one slot. The worker multiplies it by
each word of all the buckets, rotating as it goes, so that the one bucket comes back spread over the slots.
An entry is stored under a hash of its key and masked by another, so it opens only to one who has the key.
"""

import hashlib
import secrets
import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import Any, Final

import msgspec
import numpy as np

from louver.encrypted.keys import Keys
from louver.encrypted.messages import CHANGED
from louver.encrypted.profiles import PROFILES, dump, kept_cipher
from louver.errors import BAD_VALUE, TOO_BIG, Refusal

PROFILE: Final = "look-up"

_BUCKETS: Final = PROFILES[PROFILE].degree
# SEAL's slots are two rings, each of which rotates by itself.
_RING: Final = _BUCKETS // 2
_TAG: Final = 12
_WORD: Final = np.dtype("<i4")
_MOST_VALUE_BYTES: Final = 4096
_MOST_BYTES: Final = 96 << 20


class Index(msgspec.Struct):
    """What a reader needs before asking. `width` is a bucket's size in bytes."""

    salt: bytes
    width: int


class List(msgspec.Struct):
    index: Index
    buckets: bytes


class Question(msgspec.Struct):
    salt: bytes
    rotation: bytes
    choice: bytes


def build(entries: Iterable[tuple[Any, Any]]) -> List:
    salt, buckets = secrets.token_bytes(16), [bytearray() for _ in range(_BUCKETS)]
    encode, seen = msgspec.msgpack.Encoder(enc_hook=_plain).encode, dict[bytes, bytes]()
    for key, value in entries:
        try:
            content = encode(value)
        except OverflowError:
            raise Refusal(BAD_VALUE, "a number in an entry must fit in 64 bits") from None
        if len(content) > _MOST_VALUE_BYTES:
            raise Refusal(TOO_BIG, f"an entry is over the limit of {_MOST_VALUE_BYTES:,} bytes")
        bucket, tag, mask = _hashed(salt, key, 2 + len(content))
        if tag not in seen:
            buckets[bucket] += tag + _xor(len(content).to_bytes(2) + content, mask)
            if len(buckets[bucket]) * _BUCKETS > _MOST_BYTES:
                raise Refusal(TOO_BIG, f"the list is over the limit of {_MOST_BYTES >> 20} MB")
        if seen.setdefault(tag, content) != content:
            raise Refusal(BAD_VALUE, "the list has one key twice, with different values")
    width = (max(map(len, buckets)) // _WORD.itemsize + 1) * _WORD.itemsize
    # Random padding hides where entries end, and SEAL cannot multiply by zeros.
    return List(Index(salt, width), b"".join(one + secrets.token_bytes(width - len(one)) for one in buckets))


def ask(keys: Keys, index: Index, key: Any) -> Question:
    choice = np.zeros(_BUCKETS, np.int64)
    choice[_hashed(index.salt, key, 0)[0]] = 1
    return Question(index.salt, keys.pair(PROFILE).rotation, keys.cipher(PROFILE).encrypt(choice))


def answer(listed: List, question: Question) -> list[bytes]:
    """The worker's side: the chosen bucket, still encrypted."""
    if question.salt != listed.index.salt or not question.rotation:
        raise Refusal(CHANGED, "the list was replaced during the look-up", "Try again.")
    cipher = kept_cipher(PROFILE, rotation=question.rotation)
    seal, choice = cipher.seal, cipher.load(question.choice)
    words = np.frombuffer(listed.buckets, _WORD).reshape(_BUCKETS, -1).T
    answers = []
    for start in range(0, len(words), _RING):
        total = None
        for word in words[start : start + _RING]:
            part = seal.multiply_plain(choice, seal.encodeInt(np.ascontiguousarray(word, np.int64)), True)
            total = part if total is None else seal.add(seal.rotate(total, 1), part)
        answers.append(dump(total))
    return answers


def find(keys: Keys, index: Index, key: Any, answers: list[bytes]) -> tuple[bool, Any]:
    """Whether the key is in the list, and its value."""
    bucket, tag, mask = _hashed(index.salt, key, 2 + _MOST_VALUE_BYTES)
    content = b""
    for start, data in zip(range(0, index.width // _WORD.itemsize, _RING), answers, strict=True):
        words = min(index.width // _WORD.itemsize - start, _RING)
        ring = keys.cipher(PROFILE).decrypt(data, witness=bucket ^ _RING).reshape(2, _RING)[bucket // _RING]
        content += ring[np.arange(bucket - words + 1, bucket + 1) % _RING].astype(_WORD).tobytes()
    if (at := content.find(tag)) < 0:
        return False, None
    entry = _xor(content[at + _TAG :][: len(mask)], mask)
    return True, msgspec.msgpack.decode(entry[2 : 2 + int.from_bytes(entry[:2])])


def _hashed(salt: bytes, key: Any, length: int) -> tuple[int, bytes, bytes]:
    """A key's bucket, its tag, and a mask of `length` bytes."""
    if not isinstance(key, str):
        if not (isinstance(key, Integral) or (isinstance(key, float) and key.is_integer())):
            raise Refusal(BAD_VALUE, f"a key is text or a whole number, not {type(key).__name__}")
        key = str(int(key))
    text = unicodedata.normalize("NFC", key).encode(errors="surrogatepass")
    digest = hashlib.shake_256(salt + text).digest(2 + _TAG + length)
    return int.from_bytes(digest[:2]) % _BUCKETS, digest[2 : 2 + _TAG], digest[2 + _TAG :]


def _xor(data: bytes, mask: bytes) -> bytes:
    return (int.from_bytes(data) ^ int.from_bytes(mask[: len(data)])).to_bytes(len(data))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise Refusal(BAD_VALUE, f"an entry holds text, numbers, lists and dicts, not {type(value).__name__}")
