"""Columns of PostgreSQL's text as JSON, the way its `to_json` writes them: no digit of a number is lost."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from louver_connectors.types import NUMBERS, SqlType
from louver_connectors.values.arrow import each
from louver_connectors.values.columns import joined, patched
from louver_connectors.values.nested import read_array, read_record


def json_column(texts: pa.StringArray, type: SqlType) -> pa.StringArray:
    """NULL stays NULL."""
    if type.element:
        return _arrays(texts, type.element)
    if type.fields:
        return _records(texts, type.fields)
    if type.name in NUMBERS or type.name == "oid":
        return patched(texts, pc.or_(pc.ends_with(texts, "N"), pc.ends_with(texts, "y")), texts, _string)
    if type.name == "bool":
        return pc.if_else(pc.equal(texts, "t"), "true", "false")
    if type.name in ("json", "jsonb"):
        return pa.array(each(_document, texts), pa.string())
    if type.name in ("timestamp", "timestamptz"):
        texts = pc.replace_substring(texts, " ", "T", max_replacements=1)
    if type.name == "timestamptz":
        texts = pc.replace_substring_regex(texts, r"([+-]\d\d)( BC)?$", r"\1:00\2")
    return patched(
        joined('"', texts, '"'), pc.match_substring_regex(texts, r'[\x00-\x1f"\\]'), texts, _string
    )


def _string(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _document(text: str) -> str:
    """Not every store checks its JSON, and other text must not become part of the answer's structure."""
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return _string(text)
    return text


def _parts(texts: Sequence[str | None], type: SqlType) -> Iterator[str]:
    yield from json_column(pa.array(texts, pa.string()), type).fill_null("null").to_pylist()


def _arrays(texts: pa.StringArray, element: SqlType) -> pa.StringArray:
    arrays = each(read_array, texts)
    parts = _parts([text for array in arrays if array for text in array.elements], element)

    def nest(lengths: list[int]) -> str:
        items = (nest(lengths[1:]) for _ in range(lengths[0])) if lengths[1:] else islice(parts, lengths[0])
        return f"[{','.join(items)}]"

    return pa.array(
        [array and nest([length for length, _ in array.dimensions] or [0]) for array in arrays], pa.string()
    )


def _records(texts: pa.StringArray, fields: Sequence[tuple[str, SqlType]]) -> pa.StringArray:
    records = each(read_record, texts)
    columns = [
        (_string(name), _parts([record[number] for record in records if record], type))
        for number, (name, type) in enumerate(fields)
    ]
    objects = [
        record and "{" + ",".join(f"{key}:{next(parts)}" for key, parts in columns) + "}"
        for record in records
    ]
    return pa.array(objects, pa.string())
