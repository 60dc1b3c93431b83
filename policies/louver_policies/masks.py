"""The masks that a policy can name, as plain values."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal


@dataclass(frozen=True)
class Plain:
    """A mask that takes no argument."""

    kind: Literal["clear", "hidden", "blank", "redact", "email", "token", "hash", "vault", "scrub"]


@dataclass(frozen=True)
class Constant:
    text: str


@dataclass(frozen=True)
class Keep:
    end: Literal["first", "last"]
    count: int


@dataclass(frozen=True)
class Bucket:
    width: Decimal


@dataclass(frozen=True)
class Truncate:
    unit: Literal["year", "month", "day"]


@dataclass(frozen=True)
class Generalize:
    """`ancestors` pairs each value in the hierarchy `file` with its ancestor at `level`."""

    file: str
    level: int
    ancestors: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Noise:
    """Up to `amount` either way; where `relative`, `amount` is a fraction of the value."""

    amount: Decimal
    relative: bool


@dataclass(frozen=True)
class Random:
    low: Decimal
    high: Decimal


FakeKind = Literal[
    "name", "first_name", "last_name", "email", "phone", "address", "city", "postcode", "company", "username"
]


@dataclass(frozen=True)
class Fake:
    kind: FakeKind


@dataclass(frozen=True)
class When:
    condition: str
    then: Mask
    otherwise: Mask


@dataclass(frozen=True)
class Sql:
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
