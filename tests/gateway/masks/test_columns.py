"""Each mask's SQL, run by PostgreSQL on the values that are most likely to break it."""

from decimal import Decimal

import pytest

from louver.masks.columns import Misfit, mask_column
from louver_connectors.types import DATE, FLOAT8, INT2, INT4, INT8, NUMERIC, TEXT, SqlType
from louver_policies import masks
from louver_policies.masks import Bucket, Constant, Fake, Generalize, Keep, Noise, Random, Sql, Truncate, When
from testbed.oracle.comparison import postgres_at

TEN = Bucket(Decimal(10))
PLACES = Generalize("places.csv", 1, (("Bonn", "West"), ("O'Fallon", "Far's")))

CASES = [
    (masks.REDACT, "text", {"": "XXXX", "Ann": "XXXX"}),
    (masks.REDACT, "numeric(5,2)", {"NaN": "0.00"}),
    (masks.REDACT, "bool", {"t": "f"}),
    (masks.REDACT, "timestamptz", {"infinity": "1900-01-01 00:00:00+00"}),
    (masks.REDACT, "jsonb", {"{}": None}),
    (masks.BLANK, "int4", {"1": None}),
    (Constant("it's \\"), "text", {"a": "it's \\"}),
    (Constant("2000-01-02"), "date", {"1999-09-09": "2000-01-02"}),
    (masks.EMAIL, "varchar(13)", {"": "XXX@XXXX.com", "élise@x.fr": "éXXX@XXXX.com"}),
    (Keep("last", 4), "text", {"": "", "1234": "****", "12345": "*2345", "東京都千代田": "**都千代田"}),
    (Keep("first", 2), "bpchar(6)", {"abc": "ab*   ", "ab": "**    "}),
    (TEN, "int4", {"37": "30", "0": "0", "-1": "-10", "-10": "-10", "-2147483648": "-2147483640"}),
    (TEN, "int2", {"32767": "32760", "-32768": "-32760", "-32759": "-32760"}),
    (Bucket(Decimal(8)), "int8", {"-9223372036854775807": "-9223372036854775808", "15": "8"}),
    (TEN, "numeric(4,2)", {"99.99": "90.00", "-99.99": "-90.00", "-0.01": "-10.00", "NaN": "NaN"}),
    (TEN, "numeric", {"19." + "9" * 30: "10", "-0.001": "-10", "1e40": "1" + "0" * 40, "Infinity": "NaN"}),
    (Bucket(Decimal("0.25")), "numeric", {"1.3": "1.25"}),
    (TEN, "float8", {"37.5": "30", "5e-324": "0", "-5e-324": "-10", "-0": "0", "NaN": "NaN"}),
    (Bucket(Decimal("0.5")), "float8", {"-1.7e308": "-1.7e+308", "Infinity": "Infinity", "-0.6": "-1"}),
    (TEN, "float4", {"-3.4028235e38": "-3.4028235e+38", "1e-45": "0"}),
    (Truncate("year"), "date", {"1987-06-05": "1987-01-01", "0044-03-15 BC": "0044-01-01 BC"}),
    (
        Truncate("year"),
        "date",
        {"infinity": "infinity", "5874897-12-31": "infinity", "4714-11-24 BC": "-infinity"},
    ),
    (
        Truncate("month"),
        "timestamp",
        {"2024-02-29 23:59:59.9": "2024-02-01 00:00:00", "4714-11-24 BC": "-infinity"},
    ),
    (
        Truncate("day"),
        "timestamptz",
        {"2024-03-01 01:00+02": "2024-02-29 00:00:00+00", "infinity": "infinity"},
    ),
    (PLACES, "text", {"Bonn": "West", "O'Fallon": "Far's", "bonn": "*"}),
    (When("value > 5 -- large", TEN, masks.BLANK), "int4", {"17": "10", "5": None}),
    (Sql("coalesce(upper(value), 'none')"), "text", {"a": "A"}),
]


@pytest.fixture(scope="module")
def ask(postgres):
    with postgres_at(postgres.url()) as ask:
        yield ask


def sql_type(spelled):
    name, *sizes = spelled.rstrip(")").replace("(", ",").split(",")
    return SqlType(name, *map(int, sizes))


@pytest.mark.parametrize(("mask", "type", "results"), CASES)
def test_an_unkeyed_mask_gives_its_value_in_any_time_zone_and_keeps_null(ask, mask, type, results):
    column = mask_column(mask, "tag", sql_type(type), nullable=True, has_row_key=False)
    given = ", ".join(f"$${value}$$" for value in results)
    ask("drop table if exists masked; set timezone = 'Pacific/Auckland'")
    made = ask(
        f"create temp table masked as select ({column.sql})::{type} from unnest(array[{given}, null]::{type}[]) value"
    )
    assert (made.message, column.keyed) == ("", None)
    assert ask("set timezone = 'UTC'; table masked").rows == [
        (result,) for result in [*results.values(), None]
    ]


def test_the_store_returns_one_text_for_a_when_with_a_keyed_branch(ask):
    mask = When("value > 5", Noise(Decimal(1), relative=False), When("value > 0", masks.REDACT, masks.BLANK))
    column = mask_column(mask, "tag", SqlType("numeric", 5, 2), nullable=True, has_row_key=True)
    rows = "(values (7.50, 'a b'), (7.50, null), (1, 'k'), (-1, 'k'), (null, 'k')) t(value, louver_row_key)"
    assert ask(f"select {column.sql} from {rows}").rows == [
        ("t7.50 a b",),
        ("t7.50 ",),
        ("e0.00",),
        (None,),
        (None,),
    ]
    assert not column.keyed.keeps_equality


@pytest.mark.parametrize(
    ("mask", "type", "why"),
    [
        (masks.REDACT, sql_type("varchar(2)"), r"room for 4 characters, which character varying\(2\) lacks"),
        (masks.EMAIL, INT4, "needs text, not integer"),
        (masks.TOKEN, sql_type("bpchar(7)"), "room for 8"),
        (masks.TOKEN, INT2, "32 bits"),
        (masks.TOKEN, sql_type("numeric(9,0)"), "32 bits"),
        (masks.TOKEN, NUMERIC, "a whole number"),
        (masks.VAULT, DATE, "a whole number"),
        (masks.HASH, INT4, "64 bits"),
        (masks.HASH, sql_type("varchar(15)"), "room for 16"),
        (Constant("1.5"), INT8, "not a value of bigint"),
        (Constant("1e999999999"), INT8, "not a value of bigint"),
        (Constant("many"), INT8, "not a value of bigint"),
        (Constant("100"), sql_type("numeric(4,2)"), "not a value"),
        (Keep("last", 4), INT8, "needs text"),
        (Bucket(Decimal("0.5")), INT4, "not a value of integer"),
        (TEN, TEXT, "needs a number"),
        (Bucket(Decimal("1e-300")), FLOAT8, "between"),
        (Truncate("year"), TEXT, "a date or a timestamp"),
        (PLACES, INT4, "needs text"),
        (Fake("email"), sql_type("varchar(20)"), "room for"),
        (Noise(Decimal("0.5"), relative=False), INT4, "too small"),
        (Random(Decimal(1), Decimal(40000)), INT2, "cannot hold"),
        (Random(Decimal(1), Decimal(9)), INT4, "person or primary key"),
        (When("true", masks.CLEAR, masks.EMAIL), INT4, "needs text"),
    ],
)
def test_a_mask_that_cannot_keep_the_type_says_why(mask, type, why):
    with pytest.raises(Misfit, match=why):
        mask_column(mask, "tag", type, nullable=True, has_row_key=False)


@pytest.mark.parametrize("type", ["varchar(60)", "varchar(16)", "bpchar(9)", "int4", "numeric(16,0)", "uuid"])
def test_ordinary_columns_take_tokens(type):
    assert mask_column(masks.TOKEN, "tag", sql_type(type), nullable=True, has_row_key=False).keyed.reversible
