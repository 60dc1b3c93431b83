"""Asks Louver and the masked copy the same thing, and says how their answers differ."""

from __future__ import annotations

import asyncio
import json
import re
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Final

import psycopg
from psycopg.pq import DiagnosticField

from louver.errors import LouverError
from louver.pipeline.gateway import Gateway
from louver.state import State
from louver_connectors.types import FLOAT4, FLOAT8, NUMERIC, TEXT, SqlType, array_of
from louver_policies.loading import load_policy
from testbed.gateway import write_policy
from testbed.oracle import shop
from testbed.oracle.masks import Masks
from testbed.oracle.queries import Piece, Queries
from testbed.stores import Server

Row = tuple[str | None, ...]

_RECORD: Final = SqlType("record").oid
_FIRST_USER_OID: Final = 16384
_AS_TEXT: Final = {SqlType("varchar").oid: TEXT.oid, array_of(SqlType("varchar")).oid: array_of(TEXT).oid}
_ORDERED: Final = re.compile(r" order by (?:[^()]*)$")
# These pick one of several equal numbers, and 1.0 equals 1.00.
_PICKS_AMONG_EQUALS: Final = re.compile(r"distinct|group by|union|intersect|except|min\(|max\(|order by")
_MOST_TRIES: Final = 400


@dataclass(frozen=True)
class Outcome:
    """`error` is a SQLSTATE, or `bug` for an exception that Louver did not mean to raise."""

    names: Sequence[str] = ()
    types: Sequence[int] = ()
    rows: Sequence[Row] = ()
    error: str | None = None
    message: str = ""


Ask = Callable[[str], Outcome]


@contextmanager
def postgres_at(url: str) -> Iterator[Ask]:
    with psycopg.connect(url, autocommit=True, options="-c statement_timeout=60s -c jit=off") as connection:

        def ask(sql: str) -> Outcome:
            result = connection.pgconn.exec_(sql.encode())
            if code := result.error_field(DiagnosticField.SQLSTATE):
                return Outcome(error=code.decode(), message=result.get_error_message().splitlines()[0])
            columns = range(result.nfields)
            cells = ((result.get_value(row, column) for column in columns) for row in range(result.ntuples))
            rows = [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]
            names = [(result.fname(column) or b"").decode() for column in columns]
            # A table's own row type has a number only in its own database; Louver calls it `record`.
            types = [oid if oid < _FIRST_USER_OID else _RECORD for oid in map(result.ftype, columns)]
            return Outcome(names, types, rows)

        yield ask


@contextmanager
def louver_under(policy: Mapping[str, Any], state: State, role: str | None = None) -> Iterator[Ask]:
    """A gateway in this process, asked by the user `ana`. The policy's file goes beside the state."""
    loaded = load_policy(write_policy(state.path.parent, json.dumps(policy, indent=1, ensure_ascii=False)))
    with asyncio.Runner() as runner:
        gateway = Gateway(loaded, state)
        session = gateway.session("ana", role=role, door="test")

        async def answer(sql: str) -> Outcome:
            rows: list[Row] = []
            with closing(await session.query(sql)) as result:
                while batch := await result.fetch():
                    rows += zip(*(column.to_pylist() for column in batch.texts()), strict=True)
            return Outcome([f.name for f in result.fields], [f.type.oid for f in result.fields], rows)

        def ask(sql: str) -> Outcome:
            try:
                return runner.run(answer(sql))
            except LouverError as error:
                return Outcome(error=error.sqlstate, message=f"{error.message} {error.hint or ''}".strip())
            except Exception:
                return Outcome(error="bug", message=traceback.format_exc(-3))

        try:
            runner.run(gateway.check())
            yield ask
        finally:
            runner.run(gateway.close())


def _comparable(outcome: Outcome, sql: str) -> list[Row]:
    """Floats are cut to 12 digits, as sums of them depend on their order."""
    same: dict[int, Callable[[str], str]] = dict.fromkeys(
        (FLOAT4.oid, FLOAT8.oid), lambda t: f"{float(t) + 0:.12g}"
    )
    if _PICKS_AMONG_EQUALS.search(sql):
        same[NUMERIC.oid] = lambda text: text.rstrip("0").rstrip(".") if "." in text else text
    forms = [same.get(type, str) for type in outcome.types]
    return [tuple(cell and form(cell) for form, cell in zip(forms, row, strict=True)) for row in outcome.rows]


@dataclass(frozen=True)
class Difference:
    """`kind` stays the same while a query is made smaller."""

    kind: str
    detail: str
    sql: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.kind}: {self.sql}\n    {self.detail}"


def difference(sql: str, right: Outcome, got: Outcome, *, has_varchar: bool = True) -> Difference | None:
    """Stores without `varchar` call it `text`. Rows must be in order if the query ends in ORDER BY."""
    if shop.SECRET in got.message.lower() and shop.SECRET not in sql:
        return Difference("a protected value in an error", got.message, sql)
    if right.error or got.error:
        kind = f"{got.error or 'rows'} for {right.error or 'rows'}"
        return None if right.error == got.error else Difference(kind, got.message or right.message, sql)
    alike = {} if has_varchar else _AS_TEXT
    types = [[alike.get(type, type) for type in outcome.types] for outcome in (right, got)]
    for kind, (expected, found) in ("names", (right.names, got.names)), ("types", types):
        if expected != found:
            return Difference(kind, f"{found} for {expected}", sql)
    rows, others = _comparable(right, sql), _comparable(got, sql)
    missing, extra = list(Counter(rows) - Counter(others)), list(Counter(others) - Counter(rows))
    if missing or extra:
        return Difference("rows", f"{len(others)} for {len(rows)}; lacks {missing[:2]}, has {extra[:2]}", sql)
    if _ORDERED.search(sql) and rows != others:
        return Difference(
            "order", next(f"{b} for {a}" for a, b in zip(rows, others, strict=True) if a != b), sql
        )
    return None


def reduced(query: Piece, differs: Callable[[str], Difference | None]) -> Difference | None:
    """How `query` differs, shown on the smallest part of it that differs in the same way."""
    if (found := differs(str(query))) is None:
        return None
    tried = {str(query)}
    while len(tried) < _MOST_TRIES:
        for smaller in query.simpler():
            if str(smaller) not in tried:
                tried.add(str(smaller))
                if (other := differs(str(smaller))) and other.kind == found.kind:
                    query, found = smaller, other
                    break
        else:
            break
    return found


@dataclass(frozen=True)
class Trial:
    """The shop in one store behind Louver, and its masked copy. `twin` is Louver on the shop's twin."""

    kind: str
    louver: Ask
    copy: Ask
    twin: Callable[[], Ask]
    queries: Callable[[int], Queries]

    def against_copy(self, sql: str) -> Difference | None:
        right = self.copy(sql)
        return difference(sql, right, self.louver(sql), has_varchar=self.kind not in ("duckdb", "sqlite"))

    def against_twin(self, sql: str, *, in_order: bool = True) -> Difference | None:
        one, other = self.louver(sql), self.twin()(sql)
        if found := difference(sql, one, other):
            return found
        if one.message != other.message:
            return Difference("message", f"{other.message} for {one.message}", sql)
        if in_order and one.rows != other.rows:
            return Difference("order", f"{other.rows[:3]} for {one.rows[:3]}", sql)
        return None


@contextmanager
def trial(store: Server, postgres: Server) -> Iterator[Trial]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="louver-oracle-")))
        state = stack.enter_context(State.create(folder / "state"))
        regions = "".join(f"{city},{region},*\n" for city, region in shop.REGIONS.items())
        (folder / "regions.csv").write_text(regions, encoding="utf-8")

        @cache
        def served(twin: bool) -> Ask:
            return stack.enter_context(
                louver_under(shop.policy(store.load(shop.tables(store.kind, twin))), state)
            )

        # The vault's tokens are random, so the copy can only look up those that Louver has drawn.
        if (drawn := served(False)("select coupon from orders")).error:
            raise AssertionError(drawn.message)
        masked, real = shop.masked_tables(store.kind, Masks(state)), shop.tables(store.kind)
        copy = stack.enter_context(postgres_at(postgres.load(masked)))
        yield Trial(
            store.kind, served(False), copy, lambda: served(True), lambda seed: Queries(seed, masked, real)
        )
