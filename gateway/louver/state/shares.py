"""Shamir's sharing of the master key: any t of n shares give it back, and fewer say nothing but its length.

A share is one line: louver-share-1.SET.T.NUMBER.BYTES.CHECK. `SET` is random and the same for shares that
belong together, and `CHECK` finds a slip in copying. The arithmetic is bytewise, in the field of AES.
"""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterable
from functools import reduce
from typing import Final

from louver.errors import BAD_VALUE, Refusal

PREFIX: Final = "louver-share-"
MOST_SHARES: Final = 255
_SHARE: Final = re.compile(
    rf"({PREFIX}1\.([0-9a-f]{{8}})\.([0-9]{{1,3}})\.([0-9]{{1,3}})\.([\w=-]+))\.([0-9a-f]{{8}})", re.ASCII
)
_CHECK: Final = 8


def split(master: bytes, threshold: int, count: int) -> list[str]:
    secret, name = master + hashlib.sha256(master).digest()[:_CHECK], secrets.token_hex(4)
    polynomials = [secrets.token_bytes(threshold - 1) + bytes([byte]) for byte in secret]
    shares = []
    for x in range(1, count + 1):
        values = base64.urlsafe_b64encode(bytes(_at(polynomial, x) for polynomial in polynomials))
        body = f"{PREFIX}1.{name}.{threshold}.{x}.{values.decode()}"
        shares.append(f"{body}.{_check(body)}")
    return shares


def shares_in(text: str) -> list[str]:
    """Those in a text that may hold other words too."""
    return re.findall(rf"{PREFIX}[\w.=-]*[\w=]", text)


def lacking(shares: Iterable[str]) -> int:
    """How many more are needed. Refuses shares that are damaged or do not belong together."""
    threshold, points = _points(shares)
    return max(threshold - len(points), 0)


def combine(shares: Iterable[str]) -> bytes:
    threshold, points = _points(shares)
    if len(points) < threshold:
        given = f"{len(points)} different {'one was' if len(points) == 1 else 'ones were'} given"
        raise Refusal(
            BAD_VALUE,
            f"the master key takes {threshold} shares, and {given}" if points else "no share was given",
        )
    weights = [reduce(_times, (_times(o, _inverse(o ^ x)) for o in points if o != x), 1) for x in points]
    columns = zip(*points.values(), strict=False)
    secret = bytes(reduce(int.__xor__, map(_times, weights, column)) for column in columns)
    if hashlib.sha256(master := secret[:-_CHECK]).digest()[:_CHECK] != secret[-_CHECK:]:
        raise Refusal(BAD_VALUE, "the shares do not give a master key: one of them has been altered")
    return master


def _points(shares: Iterable[str]) -> tuple[int, dict[int, bytes]]:
    sets, points = set(), {}
    for position, share in enumerate(shares, 1):
        if re.match(rf"{PREFIX}(?!1\.)[0-9]+\.", share):
            raise Refusal(BAD_VALUE, f"share {position} was made by a later version of Louver")
        found = _SHARE.fullmatch(share)
        if (
            not found
            or _check(found[1]) != found[6]
            or not 0 < int(found[4]) <= MOST_SHARES
            or len(found[5]) % 4
        ):
            raise Refusal(
                BAD_VALUE, f"share {position} is damaged or cut short", "Copy its whole line again."
            )
        sets.add((found[2], int(found[3])))
        if len(sets) > 1:
            raise Refusal(BAD_VALUE, f"share {position} is from another split than those before it")
        points[int(found[4])] = base64.urlsafe_b64decode(found[5])
    return sets.pop()[1] if sets else 1, points


def _check(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:8]


def _at(polynomial: bytes, x: int) -> int:
    return reduce(lambda value, coefficient: _times(value, x) ^ coefficient, polynomial)


def _times(a: int, b: int) -> int:
    product = 0
    for bit in range(8):
        product ^= a * (b >> bit & 1)
        a = (a << 1) ^ 0x11B * (a >> 7)
    return product


def _inverse(a: int) -> int:
    return next(b for b in range(256) if _times(a, b) == 1)
