"""Makes a query give, after its own outputs, the marks of the rows that each of its rows shows.

    SELECT upper(email) FROM people              ->  SELECT upper(email), id FROM people
    SELECT string_agg(email, ' ') FROM people    ->  SELECT ..., string_agg(id::text, ',') FROM people

The marks are computed by the same run as the answer, so no function or ordering can set them apart.
Nothing else about the answer changes. Only tables whose exposed columns are used have marks.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse

from msgspec.structs import replace

from louver.sql.binding.coercion import cast
from louver.sql.exposure.marks import (
    Mark,
    Marks,
    as_text,
    collected,
    collects,
    grouped,
    over_totals,
    summed_up,
    totalled,
    unnamed,
    when,
    windowed,
)
from louver.sql.exposure.uses import Uses, is_exposed, is_key, is_public
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.staging import last_values
from louver.sql.tree import (
    Aggregate,
    Call,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Join,
    Node,
    Query,
    Relation,
    Select,
    SetOperation,
    Subquery,
    Visible,
    Window,
    With,
)
from louver.sql.view import View
from louver.sql.walk import (
    N,
    columns_of,
    find,
    id_of,
    is_closed,
    is_volatile,
    new_id,
    outer_columns,
    rewrite,
    walk,
)
from louver_connectors.types import BOOL, INT4, INTEGERS, TEXT

_FROM_ANOTHER_ROW = frozenset({"lag", "lead", "first_value", "last_value", "nth_value"})
# Each level of self-joins or windows can double them.
_MOST_MARKS = 200


class Untraceable(Exception):
    """The query's rows can show any number of others, and there is no telling which."""


class Tracing:
    """`once` counts the rows that the whole statement shows, beyond those of each of its own rows.

    Without `exposures`, only decoys are marked. Without `keys`, no row is named. For `panel`, see `panels`.
    """

    def __init__(self, view: View, uses: Uses, *, exposures: bool, keys: bool, panel: bool) -> None:
        self.once = 0
        self._view, self._uses = view, uses
        self._exposures, self._keys, self._panel = exposures, keys, panel
        self._ctes: dict[int, tuple[Query, Marks]] = {}

    def query(self, node: Query) -> tuple[Query, Marks]:
        match node:
            case Select():
                return self._select(node)
            case SetOperation():
                return self._set_operation(node)
            case With():
                ctes = tuple(map(self._cte, node.ctes))
                body, marks = self.query(node.body)
                return With(ctes, body), marks
        return node, self._subqueries(_level(node, Subquery), ())

    def _cte(self, cte: Cte) -> Cte:
        self._ctes[cte.id] = cte.query, Marks()
        query, marks = self.query(cte.query)
        if cte.recursive and marks.shows:
            raise Untraceable
        if not cte.recursive:
            self._ctes[cte.id] = query, marks
        return replace(cte, query=self._ctes[cte.id][0])

    def _set_operation(self, node: SetOperation) -> tuple[Query, Marks]:
        (left, ours), (right, theirs) = self.query(node.left), self.query(node.right)
        most = None if ours.most is None or theirs.most is None else max(ours.most, theirs.most)
        if not (node.all and node.operator == "union"):
            return node, unnamed(_bounded(most if node.operator == "union" else ours.joined(theirs).most))
        # The two sides share a column wherever their marks are of one sort.
        slots = _slots(ours) | _slots(theirs)
        left, right = (_padded(*side, slots) for side in ((left, ours), (right, theirs)))
        marks = Marks(
            tuple(slots.values()), max(ours.unnamed, theirs.unnamed), most, ours.tested or theirs.tested, True
        )
        return SetOperation(
            "union", True, left, right, (*node.columns, *left.types[len(node.columns) :])
        ), marks

    def _select(self, original: Select) -> tuple[Query, Marks]:
        node, windows = original, _level(original, Window)
        source, marks = self._relation(node.source) if node.source else (None, Marks())
        if (
            node.distinct
            and (marks.each or self._panel)
            and node.group is None
            and all(type(v) is Column for v in node.outputs)
        ):
            node = replace(node, distinct=False, group=tuple(dict.fromkeys(node.outputs)))
        aggregates = _level(node, Aggregate)
        late = _level(Select(last_values(node), having=node.having), Subquery)
        aggregated = {each for aggregate in aggregates for each in _level(aggregate, Subquery)}
        late = [each for each in late if each not in aggregated]
        early = list(filterfalse(set(late).__contains__, _level(node, Subquery)))
        marks = marks.joined(self._subqueries(early, ()))
        # Which of several rows is chosen, or what is missing beside one, can tell of rows that are not there.
        correlated = marks.tested and bool(outer_columns(node))
        telling = marks.tested and (marks.mixed or correlated)
        if node.group is not None:
            marks = self._grouped(node.group, aggregates, marks, telling)
        # A copy of one that is the same for every row would repeat all its keys in each.
        marks = marks.joined(self._subqueries(late, {s for s in late if not source or outer_columns(s)}))
        for added in [self._window(window, marks) for window in windows] if marks.shows else ():
            marks = marks.joined(added)
        if (
            telling
            and not self._panel
            and (windows or node.distinct_on or (correlated and (node.limit or node.offset)))
        ):
            marks = marks.joined(unnamed(1))
        if node.distinct:
            return original, unnamed(_bounded(marks.most))
        if len(marks.each) > _MOST_MARKS:
            raise Untraceable
        if not marks.each:
            return original, marks
        return replace(node, source=source, outputs=(*node.outputs, *(m.value for m in marks.each))), marks

    def _grouped(
        self, keys: Sequence[Expr], aggregates: Sequence[Aggregate], marks: Marks, telling: bool
    ) -> Marks:
        if collects(aggregates, marks):
            return collected(marks, grouped).joined(unnamed(int(telling)))
        stored = [self._uses.stored(key) for key in keys]
        personal = not all(each and is_public(each[1]) for each in stored)
        if self._panel and marks.shows:
            return totalled(marks, aggregates, self._uses, int(personal), telling)
        singly = not telling and any(each and (is_key(*each) or not is_public(each[1])) for each in stored)
        if len(marks.each) == marks.most == 1:
            # What is missing from a group of one row's own tells only of that row.
            parts = walk(marks.each[0].value)
            singly |= any(
                each and is_key(*each) and key in parts for key, each in zip(keys, stored, strict=True)
            )
        return summed_up(marks, aggregates, grouped, self._uses, int(personal), singly)

    def _window(self, window: Window, marks: Marks) -> Marks:
        if window.name in _FROM_ANOTHER_ROW:
            offset = window.args[1:2]
            return marks.at([replace(window, type=m.value.type, args=(m.value, *offset)) for m in marks.each])
        if window.name == "ntile" or not (window.args or window.filter):
            return unnamed(int(marks.tested and not self._panel))
        if self._panel:
            return over_totals(marks, window, self._uses)
        if collects([window], marks):
            return collected(marks, windowed(window))
        return summed_up(marks, [window], windowed(window), self._uses, 0, singly=False)

    def _subqueries(self, subqueries: Sequence[Subquery], copied: Collection[Subquery]) -> Marks:
        """One of `copied` may be run a second time for its marks, if it can show any number of rows."""
        found = Marks()
        for subquery in subqueries:
            query, marks = self.query(subquery.query)
            if not marks.shows:
                continue
            if marks.most is not None and subquery.kind != "array":
                if subquery.kind == "scalar" and is_closed(subquery.query):
                    self.once += marks.most
                else:
                    found = found.joined(unnamed(marks.most))
            elif subquery in copied and subquery.kind in ("scalar", "array") and not is_volatile(query):
                source, inner = _derived(new_id(), query, marks)
                whole = collected(inner, grouped)
                copies = [_renumbered(Select((mark.value,), source, group=())) for mark in whole.each]
                found = found.joined(whole.at([Subquery(q.types[0], "scalar", q) for q in copies]))
            else:
                raise Untraceable
        return found

    def _relation(self, node: Relation) -> tuple[Relation, Marks]:
        match node:
            case Visible():
                return self._table(node)
            case Derived():
                derived, marks = _derived(node.id, *self.query(node.query))
                return replace(node, query=derived.query), marks
            case CteRef():
                derived, marks = _derived(node.id, *self._ctes[node.cte])
                return replace(node, types=derived.query.types), marks
            case Join():
                (left, ours), (right, theirs) = self._relation(node.left), self._relation(node.right)
                padded = {"inner": (), "left": (theirs,), "right": (ours,), "full": (ours, theirs)}[node.kind]
                marks = ours.joined(theirs)._replace(mixed=True)
                for side in padded:
                    marks = marks.joined(_absences(side))
                return replace(node, left=left, right=right), marks
        return node, Marks()

    def _table(self, node: Visible) -> tuple[Relation, Marks]:
        table, used, marks = self._view.tables[node.table], self._uses.columns[node.id], Marks()
        label, real = f"{table.schema}.{table.name}", list[str]()

        def column(name: str) -> Column:
            stored = self._view.stored.column(table.scan, name)
            assert stored
            for index, visible in enumerate(table.columns):
                if visible.clear and visible.stored == table.store.columns[stored.index]:
                    return Column(visible.type, node.id, index)
            real.append(name)
            return Column(stored.type, node.id, len(table.columns) + len(real) - 1)

        if self._exposures and any(map(is_exposed, used)):
            marks = Marks((), 1, 1, node.id in self._uses.tested)
            if self._keys and (parts := [column(name) for name in _identity(table, used)]):
                key = parts[0] if len(parts) == 1 and parts[0].type.name in INTEGERS else as_text(parts)
                marks = marks._replace(each=(Mark(label, "key", key),), unnamed=0)
        for name, values in table.grant.rule.decoys.items() if used else ():
            if self._view.stored.column(table.scan, name):
                found = Call(BOOL, "in", (cast(column(name), TEXT), *(Constant(TEXT, v) for v in values)))
                marks = marks.joined(Marks((Mark(label, "decoy", when(found, Constant(INT4, "1"))),)))
        return replace(node, real=tuple(real)), marks


def _identity(table: VisibleTable, used: Sequence[VisibleColumn]) -> list[str]:
    """The columns that tell a row from others: its key, or else its person and all that it exposes.

    None is hidden, as the store's login may have no right to read that. Nor is any that the query
    leaves out of a view, but for its person, as computing it could be slow or fail.
    """
    visible = {column.stored.name for column in table.columns}
    required = {column.name for column in table.store.columns if not column.nullable}
    for index in sorted(table.store.indexes, key=lambda index: not index.primary):
        if set(index.columns) <= (
            visible if index.primary else visible & required if index.unique else set()
        ):
            return [name for name in index.columns if name]
    ways = {way.column.lower() for way in table.grant.rule.kinds.values()}
    people = [column for column in table.columns if column.name.lower() in ways]
    if table.store.kind == "view":
        shown = [column for column in table.columns if people and is_exposed(column) and column in used]
    else:
        shown = [column for column in table.columns if is_exposed(column) or not people]
    return list(dict.fromkeys(column.stored.name for column in (*people, *shown)))


def _absences(side: Marks) -> Marks:
    """An outer join's row with no match says that a test failed, and has no key to show for it."""
    keys = [mark.value for mark in side.each if mark.kind in ("key", "keys")]
    if not side.tested or side.unnamed:
        return Marks()
    if not keys:
        return unnamed(1)
    return Marks((Mark("", "count", when(Call(BOOL, "is null", (keys[0],)), Constant(INT4, "1"))),))


def _level(node: Node, kind: type[N]) -> list[N]:
    """The nodes of a kind that belong to this query and not to one inside it, each once."""
    return list(dict.fromkeys(find(node, kind, subqueries=False)))


def _bounded(most: int | None) -> int:
    if most is None:
        raise Untraceable
    return most


def _derived(id: int, query: Query, marks: Marks) -> tuple[Derived, Marks]:
    """A traced query as a relation, and its marks as that relation's last columns."""
    columns = columns_of(id, query.types)
    return Derived(id, query), marks.at(columns[len(columns) - len(marks.each) :])


def _slots(marks: Marks) -> dict[object, Mark]:
    slots: dict[object, Mark] = {}
    counts: Counter[object] = Counter()
    for mark in marks.each:
        counts[sort := (mark.table, mark.kind, mark.value.type)] += 1
        slots[sort, counts[sort]] = mark
    return slots


def _padded(query: Query, marks: Marks, slots: dict[object, Mark]) -> Query:
    if [*_slots(marks)] == [*slots]:
        return query
    if not isinstance(query, Select) or query.distinct:
        source, marks = _derived(new_id(), query, marks)
        query = Select(columns_of(source.id, query.types), source)
    own = _slots(marks)
    values = (
        own[slot].value if slot in own else Constant(mark.value.type, None) for slot, mark in slots.items()
    )
    return replace(query, outputs=(*query.outputs[: len(query.outputs) - len(own)], *values))


def _renumbered(query: Query) -> Query:
    """A copy whose relations have numbers of their own, so that it can stand beside the original."""
    defined = (node for node in walk(query) if isinstance(node, Relation | Cte) and type(node) is not Join)
    ids = {node.id if isinstance(node, Cte) else id_of(node): new_id() for node in defined}

    def change(node: Node) -> Node:
        fields = (name for name in ("id", "cte", "relation") if getattr(node, name, None) in ids)
        return replace(node, **{name: ids[getattr(node, name)] for name in fields})

    return rewrite(query, change)
