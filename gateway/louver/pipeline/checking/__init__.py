"""Fits a policy to its stores: all that `louver check` verifies beyond the policy's own text.

A running gateway checks each new policy too, so the work is done on threads and no view is kept.
"""

import asyncio
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from sqlglot import exp

from louver.errors import UNSUPPORTED, Fault, Refusal
from louver.pipeline.checking.trials import Trials
from louver.pipeline.faults import shown_error
from louver.pipeline.sources import OpenSource
from louver.sql.dialects import writer_for
from louver.sql.dialects.writer import Untranslatable
from louver.sql.fitting import authored_sql
from louver.sql.parsing import parse_expression
from louver.sql.respelling import ATTRIBUTE
from louver.sql.stored import StoreNames, key_of, store_names
from louver.sql.tree import Aggregate, Call, Constant, Scan, Select
from louver.sql.view import listing_problems
from louver.sql.walk import TRUE, new_id
from louver_connectors.catalog import Catalog
from louver_connectors.store import DialectName, Layout, Store, StoreError, StoreQuery
from louver_connectors.types import BOOL, INT8
from louver_policies.grants import Grants, filter_text
from louver_policies.masks import CLEAR, SCRUB
from louver_policies.model import Filters, Inherited, Policy, Role, Source, Via
from louver_policies.problems import PolicyError, Problem, some_of
from louver_policies.ranking import branches

_TIMEOUT_SECONDS = 300.0
_FEW_TABLES = 100
_MOST_GROUPS = 10


async def check_policy(policy: Policy, sources: Mapping[str, OpenSource]) -> list[str]:
    problems: list[Problem] = []
    lines: list[str] = []
    faults: list[Fault] = []
    for source in sources.values():
        try:
            problems += await _check_source(policy, source, lines)
        except Fault as fault:
            faults.append(fault)
    if problems:
        raise PolicyError(problems)
    if faults:
        raise faults[0]
    return lines


def scrubs(policy: Policy) -> bool:
    """Whether any role reads a column through `scrub`, which needs the model that finds names."""
    return any(
        SCRUB in branches(shown.mask)
        for role in policy.roles.values()
        for grants in (*role.tables.values(), *role.statistics.values())
        for shown in grants.shown.values()
    )


async def _check_source(policy: Policy, source: OpenSource, lines: list[str]) -> list[Problem]:
    catalog, dialect = await source.refresh(), source.store.dialect
    listed = source.policy
    readers = [r for r in policy.roles.values() if listed.name in r.tables or listed.name in r.statistics]

    def fit() -> list[Problem]:
        problems, trials = listing_problems(listed, catalog, dialect), Trials(listed, catalog, dialect)
        for role in readers:
            for grants in _grants(role, listed):
                problems += trials.problems(role, grants)
        trials.close()
        if not problems:
            lines.extend(line for role in readers for line in _summary(role, listed, policy))
        return problems

    if (problems := await asyncio.to_thread(fit)) or not readers:
        return problems
    return await _repeated_keys(source, await asyncio.to_thread(store_names, listed, catalog, dialect))


def _grants(role: Role, source: Source) -> list[Grants]:
    return [
        by_source[source.name] for by_source in (role.statistics, role.tables) if source.name in by_source
    ]


def _summary(role: Role, source: Source, policy: Policy) -> Iterator[str]:
    all_grants = _grants(role, source)
    tables = set[str]().union(*(grants.outlines for grants in all_grants))
    shown = {
        tags: one.mask for grants in all_grants for tags, one in grants.shown.items() if one.mask != CLEAR
    }
    masked = sum(sum(map(len, filter(None, map(source.tagged[tags].get, tables)))) for tags in shown)
    how = "" if source.name in role.tables else "statistics of "
    yield (
        f"{role.name} reads {how}{_counted(len(tables), 'table')} in {source.name}, "
        f"with {_counted(masked, 'masked column')}"
    )
    yield from _inheritances(all_grants, few=len(tables) <= _FEW_TABLES)
    sqls = [condition.sql for condition in all_grants[0].conditions.values() if condition]
    used = _attributes([*sqls, *(sql for mask in shown.values() for sql in authored_sql(mask))])
    for user in policy.users.values() if used else ():
        for name in sorted(used - {"user", *user.attributes}) if role.name in user.roles else ():
            yield f'  {user.name} has no attribute "{name}", and is denied the tables that need it'


def _inheritances(all_grants: list[Grants], few: bool) -> Iterator[str]:
    """A line for each of a few tables, and else one for each of the first groups that inherit alike."""
    inheriting: dict[int, tuple[Filters, dict[str, None]]] = {}
    for outline, names in (group for grants in all_grants for group in grants.alike()):
        if any(isinstance(one, Inherited) for one in outline):
            inheriting.setdefault(id(outline), (outline, {}))[1].update(dict.fromkeys(names))
    groups, most = list(inheriting.values()), _FEW_TABLES if few else _MOST_GROUPS
    for outline, group in groups[:most]:
        for inherited in (one for one in all_grants[0].filters(outline) if isinstance(one, Inherited)):
            for named in group if few else [some_of(group)]:
                yield f"  {named}: rows {filter_text(inherited)}"
    if rest := sum(len(group) for _, group in groups[most:]):
        yield f"  and {_counted(rest, 'more table')} with inherited filters; `louver explain` shows each"


def _attributes(sqls: Iterable[str]) -> set[str]:
    names = set()
    for sql in sqls:
        # A filter on a table that the role does not read has not been tried.
        with suppress(Refusal):
            names |= {column.name for column in parse_expression(sql).tree.find_all(exp.Column)}
    return {name.removeprefix(ATTRIBUTE) for name in names if name.startswith(ATTRIBUTE)}


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


async def _repeated_keys(source: OpenSource, names: StoreNames) -> list[Problem]:
    """A `via` key must lead to one row, or a row could belong to several people."""
    problems = []
    rules = source.policy.tables.values()
    vias = {
        (way.table, way.key): rule for rule in rules for way in rule.kinds.values() if isinstance(way, Via)
    }
    for (name, key), rule in vias.items():
        try:
            if await repeats(source.store, names, name, key):
                message = f"{name}.{key} repeats a value, so it cannot say whose row of {rule.name} it is"
                problems.append(Problem(rule.place, message))
        except StoreError as error:
            raise shown_error(error, source.policy.name, quiet=True) from None
    return problems


async def repeats(store: Store, names: StoreNames, table: str, key: str) -> bool:
    """Whether two rows share a value of `key`. Raises `StoreError`."""
    stored = names.table(key_of(table))
    if not stored or not (column := names.column(scan := Scan(new_id(), stored), key)):
        return False
    if any(
        index.unique and index.columns == (stored.columns[column.index].name,) for index in stored.indexes
    ):
        return False
    several = Call(BOOL, ">", (Aggregate(INT8, "count", (column,)), Constant(INT8, "1")))
    repeated = Select((TRUE,), scan, group=(column,), having=several, limit=Constant(INT8, "1"))
    try:
        query = store_query(repeated, names.catalog, store.dialect)
    except Untranslatable:
        raise Refusal(UNSUPPORTED, f"the store cannot compare the values of {table}.{key}") from None
    cursor = store.execute(query, (), Layout((BOOL,)), _TIMEOUT_SECONDS)
    try:
        return await cursor.fetch() is not None
    finally:
        cursor.close()


def store_query(select: Select, catalog: Catalog, dialect: DialectName) -> StoreQuery:
    """For a look at real values that shows none of them. Raises `Untranslatable`."""
    writer = writer_for(dialect)("UTC", catalog.collation)
    writer.total = True
    return StoreQuery(writer.statement(select))
