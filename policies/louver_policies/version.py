"""A digest of what a policy means, which no secret, place, order of keys or spelling changes."""

import hashlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from decimal import Decimal
from functools import cache
from typing import Any

from msgspec import Struct

# A URL may hold a password, and a hierarchy is known by its content.
_LEFT_OUT = frozenset(
    {"place", "url", "api_key", "canaries", "decoys", "file", "warnings", "version", "capped"}
)
_UNORDERED = frozenset({"values"})


def digest(policy: object) -> str:
    known: dict[int, str] = {}

    def describe(value: object) -> str:
        if isinstance(value, str):
            return repr(value)
        if isinstance(value, Struct) or is_dataclass(value):
            kind: type = type(value)
            # Rules and masks are shared by many grants, and each is described once.
            if id(value) not in known:
                parts = [describe(_field(value, name)) for name in _counted(kind)]
                known[id(value)] = hashlib.sha256(
                    f"{type(value).__name__}({','.join(parts)})".encode()
                ).hexdigest()
            return known[id(value)]
        if isinstance(value, tuple):
            return f"[{','.join(map(describe, value))}]"
        if isinstance(value, frozenset | Mapping):
            items = value.items() if isinstance(value, Mapping) else value
            return f"{{{','.join(sorted(map(describe, items)))}}}"
        return str(value.as_integer_ratio()) if isinstance(value, Decimal) else repr(value)

    return describe(policy)[:16]


@cache
def _counted(kind: Any) -> list[str]:
    return [name for name in kind.__match_args__ if name not in _LEFT_OUT]


def _field(owner: object, name: str) -> object:
    value = getattr(owner, name)
    if name == "outlines":
        # They follow from the rest, so only their keys count: the tables that a role reads.
        return "\0".join(sorted(value))
    return frozenset(value) if name in _UNORDERED and value is not None else value
