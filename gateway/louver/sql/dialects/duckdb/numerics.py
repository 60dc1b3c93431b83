"""Arithmetic on numerics of no fixed scale, which are held as text.

Wherever the digits fit 128 bits, they are worked on as whole numbers inside DuckDB, which is several times
faster than the Python functions that take the rest, and leaves the interpreter free.

Each step is a struct made from the one before, `s`. Its `a` and `b` are the operands, `x` and `y` their
digits (NULL if those do not fit), `p` and `q` their scales, and `digits` and `scale` the result's.
"""

from collections.abc import Sequence
from typing import Final

from louver.sql.dialects.duckdb.forms import Forms, python
from louver.sql.tree import Aggregate, Column, Expr
from louver.sql.walk import walk

_KEPT: Final = "'a': s.a, 'b': s.b"
# NaN and the infinities sort after every digit.
_SPLIT: Final = (
    "'x': CASE WHEN strlen(s.a) + strlen(s.b) <= 37 AND ltrim(s.a, '-') < 'A'"
    " THEN replace(s.a, '.', '') END,"
    " 'y': CASE WHEN strlen(s.a) + strlen(s.b) <= 37 AND ltrim(s.b, '-') < 'A'"
    " THEN replace(s.b, '.', '') END,"
    " 'p': strlen(split_part(s.a, '.', 2)), 'q': strlen(split_part(s.b, '.', 2))"
)
_ALIGNED: Final = (
    "'digits': CAST(CAST(s.x || repeat('0', s.q - s.p) AS HUGEINT)"
    " {} CAST(s.y || repeat('0', s.p - s.q) AS HUGEINT) AS VARCHAR), 'scale': greatest(s.p, s.q)"
)
_PRODUCT: Final = "'digits': CAST(CAST(s.x AS HUGEINT) * CAST(s.y AS HUGEINT) AS VARCHAR), 'scale': s.p + s.q"
# The scale is chosen as in `louver_connectors.decimals.divided`, from where the first digits stand.
_QUOTIENT: Final = (
    "'x': ltrim(s.x, '-0'), 'y': nullif(ltrim(s.y, '-0'), ''), 'p': s.p, 'q': s.q,"
    " 'i': CASE WHEN ltrim(s.x, '-0') = '' THEN 0 ELSE strlen(ltrim(s.x, '-0')) - 1 - s.p END,"
    " 'j': strlen(ltrim(s.y, '-0')) - 1 - s.q",
    "'x': s.x, 'y': CAST(s.y AS HUGEINT), 'shift': s.q - s.p,"
    " 'scale': greatest(s.p, s.q, 16 - 4 * ((s.i >> 2) - (s.j >> 2)"
    " - CAST(CAST(left(s.x || '0000', (s.i & 3) + 1) AS INTEGER)"
    " <= CAST(left(s.y || '0000', (s.j & 3) + 1) AS INTEGER) AS INTEGER)))",
    "'scale': s.scale, 'digits': CASE WHEN strlen(s.x) + s.scale + s.shift <= 37 THEN CAST("
    "(2 * CAST('0' || s.x || repeat('0', s.scale + s.shift) AS HUGEINT) + s.y) // (2 * s.y)"
    " * CASE WHEN prefix(s.a, '-') = prefix(s.b, '-') THEN 1 ELSE -1 END AS VARCHAR) END",
)
_POINTED: Final = (
    "CASE WHEN s.digits IS NULL THEN {} WHEN s.scale = 0 THEN s.digits"
    " WHEN strlen(ltrim(s.digits, '-')) > s.scale"
    " THEN left(s.digits, -s.scale) || '.' || right(s.digits, s.scale)"
    " ELSE rtrim(s.digits, '0123456789') || '0.'"
    " || lpad(ltrim(s.digits, '-'), CAST(s.scale AS INTEGER), '0') END"
)
_OPERATIONS: Final = {
    "+": ("add", [_ALIGNED.format("+")]),
    "-": ("subtract", [_ALIGNED.format("-")]),
    "*": ("multiply", [_PRODUCT]),
    "/": ("divide", _QUOTIENT),
}


def is_worked_out(name: str, args: Sequence[Expr]) -> bool:
    return name in _OPERATIONS and [arg.type.name for arg in args] == ["numeric", "numeric"]


def arithmetic(writer: Forms, name: str, args: Sequence[Expr]) -> str:
    function, steps = _OPERATIONS[name]
    kinds = {type(node) for arg in args for node in walk(arg, subqueries=False)}
    # The steps take ten milliseconds to plan, which pays off for rows but seldom for groups.
    if writer.few_rows or Column not in kinds or Aggregate in kinds:
        return python(function, *map(writer.text, args))
    sql = "{{'a': {}, 'b': {}}}".format(*map(writer.text, args))
    for step in (_SPLIT, *steps):
        sql = f"invoke(lambda s: {{{_KEPT}, {step}}}, {sql})"
    return f"invoke(lambda s: {_POINTED.format(python(function, 's.a', 's.b'))}, {sql})"
