"""Comparisons, and all that is built on them, for values that DuckDB would compare in another way."""

import re
from collections.abc import Callable, Sequence
from typing import Final

from louver.sql.dialects.duckdb.casts import cast
from louver.sql.dialects.duckdb.decimals import as_decimal, whole_digits
from louver.sql.dialects.duckdb.forms import LAST_YEAR, Forms, Sql, is_decimal, python, stated_collation
from louver.sql.dialects.duckdb.templates import write
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.failure import can_fail
from louver.sql.literals import canonical
from louver.sql.tree import Call, Cast, Column, Constant, Expr, Parameter, Select
from louver_connectors.duckdb.holding import MAX_DIGITS, held_as
from louver_connectors.types import BOOL, FLOAT8, FLOATS, NUMERIC, STRINGS, TEXT, SqlType
from louver_connectors.values import nested

MIRRORED: Final = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ONE_ATOM: Final = re.compile(r"\^?(?:\\[dDsSwW.]|\[[^\]\[]+\]|[\w @,-]+)\+?\$?")
# A few wildcards keep DuckDB's own LIKE fast, whatever the text.
_HARMLESS_LIKE: Final = re.compile(r"[^\\_]*|[^\\%]*%*[^\\%]*%*", re.DOTALL)


def alike(writer: Forms, values: Sequence[Expr]) -> Sequence[Expr]:
    """`values`, all held in one way."""
    types = {value.type for value in values}
    names = {type.name for type in types}
    if names == {"numeric"}:
        return [Sql(NUMERIC, writer.text(value)) for value in values]
    if names == FLOATS:
        return [Sql(FLOAT8, cast(writer, value, FLOAT8)) for value in values]
    if len(names) > 1 and names <= {"date", "timestamp", "timestamptz"}:
        return [_as_moment(writer, value, SqlType(max(names))) for value in values]
    members = [[type.element] if type.element else [field for _, field in type.fields] for type in types]
    if any(len({member.scale for member in column}) > 1 for column in zip(*members, strict=False)):
        return [Sql(_any_scale(value.type), writer.expr(value)) for value in values]
    return values


def _as_moment(writer: Forms, value: Expr, type: SqlType) -> Expr:
    """As in PostgreSQL, comparing never fails: what is beyond the type's range stands at its end."""

    def clamped(one: Sql) -> str:
        ends = ((">", f"{LAST_YEAR}-12-31"), ("<", "-290000-01-01"))
        arms = (f"WHEN {one.text} {sign} '{end}' AND isfinite({one.text}) THEN '{end}'" for sign, end in ends)
        return f"CAST(CASE {' '.join(arms)} ELSE {one.text} END AS {held_as(type)})"

    return value if value.type.name == type.name else Sql(type, writer.let([value], clamped))


def _any_scale(type: SqlType) -> SqlType:
    return (
        type.bare
        if type.element
        else SqlType("record", fields=tuple((name, field.bare) for name, field in type.fields))
    )


def _share_a_decimal(values: Sequence[Expr]) -> bool:
    """Whether one DECIMAL holds them all, so that comparing them cannot fail."""
    if not all(is_decimal(value.type) for value in values):
        return False
    return max(map(whole_digits, values)) + max(value.type.scale or 0 for value in values) <= MAX_DIGITS


def _bound(writer: Forms, decimal: Expr, operator: str, other: Expr) -> str:
    """A constant of any size and scale as a DECIMAL, which DuckDB works out once and can push into a scan."""
    bound = python("decimal_bound", writer.text(other), f"'{operator}'", f"'{decimal.type.scale}'")
    return f"CAST({bound} AS DECIMAL({MAX_DIGITS}, {decimal.type.scale}))"


def equal_keys(writer: Forms, values: Sequence[Expr]) -> list[str]:
    if _share_a_decimal(values):
        return [as_decimal(writer, value) for value in values]
    return [writer.equal(value) for value in alike(writer, values)]


def order_keys(writer: Forms, values: Sequence[Expr]) -> list[str]:
    if _share_a_decimal(values):
        return equal_keys(writer, values)
    stated = next(filter(None, map(stated_collation, values)), None)
    named = any(value.type.name == "name" for value in values)
    return [writer.order(value, stated or ("C" if named else None)) for value in alike(writer, values)]


def compare(writer: Forms, operator: str, left: Expr, right: Expr) -> str:
    for one, sign, other in ((left, operator, right), (right, MIRRORED[operator], left)):
        fixed = isinstance(other, Constant | Parameter) and not isinstance(one, Constant)
        if is_decimal(one.type) and fixed and not _share_a_decimal([one, other]):
            return f"({writer.expr(one)} {sign} {_bound(writer, one, sign, other)})"
    keys = (equal_keys if operator in ("=", "<>") else order_keys)(writer, [left, right])
    return f"({keys[0]} {operator} {keys[1]})"


def among(writer: Forms, node: Call) -> str:
    value, *choices = node.args
    fixed = all(isinstance(choice, Constant | Parameter) for choice in choices)
    if is_decimal(value.type) and fixed and not _share_a_decimal(node.args):
        first, others = writer.expr(value), [_bound(writer, value, "=", choice) for choice in choices]
    else:
        first, *others = equal_keys(writer, node.args)
    return f"({first} IN ({', '.join(others)}))"


def distinct_from(writer: Forms, node: Call) -> str:
    return "({} IS DISTINCT FROM {})".format(*equal_keys(writer, node.args))


def nullif(writer: Forms, node: Call) -> str:
    return writer.let(
        node.args, lambda one, other: f"if({compare(writer, '=', one, other)}, NULL, {one.text})"
    )


def extreme(writer: Forms, node: Call) -> str:
    """GREATEST or LEAST."""
    stated = stated_collation(node)
    if writer.order(Sql(node.type, "x"), stated) == "x":
        return f"{node.name}({writer.exprs(node.args)})"

    def chosen(*values: Sql) -> str:
        keys = f"[{', '.join(writer.order(value, stated) for value in values)}]"
        position = writer.let(
            [Sql(TEXT, keys)],
            lambda k: (
                f"list_position({k.text}, list_{'max' if node.name == 'greatest' else 'min'}({k.text}))"
            ),
        )
        return f"[{writer.exprs(values)}][{position}]"

    return writer.let(node.args, chosen)


def computed(writer: Forms, value: Expr) -> str:
    """Where only being NULL matters, DuckDB would skip the arithmetic, and with it the overflow."""
    origin = value
    while isinstance(origin, Column) and isinstance(query := writer.subqueries.get(origin.relation), Select):
        origin = query.outputs[origin.index]
    skippable = isinstance(origin, Call | Cast) and can_fail(origin) and not writer.total
    return f"invoke(lambda kept: kept, {writer.expr(value)})" if skippable else writer.expr(value)


def null_test(writer: Forms, node: Call) -> str:
    """A record is NULL if all its fields are, and NOT NULL if none is."""
    (value,), test = node.args, node.name.upper()
    if value.type.name != "record":
        return f"({computed(writer, value)} {test})"
    tests = writer.with_fields(
        value, lambda fields: " AND ".join(f"{writer.expr(f)} {test}" for f in fields) or "true"
    )
    return f"coalesce({tests}, {node.name == 'is null'})"


def like(writer: Forms, node: Call) -> str:
    value, pattern = node.args
    if value.type.name not in STRINGS:
        raise Untranslatable(signature(node))
    harmless = isinstance(pattern, Constant) and _HARMLESS_LIKE.fullmatch(pattern.text or "")
    if node.name == "~~*":
        value, pattern = (Sql(TEXT, f"lower({writer.expr(arg)})") for arg in node.args)
    return (
        f"({writer.expr(value)} LIKE {writer.expr(pattern)})"
        if harmless
        else write(writer, "~~", [value, pattern], BOOL)
    )


def regexp_replace(writer: Forms, node: Call) -> str:
    pattern, replacement, *flags = (arg.text if isinstance(arg, Constant) else None for arg in node.args[1:])
    plain = _ONE_ATOM.fullmatch(pattern or "") and "\\" not in (replacement or "") and flags in ([], ["g"])
    return write(writer, "plain " * bool(plain and replacement is not None) + node.name, node.args, TEXT)


def over_array(writer: Forms, node: Call) -> str:
    """`value = ANY (array)` and its kin."""
    (operator, quantifier), (value, array) = node.name.split(), node.args
    element, decides = array.type.element or TEXT, quantifier == "any"
    if (operator, decides) in (("=", True), ("<>", False)):
        if choices := _written_out(array, element):
            return f"({'NOT ' * (not decides)}{among(writer, Call(BOOL, 'in', (value, *choices)))})"
        if value.type == element and not writer.has_twins(element):
            return (
                f"({'NOT ' * (not decides)}{writer.let([value, Sql(TEXT, writer.list(array))], _contained)})"
            )

    def outcome(results: Sql) -> str:
        unknown = f"{results.text} IS NULL OR list_count({results.text}) < len({results.text})"
        return f"if(list_contains({results.text}, {decides}), {decides}, if({unknown}, NULL, {not decides}))"

    def tested(one: Sql, listed: Sql) -> str:
        results = writer.each(
            listed.text, element, lambda other: writer.expr(Call(BOOL, operator, (one, other)))
        )
        return writer.let([Sql(TEXT, results)], outcome)

    return writer.let([value, Sql(TEXT, writer.list(array))], tested)


def _written_out(array: Expr, element: SqlType) -> Sequence[Expr]:
    if isinstance(array, Constant) and array.text is not None:
        return (
            [
                Constant(element, text)
                for text in nested.read_array(canonical(array.text, array.type)).elements
            ]
            if element.category != "D"
            else []
        )
    return (
        array.args
        if isinstance(array, Call) and array.name == "array" and not array.args[0].type.element
        else []
    )


def _contained(value: Sql, listed: Sql) -> str:
    x, items = value.text, listed.text
    return (
        f"(CASE WHEN len({items}) = 0 THEN false WHEN list_contains({items}, {x}) THEN true"
        f" WHEN {x} IS NOT NULL AND list_count({items}) = len({items}) THEN false END)"
    )


CALLS: Final[dict[str, Callable[[Forms, Call], str]]] = {
    **dict.fromkeys(MIRRORED, lambda writer, node: compare(writer, node.name, *node.args)),
    **dict.fromkeys(("greatest", "least"), extreme),
    **dict.fromkeys(("is null", "is not null"), null_test),
    **dict.fromkeys(("~~", "~~*"), like),
    "in": among,
    "regexp_replace": regexp_replace,
    "is distinct from": distinct_from,
    "nullif": nullif,
}
