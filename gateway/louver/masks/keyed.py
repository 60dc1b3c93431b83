"""A keyed mask as plans refer to it: what to apply, and what planning may assume. It holds no key."""

from msgspec import Struct

from louver_connectors.types import SqlType
from louver_policies.masks import HASH, TOKEN, VAULT, Mask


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
