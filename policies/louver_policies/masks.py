"""The masks that a policy can name, as plain values."""

from __future__ import annotations

from decimal import Decimal
from typing import Literal

from msgspec import Struct


class Plain(Struct, frozen=True):
    """A mask that takes no argument."""

    kind: Literal["clear", "hidden", "blank", "redact", "email", "token", "hash", "vault", "scrub"]


class Constant(Struct, frozen=True):
    text: str


class Keep(Struct, frozen=True):
    end: Literal["first", "last"]
    count: int


class Bucket(Struct, frozen=True):
    width: Decimal


class Truncate(Struct, frozen=True):
    unit: Literal["year", "month", "day"]


class Generalize(Struct, frozen=True):
    """`ancestors` pairs each value in the hierarchy `file` with its ancestor at `level`."""

    file: str
    level: int
    ancestors: tuple[tuple[str, str], ...]


class Noise(Struct, frozen=True):
    """Up to `amount` either way; where `relative`, `amount` is a fraction of the value."""

    amount: Decimal
    relative: bool


class Random(Struct, frozen=True):
    low: Decimal
    high: Decimal


FakeKind = Literal[
    "name", "first_name", "last_name", "email", "phone", "address", "city", "postcode", "company", "username"
]


class Fake(Struct, frozen=True):
    kind: FakeKind


class When(Struct, frozen=True):
    condition: str
    then: Mask
    otherwise: Mask


class Sql(Struct, frozen=True):
    expression: str


Mask = Plain | Constant | Keep | Bucket | Truncate | Generalize | Noise | Random | Fake | When | Sql

CLEAR = Plain("clear")
HIDDEN = Plain("hidden")
BLANK = Plain("blank")
REDACT = Plain("redact")
EMAIL = Plain("email")
TOKEN = Plain("token")
HASH = Plain("hash")
VAULT = Plain("vault")
SCRUB = Plain("scrub")
