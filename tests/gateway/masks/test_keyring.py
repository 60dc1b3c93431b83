import random
import re
import statistics
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver.masks.stand_ins import FAKES
from louver.state import State
from louver_connectors import types
from louver_connectors.types import BYTEA, FLOAT4, FLOAT8, INT2, INT4, INT8, NUMERIC, TEXT, SqlType
from louver_policies.masks import HASH, REDACT, TOKEN, VAULT, Fake, Noise, Random, When
from testbed.oracle.masks import Masks

MONEY = SqlType("numeric", 8, 2)
TENTH, FIVE = Noise(Decimal("0.1"), relative=True), Noise(Decimal(5), relative=False)
WORDS = ["", "é", "x" * 15, "x" * 16, "x" * 17, "y" * 300, *(f"person {number}" for number in range(200))]


@pytest.fixture
def masked(state):
    """Masks a column, having seen that single values come out the same."""
    keyring = Keyring(state)

    def apply(mask, type, values, tag="tag"):
        function = keyring.function(KeyedMask(mask, tag, type))
        values = [str(value) for value in values]
        column = function.many(pa.array([None, *values] * (1 + 60 // len(values)), pa.string())).to_pylist()
        assert column[: len(values) + 1] == [None, *map(function.one, values)]
        return column[1 : len(values) + 1]

    return apply


def with_keys(values):
    return [f"{value} row {key}" for key, value in enumerate(values)]


@pytest.mark.parametrize("mask", [TOKEN, HASH, VAULT])
def test_columns_of_one_tag_agree_and_other_tags_and_states_are_unrelated(mask, masked, tmp_path):
    values = [f"person {number}" for number in range(60)]
    tokens = masked(mask, TEXT, values)
    assert len(set(tokens)) == len(values)
    assert masked(mask, SqlType("varchar", 20), values) == tokens
    assert masked(mask, SqlType("bpchar", 20), [v.ljust(20) for v in values]) == [t.ljust(20) for t in tokens]
    assert masked(mask, SqlType("bpchar", 20), values) == [token.ljust(20) for token in tokens]
    assert masked(mask, INT8, range(60)) == masked(mask, SqlType("numeric", 20, 0), range(60))
    assert set(tokens).isdisjoint(masked(mask, TEXT, values, tag="other"))
    with State.create(tmp_path / "another") as another:
        assert Keyring(another).function(KeyedMask(mask, "tag", TEXT)).one(values[0]) != tokens[0]


def test_reverse_gives_only_what_the_column_can_hold(state, masked):
    reverse, (small, large) = Keyring(state).reverse, masked(TOKEN, INT8, [7, 2**40])
    assert [reverse(KeyedMask(TOKEN, "tag", INT4), token) for token in (small, large, "NaN")] == [
        "7",
        None,
        None,
    ]
    assert reverse(KeyedMask(TOKEN, "tag", INT8), large) == str(2**40)
    padded = SqlType("bpchar", 12)
    assert reverse(KeyedMask(TOKEN, "tag", padded), masked(TOKEN, padded, ["Ann  "])[0]) == "Ann"


def test_hashes_keep_the_type_and_match_the_oracle(state, masked):
    oracle = Masks(state)
    for type, values in (TEXT, WORDS), (INT8, range(-30, 30)), (types.UUID, [UUID(int=n) for n in range(60)]):
        assert masked(HASH, type, values) == [str(oracle.apply("hash", "tag", value, "")) for value in values]
    assert re.fullmatch(r"\\x[0-9a-f]{32}", masked(HASH, BYTEA, [r"\x00"])[0])
    assert len(set(masked(HASH, TEXT, ["a", "a\0", "a\0\0"]))) == 3


@pytest.mark.parametrize("kind", FAKES)
def test_stand_ins_vary_and_fit_their_column(kind, state, masked):
    whole, narrowest = masked(Fake(kind), TEXT, WORDS), FAKES[kind].narrowest
    assert whole == [Masks(state).apply({"fake": kind}, "tag", word, "") for word in WORDS]
    assert len(set(whole)) > 80
    assert masked(Fake(kind), SqlType("varchar", narrowest), WORDS) == [w[:narrowest].rstrip() for w in whole]


def test_an_erased_vault_token_is_gone_for_good(state, masked):
    keyring, keyed = Keyring(state), KeyedMask(VAULT, "tag", TEXT)
    ann, bob = masked(VAULT, TEXT, ["ann@example.org", "4111-1111"])
    assert re.fullmatch(r"[a-z]{3}@[a-z]{7}\.[a-z]{3}", ann) and re.fullmatch(r"\d{4}-\d{4}", bob)
    assert keyring.vaulted_value(keyed, ann) == "ann@example.org" and keyring.blocks(keyed)
    assert keyring.erase("tag", [ann], ["4111-1111", "never seen"]) == 2
    assert keyring.vaulted_value(keyed, ann) is None
    assert {ann, bob}.isdisjoint(masked(VAULT, TEXT, ["ann@example.org", "4111-1111"]))


@pytest.mark.parametrize("type", [INT4, MONEY, NUMERIC, FLOAT4, FLOAT8])
@pytest.mark.parametrize(("mask", "reach"), [(TENTH, 100), (FIVE, 5)])
def test_noise_is_bounded_centred_and_fixed_by_the_row(type, mask, reach, masked):
    noisy = [float(text) for text in masked(mask, type, with_keys([1000] * 1000))]
    assert 1000 - reach <= min(noisy) < 1000 - 0.9 * reach and 1000 + 0.9 * reach < max(noisy) <= 1000 + reach
    assert abs(statistics.mean(noisy) - 1000) < 0.12 * reach


def test_noise_keeps_scale_and_range_and_ignores_how_a_store_writes_numbers(masked):
    assert all(
        re.fullmatch(r"-?\d+\.\d\d", text) for text in masked(FIVE, MONEY, with_keys([0, -3, 1.5] * 30))
    )
    assert max(map(Decimal, masked(TENTH, MONEY, with_keys(["999999.99"] * 60)))) == Decimal("999999.99")
    assert min(map(int, masked(TENTH, INT2, with_keys([-32768] * 60)))) == -32768
    assert max(map(int, masked(TENTH, INT8, with_keys([2**63 - 1] * 60)))) == 2**63 - 1
    assert len(set(masked(FIVE, MONEY, ["1.5 k", "1.50 k"]))) == 1
    assert len(set(masked(FIVE, FLOAT4, ["0.1 k", "0.10000000149011612 k", "1.0E-1 k"]))) == 1
    specials = ["NaN", "Infinity", "-Infinity"]
    assert (
        masked(TENTH, FLOAT8, with_keys(specials)) == masked(TENTH, NUMERIC, with_keys(specials)) == specials
    )
    assert "Infinity" not in masked(TENTH, FLOAT8, with_keys(["1.7976931348623157e308"] * 60))
    assert masked(FIVE, INT4, ["1 " + "k" * 999, "1 ", "1  "]) and masked(FIVE, FLOAT8, ["1 " + "k" * 999])


@pytest.mark.parametrize(("mask", "least"), [(TENTH, 0), (Noise(Decimal("0.25"), relative=False), 2)])
def test_noise_in_a_column_with_no_scale_keeps_the_decimals_of_each_value(mask, least, masked):
    values = [f"{Decimal(units).scaleb(-scale):f}" for scale in range(22) for units in (0, 3, -1234567)]
    noisy = masked(mask, NUMERIC, with_keys([*values, "1e-3", "NaN"]))
    decimals = [len(text.partition(".")[2]) for text in noisy]
    assert decimals == [max(least, scale) for scale in range(22) for _ in range(3)] + [3, 0]


def test_two_amounts_of_noise_are_drawn_apart(masked):
    rows = with_keys([0] * 500)
    less, more = (
        list(map(float, masked(m, FLOAT8, rows))) for m in (FIVE, Noise(Decimal(10), relative=False))
    )
    assert abs(statistics.correlation(less, more)) < 0.3


@pytest.mark.parametrize("type", [INT2, MONEY, NUMERIC, FLOAT8])
def test_random_covers_its_range_whatever_the_value(type, masked):
    values = ["1", "-30000"] * 200 + ["NaN"] * (type != INT2)
    drawn = [float(text) for text in masked(Random(Decimal(-2), Decimal(3)), type, with_keys(values))]
    assert {round(number) for number in drawn} == set(range(-2, 4)) and -2 <= min(drawn) <= max(drawn) <= 3


def test_each_row_takes_its_own_branch(masked):
    nested = When("a", TOKEN, When("b", HASH, REDACT))
    right = [*masked(TOKEN, TEXT, ["secret"]), *masked(HASH, TEXT, ["secret"]), "XXXX"]
    assert masked(nested, TEXT, ["tsecret", "etsecret", "eeXXXX"]) == right
    assert masked(When("a", FIVE, REDACT), FLOAT4, ["e0.0", "e0.10000000149011612"]) == ["0", "0.1"]


def test_threads_may_share_a_function(state):
    function, chance = Keyring(state).function(KeyedMask(TOKEN, "tag", TEXT)), random.Random(0)
    column = pa.array([str(chance.randrange(10**16)) for _ in range(20_000)])
    with ThreadPoolExecutor(4) as threads:
        assert all(each == function.many(column) for each in threads.map(function.many, [column] * 8))
