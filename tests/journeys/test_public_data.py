"""The main job on real data: masked rows, tokens that find their row, and a budget that stays spent."""

import csv
import json
import signal
import subprocess
from collections import Counter
from typing import NamedTuple

import psycopg
import pytest

from testbed.gateway import Served, write_policy
from testbed.postgres import program

pytestmark = pytest.mark.data

PEOPLE = """
budgets:
  research: {epsilon: 10, delta: 1e-6, queries: 3, replay: never}
users:
  ana: {roles: [support], attributes: {country: Germany, race: 3}, api_key: key-of-ana}
  ben: {roles: [researcher], api_key: key-of-ben}
"""

CHINOOK = """
sources:
  db:
    url: env:URL
    tables:
      customer:
        person: customer_id
        columns: {customer_id: public, last_name: name, email: email, phone: phone, country: public}
      invoice:
        person: customer_id
        columns:
          invoice_id: public
          customer_id: public
          billing_country: {tag: public, values: [USA, Canada, Germany]}
          total: {tag: public, between: [0, 30]}
      invoice_line:
        person: {via: invoice_id, table: invoice, key: invoice_id}
        columns: {invoice_id: public, track_id: public, quantity: public}
      track:
        person: none
        columns: {track_id: public, name: public}
tags:
  name: {default: redact}
  email: {default: token}
  phone: {default: {keep_last: 4}}
roles:
  support: {reads: [db.*], rows: {db.customer: "country = :country"}}
  researcher: {statistics: {of: [db.*], budget: research}}
"""

PUMS = """
sources:
  db:
    url: env:URL
    tables:
      PUMS_pid: &census
        person: pid
        columns:
          pid: pid
          age: age
          sex: {tag: public, values: [0, 1]}
          income: {tag: income, between: [0, 500000]}
      PUMS_dup: *census
      PUMS_null: *census
tags:
  pid: {default: token}
  age: {default: {bucket: 10}}
  income: {default: redact}
roles:
  support: {reads: [db.*], rows: {db.PUMS_pid: "race = :race"}}
  researcher: {statistics: {of: [db.*], budget: research}, sees: {income: clear}}
"""


class Store(NamedTuple):
    policy: str
    url: str
    # A statistic by group, with its true answer.
    question: str
    truth: dict[str, float]


@pytest.fixture(scope="module")
def chinook(postgres, data_dir):
    script = data_dir / "chinook" / "Chinook_PostgreSql.sql"
    load = [program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-f", script, postgres.url()]
    subprocess.run(load, check=True, capture_output=True, env={"PGCLIENTENCODING": "UTF8"})
    url, question = postgres.url("chinook"), "SELECT billing_country, sum(total) FROM invoice GROUP BY 1"
    truth = {key: float(total) for key, total in direct(url, question) if key in ("USA", "Canada", "Germany")}
    return Store(CHINOOK + PEOPLE, url, question, truth)


@pytest.fixture(scope="module")
def census(data_dir):
    def rows(name):
        with (data_dir / "pums" / f"{name}.csv").open() as file:
            return list(csv.DictReader(file))

    return {name: rows(name) for name in ("PUMS_pid", "PUMS_dup", "PUMS_null")}


@pytest.fixture(scope="module")
def pums(data_dir, census):
    truth = Counter()
    for row in census["PUMS_dup"]:
        truth[row["sex"]] += float(row["income"])
    return Store(
        PUMS + PEOPLE, str(data_dir / "pums"), "SELECT sex, sum(income) FROM PUMS_dup GROUP BY 1", truth
    )


def direct(url, sql):
    with psycopg.connect(url) as connection:
        return [tuple(map(str, row)) for row in connection.execute(sql)]


def served(store, folder):
    return Served(write_policy(folder, store.policy), env={"URL": store.url})


@pytest.fixture(scope="module")
def shop(chinook, tmp_path_factory):
    with served(chinook, tmp_path_factory.mktemp("chinook")) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def files(pums, tmp_path_factory):
    with served(pums, tmp_path_factory.mktemp("pums")) as gateway:
        yield gateway


def test_chinook_is_masked_and_filtered(ask, refusal, shop, chinook):
    real = direct(chinook.url, "SELECT customer_id, phone FROM customer WHERE country = 'Germany' ORDER BY 1")
    assert len(real) == 4
    assert ask(shop, "ana", "SELECT customer_id, last_name, phone FROM customer ORDER BY 1") == [
        (number, "XXXX", phone[-4:].rjust(len(phone), "*")) for number, phone in real
    ]
    lines = "SELECT count(*), count(DISTINCT name) FROM invoice_line JOIN track USING (track_id)"
    german = "JOIN invoice USING (invoice_id) JOIN customer USING (customer_id) WHERE country = 'Germany'"
    assert ask(shop, "ana", lines) == direct(chinook.url, f"{lines} {german}")
    assert "42703" in refusal(ask, shop, "ana", "SELECT address FROM customer")
    assert "42P01" in refusal(ask, shop, "ana", "SELECT * FROM employee")
    assert "25006" in refusal(ask, shop, "ana", "DELETE FROM invoice")
    assert "42501" in refusal(ask, shop, "ben", "SELECT country FROM customer")


def test_a_token_finds_its_row_and_the_real_value_does_not(ask, shop, chinook):
    [(real,)] = direct(chinook.url, "SELECT email FROM customer WHERE customer_id = 2")
    [(token,)] = ask(shop, "ana", "SELECT email FROM customer WHERE customer_id = 2")
    assert token != real
    assert token.count("@") == 1
    assert ask(shop, "ana", f"SELECT customer_id FROM customer WHERE email = '{token}'") == [("2",)]
    assert ask(shop, "ana", f"SELECT customer_id FROM customer WHERE email = '{real}'") == []
    assert real not in shop.log() + "".join(path.read_text() for path in shop.state.glob("audit/*"))


@pytest.mark.parametrize("table", ["PUMS_pid", "PUMS_dup", "PUMS_null"])
def test_csv_files_are_masked_and_filtered(ask, files, census, table):
    allowed = {row["pid"] for row in census["PUMS_pid"] if row["race"] == "3"}
    real = [row for row in census[table] if row["pid"] in allowed]
    seen = ask(files, "ana", f"SELECT pid, age, sex, income::int FROM {table}")
    assert Counter(row[1:] for row in seen) == Counter(
        (row["age"] and str(int(row["age"]) // 10 * 10), row["sex"], row["income"] and "0") for row in real
    )
    tokens = {row[0] for row in seen}
    assert len(tokens) == len({row["pid"] for row in real}) > 100
    assert len(tokens & allowed) < 5
    token = seen[0][0]
    found = ask(files, "ana", f"SELECT pid, age, sex, income::int FROM {table} WHERE pid = {token}")
    assert sorted(found) == sorted(row for row in seen if row[0] == token)


@pytest.mark.parametrize("name", ["chinook", "pums"])
def test_a_spent_budget_stays_spent_after_a_crash(request, name, clients, refusal, tmp_path):
    store = request.getfixturevalue(name)
    with served(store, tmp_path) as gateway:
        answers = [dict(ask(gateway, "ben", store.question)) for ask in clients]
        assert all(answer.keys() == store.truth.keys() for answer in answers)
        assert all("53400" in refusal(ask, gateway, "ben", store.question) for ask in clients)
        assert gateway.stop(signal.SIGKILL) == -signal.SIGKILL
        gateway.start()
        assert all("53400" in refusal(ask, gateway, "ben", store.question) for ask in clients)
    assert answers[0] != answers[1] != answers[2]
    largest = max(store.truth, key=store.truth.get)
    mean = sum(float(answer[largest]) for answer in answers) / 3
    assert mean == pytest.approx(store.truth[largest], rel=0.6)
    [budget] = json.loads(gateway.run("budget", "--format", "json").stdout)["budgets"]
    assert (budget["user"], budget["queries_left"]) == ("ben", 0)
    assert gateway.run("audit", "verify").returncode == 0
