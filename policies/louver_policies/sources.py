"""Reads sources, their tables and columns, and whose rows they hold.

In a policy that loads, every `via` chain ends at a column that holds a person of the same kind.
"""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import datetime

from louver_policies import quantities
from louver_policies.guard import read_decoys
from louver_policies.inheritance import rival_lists
from louver_policies.joint import read_joint
from louver_policies.model import DEFAULT_KIND, ColumnRule, Function, Nobody, Person, Source, TableRule, Via
from louver_policies.nodes import Fields, Node
from louver_policies.variables import secret

MOST_VIA_STEPS = 16

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


def read_source(name: str, node: Node, tags: Collection[str], users: Collection[str]) -> Source:
    fields = node.fields("url", "tables", "functions", "connections", "finish_rows", "joint")
    if "." in name:
        node.beside(name).fail(f'the name of a source cannot hold a dot, as "{name}" does')
    listed = fields.get("tables").entries()
    tables = {table: _table(table, entry, listed, tags) for table, entry in listed.items()}
    broken = {t.name: p for t in tables.values() for kind in t.kinds if (p := _broken_chain(t, kind, tables))}
    for table, problem in broken.items():
        listed[table].beside(None).fail(problem)
    if broken:
        # Nothing may follow these chains while the rest of the policy is checked.
        tables = {table: replace(rule, people=Nobody()) for table, rule in tables.items()}
    if rivals := rival_lists(tables):
        listed[rivals[-1]].warn(
            f'with "person", equal identifiers in {" and ".join(rivals)} are one person, and filters pass '
            'between them; if they are different people, name each kind with "people"'
        )
    return Source(
        name,
        read_url(fields["url"]),
        tables,
        quantities.whole(fields.get("connections", "20"), "connections", most=10_000),
        quantities.whole(fields.get("finish_rows", "10_000_000"), "finish_rows"),
        frozenset(map(_function, fields.get("functions").items())),
        node.place,
        read_joint(fields["joint"], users) if "joint" in fields else None,
    )


def read_url(node: Node) -> str:
    url = secret(node, "the store's URL or path")
    if _SCHEME.match(url) or not node.findings.secrets:
        return url
    if re.search(r"://|\b(password|host|dbname)=|:.*@", url):
        # Taken for a path, it would be repeated in errors, with its password.
        node.fail("this is neither a path nor a URL such as postgresql://user@host/database")
    return os.path.abspath(node.folder / os.path.expanduser(url))  # noqa: PTH100, PTH111


def _function(node: Node) -> Function:
    fields = node.fields("name", "takes", "returns") if isinstance(node.value, dict) else None
    named = fields["name"] if fields else node
    schema, _, name = named.name("the name of a function").rpartition(".")
    if not (name.isidentifier() and (schema or name).isidentifier()):
        named.fail("a function is name, schema.name, or {name: name, takes: [text], returns: text}")
    if not fields:
        return Function(schema or "public", name, (), None, node.place)
    takes = tuple(item.name("a type") for item in fields.get("takes").items())
    return Function(schema or "public", name, takes, fields["returns"].name("a type"), node.place)


def _table(name: str, node: Node, listed: Collection[str], tags: Collection[str]) -> TableRule:
    fields = node.fields("person", "people", "columns", "decoys")
    if "*" in name:
        node.beside(name).fail("there is no wildcard for tables; list each one")
    columns = {column: _column(column, entry, tags) for column, entry in fields["columns"].entries().items()}
    decoys = read_decoys(fields.get("decoys"), columns)
    return TableRule(name, _people(fields, listed), columns, node.place, decoys)


def _people(fields: Fields, listed: Collection[str]) -> Mapping[str, Person | Via] | Nobody:
    ways = fields.get("people").entries()
    if "person" in fields:
        if "people" in fields:
            fields["people"].fail('"people" takes the place of "person"; keep one of them')
        if fields["person"].value == "none":
            return Nobody()
        ways = {DEFAULT_KIND: fields["person"]}
    return {kind: _way(node, listed) for kind, node in ways.items()}


def _way(node: Node, listed: Collection[str]) -> Person | Via:
    if node.value == "none":
        node.fail('leave this kind out, or write "person: none" for a table that is about nobody')
    if not isinstance(node.value, dict):
        return Person(node.name("a column, none, or {via: column, table: table, key: column}"))
    fields = node.fields("via", "table", "key")
    column, key = fields["via"].name("a column"), fields["key"].name("a column")
    table = fields["table"].one_of(listed, "table")
    return Via(column, table, key) if table else Person(column)


def _broken_chain(table: TableRule, kind: str, tables: Mapping[str, TableRule]) -> str | None:
    way = table.kinds[kind]
    if isinstance(way, Via) and kind not in tables[way.table].kinds:
        whose = "whose rows they are" if kind == DEFAULT_KIND else f'its "{kind}"'
        return f"{table.name} finds its {kind} via {way.table}, which does not say {whose}"
    chain = [table.name]
    while isinstance(step := tables[chain[-1]].kinds.get(kind), Via):
        if step.table in chain:
            return f"via goes round in a circle: {' -> '.join([*chain, step.table])}"
        if len(chain) > MOST_VIA_STEPS:
            return f"{table.name} is more than {MOST_VIA_STEPS} via steps from its {kind}"
        chain.append(step.table)
    return None


def _column(name: str, node: Node, tags: Collection[str]) -> ColumnRule:
    if name == "*":
        node.fail("there is no wildcard for columns; list each one")
    if not isinstance(node.value, dict):
        return ColumnRule(name, _tags(node, tags), None, None, node.place)
    fields = node.fields("tag", "tags", "values", "between")
    if "tag" in fields and "tags" in fields:
        fields["tags"].fail('"tag" and "tags" mean the same; keep one of them')
    return ColumnRule(
        name,
        _tags(fields["tags" if "tags" in fields else "tag"], tags),
        _values(fields["values"]) if "values" in fields else None,
        _between(fields["between"]) if "between" in fields else None,
        node.place,
    )


def _tags(node: Node, tags: Collection[str]) -> tuple[str, ...]:
    if not node.items():
        node.fail('a column needs a tag; "public" is clear for every role')
    return tuple(sorted(node.each_of(tags, "tag")))


def _values(node: Node) -> tuple[str, ...]:
    values: dict[str, None] = {}
    for item in node.items():
        value = item.text('a value (put quotes around the word "null")')
        if value in values:
            item.fail(f'values lists "{value}" twice')
        values[value] = None
    if not values:
        node.fail("values needs at least one value")
    return tuple(values)


def _between(node: Node) -> tuple[str, str] | None:
    ends = [item.name("a number or a date") for item in node.items()]
    if len(ends) == 2:
        low, high = map(quantities.as_number, ends)
        if low is not None and high is not None and low <= high:
            return f"{low:f}", f"{high:f}"
        if low is None and high is None and _dates_in_order(*ends):
            return ends[0], ends[1]
    node.fail(
        "between takes the lowest and then the highest value, as in [0, 5000] or [2020-01-01, 2029-12-31]"
    )
    return None


def _dates_in_order(low: str, high: str) -> bool:
    try:
        return datetime.fromisoformat(low) <= datetime.fromisoformat(high)
    except (ValueError, TypeError):
        return False
