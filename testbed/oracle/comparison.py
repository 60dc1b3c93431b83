"""Asks Louver and the masked copy the same thing, and says how their answers differ."""

from __future__ import annotations

import json
import re
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Final

import psycopg
from psycopg.pq import DiagnosticField

from louver.pipeline.results import Field
from louver.state import State
from louver_connectors.types import BY_OID, FLOAT4, FLOAT8, NUMERIC, TEXT, SqlType, array_of
from testbed.embedded import Embedded, Outcome
from testbed.oracle import shop
from testbed.oracle.masks import Masks
from testbed.oracle.pieces import Piece
from testbed.oracle.queries import Queries
from testbed.stores import Server

Row = tuple[str | None, ...]

_COMPARED: Final = re.compile(r"(?:(?<=[=>] )|(?<= in \())'((?:[^']|'')*+)'(?=[),])")
_AS_TEXT: Final = {SqlType("varchar").oid: TEXT.oid, array_of(SqlType("varchar")).oid: array_of(TEXT).oid}
_ORDERED: Final = re.compile(r" order by [^()]*$")
# These pick one of several equal numbers, and 1.0 equals 1.00.
_PICKS_AMONG_EQUALS: Final = re.compile(r"distinct|group by|union|intersect|except|min\(|max\(|order by")
_NO_VARCHAR: Final = ("duckdb", "sqlite")
_MOST_TRIES: Final = 400


Ask = Callable[..., Outcome]


@contextmanager
def postgres_at(url: str) -> Iterator[Ask]:
    with psycopg.connect(url, autocommit=True, options="-c statement_timeout=60s -c jit=off") as connection:

        def ask(sql: str, *parameters: str) -> Outcome:
            wire, values = connection.pgconn, [parameter.encode() for parameter in parameters]
            result = wire.exec_params(sql.encode(), values) if values else wire.exec_(sql.encode())
            if code := result.error_field(DiagnosticField.SQLSTATE):
                return Outcome(sqlstate=code.decode(), message=result.get_error_message().splitlines()[0])
            columns = range(result.nfields)
            cells = ((result.get_value(row, column) for column in columns) for row in range(result.ntuples))
            rows = [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]
            # A table's own row type has a number only in its own database; Louver calls it `record`.
            types = (BY_OID.get(result.ftype(column), SqlType("record")) for column in columns)
            return Outcome([Field((result.fname(c) or b"").decode(), t) for c, t in enumerate(types)], rows)

        yield ask


@contextmanager
def louver_under(policy: Mapping[str, Any], state: State, role: str | None = None) -> Iterator[Ask]:
    """A gateway in this process, asked by the user `ana`. The policy's file goes beside the state.

    An exception that Louver did not mean to raise has the SQLSTATE `bug`.
    """
    text = json.dumps(policy, indent=1, ensure_ascii=False)
    with closing(Embedded(state.path.parent, text, state)) as embedded:
        embedded.runner.run(embedded.gateway.check())
        ana = embedded.session("ana", role, door="test")

        def ask(sql: str, *parameters: str) -> Outcome:
            try:
                return ana.outcome(sql, *parameters)
            except Exception:
                return Outcome(sqlstate="bug", message=traceback.format_exc(-3))

        yield ask


def _with_parameters(sql: str) -> list[str]:
    """The query with parameters for the quoted constants that it compares with, and then their values."""
    values = list(dict.fromkeys(_COMPARED.findall(sql)))
    numbered = _COMPARED.sub(lambda found: f"${values.index(found[1]) + 1}", sql)
    return [numbered, *(value.replace("''", "'") for value in values)]


def _comparable(outcome: Outcome, sql: str) -> list[Row]:
    """Floats are cut to 12 digits, as sums of them depend on their order."""
    same: dict[int, Callable[[str], str]] = dict.fromkeys(
        (FLOAT4.oid, FLOAT8.oid), lambda t: f"{float(t) + 0:.12g}"
    )
    if _PICKS_AMONG_EQUALS.search(sql):
        same[NUMERIC.oid] = lambda text: text.rstrip("0").rstrip(".") if "." in text else text
    forms = [same.get(field.type.oid, str) for field in outcome.fields]
    return [tuple(cell and form(cell) for form, cell in zip(forms, row, strict=True)) for row in outcome.rows]


@dataclass(frozen=True)
class Difference:
    """`kind` stays the same while a query is made smaller."""

    kind: str
    detail: str
    sql: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.sql}\n    {self.detail}"


def difference(sql: str, right: Outcome, got: Outcome, *, has_varchar: bool = True) -> Difference | None:
    """Stores without `varchar` call it `text`. Rows must be in order if the query ends in ORDER BY."""
    if shop.SECRET in got.message.lower() and shop.SECRET not in sql:
        return Difference("a protected value in an error", got.message, sql)
    if right.sqlstate or got.sqlstate:
        kind = f"{got.sqlstate or 'rows'} for {right.sqlstate or 'rows'}"
        return None if right.sqlstate == got.sqlstate else Difference(kind, got.message or right.message, sql)
    alike = {} if has_varchar else _AS_TEXT
    types = [[alike.get(f.type.oid, f.type.oid) for f in outcome.fields] for outcome in (right, got)]
    names = [[field.name for field in outcome.fields] for outcome in (right, got)]
    for kind, (expected, found) in ("names", names), ("types", types):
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

    def against_copy(self, sql: str, *, parameters: bool = False) -> Difference | None:
        asked = _with_parameters(sql) if parameters else [sql]
        shown = f"{asked[0]} -- with {asked[1:]}" if asked[1:] else sql
        found = difference(
            sql, self.copy(*asked), self.louver(*asked), has_varchar=self.kind not in _NO_VARCHAR
        )
        return found and replace(found, sql=shown)

    def against_twin(self, sql: str, *, in_order: bool = True) -> Difference | None:
        """DuckDB's threads now and then give groups in another order. What follows from the data repeats."""
        for _ in range(5):
            if (found := self._against_twin(sql, in_order)) is None:
                break
        return found

    def _against_twin(self, sql: str, in_order: bool) -> Difference | None:
        one, other = self.louver(sql), self.twin()(sql)
        if found := difference(sql, one, other):
            return found
        if one.message != other.message:
            return Difference("message", f"{other.message} for {one.message}", sql)
        # Trino's nodes race to deliver their rows, so it has no order to compare.
        if in_order and self.kind != "trino" and one.rows != other.rows:
            return Difference("order", f"{other.rows[:3]} for {one.rows[:3]}", sql)
        return None

    def differences(self, numbers: Iterable[int], *, twins: bool = False) -> Iterator[tuple[int, Difference]]:
        """Generates each numbered query, and yields those that differ, made as small as they go."""
        for number in numbers:
            queries = self.queries(number)
            if not twins:
                found = reduced(queries.query(), partial(self.against_copy, parameters=number % 4 == 0))
            elif number % 3:
                found = reduced(
                    queries.unordered() if number % 3 == 1 else queries.risky(), self.against_twin
                )
            else:
                # The order in which tables are joined is the store's choice, from its statistics of all rows.
                found = reduced(queries.query(), partial(self.against_twin, in_order=False))
            if found:
                yield number, found


def _prefer_indexes(url: str) -> None:
    """As PostgreSQL would for larger tables. An index gives rows in the order of its real values."""
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"alter database {connection.info.dbname} set seq_page_cost = 100")
        connection.execute(f"alter database {connection.info.dbname} set random_page_cost = 0.01")
        connection.execute("vacuum")


@contextmanager
def trial(store: Server, postgres: Server) -> Iterator[Trial]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="louver-oracle-")))
        state = stack.enter_context(State.create(folder / "state"))
        regions = "".join(f"{city},{region},*\n" for city, region in shop.REGIONS.items())
        (folder / "regions.csv").write_text(regions, encoding="utf-8")

        @cache
        def served(twin: bool) -> Ask:
            url = store.load(shop.tables(store.kind, twin))
            if store.kind == "postgres":
                _prefer_indexes(url)
            return stack.enter_context(louver_under(shop.policy(url), state))

        # The vault's tokens are random, so the copy can only look up those that Louver has drawn.
        if (drawn := served(False)("select coupon from orders")).sqlstate:
            raise AssertionError(drawn.message)
        masked, real = shop.masked_tables(store.kind, Masks(state)), shop.tables(store.kind)
        copy = stack.enter_context(postgres_at(postgres.load(masked)))
        yield Trial(
            store.kind, served(False), copy, lambda: served(True), lambda seed: Queries(seed, masked, real)
        )
