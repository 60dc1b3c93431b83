"""A mask as SQL for the store. No expression written here can fail, whatever the value.

An expression is in PostgreSQL's dialect, over `value` (the real value) and `louver_row_key` (text: the
row's person, else its primary key). NULL stays NULL.
"""

from collections import defaultdict
from decimal import Decimal
from typing import Final

from msgspec import Struct

from louver.masks.fit import EMAIL_TAIL, REDACTED, Misfit, check_fit
from louver.masks.keyed import OTHERWISE, THEN, KeyedMask, is_keyed
from louver.masks.ranges import from_units, range_of, scale_of, to_units
from louver_connectors.store import DialectName
from louver_connectors.types import FLOATS, NUMBERS, STRINGS, SqlType
from louver_policies.masks import (
    Bucket,
    Constant,
    Generalize,
    Keep,
    Mask,
    Noise,
    Plain,
    Random,
    Sql,
    Truncate,
    When,
)

__all__ = ["MaskedColumn", "Misfit", "mask_column"]

_REDACTIONS: Final = {
    **dict.fromkeys(STRINGS, REDACTED),
    **dict.fromkeys(NUMBERS, "0"),
    "bool": "false",
    "date": "1900-01-01",
    "timestamp": "1900-01-01 00:00:00",
    "timestamptz": "1900-01-01 00:00:00+00",
}


class MaskedColumn(Struct, frozen=True):
    """With no `keyed`, `sql` gives the masked value. With it, `sql` gives what `keyed` is applied to."""

    sql: str
    keyed: KeyedMask | None = None


def mask_column(
    mask: Mask, tag: str, type: SqlType, nullable: bool, has_row_key: bool, dialect: DialectName = "postgres"
) -> MaskedColumn:
    """Raises `Misfit` where the mask cannot keep the column's type."""
    column = _Column(type, nullable, has_row_key, far_dates=dialect in ("postgres", "duckdb"))
    return MaskedColumn(column.sql(mask), KeyedMask(mask, tag, type) if is_keyed(mask) else None)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _Column(Struct, frozen=True):
    type: SqlType
    nullable: bool
    has_row_key: bool
    far_dates: bool

    def sql(self, mask: Mask) -> str:
        check_fit(mask, self.type, self.has_row_key)
        text = "value" if self.type.name == "text" else "CAST(value AS text)"
        match mask:
            case Plain("blank"):
                return self.constant(None)
            case Plain("redact"):
                return self.constant(_REDACTIONS.get(self.type.name))
            case Constant(constant):
                return self.constant(constant)
            case Plain("email"):
                return f"left({text}, 1) || '{EMAIL_TAIL}'"
            case Keep(end, count):
                stars = f"repeat('*', length({text}) - {count})"
                kept = (
                    f"left({text}, {count}) || {stars}"
                    if end == "first"
                    else f"{stars} || right({text}, {count})"
                )
                return f"CASE WHEN length({text}) > {count} THEN {kept} ELSE repeat('*', length({text})) END"
            case Bucket(width):
                return self.float_bucket(width) if self.type.name in FLOATS else self.exact_bucket(width)
            case Truncate(unit):
                return self.truncated(unit)
            case Generalize(ancestors=ancestors):
                children = defaultdict(list)
                for child, ancestor in ancestors:
                    children[ancestor].append(_quoted(child))
                arms = (f"WHEN {text} IN ({', '.join(c)}) THEN {_quoted(a)} " for a, c in children.items())
                return f"CASE {''.join(arms)}WHEN value IS NOT NULL THEN '*' END"
            case Noise() | Random():
                return f"{self.as_text('value')} || ' ' || coalesce(louver_row_key, '')"
            case When(condition, then, otherwise):
                if is_keyed(mask):
                    yes, no = self.packed(THEN, then), self.packed(OTHERWISE, otherwise)
                else:
                    yes, no = self.sql(then), self.sql(otherwise)
                # The line break ends any comment in the policy's SQL.
                return f"CASE WHEN ({condition}\n) THEN {yes} ELSE {no} END"
            case Sql(expression):
                # Sharing a CASE with `value` makes an expression of another type an error.
                return f"CASE WHEN value IS NULL THEN value ELSE ({expression}\n) END"
        return "value"

    def literal(self, text: str | None) -> str:
        name = "text" if self.type.name in STRINGS else self.type.display
        return f"CAST({'NULL' if text is None else _quoted(text)} AS {name})"

    def constant(self, text: str | None) -> str:
        if (self.type.element or self.type).enum or self.type.name in ("bit", "char"):
            # These types cannot be named without a schema or a length, so `value` lends its own.
            return f"CASE WHEN value IS NULL THEN value ELSE {'NULL' if text is None else _quoted(text)} END"
        if text is None or not self.nullable:
            return self.literal(text)
        return f"CASE WHEN value IS NOT NULL THEN {self.literal(text)} END"

    def packed(self, branch: str, mask: Mask) -> str:
        """One branch of a `when`, as text that begins with the branch's letter."""
        sql = self.sql(mask)
        if isinstance(mask, Noise | Random | When) and is_keyed(mask):
            return f"'{branch}' || ({sql})"
        if not is_keyed(mask) and self.type.name not in STRINGS:
            sql = f"CAST({sql} AS {self.type.display})"
            if self.type.name == "numeric" and (scale := scale_of(self.type)) is not None:
                sql = f"round({sql}, {scale})"
        return f"'{branch}' || {self.as_text(sql)}"

    def as_text(self, sql: str) -> str:
        # Not every store can write a `real` so that it reads back the same.
        return f"CAST({f'CAST({sql} AS double precision)' if self.type.name == 'float4' else sql} AS text)"

    def exact_bucket(self, width: Decimal) -> str:
        scale, limits = scale_of(self.type), range_of(self.type)
        step = f"{width.normalize():f}"
        down = "value - value % " + step
        below = f"CASE WHEN value % {step} = 0 THEN value ELSE {down} - {step} END"
        if scale is None or limits is None:
            # Rounding hides how many decimals the real value had.
            decimals = len(step.partition(".")[2]) if scale is None else scale
            return f"round(CASE WHEN value >= 0 THEN {down} ELSE {below} END, {decimals})"
        # The few values under the least multiple that the type can hold go up to it.
        least = self.literal(from_units(limits[0] + -limits[0] % int(to_units(width, scale)), scale))
        if 2 * to_units(width, scale) <= limits[1]:
            # With fewer operators, as PostgreSQL sets each of them up anew for each query.
            rest = f"(value % {step} + {step}) % {step}"
            return f"CASE WHEN value < {least} THEN {least} ELSE value - {rest} END"
        return f"CASE WHEN value >= 0 THEN {down} WHEN value < {least} THEN {least} ELSE {below} END"

    def float_bucket(self, width: Decimal) -> str:
        value, zero = "CAST(value AS double precision)", "CAST(0 AS double precision)"
        step, minus, huge = (f"CAST('{float(width * by)!r}' AS double precision)" for by in (1, -1, 2**53))
        # Dividing a huge or a tiny float can fail, and floats that huge lie further apart than the width.
        return (
            f"CASE WHEN abs({value}) >= {huge} THEN {value} "
            f"WHEN abs({value}) >= {step} THEN floor({value} / {step}) * {step} "
            f"WHEN {value} >= {zero} THEN {zero} WHEN {value} < {zero} THEN {minus} END"
        )

    def truncated(self, unit: str) -> str:
        sql = {
            "date": f"CAST(date_trunc('{unit}', CAST(value AS timestamp)) AS date)",
            "timestamp": f"date_trunc('{unit}', value)",
            "timestamptz": f"date_trunc('{unit}', value, 'UTC')",
        }[self.type.name]
        if not self.far_dates:
            return sql
        # Truncation fails at the ends of the calendar, so what lies there counts as infinite.
        first = "4713-01-01 00:00:00+00 BC" if self.type.name == "timestamptz" else "4713-01-01 BC"
        arms = f"WHEN value < {self.literal(first)} THEN {self.literal('-infinity')}"
        if self.type.name == "date":
            arms += f" WHEN value > {self.literal('290000-01-01')} THEN {self.literal('infinity')}"
        return f"CASE {arms} ELSE {sql} END"
