import itertools
import random
import re
import string
from uuid import UUID

import pyarrow as pa
import pytest

from louver.masks.ff1 import Ff1
from louver.masks.functions import AnyColumn
from louver.masks.number_tokens import NumberTokens, UuidTokens
from louver.masks.text_tokens import TextTokens
from testbed.oracle import masks as oracle

KEY = bytes(range(32))
TEXTS, NUMBERS, UUIDS = TextTokens(Ff1(KEY)), NumberTokens(Ff1(KEY)), UuidTokens(Ff1(KEY))

# Tokens are released. If one of these changes, so has every token that users keep.
KNOWN_TEXTS = {
    "4111111111111111": "6565952660789647",
    "4111-1111-1111-1111": "0121-5724-8081-5952",
    "12345": "16707003",
    "20240229": "48585042",
    "11111111111111111111": "96920024230209259612",
    "ann.lee7@example.org": "guy.fkn7@zxslxzs.pen",
    "Ann": "dp_Hql",
    "": "exrmf_",
    "q_Ann": "g_u_Fzc",
    "Zoë 山田 Пётр €😀": "Fd\u0103 \u67a4\u7796 \u0417\u0416\u0427\u0407 \u14ca\U0007e923",
    "123e4567-e89b-12d3-a456-426614174000": "b471b08d-7654-904a-0c71-24142837ba03",
}
KNOWN_NUMBERS = {
    0: 508238429,
    1: 678219242,
    -1: -1559788938,
    2147483648: 9658175073,
    4111111111111111: 1574407597094171,
    -9223372036854775808: -3012206123370851566,
    100000000000000000000: 429720427890109575052,
}


def many(tokens, values):
    return AnyColumn(tokens, few=1).many(pa.array(values, pa.string())).to_pylist()


def awkward_texts(count):
    chance = random.Random(0)
    alphabets = [string.digits, "0123456789 -+", string.printable, "q_a1", "aé漢😀\0 ßЖ", "abcdefgh@.", "-. "]
    texts = {
        "".join(chance.choices(chance.choice(alphabets), k=chance.randrange(chance.choice([4, 10, 40, 70]))))
        for _ in range(count)
    }
    texts |= {str(UUID(int=chance.getrandbits(128))) for _ in range(20)}
    texts |= {"12345678-1234-1234-1234-12345678901" + end for end in string.ascii_letters}
    texts |= {"ab1 é" * repeats for repeats in (51, 52, 63, 64, 65, 95, 96, 97, 200)} | {"-" * 300 + "abcdef"}
    return sorted(texts)


def test_known_tokens_never_change():
    assert {text: TEXTS.one(text) for text in KNOWN_TEXTS} == KNOWN_TEXTS
    assert {number: int(NUMBERS.one(str(number))) for number in KNOWN_NUMBERS} == KNOWN_NUMBERS
    assert TEXTS.one("word " * 100)[::50] == "zvbqtmrlnv"


@pytest.mark.parametrize("kind", [TEXTS, NUMBERS, UUIDS])
def test_a_list_of_tokens_turns_back_as_each_would_alone(kind):
    chance = random.Random(1)
    numbers = [str(chance.randrange(-(10**size), 10**size)) for size in range(1, 19) for _ in range(60)]
    texts = [*awkward_texts(2000), *numbers, *(str(UUID(int=chance.getrandbits(128))) for _ in range(60))]
    # Real tokens, and texts that are the token of nothing.
    for tokens in [*map(TEXTS.one, texts), *texts, "NaN", "\ud800"], numbers, ["é", "-"] * 50, ["-"] * 50, []:
        assert kind.reverse_many(tokens) == list(map(kind.reverse, tokens))


def test_any_text_has_a_token_of_its_own_by_every_route():
    texts = awkward_texts(3000)
    tokens = list(map(TEXTS.one, texts))
    assert len(set(tokens)) == len(texts)
    assert many(TEXTS, texts) == tokens
    assert [oracle.text_token(KEY, text) for text in texts] == tokens
    assert list(map(TEXTS.reverse, tokens)) == [None if "\0" in text else text for text in texts]


def test_a_column_of_other_scripts_has_the_tokens_of_its_values():
    chance = random.Random(1)
    texts = ["".join(chance.choices("é漢😀ßЖЖЖq_ a1", k=chance.randrange(1, 22))) for _ in range(1500)]
    assert many(TEXTS, texts) == [oracle.text_token(KEY, text) for text in texts]


def test_whatever_is_turned_back_is_the_token_of_that_value():
    values = {text: TEXTS.reverse(text) for text in [*awkward_texts(3000), "\ud800abcdef", "q_12345"]}
    assert all(value is None or TEXTS.one(value) == text for text, value in values.items())
    assert [values[""], values["\ud800abcdef"], TEXTS.reverse("abcd"), TEXTS.reverse("abcdef\0")] == [
        None
    ] * 4


def test_short_texts_and_those_that_look_lengthened_do_not_collide():
    texts = ["".join(each) for length in range(8) for each in itertools.product("q_7", repeat=length)]
    assert len(set(many(TEXTS, texts))) == len(texts)


def test_digits_stay_digits_and_short_ones_trade_places_with_a_few_of_eight():
    short = [str(number).zfill(length) for length in range(1, 6) for number in range(10**length)]
    eight = [str(number) for number in range(19_500_101, 19_600_101)]
    tokens = many(TEXTS, short + eight)
    assert len(set(tokens)) == len(tokens) and all(token.isdigit() for token in tokens)
    assert {len(token) for token in tokens[: len(short)]} == {8}
    displaced = {
        value: token for value, token in zip(eight, tokens[len(short) :], strict=True) if len(token) != 8
    }
    assert 70 < len(displaced) < 160
    assert all(
        TEXTS.one(value) == token and TEXTS.reverse(token) == value for value, token in displaced.items()
    )


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ("4111111111111111", r"\d{16}"),
        ("4111 1111-1111 1111", r"\d{4} \d{4}-\d{4} \d{4}"),
        ("+1 (555) 010-9999", r"\+\d \(\d{3}\) \d{3}-\d{4}"),
        ("100% 0123456", r"\d{3}% \d{7}"),
        ("Ann.Lee7@example.org", r"[A-Z][a-z]{2}\.[A-Z][a-z]{2}\d@[a-z]{7}\.[a-z]{3}"),
        ("a@b.co", r"[a-z]_[a-z]@[a-z]\.[a-z]{2}"),
        ("wójcik@wp.pl", r"[a-z][À-\u017f][a-z]{4}@[a-z]{2}\.[a-z]{2}"),
        ("Пётр", r"[\u0400-\u045f]{4}"),
        ("DE89370400440532013000", r"[A-Z]{2}\d{20}"),
    ],
)
def test_a_token_keeps_the_format_and_each_character_depends_on_the_key(value, form):
    tokens = [TextTokens(Ff1(bytes([seed]) * 32)).one(value) for seed in range(12)]
    assert all(re.fullmatch(form, token) for token in tokens)
    assert not [
        column for column in zip(*tokens, strict=True) if len(set(column)) == 1 and column[0].isalnum()
    ]


@pytest.mark.parametrize("place", [0, 500, 999])
def test_one_changed_letter_changes_all_of_a_long_text(place):
    text = "a" * 1000
    one, other = TEXTS.one(text), TEXTS.one(text[:place] + "b" + text[place + 1 :])
    assert sum(a == b for a, b in zip(one, other, strict=True)) < 80


def test_a_text_that_could_be_taken_for_a_uuid_never_becomes_one():
    tokens = many(TEXTS, [f"{number:08}-0000-0000-0000-00000000000z" for number in range(100)])
    assert {token[-1] for token in tokens} <= set(string.ascii_lowercase[6:])


def test_a_uuid_has_one_token_whether_it_is_stored_as_text_or_not():
    values = [str(UUID(int=number)) for number in (0, 1, 2**64, 2**128 - 1)]
    tokens = many(UUIDS, values)
    assert tokens == many(TEXTS, values) == [str(oracle.token(KEY, UUID(value))) for value in values]
    assert list(map(UUIDS.reverse, [*tokens, "none"])) == [*values, None]


def test_a_number_stays_within_every_type_that_holds_it():
    limits = [(-(2**31), 2**31 - 1), (-(2**63), 2**63 - 1), *((1 - 10**n, 10**n - 1) for n in range(10, 41))]
    numbers = sorted({edge + step for limit in [(0, 0), *limits] for edge in limit for step in range(-4, 5)})
    tokens = [int(NUMBERS.one(str(number))) for number in numbers]
    assert tokens == [oracle.token(KEY, number) for number in numbers]
    assert [int(NUMBERS.reverse(str(token))) for token in tokens] == numbers
    for low, high in limits:
        assert [low <= token <= high for token in tokens] == [low <= number <= high for number in numbers]
    small = [str(number) for number in numbers if -(2**63) <= number < 2**63]
    assert many(NUMBERS, small) == list(map(NUMBERS.one, small))
    assert many(NUMBERS, ["NaN", "1" * 30, "5"]) == ["NaN", NUMBERS.one("1" * 30), NUMBERS.one("5")]


@pytest.mark.parametrize("text", ["", "1.5", "007", "-0", " 1", "1_000", "١٢", "9" * 5000])
def test_what_is_no_whole_number_is_no_token(text):
    assert NUMBERS.reverse(text) is None


def test_nulls_slices_and_long_columns():
    values = [None if number % 7 == 0 else f"{number}@example.org" for number in range(40_000)]
    tokens = AnyColumn(TEXTS).many(pa.array(values).slice(3)).to_pylist()
    assert tokens[::97] == [value and TEXTS.one(value) for value in values[3::97]]
    assert many(TEXTS, [None, None]) == [None, None] and many(TEXTS, []) == []
    assert many(TEXTS, ["", ""]) == [TEXTS.one("")] * 2
