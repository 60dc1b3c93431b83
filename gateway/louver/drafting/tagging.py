"""Gives each column a tag. Any sign of personal data masks it, and the lack of one never leaves it clear.

The signs only choose the tag. To be clear, a column must be vouched for: see `vouching`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Final

from louver.drafting.people import Relations
from louver.drafting.sampling import Evidence, Surveyed
from louver.drafting.vouching import Setting, is_lookup, is_vouched_for, setting_of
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

# A shop has a city too. In a table of things, nothing else that is said of people is taken for harmless.
_PLACES: Final = frozenset({"city", "postcode", "location"})
_FACTS: Final = _PLACES | {"health", "income", "demographic", "age", "personal_date", "sensitive"}
# A column that is named after one of these may hold none: `email_verified`, `phone_type`, `address_id`.
_STORED_APART: Final = frozenset({"address", "free_text", "photo", "email"})
_HANDLES: Final = _STORED_APART | {"credential", "card", "bank_account", "ip", "phone", "identifier"}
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


def tag_columns(
    relations: Relations, settled: Mapping[str, Mapping[str, Verdict]]
) -> dict[str, dict[str, Verdict]]:
    """`settled` has the columns that the policy tags already."""
    verdicts = {}
    for name, surveyed in relations.tables.items():
        setting = setting_of(surveyed, relations)
        own = {c: _Judge(one, surveyed, setting, relations).verdict() for c, one in surveyed.columns.items()}
        verdicts[name] = own | dict(settled.get(name, {}))
    # Both ends of a link hold the same values, so what masks one masks the other, and they still join.
    spreading = True
    while spreading:
        spreading = False
        for name, link in ((name, link) for name, links in relations.links.items() for link in links):
            mine, other = verdicts[name][link.column].tag, verdicts[link.table][link.key].tag
            fresh = DEFAULTS.get(mine) == TOKEN and not verdicts[name][link.column].inherited
            if other not in (PUBLIC, mine) and (mine == PUBLIC or (fresh and DEFAULTS.get(other) == TOKEN)):
                table, column, tag = name, link.column, other
            # That a patient has a diagnosis is secret, and the list of diagnoses is not.
            elif other == PUBLIC != mine and DEFAULTS.get(mine) == TOKEN:
                table, column, tag = link.table, link.key, mine
            else:
                continue
            verdicts[table][column] = Verdict(tag, "it holds the same values as a masked key", True)
            spreading = True
    return verdicts


class _Judge:
    def __init__(self, evidence: Evidence, table: Surveyed, setting: Setting, relations: Relations) -> None:
        self._evidence, self._table, self._setting = evidence, table, setting
        self._type, self._values = evidence.stored.type, evidence.values
        # A comment stands in for a name that says little.
        self._said = evidence.comment if evidence.name.unknown and evidence.comment.words else evidence.name
        self._about, self._relations = setting.about, relations
        links = (link for link in relations.links[table.name] if link.column == evidence.stored.name)
        self._targets = [relations.tables[link.table] for link in links]
        self._linked = bool(self._targets)
        self._primary = relations.keys.get(table.name) == evidence.stored.name
        self._time = self._type.category in "DT" or self._values.dates
        self._text = self._type.category in "SE" and not (self._values.numbers or self._time)

    def verdict(self) -> Verdict:
        steps = (
            self._by_type,
            self._by_cue,
            self._by_values,
            self._by_link,
            self._by_table,
            self._by_default,
        )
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
            return self._setting.lookup or (self._about == "things" and tag in _PLACES)
        counts = said.has("count") and not said.has("code") and tag != "credential" and not self._values.long
        return tag in _HANDLES and (
            self._type.category in "BD"
            or (counts and self._type.category == "N")
            or (said.has("category", "flag", "region") and self._values.repeats)
            or (tag == "phone" and said.has("key") and self._values.dense and not self._values.long)
            or (tag in _STORED_APART and said.has("key") and not self._text)
        )

    def _by_values(self) -> Verdict | None:
        values, of_things = self._values, self._about == "things"
        # There is an Isle of Man, and there are films about diseases.
        wordy = of_things or self._said.has("region")
        kinds = {
            kind: share
            for kind, share in values.kinds.items()
            if kind not in _FACTS or not (self._is_excused(kind, self._said) or (wordy and share < 0.3))
        }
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

    def _by_link(self) -> Verdict | None:
        """A key into a list of diagnoses is as telling as the diagnosis."""
        listed = (table.said.personal for table in self._targets if is_lookup(table, self._relations))
        if self._about != "things" and (tag := next(listed, None)):
            return Verdict(tag, "it refers to a list of such")
        return _CLEAR if self._linked else None

    def _by_table(self) -> Verdict | None:
        """In `salaries`, even `amount` is an income."""
        tag, said = self._table.said.personal, self._said
        if not tag or tag in ("free_text", "personal_date") or self._setting.lookup:
            return None
        period = not said.unknown and said.has("time") and not said.has("measure") and not self._text
        sorts = (
            said.has("region")
            or (said.has("flag") and self._values.distinct <= 2)
            or (said.has("category") and tag in _HANDLES)
        )
        key = self._primary or (
            said.has("key") and (said.has("person", "event", "thing") or self._values.uuids)
        )
        if self._time or period or sorts or key or self._values.plain > 0.5:
            return None
        return Verdict(tag, "from its table's name")

    def _by_default(self) -> Verdict:
        values = self._values
        if is_vouched_for(self._evidence, self._setting, self._primary):
            return _CLEAR
        if self._type.category not in "BNDTSEU" or values.prose > 0.3:
            return Verdict("free_text", "free text or documents, which may hold anything")
        # As tokens, these still join and count.
        if self._primary or (self._said.has("key", "code") and values.count and not values.repeats):
            return _IDENTIFIER
        return Verdict(UNSURE, "its name and its values do not show it to be harmless")
