"""What reaches SQLite, MySQL and Trino under a policy, and what comes back, beside PostgreSQL's answer."""

import datetime as dt
import random
import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from click.testing import CliRunner

from louver.cli import main
from louver.masks.text_tokens import TextTokens
from louver.state import State
from louver_connectors.drivers import DriverStore
from louver_connectors.sqlite.functions import install
from louver_connectors.store import QueryFailed
from testbed import mariadb
from testbed.stores import Table

KINDS = ("sqlite", "mysql", "trino")
INDEXED = ("sqlite", "mysql")

POLICY = """
version: 1
sources:
  shop:
    url: URL
    tables:
      people:
        person: code
        columns: {id: public, code: public, country: public, city: public, name: name, email: email,
          card: card, phone: phone, age: age, pay: pay, score: score, born: born, seen: seen, paid: paid,
          note: note, plan: plan, town: town, bonus: bonus, height: height}
      orders:
        person: person
        columns: {id: public, person: public, total: public}
tags:
  name: {default: redact}
  email: {default: email}
  card: {default: token}
  phone: {default: {keep_last: 3}}
  age: {default: {bucket: 10}}
  pay: {default: {bucket: 250.5}}
  score: {default: {bucket: 0.25}}
  born: {default: {truncate: year}}
  seen: {default: {truncate: month}}
  paid: {default: {truncate: day}}
  note: {default: blank}
  plan: {default: {when: "age > 40", then: {keep_first: 1}, else: {constant: "it's \\\\"}}}
  town: {default: {sql: "upper(left(value, 2))"}}
  bonus: {default: {noise: 10%}}
  height: {default: {noise: 5}}
roles:
  equal: {reads: [shop.*], rows: {shop.people: "country = :country"}}
  listed: {reads: [shop.*], rows: {shop.people: "country = any(:countries) and age between 20 and 70"}}
  like: {reads: [shop.*], rows: {shop.people: "email like '%@' || :domain or country in ('FR', 'de')"}}
  joined:
    reads: [shop.*]
    rows:
      shop.people: code in (select person from orders where total > 90) and seen < now() - interval '1 day'
users:
  ana:
    roles: [equal, listed, like, joined]
    attributes: {country: DE, countries: [DE, "FR' or '1'='1", US], domain: b.org}
"""


def tables():
    pick = random.Random(7)
    people = []
    for number in range(1, 401):
        country = pick.choice(["DE", "DE", "de", "DE ", "FR", "US", None])
        moment = dt.datetime(2001, 1, 1) + dt.timedelta(seconds=pick.randrange(6 * 10**8))
        row = {
            "id": ("integer not null", number),
            "code": ("varchar(12) not null", f"p{number}"),
            "country": ("varchar(3)", country),
            # Only rows that the first role sees have a city that is a number.
            "city": ("varchar(20)", str(number % 7 + 1) if country == "DE" else "Paris"),
            "name": ("text", f"Name {number}"),
            "email": ("varchar(40)", f"é{number}@{pick.choice(['a.org', 'b.org', 'B.org'])}"),
            "card": ("varchar(20)", str(pick.randrange(10**15, 10**16))),
            "phone": ("text", pick.choice(["12", "555-0123", "é555 ", None])),
            "age": ("integer", pick.choice([None, -3, *range(15, 90, 7)])),
            "pay": ("numeric(10,2)", Decimal(pick.randrange(-(10**5), 10**6)) / 100),
            "score": ("double precision", pick.uniform(-2, 2)),
            "born": ("date", moment.date()),
            "seen": ("timestamp", moment),
            "paid": ("timestamptz", moment.replace(tzinfo=dt.UTC)),
            "note": ("text", "secret"),
            "plan": ("text", pick.choice(["gold", "x", None])),
            "town": ("text", pick.choice(["a-b", "ü", None])),
            "bonus": ("numeric(8,2)", Decimal(pick.randrange(10**5)) / 100),
            "height": ("double precision", pick.uniform(100, 200)),
        }
        people.append([value for _, value in row.values()])
    orders = [
        (number, pick.choice("ppP") + str(pick.randrange(1, 401)), Decimal(pick.randrange(10**4)) / 100)
        for number in range(1, 801)
    ]
    columns = {name: type for name, (type, _) in row.items()}
    order_columns = {"id": "integer not null", "person": "varchar(12)", "total": "numeric(8,2)"}
    return [
        Table("people", columns, people, ("id",), indexes=[("card",), ("age",)], unique=[("code",)]),
        Table("orders", order_columns, orders, ("id",), indexes=[("person",)]),
    ]


@pytest.fixture(scope="module")
def shops(servers, gateways, tmp_path_factory):
    """A function from a kind of store to its URL and a gateway. All share their keys."""
    made = {}

    def shop(kind):
        if kind not in made:
            url = servers(kind).load(tables())
            made[kind] = url, gateways(POLICY.replace("URL", url), state)
        return made[kind]

    with State.create(tmp_path_factory.mktemp("keys") / "state") as state:
        yield shop


@pytest.fixture
def sent(monkeypatch):
    """The SQL that the stores get."""
    statements, execute = [], DriverStore.execute

    def recording(store, query, constants, *rest):
        statements.append(query.filled(constants))
        return execute(store, query, constants, *rest)

    monkeypatch.setattr(DriverStore, "execute", recording)
    return statements


@pytest.fixture
def failures(monkeypatch):
    """The errors that the stores give."""
    raised, init = [], QueryFailed.__init__
    monkeypatch.setattr(
        QueryFailed, "__init__", lambda error, *args: raised.append(args) or init(error, *args)
    )
    return raised


WHOLE = [
    ("equal", "select * from people order by id"),
    ("listed", "select id, age from people where born >= '2010-01-01' order by age desc, id limit 20"),
    ("like", "select id from people order by id"),
    ("joined", "select id, total from orders order by total, id"),
    ("equal", "select id, person from orders order by id"),
    ("equal", "select p.id, o.id from people p left join orders o on o.person = p.code order by 1, 2"),
    (
        "listed",
        "select age, count(*), count(distinct card), sum(total), avg(total), min(name), max(born) "
        "from people join orders on person = code group by age having count(*) > 1 order by age",
    ),
]


@pytest.mark.parametrize(("role", "sql"), WHOLE)
@pytest.mark.parametrize("kind", KINDS)
def test_the_store_does_all_the_work(shops, sent, kind, role, sql):
    ana = shops(kind)[1].session("ana", role)
    rows = ana.rows(sql)
    assert len(sent) == 1
    assert "In the gateway" not in ana.explain(sql)
    assert len(rows) > 4
    assert rows == shops("postgres")[1].session("ana", role).rows(sql)


@pytest.mark.parametrize("kind", KINDS)
def test_what_the_store_cannot_do_is_finished_on_filtered_rows(shops, sent, kind):
    sql = "select id, initcap(email), city::int from people where id < 50 order by id"
    assert shops(kind)[1].session("ana").rows(sql) == shops("postgres")[1].session("ana").rows(sql)
    assert all("'DE'" in statement for statement in sent)


@pytest.mark.parametrize(
    "sql",
    [
        "select count(*) from people where 1 / (length(city) - 5) <> 9",
        "select count(*) from people where id = {hidden} and 1 / (id - {hidden}) = 0",
        "select count(*) from orders where 1 / (id - {order}) <> 9",
        "select count(*) from orders where id = {order} and 1 / (id - {order}) = 0",
        "select sum(1 / (o.id - {order})) from orders o join people p on o.person = p.code",
        "select count(*) from orders a join orders b on a.id = b.id and 1 / (b.id - {order}) <> 9",
        "select count(*) from (select 1 / (id - {order}) as x from orders) s where x <> 9",
        "select count(*) from (select id from orders group by id having 1 / (id - {order}) <> 9) s",
        "select count(*) from people p where exists "
        "(select from orders where total > p.pay and 1 / (id - {order}) = 9)",
        "select count(*) from orders where case when id = {order} then 1e18 else 0 end * 1e28 * 1e28 > 0",
        "select count(*) from orders where id = {order} and total > 0.0000000000000000000000000000000000001",
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_fails_on_a_hidden_row(shops, failures, kind, sql):
    postgres = shops("postgres")[1].session("ana")
    hidden, order = (
        min(set(range(1, 400)) - set(map(int, postgres.column(f"select id from {table}"))))
        for table in ("people", "orders")
    )
    sql = sql.format(hidden=hidden, order=order)
    assert shops(kind)[1].session("ana").rows(sql) == postgres.rows(sql)
    # The gateway would hide a failure by trying another plan, but the time that takes would show.
    assert not [sqlstate for sqlstate, _ in failures if sqlstate != "57014"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_error_does_not_quote_what_a_token_stood_for(shops, kind):
    ana = shops(kind)[1].session("ana")
    token = ana.column("select card from people order by id")[0]
    outcome = ana.outcome(f"select (card = '{token}')::int + 9223372036854775807 from people")
    assert (outcome.sqlstate, outcome.message) == ("22003", "value out of range")


def test_a_long_list_of_tokens_is_turned_back_together(shops, monkeypatch):
    ana = shops("sqlite")[1].session("ana")
    rows = ana.rows("select id, card from people where card is not null order by id")[:10]
    listed = ", ".join([*(f"'{card}'" for _, card in rows), *(f"'{n:016}'" for n in range(60)), "null"])
    singly, reverse = [], TextTokens.reverse
    monkeypatch.setattr(TextTokens, "reverse", lambda *given: singly.append(given) or reverse(*given))
    found = ana.rows(f"select id, card from people where card in ({listed}) order by id")
    assert found[:10] == rows and {card for _, card in found} == {card for _, card in rows}
    assert len(singly) <= len(rows)


@pytest.mark.parametrize("type", ["integer", "bigint"])
def test_a_draft_reads_the_newest_rows_of_sqlite_by_the_key(tmp_path, monkeypatch, sent, type):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("shop.sqlite")) as connection, connection:
        connection.execute(f"create table people (id {type} primary key, note text)")
        connection.executemany("insert into people values (?, 'none')", zip(range(1000)))
    assert CliRunner().invoke(main, ["init", "shop.sqlite"]).exit_code == 0
    [newest] = [sql for sql in sent if " DESC" in sql]
    with closing(sqlite3.connect("shop.sqlite")) as connection:
        install(connection, print)
        assert [row[0] for row in connection.execute(newest)] == list(range(999, 499, -1))
        assert "TEMP B-TREE" not in str(connection.execute(f"explain query plan {newest}").fetchall())


def scanned(kind, url, sql):
    """The steps of the store's plan that read a whole table or index."""
    if kind == "sqlite":
        with closing(sqlite3.connect(url)) as connection:
            install(connection, print)
            steps = [step for *_, step in connection.execute(f"explain query plan {sql}")]
        tables = re.findall(r'"main"\."\w+" AS (t\d+)', sql)
        return [step for step in steps if step.startswith("SCAN") and step.split()[1] in tables]
    with mariadb.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute("select version()")
        exact = "nopad_bin" if "Maria" in cursor.fetchone()[0] else "0900_bin"
        cursor.execute(f"set names utf8mb4 collate utf8mb4_{exact}")
        cursor.execute(f"explain {sql}")
        access = [column[0] for column in cursor.description].index("type")
        return [step for step in cursor.fetchall() if step[access] in ("ALL", "index") and step[2][0] != "<"]


@pytest.mark.parametrize(
    "sql",
    [
        "select * from people where id = {id}",
        "select * from people where id between {id} and {id}",
        "select * from people where code = '{code}'",
        "select * from people where card = '{card}'",
        "select id from orders where person = '{code}'",
        "select total from people join orders on person = code where people.id = {id}",
    ],
)
@pytest.mark.parametrize("kind", INDEXED)
def test_look_ups_use_indexes(shops, sent, kind, sql):
    url, gateway = shops(kind)
    ana = gateway.session("ana")
    id, code, card = ana.rows("select id, code, card from people where code in (select person from orders)")[
        0
    ]
    assert scanned(kind, url, sent[-1])
    assert ana.rows(sql.format(id=id, code=code, card=card))
    assert not scanned(kind, url, sent[-1])


@pytest.mark.parametrize(
    ("sql", "column"),
    [
        ("select id, card from people", "card"),
        ("select id from people where card is not null", "card"),
        ("select id, age from people", "age"),
        ("select min(id), card from people group by card", "card"),
        ("select b.id, b.email from people a join people b on a.country = b.country where a.id = 2", "email"),
    ],
)
@pytest.mark.parametrize("kind", KINDS)
def test_row_order_follows_no_real_value(servers, gateways, kind, sql, column):
    people = tables()[0]
    people = Table(
        "people", people.columns, [(*r[:2], "DE", *r[3:]) for r in people.rows[:60]], ("id",), people.indexes
    )
    policy = POLICY.replace("URL", servers(kind).load([people, Table("orders", tables()[1].columns)]))
    ana = gateways(policy.replace('"country = :country"', "all")).session("ana")
    position = list(people.columns).index(column)
    real = [value for id in ana.column(sql) if (value := people.rows[int(id) - 1][position]) is not None]
    assert len(real) > 40
    assert real not in (sorted(real), sorted(real, reverse=True))
