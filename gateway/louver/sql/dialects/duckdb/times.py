"""Functions of dates and times that depend on a unit, a zone or a format."""

import re
from collections.abc import Callable
from typing import Final

from louver.sql.dialects.duckdb.casts import cast
from louver.sql.dialects.duckdb.forms import Forms, Sql, failing, is_decimal, python
from louver.sql.dialects.duckdb.templates import template_for, write
from louver.sql.dialects.writer import Untranslatable, signature
from louver.sql.tree import Call, Cast, Constant, Expr
from louver_connectors.duckdb.holding import held_as
from louver_connectors.inputs.intervals import FIELDS, UNIT_MICROS
from louver_connectors.quoting import literal
from louver_connectors.types import DATE, INT8, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ, SqlType

_DECIMALS: Final = {"second": 6, "millisecond": 3, "epoch": 6}
# These fields of an infinite date are infinite, and the others NULL.
_GROWING: Final = frozenset({"year", "isoyear", "decade", "century", "millennium", "epoch", "julian"})
_STRFTIME: Final = {
    "YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S",
    "Mon": "%b", "FMMonth": "%B", "Dy": "%a", "FMDay": "%A",
}  # fmt: skip
_PLAIN_FORMAT: Final = re.compile(f"(?:(?:{'|'.join(_STRFTIME)})(?:[-/:. ]+|$))+")


def _by_unit(
    writer: Forms, kind: str, unit: Expr, value: Expr, shown: SqlType, body: Callable[[str, Expr], str]
) -> str:
    """A unit that is known only when the query runs picks among all that the type has."""
    units = [name for name in dict.fromkeys(FIELDS.values()) if template_for(f"{kind} {name}", (value.type,))]
    if isinstance(unit, Constant) and (name := FIELDS.get((unit.text or "").lower())) in units:
        return body(str(name), value)
    if not units or (isinstance(unit, Constant) and (unit.text or "").lower() in ("julian", "j", "jd")):
        raise Untranslatable(f"that field of type {shown.display}")
    chosen = python("unit", writer.expr(unit), literal(shown.display), literal(" ".join(units)))

    def choice(name: Sql, moment: Sql) -> str:
        arms = "".join(f" WHEN {literal(one)} THEN {body(one, moment)}" for one in units)
        return f"(CASE {name.text}{arms} END)"

    return writer.let([Sql(TEXT, chosen), value], choice)


def extract(writer: Forms, node: Call) -> str:
    unit, value = node.args
    if node.name == "date_part" and value.type == DATE:
        value = Cast(TIMESTAMP, value)

    def field(name: str, moment: Expr) -> str:
        scale = _DECIMALS.get(name, 0) * (moment.type.name != "date")
        exact = SqlType("numeric", 19 + scale, scale)

        def finite(one: Expr) -> str:
            number = write(writer, f"extract {name}", [one], INT8)
            if scale:
                number = f"(CAST({number} AS DECIMAL(19, 0)) * {10**-scale:.{scale}f})"
            return cast(writer, Sql(exact if scale else INT8, number), node.type)

        def checked(one: Sql) -> str:
            endless = f"CAST(if({one.text} > '2000-01-01', 'Infinity', '-Infinity') AS {held_as(node.type)})"
            if is_decimal(node.type):
                endless = failing("0A000", f"extracting the {name} of an infinite date is not supported here")
            return f"if(isinf({one.text}), {endless}, {finite(one)})"

        return (
            writer.let([moment], checked)
            if name in _GROWING and moment.type.name not in ("time", "interval")
            else finite(moment)
        )

    return _by_unit(writer, "extract", unit, value, value.type, field)


def date_trunc(writer: Forms, node: Call) -> str:
    unit, value, *zones = node.args
    if value.type.name != "timestamptz":
        if value.type.name == "interval":
            return write(writer, node.name, node.args, node.type)
        return _by_unit(
            writer,
            "truncate",
            unit,
            value,
            TIMESTAMP,
            lambda name, one: write(writer, f"truncate {name}", [one], TIMESTAMP),
        )

    def in_zone(instant: Sql, name: Sql, zone: Sql) -> str:
        def truncated(unit_name: str, local: Expr) -> str:
            start = write(writer, f"truncate {unit_name}", [local], TIMESTAMP)
            if unit_name not in UNIT_MICROS:
                return f"timezone({zone.text}, {start})"
            # Within a day the offset stays, even in the hour that a change of clocks repeats.
            dropped = f"epoch_us({writer.expr(local)}) - epoch_us({start})"
            moved = f"make_timestamptz(epoch_us({instant.text}) - ({dropped}))"
            return f"if(isinf({instant.text}), {instant.text}, {moved})"

        local = Sql(TIMESTAMP, f"timezone({zone.text}, {instant.text})")
        return _by_unit(
            writer, "truncate", unit if isinstance(unit, Constant) else name, local, TIMESTAMPTZ, truncated
        )

    zone = python("zone_name", writer.expr(zones[0])) if zones else literal(writer.timezone)
    return writer.let(
        [value, unit, Sql(TEXT, "'UTC'" if zones == [Constant(TEXT, "UTC")] else zone)], in_zone
    )


def age(writer: Forms, node: Call) -> str:
    moments = node.args if len(node.args) == 2 else (Call(DATE, "current_date", ()), *node.args)
    return write(
        writer, "age", [Sql(TIMESTAMP, cast(writer, moment, TIMESTAMP)) for moment in moments], node.type
    )


def make_timestamp(writer: Forms, node: Call) -> str:
    day, time = Call(DATE, "make_date", node.args[:3]), Call(TIME, "make_time", node.args[3:6])
    local = Call(TIMESTAMP, "+", (day, time))
    return writer.expr(
        Call(node.type, "timezone", (node.args[6], local)) if node.args[6:] else Cast(node.type, local)
    )


def overlaps(writer: Forms, node: Call) -> str:
    """A period with one NULL end starts at the other, and one of no length holds its own instant."""

    def test(*args: Sql) -> str:
        ends = [
            writer.expr(Call(start.type, "+", (start, end))) if end.type.name == "interval" else end.text
            for start, end in (args[:2], args[2:])
        ]
        (start, end), (other_start, other_end) = (
            (
                f"least({start.text}, {end})",
                f"if({start.text} > {end}, {start.text}, if({start.text} <= {end}, {end}, NULL))",
            )
            for start, end in zip(args[::2], ends, strict=True)
        )
        both = f"nullif({end} IS NOT NULL AND {other_end} IS NOT NULL, false)"
        return (
            f"(CASE WHEN {start} > {other_start} THEN {start} < {other_end} OR {both} IS NULL AND NULL"
            f" WHEN {start} < {other_start} THEN {other_start} < {end} OR {both} IS NULL AND NULL"
            f" WHEN {start} = {other_start} THEN {both} END)"
        )

    if any(arg.type.name == "timetz" for arg in node.args):
        raise Untranslatable(signature(node))
    return writer.let(node.args, test)


def to_char(writer: Forms, node: Call) -> str:
    value, template = node.args
    text = template.text or "" if isinstance(template, Constant) else ""
    if value.type.name not in ("timestamp", "timestamptz") or not _PLAIN_FORMAT.fullmatch(text):
        return write(writer, node.name, node.args, TEXT)
    format = literal(re.sub("|".join(_STRFTIME), lambda field: _STRFTIME[field[0]], text))

    def either(moment: Sql) -> str:
        ordinary = f"{moment.text} BETWEEN '1001-01-01' AND '9999-01-01'"
        otherwise = write(writer, "to_char", [moment, template], TEXT)
        return f"if({ordinary}, strftime({moment.text}, {format}), {otherwise})"

    return writer.let([value], either)


CALLS: Final[dict[str, Callable[[Forms, Call], str]]] = {
    "extract": extract,
    "date_part": extract,
    "date_trunc": date_trunc,
    "age": age,
    "make_timestamp": make_timestamp,
    "make_timestamptz": make_timestamp,
    "overlaps": overlaps,
    "to_char": to_char,
}
