"""Every text and binary form is compared with what a real server writes for the same value."""

import random
import struct
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import psycopg
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from louver_connectors.types import BUILTINS, BY_OID, INT4, NUMERIC, TEXT, SqlType, array_of
from louver_connectors.values import Unrepresentable, binary_form, parameter_text
from louver_connectors.values.arrow import arrow_type
from louver_connectors.values.columns import as_arrow, as_binaries, as_texts

chance = random.Random(1)
DOUBLES = [
    *(repr(struct.unpack("d", chance.randbytes(8))[0]) for _ in range(300)),
    *(
        repr(round(chance.uniform(-9, 9), digits) * 10.0**power)
        for power in range(-8, 25)
        for digits in (0, 2, 15)
    ),
    *(repr(2.0**power) for power in range(-1074, 1024, 7)),
    *(f"1e{power}" for power in range(-8, 30)),
    *["0", "-0", "NaN", "Infinity", "-Infinity", "9007199254740992", "999999999999999.9", "0.00009999999"],
]
SINGLES = [
    text for text in DOUBLES if not 0 < abs(float(text)) < 1e-44 and not 3e38 < abs(float(text)) < 2e308
]
SINGLES += [repr(struct.unpack("f", chance.randbytes(4))[0]) for _ in range(500)]
SINGLES += [str(chance.randrange(2**22, 2**28) / 2) for _ in range(500)]
DOUBLES += [str(chance.randrange(2**52, 2**58)) for _ in range(500)]
MOMENTS = [
    *["2021-03-28 00:59:59.999999+00", "2021-03-28 01:00+00", "2021-10-31 00:30+00", "2021-10-31 01:30+00"],
    *[
        "1890-01-01 12:00:10+00",
        "2050-07-01 00:00:00.10+00",
        "12345-07-01 10:20:30+00",
        "0001-01-01 00:00+00",
    ],
    *[
        "0044-03-15 12:00+00 BC",
        "1969-12-31 23:59:59.5+00",
        "9999-12-31 23:59:59+00",
        "infinity",
        "-infinity",
    ],
    *(
        f"{chance.randint(1800, 2200)}-{chance.randint(1, 12)}-{chance.randint(1, 28)} 03:00+00"
        for _ in range(99)
    ),
]
WORDS = [
    "",
    "plain",
    "NULL",
    "null",
    "a b",
    'q"uote',
    "back\\slash",
    "{x,y}",
    "(z)",
    "é😀",
    "line\n",
    "null\n",
    "\v",
]
SAMPLES = {
    "bool": ["t", "f"],
    "int2": ["-32768", "0", "32767"],
    "int4": ["-2147483648", "7"],
    "int8": ["-9223372036854775808", "9223372036854775807"],
    "oid": ["0", "4294967295"],
    "float4": SINGLES,
    "float8": DOUBLES,
    "numeric": ["0", "0.00", "-1.50", "10000", "0.00001234", "1e40", "-123456789.000000001", "NaN", "-Infinity"],
    "text": WORDS,
    "bytea": ["", "\\x00ff5c22"],
    "date": ["1970-01-01", "2000-02-29", "0001-01-01", "0001-12-31 BC", "4713-01-01 BC", "5874897-12-31", "infinity", "-infinity"],
    "time": ["00:00", "10:00:10", "23:59:59.999999", "12:00:00.12", "24:00"],
    "timetz": ["10:00+05:30", "00:00:01.5-08", "01:00+00:00:30"],
    "timestamp": MOMENTS,
    "timestamptz": MOMENTS,
    "interval": ["0", "1 year", "-1 year -2 mons", "1 mon -1 day +1 sec", "-1 day 2 hours", "-1 mon 1 day 1 sec", "1000 hours 0.5 sec", "-0.000001 sec"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "json": ['{"a":  [1, "x\\"y"]}', "null"],
    "jsonb": ['{"b": 1.0, "a": {}}'],
    "char": ["a", "", "\\301"],
    "varbit": ["", "1", "101000001"],
    "inet": ["10.1.2.3", "10.1.2.3/8", "2001:db8::1"],
    "cidr": ["10.0.0.0/8", "10.0.0.1/32"],
    "macaddr": ["08:00:2b:01:02:03"],
    "int4range": ["empty", "[1,5)", "(,3)", "(,)"],
    "numrange": ["(1.5,2.50]"],
    "tsrange": ["[2020-01-01,2021-01-01 10:00]"],
}  # fmt: skip


@pytest.fixture(scope="module")
def server(postgres):
    """Gives the text and the binary form of each row of a query of one column."""
    with psycopg.connect(postgres.url(), autocommit=True) as connection:

        def forms(sql, parameters=(), timezone="UTC"):
            connection.execute("SELECT set_config('TimeZone', %s, false)", [timezone])
            results = [
                connection.execute(sql, parameters, binary=binary).pgresult for binary in (False, True)
            ]
            texts, binaries = (
                [result.get_value(row, 0) for row in range(result.ntuples)] for result in results
            )
            return [None if text is None else text.decode() for text in texts], binaries

        yield forms


def sample(server, name, timezone="UTC"):
    return server(f'SELECT v::"{name}" FROM unnest(%s::text[]) v', [[None, *SAMPLES[name]]], timezone)


def check_column(column, type, texts, binaries, timezone="UTC"):
    for start in (0, 1):
        assert as_texts(column[start:], type, timezone).to_pylist() == texts[start:]
        # NaN has many bit patterns.
        pairs = zip(
            as_binaries(column[start:], type).to_pylist(), binaries[start:], texts[start:], strict=True
        )
        assert not [text for ours, theirs, text in pairs if ours != theirs and "NaN" not in text]


@pytest.mark.parametrize("name", SAMPLES)
def test_one_value_goes_from_either_form_to_the_other(server, name):
    texts, binaries = sample(server, name)
    assert [parameter_text(data, SqlType(name)) for data in binaries[1:]] == texts[1:]
    assert [parameter_text(binary_form(text, SqlType(name)), SqlType(name)) for text in texts[1:]] == texts[
        1:
    ]
    check_column(pa.array(texts), SqlType(name), texts, binaries)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_column_comes_back_from_arrow_unchanged(server, name):
    texts, binaries = sample(server, name)
    column = as_arrow(pa.array(texts), SqlType(name))
    assert column.type == arrow_type(SqlType(name))
    check_column(column, SqlType(name), texts, binaries)


@pytest.mark.parametrize("name", SAMPLES)
def test_arrays_of_every_type(server, name):
    whole = f'(SELECT array_agg(v::"{name}") FROM unnest(%s::text[]) v)'
    texts, binaries = server(f"VALUES (NULL), ({whole}), ('{{}}')", [[*SAMPLES[name], None]])
    type = array_of(SqlType(name))
    assert [parameter_text(data, type) for data in binaries[1:]] == texts[1:]
    check_column(as_arrow(pa.array(texts), type), type, texts, binaries)


@pytest.mark.parametrize(
    "timezone", ["Europe/Berlin", "Asia/Kathmandu", "America/St_Johns", "Australia/Lord_Howe"]
)
def test_moments_are_written_in_the_time_zone(server, timezone):
    texts, binaries = sample(server, "timestamptz", timezone)
    type = SqlType("timestamptz")
    check_column(as_arrow(pa.array(texts), type), type, texts, binaries, timezone)


def test_arrays_keep_their_dimensions_and_bounds(server):
    texts, binaries = server("VALUES ('{{1,2,3},{4,NULL,6}}'::int[]), ('[0:1][-1:-1]={{7},{8}}')")
    assert [binary_form(text, array_of(INT4)) for text in texts] == binaries
    assert [parameter_text(data, array_of(INT4)) for data in binaries] == texts
    assert as_texts(pa.array([[[1, 2, 3], [4, None, 6]]]), array_of(INT4), "UTC").to_pylist() == texts[:1]
    with pytest.raises(Unrepresentable, match="0A000"):
        as_arrow(pa.array(texts), array_of(INT4))


def test_records(server):
    words = [None, *WORDS]
    texts, binaries = server("SELECT ROW(v, ARRAY[v], NULL::int) FROM unnest(%s::text[]) v", [words])
    type = SqlType("record", fields=(("a", TEXT), ("b", array_of(TEXT)), ("c", INT4)))
    check_column(pa.array([{"a": word, "b": [word], "c": None} for word in words]), type, texts, binaries)


MONEY = SqlType("numeric", 12, 2)


@pytest.mark.parametrize(
    ("column", "type", "texts"),
    [
        (pa.array([1.005, 2.0, -0.001, None]), MONEY, ["1.01", "2.00", "0.00", None]),
        (pa.array([Decimal("1.125"), Decimal("-1.125")]), MONEY, ["1.13", "-1.13"]),
        (pa.array([Decimal("1.5")]), MONEY, ["1.50"]),
        (pa.array([2**63 - 1]), SqlType("numeric", None, 2), ["9223372036854775807.00"]),
        (pa.array([1e22, 1e-7, 3.0]), NUMERIC, ["10000000000000000000000", "0.0000001", "3"]),
        (pa.array([Decimal("0E-9"), Decimal("1E-9")]), NUMERIC, ["0.000000000", "0.000000001"]),
        (pa.array([Decimal("12.00")]), SqlType("int8"), ["12"]),
        (pa.array([Decimal("0.3")], pa.decimal128(38, 30)), SqlType("float8"), ["0.3"]),
        (pa.array([0, 2, None]), SqlType("bool"), ["f", "t", None]),
        (pa.array([timedelta(hours=-25)]), SqlType("interval"), ["-25:00:00"]),
        (pa.array([UUID(int=1).bytes], pa.uuid()), SqlType("uuid"), [str(UUID(int=1))]),
        (pa.array([1_500_000_001], pa.timestamp("ns")), SqlType("timestamp"), ["1970-01-01 00:00:01.5"]),
        (pa.array(["b", "b"], pa.large_string()).dictionary_encode(), SqlType("bpchar", 3), ["b  ", "b  "]),
        (pa.chunked_array([[1], [2]]), INT4, ["1", "2"]),
        (pa.nulls(1), array_of(INT4), [None]),
    ],
)
def test_a_stores_own_arrow_types_are_converted(column, type, texts):
    assert as_texts(column, type, "UTC").to_pylist() == texts
    assert as_texts(as_arrow(column, type), type, "UTC").to_pylist() == texts


@pytest.mark.parametrize(
    ("column", "type"),
    [(pa.array([4111111111]), INT4), (pa.array([4111.5]), INT4), (pa.array(["4111x"]), MONEY)],
)
def test_a_value_that_does_not_fit_is_an_error_that_does_not_quote_it(column, type):
    with pytest.raises(Unrepresentable) as caught:
        as_arrow(column, type)
    assert "4111" not in caught.value.message
    assert caught.value.__suppress_context__


@settings(max_examples=1500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(BY_OID.values())), st.data())
def test_any_binary_parameter_gives_text_or_a_value_error(type, data):
    width = max(BUILTINS[type.name].width, 0) if not type.element else 0
    head = struct.pack("!iiI", data.draw(st.integers(0, 2)), 0, type.element.oid) if type.element else b""
    sent = head + data.draw(st.binary(max_size=40) | st.binary(min_size=width, max_size=width))
    try:
        assert len(parameter_text(sent, type)) < 5000
    except ValueError as error:
        assert "binary" in str(error) or "composite" in str(error)
