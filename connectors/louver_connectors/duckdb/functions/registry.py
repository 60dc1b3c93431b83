"""Turns a typed Python function into one over text, by its annotations.

As in PostgreSQL, a NULL argument gives NULL, unless that argument's annotation allows None.
"""

from collections.abc import Callable
from decimal import Decimal
from inspect import Parameter, signature
from types import NoneType
from typing import Any, Final, TypeVar, get_args

from louver_connectors.inputs.intervals import Interval
from louver_connectors.inputs.numbers import numeric_text
from louver_connectors.store import QueryFailed
from louver_connectors.values import nested, times
from louver_connectors.values.numbers import float8_text

F = TypeVar("F", bound=Callable[..., Any])

# PostgreSQL's limit is 1 GB. Python holds up every other thread while it builds a value, so ours is lower.
MAX_RESULT: Final = 64 * 2**20

FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {}

_READERS: Final[dict[Any, Callable[[str], Any]]] = {
    str: str,
    int: int,
    float: float,
    Decimal: Decimal,
    bool: lambda text: text == "t",
    bytes: lambda text: bytes.fromhex(text[2:]),
    Interval: lambda text: Interval(*times.read_interval(text)),
    nested.Array: nested.read_array,
}
_WRITERS: Final[dict[type, Callable[[Any], Any]]] = {
    str: str,
    int: str,
    float: float8_text,
    Decimal: numeric_text,
    bool: lambda value: "ft"[value],
    bytes: lambda value: f"\\x{value.hex()}",
    Interval: lambda value: value.text,
    nested.Array: nested.array_text,
    NoneType: lambda _: None,
    list: list,
}


def function(implementation: F) -> F:
    """Registers it under its name, less any underscore at the end."""
    parameters = list(signature(implementation).parameters.values())
    kinds = [get_args(parameter.annotation) or (parameter.annotation,) for parameter in parameters]
    readers = [(_READERS[kind[0]], NoneType in kind) for kind in kinds]
    repeated = readers[-1:] if parameters and parameters[-1].kind is Parameter.VAR_POSITIONAL else []

    def over_text(*texts: str | None) -> Any:
        args = []
        for text, (read, takes_null) in zip(texts, readers + repeated * len(texts), strict=False):
            if text is None and not takes_null:
                return None
            args.append(None if text is None else read(text))
        result = implementation(*args)
        return _WRITERS[type(result)](result)

    FUNCTIONS[implementation.__name__.removesuffix("_")] = over_text
    return implementation


def invalid(message: str) -> QueryFailed:
    return QueryFailed("22023", message)


def unsupported(what: str) -> QueryFailed:
    return QueryFailed("0A000", f"{what} is not supported here")


def check_size(size: int) -> None:
    if size > MAX_RESULT:
        raise QueryFailed("54000", "requested length too large")


def vector(elements: list[str | None] | list[str], first: int = 1) -> nested.Array:
    return nested.Array([(len(elements), first)] if elements else [], elements)
