"""Lets the store work on real values wherever it would give the same answer on their tokens.

Each expression is either clear, or a real value that the gateway will mask on its way out. The
second kind may be returned, counted, tested for NULL, compared for equality with its own kind or
with a constant, grouped and made distinct. Any other use raises `LooksInside`.

Such work leaves rows in an order that follows the real values. Wherever that order could show, it
is replaced, or else the use counts as looking inside.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from louver.masks.keyed import KeyedMask
from louver.sql.binding.coercion import is_null
from louver.sql.failure import can_fail
from louver.sql.literals import canonical
from louver.sql.shuffling import depends_on_order, exhausted, has_twins, shuffled, steadied
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    CteRef,
    Derived,
    Expr,
    Join,
    Keyed,
    Node,
    Parameter,
    Query,
    Relation,
    Scan,
    Select,
    SetOperation,
    Subquery,
    Window,
    With,
)
from louver.sql.walk import FALSE, TRUE, N, find, map_children, walk
from louver_connectors.types import BOOL, INTEGERS, SqlType
from louver_connectors.values.nested import read_array

Masks = tuple[KeyedMask | None, ...]
_FAMILIES = dict.fromkeys(INTEGERS, "integer") | {"text": "text", "varchar": "text"}


class LooksInside(Exception):
    """The query needs the masked values themselves."""


class Deferred(NamedTuple):
    """A query with no `Keyed` left, and the mask that each of its outputs still needs.

    `follows_secrets` says that the store meets the rows in an order that the role may not learn.
    """

    query: Query
    masks: Masks
    follows_secrets: bool


def defer_masks(query: Query, *, hide_order: bool = True, sorts_aggregates: bool = False) -> Deferred:
    """`sorts_aggregates` is the store's, as in `Writer`."""
    if not any(type(node) is Keyed or (type(node) is Scan and node.unordered) for node in walk(query)):
        return Deferred(query, (None,) * len(query.types), False)
    deferring = _Deferring(hide_order, sorts_aggregates)
    rows = deferring.query(query)
    return Deferred(deferring.hidden(rows).query, rows.masks, deferring.follows_secrets)


def holds_on_real_values(condition: Expr) -> bool:
    try:
        _Deferring(hide_order=False).query(Select((), where=condition))
    except LooksInside:
        return False
    return True


class _Value(NamedTuple):
    expr: Expr
    mask: KeyedMask | None = None


class _Rows(NamedTuple):
    query: Query
    masks: Masks
    unordered: bool


def _family(type: SqlType) -> str | SqlType:
    return _FAMILIES.get(type.name, type.name if type.name == "numeric" else type)


def _same(masks: Iterable[KeyedMask | None]) -> KeyedMask | None:
    """The one mask that serves for all of `masks`."""
    distinct = set(masks)
    if len(distinct) <= 1:
        return next(iter(distinct), None)
    known = [mask for mask in distinct if mask and mask.keeps_equality and mask.type.name in _FAMILIES]
    if len(known) < len(distinct) or len({(mask.mask, mask.tag, mask.family) for mask in known}) > 1:
        raise LooksInside
    return replace(known[0], type=SqlType("int8" if known[0].type.name in INTEGERS else "text"))


def _keeps_text(cast: Cast) -> bool:
    """Whether a cast changes no value and cannot fail."""
    source, target = cast.operand.type, cast.type
    widens = source.name not in INTEGERS or source.name <= target.name
    return target.size is None and source.name in _FAMILIES and _family(source) == _family(target) and widens


class _Deferring:
    def __init__(self, hide_order: bool, sorts_aggregates: bool = False) -> None:
        self.follows_secrets = False
        self._hide_order = hide_order
        self._sorts_aggregates = sorts_aggregates
        self._relations: dict[int, _Rows] = {}
        self._scans: set[int] = set()
        # Whether the rows of the query at hand may be in an order that follows a real value.
        self._unordered = False

    def _disorder(self, by: bool = True) -> None:
        self._unordered |= by and self._hide_order
        self.follows_secrets |= self._unordered

    def hidden(self, rows: _Rows) -> _Rows:
        return _Rows(shuffled(rows.query), rows.masks, False) if rows.unordered else rows

    def _twinned(self, value: Expr) -> bool:
        if not has_twins(value.type) or isinstance(value, Constant | Parameter):
            return False
        if type(value) is not Column:
            return True
        if value.relation in self._scans:
            return False
        query = rows.query if (rows := self._relations.get(value.relation)) else None
        return not isinstance(query, Select) or self._twinned(query.outputs[value.index])

    def _gives_twins(self, query: Query) -> bool:
        if isinstance(query, Select):
            return any(map(self._twinned, query.outputs))
        return any(map(has_twins, query.types))

    def _compared(self, masks: Iterable[KeyedMask | None]) -> None:
        for mask in filter(None, masks):
            if not mask.keeps_equality:
                raise LooksInside
            self._disorder()

    # Queries

    def query(self, node: Query) -> _Rows:
        outer, self._unordered = self._unordered, False
        match node:
            case Select():
                rows = self._select(node)
            case SetOperation():
                rows = self._set_operation(node)
            case With():
                rows = self._with(node)
            case _:
                rows = _Rows(self._clear(node), (None,) * len(node.types), False)
        self._unordered = outer
        return rows

    def _select(self, node: Select) -> _Rows:
        source = self._relation(node.source) if node.source else None
        where = self._condition(node.where)
        group = [self._value(key) for key in node.group or ()]
        self._compared(key.mask for key in group)
        outputs = [self._value(output) for output in node.outputs]
        rest = self._clear(replace(node, outputs=(), source=None, where=None, group=None))
        masks = tuple(output.mask for output in outputs)
        self._compared(masks if node.distinct else ())
        keys = None if node.group is None else tuple(key.expr for key in group)
        select = replace(rest, outputs=tuple(o.expr for o in outputs), source=source, where=where, group=keys)
        if self._unordered:
            if depends_on_order(select, self._twinned, self._sorts_aggregates):
                raise LooksInside
            select = steadied(select, self._twinned) if self._sorts_aggregates else select
        rows = _Rows(select, masks, self._unordered and node.group != ())
        if not (rows.unordered and (node.limit or node.offset)):
            return rows
        # The store skips a sort by what it finds to be constant, and would then stop at the limit.
        rows = self.hidden(rows)
        return rows._replace(query=exhausted(rows.query)) if can_fail(select) else rows

    def _set_operation(self, node: SetOperation) -> _Rows:
        left, right = self.query(node.left), self.query(node.right)
        masks = tuple(_same(pair) for pair in zip(left.masks, right.masks, strict=True))
        self._disorder(left.unordered or right.unordered)
        if not (node.all and node.operator == "union"):
            self._compared(masks)
            if self._unordered and (self._gives_twins(left.query) or self._gives_twins(right.query)):
                raise LooksInside
        types = tuple(
            own if mask else type
            for mask, own, type in zip(masks, left.query.types, node.columns, strict=True)
        )
        return _Rows(
            SetOperation(node.operator, node.all, left.query, right.query, types), masks, self._unordered
        )

    def _with(self, node: With) -> _Rows:
        ctes = []
        for cte in node.ctes:
            if cte.recursive and isinstance(cte.query, SetOperation):
                self._relations[cte.id] = self.query(cte.query.left)
            self._relations[cte.id] = rows = self.query(cte.query)
            ctes.append(replace(cte, query=rows.query))
        body = self.query(node.body)
        return body._replace(query=With(tuple(ctes), body.query))

    def _relation(self, node: Relation) -> Relation:
        match node:
            case Join():
                left, right = self._relation(node.left), self._relation(node.right)
                return Join(node.kind, left, right, self._condition(node.on))
            case Derived():
                self._relations[node.id] = rows = self.query(node.query)
                self._disorder(rows.unordered)
                return replace(node, query=rows.query)
            case CteRef():
                self._relations[node.id] = rows = self._relations[node.cte]
                self._disorder(rows.unordered)
                return replace(node, types=rows.query.types)
            case Scan():
                self._scans.add(node.id)
                self._disorder(node.unordered)
        return self._clear(node)

    # Expressions

    def _clear(self, node: N) -> N:
        """`node`, none of whose parts may be a value that is yet to be masked."""

        def part(child: Node) -> Node:
            if not isinstance(child, Expr):
                return self._clear(child)
            expr, mask = self._value(child)
            if mask:
                raise LooksInside
            return expr

        return map_children(node, part)

    def _condition(self, node: Expr | None) -> Expr | None:
        """A condition on rows, where NULL counts as false."""
        if node is None:
            return None
        if isinstance(node, Call) and node.name in ("and", "or"):
            return Call(BOOL, node.name, tuple(self._condition(arg) or arg for arg in node.args))
        return (self._call(node, as_condition=True) if isinstance(node, Call) else self._value(node)).expr

    def _value(self, node: Expr) -> _Value:
        match node:
            case Column():
                rows = self._relations.get(node.relation)
                if rows is None or (mask := rows.masks[node.index]) is None:
                    return _Value(node)
                return _Value(replace(node, type=rows.query.types[node.index]), mask)
            case Keyed():
                return _Value(self._value(node.operand).expr, node.mask)
            case Call():
                return self._call(node)
            case Cast() if _keeps_text(node):
                expr, mask = self._value(node.operand)
                return _Value(expr if mask and not mask.keeps_equality else Cast(node.type, expr), mask)
            case Aggregate(name="count", args=(arg,)) | Window(name="count", args=(arg,)):
                expr, mask = self._value(arg)
                if mask and isinstance(node, Aggregate) and node.distinct and not mask.keeps_equality:
                    raise LooksInside
                return _Value(replace(self._over(replace(node, args=())), args=(expr,)))
            case Window():
                return _Value(self._over(node))
            case Subquery():
                return self._subquery(node)
        return _Value(self._clear(node))

    def _over(self, node: Aggregate | Window) -> Aggregate | Window:
        if isinstance(node, Aggregate):
            return self._clear(node)
        keys = [self._value(key) for key in node.partition]
        self._compared(key.mask for key in keys)
        return replace(self._clear(replace(node, partition=())), partition=tuple(key.expr for key in keys))

    def _subquery(self, node: Subquery) -> _Value:
        rows = self.query(node.query)
        if node.kind == "scalar":
            return _Value(replace(node, query=rows.query, type=rows.query.types[0]), rows.masks[0])
        operands = [self._value(operand) for operand in node.operands]
        masks = [_same((operand.mask, mask)) for operand, mask in zip(operands, rows.masks, strict=False)]
        if node.kind == "array":
            rows, masks = self.hidden(rows), list(rows.masks)
        if any(masks) and (node.kind == "array" or node.operator not in ("=", "<>")):
            raise LooksInside
        self._compared(masks)
        # The engine may make a join of this, and read the outer rows in the order of the inner ones.
        self._disorder(rows.unordered)
        stops_early = rows.unordered and can_fail(rows.query) and not self._only_correlated(rows.query)
        query = exhausted(rows.query) if stops_early else rows.query
        return _Value(replace(node, query=query, operands=tuple(operand.expr for operand in operands)))

    def _only_correlated(self, query: Query) -> bool:
        """Whether it only matches one table to an outer row, whose matches come in no secret order."""
        if not (isinstance(query, Select) and isinstance(source := query.source, Derived)):
            return False
        nested = find(replace(query, source=None), Subquery)
        return not (nested or query.group or query.distinct or self._relations[source.id].unordered)

    def _call(self, node: Call, as_condition: bool = False) -> _Value:
        values = [self._value(arg) for arg in node.args]
        exprs = tuple(value.expr for value in values)
        if node.name in ("is null", "is not null") or not any(value.mask for value in values):
            return _Value(replace(node, args=exprs))
        if node.name in ("case", "coalesce"):
            results = [*values[1::2], values[-1]] if node.name == "case" else values
            mask = _same(result.mask for result in results if not is_null(result.expr))
            if mask is None or not mask.keeps_equality:
                raise LooksInside
            return _Value(replace(node, args=exprs), mask)
        if node.name in ("=", "<>", "is distinct from") and all(value.mask for value in values):
            self._compared([_same(value.mask for value in values)])
            return _Value(replace(node, args=exprs))
        return _Value(self._against_constants(node.name, values, as_condition))

    def _against_constants(self, name: str, values: Sequence[_Value], as_condition: bool) -> Expr:
        if name in ("=", "<>") and values[1].mask:
            values = values[::-1]
        (column, mask), *rest = values
        if name not in ("=", "<>", "in", "= any", "<> all") or mask is None or not mask.reversible:
            raise LooksInside
        given = [value.expr for value in rest]
        given = _listed(given[0]) if name in ("= any", "<> all") else given
        if any(value.mask for value in rest) or not given:
            raise LooksInside
        real = tuple(_real(token, column.type, mask) for token in given)
        found = Call(BOOL, "in" if len(real) > 1 else "=", (column, *real))
        if as_condition and not name.startswith("<>"):
            return found
        # A constant that is no token has no real value, yet comparing with it gives false, not NULL.
        nullable = [
            column,
            *(token for token in given if not isinstance(token, Constant) or token.text is None),
        ]
        unknown = [
            part for value in nullable for part in (Call(BOOL, "is null", (value,)), Constant(BOOL, None))
        ]
        yes, no = (FALSE, TRUE) if name.startswith("<>") else (TRUE, FALSE)
        return Call(BOOL, "case", (found, yes, *unknown, no))


def _listed(array: Expr) -> list[Expr]:
    if isinstance(array, Cast) and array.type.element:
        return [Cast(array.type.element, value) for value in _listed(array.operand)]
    if isinstance(array, Call) and array.name == "array":
        return list(array.args)
    if isinstance(array, Constant) and array.text is not None and array.type.element:
        texts = read_array(canonical(array.text, array.type)).elements
        return [Constant(array.type.element, text) for text in texts]
    raise LooksInside


def _real(token: Expr, type: SqlType, mask: KeyedMask) -> Expr:
    while isinstance(token, Cast) and _keeps_text(token):
        token = token.operand
    if _family(token.type.bare) != _family(type.bare):
        raise LooksInside
    if isinstance(token, Constant):
        return (
            Constant(type.bare, None)
            if token.text is None
            else Parameter(type.bare, "constant", token.text, mask)
        )
    if isinstance(token, Parameter):
        return replace(token, type=type.bare, token=mask)
    raise LooksInside
