import pytest

from louver.detection import secrets
from louver.detection.credentials import PREFIXES

BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7+/=="
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----"
SECRETS = [
    ("card", "", "4111 1111 1111 1111"),
    ("card", "", "3782-822463-10005"),
    ("card", "", "\uff14111\u200b111111111111"),
    ("national_id", "", "536-22-1234"),
    ("national_id", "", "AB 12 34 56 C"),
    ("national_id", "", "RSSMRA85T10A562S"),
    ("national_id", "", "X-1234567-L"),
    ("national_id", "passport no. ", "X1234567"),
    ("national_id", "SSN: ", "536221234"),
    ("credential", "", KEY),
    ("credential", "", KEY.replace("\n", "\\n")),
    *(("credential", "", prefix + "a1B2" * 8) for prefix in PREFIXES),
]


@pytest.mark.parametrize(("kind", "cue", "secret"), SECRETS, ids=range(len(SECRETS)))
def test_a_secret_is_found_and_held_from_its_first_character(kind, cue, secret):
    lead = f"Here it is, {cue}"
    text = f"{lead}{secret}; done"
    assert secrets.find(text) == [(len(lead), len(lead + secret), kind)]
    for cut in range(len(lead) + 1, len(lead + secret)):
        assert secrets.held_from(text[:cut]) <= len(lead), text[:cut]
    assert secrets.held_from(text) == len(text)


@pytest.mark.parametrize(
    "text", ["", "Hello there", "Hello there, ", "it costs 12 euros", "she asks", "a - b", "😀"]
)
def test_text_that_can_begin_no_secret_is_not_held(text):
    assert secrets.held_from(text) == len(text)


def test_a_key_that_is_cut_short_is_still_found():
    text = KEY.partition("\n-----END")[0]
    assert secrets.find(text) == [(0, len(text), "credential")]


def test_other_personal_data_and_examples_of_passwords_are_left():
    assert secrets.find('Ann Lee, ann@example.org, +44 20 7946 0958, password = "example1"') == []
