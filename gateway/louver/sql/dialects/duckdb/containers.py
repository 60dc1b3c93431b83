"""Calls that build, search or take apart arrays, records and JSON."""

from collections.abc import Callable, Sequence
from typing import Final

from louver.sql.dialects.duckdb.comparisons import alike, distinct_from
from louver.sql.dialects.duckdb.forms import Forms, Sql, failing, python
from louver.sql.dialects.duckdb.templates import write
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.tree import Call, Constant, Expr
from louver_connectors.duckdb.holding import held_as
from louver_connectors.quoting import literal
from louver_connectors.types import BOOL, INT4, JSON, TEXT

_AS_TEXT: Final = {
    "->>": "->", "#>>": "#>",
    "json_extract_path_text": "json_extract_path", "jsonb_extract_path_text": "json_extract_path",
}  # fmt: skip


def _between(brackets: str, separator: str, texts: Sequence[str]) -> str:
    return f"concat('{brackets[0]}', {f', {literal(separator)}, '.join(texts) or 'NULL'}, '{brackets[1]}')"


def array(writer: Forms, node: Call) -> str:
    if node.args[0].type.element:
        return python("stacked", "'f'", *map(writer.expr, node.args))
    return _between("{}", ",", [writer.member_text(arg, True) for arg in node.args])


def field(writer: Forms, node: Call) -> str:
    record, position = node.args
    assert isinstance(position, Constant)
    value = writer.with_fields(record, lambda fields: writer.expr(fields[int(position.text or 0)]))
    return f"CAST({value} AS {held_as(node.type)})"


def _differs(writer: Forms, one: Expr, other: Expr) -> str:
    return distinct_from(writer, Call(BOOL, "is distinct from", (one, other)))


def search(writer: Forms, node: Call) -> str:
    """`array_position`, `array_positions`, `array_remove` and `array_replace`."""
    element = node.args[0].type.element or TEXT

    def searched(array: Sql, wanted: Sql, *more: Sql) -> str:
        listed, first = writer.list(array), f"CAST({python('search_start', array.text)} AS INTEGER)"
        if node.name == "array_replace":
            changed = writer.each(
                listed, element, lambda e: f"if({_differs(writer, e, wanted)}, {e.text}, {more[0].text})"
            )
            return python("reshaped", array.text, writer.array_of(changed, element))
        if node.name == "array_remove":
            kept = writer.each(listed, element, lambda e: _differs(writer, e, wanted), "list_filter")
            return python("starting_at", writer.array_of(kept, element), python("search_start", array.text))
        misses = writer.each(listed, element, lambda e: _differs(writer, e, wanted))
        hits = f"list_transform({misses}, lambda miss, place: if(miss, NULL, place - 1 + {first}))"
        found = f"list_filter({hits}, lambda place: place >= {more[0].text if more else 'place'})"
        found = f"if({first} IS NULL, NULL, {found})"
        return (
            f"CAST({found}[1] AS INTEGER)" if node.name == "array_position" else writer.array_of(found, INT4)
        )

    return writer.let(node.args, searched)


def containment(writer: Forms, node: Call) -> str:
    """`@>`, `<@` and `&&`. NULL is in no array."""
    if not node.args[0].type.element:
        return write(writer, node.name, node.args, BOOL)
    arrays = alike(writer, node.args[::-1] if node.name == "<@" else node.args)
    keys = [
        Sql(TEXT, writer.each(writer.list(one), one.type.element or TEXT, writer.equal)) for one in arrays
    ]
    if node.name == "&&":
        return f"list_has_any({writer.exprs(keys)})"
    return writer.let(
        keys,
        lambda whole, part: (
            f"if(list_has_all({whole.text}, {part.text}), list_count({part.text}) = len({part.text}),"
            f" list_has_all({whole.text}, {part.text}))"
        ),
    )


def split(writer: Forms, node: Call) -> str:
    function = node.name.replace("_array", "_table")
    return writer.array_of(python(function, *map(writer.text, node.args), rows=True), TEXT)


def json_key(writer: Forms, key: Expr, sqlstate: str) -> str:
    if key.type.name in ("array", "record", "json", "jsonb"):
        return failing("22023", "key value must be scalar, not array, composite, or json")
    text = f"""trim({writer.json(key)}, '"')""" if key.type.category in "BD" else writer.text(key)
    return f"coalesce({writer.json(Sql(TEXT, text))}, {failing(sqlstate, 'object keys must not be null')})"


def json_build(writer: Forms, node: Call) -> str:
    args, binary = node.args, node.name.startswith("jsonb")
    if node.name.endswith("array"):
        text = _between("[]", ", ", [writer.json_or_null(arg) for arg in args])
    elif len(args) % 2:
        return f"CAST({failing('22023', 'argument list must have even number of elements')} AS VARCHAR)"
    else:
        pairs = zip(args[::2], args[1::2], strict=True)
        members = [
            f"{json_key(writer, key, '22023')}, ' : ', {writer.json_or_null(value)}" for key, value in pairs
        ]
        text = _between("{}", ", ", members)
    return python("jsonb", text) if binary else text


def enum_labels(writer: Forms, node: Call) -> str:
    enum = node.args[0].type.enum
    if not enum or not enum.labels:
        raise Untranslatable(signature(node))
    if node.name != "enum_range":
        return literal(enum.labels[0 if node.name == "enum_first" else -1])
    low, high = [writer.order(arg) for arg in node.args] if node.args[1:] else ("NULL", "NULL")
    return writer.array_of(
        f"[{', '.join(map(literal, enum.labels))}][coalesce({low}, 1):coalesce({high}, -1)]", TEXT
    )


def concatenate(writer: Forms, node: Call) -> str:
    """`||`, which takes any value beside text."""
    args = node.args
    if node.type.name == "text":
        args = tuple(Sql(TEXT, write(writer, "as text", [arg], TEXT)) for arg in args)
    return write(writer, "||", args, node.type)


def _json_text(writer: Forms, node: Call) -> str:
    def exact(*args: Expr) -> str:
        return python("json_text", write(writer, _AS_TEXT[node.name], args, JSON))

    key = node.args[1]
    if not (
        node.name == "->>"
        and isinstance(key, Constant)
        and key.type == TEXT
        and (key.text or "").isidentifier()
    ):
        return exact(*node.args)

    def either(document: Sql) -> str:
        # DuckDB respells most numbers and all containers, and takes the first of two equal keys.
        text, path = document.text, f"'$.{key.text}'"
        odd = rf"""'(?s)\\u|-0\b|"{key.text}".*"{key.text}"'"""
        plain = f"NOT regexp_matches({text}, {odd}) AND json_valid({text})"
        kind = f"CASE WHEN {plain} THEN coalesce(json_type({text}, {path}), 'NULL') END"
        same = f"{kind} IN ('VARCHAR', 'BOOLEAN', 'NULL', 'BIGINT', 'UBIGINT')"
        return f"if({same}, json_extract_string({text}, {path}), {exact(document, key)})"

    return writer.let(node.args[:1], either)


def _null_count(writer: Forms, node: Call) -> str:
    test = "IS NULL" if node.name == "num_nulls" else "IS NOT NULL"
    counts = ", ".join(f"CAST({writer.expr(arg)} {test} AS INTEGER)" for arg in node.args)
    return f"CAST(list_sum([{counts}]) AS INTEGER)"


CALLS: Final[dict[str, Callable[[Forms, Call], str]]] = {
    "array": array,
    "row": lambda writer, node: _between("()", ",", [writer.member_text(arg, False) for arg in node.args]),
    "field": field,
    "||": concatenate,
    **dict.fromkeys(
        ("concat", "concat_ws"), lambda writer, node: f"{node.name}({', '.join(map(writer.text, node.args))})"
    ),
    **dict.fromkeys(("array_position", "array_positions", "array_remove", "array_replace"), search),
    **dict.fromkeys(("@>", "<@", "&&"), containment),
    **dict.fromkeys(("string_to_array", "regexp_split_to_array"), split),
    **{f"{kind}_build_{shape}": json_build for kind in ("json", "jsonb") for shape in ("array", "object")},
    **dict.fromkeys(_AS_TEXT, _json_text),
    **dict.fromkeys(("enum_first", "enum_last", "enum_range"), enum_labels),
    **dict.fromkeys(("num_nulls", "num_nonnulls"), _null_count),
}
