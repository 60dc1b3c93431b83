"""Reading and changing JSON. A part of a `json` value keeps the very text that it had."""

import json
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, Final

from louver_connectors.decimals import sort_key
from louver_connectors.duckdb.functions.registry import function, invalid
from louver_connectors.inputs.documents import SKIMMER, jsonb_keys, jsonb_text, quoted, read_json, storable
from louver_connectors.store import QueryFailed
from louver_connectors.values.nested import Array, record_text

_KINDS: Final = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
_BETWEEN: Final = re.compile(r"[\s,:]*")
_INDEX: Final = re.compile(r"\s*[-+]?\d{1,9}", re.ASCII)


@function
def json_typeof(document: str) -> str:
    return _KINDS.get(document.lstrip()[0], "number")


def _parts(document: str) -> list[str]:
    """The text of an array's elements, or of an object's keys and values in turn."""
    parts, position = [], len(document) - len(document.lstrip()) + 1
    while (gap := _BETWEEN.match(document, position)) and document[gap.end()] not in "]}":
        position = SKIMMER.raw_decode(document, gap.end())[1]
        parts.append(document[gap.end() : position])
    return parts


def _members(document: str) -> list[tuple[str, str]]:
    parts = _parts(document)
    return [(json.loads(key), value) for key, value in zip(parts[::2], parts[1::2], strict=True)]


@function
def json_text(document: str) -> str | None:
    kind = json_typeof(document)
    return (
        storable(json.loads(document)) if kind == "string" else None if kind == "null" else document.strip()
    )


@function
def json_field(document: str, key: str) -> str | None:
    return dict(_members(document)).get(key) if json_typeof(document) == "object" else None


@function
def json_element(document: str, index: int) -> str | None:
    parts = _parts(document) if json_typeof(document) == "array" else []
    return parts[index] if -len(parts) <= index < len(parts) else None


@function
def jsonb_element(document: str, index: int) -> str | None:
    """To `jsonb`, a scalar is an array of one."""
    return json_element(document if document[0] in "[{" else f"[{document}]", index)


@function
def json_extract_path(document: str, *path: str) -> str | None:
    found: str | None = document.strip()
    for step in path:
        if found and found[0] == "[":
            found = json_element(found, int(step)) if _INDEX.fullmatch(step) else None
        else:
            found = found and json_field(found, step)
    return found


@function
def json_at(document: str, path: Array) -> str | None:
    return None if None in path.elements else json_extract_path(document, *map(str, path.elements))


def _expect(document: str, kind: str, name: str) -> str:
    if (found := json_typeof(document)) != kind:
        raise invalid(
            f"cannot call {name} on {f'an {found}' if found in ('array', 'object') else 'a scalar'}"
        )
    return document


@function
def json_array_length(document: str, name: str) -> int:
    return len(_parts(_expect(document, "array", name)))


@function
def json_array_elements(document: str, name: str) -> list[str | None]:
    return [
        json_text(part) if name.endswith("_text") else part
        for part in _parts(_expect(document, "array", name))
    ]


@function
def json_object_keys(document: str, name: str) -> list[str]:
    return [storable(key) for key, _ in _members(_expect(document, "object", name))]


@function
def json_each(document: str, name: str) -> list[str]:
    members = _members(_expect(document, "object", name))
    return [
        record_text([storable(key), json_text(value) if name.endswith("_text") else value])
        for key, value in members
    ]


@function
def json_strip_nulls(document: str) -> str:
    match json_typeof(document):
        case "object":
            kept = (
                f"{quoted(key)}:{json_strip_nulls(value)}"
                for key, value in _members(document)
                if value != "null"
            )
            return "{" + ",".join(kept) + "}"
        case "array":
            return "[" + ",".join(map(json_strip_nulls, _parts(document))) + "]"
        case "string":
            return quoted(json.loads(document))
    return document.strip()


@function
def json_object(keys: Array, values: Array = Array((), ())) -> str:  # noqa: B008
    names, texts = (
        (keys.elements, values.elements)
        if values.dimensions != ()
        else (keys.elements[::2], keys.elements[1::2])
    )
    if len(names) != len(texts):
        raise QueryFailed("2202E", "array must have even number of elements")
    if None in names:
        raise QueryFailed("22004", "null value not allowed for object key")
    pairs = zip(map(str, names), texts, strict=True)
    return (
        "{"
        + ", ".join(f"{quoted(name)} : {'null' if text is None else quoted(text)}" for name, text in pairs)
        + "}"
    )


@function
def jsonb(document: str) -> str:
    return jsonb_text(read_json(document))


@function
def jsonb_scalar(document: str, kind: str, type_name: str) -> str:
    if (found := json_typeof(document)) != kind:
        raise invalid(f"cannot cast jsonb {'numeric' if found == 'number' else found} to type {type_name}")
    return document


@function
def jsonb_pretty(document: str) -> str:
    def pretty(value: Any, indent: str) -> str:
        if not isinstance(value, dict | list):
            return jsonb_text(value)
        inner, (opening, closing) = f"{indent}    ", "{}" if isinstance(value, dict) else "[]"
        members = (
            [(f"{quoted(k)}: ", value[k]) for k in jsonb_keys(value)]
            if isinstance(value, dict)
            else [("", v) for v in value]
        )
        return (
            opening
            + ",".join(f"{inner}{label}{pretty(member, inner)}" for label, member in members)
            + indent
            + closing
        )

    return pretty(read_json(document), "\n")


def _order(value: Any) -> str:
    """Text that sorts as `jsonb` does: by kind, then by size, then member by member."""
    if isinstance(value, dict):
        return f"5{len(value):09}" + "".join(_order(key) + _order(value[key]) for key in jsonb_keys(value))
    if isinstance(value, list):
        return f"4{len(value):09}" + "".join(map(_order, value))
    if isinstance(value, Decimal):
        return f"2{sort_key(value)}"
    return f"1{value.encode().hex()} " if isinstance(value, str) else "0" if value is None else f"3{value:d}"


@function
def jsonb_order(document: str) -> str:
    return "" if document == "[]" else _order(read_json(document))


def _contains(whole: Any, part: Any) -> bool:
    if type(whole) is not type(part):
        return False
    if isinstance(whole, dict):
        return all(key in whole and _contains(whole[key], value) for key, value in part.items())
    if isinstance(whole, list):
        scalars = {_order(member) for member in whole if not isinstance(member, dict | list)}
        return all(
            any(_contains(member, wanted) for member in whole)
            if isinstance(wanted, dict | list)
            else _order(wanted) in scalars
            for wanted in part
        )
    return bool(whole == part)


@function
def jsonb_contains(whole: str, part: str) -> bool:
    return _contains(
        read_json(whole), read_json(f"[{part}]" if whole[0] == "[" and part[0] not in "[{" else part)
    )


@function
def jsonb_exists(document: str, key: str) -> bool:
    value = read_json(document)
    return key in (value if isinstance(value, dict | list) else [value])


@function
def jsonb_exists_any(document: str, keys: Array) -> bool:
    return any(jsonb_exists(document, key) for key in keys.elements if key is not None)


@function
def jsonb_exists_all(document: str, keys: Array) -> bool:
    return all(jsonb_exists(document, key) for key in keys.elements if key is not None)


@function
def jsonb_concat(one: str, other: str) -> str:
    values = [read_json(one), read_json(other)]
    if one[0] == other[0] == "{":
        return jsonb_text(values[0] | values[1])
    return jsonb_text(
        [member for value in values for member in (value if isinstance(value, list) else [value])]
    )


def _container(document: str, action: str) -> Any:
    if document[0] not in "[{":
        raise invalid(f"cannot {action} scalar")
    return read_json(document)


@function
def jsonb_without(document: str, keys: Array) -> str:
    value, removed = _container(document, "delete from"), {key for key in keys.elements if key is not None}
    if isinstance(value, dict):
        return jsonb_text({key: member for key, member in value.items() if key not in removed})
    return jsonb_text([member for member in value if not (isinstance(member, str) and member in removed)])


@function
def jsonb_without_index(document: str, index: int) -> str:
    if isinstance(_container(document, "delete from"), dict):
        raise invalid("cannot delete from object using integer index")
    return jsonb_without_path(document, Array([(1, 1)], [str(index)]))


def _edited(
    document: str, path: Sequence[str | None], action: str, edit: Callable[[Any, Any, bool], None]
) -> str:
    """`edit` is given the container at the path's end, the key or index in it, and whether that exists."""
    root = value = _container(document, action)
    for position, step in enumerate(path if root or action != "delete path in" else (), 1):
        if step is None:
            raise QueryFailed("22004", f"path element at position {position} is null")
        key: Any = step
        if isinstance(value, list):
            if not _INDEX.fullmatch(step):
                raise QueryFailed("22P02", f'path element at position {position} is not an integer: "{step}"')
            key = int(step) + len(value) * (int(step) < 0)
        elif not isinstance(value, dict):
            break
        exists = key in (value if isinstance(value, dict) else range(len(value)))
        if position == len(path):
            edit(value, key, exists)
        elif not exists:
            break
        else:
            value = value[key]
    return jsonb_text(root)


@function
def jsonb_without_path(document: str, path: Array) -> str:
    return _edited(
        document,
        path.elements,
        "delete path in",
        lambda value, key, exists: value.pop(key) if exists else None,
    )


@function
def jsonb_set(document: str, path: Array, new: str, create: bool = True) -> str:
    def edit(value: Any, key: Any, exists: bool) -> None:
        if exists or (create and isinstance(value, dict)):
            value[key] = read_json(new)
        elif create:
            value.insert(max(key, 0), read_json(new))

    return _edited(document, path.elements, "set path in", edit)


@function
def jsonb_insert(document: str, path: Array, new: str, after: bool = False) -> str:
    def edit(value: Any, key: Any, exists: bool) -> None:
        if isinstance(value, list):
            value.insert(max(key + after, 0), read_json(new))
        elif exists:
            raise invalid("cannot replace existing key")
        else:
            value[key] = read_json(new)

    return _edited(document, path.elements, "set path in", edit)


@function
def jsonb_without_key(document: str, key: str) -> str:
    return jsonb_without(document, Array([(1, 1)], [key]))


@function
def json_string(text: str) -> str:
    return quoted(text)
