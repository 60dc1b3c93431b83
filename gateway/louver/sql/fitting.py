"""One table of a role, with its masks and filters bound to the store's columns, or the reason why not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property

from msgspec import Struct
from msgspec.structs import astuple, replace

from louver.errors import FORBIDDEN, NO_COLUMN, Refusal
from louver.masks.columns import Misfit, mask_column
from louver.masks.keyed import KeyedMask
from louver.sql.binding import bind_expression
from louver.sql.binding.coercion import cast, condition
from louver.sql.binding.operators import over_query
from louver.sql.binding.scope import Entry
from louver.sql.failure import can_fail
from louver.sql.literals import canonical
from louver.sql.stored import StoreNames, key_of
from louver.sql.strays import strayed_column
from louver.sql.tree import Call, Cast, Column, Constant, Expr, Keyed, Parameter, Scan, Select
from louver.sql.walk import conjoin, new_id, substitute, walk
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.store import DialectName
from louver_connectors.types import TEXT, UNKNOWN, SqlType
from louver_policies import masks
from louver_policies.masks import CLEAR, Mask, Sql, When
from louver_policies.model import ColumnGrant, Filter, Inherited, Nobody, Person, Source, TableGrant, Via
from louver_policies.problems import Place, Problem

# Looking for a near miss costs time in the number of names, so a flood of problems gets none.
_MOST_SUGGESTIONS = 50


class VisibleColumn(Struct, frozen=True):
    """`value` is over its table's `scan`, and is a `Keyed` where the gateway applies the mask.

    `may_fail` marks a mask that holds the policy's own SQL, where that can raise an error.
    `collation_may_fail` marks text whose collation makes an error of matching it, or of comparing it with
    another column. PostgreSQL raises those only once it meets a row.
    """

    name: str
    grant: ColumnGrant
    stored: StoreColumn
    value: Expr
    may_fail: bool
    collation_may_fail: bool

    @property
    def type(self) -> SqlType:
        return self.stored.type

    @property
    def clear(self) -> bool:
        return self.grant.mask == CLEAR

    @property
    def keyed(self) -> KeyedMask | None:
        return self.value.mask if isinstance(self.value, Keyed) else None


class VisibleTable(Struct, frozen=True):
    """`filter` is over `scan`. With `statistics`, the role may only aggregate the table.

    With `fails_on_real_values`, the policy's own SQL or a view's can raise an error that quotes one.
    """

    schema: str
    name: str
    grant: TableGrant
    scan: Scan
    columns: tuple[VisibleColumn, ...]
    filter: Expr | None
    statistics: bool
    fails_on_real_values: bool

    @property
    def store(self) -> StoreTable:
        return self.scan.table

    @property
    def private(self) -> bool:
        return self.statistics and not isinstance(self.grant.rule.people, Nobody)

    @property
    def hides_rows(self) -> bool:
        """A view of the store has conditions of its own, which the store may apply last."""
        return self.filter is not None or self.store.kind == "view"

    @property
    def key(self) -> tuple[int, ...]:
        """The positions of the primary key's columns, if the role can tell rows apart by them."""
        return self.distinguishing(next((index.columns for index in self.store.indexes if index.primary), ()))

    def distinguishing(self, stored: Sequence[str | None]) -> tuple[int, ...]:
        """The positions of these columns of the store; none unless each keeps different values different."""
        usable = {
            column.stored.name: position
            for position, column in enumerate(self.columns)
            if column.clear or (column.keyed and column.keyed.keeps_equality)
        }
        return tuple(usable[name] for name in stored if name) if set(stored) <= usable.keys() else ()


class _Unfit(Exception):
    def __init__(self, place: Place, message: str) -> None:
        self.problem = Problem(place, message)


def unreadable(catalog: Catalog, name: str) -> str | None:
    return next((cause for table, cause in catalog.unreadable if table.lower() == name.lower()), None)


def is_authored(mask: Mask) -> bool:
    """Whether a mask holds SQL that the policy's author wrote."""
    return isinstance(mask, When | Sql)


def authored_sql(mask: Mask) -> list[str]:
    parts = (part for part in _parts(mask) if isinstance(part, When | Sql))
    return [part.condition if isinstance(part, When) else part.expression for part in parts]


def is_per_row(mask: Mask) -> bool:
    """Whether a mask depends on its row's person or primary key."""
    return any(isinstance(part, masks.Noise | masks.Random) for part in _parts(mask))


def _parts(mask: Mask) -> Iterator[Mask]:
    yield mask
    if isinstance(mask, When):
        yield from _parts(mask.then)
        yield from _parts(mask.otherwise)


@dataclass(frozen=True)
class Fitting:
    """Fits tables to one source. A column that does not fit is left out, and noted in `problems`."""

    source: Source
    names: StoreNames
    dialect: DialectName
    problems: list[Problem] = field(default_factory=list)
    # For masks that depend on nothing but the value: the column on which each was bound, and the result.
    _bound: dict[object, tuple[Column, Expr]] = field(default_factory=dict)

    def suggest(self, name: str, known: Iterable[str]) -> str:
        few = len(self.problems) < _MOST_SUGGESTIONS
        by_lower = {other.lower(): other for other in known} if few else {}
        close = get_close_matches(name.lower(), by_lower, 1)
        return f'; did you mean "{by_lower[close[0]]}"?' if close else ""

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except _Unfit as unfit:
            self.problems.append(unfit.problem)

    def table(self, grant: TableGrant, statistics: bool) -> VisibleTable:
        rule = grant.rule
        scan = self.scan(rule.name, rule.place)
        for person in () if isinstance(rule.people, Nobody) else rule.people.values():
            self.column(scan, person.column, rule.place)
            if isinstance(person, Via):
                self.column(self.scan(person.table, rule.place), person.key, rule.place)
        columns: dict[int, VisibleColumn] = {}
        for granted in grant.columns.values():
            try:
                real = self.column(scan, granted.rule.name, granted.rule.place)
                columns[real.index] = self.masked(scan, real, granted, grant)
            except _Unfit as unfit:
                self.problems.append(unfit.problem)
        in_order = tuple(columns[index] for index in sorted(columns))
        filter = self.filter(scan, grant.filters)
        authored = (column.value for column in in_order if is_authored(column.grant.mask))
        read = [scan, *(node for part in (filter, *authored) if part for node in walk(part))]
        views = any(type(node) is Scan and node.table.kind == "view" for node in read)
        fails = views or bool(filter and can_fail(filter)) or any(column.may_fail for column in in_order)
        return VisibleTable(*key_of(rule.name), grant, scan, in_order, filter, statistics, fails)

    def scan(self, name: str, place: Place) -> Scan:
        if table := self.names.table(key_of(name)):
            return Scan(new_id(), table)
        if cause := unreadable(self.names.catalog, name):
            raise _Unfit(place, f'table "{name}" cannot be read: {cause}')
        known = (
            t.name if t.schema == "public" else f"{t.schema}.{t.name}" for t in self.names.catalog.tables
        )
        raise _Unfit(place, f'source {self.names.database} has no table "{name}"{self.suggest(name, known)}')

    def column(self, scan: Scan, name: str, place: Place) -> Column:
        if column := self.names.column(scan, name):
            return column
        known = (column.name for column in scan.table.columns)
        raise _Unfit(place, f'table {scan.table.name} has no column "{name}"{self.suggest(name, known)}')

    def bind(self, sql: str, scan: Scan, extra: Mapping[str, Expr]) -> Expr:
        table = scan.table
        columns = [(column.name, Column(column.type, scan.id, i)) for i, column in enumerate(table.columns)]
        entries = [Entry(table.name.lower() if self.names.case_blind else table.name, columns, table.schema)]
        entries.append(Entry(None, list(extra.items())))
        bound = bind_expression(sql, self.names, lambda name: Parameter(UNKNOWN, "attribute", name), entries)
        if column := strayed_column(bound, scan):
            name = table.columns[column.index].name
            raise Refusal(
                NO_COLUMN, f'a subquery has no column "{name}" of its own, and so reads that of {table.name}'
            )
        return bound

    def filter(self, scan: Scan, filters: Sequence[Filter | Inherited]) -> Expr | None:
        return conjoin(self.one_filter(scan, one) for one in filters)

    def one_filter(self, scan: Scan, filter: Filter | Inherited) -> Expr:
        place = _place_of(filter)
        try:
            if isinstance(filter, Filter):
                value = {"value": self.column(scan, filter.column, place)} if filter.column else {}
                return condition(self.bind(filter.sql, scan, value), "a row filter")
            parent = self.scan(filter.table, place)
            people = Select(
                (self.column(parent, filter.key, place),), parent, self.filter(parent, filter.filters)
            )
            return over_query("=", "any", self.column(scan, filter.column, place), people)
        except Refusal as refusal:
            raise _Unfit(place, f"the row filter on {scan.table.name}: {refusal.message}") from None

    def masked(self, scan: Scan, real: Column, granted: ColumnGrant, table: TableGrant) -> VisibleColumn:
        stored, name = scan.table.columns[real.index], granted.rule.name
        clear = VisibleColumn(name, granted, stored, real, False, self.names.collation_may_fail(stored))
        if granted.mask == CLEAR:
            return clear
        case = (id(granted.mask), granted.tag, *astuple(stored)[1:])
        if case in self._bound:
            other, value = self._bound[case]
            return replace(clear, value=substitute(value, lambda node: real if node == other else None))
        row_key = self.row_key(scan, table)
        try:
            masked = mask_column(
                granted.mask, granted.tag, stored.type, stored.nullable, bool(row_key), self.dialect
            )
            # Two values that only a collation calls equal have different tokens.
            exact = Call(real.type, "collate", (real, Constant(TEXT, "C")))
            given = exact if masked.keyed and stored.loose and self.dialect == "postgres" else real
            names = {"value": given, "louver_row_key": row_key or Constant(TEXT, None)}
            value = self.bind(masked.sql, scan, names)
            value = Keyed(stored.type, value, masked.keyed) if masked.keyed else _as_type(value, stored.type)
            parts = list(_parts(granted.mask))
            for text in (part.text for part in parts if isinstance(part, masks.Constant)):
                canonical(text, stored.type)
            conditions = (self.bind(part.condition, scan, names) for part in parts if isinstance(part, When))
            sqls = [self.bind(part.expression, scan, names) for part in parts if isinstance(part, Sql)]
            if capped := next(filter(None, (self.capped_in(sql, scan) for sql in sqls)), None):
                raise Refusal(FORBIDDEN, f"its SQL ranks as clear, and reads {capped}")
            may_fail = can_fail(value) if sqls else any(map(can_fail, conditions))
        except (Misfit, Refusal) as error:
            where = f"column {scan.table.name}.{name} ({granted.rule.place})"
            raise _Unfit(
                granted.place, f"the mask of tag {granted.tag} does not fit {where}: {error}"
            ) from None
        if not (is_authored(granted.mask) or is_per_row(granted.mask)):
            self._bound[case] = real, value
        return replace(clear, value=value, may_fail=may_fail)

    def capped_in(self, value: Expr, scan: Scan) -> str | None:
        """A column under a ceiling, which a mask of another tag must not hand out."""
        nodes = walk(value)
        tables = {node.id: node.table for node in (scan, *nodes) if type(node) is Scan}
        read = {
            (table.path, table.columns[node.index].name.lower())
            for node in nodes
            if type(node) is Column and (table := tables.get(node.relation))
        }
        return min(filter(None, map(self.capped.get, read)), default=None)

    @cached_property
    def capped(self) -> dict[tuple[tuple[str, ...], str], str]:
        return {
            (table.path, column.name.lower()): f'{name}.{column.name}, which is under the at_most of "{tag}"'
            for tags, tables in self.source.tagged.items()
            for tag in sorted(self.source.capped.intersection(tags))
            for name, columns in tables.items()
            if (table := self.names.table(key_of(name)))
            for column in columns
        }

    def row_key(self, scan: Scan, table: TableGrant) -> Expr | None:
        """What tells one row's noise from another's: its person, else its primary key."""
        people = (
            [] if isinstance(table.rule.people, Nobody) else [p for _, p in sorted(table.rule.people.items())]
        )
        primary = next((index.columns for index in scan.table.indexes if index.primary), ())
        names = (
            [p.column for p in people if isinstance(p, Person)][:1]
            or primary
            or [p.column for p in people][:1]
        )
        key: Expr | None = None
        for name in filter(None, names):
            part = cast(self.column(scan, name, table.rule.place), TEXT)
            key = Call(TEXT, "||", (Call(TEXT, "||", (key, Constant(TEXT, ","))), part)) if key else part
        return key


def _as_type(value: Expr, type: SqlType) -> Expr:
    """`value` with exactly the column's type, down to its scale."""
    value = cast(value, type)
    return value if value.type == type else Cast(type, value)


def _place_of(filter: Filter | Inherited) -> Place:
    return filter.place if isinstance(filter, Filter) else _place_of(filter.filters[0])
