"""The examples in docs/ run, on the policy that docs/policy.md begins with. Joint sources have their own test."""

import json
import re
from datetime import date, timedelta
from urllib.request import Request, urlopen

import duckdb
import numpy as np
import openai
import pandas
import psycopg
import pytest
import sqlalchemy
from sklearn.linear_model import LogisticRegression

from louver import Client
from testbed.cloud import WORKER_KEY, Worker
from testbed.leaky import Recall, serving
from testbed.manual import PAGES, ROOT, Terminal, blocks, commands, policies, scripts
from testbed.sign_on import sign_on
from testbed.upstream import Upstream

SHOP = """
CREATE EXTENSION fuzzystrmatch;
CREATE FUNCTION hex(text) RETURNS text RETURN encode($1::bytea, 'hex');
CREATE TABLE customers AS SELECT n AS id, 'Ann Lee' || chr(97 + n % 26) AS name, 'c' || n || '@example.org' AS email,
    '4111111111111111' AS card, date '1970-01-01' + n AS born, (ARRAY['DE', 'FR'])[1 + n % 2] AS country
    FROM generate_series(1, 4000) n;
ALTER TABLE customers ADD PRIMARY KEY (id);
CREATE TABLE orders AS SELECT id, id AS customer_id, email, 10 + id % 90 AS total FROM customers;
ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE TABLE order_lines AS SELECT id AS order_id, 1 AS product_id, 2 AS quantity FROM orders;
CREATE TABLE products AS SELECT 1 AS id, 'Kettle' AS title;
CREATE TABLE refunds AS SELECT 2 AS customer_id;
CREATE SCHEMA hr CREATE TABLE staff (id int);
CREATE TABLE loans AS SELECT id, 20 + id % 50 AS age, id * 7919 % 90000 AS income, id % 3 AS job,
    CASE WHEN id % 50 > 24 THEN 'paid' ELSE 'lost' END AS outcome FROM customers;
CREATE TABLE patients AS SELECT id, 20 + id % 50 AS age, (10115 + id % 7)::text AS zip, (ARRAY['f', 'm'])[1 + id / 2 % 2] AS sex,
    (ARRAY['flu', 'gout', 'none'])[1 + id % 3] AS illness, id / 4 % 2 AS diagnosis FROM customers WHERE id <= 1000;
"""
# What other pages take for granted, beside the policy that they extend.
POLICY = (
    blocks("policy", "yaml")[0],
    """
    sources:
      shop:
        tables:
          orders: {columns: {email: email}}
          refunds: {person: customer_id, columns: {customer_id: public}}
          hr.staff: {person: none, columns: {id: public}}
          loans: {person: id, columns: {age: public, income: public, job: public, outcome: public}}
          patients:
            person: id
            columns: {id: public, age: public, zip: public, sex: public, illness: public, diagnosis: public}
    tags: {account: {default: token}}
    roles:
      support: {looks_up: [email]}
      developer: {reads: [shop.*]}
    users:
      ana: {roles: [researcher, developer]}
    """,
)
FILES = {
    "train": "SELECT age, income, job, outcome FROM loans WHERE id <= 60",
    "test": "SELECT age, income, job, outcome FROM loans WHERE id > 3940",
    "checked": "SELECT age, income, job, outcome FROM loans WHERE id BETWEEN 201 AND 260",
    "synthetic": "SELECT age, income, job, outcome FROM loans WHERE id BETWEEN 301 AND 360",
    "applicants": "SELECT age, income, job FROM loans WHERE id IN (2, 48) ORDER BY id",
    "known": "SELECT id, diagnosis FROM patients",
}
KEY = "the-api-key-of-ana-in-this-test"


@pytest.fixture(scope="module")
def shop(postgres):
    return postgres.database(SHOP)


@pytest.fixture(scope="module")
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(scope="module")
def provider():
    with sign_on() as provider:
        yield provider


@pytest.fixture(scope="module")
def open_terminal(shop, upstream, provider, tmp_path_factory):
    """Gives a function that saves the policy, with more parts, in a new folder."""
    names = {
        "postgresql://reader:PASSWORD@db.example.org/shop": shop,
        "https://api.openai.com/v1": upstream.url,
        "http://127.0.0.1:8080": upstream.url.removesuffix("/v1"),
        "http://127.0.0.1:8500": upstream.url.removesuffix("/v1"),
        "https://login.example.org/realms/staff": provider.issuer,
        "2027-06-30": str(date.today() + timedelta(9)),
    }
    variables = dict.fromkeys(("ANA_KEY", "KEY", "PGPASSWORD", "OPENAI_KEY"), KEY)
    variables |= {"SHOP_URL": shop, "LOUVER_WORKER_KEY": WORKER_KEY}
    variables |= dict.fromkeys(("LLM_URL", "GUARD_WEBHOOK"), upstream.url)

    def open_terminal(*parts, also={}):  # noqa: B006
        terminal = Terminal(tmp_path_factory.mktemp("manual"), names | also, **variables)
        terminal.save(*POLICY, *parts)
        return terminal

    return open_terminal


@pytest.fixture
def terminal(open_terminal, upstream):
    upstream.reset()
    with open_terminal() as terminal:
        terminal.run("louver state create")
        yield terminal


@pytest.fixture(scope="module")
def served(open_terminal, tmp_path_factory):
    """One gateway for the pages that need one. ana's first role may do all that they show."""
    pages = "access", "console", "models", "classifiers", "encrypted"
    more = """
        roles: {support: {models: [assistant, credit], workers: [cloud]}, researcher: {workers: [cloud]}}
        workers: {cloud: {models: [credit]}}
        users: {cy: {roles: [analyst]}}
    """
    worker = Worker(tmp_path_factory.mktemp("worker"))
    at = {"http://127.0.0.1:8500": f"http://127.0.0.1:{worker.port}"}
    try:
        with open_terminal(*(next(policies(page)) for page in pages), more, also=at) as terminal:
            terminal.run("louver serve")
            yield terminal
    finally:
        worker.stop()


def key_for(terminal, user):
    return terminal.run(f"louver api-keys create {user}").strip()


# Those of DuckDB and joint sources have other stores, and so their own tests.
@pytest.mark.parametrize(
    "page", [page.stem for page in PAGES[2:] if blocks(page, "yaml") and page.stem not in ("duckdb", "joint")]
)
def test_the_policies_pass_the_check(open_terminal, page):
    needs = {"assessing": ["models", "classifiers"], "console": ["access"]}.get(page, [])
    parts = [next(policies(other)) for other in needs] + list(policies(page))
    terminal = open_terminal(*parts, also={"/srv/models/distilbert-NER": "dslim/distilbert-NER"})
    assert "is valid" in terminal.run("louver check")


def test_duckdb(tmp_path):
    duckdb.connect(tmp_path / "shop.duckdb").execute("CREATE TABLE orders AS SELECT 1 AS id").close()
    (tmp_path / "data" / "census").mkdir(parents=True)
    (tmp_path / "data" / "census" / "orders.csv").write_text("id\n1\n")
    terminal = Terminal(tmp_path, {"...": "{orders: {columns: {id: public}}}"})
    terminal.save(*policies("duckdb"))
    assert "2 sources, 2 tables" in terminal.run("louver check")


def test_clients(served):
    served.run(*commands("clients"))
    served.execute(
        *blocks("clients", "python"), names := {"key": KEY, "pandas": pandas, "sqlalchemy": sqlalchemy}
    )
    assert len(names["frame"]) == 2000


def test_http(served):
    assert '"rows":[[2,' in served.run(*commands("http"))
    served.execute(*blocks("http", "python"), names := {"key": KEY})
    assert list(names["frame"]["id"]) == [2]
    assert len(names["counts"].attrs["margins"]) == 3


def test_console(served):
    assert "customers" in served.run(f"export KEY={key_for(served, 'root')}", *commands("console"))


def test_agents(served):
    [server] = json.loads(served.typed(*blocks("agents", "json")).replace("KEY", KEY))["mcpServers"].values()
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    with urlopen(Request(server["url"], json.dumps(call).encode(), server["headers"])) as reply:
        tools = [tool["name"] for tool in json.load(reply)["result"]["tools"]]
    assert tools == re.findall(r"^\| `(\w+)` \|", (ROOT / "docs" / "agents.md").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("page", "role"), [("masks", "support"), ("statistics", "researcher")])
def test_sql(served, page, role):
    statements = "".join(blocks(page, "sql")).split(";\n")[:-1]
    with psycopg.connect(served.gateway.dsn("ana", KEY, "shop"), autocommit=True) as connection:
        connection.execute(f"SET ROLE {role}")
        assert {bool(connection.execute(statement).description) for statement in statements} == {True}


def test_access(served, provider):
    (create, listing, revoke), signed_on = scripts("access")
    key = served.run(create)
    served.names["lvr1_3f9a1c07be52"] = key_id = key.rpartition("_")[0]
    assert key_id in served.run(listing, revoke)
    token = provider.token("eva", realm_access={"roles": ["support"]}, amr=["mfa"], country="DE")
    assert '"rows":[[1]]' in served.run(f"export TOKEN={token}", *signed_on)
    acting, ending = blocks("access", "sql")[0].splitlines()
    with psycopg.connect(
        served.gateway.dsn("dashboards", key_for(served, "dashboards"), "shop")
    ) as connection:
        connection.execute(acting)
        assert connection.execute("SELECT DISTINCT country FROM customers").fetchall() == [("DE",)]
        connection.execute(ending)
        with pytest.raises(psycopg.Error):
            connection.execute("SELECT country FROM customers")


def test_models(served, upstream):
    upstream.reset()
    served.execute(*blocks("models", "python"), {"openai": openai, "ana_key": KEY})
    assert "I'm [NAME_" in upstream.received[-1].body["messages"][0]["content"]


def test_classifiers(served, upstream):
    upstream.handler = serving(upstream, {"credit": lambda rows: rows[:, 2:] / 10_000})
    shown = json.loads(blocks("classifiers", "", "console")[0].splitlines()[-1])
    assert json.loads(served.run(*commands("classifiers"))) | {"id": shown["id"]} == shown


def test_encrypted(served):
    table, tally, predictions, look_ups = blocks("encrypted", "python")
    others = [Client(served.gateway.url, key_for(served, user)) for user in ("ben", "cy")]
    features = np.array([[0.0], [1.0]])
    names = {"key": KEY, "features": features, "fitted": LogisticRegression().fit(features, [0, 1])}
    names |= {"other_client": others[0], "bens_cloud": others[0].encrypted("cloud", keys=served.folder / "b")}

    def last_value(program):
        *lines, last = program.splitlines()
        served.execute("\n".join([*lines, f"value = {last}"]), names)
        return names["value"]

    assert sorted(last_value(table).iloc[:, 1]) == [2, 4]
    opening, _, closing = tally.rstrip().rpartition("\n")
    served.execute(opening, names)
    for cloud in names["cloud"], others[1].encrypted("cloud"):
        cloud.vote(names["invitation"], "salad")
    assert last_value(closing).to_dict() == {"pizza": 1, "salad": 2}
    assert last_value(predictions) == pytest.approx(names["fitted"].predict_proba(features)[:, 1], abs=1e-3)
    assert last_value(look_ups) is False


def test_commands(terminal):
    (terminal.folder / "revenue.sql").write_text("SELECT sum(total) FROM orders")
    terminal.names["--param 7"] = "--param 8"
    printed = terminal.run(*commands("commands"))
    assert "XXX" not in printed and "Ann Lee" in printed and '"spent":5' in printed


def test_guard(terminal):
    terminal.run("louver guard block ana")
    assert "user ana" in terminal.run(*commands("guard"))


def test_reviewing(terminal):
    terminal.run(
        "git init -q && git add louver.yaml && git -c user.name=a -c user.email=a@b commit -qm Begin"
    )
    terminal.run("git update-ref refs/remotes/origin/main HEAD")
    terminal.save(*POLICY, "roles: {support: {sees: {email: clear}}}")
    checkout, diff = commands("reviewing")
    terminal.run(checkout)
    assert "shop.customers.email" in terminal.run(diff, status=1)


def test_state(open_terminal, postgres):
    making, sharing, backing_up, keying, verifying = scripts("state")
    terminal = open_terminal(also={"/srv/louver": "restored", "master.key": ".louver/master.key"})
    assert "intact" in terminal.run(*making, *backing_up, *verifying)
    assert (terminal.folder / "restored" / "state.db").exists()
    terminal.run(*keying, "louver state create --state keyed")
    assert {file.name for file in (terminal.folder / "keyed").iterdir()} & {"state.db", "master.key"} == {
        "state.db"
    }
    url = postgres.database()
    open_terminal(also={re.search(r"postgresql:\S+", sharing[0])[0]: url}).run(*sharing)
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT count(*) FROM louver.charges").fetchone() == (0,)


def test_keys(terminal):
    split, serve = commands("keys")
    terminal.run(split)
    shares = re.findall(r"/run/[^\s,]+", serve), map(str, (terminal.folder / "shares").iterdir())
    terminal.names |= dict(zip(*shares, strict=False))
    terminal.run(serve)
    assert not (terminal.gateway.state / "master.key").exists()
    assert terminal.run("curl http://127.0.0.1:8400/readyz --fail")


def test_releases(terminal, postgres):
    terminal.names["postgresql://dev@localhost/shop_dev"] = copy = postgres.url("shop_dev")
    terminal.run(*(f"{line} --user ana" for line in commands("releases")))
    with psycopg.connect(copy) as connection:
        assert connection.execute("SELECT DISTINCT name FROM customers").fetchall() == [("XXXX",)]
    assert pandas.read_csv(terminal.folder / "patients.csv").groupby(["age", "zip", "sex"]).size().min() >= 10
    assert "illness" in pandas.read_csv(terminal.folder / "synthetic.csv")


def test_training_and_assessing(terminal, shop, upstream):
    with psycopg.connect(shop) as connection:
        for name, rows in FILES.items():
            with connection.cursor().copy(f"COPY ({rows}) TO STDOUT (FORMAT csv, HEADER)") as copy:
                (terminal.folder / f"{name}.csv").write_bytes(b"".join(copy))
    terminal.names["--user ana"] = "--user ben"
    assert "lost\npaid\n" in terminal.run(*commands("training"))
    names = {"frame": pandas.read_csv(terminal.folder / "test.csv")}
    terminal.execute(*blocks("training", "python"), names)
    assert names["chances"].shape == (60, 2)

    models = {
        "credit": lambda rows: (rows[:, :1] > 44) * 0.8 + 0.1,
        "gpt-4o-mini": Recall(["Note: 0123456789"]),
    }
    upstream.handler = serving(upstream, models)
    parts = (next(policies(page)) for page in ("models", "classifiers", "assessing"))
    terminal.save(*POLICY, *parts, "detection: {ner: none}")
    terminal.names |= {
        "membership ...": "membership --model credit.json --members train.csv --others test.csv --target outcome",
        "evasion ...": "evasion --model credit.json --data test.csv --target outcome",
        "--model assistant": "--model assistant --user olga",
        "--text note": "--text outcome --rows 20",
        "--canaries canaries.txt": "--canaries canaries.txt --queries 5 --references 20",
        # Whether so small a model shows a weakness is a matter of chance.
        " --check": "",
    }
    assert "exposure" in terminal.run(*commands("assessing"))
    assert "evasion" in (terminal.folder / "report.html").read_text().lower()
