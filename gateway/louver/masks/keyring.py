"""The keyed masks as functions, each under a key of its own tag. No key leaves this package."""

import hmac
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from louver.masks.digests import HASHES, StandIns
from louver.masks.ff1 import Ff1
from louver.masks.functions import TOKENS, AnyColumn, Branches, Padded, Tokens, Unchanged, VaultTokens
from louver.masks.keyed import KeyedMask, is_keyed
from louver.masks.perturbation import ExactPerturbation, FloatPerturbation
from louver.masks.ranges import range_of
from louver.masks.scrubbing import Scrubbed
from louver.masks.stand_ins import FAKES
from louver.masks.tag_keys import TagKeys, shelf
from louver.state import State
from louver_connectors.store import ColumnFunction
from louver_connectors.types import FLOATS
from louver_policies.masks import HASH, SCRUB, TOKEN, VAULT, Fake, Mask, Noise, Plain, Random, When
from louver_policies.ranking import branches

if TYPE_CHECKING:
    from louver.detection import Detector


class Keyring(TagKeys):
    def __init__(self, state: State, ner: str | None = None) -> None:
        super().__init__(state)
        self._ner = ner
        self._functions: dict[KeyedMask, ColumnFunction] = {}
        self._tokens: dict[tuple[str, str], Tokens] = {}

    @cached_property
    def detector(self) -> "Detector":
        from louver.detection import Detector

        return Detector(ner=self._ner)

    def function(self, keyed: KeyedMask) -> ColumnFunction:
        """From what the store returns to what the role sees, both in PostgreSQL's text form.

        The first call for a tag may wait for the disk, to make its key.
        """
        if (function := self._functions.get(keyed)) is None:
            function = self._functions[keyed] = self._column(keyed.mask, keyed)
        return function

    def blocks(self, keyed: KeyedMask) -> bool:
        """Whether the function waits for the disk or runs a model, and so needs a thread."""
        return _is_slow(keyed.mask)

    def reverse(self, keyed: KeyedMask, token: str, version: int | None = None) -> str | None:
        """The value of the column's type whose FF1 token this is, if there is one.

        With a `version`, under that key of the tag, for which it waits for the disk.
        """
        token = token.rstrip(" ") if keyed.type.name == "bpchar" else token
        if version is None:
            return _held_by(keyed, self._tokens_of(keyed).reverse(token))
        key = self._state.keys.version(f"token:{keyed.tag}", version)
        return _held_by(keyed, TOKENS[keyed.family](Ff1(key)).reverse(token)) if key else None

    def reverse_many(self, keyed: KeyedMask, tokens: Sequence[str]) -> list[str | None]:
        """`reverse` of each, and quicker for a long list."""
        tokens = [token.rstrip(" ") for token in tokens] if keyed.type.name == "bpchar" else tokens
        return [_held_by(keyed, value) for value in self._tokens_of(keyed).reverse_many(tokens)]

    def vaulted_value(self, keyed: KeyedMask, token: str) -> str | None:
        """What `reverse` is to FF1, for the vault. Waits for the disk."""
        token = token.rstrip(" ") if keyed.type.name == "bpchar" else token
        return _held_by(keyed, self._state.vault.reveal(shelf(keyed.family, keyed.tag), [token]).get(token))

    def _key(self, kind: str, tag: str, variant: str = "") -> bytes:
        key = self._state.keys.data_key(f"{kind}:{tag}")
        return hmac.digest(key, variant.encode(), "sha256") if variant else key

    def _tokens_of(self, keyed: KeyedMask) -> Tokens:
        name = keyed.tag, keyed.family
        if (tokens := self._tokens.get(name)) is None:
            tokens = self._tokens[name] = TOKENS[keyed.family](Ff1(self._key("token", keyed.tag)))
        return tokens

    def _column(self, mask: Mask, keyed: KeyedMask) -> ColumnFunction:
        function = self._values(mask, keyed)
        if keyed.type.name == "bpchar":
            function = Padded(function, keyed.type.size or 0)
        # The vault commits once a call and the model runs in batches, so even a few values go together.
        return AnyColumn(function, few=1) if _is_slow(mask) else AnyColumn(function)

    def _values(self, mask: Mask, keyed: KeyedMask) -> ColumnFunction:
        tag, type = keyed.tag, keyed.type
        match mask:
            case Plain() if mask == TOKEN:
                return self._tokens_of(keyed)
            case Plain() if mask == HASH:
                return HASHES[keyed.family](self._key("hash", tag, keyed.family))
            case Plain() if mask == VAULT:
                return VaultTokens(self._state.vault, shelf(keyed.family, tag), keyed.family)
            case Plain() if mask == SCRUB:
                return Scrubbed(self.detector, type.size)
            case Fake(kind):
                return StandIns(self._key("fake", tag, kind), FAKES[kind], type.size)
            case Noise() | Random():
                # With one draw behind two amounts of noise, the two results would give away the value.
                perturbation = FloatPerturbation if type.name in FLOATS else ExactPerturbation
                return perturbation(self._key("noise", tag, _settings(mask)), mask, type)
            case When(_, then, otherwise) if is_keyed(mask):
                return Branches(self._column(then, keyed), self._column(otherwise, keyed))
        return Unchanged(type)


def _is_slow(mask: Mask) -> bool:
    return any(branch in (VAULT, SCRUB) for branch in branches(mask))


def _held_by(keyed: KeyedMask, value: str | None) -> str | None:
    """The value, unless it is a number that the column cannot hold."""
    if value is None or keyed.family != "number":
        return value
    if value == "NaN":
        return value if keyed.type.name == "numeric" else None
    limits = range_of(keyed.type)
    return value if not limits or limits[0] <= int(value) <= limits[1] else None


def _settings(mask: Noise | Random) -> str:
    if isinstance(mask, Random):
        return f"random {mask.low.normalize():f} {mask.high.normalize():f}"
    return f"{'relative' if mask.relative else 'absolute'} {mask.amount.normalize():f}"
