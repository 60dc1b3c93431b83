"""Every mask once more, a value at a time, as docs/masks.md describes it. It shares no logic with Louver.

A mask is spelled as in a policy file, and a value is what psycopg would give for it.
"""

import datetime as dt
import hashlib
import hmac
import math
import re
import string
import struct
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any
from uuid import UUID

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from fastfpe import ff1

from louver.masks.stand_ins import FAKES
from louver.state import State

SCRIPTS = ["À-ÖØ-öø-ſ", "Α-ΡΣ-ώ", "Ѐ-џ", "א-ת", "ء-غف-ي", "ぁ-ゖァ-ヺ", "一-鿿", "가-힣"]  # noqa: RUF001
UUID_FORM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@cache
def _members(pattern: str) -> str:
    return "".join(re.findall(pattern, "".join(map(chr, range(0x110000)))))


@cache
def _alphabet(character: str) -> str:
    if character.isascii():
        kinds = string.digits, string.ascii_lowercase, string.ascii_uppercase
        return next((kind for kind in kinds if character in kind), character)
    others = f"[^\0-\x7f\ud800-\udfff\U00010000-\U0010ffff{''.join(SCRIPTS)}]"
    patterns = [*(f"[{script}]" for script in SCRIPTS), others, "[\U00010000-\U0010ffff]"]
    return _members(next(pattern for pattern in patterns if re.match(pattern, character)))


def _ff1(key: bytes, tweak: bytes, alphabet: str, text: str) -> str:
    return str(ff1.encrypt(key.hex(), (tweak + bytes(-len(tweak) % 16)).hex(), alphabet, text))


def _walk(key: bytes, tweak: bytes, number: int, size: int) -> int:
    while True:
        number = int(_ff1(key, tweak, "01", format(number, f"0{(size - 1).bit_length()}b")), 2)
        if number < size:
            return number


def _size(text: str) -> int:
    return math.prod(len(_alphabet(character)) for character in text)


def _renumbered(key: bytes, tweak: bytes, text: str) -> str:
    number = 0
    for character in text:
        number = number * len(_alphabet(character)) + _alphabet(character).index(character)
    number, token = _walk(key, tweak, number, _size(text)), ""
    for character in reversed(text):
        number, position = divmod(number, len(_alphabet(character)))
        token = _alphabet(character)[position] + token
    return token


def _in_shape(key: bytes, text: str) -> str:
    shape = "".join(_alphabet(character)[0] for character in text).encode()
    secret = [place for place, character in enumerate(text) if len(_alphabet(character)) > 1]
    if len(secret) <= 19 and all(text[place] in string.digits for place in secret):
        digits = iter(_ff1(key, shape, string.digits, "".join(text[place] for place in secret)))
        return re.sub("[0-9]", lambda _: next(digits), text)
    if len(secret) < 256:
        return _renumbered(key, shape, text)
    cuts = [secret[128 * piece] for piece in range(1, len(secret) // 128)] + [len(text)]
    tweak = b"\xffhead" + hashlib.sha256(shape + text[cuts[0] :].encode()).digest()
    token = _renumbered(key, tweak, text[: cuts[0]])
    tweak = b"\xfftail" + hashlib.sha256(shape + token.encode()).digest()
    for piece in range(len(cuts) - 1):
        token += _renumbered(key, tweak + piece.to_bytes(8), text[cuts[piece] : cuts[piece + 1]])
    return token


def text_token(key: bytes, text: str) -> str:
    if UUID_FORM.fullmatch(text):
        return str(token(key, UUID(text)))
    if re.fullmatch("[0-9]{1,5}", text):
        return _in_shape(key, f"1{text}".zfill(8))
    if re.fullmatch("[0-9]{8}", text):
        text = _ff1(key, b"\xffshuffle", string.digits, text)
        if short := re.fullmatch("0*1([0-9]{1,5})", text):
            return short[1]
    if _size(re.sub("^(q+_)*", "", text)) < 10**6:
        text = next(longer for count in range(1, 6) if _size(longer := "q" * count + "_" + text) >= 10**6)
    text = _in_shape(key, text)
    while UUID_FORM.fullmatch(text):
        text = _in_shape(key, text)
    return text


def token(key: bytes, value: Any) -> Any:
    if isinstance(value, str):
        return text_token(key, value)
    if isinstance(value, UUID):
        return UUID(int=_walk(key, b"\xffuuid", value.int, 2**128))
    powers = [10**power for power in range(10, len(str(value)) + 11)]
    edges = [0, 2**31, -(2**31), 2**63, -(2**63), *powers, *(1 - power for power in powers)]
    low, high = max(e for e in edges if e <= value), min(e for e in edges if e > value)
    return low + _walk(key, b"\xffnumber%d" % low, int(value) - low, high - low)


def _mac(key: bytes, data: bytes) -> bytes:
    cipher = Cipher(algorithms.AES(key), modes.CBC(bytes(16))).encryptor()
    return cipher.update(len(data).to_bytes(16) + data + bytes(-len(data) % 16))[-16:]


class Masks:
    """`column` is the column's type, in the spelling of `testbed.stores.Table`."""

    def __init__(self, state: State) -> None:
        self._state = state

    def apply(self, mask: Any, tag: str, value: Any, column: str, row_key: object = "") -> Any:
        if value is None:
            return None
        argument: Any
        [(name, argument)] = ({mask: ""} if isinstance(mask, str) else mask).items()
        family = "text" if isinstance(value, str) else "uuid" if isinstance(value, UUID) else "number"
        match name:
            case "clear":
                return value
            case "blank":
                return None
            case "redact" if isinstance(value, dt.datetime):
                return dt.datetime(1900, 1, 1, tzinfo=value.tzinfo and dt.UTC)
            case "redact":
                known = {str: "XXXX", bool: False, int: 0, float: 0, Decimal: 0, dt.date: dt.date(1900, 1, 1)}
                return known.get(type(value))
            case "constant":
                return argument
            case "email":
                return value[:1] + "XXX@XXXX.com"
            case "keep_first":
                return (value[:argument] if len(value) > argument else "").ljust(len(value), "*")
            case "keep_last":
                return (value[len(value) - argument :] if len(value) > argument else "").rjust(
                    len(value), "*"
                )
            case "bucket":
                return type(value)(math.floor(Fraction(value) / Fraction(argument)) * argument)
            case "truncate":
                return self._truncated(value, argument)
            case "token":
                return token(self._state.keys.data_key(f"token:{tag}"), value)
            case "vault":
                return type(value)(self._state.vault.find(f"{family}:{tag}", [str(value)])[str(value)])
            case "hash":
                digest = _mac(self._key("hash", tag, family), str(value).encode())
                if family == "text":
                    return "".join((string.ascii_lowercase + "234567")[octet % 32] for octet in digest)
                return UUID(bytes=digest) if family == "uuid" else int.from_bytes(digest[:8], signed=True)
            case "fake":
                number, text = int.from_bytes(_mac(self._key("fake", tag, argument), value.encode())[:8]), ""
                for words in FAKES[argument].parts:
                    number, text = number // len(words), text + words[number % len(words)]
                return text
        return self._perturbed(argument, tag, value, column, row_key)

    def _key(self, kind: str, tag: str, variant: str) -> bytes:
        return hmac.digest(self._state.keys.data_key(f"{kind}:{tag}"), variant.encode(), "sha256")

    def _truncated(self, value: dt.date, unit: str) -> dt.date:
        if isinstance(value, dt.datetime):
            value = value.astimezone(dt.UTC) if value.tzinfo else value
            value = value.replace(hour=0, minute=0, second=0, microsecond=0)
        return {"day": value, "month": value.replace(day=1), "year": value.replace(month=1, day=1)}[unit]

    def _perturbed(self, argument: Any, tag: str, value: Any, column: str, row_key: object) -> Any:
        step = Decimal(10) ** -int(scale[1] if (scale := re.search(r",(\d+)\)", column)) else 0)
        if isinstance(argument, list):
            settings, low, high = f"random {argument[0]} {argument[1]}", argument[0], argument[1]
        else:
            share = Decimal(argument[:-1]) / 100 if isinstance(argument, str) else None
            settings = f"relative {share}" if share else f"absolute {argument}"
            reach = (abs(value) * share if share else argument) // step * step
            low, high = value - reach, value + reach
        digest = _mac(self._key("noise", tag, settings), struct.pack(">d", value) + str(row_key).encode())
        return type(value)(low + int.from_bytes(digest[:8]) % int((high - low) / step + 1) * step)
