"""Which columns of which tables can bear on a query's answer, by being shown or by being tested.

Left out are outputs that nothing reads, and three uses that tell nothing of a value: testing it
for NULL, counting it, and matching it to a key that holds the same kind of value.
"""

from collections import defaultdict
from collections.abc import Iterator

from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Node,
    Parameter,
    Query,
    Select,
    SetOperation,
    Subquery,
    Values,
    Visible,
    Window,
    With,
)
from louver.sql.view import View
from louver.sql.walk import children, walk
from louver_connectors.types import INTEGERS, STRINGS
from louver_policies.masks import CLEAR
from louver_policies.model import PUBLIC
from louver_policies.ranking import branches

Stored = tuple[VisibleTable, VisibleColumn]


def is_exposed(column: VisibleColumn) -> bool:
    """Whether a column is tagged, and the role sees it in clear in some row or other."""
    return not is_public(column) and CLEAR in branches(column.grant.mask)


def is_public(column: VisibleColumn) -> bool:
    return set(column.grant.rule.tags) <= {PUBLIC}


def is_personal(table: VisibleTable) -> bool:
    return bool(table.grant.rule.kinds) or not all(map(is_public, table.columns))


def is_key(table: VisibleTable, column: VisibleColumn) -> bool:
    """Whether it tells one row or one person from another."""
    unique = any(index.unique and index.columns == (column.stored.name,) for index in table.store.indexes)
    return unique or any(way.column == column.name for way in table.grant.rule.kinds.values())


class Uses:
    """`columns` are by the number of their `Visible`. `tested` are those with an exposed column in a test.

    `aims` says that a key of a table about people is among `columns`, so the query may pick out one row.
    """

    def __init__(self, query: Query, view: View) -> None:
        self.nodes = walk(query)
        self.columns: dict[int, list[VisibleColumn]] = defaultdict(list)
        self.tested: set[int] = set()
        self.aims = False
        self._view = view
        self._ctes = {node.id: node.query for node in self.nodes if type(node) is Cte}
        self._relations = {
            node.id: node for node in self.nodes if isinstance(node, Visible | Derived | CteRef)
        }
        waiting, seen = [(query, True), *self._outputs(query, None, False)], set()
        for node, tested in waiting:
            if type(node) not in (Constant, Parameter) and (key := (id(node), tested)) not in seen:
                seen.add(key)
                waiting += self._below(node, tested)

    def stored(self, value: Expr) -> Stored | None:
        """The table's column that `value` is, unchanged."""
        while type(value) is Column or (type(value) is Cast and _keeps_value(value)):
            if isinstance(value, Cast):
                value = value.operand
            elif isinstance(relation := self._relations.get(value.relation), Visible):
                table = self._view.tables[relation.table]
                return table, table.columns[value.index]
            elif source := self.source(value):
                value = source
            else:
                break
        return None

    def source(self, column: Column) -> Expr | None:
        """What a subquery's column is computed from."""
        relation = self._relations.get(column.relation)
        query = self.query_of(relation) if isinstance(relation, Derived | CteRef) else None
        while isinstance(query, With):
            query = query.body
        return query.outputs[column.index] if isinstance(query, Select) else None

    def query_of(self, relation: Derived | CteRef) -> Query:
        return relation.query if isinstance(relation, Derived) else self._ctes[relation.cte]

    def _below(self, node: Node, tested: bool) -> Iterator[tuple[Node, bool]]:
        """What `node` depends on, and whether as a test. A query's outputs count only where they are read."""
        match node:
            case Column():
                relation = self._relations.get(node.relation)
                if isinstance(relation, Visible):
                    table = self._view.tables[relation.table]
                    self.columns[relation.id].append(column := table.columns[node.index])
                    self.aims = self.aims or (is_key(table, column) and is_personal(table))
                    if tested and is_exposed(column):
                        self.tested.add(relation.id)
                elif relation:
                    yield from self._outputs(self.query_of(relation), node.index, tested)
            case Select():
                yield from (
                    (child, True) for child in children(node)[0 if node.distinct else len(node.outputs) :]
                )
            case SetOperation():
                yield from ((node.left, True), (node.right, True))
                if not (node.all and node.operator == "union"):
                    yield from self._outputs(node, None, True)
            case With():
                yield node.body, True
            case CteRef():
                yield self.query_of(node), True
            case Subquery():
                yield from ((node.query, True), *((operand, tested) for operand in node.operands))
                yield from self._outputs(node.query, None, tested) if node.kind != "exists" else ()
            case Aggregate() | Window() if not self._tells_nothing(node):
                yield from ((child, tested or child not in node.args) for child in children(node))
            case _ if not isinstance(node, Values) and not self._tells_nothing(node):
                yield from ((child, tested) for child in children(node))

    def _outputs(self, query: Query, index: int | None, tested: bool) -> Iterator[tuple[Node, bool]]:
        parts, chosen = [query], slice(None) if index is None else slice(index, index + 1)
        for part in parts:
            match part:
                case Select():
                    yield from ((value, tested) for value in part.outputs[chosen])
                case Values():
                    yield from ((value, tested) for row in part.rows for value in row[chosen])
                case With():
                    parts.append(part.body)
                case SetOperation():
                    parts += part.left, part.right

    def _tells_nothing(self, node: Node) -> bool:
        match node:
            case Call(name="is null" | "is not null", args=(value,)):
                return self.stored(value) is not None
            case Aggregate(name="count", args=(value,), filter=None):
                return self.stored(value) is not None
            case Call(name="=", args=(left, right)) if (one := self.stored(left)) and (
                two := self.stored(right)
            ):
                alike = set(one[1].grant.rule.tags) == set(two[1].grant.rule.tags)
                return alike and (is_key(*one) or is_key(*two))
        return False


def _keeps_value(cast: Cast) -> bool:
    names = {cast.type.name, cast.operand.type.name}
    return cast.type.size is None and (names <= STRINGS or names <= INTEGERS | {"numeric", "float8"})
