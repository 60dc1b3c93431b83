"""Wraps a keyed mask so that it serves a real column: NULLs, padding, the vault, the branches of `when`."""

import secrets
from collections.abc import Callable, Sequence
from typing import Final, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from louver.masks.ff1 import Ff1
from louver.masks.keyed import THEN
from louver.masks.number_tokens import NumberTokens, UuidTokens
from louver.masks.rows import FEW, flags, piecewise
from louver.masks.text_tokens import TextTokens
from louver.state.vault import Vault
from louver_connectors.store import ColumnFunction
from louver_connectors.types import FLOATS, SqlType
from louver_connectors.values.columns import as_texts

# For more values than this at once, numpy's arrays no longer fit the processor's cache.
_SLICE: Final = 16_384


class Tokens(ColumnFunction, Protocol):
    def reverse(self, token: str) -> str | None: ...

    def reverse_many(self, tokens: Sequence[str]) -> list[str | None]: ...


TOKENS: Final[dict[str, Callable[[Ff1], Tokens]]] = {
    "text": TextTokens,
    "number": NumberTokens,
    "uuid": UuidTokens,
}


class AnyColumn:
    """Lets a function that takes some values and no NULL take any column."""

    def __init__(self, function: ColumnFunction, few: int = FEW) -> None:
        self.one = function.one
        self._many = function.many
        self._few = few

    def many(self, values: pa.StringArray) -> pa.StringArray:
        if len(values) - values.null_count < self._few:
            return pa.array(
                [None if each is None else self.one(each) for each in values.to_pylist()], pa.string()
            )
        present = values.drop_null() if values.null_count else values
        step = -(-len(present) // -(-len(present) // _SLICE))
        parts = [self._many(present.slice(start, step)) for start in range(0, len(present), step)]
        masked = parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
        return pc.replace_with_mask(values, values.is_valid(), masked) if values.null_count else masked


class Padded:
    """A `character` column: its trailing spaces mean nothing, and stores differ in sending them."""

    def __init__(self, function: ColumnFunction, length: int) -> None:
        self._function, self._length = function, length

    def one(self, value: str) -> str:
        return self._function.one(value.rstrip(" ")).ljust(self._length)

    def many(self, values: pa.StringArray) -> pa.StringArray:
        return pc.utf8_rpad(self._function.many(pc.ascii_rtrim(values, " ")), self._length)


class Unchanged:
    """A branch that the store has already masked. Only floats are not written alike by all stores."""

    def __init__(self, type: SqlType) -> None:
        self._type = type

    def one(self, value: str) -> str:
        return str(self.many(pa.array([value]))[0]) if self._type.name in FLOATS else value

    def many(self, values: pa.StringArray) -> pa.StringArray:
        if self._type.name not in FLOATS:
            return values
        width = pa.float32() if self._type.name == "float4" else pa.float64()
        return as_texts(pc.cast(values, width), self._type, "UTC")


class Branches:
    def __init__(self, then: ColumnFunction, otherwise: ColumnFunction) -> None:
        self._then, self._otherwise = then, otherwise

    def one(self, value: str) -> str:
        return (self._then if value[0] == THEN else self._otherwise).one(value[1:])

    def many(self, values: pa.StringArray) -> pa.StringArray:
        chosen = flags(pc.starts_with(values, THEN))
        return piecewise(
            pc.utf8_slice_codeunits(values, 1), [(chosen, self._then.many)], self._otherwise.many
        )


class VaultTokens:
    """A new value's token is its FF1 token under a random key that is then forgotten."""

    def __init__(self, vault: Vault, shelf: str, family: str) -> None:
        self._vault, self._shelf, self._family = vault, shelf, family

    def _draw(self, values: list[str]) -> Sequence[str]:
        tokens = AnyColumn(TOKENS[self._family](Ff1(secrets.token_bytes(32))))
        drawn: list[str] = tokens.many(pa.array(values, pa.string())).to_pylist()
        return drawn

    def one(self, value: str) -> str:
        return self._vault.tokens(self._shelf, [value], self._draw)[0]

    def many(self, values: pa.StringArray) -> pa.StringArray:
        return pa.array(self._vault.tokens(self._shelf, values.to_pylist(), self._draw), pa.string())
