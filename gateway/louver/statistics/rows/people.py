"""Finds whose each row of a table is, by real identifiers.

A row with a `via` belongs to the person at the end of its chain. If a key on the way is not unique
and the chain ends at several people, the row is left out, so that no row ever counts for one person
and changes with another. That check is skipped only where the store itself enforces each key.
"""

from collections.abc import Iterable
from typing import Final, NamedTuple

from louver.errors import FORBIDDEN, Refusal
from louver.sql.fitting import VisibleTable
from louver.sql.stored import key_of
from louver.sql.tree import Aggregate, Cast, Column, Expr, Join, Relation, Scan, Select
from louver.sql.view import View
from louver.sql.walk import new_id
from louver.statistics.expressions.arithmetic import as_double, unknown
from louver.statistics.terms import holds, subquery
from louver_connectors.catalog import StoreTable
from louver_connectors.types import FLOAT8, INT8, INTEGERS, NUMBERS, TEXT, SqlType
from louver_policies.model import Nobody, Person, TableRule, Via

PERSON: Final = "person"


class Owned(NamedTuple):
    relation: Relation
    person: Expr


def way_of(rule: TableRule, view: View) -> Person | Via | None:
    """How a table names the kind of person that the role's budget protects."""
    budget = view.role.budget
    return None if isinstance(rule.people, Nobody) or budget is None else rule.people.get(budget.protects)


def stored_name(table: StoreTable, name: str, view: View) -> str:
    return table.columns[_column(Scan(0, table), name, view).index].name


def is_unique(table: StoreTable, name: str) -> bool:
    return any(index.unique and index.columns == (name,) for index in table.indexes)


def links_of(table: VisibleTable, view: View) -> dict[str, frozenset[str]]:
    """By the store's name for each column that tells whose a row is, what that column identifies."""
    rule, way = table.grant.rule, way_of(table.grant.rule, view)
    ways = (way_of(other, view) for other in view.source.tables.values())
    keys = {
        other.key for other in ways if isinstance(other, Via) and key_of(other.table) == key_of(rule.name)
    }
    found = [(key, _link(rule.name, key)) for key in keys if view.stored.column(table.scan, key)]
    found += [
        (c.name, _link(rule.name, c.name)) for c in table.store.columns if is_unique(table.store, c.name)
    ]
    if isinstance(way, Via):
        found.append((way.column, _link(way.table, way.key)))
    if isinstance(way, Person) or (way and way_of(view.source.tables[way.table], view) == Person(way.key)):
        found.append((way.column, PERSON))
    links: dict[str, frozenset[str]] = {}
    for name, link in found:
        name = stored_name(table.store, name, view)
        links[name] = links.get(name, frozenset()) | {link}
    return links


def _link(table: str, key: str) -> str:
    return repr((key_of(table), key.lower()))


def common_type(types: Iterable[SqlType]) -> SqlType | None:
    """The type in which identifiers of these types are compared; None if they need no cast."""
    distinct = set(types)
    names = {type.name for type in distinct}
    if len(distinct) <= 1 or (len(names) == 1 and names != {"numeric"}):
        return None
    if names <= INTEGERS:
        return INT8
    return FLOAT8 if names <= NUMBERS else TEXT


class People:
    def __init__(self, view: View) -> None:
        self._view = view
        ways = ((rule, way_of(rule, view)) for rule in view.source.tables.values())
        tables = (
            (view.stored.table(key_of(rule.name)), way) for rule, way in ways if isinstance(way, Person)
        )
        columns = (view.stored.column(Scan(0, table), way.column) for table, way in tables if table)
        self._type = common_type(column.type for column in columns if column)

    def own(self, relation: Relation, start: Expr, way: Person | Via) -> Owned:
        """`relation` with its people, where `start` is the real value of the column that `way` names."""
        if isinstance(way, Person):
            return Owned(relation, self._as(start, self._type))
        chain, key, person, enforced = self._chain(way)
        common = common_type((start.type, key.type))
        key = self._as(key, common)
        if not enforced or common not in (None, INT8):
            ordered = person if person.type.category in "NS" else Cast(TEXT, person)
            least, most = (Aggregate(ordered.type, name, (ordered,)) for name in ("min", "max"))
            chain, (key, found) = subquery(
                Select((key, least), chain, group=(key,), having=holds("=", least, most))
            )
            person = found if found.type == person.type else Cast(person.type, found)
        return Owned(Join("inner", relation, chain, holds("=", self._as(start, common), key)), person)

    def _chain(self, way: Via) -> tuple[Relation, Expr, Expr, bool]:
        """The joined tables, the key into them, the person, and whether the store enforces every key."""
        view = self._view
        table, onward = view.stored.table(key_of(way.table)), way_of(view.source.tables[way.table], view)
        if table is None or onward is None:
            raise _lost(way.table)
        scan = Scan(new_id(), table)
        key, start = _column(scan, way.key, view), _column(scan, onward.column, view)
        enforced = is_unique(table, table.columns[key.index].name)
        if isinstance(onward, Person):
            return scan, key, self._as(start, self._type), enforced
        chain, next_key, person, rest = self._chain(onward)
        common = common_type((start.type, next_key.type))
        joined = Join("inner", scan, chain, holds("=", self._as(start, common), self._as(next_key, common)))
        return joined, key, person, enforced and rest and common in (None, INT8)

    def _as(self, value: Expr, type: SqlType | None) -> Expr:
        if type == FLOAT8:
            return as_double(unknown(value, self._view.dialect == "postgres"))
        return value if type is None or type == value.type else Cast(type, value)


def _column(scan: Scan, name: str, view: View) -> Column:
    if (column := view.stored.column(scan, name)) is None:
        raise _lost(scan.table.name)
    return column


def _lost(table: str) -> Refusal:
    return Refusal(
        FORBIDDEN,
        f"people cannot be traced, as table {table} no longer fits the policy",
        "`louver check` says why.",
    )
