"""Fits a policy to its stores: all that `louver check` verifies beyond the policy's own text."""

import asyncio
from collections.abc import Iterator, Mapping

from louver.errors import Fault, Refusal
from louver.pipeline.faults import shown_error
from louver.pipeline.sources import OpenSource
from louver.sql import explaining
from louver.sql.plan import Planning
from louver.sql.tree import Aggregate, Call, Column, Constant, Parameter, Scan, Select, Visible
from louver.sql.view import View, is_authored, key_of, listing_problems
from louver.sql.walk import TRUE, new_id
from louver_connectors.store import Layout, StoreError
from louver_connectors.types import BOOL, INT8
from louver_policies.masks import SCRUB
from louver_policies.model import Inherited, Nobody, Policy, TableRule, Via
from louver_policies.problems import PolicyError, Problem
from louver_policies.ranking import branches

_TIMEOUT_SECONDS = 300.0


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
        SCRUB in branches(column.mask)
        for role in policy.roles.values()
        for tables in (*role.tables.values(), *role.statistics.values())
        for table in tables.values()
        for column in table.columns.values()
    )


async def _check_source(policy: Policy, source: OpenSource, lines: list[str]) -> list[Problem]:
    catalog = await source.refresh()
    problems = listing_problems(source.policy, catalog, source.store.dialect)
    view = None
    for role in policy.roles.values():
        if role.tables.get(source.policy.name) or role.statistics.get(source.policy.name):
            view, _ = await source.view(role)
            problems += [*view.problems, *await asyncio.to_thread(list, _unplannable(view))]
            lines += _summary(view, policy)
    if view and not problems:
        problems += await _repeated_keys(source, view)
    return problems


def _summary(view: View, policy: Policy) -> Iterator[str]:
    role, tables = view.role.name, view.tables.values()
    masked = sum(not column.clear for table in tables for column in table.columns)
    how = "statistics of " if all(table.statistics for table in tables) else ""
    read, masks = _counted(len(tables), "table"), _counted(masked, "masked column")
    yield f"{role} reads {how}{read} in {view.source.name}, with {masks}"
    for table in tables:
        for inherited in (one for one in table.grant.filters if isinstance(one, Inherited)):
            yield f"  {table.name}: rows {explaining.filter_text(inherited)}"
    for user in policy.users.values():
        for name in sorted(view.attributes - {"user", *user.attributes}) if role in user.roles else ():
            yield f'  {user.name} has no attribute "{name}", and is denied the tables that need it'


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _unplannable(view: View) -> Iterator[Problem]:
    """The tables whose SQL in the policy neither the store nor the gateway can run."""

    def any_value(parameter: Parameter) -> Constant | None:
        return Constant(parameter.type, None) if parameter.origin == "attribute" else None

    for key, table in view.tables.items():
        if table.filter or any(is_authored(column.grant.mask) for column in table.columns):
            source = Visible(new_id(), key)
            columns = tuple(
                Column(column.type, source.id, index) for index, column in enumerate(table.columns)
            )
            try:
                Planning(view).plan(Select(columns or (TRUE,), source), known=any_value)
            except Refusal as refusal:
                yield Problem(
                    view.role.place, f"role {view.role.name} cannot read {table.name}: {refusal.message}"
                )


async def _repeated_keys(source: OpenSource, view: View) -> list[Problem]:
    """A `via` key must lead to one row, or a row could belong to several people."""
    problems = []
    vias = {(via.table, via.key): rule for rule in source.policy.tables.values() for via in _vias(rule)}
    for (name, key), rule in vias.items():
        table = view.stored.table(key_of(name))
        scan = table and Scan(new_id(), table)
        if not scan or not (column := view.stored.column(scan, key)):
            continue
        if any(
            index.unique and index.columns == (scan.table.columns[column.index].name,)
            for index in scan.table.indexes
        ):
            continue
        several = Call(BOOL, ">", (Aggregate(INT8, "count", (column,)), Constant(INT8, "1")))
        repeated = Select((TRUE,), scan, group=(column,), having=several, limit=Constant(INT8, "1"))
        query = Planning(view).plan(repeated, "totals").fetches[""].written.query
        cursor = source.store.execute(query, (), Layout((BOOL,)), _TIMEOUT_SECONDS)
        try:
            if await cursor.fetch():
                problems.append(
                    Problem(
                        rule.place,
                        f"{name}.{key} repeats a value, so it cannot say whose row of {rule.name} it is",
                    )
                )
        except StoreError as error:
            raise shown_error(error, source.policy.name, quiet=True) from None
        finally:
            cursor.close()
    return problems


def _vias(rule: TableRule) -> list[Via]:
    people = () if isinstance(rule.people, Nobody) else rule.people.values()
    return [person for person in people if isinstance(person, Via)]
