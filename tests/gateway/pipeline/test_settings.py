from fractions import Fraction

import pytest

from louver.errors import Refusal
from louver.pipeline.settings import Settings


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("TIMEZONE", "europe/berlin", "Europe/Berlin"),
        ("timezone", "-5", "Etc/GMT+5"),
        ("timezone", "GMT-02:00", "Etc/GMT-2"),
        ("timezone", "+02:00", "Etc/GMT+2"),
        ("timezone", "+00:00", "UTC"),
        ("statement_timeout", "90000", "90s"),
        ("statement_timeout", "1.5 min", "90s"),
        ("client_encoding", "'utf-8'", "UTF8"),
        ("datestyle", "iso", "ISO, MDY"),
        ("extra_float_digits", "3", "3"),
        ("jit", "false", "off"),
        ("application_name", "caf\xe9\n", "caf??"),
    ],
)
def test_values_are_shown_in_one_spelling(name, value, shown):
    settings = Settings()
    settings.set(name, value)
    assert settings.get(name) == shown


@pytest.mark.parametrize(
    ("name", "value", "sqlstate"),
    [
        ("timezone", "Mars/Olympus", "22023"),
        ("timezone", "../../etc/passwd", "22023"),
        ("timezone", "5.5", "0A000"),
        ("datestyle", "ISO, DMY", "0A000"),
        ("intervalstyle", "iso_8601", "0A000"),
        ("extra_float_digits", "0", "0A000"),
        ("standard_conforming_strings", "off", "0A000"),
        ("client_encoding", "LATIN1", "0A000"),
        ("louver.spend", "0", "22023"),
        ("louver.spend", "-1", "22023"),
        ("louver.spend", "NaN", "22023"),
        ("louver.spend", "1e999999999", "22023"),
        ("statement_timeout", "soon", "22023"),
        ("search_path", "a,,b", "22023"),
        ("server_version", "9", "55P02"),
        ("role", "admin", "42501"),
        ("louver.noise", "off", "42704"),
    ],
)
def test_what_cannot_be_honoured_is_refused_and_changes_nothing(name, value, sqlstate):
    settings = Settings()
    with pytest.raises(Refusal) as refused:
        settings.set(name, value)
    assert refused.value.sqlstate == sqlstate
    assert settings.values == Settings().values


def test_fields_follow_set_and_reset_goes_back_to_the_start_of_the_session():
    settings = Settings()
    settings.set("timezone", "Asia/Tokyo")
    settings.start()
    settings.set("timezone", "UTC")
    settings.set("search_path", 'Sales, "B ""c"""')
    settings.set("louver.spend", "0.1")
    settings.set("statement_timeout", "250ms")
    assert settings.search_path == ("sales", 'B "c"')
    assert (settings.timezone, settings.spend, settings.timeout) == ("UTC", Fraction(1, 10), 0.25)
    settings.reset_all()
    assert settings.search_path == ("$user", "public")
    assert (settings.timezone, settings.spend, settings.timeout) == ("Asia/Tokyo", 1, None)
