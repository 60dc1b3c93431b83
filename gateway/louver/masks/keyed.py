"""A keyed mask as plans refer to it: what to apply, and what planning may assume. It holds no key."""

from typing import Final

from msgspec import Struct

from louver_connectors.types import STRINGS, SqlType
from louver_policies.masks import HASH, SCRUB, TOKEN, VAULT, Fake, Mask, Noise, Random, When

# What the store returns for a `when` with a keyed branch begins with the branch that the row took.
THEN: Final = "t"
OTHERWISE: Final = "e"
# The families that can have tokens.
FAMILIES: Final = ("text", "number", "uuid")


def is_keyed(mask: Mask) -> bool:
    """Whether the gateway applies it. `scrub` has no key, but no store can compute it either."""
    if isinstance(mask, When):
        return is_keyed(mask.then) or is_keyed(mask.otherwise)
    return mask in (TOKEN, HASH, VAULT, SCRUB) or isinstance(mask, Fake | Noise | Random)


class KeyedMask(Struct, frozen=True):
    """Turns what the store returns for a column into the value of type `type` that the role sees."""

    mask: Mask
    tag: str
    type: SqlType

    @property
    def keeps_equality(self) -> bool:
        """Whether two values are equal after the mask exactly when they were before it."""
        return self.mask in (TOKEN, HASH, VAULT)

    @property
    def reversible(self) -> bool:
        """Whether the key alone turns a masked value back."""
        return self.mask == TOKEN

    @property
    def family(self) -> str:
        """Columns of one mask, tag and family mask equal values alike; other pairs are unrelated."""
        if self.type.name in STRINGS:
            return "text"
        return self.type.name if self.type.name in ("uuid", "bytea") else "number"
