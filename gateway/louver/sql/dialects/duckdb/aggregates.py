"""Aggregates, alone or over a window. One that DuckDB lacks is put together from several that it has."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

from louver.sql.dialects.duckdb.casts import cast
from louver.sql.dialects.duckdb.comparisons import computed
from louver.sql.dialects.duckdb.containers import json_key
from louver.sql.dialects.duckdb.decimals import at_one_scale, widened
from louver.sql.dialects.duckdb.forms import Forms, Sql, failing, is_decimal, python
from louver.sql.dialects.writer import Untranslatable
from louver.sql.tree import Call, Constant, Expr, SortKey
from louver_connectors.duckdb.holding import from_text, held_as
from louver_connectors.types import FLOAT8, FLOATS, INT8, INTEGERS, INTERVAL, NUMERIC, TEXT, SqlType

_SAME: Final = {
    name: name
    for name in (
        "bool_and", "bool_or", "bit_and", "bit_or", "bit_xor", "covar_pop", "covar_samp", "regr_avgx",
        "regr_avgy", "regr_count", "regr_sxx", "regr_sxy", "regr_syy",
    )
} | {"every": "bool_and"}  # fmt: skip
# DuckDB gives NaN where these have no answer: where the variance of the numbered arguments is zero.
_NEEDS_SPREAD: Final = {"corr": (0, 1), "regr_slope": (1,), "regr_intercept": (1,), "regr_r2": (1,)}
# What a sum can take apart into a whole number and a fraction without loss.
_SHORT: Final = r"regexp_full_match({}, '-?\d{{1,18}}(\.\d{{1,24}})?')"


@dataclass(frozen=True)
class Gathering:
    """One aggregate call. `clauses` are its FILTER and OVER."""

    writer: Forms
    name: str
    type: SqlType
    args: Sequence[Expr]
    clauses: str
    distinct: bool = False
    order: Sequence[SortKey] = ()

    def of(self, function: str, *args: str, ordered: bool = False) -> str:
        order = self.writer.order_by(self.order) if ordered else ""
        return f"{function}({'DISTINCT ' * self.distinct}{', '.join(args)}{order}){self.clauses}"

    def listed(self, value: str) -> str:
        """`value` for each row, in order. As in PostgreSQL, DISTINCT also sorts."""
        if not self.distinct:
            return self.of("list", value, ordered=True)
        keys = (self._sorting(key) for key in (*self.order, *map(SortKey, self.args)))
        pairs = f"list_sort(list(row(create_sort_key({', '.join(keys)}), {value})){self.clauses})"
        kept = self.writer.let(
            [Sql(TEXT, pairs)],
            lambda rows: (
                f"list_filter({rows.text}, lambda pair, i: i = 1 OR pair[1] <> {rows.text}[i - 1][1])"
            ),
        )
        return f"list_transform({kept}, lambda pair: pair[2])"

    def _sorting(self, key: SortKey) -> str:
        direction, nulls = "DESC" if key.descending else "ASC", "FIRST" if key.nulls_first else "LAST"
        return f"{self.writer.order(key.value)}, '{direction} NULLS {nulls}'"

    def joined(self, text: str, separator: str) -> str:
        """NULL where no row has a value."""
        if self.distinct:
            return f"list_aggr({self.listed(text)}, 'string_agg', {separator})"
        return self.of("string_agg", text, separator, ordered=True)

    def write(self) -> str:
        types = {arg.type.name for arg in self.args}
        if self.name not in _AGGREGATES or (
            types & {"money", "bit"} and self.name.startswith(("sum", "bit_"))
        ):
            raise Untranslatable(f"{self.name}({', '.join(arg.type.display for arg in self.args)})")
        return _AGGREGATES[self.name](self)


def _native(call: Gathering) -> str:
    result = call.of(_SAME.get(call.name, call.name), *map(call.writer.expr, call.args))
    return f"CAST({result} AS {held_as(call.type)})"


def _count(call: Gathering) -> str:
    counted = call.writer.equal if call.distinct else partial(computed, call.writer)
    return call.of("count", *map(counted, call.args))


def _extreme(call: Gathering) -> str:
    value, key = call.writer.expr(call.args[0]), call.writer.order(call.args[0])
    return call.of(call.name, value) if key == value else call.of(f"arg_{call.name}", value, key)


def _total(call: Gathering) -> Sql:
    """The sum, in whichever way it is best held."""
    writer, (value,) = call.writer, call.args
    if value.type.name == "interval":
        return Sql(
            INTERVAL, from_text(python("interval_sum", call.joined(writer.text(value), "','")), INTERVAL)
        )
    if value.type.name in INTEGERS or is_decimal(value.type):
        type = SqlType("numeric", scale=value.type.scale or 0)
        return Sql(type, f"CAST({call.of('sum', writer.expr(value))} AS {held_as(type)})")
    if call.distinct:
        return Sql(NUMERIC, python("sum", "NULL", call.joined(writer.expr(value), "','")))

    if fixed := at_one_scale(value):
        number, scale = map(writer.expr, fixed)
        largest = call.of("max", f"CASE WHEN {number} IS NOT NULL THEN {scale} END")
        return Sql(
            NUMERIC,
            python("sum", f"CAST({largest} AS VARCHAR)", f"CAST({call.of('sum', number)} AS VARCHAR)"),
        )

    def part(function: str, short: str, other: str = "NULL") -> str:
        each = writer.let(
            [value], lambda v: f"if({_SHORT.format(v.text)}, {short.format(v.text)}, {other.format(v.text)})"
        )
        return f"CAST({call.of(function, each)} AS VARCHAR)"

    scale = call.of("max", f"length(split_part({writer.expr(value)}, '.', 2))")
    wholes = part("sum", "CAST(split_part({0}, '.', 1) AS BIGINT)")
    fraction = "CAST(rpad(split_part({0}, '.', 2), 24, '0') AS HUGEINT) * if(prefix({0}, '-'), -1, 1)"
    fractions = f"{part('sum', fraction)} || 'e-24'"
    return Sql(
        NUMERIC,
        python("sum", f"CAST({scale} AS VARCHAR)", wholes, fractions, part("string_agg", "NULL", "{0}")),
    )


def _sum(call: Gathering) -> str:
    if call.type.name in (*FLOATS, "int8"):
        return _native(call)
    total = _total(call)
    return total.text if held_as(total.type) == held_as(call.type) else cast(call.writer, total, call.type)


def _average(call: Gathering) -> str:
    if call.type.name == "float8":
        return _native(call)
    count = FLOAT8 if call.type.name == "interval" else SqlType("numeric", scale=0)
    return call.writer.expr(
        Call(call.type, "/", (_total(call), Sql(count, f"CAST({_count(call)} AS {held_as(count)})")))
    )


def _spread(call: Gathering) -> str:
    writer, (value,), name = call.writer, call.args, f"'{call.name}'"
    if call.type.name == "float8":
        # DuckDB raises an error for what PostgreSQL calls NaN.
        number = writer.expr(value)
        finite = call.of(call.name, writer.let([value], lambda v: f"if(isfinite({v.text}), {v.text}, NULL)"))
        enough = f"{call.of('count', number)} > {int(not call.name.endswith('_pop'))}"
        return f"if({enough} AND NOT {call.of('bool_and', f'isfinite({number})')}, 'NaN'::DOUBLE, {finite})"
    if call.distinct or not (
        value.type.name in INTEGERS or (is_decimal(value.type) and (value.type.scale or 0) <= 4)
    ):
        return python("spread_of", name, call.joined(writer.text(value), "','"))
    scale = value.type.scale or 0
    # Two sums of half the digits each hold what one could not.
    square = writer.let([Sql(TEXT, widened(writer.expr(value), scale))], lambda v: f"({v.text} * {v.text})")
    high, low = (
        f"CAST({call.of('sum', part)} AS VARCHAR)"
        for part in (
            f"CAST(trunc({square}) AS HUGEINT) // {10**18}",
            f"{square} % CAST({10**18} AS DECIMAL(38, {2 * scale}))",
        )
    )
    squares = python("add", f"{high} || '{'0' * 18}'", low)
    return python("spread", name, writer.text(Sql(INT8, _count(call))), writer.text(_total(call)), squares)


def _regression(call: Gathering) -> str:
    values = [call.writer.expr(arg) for arg in call.args]
    flat = " OR ".join(
        f"{call.of(('regr_syy', 'regr_sxx')[i], *values)} = 0" for i in _NEEDS_SPREAD[call.name]
    )
    return f"if({flat}, NULL, {_native(call)})"


def _array(call: Gathering) -> str:
    writer, (value,) = call.writer, call.args
    if value.type.element:
        return f"louver(['stacked', 't'] || coalesce({call.listed(writer.expr(value))}, []))"
    return f"('{{' || {call.joined(writer.member_text(value, True), repr(','))} || '}}')"


def _strings(call: Gathering) -> str:
    writer, (value, separator) = call.writer, call.args
    texts = [
        f"hex({writer.expr(arg)})" if call.type.name == "bytea" else writer.expr(arg) for arg in call.args
    ]
    if isinstance(separator, Constant):
        joined = call.joined(texts[0], f"coalesce({texts[1]}, '')")
    else:
        rows = f"list_filter({call.listed(f'[{texts[1]}, {texts[0]}]')}, lambda pair: pair[2] IS NOT NULL)"
        parts = (
            f"list_transform({rows}, lambda pair, place: if(place = 1, pair[2], concat(pair[1], pair[2])))"
        )
        joined = f"list_aggr({parts}, 'string_agg', '')"
    return f"unhex({joined})" if value.type.name == "bytea" else joined


def _json(call: Gathering) -> str:
    writer, value = call.writer, call.args[-1]
    member = writer.json_or_null(value)
    if "object" in call.name:
        members = call.joined(f"{json_key(writer, call.args[0], '22023')} || ' : ' || {member}", "', '")
        text = f"('{{ ' || {members} || ' }}')"
    elif value.type.name in ("array", "record"):
        # PostgreSQL starts a line for each but the first of these, unless it is NULL.
        lined = f"coalesce(chr(10) || ' ' || {writer.json(value)}, 'null')"
        text = f"""('[' || ltrim({call.joined(lined, "', '")}, chr(10) || ' ') || ']')"""
    else:
        text = f"""('[' || {call.joined(member, "', '")} || ']')"""
    return python("jsonb", text) if call.type.name == "jsonb" else text


def _percentile(call: Gathering) -> str:
    writer, value = call.writer, call.order[0].value
    direction = "'DESC'" if call.order[0].descending else "'ASC'"
    plain = writer.order(value) == writer.expr(value)
    rows = (
        f"list_sort({call.of('list', writer.expr(value))}, {direction})"
        if plain
        else call.listed(writer.expr(value))
    )

    def at(values: Sql, fraction: Sql) -> str:
        items, share = values.text, fraction.text
        if call.name == "percentile_disc":
            found = f"{items}[greatest(CAST(ceil({share} * len({items})) AS BIGINT), 1)]"
        else:
            place = f"({share} * (len({items}) - 1))"
            low, high = (
                Sql(value.type, f"{items}[CAST({end}({place}) AS BIGINT) + 1]") for end in ("floor", "ceil")
            )
            step = Call(
                value.type,
                "*",
                (Call(value.type, "-", (high, low)), Sql(FLOAT8, f"({place} - floor({place}))")),
            )
            between = (
                f"{low.text} + {writer.expr(step)}"
                if value.type.name == "interval"
                else f"{low.text} + ({place} - floor({place})) * ({high.text} - {low.text})"
            )
            found = f"if({place} = floor({place}), {low.text}, {between})"
        outside = failing("22003", "percentile value is not between 0 and 1")
        return f"if({share} NOT BETWEEN 0 AND 1, {outside}, if({share} IS NULL, NULL, {found}))"

    def percentiles(values: Sql, fractions: Sql) -> str:
        if not fractions.type.element:
            return at(values, fractions)
        found = writer.each(writer.list(fractions), FLOAT8, lambda fraction: at(values, fraction))
        shaped = python("reshaped", fractions.text, writer.array_of(found, value.type))
        return f"if(len({values.text}) > 0, {shaped}, NULL)"

    return writer.let(
        [Sql(TEXT, f"list_filter({rows}, lambda one: one IS NOT NULL)"), call.args[0]], percentiles
    )


def _mode(call: Gathering) -> str:
    value = call.order[0].value
    if call.writer.order(value) == call.writer.expr(value):
        return f"mode() WITHIN GROUP ({call.writer.order_by(call.order)}){call.clauses}"
    return f"list_mode({call.listed(call.writer.expr(value))})"


_AGGREGATES: Final[dict[str, Callable[[Gathering], str]]] = {
    **dict.fromkeys(_SAME, _native),
    **dict.fromkeys(_NEEDS_SPREAD, _regression),
    **dict.fromkeys(("stddev", "stddev_pop", "stddev_samp", "variance", "var_pop", "var_samp"), _spread),
    **dict.fromkeys(("json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg"), _json),
    **dict.fromkeys(("percentile_cont", "percentile_disc"), _percentile),
    "any_value": _native,
    "count": _count,
    "min": _extreme,
    "max": _extreme,
    "sum": _sum,
    "avg": _average,
    "array_agg": _array,
    "string_agg": _strings,
    "mode": _mode,
}
