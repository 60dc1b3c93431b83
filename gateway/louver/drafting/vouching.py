"""Decides whether a column may be left clear. It goes by what is known to be harmless, and by nothing else.

Outside a table of things, it must pass two tests: each word of the name is known, and the values have the
form that the name promises. So a word that the lists lack hides a column, and cannot show one.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

from louver.drafting.people import About, Relations
from louver.drafting.sampling import Evidence, Surveyed
from louver.drafting.values import Profile
from louver.drafting.words import Said, singular, sorts_of

_HARMLESS: Final = ("count", "measure", "time", "category", "region", "flag", "barcode", "thing", "event")
# From this size on, amounts in a table of unknown purpose may be wages.
_WAGES: Final = 500
_FEW_ROWS: Final = 30
# The least size of a time that is stored as a number: as 20260131, or as seconds or milliseconds since 1970.
_MOMENTS: Final = (1e7, 1e9, 1e12)


@dataclass(frozen=True)
class Setting:
    """A column's table. A `lookup` lists diagnoses or cities, and not whose they are.

    `familiar` words say nothing of a column there: the table's own name, and a prefix that most columns have.
    """

    about: About
    said: Said
    personal: bool
    clinical: bool
    lookup: bool
    familiar: frozenset[str]


def setting_of(table: Surveyed, relations: Relations) -> Setting:
    about, personal = relations.about(table.name), table.name in relations.personal
    firsts = Counter(word for column in table.columns.values() for word in column.name.words[:1])
    prefixes = {word for word, count in firsts.items() if count > max(2, 0.7 * len(table.columns))}
    familiar = frozenset(map(singular, (*table.said.words, *prefixes)))
    lookup = is_lookup(table, relations)
    if lookup or (about == "records" and not personal and _lists_wares(table, familiar)):
        about = "things"
    return Setting(
        about, table.said, personal, personal and table.name in relations.clinical, lookup, familiar
    )


def is_lookup(table: Surveyed, relations: Relations) -> bool:
    return (
        table.said.personal in ("health", "city", "sensitive", "demographic")
        and table.name in relations.keys
        and table.name not in relations.personal
        and sum(column.name.has("key") for column in table.columns.values()) <= 2
        and len(table.columns) <= 4
    )


def _names_business(said: Said) -> bool:
    """As `order` and `product` do, and `history`, `pay` and `rate` do not."""
    return any(
        sorts & {"event", "thing"} and not sorts & {"vague", "measure"} for sorts in map(sorts_of, said.words)
    )


def _are_titles(values: Profile) -> bool:
    """Enough words, in a script whose names are known, to tell that they are not people's names."""
    short_words = min(values.latin, values.worded, 1 - values.prose) > 0.8
    return values.distinct >= 20 and short_words and not values.named


def _is_known(said: Said, familiar: frozenset[str]) -> bool:
    return bool(said.words) and set(map(singular, said.unknown)) <= familiar


def _lists_wares(table: Surveyed, familiar: frozenset[str]) -> bool:
    """Whether its rows are products, whatever it is called: they have barcodes, or titles unlike names."""
    return not (table.said.personal or table.said.has("person")) and any(
        (name.has("barcode") and "version" not in name.words)
        or (name.has("label", "called") and _are_titles(values))
        for name, values in ((column.name, column.values) for column in table.columns.values())
        if _is_known(name, familiar)
    )


def is_vouched_for(column: Evidence, setting: Setting, primary: bool) -> bool:
    """For a column with no sign of personal data, which refers to no other table."""
    descriptions = (column.name, column.comment) if column.name.unknown else (column.name,)
    return any(_Case(column, said, setting).holds(primary) for said in descriptions)


class _Case:
    def __init__(self, column: Evidence, said: Said, setting: Setting) -> None:
        self._said, self._setting = said, setting
        self._values = values = column.values
        self._people, self._things = setting.about == "people", setting.about == "things"
        self._understood = _is_known(said, setting.familiar)
        kind = column.stored.type.category
        self._uuid = values.uuids or column.stored.type.name == "uuid"
        self._document = kind not in "BNDTSE" and not self._uuid
        self._time = kind in "DT" or values.dates
        self._boolean = kind == "B"
        self._flag = self._boolean or (0 < values.distinct <= 2 and values.size <= 1 and values.repeats)
        self._number = kind == "N" or values.numbers
        # Too few rows to repeat themselves must at least not look like names or logins.
        few = (
            values.count < _FEW_ROWS
            and values.name_like <= 0.8
            and (values.worded == 1 or values.distinct < values.count)
            and not self._number
        )
        small = self._number and values.size < 100 and not values.round
        self._words = (values.repeats or kind == "E" or few or small or not values.count) and not values.long

    def holds(self, primary: bool) -> bool:
        said = self._said
        if self._uuid:
            return primary or self._things or (self._understood and said.has("key", "person", *_HARMLESS))
        if self._time:
            return self._as_time()
        if (primary or said.has("key", "code", "barcode")) and not self._document and self._as_key(primary):
            return True
        return self._of_a_thing() if self._things else self._is_understood() and self._keeps_its_promise()

    def _as_time(self) -> bool:
        """Whether a date cannot be a birth: it has a time of day, a known name, or is recent in a record."""
        said, values = self._said, self._values
        if self._things or values.timed > 0.5 or (self._understood and said.has("time", "event", "flag")):
            return True
        return not self._people and (said.has("time") or values.size > datetime.now(UTC).year - 6)

    def _as_key(self, primary: bool) -> bool:
        """A counter tells nothing. Any other number may be one that the world knows its holder by."""
        said, values, table = self._said, self._values, self._setting.said
        marks = values.numbers or values.coded > 0.8 or not values.count
        marks |= values.worded < 0.2 and (values.dense or not values.long)
        short = marks and not values.long
        if self._things:
            return primary or values.dense or short or (self._understood and values.name_like < 0.5)
        if primary:
            of_events = not self._people and table.has("event", "thing") and marks
            return of_events or (values.dense and marks) or (short and (values.numbers or values.coded > 0.8))
        ours = said.has("thing", "event", "barcode") and not said.has("person", "actor", "ledger")
        if not marks or (self._setting.clinical and not (said.has("key") or ours)):
            return False
        if not self._understood:
            return said.has("key") and not self._people and short and self._number and values.size < 10_000
        if said.has("key"):
            return (
                ours or (values.dense and not values.long) or (short and (values.repeats or not self._people))
            )
        serial = short and self._number and values.size < 1000
        document = table.has("event") and not self._number and (values.dense or short)
        return ours or (not self._people and (serial or document))

    def _of_a_thing(self) -> bool:
        """In a table of things, only text or numbers that could identify people need a known name too."""
        said, values = self._said, self._values
        known = said.has(*_HARMLESS, "label", "called", "trait") or (self._setting.lookup and said.personal)
        if self._number:
            return values.long <= 0.5 or (self._understood and self._is_amount())
        if self._flag or (
            self._words and values.repeats and (known or max(values.handles, values.coded) > 0.8)
        ):
            return True
        if self._document and not values.count:
            return False
        titled = said.has("label", "called", "thing", "region") or said.personal or said.has("trait")
        if titled and (self._understood or values.prose > 0.8 or values.worded < 0.2):
            return values.long <= 0.5
        plain = values.name_like < 0.5 and values.handles < 0.8 and not values.long
        return (bool(known) and plain and self._understood) or (
            values.coded > 0.8 and values.worded < 0.2 and plain
        )

    def _is_understood(self) -> bool:
        """Whether each word of its name is known, and none of them says something of a person."""
        said, setting = self._said, self._setting
        if self._values.plain > 0.8 and not (
            self._people or setting.clinical or said.has("trait", "standing")
        ):
            return True
        if setting.personal and said.has("standing"):
            return False
        if not self._understood:
            # Whatever a fee is for, and whatever is counted of a thing, it is nobody's trait.
            of_things = setting.said.has("thing") or (setting.said.has("event") and not setting.personal)
            harmless = said.has("trade") or (of_things and said.has("count", "measure"))
            return harmless and self._number and not (self._people or setting.clinical or said.has("person"))
        if self._people or (said.has("person", "actor") and not said.has("count", "flag")):
            business = _names_business(said) and not (setting.said.has("worker") or said.has("trait"))
            return not said.has("trait", "finding", "measure") or business or self._is_rank()
        if setting.clinical and (said.has("finding", "trait") or not self._is_clerical()):
            return False
        if said.has("trait"):
            return said.has("count", "thing") or setting.said.has("thing") or not setting.personal
        return not (setting.personal and self._may_be_a_persons_own())

    def _may_be_a_persons_own(self) -> bool:
        """An amount or a result is their pay or their health, unless a name says that it is business."""
        said, table = self._said, self._setting.said
        if said.has("trade") or not said.has("finding", "measure"):
            return False
        if table.has("worker") or (table.has("person") and table.has("vague")):
            return True
        purpose = _names_business(said) or _names_business(table)
        return not purpose and (said.has("finding") or self._values.size >= _WAGES)

    def _is_rank(self) -> bool:
        return (
            self._said.has("category") and not self._said.has("trait", "measure") and self._values.plain > 0.5
        )

    def _is_clerical(self) -> bool:
        """In a patient's row, even a type, a rate or a ward may be a finding."""
        return self._said.has("count", "trade", "time", "region", "flag") or self._values.plain > 0.5

    def _is_amount(self) -> bool:
        said, values = self._said, self._values
        if values.long <= 0.5:
            return said.has("time", "count", "measure")
        moment = said.has("time") and any(low < values.size < 2.1 * low for low in _MOMENTS)
        return moment or (said.has("count", "measure") and values.round > 0.5)

    def _keeps_its_promise(self) -> bool:
        said, values, table = self._said, self._values, self._setting.said
        if self._flag and (
            said.has("flag", "time", "category") or (not self._people and said.has(*_HARMLESS))
        ):
            return True
        if self._number:
            counted = said.has("thing", "event", "trait") and not self._people and values.size < 1000
            return self._is_amount() or counted or (self._words and said.has("category", "region", "flag"))
        if self._document and not values.count:
            return False
        of_a_thing = said.has("thing") or (table.has("thing") and not table.has("person", "event"))
        if said.has("label", "called") and of_a_thing and (said.has("thing") or not self._people):
            return values.long <= 0.5
        if values.prose > 0.3 and not values.repeats:
            return False
        if said.has("region") and values.worded > 0.95 and values.name_like <= 0.8 and values.handles < 0.8:
            return True
        labels = said.has("label") and values.repeats and not self._people
        return self._words and not self._boolean and (labels or values.plain > 0.8 or said.has(*_HARMLESS))
