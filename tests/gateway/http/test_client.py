import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from louver import Client, Fault, Refusal
from testbed.postgres import free_port


@pytest.fixture
def client(door):
    return Client(door.served.url + "/", api_key=door.key() + "\n")


def test_columns_have_natural_dtypes(client):
    columns = {
        "id": "int64",
        "nullif(id, 2)": "Int64",
        "id > 2": "bool",
        "nullif(id > 2, false)": "boolean",
        "id / 3.0": "float64",
        "'NaN'::numeric(5,2)": "float64",
        "12345678901234567890": "object",
        "date '2020-01-02'": "datetime64[ms]",
        "now()": "datetime64[us, UTC]",
        "interval '1 day 1 sec'": "timedelta64[us]",
        "interval '1 month'": "object",
        "'{{1},{2}}'::int[]": "object",
        "'{\"a\": 1}'::jsonb": "object",
    }
    for limit in (0, 2):
        frame = client.sql(
            f"select name, {', '.join(columns)} from people order by id limit {limit}", source="shop"
        )
        assert frame.shape == (limit, 1 + len(columns))
    assert list(map(str, frame.dtypes))[1:] == list(columns.values())
    assert frame.iloc[0, [0, 7, 10, 11, 12, 13]].tolist() == [
        "XXXX",
        Decimal(12345678901234567890),
        timedelta(days=1, seconds=1),
        pd.DateOffset(months=1, days=0, microseconds=0),
        [[1], [2]],
        {"a": 1},
    ]
    assert client.sql("select 0.10 as n", decimals=True).n.tolist() == [Decimal("0.10")]


def test_parameters_may_be_what_pandas_hands_out(client):
    ids = client.sql("select id from people order by id limit 3").id
    assert (
        client.sql("select count(*) from people where id = any($1) and id > $2", [ids, ids[0]]).iloc[0, 0]
        == 2
    )
    values = [
        date(2020, 1, 2),
        np.datetime64("2020-01-02T03:04", "ns"),
        b"\0",
        -timedelta(seconds=1.5),
        np.nan,
        pd.NaT,
    ]
    sql = "select $1::date::text, $2::timestamp::text, $3::bytea::text, extract(epoch from $4::interval), $5::float8::text, $6::date is null"
    assert client.sql(sql, values).iloc[0].tolist() == [
        "2020-01-02",
        "2020-01-02 03:04:00",
        "\\x00",
        -1.5,
        "NaN",
        True,
    ]


def test_a_private_answer_has_its_margins_and_cost(door):
    client = Client(door.served.url, api_key=door.key("ria"))
    frame = client.sql("select country, count(*) as n from people group by 1", spend=2)
    assert [(key, margin > 0) for key, margin in frame.attrs["margins"]] == [(None, True)] * 2
    assert (frame.attrs["spent"], client.budget().queries_left.tolist()) == (2, [8])


def test_errors_are_the_gateways_own(door, client):
    with pytest.raises(Refusal, match="ssn") as caught:
        client.sql("select ssn from people")
    assert caught.value.sqlstate == "42703"
    with pytest.raises(Refusal, match="division by zero"):
        client.sql(
            "select md5(g::text), 1 / (100000 - g) from people, generate_series(1, 100000) g where id = 2"
        )
    with pytest.raises(Refusal, match="over the limit"):
        client.sql(" " * (30 << 20))
    with pytest.raises(Refusal, match="API key is not valid"):
        Client(door.served.url, api_key="wrong").budget()
    with pytest.raises(Fault, match="no answer from the gateway"):
        Client(f"http://127.0.0.1:{free_port()}", api_key="any").sql("select 1")
    with pytest.raises(ValueError, match="must look like"):
        Client("127.0.0.1:8400", api_key="any")


def test_importing_the_package_loads_no_pandas():
    subprocess.run(
        [sys.executable, "-c", "import louver, sys; assert 'pandas' not in sys.modules"], check=True
    )
