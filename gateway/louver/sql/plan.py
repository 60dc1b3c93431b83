"""From a bound query to a plan. The order of the steps in `steps/` is written here and nowhere else.

1. `REWRITES` turn the whole query into one over the store's real tables.
2. The store is offered all of it or, failing that, the parts that `Placement` picks. Each goes through
   `mark_scans` and `defer_masks`, and is then written in the store's dialect.
3. What is left goes through `state_collations`, and is written for the embedded engine.

A plan is a frozen value that holds no key and no user's values, so it can be cached and explained.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from louver.errors import TOO_BIG, UNSUPPORTED, Refusal
from louver.masks.keyed import KeyedMask
from louver.sql.binding import MAX_PARAMETERS, refusing_deep_trees
from louver.sql.dialects import writer_for
from louver.sql.dialects.writer import OWN, Untranslatable, Writer
from louver.sql.failure import can_fail
from louver.sql.fitting import VisibleTable
from louver.sql.steps.add_barriers import add_barriers
from louver.sql.steps.apply_masks import apply_masks
from louver.sql.steps.defer_masks import LooksInside, defer_masks
from louver.sql.steps.drop_unused_columns import drop_unused_columns
from louver.sql.steps.fill_in_values import fill_in_attributes, fill_in_values, with_values
from louver.sql.steps.inline_ctes import inline_ctes
from louver.sql.steps.mark_scans import mark_scans
from louver.sql.steps.place_parts import Placement
from louver.sql.steps.state_collations import state_collations
from louver.sql.steps.task import Known, Purpose, Task
from louver.sql.tree import Call, Constant, Local, Node, Parameter, Query, Scan, Select, Visible
from louver.sql.view import View
from louver.sql.walk import find, walk
from louver_connectors.store import StoreQuery
from louver_connectors.types import SqlType

__all__ = ["Fetch", "Plan", "Planning", "Purpose", "Written", "tables_of", "with_values"]

REWRITES = (
    fill_in_values,
    inline_ctes,
    add_barriers,
    apply_masks,
    drop_unused_columns,
    fill_in_attributes,
)
_ONLY_MATCHED = "where tokens can only be counted, matched and grouped"


class Written(Struct, frozen=True):
    """SQL for one engine. Unless it takes parameters, their numbers stand in it between `HOLE`s."""

    query: StoreQuery
    parameters: tuple[Parameter, ...]
    types: tuple[SqlType, ...]

    def constants(self, writer: Writer, values: Sequence[str | None]) -> list[str | None]:
        """What goes in the holes. Raises `Untranslatable` for a value that the dialect cannot write."""
        pairs = zip(self.parameters, values, strict=True)
        return [writer.constant(Constant(parameter.type, value)) for parameter, value in pairs]

    def filled(self, writer: Writer, values: Sequence[str | None]) -> StoreQuery:
        return StoreQuery(self.query.filled(self.constants(writer, values)), (), self.query.physical_order)


class Fetch(Struct, frozen=True):
    """A query for the store. Its rows have `types` once `masks` are applied to the numbered columns.

    With `fails_in_secret_order`, which error comes first could tell how the real values sort.
    """

    written: Written
    masks: tuple[tuple[int, KeyedMask], ...]
    types: tuple[SqlType, ...]
    fails_in_secret_order: bool


class Plan(Struct, frozen=True):
    """Either one fetch that gives the answer, or a `finish` over named fetches and other `held` rows.

    With `quiet`, the policy's or a view's own SQL may fail on real values, so no error's text is shown.
    """

    fetches: Mapping[str, Fetch]
    finish: Written | None
    held: tuple[str, ...]
    types: tuple[SqlType, ...]
    quiet: bool


@dataclass(frozen=True)
class Planning:
    view: View
    timezone: str = "UTC"

    def writer(self, *, local: bool = False) -> Writer:
        return writer_for("duckdb" if local else self.view.dialect)(
            self.timezone, self.view.catalog.collation
        )

    @refusing_deep_trees()
    def plan(self, query: Query, purpose: Purpose = "rows", known: Known | None = None) -> Plan:
        nodes = walk(query)
        tables = tables_of(nodes, self.view)
        quiet = purpose == "totals" or any(table.fails_on_real_values for table in tables)
        # One of the store's own functions may read any table, and quote it in an error.
        quiet |= any(type(node) is Call and node.name.startswith(OWN) for node in nodes)
        held = tuple({node.name: None for node in nodes if type(node) is Local})
        task = Task(self.view, purpose, known)
        for step in REWRITES:
            query = step(query, task)
        obstacles: list[Exception] = []

        def fetch(part: Query) -> Fetch | None:
            try:
                return self._fetch(part, purpose) if purpose != "apart" or _reads_one_table(part) else None
            except (LooksInside, Untranslatable) as obstacle:
                obstacles.append(obstacle)
                return None

        if not held and (whole := fetch(query)):
            return Plan({"": whole}, None, (), query.types, quiet)
        if purpose == "totals":
            obstacle = obstacles[0] if obstacles else None
            advice = "so write this in another way" if isinstance(obstacle, Untranslatable) else _ONLY_MATCHED
            hint = f"All work on people's rows is done in the store, {advice}."
            raise Refusal(UNSUPPORTED, f"the store cannot compute {_named(obstacle)}", hint)
        placement = Placement(fetch)
        local = placement.place_parts(query)
        try:
            if find(local, Scan):
                raise obstacles[-1]
            writer = self.writer(local=True)
            writer.few_rows = bool(held) and not placement.fetches
            finish = _written(state_collations(local, placement.fetched), writer)
        except (LooksInside, Untranslatable) as last:
            raise self._unsupported(last, obstacles) from None
        return Plan(placement.fetches, finish, held, query.types, quiet)

    def _fetch(self, query: Query, purpose: Purpose) -> Fetch:
        # A DuckDB source shares its dialect with the gateway's engine, which alone can answer these.
        if self.view.dialect == "duckdb" and any(map(_needs_gateway, walk(query))):
            raise Untranslatable("the catalog")
        shows_order = purpose != "totals"
        writer = self.writer()
        marked = mark_scans(query, self.view) if shows_order else query
        deferred = defer_masks(marked, hide_order=shows_order, sorts_aggregates=writer.sorts_aggregates)
        masks = tuple((index, mask) for index, mask in enumerate(deferred.masks) if mask)
        risky = purpose == "rows" and deferred.follows_secrets and can_fail(query)
        writer.total, writer.in_store = purpose == "totals", True
        return Fetch(_written(deferred.query, writer), masks, query.types, risky)

    def _unsupported(self, obstacle: Exception, earlier: list[Exception]) -> Refusal:
        if any(isinstance(other, LooksInside) for other in earlier):
            hint = "Test tokens only for equality, or compute this in a subquery that does no more with them."
            return Refusal(
                UNSUPPORTED, f"{_named(obstacle)} is not supported in a query that looks inside tokens", hint
            )
        return Refusal(
            UNSUPPORTED, f"{_named(obstacle)} is not supported here, as it might not give PostgreSQL's result"
        )


def tables_of(nodes: Iterable[Node], view: View) -> list[VisibleTable]:
    return [view.tables[key] for key in {node.table: None for node in nodes if type(node) is Visible}]


def _named(obstacle: Exception | None) -> str:
    return str(obstacle) if isinstance(obstacle, Untranslatable) else "this use of a column with a keyed mask"


def _needs_gateway(node: Node) -> bool:
    return type(node) is Local or (type(node) is Call and node.name == "ask")


def _reads_one_table(query: Query) -> bool:
    return isinstance(query, Select) and isinstance(query.source, Scan)


def _written(query: Query, writer: Writer) -> Written:
    sql = writer.statement(query)
    parameters = tuple(writer.parameters)
    if len(parameters) > MAX_PARAMETERS:
        raise Refusal(TOO_BIG, f"a statement can hold at most {MAX_PARAMETERS:,} tokens and parameters")
    types = tuple(parameter.type for parameter in parameters) if writer.takes_parameters else ()
    physical_order = any(scan.avoid or scan.table.kind == "view" for scan in find(query, Scan))
    return Written(StoreQuery(sql, types, physical_order), parameters, query.types)
