"""The masks that are a keyed digest of the value: `hash` and `fake`. Their results may never change."""

from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.masks.aes import Aes, Words
from louver.masks.number_tokens import to_uuid, to_uuids
from louver.masks.rows import from_rows, lengths_of, one_by_one, piecewise, to_hex, to_octets, to_rows
from louver.masks.stand_ins import Recipe

# Rows are padded to the longest among them, so longer values are digested singly.
LONGEST: Final = 256

# Five bits of each of the digest's bytes: 80 bits in 16 characters.
_BASE32: Final = b"abcdefghijklmnopqrstuvwxyz234567" * 8


def digests_of(aes: Aes, values: pa.StringArray) -> Words:
    lengths = lengths_of(values)
    return aes.digests(to_rows(values, lengths), lengths)


class _Digested:
    def __init__(self, key: bytes) -> None:
        self._aes = Aes(key)

    def spell(self, digest: int) -> str:
        raise NotImplementedError

    def spell_many(self, digests: Words) -> pa.StringArray:
        raise NotImplementedError

    def one(self, value: str) -> str:
        return self.spell(self._aes.digest(value.encode()))

    def many(self, values: pa.StringArray) -> pa.StringArray:
        long = lengths_of(values) > LONGEST, one_by_one(self.one)
        return piecewise(values, [long], lambda rest: self.spell_many(digests_of(self._aes, rest)))


class TextHashes(_Digested):
    def spell(self, digest: int) -> str:
        return digest.to_bytes(16).translate(_BASE32).decode()

    def spell_many(self, digests: Words) -> pa.StringArray:
        letters = to_octets(digests).tobytes().translate(_BASE32)
        return from_rows(np.frombuffer(letters, np.uint8).reshape(-1, 16))


class NumberHashes(_Digested):
    def spell(self, digest: int) -> str:
        return str(int.from_bytes(digest.to_bytes(16)[:8], signed=True))

    def spell_many(self, digests: Words) -> pa.StringArray:
        return pc.cast(pa.array(digests[0].view(np.int64)), pa.string())


class UuidHashes(_Digested):
    def spell(self, digest: int) -> str:
        return to_uuid(digest)

    def spell_many(self, digests: Words) -> pa.StringArray:
        return to_uuids(digests)


class ByteHashes(_Digested):
    def spell(self, digest: int) -> str:
        return f"\\x{digest:032x}"

    def spell_many(self, digests: Words) -> pa.StringArray:
        return pc.binary_join_element_wise("\\x", from_rows(to_hex(digests)), "")


class StandIns(_Digested):
    def __init__(self, key: bytes, recipe: Recipe, length: int | None) -> None:
        super().__init__(key)
        self._parts = recipe.parts
        self._columns = [pa.array(part, pa.string()) for part in recipe.parts]
        self._length = length

    def spell(self, digest: int) -> str:
        number, text = digest >> 64, ""
        for part in self._parts:
            number, choice = divmod(number, len(part))
            text += part[choice]
        return text[: self._length].rstrip(" ")

    def spell_many(self, digests: Words) -> pa.StringArray:
        numbers, chosen = digests[0], []
        for part in self._columns:
            numbers, choices = np.divmod(numbers, len(part))
            chosen.append(part.take(choices))
        texts = pc.binary_join_element_wise(*chosen, "")
        if self._length is None:
            return texts
        return pc.ascii_rtrim(pc.utf8_slice_codeunits(texts, 0, self._length), " ")


HASHES: Final = {"text": TextHashes, "number": NumberHashes, "uuid": UuidHashes, "bytea": ByteHashes}
