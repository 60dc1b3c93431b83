"""A digest of what a policy means, which no secret, place, order of keys or spelling changes."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal

# A URL may hold a password, and a hierarchy is known by its content.
_LEFT_OUT = frozenset({"place", "url", "api_key", "canaries", "decoys", "file", "warnings", "version"})
# A role's outlines follow from the rest, so only their keys count: the tables that it reads.
_UNORDERED = frozenset({"values", "outlines"})


def digest(policy: object) -> str:
    known: dict[int, str] = {}

    def describe(value: object) -> str:
        if isinstance(value, str):
            return repr(value)
        if is_dataclass(value):
            # Rules and masks are shared by many grants, and each is described once.
            if id(value) not in known:
                parts = [describe(_field(value, f.name)) for f in fields(value) if f.name not in _LEFT_OUT]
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


def _field(owner: object, name: str) -> object:
    value = getattr(owner, name)
    return frozenset(value) if name in _UNORDERED and value is not None else value
