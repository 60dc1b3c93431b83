"""Whose rows each table holds, from its foreign keys or, where it has none, from its columns' names.

`person: none` frees a table from filters and from noise, so it is said only of what is plainly about things.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Final, Literal

from louver.drafting.sampling import Evidence, Surveyed, policy_name
from louver.drafting.words import said, singular, sorts_of
from louver_policies.model import DEFAULT_KIND, PUBLIC, Person, Via
from louver_policies.sources import MOST_VIA_STEPS

# A table lists `people`, holds `records` that are or may be about them, or describes `things`.
About = Literal["people", "records", "things"]
Ways = dict[str, Person | Via]

_OF_A_LIFE: Final = frozenset({"birth_date", "age", "demographic", "sensitive"})


@dataclass(frozen=True)
class Link:
    """`column` holds a value of `key` in `table`. It is `alone` unless it is part of a longer key."""

    column: str
    table: str
    key: str
    alone: bool = True


class Relations:
    """How one source's tables refer to one another, and what each is about."""

    def __init__(self, tables: Mapping[str, Surveyed], known: Collection[str]) -> None:
        """`known` are the tables that the policy says are about people."""
        self.tables = tables
        self.keys = {name: key for name, table in tables.items() if (key := _identity(table))}
        self._called: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name, key in self.keys.items():
            for stem in {_stem(tables[name].stored.name), _stem(key)} - {()}:
                self._called[stem].append(name)
        self._keyed: dict[str, list[str]] = defaultdict(list)
        for name, key in self.keys.items():
            self._keyed[key].append(name)
        self.links = {name: list(self._links(table)) for name, table in tables.items()}
        named = {name for name, table in tables.items() if _is_named_for_people(table)}
        unnamed = {name for name, table in tables.items() if _describes_people(table)} - named
        self.lists = {name for name in named if not self._extends(name, named)}
        # An order with a name on it is no list of people if it leads to one.
        near = self._reaching(self.lists | unnamed)
        self.lists |= {name for name in unnamed if not self._targets(name) & near}
        suspects = {name for name in tables if self._names_people(name) or _holds_people(tables[name])}
        self.personal = self._reaching(named | unnamed | suspects | set(known))
        self.clinical = self._reaching({name for name in tables if _is_clinical(tables[name])})
        lives = {name for name in unnamed if _signs(tables[name]) & _OF_A_LIFE}
        self._described = named | self.lists | lives
        self._described |= {name for name in tables if self._has_a_row_each(name)}

    def about(self, name: str) -> About:
        table = self.tables[name]
        if name in self._described or table.said.has("detail"):
            return "people"
        plain = table.said.has("thing") and not (table.said.has("person", "event") or table.said.personal)
        return "things" if plain and name not in self.personal else "records"

    def is_about_nobody(self, name: str, tags: Collection[str]) -> bool:
        """`tags` are those of its columns. A song has a composer, but a row with an email is somebody's."""
        if name in self.personal:
            return False
        if self.about(name) == "things":
            return set(tags) <= {PUBLIC, "name", "address", "free_text", "photo", "unsure"}
        explained = {self.keys.get(name), *(link.column for link in self.links[name])}
        loose = any(
            c.name.has("key", "code") for n, c in self.tables[name].columns.items() if n not in explained
        )
        joins_things = self._targets(name) and all(
            self.about(other) == "things" for other in self._targets(name)
        )
        return (
            bool(joins_things)
            and set(tags) == {PUBLIC}
            and not (loose or self.tables[name].said.has("event"))
        )

    async def ways(
        self, known: Mapping[str, Ways], is_key: Callable[[str, str], Awaitable[bool]]
    ) -> dict[str, Ways]:
        """`known` has the tables that the policy lists already, whose ways are kept and followed."""
        ways = {name: dict(own) for name, own in known.items()}
        new = [name for name in self.tables if name not in known]
        kinds = self._kinds([name for name in new if name in self.lists and name in self.keys], known)
        ways |= {name: {kind: Person(self.keys[name])} for name, kind in kinds.items()}
        # Each round goes one step further, so that each table takes its shortest way.
        for step in range(MOST_VIA_STEPS):
            found: dict[str, Ways] = defaultdict(dict)
            for name in new:
                for link in sorted(self.links[name], key=self._remoteness):
                    for kind, way in self._through(link, ways, name, step):
                        wanted = kind not in ways.get(name, ()) and kind not in found[name]
                        if wanted and (isinstance(way, Person) or await is_key(way.table, way.key)):
                            found[name][kind] = way
            if not any(found.values()):
                break
            ways |= {name: ways.get(name, {}) | more for name, more in found.items()}
        return ways

    def _kinds(self, lists: list[str], known: Mapping[str, Ways]) -> dict[str, str]:
        taken = {kind for ways in known.values() for kind in ways}
        if len(lists) == 1 and not taken:
            return {lists[0]: DEFAULT_KIND}
        kinds: dict[str, str] = {}
        for name in lists:
            kind = "_".join(_stem(self.tables[name].stored.name)) or name
            while kind in taken or kind == DEFAULT_KIND:
                kind = f"{kind}_2" if kind.startswith(name) else name
            taken.add(kinds.setdefault(name, kind))
        return kinds

    def _through(
        self, link: Link, ways: Mapping[str, Ways], name: str, step: int
    ) -> Iterator[tuple[str, Person | Via]]:
        above = ways.get(link.table, {}) if link.alone and link.table != name else {}
        if link.column == "none" or any(part != part.strip() for part in (link.column, link.table, link.key)):
            return
        if own := [kind for kind, way in above.items() if way == Person(link.key)]:
            yield from ((kind, Person(link.column)) for kind in own)
        elif link.table in self.lists:
            # An invoice is its customer's, and not that of the customer's account manager.
            key = Person(self.keys.get(link.table, ""))
            yield from ((k, Via(link.column, link.table, link.key)) for k, way in above.items() if way == key)
        elif not (self.tables[link.table].said.has("thing") and (ways.get(name) or not step)):
            yield from ((kind, Via(link.column, link.table, link.key)) for kind in above)

    def _remoteness(self, link: Link) -> tuple[bool, bool, bool]:
        """Of several links, the likeliest owner comes first: `customer_id` before `approved_by`."""
        named = _stem(link.column) == _stem(self.tables[link.table].stored.name)
        return link.table not in self.lists, not named, "by" in said(link.column).words

    def _links(self, table: Surveyed) -> Iterator[Link]:
        declared = set()
        for key in table.stored.foreign_keys:
            if target := self.tables.get(policy_name(key.schema, key.table)):
                # SQLite gives a key's columns in the case in which they were typed.
                for column, other in zip(key.columns, key.keys, strict=True):
                    declared.add(own := table.spelling(column))
                    if own and (theirs := target.spelling(other)):
                        yield Link(own, target.name, theirs, len(key.columns) == 1)
        for name, evidence in table.columns.items():
            keyed = evidence.name.has("key", "code") or evidence.values.uuids
            if name not in declared and (
                link := (self._guessed if keyed else self._namesake)(table, evidence)
            ):
                yield link

    def _namesake(self, table: Surveyed, column: Evidence) -> Link | None:
        """A link to the one other table whose key has the same unknown name, such as `KUNNR`."""
        name = column.stored.name
        owners = self._keyed.get(name, ())
        if len(owners) != 1 or owners[0] == table.name or column.name.sorts or len(name) < 4:
            return None
        alike = self.tables[owners[0]].columns[name].stored.type == column.stored.type
        return Link(name, owners[0], name) if alike else None

    def _guessed(self, table: Surveyed, column: Evidence) -> Link | None:
        """A link to the one table that the column is named after, as `billing_customer_id` is."""
        stem = _stem(column.stored.name)
        for start in range(len(stem)):
            others = [name for name in self._called.get(stem[start:], ()) if name != table.name]
            named = [name for name in others if _stem(self.tables[name].stored.name) == stem[start:]]
            if column.stored.name == self.keys.get(table.name) and (
                start or not named or _stem(table.stored.name) == stem
            ):
                return None
            others = named or others
            others = [
                name for name in others if self.tables[name].stored.schema == table.stored.schema
            ] or others
            if len(others) == 1:
                key = self.tables[others[0]].columns[self.keys[others[0]]]
                alike = key.stored.type.category == column.stored.type.category and (
                    key.name.has("key") == column.name.has("key") or column.values.uuids
                )
                return Link(column.stored.name, others[0], key.stored.name) if alike else None
        return None

    def _targets(self, name: str) -> set[str]:
        return {link.table for link in self.links[name]} - {name}

    def _extends(self, name: str, named: set[str]) -> bool:
        """Whether it only says more of the people in another table, as `customer_extra` does."""
        stem = set(_stem(self.tables[name].stored.name))
        return any(
            link.column == self.keys.get(name) or set(_stem(self.tables[link.table].stored.name)) < stem
            for link in self.links[name]
            if link.table in named - {name}
        )

    def _has_a_row_each(self, name: str) -> bool:
        """A table with one row for each person describes them, whatever it is called."""
        table = self.tables[name]
        columns = (
            (link.column, table.columns[link.column].values)
            for link in self.links[name]
            if link.alone and link.table in self.lists
        )
        return not table.said.has("event", "thing") and any(
            column == self.keys.get(name) or values.distinct == values.count >= 20
            for column, values in columns
        )

    def _names_people(self, name: str) -> bool:
        """Whether a key such as `user_id` points at people, whether or not they are listed here."""
        return any(
            c.name.has("person") and c.name.has("key", "code") and not c.name.has("thing", "count")
            for c in self.tables[name].columns.values()
        )

    def _reaching(self, targets: set[str]) -> set[str]:
        """`targets`, and every table from which links lead to one."""
        referrers = defaultdict(list)
        for name in self.tables:
            for target in self._targets(name):
                referrers[target].append(name)
        reached, waiting = set(targets), list(targets)
        while waiting:
            further = set(referrers[waiting.pop()]) - reached
            reached |= further
            waiting += further
        return reached


def _stem(name: str) -> tuple[str, ...]:
    """The words that tell one thing from another: `tbl_Customers` and `CustomerID` have the same."""
    words = (word for word in said(name).words if not sorts_of(word) & {"key", "code", "filler"})
    return tuple(map(singular, words))


def _identity(table: Surveyed) -> str | None:
    """The one column that tells its rows apart."""
    if primary := next((index.columns for index in table.stored.indexes if index.primary), ()):
        return (
            primary[0] if len(primary) == 1 and primary[0] == (primary[0] or "").strip() != "none" else None
        )
    for position, (name, column) in enumerate(table.columns.items()):
        own = "".join(_stem(table.stored.name)).startswith("".join(_stem(name)))
        first = position == 0 and column.values.count > 1 and not column.name.has("person", "event", "thing")
        # In a few rows, any code may happen not to repeat.
        coded = column.name.has("code") and (position == 0 or column.values.count >= 30)
        keyed = column.name.has("key") or coded or (first and column.values.dense and not column.name.sorts)
        if keyed and (own or first) and column.values.distinct == column.values.count:
            return name if name == name.strip() else None
    return None


def _is_named_for_people(table: Surveyed) -> bool:
    """True of `app_users` and `loan_applicants`, but not of `user_roles` or `commande_client`."""
    name = table.said
    if not name.has("person") or name.has("detail") or name.personal:
        return False
    last = name.words[-1]
    head = "person" in sorts_of(last) and (last.endswith("s") or not name.has("event"))
    return head or not name.has("thing", "event")


def _signs(table: Surveyed) -> set[str | None]:
    """The kinds of personal data that its columns' names, comments and values point to."""
    signs = {column.name.personal or column.comment.personal for column in table.columns.values()}
    for values in (column.values for column in table.columns.values()):
        signs |= {kind for kind, share in values.kinds.items() if share > 0.5}
        signs |= {"name"} if (values.are_names or values.named >= 0.25) and not values.prose else set()
        signs |= (
            {"birth_date"} if values.lifetimes and values.dates and not table.said.has("thing") else set()
        )
    return signs


def _describes_people(table: Surveyed) -> bool:
    """Whether its columns are those of a list of people, whatever it is called."""
    if table.said.has("thing", "event") and not table.said.has("person"):
        return bool(_signs(table) & {"birth_date", "national_id", "sensitive"}) and not table.said.has(
            "event"
        )
    return bool(_signs(table) & {*_OF_A_LIFE, "name", "national_id", "email", "phone"})


def _holds_people(table: Surveyed) -> bool:
    return not table.said.has("thing") and bool(
        _signs(table) & {"name", "email", "phone", "identifier", "ip"}
    )


def _is_clinical(table: Surveyed) -> bool:
    words = {*table.said.words, *(word for column in table.columns.values() for word in column.name.words)}
    return table.said.has("health") or any(
        word.startswith(("patien", "pacien", "pazien", "pacjen", "患者", "mrn")) for word in words
    )
