"""PostgreSQL's text as JSON, the way its `to_json` writes it: no digit of a number is lost.

`json_value` says what is written. `json_column` gives the same, sooner for many rows.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Final

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.types import NUMBERS, SqlType
from louver_connectors.values.arrow import each
from louver_connectors.values.columns import joined, patched
from louver_connectors.values.nested import read_array, read_record

_NUMBERS: Final = NUMBERS | {"oid"}
# An offset in whole hours lacks its minutes: the pattern, and what replaces it.
_WHOLE_HOURS: Final = r"([+-]\d\d)( BC)?$", r"\1:00\2"


def json_value(text: str | None, type: SqlType) -> str:
    if text is None:
        return "null"
    if type.element:
        return _array(text, type.element)
    if type.fields:
        pairs = zip(type.fields, read_record(text), strict=False)
        return "{" + ",".join(f"{_string(name)}:{json_value(part, of)}" for (name, of), part in pairs) + "}"
    return _WRITERS.get(type.name, _string)(text)


def json_column(texts: pa.StringArray, type: SqlType) -> pa.StringArray:
    """NULL stays NULL."""
    if type.element or type.fields or type.name in ("json", "jsonb"):
        return pa.array(each(partial(json_value, type=type), texts), pa.string())
    if type.name in _NUMBERS:
        return patched(texts, pc.or_(pc.ends_with(texts, "N"), pc.ends_with(texts, "y")), texts, _string)
    if type.name == "bool":
        return pc.if_else(pc.equal(texts, "t"), "true", "false")
    if type.name in ("timestamp", "timestamptz"):
        texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
    if type.name == "timestamptz":
        texts = pc.replace_substring_regex(texts, *_WHOLE_HOURS)
    escaped = pc.match_substring_regex(texts, r'[\x00-\x1f"\\]')
    return patched(joined('"', texts, '"'), escaped, texts, _string)


def _string(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _number(text: str) -> str:
    """JSON has no NaN or Infinity."""
    return _string(text) if text.endswith(("N", "y")) else text


def _timestamp(text: str) -> str:
    return _string(text.replace(" ", "T", 1))


def _document(text: str) -> str:
    """Not every store checks its JSON, and other text must not become part of the answer's structure."""
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return _string(text)
    return text


def _array(text: str, element: SqlType) -> str:
    array = read_array(text)
    parts = (json_value(part, element) for part in array.elements)

    def nest(lengths: list[int]) -> str:
        items = (nest(lengths[1:]) for _ in range(lengths[0])) if lengths[1:] else islice(parts, lengths[0])
        return f"[{','.join(items)}]"

    return nest([length for length, _ in array.dimensions] or [0])


_WRITERS: Final[dict[str, Callable[[str], str]]] = dict.fromkeys(_NUMBERS, _number) | {
    "bool": lambda text: "true" if text == "t" else "false",
    "json": _document,
    "jsonb": _document,
    "timestamp": _timestamp,
    "timestamptz": lambda text: _timestamp(re.sub(*_WHOLE_HOURS, text)),
}
