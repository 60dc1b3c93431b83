"""Functions that return rows."""

from typing import Final

from louver.sql.dialects.duckdb.forms import Forms, Sql, failing, python
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.tree import Call, Constant, TableFunction
from louver_connectors.duckdb.holding import held_as
from louver_connectors.quoting import literal
from louver_connectors.types import INTEGERS, TEXT

_IN_PYTHON: Final = frozenset(
    {"regexp_matches", "regexp_split_to_table", "string_to_table", "generate_subscripts"}
)
_ZERO_STEP: Final = failing("22023", "step size cannot equal zero")


def _bounds(writer: Forms, call: Call) -> str:
    start, stop, *step = call.args
    zero = "0" if call.type.name in INTEGERS else "INTERVAL 0 DAY"
    checked = [writer.let([one], lambda v: f"if({v.text} = {zero}, {_ZERO_STEP}, {v.text})") for one in step]
    if step and isinstance(step[0], Constant) and any(digit in (step[0].text or "") for digit in "123456789"):
        checked = [writer.expr(step[0])]
    return ", ".join([writer.expr(start), writer.expr(stop), *checked])


def _listed(writer: Forms, call: Call) -> str:
    """All its rows as one list."""
    name, first = call.name, call.args[0].type
    if name == "unnest" and first.element:
        return writer.list(call.args[0])
    if name == "generate_series" and first.name != "numeric":
        return f"CAST(generate_series({_bounds(writer, call)}) AS {held_as(call.type)}[])"
    texts = list(map(writer.text, call.args))
    if name.startswith("json") and "path" not in name:
        name, texts = name.replace("jsonb", "json").removesuffix("_text"), [*texts, literal(name)]
    elif name == "generate_series":
        name = "numeric_series"
    elif name not in _IN_PYTHON:
        raise Untranslatable(signature(call))
    return writer.typed(python(name, *texts, rows=True), call.type)


def table_function(writer: Forms, node: TableFunction) -> str:
    """A subquery with the function's columns."""
    first = node.calls[0]
    if len(node.calls) == 1 and first.name == "generate_series" and first.type.name in INTEGERS:
        # This form streams, however long the series is.
        source = f"generate_series({_bounds(writer, first)}){' WITH ORDINALITY' * node.ordinality}"
        place = ", n AS c1" * node.ordinality
        heading = "v, n" if node.ordinality else "v"
        return f"SELECT CAST(v AS {held_as(first.type)}) AS c0{place} FROM {source} AS series ({heading})"
    lists = ", ".join(f"{_listed(writer, call)} AS l{i}" for i, call in enumerate(node.calls))
    names = [f"l{i}" for i in range(len(node.calls))]
    members = [f"unnest({name}) AS u{name}" for name in names]
    columns: list[str] = []
    for name, call in zip(names, node.calls, strict=True):
        value = Sql(call.type, f"u{name}")
        fields = [
            Call(type, "field", (value, Constant(TEXT, str(i))))
            for i, (_, type) in enumerate(call.type.fields)
        ]
        columns += [writer.expr(field) for field in fields] or [value.text]
    if node.ordinality:
        members.append(f"unnest(range(1, greatest({', '.join(f'len({name})' for name in names)}) + 1)) AS n")
        columns.append("n")
    outputs = ", ".join(f"{column} AS c{i}" for i, column in enumerate(columns))
    return f"SELECT {outputs} FROM (SELECT {', '.join(members)} FROM (SELECT {lists}))"
