"""Personal values stay masked under names that give no warning, in every sort of table."""

import pytest

from louver.drafting import tagging
from louver.drafting.people import Relations
from testbed.estates import estates, parsed, surveyed

IDENTIFYING = "name first last upper_name email phone street ssn iban card user ip passport born born_text born_number digits hash note document"
TRAITS = "city zip age pay child degrees plate bool small 1|2|3 kosher|vegan|none"
HARMLESS_NAMES = "status type code value amount reference number label title category source region created quantity active"
TABLES = {
    "customers": "id=id email=email",
    "orders": "id=id customer_id=>customers",
    "qzx": "id=id customer_id=>customers",
    "wqy": "id=id",
}


def clear(estate):
    verdicts = tagging.tag_columns(Relations(surveyed(estate), ()), {})
    return {(t, c) for t in verdicts for c, verdict in verdicts[t].items() if verdict.tag == "public"}


def leaks(names, fillings, locale, rows, tables=TABLES):
    for filling in fillings.split():
        columns = " ".join(f"{name}={filling}!" for name in names.split())
        lines = "\n".join(f"{table}: {keys} {columns}" for table, keys in tables.items())
        estate = parsed(f"any {locale}\n{lines}", rows)
        yield from ((filling, *column) for column in sorted(clear(estate) & estate.personal))


@pytest.mark.parametrize(("locale", "rows"), [("th_TH", 40), ("fi_FI", 6)])
def test_an_unknown_word_never_leaves_a_column_clear(locale, rows):
    assert not list(leaks("vrx f7 klm_type klm_amount klm_no", f"{IDENTIFYING} {TRAITS}", locale, rows))


def test_a_table_of_things_does_not_cover_for_names():
    assert not list(leaks("vrx klm_name", "name last user phone", "th_TH", 30, {"products": "id=id"}))


def test_a_harmless_name_does_not_cover_for_what_identifies():
    # Nothing tells an unknown family name from the name of a region.
    found = leaks(HARMLESS_NAMES, IDENTIFYING, "fi_FI", 40)
    assert not [leak for leak in found if leak[::2] != ("last", "region")]


def test_trusting_every_column_is_caught(monkeypatch):
    monkeypatch.setattr(tagging, "is_vouched_for", lambda *_: True)
    assert list(leaks("vrx", "zip", "fi_FI", 60))


@pytest.mark.parametrize("rows", [8, 60])
def test_no_personal_column_is_left_clear_and_most_harmless_ones_are(rows):
    usable = harmless = 0
    for estate in estates("tuned", rows):
        shown = clear(estate)
        assert not shown & estate.personal
        usable, harmless = usable + len(shown & estate.harmless), harmless + len(estate.harmless)
    assert usable > 0.8 * harmless
