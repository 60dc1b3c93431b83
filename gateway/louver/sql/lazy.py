"""A mapping whose values are made when they are first asked for."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Lazy(Mapping[Key, Value]):
    """It has those of `keys` for which `make` gives a value. All threads get the same one for a key."""

    def __init__(self, keys: Collection[Key], make: Callable[[Key], Value | None]) -> None:
        self._keys, self._make = keys, make
        self._made: dict[Key, Value | None] = {}

    def __getitem__(self, key: Key) -> Value:
        if key not in self._made and key in self._keys:
            self._made.setdefault(key, self._make(key))
        if (value := self._made[key]) is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[Key]:
        return filter(self.__contains__, self._keys)

    def __len__(self) -> int:
        return sum(1 for _ in self)
