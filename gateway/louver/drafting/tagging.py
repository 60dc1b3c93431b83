"""Gives each column a tag. Any sign of personal data masks it, and only signs of the opposite leave it clear.

The more a table is about people, the more it takes to leave a column of it clear.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from louver.drafting.people import About, Relations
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
# A column that is only named after one of these may hold none: `email_verified`, `phone_type`, `address_id`.
_HANDLES: Final = frozenset(
    {
        "credential",
        "card",
        "bank_account",
        "ip",
        "email",
        "phone",
        "identifier",
        "address",
        "photo",
        "free_text",
    }
)
_HARMLESS: Final = ("count", "measure", "category", "region", "time", "flag", "barcode")
_NATIVE_TYPES: Final = {
    "inet": "ip",
    "cidr": "ip",
    "macaddr": "identifier",
    "point": "location",
    "geometry": "location",
    "geography": "location",
}


@dataclass(frozen=True)
class Verdict:
    """`reason` is made of this file's own words, never the store's. An `inherited` tag is another column's."""

    tag: str
    reason: str = ""
    inherited: bool = False


_CLEAR: Final = Verdict(PUBLIC)


def tag_columns(
    relations: Relations, settled: Mapping[str, Mapping[str, Verdict]]
) -> dict[str, dict[str, Verdict]]:
    """`settled` has the columns that the policy tags already."""
    verdicts = {
        name: {
            column: _Judge(evidence, table, relations).verdict() for column, evidence in table.columns.items()
        }
        | dict(settled.get(name, {}))
        for name, table in relations.tables.items()
    }
    # Both ends of a link hold the same values, so what masks one masks the other, and they still join.
    spreading = True
    while spreading:
        spreading = False
        for name, links in relations.links.items():
            for link in links:
                ends = (verdicts[name], link.column), (verdicts[link.table], link.key)
                for (here, column), (there, other) in ends, ends[::-1]:
                    # That a patient has a diagnosis is secret, and the list of diagnoses is not.
                    tag = there[other].tag
                    if here[column].tag == PUBLIC != tag and (
                        there is not verdicts[name] or tag not in _FACTS
                    ):
                        here[column], spreading = (
                            Verdict(tag, "it holds the same values as a masked key", True),
                            True,
                        )
    return verdicts


class _Judge:
    def __init__(self, evidence: Evidence, table: Surveyed, relations: Relations) -> None:
        self._evidence, self._table = evidence, table
        self._type, self._values = evidence.stored.type, evidence.values
        # A comment stands in for a name that says nothing.
        telling = evidence.name.whole or not evidence.comment.words
        self._said: Said = evidence.name if telling else evidence.comment
        self._about: About = relations.about(table.name)
        self._personal = table.name in relations.personal
        self._clinical = table.name in relations.clinical and self._personal
        self._linked = any(link.column == evidence.stored.name for link in relations.links[table.name])
        self._primary = relations.keys.get(table.name) == evidence.stored.name
        self._text = self._type.category == "S" and not (self._values.numbers or self._values.dates)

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
            for tag in (tag for tag in PERSONAL if said.has(tag)):
                if not self._is_excused(tag, said):
                    return Verdict(tag, reason)
        if comment.has("marked") or "pii" in name.words:
            return Verdict(UNSURE, "it is marked as personal")
        said = self._said
        if self._text and not (self._primary or self._linked or said.has("thing", *_HARMLESS)):
            if said.has("person", "actor") and not said.has("key", "code"):
                return Verdict(
                    "email" if self._values.kinds.get("email", 0) > 0.5 else "name", "it names someone"
                )
            if said.has("called") and self._about == "people":
                return Verdict("name", "from its name")
        return None

    def _is_excused(self, tag: str, said: Said) -> bool:
        """Whether the column cannot hold what a word of it suggests."""
        if tag in _FACTS:
            lookup = self._about == "things" or (self._table.said.has(tag) and self._is_lookup())
            return lookup or (tag in ("city", "location") and self._linked)
        if tag not in _HANDLES:
            return False
        about_it = self._type.category in "BD" or (
            said.has("count")
            and self._type.category == "N"
            and not self._values.long
            and tag != "credential"
            and not said.has("code")
        )
        sort_of_it = said.has("category", "flag", "region") and self._values.repeats
        key_of_it = tag in ("address", "free_text", "photo", "email") and said.has("key") and not self._text
        return about_it or sort_of_it or key_of_it

    def _is_lookup(self) -> bool:
        """A list of diagnoses or cities, that is, and not of whose they are."""
        keys = [c for c in self._table.columns.values() if c.name.has("key")]
        return not self._personal and len(keys) <= 1 and len(self._table.columns) <= 4 and self._primary_key()

    def _primary_key(self) -> bool:
        return (
            any(index.primary for index in self._table.stored.indexes)
            and self._table.said.personal != "location"
        )

    def _by_values(self) -> Verdict | None:
        values, of_things = self._values, self._about == "things"
        kinds = {kind: share for kind, share in values.kinds.items() if not (of_things and kind in _FACTS)}
        if kind := max(kinds, key=kinds.__getitem__, default=None):
            share, coded = kinds[kind], self._said.has("barcode") or self._type.category == "N"
            if share >= 0.5 and not values.prose > 0.5:
                return Verdict(kind, "from its values")
            # A few product codes pass a card's checksum, and a few songs are named after streets.
            if (
                share >= 0.25
                or "email" in kinds
                or not (coded or (of_things and kinds.keys() == {"address"}))
            ):
                return Verdict(UNSURE, f"some of its values hold personal data ({kind.replace('_', ' ')})")
        if values.named >= 0.5 or (values.named >= 0.12 and values.name_like >= 0.85):
            return Verdict("free_text" if values.prose > 0.5 else "name", "its values hold people's names")
        if values.named >= (0.2 if values.prose > 0.5 else 0.1 if not of_things else 0.4):
            return Verdict(UNSURE, "some of its values hold people's names")
        if values.lifetimes and not (of_things or self._table.said.has("thing")):
            return Verdict("birth_date", "its values lie as far back as dates of birth")
        if values.precise and not of_things and not self._said.has("measure"):
            return Verdict("location", "its values are like coordinates")
        return None

    def _as_key(self) -> Verdict | None:
        said, values = self._said, self._values
        if self._linked:
            return _CLEAR
        if not (
            self._primary or said.has("key") or (said.has("code", "barcode") and not said.has(*_HARMLESS[:4]))
        ):
            return None
        theirs = self._about == "people" or said.has("person")
        counted = self._type.name == "uuid" or values.dense or not values.long
        if self._text and not values.coded > 0.8 and not values.repeats and self._about != "things":
            # Words, or digits and letters that are no counter: a login, or a document's number.
            ours = said.has("thing", "event") or (self._primary and not theirs and not values.name_like)
            is_uuid = values.count > 0 and values.uuids
            return (
                _CLEAR
                if is_uuid
                or (ours and not theirs and values.name_like < 0.5)
                or (not values.count and self._primary)
                else Verdict("identifier", "it may identify someone")
            )
        if theirs and not values.repeats and not (counted and (self._primary or said.has("key"))):
            return Verdict("identifier", "it may identify someone outside this store")
        if self._primary or (said.has("key") and counted):
            return _CLEAR
        if counted or self._about == "things" or said.has("thing", "event", "barcode"):
            return self._by_table() or (_CLEAR if said.whole or self._about != "people" else None)
        return Verdict(UNSURE, "long numbers, which may identify someone")

    def _by_table(self) -> Verdict | None:
        """In `salaries`, even `amount` is an income."""
        tag, said = self._table.said.personal, self._said
        if said.has("region", "flag") or (said.words[-1:] in (("status",), ("type",)) and tag in _HANDLES):
            return None
        if self._is_time() or self._is_lookup():
            return None
        if tag and tag not in ("free_text", "personal_date"):
            return Verdict(tag, "from its table's name")
        plain = (
            said.has("thing", "count")
            or self._values.plain > 0.5
            or (
                said.has("measure", "category")
                and said.words[-1] not in ("value", "val", "result", "outcome", "level")
            )
        )
        return Verdict(UNSURE, "it may say something of a patient") if self._clinical and not plain else None

    def _is_time(self) -> bool:
        return self._type.category in "DT" or self._values.dates

    def _by_shape(self) -> Verdict:
        said, values, about = self._said, self._values, self._about
        known = said.has(*_HARMLESS, "thing", "event")
        if about == "people":
            known &= not said.has("trait", "measure") or said.has("count", "event")
            known &= said.whole or said is self._evidence.comment
        if (self._type.category not in "BNDTSE" and self._type.name != "uuid") or values.prose > 0.3:
            if values.count and (about == "things" or (values.repeats and known)):
                return _CLEAR
            if not (said.has("label", "called") and self._is_of_a_thing()):
                return Verdict("free_text", "free text or documents, which may hold anything")
        if self._is_time():
            recorded = known or about != "people" or self._type.name.startswith("timestamp")
            return _CLEAR if recorded else Verdict(UNSURE, "a date in someone's life, it may be")
        return self._as_text(known) if self._text or self._type.category == "E" else self._as_number(known)

    def _is_of_a_thing(self) -> bool:
        own = self._said.has("thing") and not self._said.has("person", "actor")
        table = self._table.said
        return (
            own
            or self._about == "things"
            or (
                self._about == "records"
                and table.has("thing")
                and not table.has("person")
                and not self._said.has("event")
            )
        )

    def _as_number(self, known: bool) -> Verdict:
        said, values = self._said, self._values
        if self._about == "things":
            return _CLEAR
        if (
            values.long > 0.5
            and not (self._about == "records" and said.has("measure", "count", "time"))
            and not said.has("time")
        ):
            return Verdict(UNSURE, "long numbers, which may identify someone")
        if self._about == "people":
            return _CLEAR if known else Verdict(UNSURE, "a number or a mark that describes someone")
        if (
            said.has("trait")
            and self._personal
            and not self._table.said.has("thing")
            and {"balance", "saldo", "solde", "grade"} & set(said.words)
        ):
            return Verdict(UNSURE, "a number or a mark that describes someone")
        usual = known or said.has("trait") or self._table.said.has("event", "thing")
        small = values.count > 0 and values.size < 1000
        return _CLEAR if usual or small else Verdict(UNSURE, "nothing says what these numbers are")

    def _as_text(self, known: bool) -> Verdict:
        said, values = self._said, self._values
        like_names = values.name_like > 0.8 and not values.repeats
        if said.has("label", "called") and (self._is_of_a_thing() or self._is_lookup()):
            return _CLEAR
        if self._about == "things":
            doubt = (like_names or values.long > 0.5 or not values.count) and not known
            return Verdict(UNSURE, "its values may be names or numbers of people") if doubt else _CLEAR
        if values.plain > 0.5 or (said.has("region") and known and not values.long):
            return _CLEAR
        few = (
            values.repeats
            or self._type.category == "E"
            or (values.count < 30 and not like_names and not values.long)
        )
        if few and (known or (said.has("label") and values.repeats)):
            return _CLEAR
        if self._about == "records" and not values.long and values.count:
            if (
                values.repeats
                and values.name_like < 0.5
                and (values.coded > 0.8 or self._table.said.has("event", "thing") or not self._personal)
            ):
                return _CLEAR
            if not self._personal and not like_names and (said.has("label", "called") or values.coded > 0.8):
                return _CLEAR
        return Verdict(UNSURE, "text that nothing shows to be harmless")
