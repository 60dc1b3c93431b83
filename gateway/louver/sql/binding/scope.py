"""What names mean at one place in a statement, and what binding has learned of the whole of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from louver.errors import NO_COLUMN, NO_TABLE, TOO_BIG, UNSUPPORTED, Refusal
from louver.sql.respelling import FUNCTION, TypeName
from louver.sql.tree import Column, Expr, Query, Relation, Select, SetOperation, With
from louver.sql.walk import is_volatile, walk
from louver_connectors.types import SqlType

# Short SQL can stand for a large tree: `*`, BETWEEN, ORDER BY 1 and a subquery's column all repeat something.
MAX_REPEATED = 200_000
# A chain such as `a + b + c` is as deep as it is long.
MAX_DEPTH = 500


class Named(NamedTuple):
    """A table that a name led to. `key` holds the positions of columns that determine the others.

    The relation has the `unlisted` columns after the others. They can be named, but `*` leaves them out.
    """

    relation: Relation
    schema: str
    columns: Sequence[tuple[str, SqlType]]
    key: tuple[int, ...] = ()
    unlisted: Sequence[tuple[str, SqlType]] = ()


class Namespace(Protocol):
    """All that exists outside the statement. Each method gives None for what it does not have."""

    @property
    def database(self) -> str: ...

    @property
    def case_blind(self) -> bool:
        """Whether a folded name also finds one with capitals, as on stores other than PostgreSQL."""

    def relation(self, schema: str | None, name: str) -> Named | None: ...

    def function(self, schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None: ...

    def type(self, schema: str | None, name: str) -> SqlType | None: ...

    def cast(self, value: Expr, to: TypeName) -> Expr | None:
        """A cast that looks something up, as one to `regclass` does."""


class Output(NamedTuple):
    query: Query
    names: tuple[str, ...]


class Entry(Struct, frozen=True):
    """A relation in FROM. Under a USING or an alias, its columns can be reached only through its name.

    `present` is NULL in the rows that an outer join made up. `unlisted` is as in `Named`.
    """

    alias: str | None
    columns: Sequence[tuple[str, Expr]]
    schema: str | None = None
    unqualified: bool = True
    key: tuple[Expr, ...] = ()
    nullable: bool = False
    present: Expr | None = None
    scalar: bool = False
    unlisted: Sequence[tuple[str, Expr]] = ()


@dataclass
class CteName:
    """`types` is None while the first part of a recursive query, which decides them, is being bound."""

    id: int
    names: tuple[str, ...]
    types: tuple[SqlType, ...] | None
    used: bool = False


@dataclass
class Statement:
    """`literals` numbers, by where they start, the constants that may be made parameters.

    `used_whole` are the aliases of outer joins' sides that are used as values. FROM gives those in
    `marked` a column that tells their real rows from the rows of NULLs that the join makes up.
    """

    namespace: Namespace
    types: Sequence[TypeName]
    bind_query: Callable[[exp.Expr, Scope], Output]
    placeholder: Callable[[str], Expr] | None = None
    parameter: Callable[[int], Expr] | None = None
    literals: Mapping[int, int] = field(default_factory=dict)
    used_whole: set[str | None] = field(default_factory=set)
    marked: set[str | None] = field(default_factory=set)
    subquery_names: dict[int, str] = field(default_factory=dict)
    sizes: dict[tuple[int, int], int] = field(default_factory=dict)
    depth: int = 0
    repeated: int = 0

    def grow(self, nodes: int) -> None:
        self.repeated += nodes
        if self.repeated > MAX_REPEATED:
            raise Refusal(
                TOO_BIG, "the statement is too complex", "Split it, or name repeated parts in WITH."
            )

    def weigh(self, relation: int, query: Query) -> None:
        """Notes how large a subquery's columns are once an engine has written them out."""
        match query:
            case With():
                self.weigh(relation, query.body)
            case SetOperation():
                self.weigh(relation, query.left)
                self.weigh(relation, query.right)
            case Select():
                for index, output in enumerate(query.outputs):
                    size = sum(self.size(node) if type(node) is Column else 1 for node in walk(output))
                    self.sizes[relation, index] = max(size, self.sizes.get((relation, index), 0))

    def size(self, value: Expr) -> int:
        return self.sizes.get((value.relation, value.index), 0) if type(value) is Column else 0

    def repeat(self, value: Expr, times: int = 1, *, once: str | None = None) -> None:
        """Accounts for more copies of `value`. `once` names syntax that would evaluate it a single time."""
        self.grow(times * sum(1 + self.size(node) if type(node) is Column else 1 for node in walk(value)))
        if once and times and is_volatile(value):
            raise Refusal(
                UNSUPPORTED, f"{once} over a random value is not supported", "Compute it in a subquery."
            )


class Scope(Struct, frozen=True):
    """`clause` names where an expression stands, which decides whether it may aggregate."""

    statement: Statement
    parent: Scope | None = None
    entries: Sequence[Entry] = ()
    ctes: Mapping[str, CteName] = {}
    windows: Mapping[str, exp.Expr] = {}
    clause: str = "SELECT"

    def inner(self, entries: Sequence[Entry] = ()) -> Scope:
        return Scope(self.statement, self, entries, self.ctes)

    def within(self, clause: str) -> Scope:
        return replace(self, clause=clause)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def column(self, name: str) -> Expr | None:
        for scope in self.outwards():
            if (found := self.column_of([e for e in scope.entries if e.unqualified], name)) is not None:
                return found
        return None

    def entry(self, qualifiers: Sequence[str]) -> Entry | None:
        """The relation called `table`, `schema.table` or `database.schema.table`."""
        *outer, alias = qualifiers
        if len(outer) > 1 and outer[:-1] != [self.statement.namespace.database]:
            raise Refusal(
                UNSUPPORTED, f"cross-database references are not implemented: {'.'.join(qualifiers)}"
            )
        for scope in self.outwards():
            found = [e for e in scope.entries if e.alias == alias and (not outer or e.schema == outer[-1])]
            if len(found) > 1:
                raise Refusal("42P09", f'table reference "{alias}" is ambiguous')
            if found:
                return found[0]
        return None

    def required_entry(self, qualifiers: Sequence[str]) -> Entry:
        if (entry := self.entry(qualifiers)) is None:
            raise Refusal(NO_TABLE, f'missing FROM-clause entry for table "{qualifiers[-1]}"')
        return entry

    def qualified_column(self, qualifiers: Sequence[str], name: str) -> Expr:
        if (found := self.column_of([self.required_entry(qualifiers)], name)) is None:
            raise Refusal(NO_COLUMN, f"column {qualifiers[-1]}.{name} does not exist")
        return found

    def column_of(self, entries: Sequence[Entry], name: str) -> Expr | None:
        found = [value for entry in entries for column, value in entry.columns if column == name]
        if not found and self.statement.namespace.case_blind:
            found = [value for entry in entries for column, value in entry.columns if column.lower() == name]
        found = found or [value for entry in entries for column, value in entry.unlisted if column == name]
        if len(found) > 1:
            raise Refusal("42702", f'column reference "{name}" is ambiguous')
        if not found:
            return None
        self.statement.grow(self.statement.size(found[0]))
        return found[0]


def name_of(node: exp.Expr | str) -> str:
    """An identifier's text, which the lexer has folded. Before a parenthesis it was marked as a call."""
    return (node if isinstance(node, str) else node.name).removeprefix(FUNCTION)


def expect(node: exp.Expr, *known: str) -> None:
    """Refuses a node that carries anything but the `known` parts, so that no clause is silently dropped."""
    for key, value in node.args.items():
        if key not in known and (value or isinstance(value, exp.Expr)):
            raise unsupported(value if isinstance(value, exp.Expr) else key)


def unsupported(what: exp.Expr | str) -> Refusal:
    name = what if isinstance(what, str) else what.key
    return Refusal(UNSUPPORTED, f"this use of {name.upper().strip('_')} is not supported")
