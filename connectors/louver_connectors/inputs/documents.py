"""JSON text, checked as `json` and normalised as `jsonb`. Numbers keep every digit."""

import json
import re
from decimal import Decimal
from typing import Any, Final

from louver_connectors.inputs.numbers import numeric_text, read_numeric
from louver_connectors.store import QueryFailed

_SURROGATE: Final = re.compile("[\ud800-\udfff]")


def _refuse(constant: str) -> None:
    raise ValueError(constant)


_VALUES: Final = json.JSONDecoder(parse_float=read_numeric, parse_int=read_numeric, parse_constant=_refuse)
# Finds where values end, and converts no number.
SKIMMER: Final = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=_refuse)


def read_json(text: str, decoder: json.JSONDecoder = _VALUES) -> Any:
    try:
        return decoder.decode(text)
    except ValueError:
        raise QueryFailed("22P02", "invalid input syntax for type json") from None
    except RecursionError:
        raise QueryFailed("54001", "stack depth limit exceeded") from None


def quoted(text: str) -> str:
    return json.dumps(storable(text), ensure_ascii=False)


def storable(text: str) -> str:
    if "\0" in text:
        raise QueryFailed("22P05", "unsupported Unicode escape sequence")
    if _SURROGATE.search(text):
        raise QueryFailed("22P02", "invalid input syntax for type json")
    return text


def jsonb_keys(document: dict[str, Any]) -> list[str]:
    return sorted(document, key=lambda key: (len(storable(key).encode()), key))


def jsonb_text(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{" + ", ".join([f"{quoted(key)}: {jsonb_text(value[key])}" for key in jsonb_keys(value)]) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join([jsonb_text(member) for member in value]) + "]"
    if isinstance(value, str):
        return quoted(value)
    return numeric_text(value) if isinstance(value, Decimal) else json.dumps(value)
