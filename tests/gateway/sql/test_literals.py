"""dialects/duckdb.sql compares the input rules with PostgreSQL's at length, under "Casts from text"."""

import pytest

from louver.errors import Refusal
from louver.sql.literals import canonical
from louver_connectors.types import (
    BOOL,
    DATE,
    INT2,
    INT4,
    INTERVAL,
    JSONB,
    NUMERIC,
    TEXT,
    TIMESTAMPTZ,
    array_of,
)


@pytest.mark.parametrize(
    ("text", "type", "expected"),
    [
        (" YES", BOOL, "t"),
        (" 12 ", INT4, "12"),
        ("2020-1-5", DATE, "2020-01-05"),
        ("2020-07-01 10:00Z", TIMESTAMPTZ, "2020-07-01 12:00:00+02"),
        ("14 months", INTERVAL, "1 year 2 mons"),
        ('{ a , "b c"}', array_of(TEXT), '{a,"b c"}'),
    ],
)
def test_gives_what_postgres_prints(text, type, expected):
    assert canonical(text, type, "Europe/Berlin") == expected


@pytest.mark.parametrize(
    ("text", "type", "sqlstate", "message"),
    [
        ("1.5", INT4, "22P02", 'invalid input syntax for type integer: "1.5"'),
        ("40000", INT2, "22003", 'value "40000" is out of range for type smallint'),
        ("2020-02-30", DATE, "22008", 'date/time field value out of range: "2020-02-30"'),
        ("crzldyn-31", DATE, "22007", 'invalid input syntax for type date: "crzldyn-31"'),
        ("1e999999999", NUMERIC, "22003", "value overflows numeric format"),
        ("[" * 100_000, JSONB, "54001", "stack depth limit exceeded"),
    ],
    ids=range(6),
)
def test_refuses_as_postgres_does(text, type, sqlstate, message):
    with pytest.raises(Refusal) as refused:
        canonical(text, type)
    assert (refused.value.sqlstate, refused.value.message) == (sqlstate, message)
