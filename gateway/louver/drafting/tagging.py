"""Gives each column a tag. Any sign of personal data masks it; only signs of the opposite leave it clear.

The more a table is about people, the more it takes to leave a column of it clear.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from louver.drafting.people import Relations
from louver.drafting.sampling import Evidence, Surveyed
from louver.drafting.words import PERSONAL, Said
from louver_policies.masks import BLANK, HIDDEN, REDACT, TOKEN, Bucket, Mask, Truncate
from louver_policies.model import PUBLIC

UNSURE: Final = "unsure"
DEFAULTS: Final[dict[str, Mask]] = {
    **dict.fromkeys(("name", "address", "city", "postcode"), REDACT),
    **dict.fromkeys(("email", "phone", "national_id", "card", "bank_account", "ip", "identifier"), TOKEN),
    **dict.fromkeys(("birth_date", "personal_date"), Truncate("year")),
    "age": Bucket(Decimal(10)),
    **dict.fromkeys(("location", "demographic", "income"), BLANK),
    **dict.fromkeys(("health", "sensitive", "photo", "credential", "free_text", UNSURE), HIDDEN),
}

# These are facts about someone only in a row that is about someone: a shop has a city, and a wine an age.
_FACTS: Final = frozenset(
    {"city", "postcode", "location", "health", "income", "demographic", "age", "personal_date", "sensitive"}
)
# A column that is named after one of these may hold none: `email_verified`, `phone_type`, `address_id`.
_STORED_APART: Final = frozenset({"address", "free_text", "photo", "email"})
_HANDLES: Final = _STORED_APART | {"credential", "card", "bank_account", "ip", "phone", "identifier"}
_AMOUNTS: Final = ("count", "measure", "time")
_HARMLESS: Final = (*_AMOUNTS, "category", "region", "flag", "barcode")
_NATIVE_TYPES: Final = {
    **dict.fromkeys(("inet", "cidr"), "ip"),
    **dict.fromkeys(("point", "geometry", "geography"), "location"),
    "macaddr": "identifier",
}


@dataclass(frozen=True)
class Verdict:
    """`reason` is in this file's words, never the store's. An `inherited` tag is another column's."""

    tag: str
    reason: str = ""
    inherited: bool = False


_CLEAR: Final = Verdict(PUBLIC)
_IDENTIFIER: Final = Verdict("identifier", "it may identify someone outside this store")
_LONG_NUMBERS: Final = Verdict(UNSURE, "long numbers, which may identify someone")
_UNKNOWN_TEXT: Final = Verdict(UNSURE, "text that nothing shows to be harmless")
_TRAIT: Final = Verdict(UNSURE, "it may describe someone")


def tag_columns(
    relations: Relations, settled: Mapping[str, Mapping[str, Verdict]]
) -> dict[str, dict[str, Verdict]]:
    """`settled` has the columns that the policy tags already."""
    verdicts = {
        name: {column: _Judge(one, table, relations).verdict() for column, one in table.columns.items()}
        | dict(settled.get(name, {}))
        for name, table in relations.tables.items()
    }
    # Both ends of a link hold the same values, so what masks one masks the other, and they still join.
    spreading = True
    while spreading:
        spreading = False
        for name, link in ((name, link) for name, links in relations.links.items() for link in links):
            own, other = verdicts[name][link.column].tag, verdicts[link.table][link.key].tag
            fresh = DEFAULTS.get(own) == TOKEN and not verdicts[name][link.column].inherited
            if other not in (PUBLIC, own) and (own == PUBLIC or (fresh and DEFAULTS.get(other) == TOKEN)):
                table, column, tag = name, link.column, other
            # That a patient has a diagnosis is secret, and the list of diagnoses is not.
            elif other == PUBLIC != own and DEFAULTS.get(own) == TOKEN:
                table, column, tag = link.table, link.key, own
            else:
                continue
            verdicts[table][column] = Verdict(tag, "it holds the same values as a masked key", True)
            spreading = True
    return verdicts


class _Judge:
    def __init__(self, evidence: Evidence, table: Surveyed, relations: Relations) -> None:
        self._evidence, self._table = evidence, table
        self._type, self._values = evidence.stored.type, evidence.values
        # A comment stands in for a name that says little.
        self._said = evidence.name if evidence.name.whole or not evidence.comment.words else evidence.comment
        self._about = relations.about(table.name)
        self._personal = table.name in relations.personal
        self._clinical = self._personal and table.name in relations.clinical
        self._linked = any(link.column == evidence.stored.name for link in relations.links[table.name])
        self._primary = relations.keys.get(table.name) == evidence.stored.name
        self._time = self._type.category in "DT" or self._values.dates
        self._text = self._type.category in "SE" and not (self._values.numbers or self._time)
        # A list of diagnoses or of cities, and not of whose they are.
        self._lookup = (
            table.said.personal in ("health", "city", "sensitive", "demographic")
            and table.name in relations.keys
            and not self._personal
            and sum(column.name.has("key") for column in table.columns.values()) <= 2
            and len(table.columns) <= 4
        )

    def verdict(self) -> Verdict:
        steps = (self._by_type, self._by_cue, self._by_values, self._as_key, self._by_table, self._by_shape)
        return next(verdict for step in steps if (verdict := step()))

    def _by_type(self) -> Verdict | None:
        if tag := _NATIVE_TYPES.get(self._evidence.stored.native.lower().partition("(")[0]):
            return Verdict(tag, "from its type")
        if self._type.name == "bytea" and not (self._primary or self._linked):
            return Verdict(UNSURE, "binary data, which was not looked into")
        return None

    def _by_cue(self) -> Verdict | None:
        name, comment = self._evidence.name, self._evidence.comment
        for said, reason in (name, "from its name"), (comment, "from its comment"):
            if tag := next(
                (tag for tag in PERSONAL if said.has(tag) and not self._is_excused(tag, said)), ""
            ):
                return Verdict(tag, reason)
        if comment.has("marked") or "pii" in name.words:
            return Verdict(UNSURE, "it is marked as personal")
        said, values = self._said, self._values
        if said.has("ledger") and said.has("code") and not (self._linked or values.dense or values.repeats):
            return Verdict("bank_account", "from its name")
        if not self._text or self._linked or values.uuids or said.has("key", "code"):
            return None
        sorts_them = said.has("category", "region", "flag", "count", "measure") and "by" not in said.words
        names_someone = said.has("person", "actor") and (said.has("called") or not sorts_them)
        if names_someone or (said.has("called") and self._about == "people" and not said.has("thing")):
            return Verdict("email" if values.kinds.get("email", 0) > 0.5 else "name", "it names someone")
        return None

    def _is_excused(self, tag: str, said: Said) -> bool:
        """Whether the column cannot hold what a word of it suggests."""
        if tag in _FACTS:
            return (
                self._about == "things"
                or self._lookup
                or (tag == "city" and self._linked and said.has("key"))
            )
        counts = said.has("count") and not said.has("code") and tag != "credential" and not self._values.long
        return tag in _HANDLES and (
            self._type.category in "BD"
            or (counts and self._type.category == "N")
            or (said.has("category", "flag", "region") and self._values.repeats)
            or (tag == "phone" and said.has("key") and self._values.dense and not self._values.long)
            or (tag in _STORED_APART and said.has("key") and not self._text)
        )

    def _by_values(self) -> Verdict | None:
        values, of_things = self._values, self._about == "things" or self._lookup
        kinds = {kind: share for kind, share in values.kinds.items() if not (of_things and kind in _FACTS)}
        if kind := max(sorted(kinds), key=kinds.__getitem__, default=None):
            if kinds[kind] >= 0.5 and values.prose <= 0.5:
                return Verdict(kind, "from its values")
            # A few product codes pass a card's checksum, and a few songs are named after streets.
            coded = self._said.has("barcode") or values.numbers
            by_chance = coded or (of_things and kinds.keys() == {"address"})
            if kinds[kind] >= 0.25 or "email" in kinds or not by_chance:
                return Verdict(UNSURE, f"some of its values hold personal data ({kind.replace('_', ' ')})")
        if values.are_names:
            return Verdict("free_text" if values.prose > 0.5 else "name", "its values hold people's names")
        if values.named >= (0.2 if values.prose > 0.5 else 0.4 if of_things else 0.1):
            return Verdict(UNSURE, "some of its values hold people's names")
        if values.lifetimes and not (of_things or self._table.said.has("thing") or self._primary):
            return Verdict("birth_date", "its values lie as far back as dates of birth")
        if values.precise and not of_things and not self._said.has("measure"):
            return Verdict("location", "its values are like coordinates")
        return None

    def _as_key(self) -> Verdict | None:
        said, values = self._said, self._values
        key = self._primary or said.has("key")
        if self._linked or values.uuids or self._type.name == "uuid":
            return _CLEAR
        if not key and (said.has(*_AMOUNTS, "category", "region") or not said.has("code", "barcode")):
            return None
        ours = self._about == "things" or (said.has("thing", "event", "barcode") and not said.has("person"))
        theirs = not ours and (self._about == "people" or said.has("person"))
        if self._text and values.count and values.coded <= 0.8 and not (ours or values.repeats):
            # Words, and no counter: a login, it may be.
            return _CLEAR if self._primary and not theirs and values.name_like < 0.5 else _IDENTIFIER
        counted = values.dense or not values.long
        if counted and (key or (self._about != "people" and not self._text)):
            return _CLEAR
        if theirs and not values.repeats:
            return _IDENTIFIER
        if not (counted or ours or self._primary):
            return _LONG_NUMBERS
        return (not ours and self._by_table()) or (_CLEAR if said.whole or not theirs else _TRAIT)

    def _by_table(self) -> Verdict | None:
        """In `salaries`, even `amount` is an income; and in a patient's row, little is plainly harmless."""
        tag, said, values = self._table.said.personal, self._said, self._values
        period = said.whole and said.has("time") and not said.has("measure") and not self._text
        if self._time or self._lookup or period or said.has("region") or values.plain > 0.5:
            return None
        if (said.has("flag") and said.whole and values.distinct <= 2) or (
            said.has("category") and tag in _HANDLES
        ):
            return None
        if tag and tag not in ("free_text", "personal_date"):
            return Verdict(tag, "from its table's name")
        plain = said.has("thing", "count", "measure") and not said.has("finding")
        return Verdict(UNSURE, "it may say something of a patient") if self._clinical and not plain else None

    def _by_shape(self) -> Verdict:
        said, values, about = self._said, self._values, self._about
        known = said.has(*_HARMLESS, "thing", "event")
        if about == "people":
            known &= said.whole or said is self._evidence.comment
            known &= said.has("count", "event") or not said.has("trait", "measure")
        document = self._type.category not in "BNDTSE"
        if (document or values.prose > 0.3) and not (said.has("label", "called") and self._is_of_a_thing()):
            if values.count and (about == "things" or (values.repeats and known)):
                return _CLEAR
            return Verdict("free_text", "free text or documents, which may hold anything")
        if self._time:
            return _CLEAR if known or about != "people" or self._type.name.startswith("timestamp") else _TRAIT
        return self._as_text(known) if self._text else self._as_number(known)

    def _is_of_a_thing(self) -> bool:
        said, table = self._said, self._table.said
        inherits = self._about == "records" and table.has("thing") and not table.has("person", "event")
        return self._about == "things" or self._lookup or said.has("thing") or inherits

    def _as_number(self, known: bool) -> Verdict:
        said, values = self._said, self._values
        amount = said.has("time") or (said.has(*_AMOUNTS) and self._about != "people")
        if values.long > 0.5 and not amount and not (self._about == "things" and known):
            return _LONG_NUMBERS
        if self._about == "people" or (self._personal and said.has("standing")):
            return _CLEAR if known and not said.has("standing") else _TRAIT
        usual = known or said.has("trait") or self._table.said.has("event", "thing")
        small = values.count > 0 and values.size < 1000 and not self._personal
        return _CLEAR if usual or small else Verdict(UNSURE, "nothing says what these numbers are")

    def _as_text(self, known: bool) -> Verdict:
        said, values = self._said, self._values
        labels, like_names = said.has("label", "called"), values.name_like > 0.8 and not values.repeats
        if (labels and self._is_of_a_thing()) or values.plain > 0.5:
            return _CLEAR
        if values.handles > 0.8 and not values.repeats and not (said.has("category") and values.count < 30):
            return Verdict(UNSURE, "its values are like logins")
        if self._about == "things":
            doubt = like_names or values.long > 0.5 or not values.count
            return Verdict(UNSURE, "it may name or number people") if doubt and not known else _CLEAR
        if values.long or (self._personal and said.has("standing")):
            return _UNKNOWN_TEXT
        few = values.repeats or self._type.category == "E" or (values.count < 30 and not like_names)
        if known and (few or said.has("region")):
            return _CLEAR
        if self._about == "people":
            return _UNKNOWN_TEXT
        if values.repeats and (labels or values.name_like < 0.5):
            usual = labels or self._table.said.has("event", "thing") or not self._personal
            return _CLEAR if usual else _UNKNOWN_TEXT
        # In a table with no sign of people, titles pass unless there are too few to tell from names.
        titles = labels and (not like_names or (values.distinct >= 20 and not values.named))
        return (
            _CLEAR
            if values.count and not self._personal and (titles or values.coded > 0.8)
            else _UNKNOWN_TEXT
        )
