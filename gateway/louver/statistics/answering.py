"""Carries out a plan for a cost that has been paid, and says what it would cost and give."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from louver.noise.accounting import Cost
from louver.noise.sampling import stock_up
from louver.sql.tree import Column, Constant, Local, Node, Query, Select
from louver.sql.walk import substitute
from louver.statistics.planning import Plan, Released
from louver.statistics.releasing import Release, release_table
from louver.statistics.terms import Ask, Held, Row, Steps, T


class Answered(Struct, frozen=True):
    """`margins` has the shape of `rows`."""

    rows: list[Row]
    margins: list[list[float | None]]
    notices: list[str]


def costs(plan: Plan, cost: Cost) -> dict[str, Cost]:
    """Of each release, by name. They add up to `cost`."""
    weights = {release.name: sum(release.weights.values()) for release in plan.releases}
    thresholds = sum(release.groups is None for release in plan.releases)
    whole = sum(weights.values()) or 1
    return {
        name: replace(
            cost, amount=cost.amount * Fraction(weight, whole), delta=cost.delta / (thresholds or 1)
        )
        for name, weight in weights.items()
    }


def trials(plan: Plan) -> Iterator[Ask]:
    """Queries to compile before the charge. If these can be run, so can all that `answer` asks for."""
    for step in plan.steps:
        if isinstance(step, Release):
            yield from (Ask(_filled(query, {}), private=True) for query in step.trial_queries)
        else:
            yield Ask(step)
    if plan.finish and _projection(plan.finish) is None:
        yield Ask(plan.finish)


def answer(plan: Plan, cost: Cost) -> Steps[Answered]:
    if plan.finish is None:
        return Answered([], [], [])
    if not (plan.is_free or cost.parties):
        stock_up(cost.pure)
    shares, notices = costs(plan, cost), list(plan.notices)
    held: list[Held] = []
    released: dict[int, Row] = {}
    for number, step in enumerate(plan.steps):
        if isinstance(step, Release):
            steps = release_table(step, shares[step.name], notices)
            held.append((yield from _filling(steps, released) if number else steps))
        elif len(rows := (yield Ask(step, held))) == 1:
            released[number] = rows[0]
    if (picked := _projection(plan.finish)) is None:
        rows = yield Ask(plan.finish, held)
    else:
        name, positions = picked
        rows = [
            tuple(row[i] for i in positions) for table in held if table.name == name for row in table.rows
        ]
    width = len(plan.finish.types) - len(plan.noisy)
    margins: list[list[float | None]] = [[None] * width for _ in rows]
    for row, own in zip(rows, margins, strict=True):
        for position, text in zip(plan.noisy, row[width:], strict=True):
            own[position] = float(f"{float(text):.4g}") if text and row[position] is not None else None
    return Answered([row[:width] for row in rows], margins, list(dict.fromkeys(notices)))


def _projection(query: Query) -> tuple[str, list[int]] | None:
    """A noisy table and some of its columns, if `query` only picks some that need no respelling."""
    if (
        not isinstance(query, Select)
        or not isinstance(query.source, Local)
        or query != Select(query.outputs, query.source)
    ):
        return None
    positions = [
        c.index
        for c in query.outputs
        if isinstance(c, Column) and c.type.name not in ("timestamptz", "bpchar", "float4")
    ]
    return (query.source.name, positions) if len(positions) == len(query.outputs) else None


def _filled(query: Query, released: dict[int, Row]) -> Query:
    def value(node: Node) -> Node | None:
        if type(node) is not Released:
            return None
        return Constant(node.type, released[node.step][node.index] if node.step in released else None)

    return substitute(query, value)


def _filling(steps: Steps[T], released: dict[int, Row]) -> Steps[T]:
    """The same steps, with the values that earlier ones released written into their queries."""
    try:
        ask = next(steps)
        while True:
            ask = steps.send((yield ask._replace(query=_filled(ask.query, released))))
    except StopIteration as stop:
        done: T = stop.value
        return done
