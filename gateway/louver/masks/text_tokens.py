"""Tokens of text. Different texts get different tokens. They are released, so this may never change.

A text is numbered among all of its shape, and FF1 permutes that number with the shape as its tweak.
Four kinds of text are treated apart:

- a uuid gets the token that it would get in a uuid column, and nothing else gets a uuid;
- one to five digits get a token of eight, and the one in 900 texts of eight digits whose token is
  thereby taken gets a short one in return;
- any other shape with fewer than a million members is lengthened first;
- a long text is enciphered in pieces, each of which depends on all the others.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.masks.ascii_tokens import LONGEST, AsciiRows
from louver.masks.ff1 import MOST_BITS, MOST_DIGITS, SMALLEST_DOMAIN, Ff1, Tweaks, from_words, to_words
from louver.masks.number_tokens import UUID, UUID_LENGTH, UuidTokens
from louver.masks.rows import FEW, Many, flags, lengths_of, one_by_one, piecewise, to_rows
from louver.masks.shapes import (
    FILLER,
    MARK,
    Numbering,
    lengthened,
    numbering,
    places_of_secrets,
    prefix_for,
    shape_of,
    shortened,
)

_PIECE: Final = 128
_SHORT: Final = 5
_HOST: Final = 8
_SHUFFLE: Final = b"\xffshuffle"
_UNSTORABLE: Final = re.compile("[\0\ud800-\udfff]")
_SEPARATORS: Final = bytes(code for code in range(128) if not chr(code).isalnum())


def _guest(host: str) -> str | None:
    """The short text that these eight digits stand for, if any. `042` is enciphered as `00001042`."""
    digits = host.lstrip("0")
    return digits[1:] if digits.startswith("1") and 1 < len(digits) <= _SHORT + 1 else None


class TextTokens:
    def __init__(self, ff1: Ff1) -> None:
        self._ff1 = ff1
        self._uuids = UuidTokens(ff1)

    def one(self, value: str) -> str:
        if value.isdigit() and value.isascii():
            length = len(value)
            if length <= _SHORT:
                return self._ff1.digits(f"1{value}".zfill(_HOST), b"0" * _HOST)
            if length == _HOST:
                value = self._ff1.digits(value, _SHUFFLE)
                if guest := _guest(value):
                    return guest
            if length <= MOST_DIGITS:
                return self._ff1.digits(value, b"0" * length)
        if len(value) == UUID_LENGTH and UUID.fullmatch(value):
            return self._uuids.one(value)
        return self._walk(lengthened(value), back=False)

    def reverse(self, token: str) -> str | None:
        if token.isdigit() and token.isascii() and (length := len(token)) <= MOST_DIGITS:
            if length <= _SHORT:
                return self._ff1.digits(f"1{token}".zfill(_HOST), _SHUFFLE, back=True)
            value = self._ff1.digits(token, b"0" * length, back=True)
            return value if length != _HOST else _guest(value) or self._ff1.digits(value, _SHUFFLE, back=True)
        if _UNSTORABLE.search(token):
            return None
        if UUID.fullmatch(token):
            return self._uuids.reverse(token)
        if (text := self._walk(token, back=True)) == "":
            return None
        value = shortened(text)
        return value if value == text or self.one(value) == token else None

    def reverse_many(self, tokens: Sequence[str]) -> list[str | None]:
        """Short ASCII tokens go together. The kinds that are treated apart are left to `reverse`."""
        if len(tokens) < FEW:
            return list(map(self.reverse, tokens))
        short = [t for t in tokens if t.isascii() and "\0" not in t and UUID_LENGTH != len(t) <= LONGEST]
        found: dict[str, str] = {}
        if short:
            rows = AsciiRows(column := pa.array(short, pa.string()))
            hosted = (rows.digit_counts == _HOST) & (rows.lengths == _HOST)
            plain = column.filter(~(hosted | rows.too_large | (rows.sizes < SMALLEST_DOMAIN)))
            texts = AsciiRows(plain).tokens(self._ff1, back=True).to_pylist() if len(plain) else []
            pairs = zip(plain.to_pylist(), texts, strict=True)
            found = {token: text for token, text in pairs if not text.startswith(FILLER)}
        return [found.get(token) or self.reverse(token) for token in tokens]

    def _walk(self, text: str, back: bool) -> str:
        """Permutes the texts of this shape that are no uuid; empty if the shape has too few members."""
        text = self._permute(text, back)
        while len(text) == UUID_LENGTH and UUID.fullmatch(text):
            text = self._permute(text, back)
        return text

    def _permute(self, text: str, back: bool) -> str:
        shape = shape_of(text)
        tweak, digits = shape.encode(), text.encode().translate(None, _SEPARATORS)
        if digits.isdigit() and _SHORT < len(digits) <= MOST_DIGITS:
            return shape.replace("%", "%%").replace("0", "%s") % tuple(
                self._ff1.digits(digits.decode(), tweak, back)
            )
        secrets = places_of_secrets(shape) if len(text) >= 2 * _PIECE else ()
        cuts = secrets[_PIECE : len(secrets) - _PIECE + 1 : _PIECE]
        if not cuts:
            return self._piece(text, shape, tweak, back)

        # The head is enciphered under a digest of the clear tail, and the tail under one of that token.
        def head(tail: str) -> str:
            digest = hashlib.sha256(tweak + tail.encode()).digest()
            return self._piece(text[: cuts[0]], shape[: cuts[0]], b"\xffhead" + digest, back)

        def tail(head: str) -> str:
            common = b"\xfftail" + hashlib.sha256(tweak + head.encode()).digest()
            spans = enumerate(map(slice, cuts, [*cuts[1:], None]))
            return "".join(
                self._piece(text[span], shape[span], common + n.to_bytes(8), back) for n, span in spans
            )

        if back:
            clear = tail(text[: cuts[0]])
            return head(clear) + clear
        sealed = head(text[cuts[0] :])
        return sealed + tail(sealed)

    def _piece(self, text: str, shape: str, tweak: bytes, back: bool) -> str:
        texts = numbering(shape)
        if texts.size < SMALLEST_DOMAIN:
            return ""
        return texts.text(self._ff1.permute(texts.number(text), texts.size, tweak, back))

    def many(self, values: pa.StringArray) -> pa.StringArray:
        return piecewise(values, [(lengths_of(values) <= LONGEST, self._sort)], one_by_one(self.one))

    def _sort(self, values: pa.StringArray) -> pa.StringArray:
        """Sends each value to the column form for its kind, and the rare kinds to `one`."""
        rows = AsciiRows(values)
        lengths, digits = rows.lengths, rows.digit_counts
        singly = one_by_one(self.one)
        prefixed = (rows.octets[:, 0] == ord(FILLER)) & np.isin(rows.octets[:, 1], (ord(FILLER), ord(MARK)))
        small = rows.sizes < SMALLEST_DOMAIN
        cases: list[tuple[np.ndarray, Many]] = [
            (rows.too_large | prefixed, singly),
            (rows.not_ascii, self._beyond_ascii),
            ((lengths == UUID_LENGTH) & (rows.octets[:, _HOST] == ord("-")), self._maybe_uuids),
            ((digits == lengths) & (lengths > 0) & (small | (lengths == _HOST)), self._hosted),
            (small, self._lengthened),
        ]
        if not any(chosen.any() for chosen, _ in cases):
            return rows.tokens(self._ff1)
        return piecewise(values, cases, lambda rest: AsciiRows(rest).tokens(self._ff1))

    def _beyond_ascii(self, values: pa.StringArray) -> pa.StringArray:
        """Numbers each text by itself, and permutes all of the numbers together."""
        if len(values) < FEW:
            return one_by_one(self.one)(values)
        texts = list(map(lengthened, values.to_pylist()))
        shapes = list(map(shape_of, texts))
        fitting = [numbering(shape).size <= 2**MOST_BITS for shape in shapes]
        if not all(fitting):
            return piecewise(values, [(np.array(fitting), self._beyond_ascii)], one_by_one(self.one))
        numberings, tweaks = list(map(numbering, shapes)), pa.array(shapes, pa.string())
        lengths, lasts = lengths_of(tweaks), [each.size - 1 for each in numberings]
        images = self._ff1.permute_many(
            to_words(*map(Numbering.number, numberings, texts)),
            to_words(*lasts),
            np.array([last.bit_length() for last in lasts]),
            Tweaks(to_rows(tweaks, lengths), lengths),
        )
        return pa.array(list(map(Numbering.text, numberings, from_words(images))), pa.string())

    def _maybe_uuids(self, values: pa.StringArray) -> pa.StringArray:
        uuids = flags(pc.match_substring_regex(values, f"^{UUID.pattern}$"))
        return piecewise(values, [(uuids, self._uuids.many)], one_by_one(self.one))

    def _hosted(self, values: pa.StringArray) -> pa.StringArray:
        lengths = lengths_of(values)
        numbers = pc.cast(values, pa.uint64()).to_numpy().copy()
        full = lengths == _HOST
        numbers[~full] += (10 ** lengths[~full]).view(np.uint64)
        if full.any():
            numbers[full] = self._ff1.digits_many(numbers[full], _HOST, Tweaks.of(_SHUFFLE))
        tokens = pa.array(self._ff1.digits_many(numbers, _HOST, Tweaks.of(b"0" * _HOST)))
        spelled = pc.ascii_lpad(pc.cast(tokens, pa.string()), _HOST, "0")
        displaced = pa.array(full & (numbers < 2 * 10**_SHORT))
        return pc.replace_with_mask(spelled, displaced, one_by_one(self.one)(values.filter(displaced)))

    def _lengthened(self, values: pa.StringArray) -> pa.StringArray:
        sizes, places = np.unique(AsciiRows(values).sizes, return_inverse=True)
        prefixes = pa.array([prefix_for(int(size)) for size in sizes], pa.string()).take(places)
        return AsciiRows(pc.binary_join_element_wise(prefixes, values, "")).tokens(self._ff1)
