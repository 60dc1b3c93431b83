import pytest

from louver.names import meant

KNOWN = {name: name for name in ("pay", "Pay", "Zoë Age")}


@pytest.mark.parametrize(
    ("typed", "name"),
    [("pay", "pay"), ("Pay", "Pay"), ("PAY", None), (" zoe\u0308  age", "Zoë Age"), ("age", None)],
)
def test_the_exact_name_wins_and_a_loose_one_must_leave_no_choice(typed, name):
    assert meant(typed, KNOWN) == name
