"""Secure sums and least squares whose results are opened with no noise.

An exact result could tell someone who chose its rows anything about them. So the leader gives only a name
and parameters: each party's own policy holds the query, which runs as rows under its user's role.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from decimal import Decimal
from typing import TYPE_CHECKING, Final, NamedTuple

import numpy as np
from msgspec import Struct

from louver.errors import BAD_VALUE, FORBIDDEN, TOO_BIG, Refusal
from louver.joint.jobs import Job
from louver.joint.least_squares import solve
from louver.joint.unions import Words
from louver.pipeline.joint import Work, joint_of
from louver.statistics.terms import Row

if TYPE_CHECKING:
    from louver.pipeline.session import Session

MOST_CELLS: Final = 5_000_000
DECIMALS: Final = 6
# With this limit, the sum of the most parties that a policy allows still fits 64 bits.
LARGEST: Final = 10**11


class Named(Struct, frozen=True):
    name: str
    parameters: list[str | None] = []


class Opened(NamedTuple):
    names: list[str]
    rows: list[list[str]]


async def _sum(session: Session, job: Job, named: Named) -> Opened:
    names, rows = await _read(session, joint_of(session).sums, "sums", named)
    total = await job.sum((await job.apart(_fixed, rows)).reshape(len(rows), len(names)), names)
    return Opened(names, await job.apart(lambda: [[_text(cell) for cell in row] for row in total.tolist()]))


async def _fit(session: Session, job: Job, named: Named) -> Opened:
    names, rows = await _read(session, joint_of(session).least_squares, "least_squares", named)
    whole = await job.apart(lambda: np.array([row for row in rows if None not in row], float))
    solution = await solve(job, names[:-1], whole.reshape(-1, len(names)))
    return Opened(names[:-1], [[np.format_float_positional(value, trim="-") for value in solution]])


async def _read(
    session: Session, queries: Mapping[str, str], key: str, named: Named
) -> tuple[list[str], list[Row]]:
    if named.name not in queries:
        hint = f"It lists: {', '.join(queries) or 'none'}."
        raise Refusal(FORBIDDEN, f"the policy does not list this name under the joint source's {key}", hint)
    prepared = await session.prepare(queries[named.name])
    if not prepared.fields or any(field.type.category != "N" for field in prepared.fields):
        raise Refusal(BAD_VALUE, f"the query of {named.name} must give numbers only")
    if not prepared.bound or prepared.bound[1].kind != "rows":
        raise Refusal(FORBIDDEN, f"{named.name} is exact, so the role must read its tables as rows")
    rows: list[Row] = []
    with closing(await session.run(prepared, named.parameters)) as result:
        while batch := await result.fetch():
            rows += zip(*(column.to_pylist() for column in batch.texts()), strict=True)
            if len(rows) * len(prepared.fields) > MOST_CELLS:
                raise Refusal(TOO_BIG, f"the query of {named.name} may give at most {MOST_CELLS:,} numbers")
    return [field.name for field in prepared.fields], rows


def _fixed(rows: list[Row]) -> Words:
    """Every cell as a whole number of millionths. NULL is 0."""
    numbers = [Decimal(text or 0) for row in rows for text in row]
    if not all(number.is_finite() and abs(number) <= LARGEST for number in numbers):
        raise Refusal(BAD_VALUE, f"each number in a secure sum must be within ±{LARGEST:,}")
    return np.array([round(number.scaleb(DECIMALS)) for number in numbers], np.int64)


def _text(units: int) -> str:
    return f"{Decimal(units).scaleb(-DECIMALS).normalize():f}"


SUM: Final = Work("sum", Named, _sum)
LEAST_SQUARES: Final = Work("least squares", Named, _fit)
