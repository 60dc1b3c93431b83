import gzip
import json
import socket
import time
from urllib.parse import urlsplit

import psycopg
import pytest


def test_rows_are_masked_and_filtered_and_a_token_finds_its_row(door):
    answer = door.sql("select id, name, email from people order by id limit 1", source="shop")
    assert answer["columns"][:2] == [{"name": "id", "type": "integer"}, {"name": "name", "type": "text"}]
    ((number, name, token),) = answer["rows"]
    assert (number, name, list(answer)) == (2, "XXXX", ["columns", "rows"])
    assert token != "p2@example.org"
    assert door.sql("select id from people where email = $1", params=[token])["rows"] == [[2]]
    assert door.sql("select name from people where id = 1", role="auditor")["rows"] == [["Name 1"]]
    assert json.load(door.send({"tag": "email", "value": "p2@example.org"}, "/v1/tokens/look-up")) == {
        "token": token
    }
    asked = {"token": token, "reason": "a refund"}
    assert json.load(door.send(asked, "/v1/tokens/reveal")) == {"value": "p2@example.org"}
    assert door.send(asked | {"role": "auditor"}, "/v1/tokens/reveal").status == 403


@pytest.mark.parametrize(
    ("sql", "params", "row"),
    [
        (
            "select $1, $2, $3, $4, $5::int",
            [1, 2**40, True, "' or 1=1 --", None],
            [1, 2**40, True, "' or 1=1 --", None],
        ),
        ("select id * $1 from people where id = $2", [1.5, "2"], [3.0]),
        ("select count(*) from people where id = any($1)", [[2, 3, 4, None]], [2]),
        (
            "select $1::text[], $2::int[]",
            [['a"b', "NULL", ""], [[1], [2]]],
            [['a"b', "NULL", ""], [[1], [2]]],
        ),
        ("select $1::jsonb -> 'a', $2::json", [{"a": [1.5]}, [1, "x"]], [[1.5], [1, "x"]]),
    ],
)
def test_parameters(door, sql, params, row):
    answer = door.sql(sql, params=params)
    assert answer.get("rows") == [row], answer


def test_no_digit_of_a_decimal_is_lost_either_way(door):
    digits = b"12345678901234567890.1234567890120"
    assert b'"rows":[[%b]]' % digits in door.send(b'{"sql": "select $1", "params": [%b]}' % digits).read()


@pytest.mark.parametrize(
    ("body", "status", "sqlstate", "detail"),
    [
        ({"sql": "select ssn from people"}, 400, "42703", "does not exist"),
        ({"sql": "selec 1"}, 400, "42601", "syntax"),
        ({"sql": "delete from people"}, 403, "25006", ""),
        ({"sql": "select 1 / (id - 2000) from people"}, 400, "22012", "division by zero"),
        ({"sql": "select 1", "role": "researcher"}, 403, "42501", "researcher"),
        ({"sql": "select 1", "source": "other"}, 400, "3D000", "other"),
        ({"sql": "select 1", "spend": -1}, 400, "22023", "spend"),
        (b'{"sql": "select 1", "spend": 1e999999999}', 400, "22023", "spend"),
        ({"sql": "select 1", "spend": "NaN"}, 400, "22023", "spend"),
        ({"sql": "select 1; delete from people"}, 403, "25006", ""),
        ({"sql": "select 1", "timezone": "Nowhere"}, 400, "22023", "Nowhere"),
        ({"sql": "select $1::int, $2::int", "params": [1]}, 400, "08P01", "takes 2 parameters"),
        ({"sql": "select $1::int"}, 400, "42P02", "$1"),
        ({"sql": "select $1::int[]", "params": [[[1], 2]]}, 400, "22023", "rectangular"),
        ({"sql": "select 'a\0b'"}, 400, "22021", "U+0000"),
        ({"sql": "select 1", "rol": "auditor"}, 400, "08P01", "unknown field `rol`"),
        ({"sql": 1}, 400, "08P01", "$.sql"),
        ({}, 400, "08P01", "missing required field `sql`"),
        (b"select 1", 400, "08P01", "JSON is malformed"),
        (b'{"sql": "\xff"}', 400, "08P01", "UTF-8"),
        (b'{"sql": "select $1", "params": [1e99999999999999999999]}', 400, "08P01", "body"),
        (b'{"sql": "", "params": ' + b"[" * 100_000, 400, "08P01", "nested too deeply"),
        (b" " * (5 << 20), 413, "54000", "4 MB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_problems_that_name_the_cause(door, body, status, sqlstate, detail):
    response = door.send(body)
    problem = json.load(response)
    assert (response.status, problem["status"], problem["sqlstate"]) == (status, status, sqlstate), problem
    assert detail in problem["detail"]
    assert response.headers["Content-Type"] == "application/problem+json"


def test_a_body_may_have_a_byte_order_mark_or_be_compressed_within_the_limit(door):
    assert door.send(b'\xef\xbb\xbf{"sql": "select 1"}').status == 200
    zipped = {"Content-Encoding": "gzip"}
    assert door.send(gzip.compress(b'{"sql": "select 1"}'), **zipped).status == 200
    assert door.send(gzip.compress(b" " * (50 << 20)), **zipped).status == 413
    assert door.send(b"not gzip at all", **zipped).status == 400


def test_routes_methods_keys_and_formats(door):
    for path, body in [
        ("/v1/sql", {}),
        ("/v1/budget", None),
        ("/v1/tokens/reveal", {}),
        ("/v1/tokens/look-up", {}),
    ]:
        for user in (None, "nobody"):
            response = door.send(body, path, user)
            assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert json.load(door.send(path="/v9"))["status"] == 404
    assert door.send().headers["Allow"] == "POST"
    assert door.send({"sql": "select 1"}, Accept="image/png, text/csv;q=0.0").status == 406
    for accept, media in [("*/*, text/csv", "text/csv"), ("text/csv;q=0.5, */*;q=0.9", "application/json")]:
        assert door.send({"sql": "select 1"}, Accept=accept).headers.get_content_type() == media


def test_a_malformed_request_does_not_put_its_key_in_the_log(door):
    with socket.create_connection(("127.0.0.1", urlsplit(door.served.url).port)) as plug:
        plug.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {door.key()}\r\n\r\n".encode())
        assert b" 400 " in plug.recv(100)
    assert door.key() not in door.served.log()


def test_a_throttled_user_is_told_when_to_return(door):
    responses = [door.send({"sql": "select 1"}, user="hal") for _ in range(4)]
    assert (responses[0].status, responses[-1].status) == (200, 429)
    assert 1 <= int(responses[-1].headers["Retry-After"]) <= 3600


def test_statistics_carry_margins_until_the_budget_is_spent(door):
    answer = door.sql("select country, count(*) from people group by 1 order by 1", "rex", spend=9)
    assert [row[0] for row in answer["rows"]] == ["DE", "FR"]
    privacy = answer["privacy"]
    assert (privacy["spent"], privacy["queries_left"], privacy["margins"][0][0]) == (9, 1, None)
    assert abs(answer["rows"][0][1] - 1000) < 4 * privacy["margins"][0][1]
    (budget,) = json.load(door.send(path="/v1/budget", user="rex"))["budgets"]
    assert (budget["name"], budget["queries_left"], budget["epsilon"]) == ("research", 1, 3)
    as_csv = door.send({"sql": "select count(*) from people"}, user="rex", Accept="text/csv")
    assert json.loads(as_csv.headers["Louver-Privacy"])["queries_left"] == 0
    spent = door.sql("select count(*) from people where id > 5", "rex")
    assert (spent["status"], spent["sqlstate"]) == (403, "53400")


SLOW = "select count(*) from people a, people b, people c, people d"


def test_a_timeout_is_a_504(door):
    assert door.sql(SLOW, role="auditor")["status"] == 504


@pytest.mark.parametrize("sql", [SLOW, "select a.id from people a, people b, people c"])
def test_hanging_up_stops_the_query(door, sql):
    active = (
        "SELECT count(*) > 1 FROM pg_stat_activity WHERE state = 'active' AND datname = current_database()"
    )

    def becomes(running):
        deadline = time.monotonic() + 20
        while watcher.execute(active).fetchone()[0] != running and time.monotonic() < deadline:
            time.sleep(0.02)
        return time.monotonic() < deadline

    with psycopg.connect(door.shop, autocommit=True) as watcher:
        assert becomes(False)
        connection = door.start({"sql": sql})
        assert becomes(True)
        connection.close()
        assert becomes(False)


def test_probes_need_no_key(door):
    door.sql("select 1")
    assert [door.send(path=path, user=None).status for path in ("/livez", "/readyz")] == [200, 200]
    assert b"# TYPE louver_" in door.send(path="/metrics", user=None).read()
