"""A driver's value is the same to a client whether its result has few rows or many."""

from itertools import islice, repeat

import pytest

from louver_connectors.rows import batches
from louver_connectors.store import Layout, QueryFailed
from louver_connectors.types import NUMERIC, SqlType

CENTS = SqlType("numeric", 8, 2)
MISFIT = "22000"


def first_row(value, layout, count):
    # An engine cannot select no columns, so a row may have one more than the layout.
    rows = repeat((value, 1), count)
    try:
        return next(batches(lambda size: list(islice(rows, size)), layout)).slice(0, 1)
    except QueryFailed as error:
        return error.sqlstate


@pytest.mark.parametrize(
    ("type", "texts"),
    [
        ("bool", [(1, "t"), ("0", "f"), (True, "t"), ("yes", MISFIT)]),
        ("int2", [(-32768, "-32768"), ("32767", "32767"), (32768, MISFIT), (7.0, "7"), (7.5, MISFIT)]),
        ("int8", [(2**63 - 1, str(2**63 - 1)), (str(2**63), MISFIT), ("7.5", MISFIT), ("007", "7")]),
        ("float4", [("1.1234567", "1.1234567"), (1e10, "1e+10"), ("NaN", "NaN")]),
        ("float8", [(2.0, "2"), ("1e300", "1e+300"), (1.5e-7, "1.5e-07"), ("-Infinity", "-Infinity")]),
        (CENTS, [("1.50", "1.50"), ("1.5", "1.50"), ("-0.00", "0.00"), ("-0.01", "-0.01"), (3, "3.00")]),
        (NUMERIC, [("1.500", "1.500"), ("1.500:1", "1.5"), ("10/4", "2.5000000000000000"), ("x", MISFIT)]),
        ("text", [("é", "é"), ("", ""), ("é".encode(), "é"), (b"\xe9", MISFIT), (7, "7")]),
        ("bytea", [(b"\0\xff", "\\x00ff"), (b"", "\\x")]),
        ("date", [("0001-01-01", "0001-01-01"), ("2021-02-29", MISFIT), ("0000-00-00", MISFIT)]),
        ("time", [("10:00:00.000000", "10:00:00"), ("00:00:00.50", "00:00:00.5"), ("838:59:59", MISFIT)]),
        ("timestamp", [("2020-01-31 00:00:10.000000", "2020-01-31 00:00:10"), ("2020-13-01", MISFIT)]),
        ("timestamptz", [("2020-01-31 20:00:00.25", "2020-02-01 05:00:00.25+09")]),
    ],
)
def test_values(type, texts):
    types = (SqlType(type) if isinstance(type, str) else type,)
    for value, text in [*texts, (None, None)]:
        few, many = (first_row(value, Layout(types, (), "Asia/Tokyo"), count) for count in (1, 200))
        if text == MISFIT:
            assert (few, many) == (MISFIT, MISFIT)
            continue
        assert few.split(1)[1] == many.split(1)[1] == [[text]]
        few, many = (first_row(value, Layout(types, (True,)), count) for count in (1, 200))
        assert few.data_rows() == many.data_rows()


@pytest.mark.parametrize("count", [1, 200])
def test_rows_may_have_no_columns(count):
    assert first_row(None, Layout(()), count).data_rows() == b"D\0\0\0\6\0\0"
