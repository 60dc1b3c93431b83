"""A loaded policy, with every rule already decided: what each role sees of each source.

Nothing here depends on a store. Whether the tables exist and the masks fit their columns' types is
checked against a catalog, in the gateway.

Settings are dataclasses, which `changes` compares field by field; a field that `repr` leaves out is a secret.
What there is one of for each table or column is a `Struct`, which is quicker to make and to compare.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from louver_policies.masks import Mask
from louver_policies.problems import Place, Problem

if TYPE_CHECKING:
    from louver_policies.classifiers import Classifier
    from louver_policies.grants import Grants
    from louver_policies.guard import GuardSettings
    from louver_policies.joint import Joint
    from louver_policies.oidc import Oidc
    from louver_policies.tags import Tag
    from louver_policies.workers import Worker

# The kind of person that `person:` names, and the tag that is clear for every role.
DEFAULT_KIND = "person"
PUBLIC = "public"

Action = Literal["placeholder", "redact", "refuse", "clear"]


class Person(Struct, frozen=True):
    """Whose row this is: the column that holds their identifier."""

    column: str


class Via(Struct, frozen=True):
    """Whose row this is: the person of the row in `table` whose `key` equals this row's `column`."""

    column: str
    table: str
    key: str


class Nobody(Struct, frozen=True):
    """`person: none`: the table is about nobody."""


class ColumnRule(Struct, frozen=True):
    name: str
    tags: tuple[str, ...]
    values: tuple[str, ...] | None
    between: tuple[str, str] | None
    place: Place


@dataclass(frozen=True)
class TableRule:
    """`name` is `table` or `schema.table`, as the policy spells it.

    `people` maps each kind of person to the way to them; `person:` gives the one kind `person`. It is
    empty where the policy says nothing of whose rows these are.
    """

    name: str
    people: Mapping[str, Person | Via] | Nobody
    columns: Mapping[str, ColumnRule]
    place: Place
    decoys: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)

    @property
    def kinds(self) -> Mapping[str, Person | Via]:
        """`people`, with no kinds for a table about nobody."""
        return {} if isinstance(self.people, Nobody) else self.people


@dataclass(frozen=True)
class Function:
    """One of the store's own. `result` is None where the store is to be asked for its types."""

    schema: str
    name: str
    takes: tuple[str, ...]
    result: str | None
    place: Place


@dataclass(frozen=True)
class Source:
    """`url` has its variable resolved and, if it is a path, is absolute.

    `capped` are the policy's tags that no role may see in clear.
    """

    name: str
    url: str = field(repr=False)
    tables: Mapping[str, TableRule]
    connections: int
    finish_rows: int
    functions: frozenset[Function]
    place: Place
    joint: Joint | None
    capped: frozenset[str] = frozenset()

    @cached_property
    def tagged(self) -> Mapping[tuple[str, ...], Mapping[str, list[ColumnRule]]]:
        """For each set of tags that a column has, those columns by their table."""
        tagged: dict[tuple[str, ...], dict[str, list[ColumnRule]]] = {}
        for table in self.tables.values():
            for column in table.columns.values():
                tagged.setdefault(column.tags, {}).setdefault(table.name, []).append(column)
        return tagged


class Filter(Struct, frozen=True):
    """A condition in SQL over the table's real values and the user's attributes.

    In a filter by tag, `value` stands for `column`.
    """

    sql: str
    place: Place
    column: str | None = None


class Inherited(Struct, frozen=True):
    """Keep the rows whose `column` equals `key` in a row of `table` that passes all of `filters`."""

    column: str
    table: str
    key: str
    filters: Filters


Filters = tuple[Filter | Inherited, ...]


class ColumnGrant(Struct, frozen=True):
    """`tag` is the tag whose mask won, which names the key of a keyed mask; `place` is that mask's."""

    rule: ColumnRule
    mask: Mask
    tag: str
    place: Place


class TableGrant(Struct, frozen=True):
    """A table as a role reads it. Hidden columns are left out, and a row must pass all of `filters`."""

    rule: TableRule
    columns: Mapping[str, ColumnGrant]
    filters: Filters


@dataclass(frozen=True)
class Rate:
    amount: int
    seconds: int


@dataclass(frozen=True)
class Limits:
    """None means no limit. `timeout` is in seconds, `prompt_size` in bytes, `query_time` in milliseconds."""

    requests: Rate | None
    rows: Rate | None
    bytes: Rate | None
    timeout: float | None
    prompt_size: int | None = 32 << 20
    output_tokens: int | None = 1_000_000
    tokens: Rate | None = Rate(1_000_000_000, 86400)
    concurrent_calls: int | None = 500
    new_rows: Rate | None = Rate(5000, 86400)
    concurrent_queries: int | None = None
    query_time: Rate | None = None
    per_role: Limits | None = None
    per_address: Limits | None = None


@dataclass(frozen=True)
class LanguageModel:
    """`upstream` is its server's name for it, and `timeout` is in seconds.

    `prompts` names kinds and tags; all others get `default`. Each of `kinds` is a pattern or words.
    """

    name: str
    api: str
    url: str = field(repr=False)
    api_key: str | None = field(repr=False)
    upstream: str
    timeout: float
    default: Action
    prompts: Mapping[str, Action]
    passes_attachments: bool
    allow: frozenset[str]
    kinds: Mapping[str, str | tuple[str, ...]] = field(repr=False)
    canaries: frozenset[str] = field(repr=False)
    place: Place


@dataclass(frozen=True)
class Budget:
    """`replay` is in seconds, 0 for never. `protects` is a kind of person."""

    name: str
    epsilon: Decimal
    delta: Decimal
    queries: int
    all_users_epsilon: Decimal | None
    all_users_delta: Decimal | None
    renews: Literal["never", "monthly", "quarterly", "yearly"]
    replay: Fraction
    protects: str
    place: Place


@dataclass(frozen=True)
class Role:
    """`tables` maps source, then table name, to what the role reads as rows.

    `statistics` does the same for what it may only aggregate, paying from `budget`. `assesses` names the
    models that it may assess, unthrottled, and `workers` those to which it may send encrypted jobs.
    """

    name: str
    tables: Mapping[str, Grants]
    statistics: Mapping[str, Grants]
    budget: Budget | None
    reveals: frozenset[str]
    looks_up: frozenset[str]
    models: frozenset[str]
    assesses: frozenset[str]
    workers: frozenset[str]
    limits: Limits
    enforced: bool
    place: Place
    sees: Mapping[str, Mask]


@dataclass(frozen=True)
class User:
    """The first of `roles` is the default."""

    name: str
    roles: tuple[str, ...]
    attributes: Mapping[str, str | tuple[str, ...]]
    api_key: str | None = field(repr=False)
    place: Place
    acts_for: tuple[str, ...] = ()
    until: datetime | None = None
    administrator: bool = False


@dataclass(frozen=True)
class Policy:
    """`version` is a digest of what the policy means. `warnings` do not stop it from loading.

    `ner` is the model that finds names: one on the hub, a folder, `none`, or None for the default.
    `known_tags` are those whose columns' values are looked for in prompts; None means all.
    `definitions` has each tag but `public`.
    """

    version: str
    sources: Mapping[str, Source]
    tags: frozenset[str]
    roles: Mapping[str, Role]
    budgets: Mapping[str, Budget]
    users: Mapping[str, User]
    models: Mapping[str, LanguageModel]
    ner: str | None
    known_tags: frozenset[str] | None
    warnings: tuple[Problem, ...]
    oidc: Oidc | None
    classifiers: Mapping[str, Classifier]
    guard: GuardSettings
    workers: Mapping[str, Worker]
    definitions: Mapping[str, Tag]
