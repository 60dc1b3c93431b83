"""Indexes, keys and views, written out as PostgreSQL writes them."""

from collections.abc import Iterable
from typing import Final

from louver.sql.system.names import Names, quote
from louver.sql.system.objects import Constraint, TableIndex

# The store's own text could name what is hidden.
VIEW_DEFINITION: Final = " -- Louver does not show a view's definition."


def _listed(names: Iterable[str]) -> str:
    return f"({', '.join(map(quote, names))})"


def index_definition(names: Names, index: TableIndex, pretty: bool = False) -> str:
    table = names.qualified(index.table, always=not pretty)
    columns = _listed(column.name for column in index.own.columns)
    unique = "UNIQUE " * (index.unique or index.primary)
    return f"CREATE {unique}INDEX {quote(index.own.name)} ON {table} USING btree {columns}"


def constraint_definition(names: Names, constraint: Constraint) -> str:
    columns = _listed(constraint.columns)
    if constraint.kind == "f":
        target = names.qualified(constraint.backing.table)
        return f"FOREIGN KEY {columns} REFERENCES {target}{_listed(constraint.keys)}"
    return f"{'PRIMARY KEY' if constraint.kind == 'p' else 'UNIQUE'} {columns}"
