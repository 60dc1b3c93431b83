import csv
import http.client
import io
import json
from datetime import date
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from louver import Client

ARROW = "application/vnd.apache.arrow.stream"
VALUES = [
    *["1::int2", "9007199254740993", "1.50", "1e-7::float8", "'NaN'::float8", "'-Infinity'::numeric", "true"],
    *[
        "null::int",
        "E'a\"b\\\\c\\n\\x01é😀'",
        "''",
        "'2020-01-02'::date",
        "'2020-01-02 03:04:05.6'::timestamp",
    ],
    *["'2020-01-02 03:04+00'::timestamptz", "'0044-03-15 BC'::timestamp", "'infinity'::timestamptz"],
    *["'1 year -2 days'::interval", "'ab'::bytea", "'{\"a\": [1.10, null]}'::jsonb", "'10:00'::time"],
    *[
        "array['a b', null]",
        "'{{1,2},{3,4}}'::int[]",
        "'{}'::int[]",
        "array['{}'::json]",
        "row(1, 'x y', null::int)",
    ],
]


@pytest.mark.parametrize("timezone", ["UTC", "Asia/Kolkata"])
def test_json_is_what_postgres_makes_of_each_value(door, timezone):
    with psycopg.connect(door.shop, options=f"-c timezone={timezone}") as direct:
        texts = direct.execute(f"select json_build_array({', '.join(VALUES)})::text").fetchone()[0]
    body = door.send(
        {"sql": f"select {', '.join(VALUES)} from people where id = 2", "timezone": timezone}
    ).read()
    assert json.loads(body, parse_float=Decimal).get("rows") == [json.loads(texts, parse_float=Decimal)], body


def test_csv_keeps_every_value_and_runs_no_formula(door):
    harmless = ["plain", "", 'a,"b"\nc', "-5", "a=b"]
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "  =1", "\r=1", "\uff1d1"]
    asked = {
        "sql": 'select v as "=name", -1.5 as n, null::text as z from unnest($1::text[]) v',
        "params": [harmless + formulas],
    }
    text = door.send(asked, Accept="text/csv").read().decode()
    header, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert header == ["'=name", "n", "z"]
    assert rows == [[value, "-1.5", ""] for value in harmless + [f"'{formula}" for formula in formulas]]
    assert '\n"",-1.5,\n' in text
    assert door.send({"sql": "select null::int as n"}, Accept="text/csv").read() == b'n\n""\n'


def test_arrow_has_real_types(door):
    sql = "select id, 1.5::numeric(4,2) as price, date '2020-01-02' as day, array[id] as ids from people where id = 2"
    table = pa.ipc.open_stream(door.send({"sql": sql}, Accept=ARROW).read()).read_all()
    assert table.to_pylist() == [{"id": 2, "price": Decimal("1.50"), "day": date(2020, 1, 2), "ids": [2]}]
    assert door.send({"sql": "select '{{1},{2}}'::int[]"}, Accept=ARROW).status == 400


COUNTERS = {
    "application/json": lambda body: len(json.loads(body)["rows"]),
    "text/csv": lambda body: len(list(csv.reader(io.StringIO(body.decode()), strict=True))) - 1,
    ARROW: lambda body: pa.ipc.open_stream(body).read_all().num_rows,
}


@pytest.mark.parametrize("accept", COUNTERS)
def test_a_stream_is_whole_or_neither_http_nor_its_parser_takes_it(door, accept):
    sql = "select a.email, md5(g::text), 1 / ($1 - g) from people a, generate_series(1, $2) g where a.id = 2"
    for rows in (0, 100_000):
        assert COUNTERS[accept](door.send({"sql": sql, "params": [0, rows]}, Accept=accept).read()) == rows
    sql = "select md5(g::text), 1 / (100000 - g) from people a, generate_series(1, 100000) g where a.id = 2"
    response = door.send({"sql": sql}, Accept=accept)
    with pytest.raises(http.client.IncompleteRead) as caught:
        response.read()
    assert b"division by zero" in caught.value.partial[-300:]
    with pytest.raises((ValueError, csv.Error, OSError)):
        COUNTERS[accept](caught.value.partial)


@pytest.mark.parametrize("accept", ["application/json", "text/csv"])
def test_a_row_is_written_alike_among_few_and_among_many(door, accept):
    texts = [
        "=1",
        " \f-1",
        "\v=1",
        "-5",
        "-5\n",
        "-1.5e+3",
        "-\u0663",
        "\uff20a",
        "a;b",
        "\n",
        "\x7f\u2028",
        "N",
    ]
    values = ", ".join([*VALUES, "false", *(f"${number}::text" for number in range(1, len(texts) + 1))])

    def body(rows):
        sql = f"select {values} from people, generate_series(1, {rows}) where id = 2"
        response = door.send({"sql": sql, "params": texts}, Accept=accept)
        assert response.status == 200
        return response.read()

    none, one = body(0), body(1)
    if accept == "text/csv":
        assert body(30) == none + one.removeprefix(none) * 30
    else:
        head = none.removesuffix(b"]}\n")
        assert body(30) == head + b",".join([one[len(head) : -3]] * 30) + b"]}\n"


@pytest.mark.parametrize("rows", [2, 100])
def test_rows_without_columns_keep_their_number(door, rows):
    asked = {"sql": f"select from people limit {rows}"}
    assert json.load(door.send(asked))["rows"] == [[]] * rows
    assert door.send(asked, Accept="text/csv").read() == b"\n" * (1 + rows)
    assert Client(door.served.url, door.key()).sql(asked["sql"]).shape == (rows, 0)
