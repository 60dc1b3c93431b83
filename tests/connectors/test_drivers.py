"""The connectors for SQLite, MySQL and Trino, against the real engines."""

import asyncio
import http.client
import http.server
import sqlite3
import ssl
import sys
import threading
import time
from base64 import b64encode
from contextlib import closing, contextmanager
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg
import pytest
import trustme

from louver_connectors.catalog import ForeignKey
from louver_connectors.decimals import divided, written
from louver_connectors.opening import open_store
from louver_connectors.sqlite import store as sqlite_store
from louver_connectors.store import HOLE, Layout, QueryFailed, StoreQuery, Unreachable
from louver_connectors.types import INT8, TEXT
from testbed import mariadb, trino
from testbed.postgres import free_port
from testbed.stores import Table

KINDS = ("sqlite", "mysql", "trino")
TABLES = [
    Table("people", {"id": "bigint not null", "name": "varchar(9)"}, [(1, "a")], ("id",), unique=[("name",)]),
    Table("n", {"x": "bigint"}, [(x,) for x in range(1000)], indexes=[("x",)]),
    Table("orders", {"person": "bigint", "total": "numeric(8,2)"}, references={"person": "people.id"}),
]
SLOW = "SELECT sum(a.x + b.x * c.x % (d.x + 1)) FROM {n} a, {n} b, {n} c, {n} d"
ENDLESS = "SELECT a.x FROM {n} a, {n} b, {n} c, {n} d"


class Source:
    def __init__(self, runner, url, spill, connections):
        self.run, self.store = runner.run, open_store(url, connections=connections, spill=spill)

    def table(self, name):
        return next(table for table in self.run(self.store.catalog()).tables if table.name == name)

    def cursor(self, sql, type=TEXT, timeout=60, constants=()):
        if "{n}" in sql:
            sql = sql.format(n=".".join(self.table("n").path))

        async def start():
            return self.store.execute(StoreQuery(sql), constants, Layout((type,)), timeout)

        return self.run(start())

    async def drain(self, cursor):
        values = []
        with closing(cursor):
            while batch := await cursor.fetch():
                values += batch.texts()[0].to_pylist()
        return values

    def column(self, *query, **options):
        return self.run(self.drain(self.cursor(*query, **options)))

    def sqlstate(self, *query, **options):
        with pytest.raises(QueryFailed) as failed:
            self.column(*query, **options)
        return failed.value.sqlstate


@pytest.fixture
def connect(tmp_path):
    sources = []

    def source(url, connections=1):
        sources.append(Source(runner, str(url), tmp_path, connections))
        return sources[-1]

    with asyncio.Runner() as runner:
        yield source
        for one in sources:
            runner.run(one.store.close())


@pytest.fixture(scope="module", params=KINDS)
def url(request, servers):
    return servers(request.param).load(TABLES)


def running(url):
    """How many of these tests' long queries the server is working on."""
    name = url.rpartition("/")[2]
    if url.startswith("trino"):
        sql = f"select 1 from system.runtime.queries where \"end\" is null and query like 'SELECT%{name}%'"
        return len(trino.run(url, sql))
    with mariadb.connect(url) as connection, connection.cursor() as cursor:
        return cursor.execute(
            f"select 1 from information_schema.processlist where info like '%{name}.n' ' d'"
        )


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_catalog_has_neutral_types_and_keys(connect, url):
    source = connect(url)
    people, orders = source.table("people"), source.table("orders")
    assert (people.schema, people.columns[0].type) == ("public", INT8)
    assert (orders.columns[1].type.size, orders.columns[1].type.scale) == (8, 2)
    if not url.startswith("trino"):
        assert [column.nullable for column in people.columns] == [False, True]
        assert {(i.columns, i.unique, i.primary) for i in people.indexes} == {
            (("id",), True, True),
            (("name",), True, False),
        }
        (key,) = orders.foreign_keys
        assert key == ForeignKey(key.name, ("person",), "public", "people", ("id",))


@pytest.mark.parametrize("sql", ["DELETE FROM {n}", "DROP TABLE {n}", "INSERT INTO {n} VALUES (1)"])
def test_nothing_can_be_written(connect, url, sql):
    source = connect(url)
    assert source.sqlstate(sql) == "25006"
    assert source.column("SELECT count(*) FROM {n}", INT8) == ["1000"]


def test_errors_have_sqlstates_and_leave_the_connection_usable(connect, url):
    source = connect(url)
    assert source.sqlstate("SELECT t.absent FROM {n} t") == "42703"
    assert source.sqlstate("SELECT x FROM {n}_absent") == "42P01"
    assert source.sqlstate("SELECT 'a'", INT8) == "22000"
    assert source.column("SELECT 'é😀'") == ["é😀"]


def test_each_run_of_a_statement_has_its_own_constants(connect, url):
    source = connect(url)
    sql = f"SELECT x + {HOLE}1{HOLE} FROM {{n}} WHERE x IN ({HOLE}0{HOLE}, {HOLE}1{HOLE}) ORDER BY x"
    assert source.column(sql, INT8, constants=["(3)", "(10)"]) == ["13", "20"]
    assert source.column(sql, INT8, constants=["NULL", "(1)"]) == ["2"]
    # Longer than any that SQLite's connector keeps prepared.
    assert source.column(sql, INT8, constants=["(7)" + " " * 30_000, "(0)"]) == ["0", "7"]


def test_a_timeout_stops_the_work_in_the_store(connect, url):
    source = connect(url)
    assert source.sqlstate(SLOW, INT8, timeout=1) == "57014"
    assert source.column("SELECT 'free'") == ["free"]
    if "://" in url:
        eventually(lambda: not running(url))


def test_rows_stream_and_closing_cancels(connect, url):
    source = connect(url)
    cursor = source.cursor(ENDLESS, INT8)
    assert source.run(cursor.fetch()).rows
    assert "://" not in url or running(url) == 1
    cursor.close()
    with pytest.raises(QueryFailed, match="57014"):
        source.run(cursor.fetch())
    assert source.column("SELECT 'free'") == ["free"]
    if "://" in url:
        eventually(lambda: not running(url))


def test_many_queries_share_few_connections(connect, url):
    source = connect(url, connections=2)
    cursors = [source.cursor(f"SELECT {n}", INT8) for n in range(12)]

    async def ask():
        return await asyncio.gather(*map(source.drain, cursors))

    assert source.run(ask()) == [[str(n)] for n in range(12)]


@pytest.mark.parametrize("scheme", ["mysql", "trino"])
def test_a_store_that_is_down_is_named_without_its_password(connect, scheme):
    with pytest.raises(Unreachable, match="refused") as error:
        connect(f"{scheme}://ana:hunter2@127.0.0.1:{free_port()}/shop").column("SELECT 1")
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://ana:hunter2@127.0.0.1", "must have the form mysql://"),
        ("mysql://ana:hunter2#x@127.0.0.1/shop", "%-encoded"),
        ("mysql://ana:hunter2@127.0.0.1:port/shop", "must have the form"),
        ("mysql://ana:hunter2@127.0.0.1/shop?ssl=true", 'unknown option "ssl"'),
        ("mysql://ana:hunter2@127.0.0.1/shop?sslmode=yes", "sslmode must be one of"),
        ("mysql://ana:hunter2@127.0.0.1/shop?sslrootcert=absent.pem", "cannot be read"),
        ("trino://127.0.0.1/hive", "must have the form trino://"),
        ("trino://ana:hunter2@127.0.0.1/hive?sslmode=disable", "only over TLS"),
    ],
)
def test_a_bad_url_is_explained(connect, url, cause):
    with pytest.raises(Unreachable, match=cause) as error:
        connect(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("scheme", "package"), [("mysql", "pymysql"), ("trino", "trino.auth")])
def test_a_missing_extra_is_named(connect, monkeypatch, scheme, package):
    monkeypatch.delitem(sys.modules, f"louver_connectors.{scheme}.store", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(Unreachable, match=rf"pip install .*\[{scheme}\]"):
        connect(f"{scheme}://ana@127.0.0.1/shop")


def test_division_has_postgres_digits(postgres):
    numbers = [
        "0",
        "1",
        "-3",
        "7.00",
        "0.0003",
        "9999",
        "10000",
        "12345678.9",
        "1e20",
        "2.000000000000000000001",
    ]
    with psycopg.connect(postgres.url()) as connection:
        for one in numbers:
            for other in numbers[1:]:
                (right,) = connection.execute(f"select ({one}::numeric / {other})::text").fetchone()
                assert written(divided(Decimal(one), Decimal(other))) == right


# SQLite


def sqlite_file(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        ("INTEGER", "7", "''"),
        ("INTEGER", "7", "7.5"),
        ("SMALLINT", "7", "40000"),
        ("REAL", "7", "'n/a'"),
        ("DECIMAL(6,2)", "0.1 + 0.2", "1.005"),
        ("DECIMAL(6,2)", "9999.99", "10000"),
        ("BOOLEAN", "1", "'f'"),
        ("DATE", "'2020-02-29'", "'2021-02-29'"),
        ("DATE", "'2020-02-29'", "'29/02/2020'"),
        ("DATETIME", "'2020-02-29T10:00:00Z'", "1582970400"),
        ("TEXT", "'é'", "x'00'"),
        ("TEXT", "'é'", "CAST(x'e9' AS TEXT)"),
        ("TEXT", "7", "'a' || char(0)"),
    ],
)
def test_a_value_of_another_type_is_an_error_whichever_rows_are_asked_for(
    connect, tmp_path, declared, good, bad
):
    path = tmp_path / "a b?.sqlite"
    source = connect(
        sqlite_file(path, f"create table t (id integer, x {declared}); insert into t values (1, {good})")
    )
    counting = "SELECT count(x) FROM t WHERE id = 1"
    assert source.column(counting, INT8) == ["1"]
    sqlite_file(path, f"insert into t values (2, {bad})")
    with pytest.raises(Unreachable, match=rf"column t\.x holds a value that is not of type {declared[:4]}"):
        source.column(counting, INT8)
    assert source.column("SELECT count(id) FROM t", INT8) == ["2"]


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_statement_that_stays_prepared_is_checked_again_after_each_write(connect, tmp_path, journal):
    script = f"pragma journal_mode = {journal}; create table t (x integer); insert into t values (1)"
    source = connect(path := sqlite_file(tmp_path / "a.sqlite", script))
    counting = "SELECT count(x) FROM t"
    for _ in range(2):
        assert [source.column(counting, INT8) for _ in range(2)] == [["1"]] * 2
        sqlite_file(path, "insert into t values ('')")
        for _ in range(2):
            with pytest.raises(Unreachable, match=r"t\.x holds"):
                source.column(counting, INT8)
        sqlite_file(path, "delete from t where x = ''")
    first, second = (source.column("SELECT louver_now()") for _ in range(2))
    assert first < second


def test_a_write_just_after_the_check_is_not_read(connect, tmp_path, monkeypatch):
    script = "pragma journal_mode = wal; create table t (x integer); insert into t values (1)"
    source = connect(path := sqlite_file(tmp_path / "a.sqlite", script))
    counting, values = "SELECT count(x) FROM t", sqlite_store._Reader._values
    assert source.column(counting, INT8) == ["1"]
    monkeypatch.setattr(
        sqlite_store._Reader,
        "_values",
        lambda *args: sqlite_file(path, "insert into t values ('')") and values(*args),
    )
    assert source.column(counting, INT8) == ["1"]


def test_a_view_can_mend_a_column(connect, tmp_path):
    script = """create table t (x integer); insert into t values (1), ('');
        create view v as select x from t where x <> ''; create view raw as select x from t"""
    source = connect(sqlite_file(tmp_path / "a.sqlite", script))
    assert source.column("SELECT x FROM v", INT8) == ["1"]
    with pytest.raises(Unreachable, match=r"raw\.x"):
        source.column("SELECT x FROM raw", INT8)


@pytest.mark.parametrize(
    "sql", ["ATTACH ':memory:' AS other", "PRAGMA query_only = OFF", "VACUUM INTO 'copy'"]
)
def test_the_authorizer_allows_only_reading(connect, tmp_path, monkeypatch, sql):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(QueryFailed):
        connect(sqlite_file(tmp_path / "a.sqlite", "create table t (x)")).column(sql)
    assert not (tmp_path / "copy").exists()


def test_a_file_that_is_missing_damaged_or_replaced(connect, tmp_path):
    source = connect(path := tmp_path / "a.sqlite")
    with pytest.raises(Unreachable, match="No such file"):
        source.column("SELECT 1")
    path.write_text("name,age\n" * 100)
    with pytest.raises(Unreachable, match="not a database"):
        source.column("SELECT 1")
    for word in ("one", "two"):
        script = (
            f"create table t (x text); insert into t values ('{word}'); create view v as select * from gone"
        )
        sqlite_file(tmp_path / word, script).replace(path)
        assert source.column("SELECT x FROM t") == [word]
    assert [name for name, _ in source.run(source.store.catalog()).unreadable] == ["v"]


# MySQL


def test_a_result_that_the_server_spoils_is_an_error(connect, servers):
    source = connect(servers("mysql").load([]))
    assert source.sqlstate("SELECT repeat('a', 2000000000)") == "54000"


def test_tls_the_servers_own_limits_and_a_restart(connect, tmp_path):
    authority, other = trustme.CA(), trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pair := tmp_path / "pair.pem"
    )
    authority.cert_pem.write_to_path(tmp_path / "right.pem")
    other.cert_pem.write_to_path(tmp_path / "wrong.pem")
    server = mariadb.Server(tmp_path, f"--ssl-cert={pair}", f"--ssl-key={pair}")
    url = f"{server.url}/shop"
    source = connect(f"{url}?sslrootcert={tmp_path}/right.pem")
    with server.running():
        with mariadb.connect(server.url) as admin, admin.cursor() as cursor:
            for sql in (
                "create database shop",
                "create table shop.n (x int)",
                "set global sql_select_limit = 3",
            ):
                cursor.execute(sql)
            cursor.executemany("insert into shop.n values (%s)", [(x,) for x in range(1000)])
        assert len(source.column("SELECT x FROM {n}", INT8)) == 1000
        with pytest.raises(Unreachable, match="certificate"):
            connect(f"{url}?sslrootcert={tmp_path}/wrong.pem").column("SELECT 1")
        with pytest.raises(Unreachable, match="user or password"):
            connect(url.replace("root@", "root:wrong@")).column("SELECT 1")
        cursor = source.cursor(ENDLESS, INT8)
        source.run(cursor.fetch())
    with pytest.raises(Unreachable, match="lost"):
        source.run(source.drain(cursor))
    with pytest.raises(Unreachable, match="refused"):
        source.column("SELECT 1")
    with server.running():
        assert source.column("SELECT 'back'") == ["back"]


# Trino


def test_a_query_that_an_administrator_kills_is_an_error(connect, servers):
    source = connect(url := servers("trino").load(TABLES))
    cursor = source.cursor(ENDLESS, INT8)
    source.run(cursor.fetch())
    name = url.rpartition("/")[2]
    ((query,),) = trino.run(
        url, f"select query_id from system.runtime.queries where query like 'SELECT a.x%{name}%'"
    )
    trino.run(url, f"call system.runtime.kill_query('{query}', 'enough')")
    with pytest.raises(QueryFailed, match="57014"):
        source.run(source.drain(cursor))


@contextmanager
def tls_in_front_of(url, authority, links):
    """A proxy that ends TLS and checks the password. It gives the links to further pages that scheme."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.headers["Authorization"] != f"Basic {b64encode(b'ana:hunter2').decode()}":
                return self.send_error(401)
            headers = {name: value for name, value in self.headers.items() if name.startswith("X-Trino")}
            with closing(http.client.HTTPConnection("127.0.0.1", urlsplit(url).port)) as store:
                store.request(self.command, self.path, body, headers | {"Host": self.headers["Host"]})
                reply = store.getresponse()
                self.send_response(reply.status)
                self.end_headers()
                return self.wfile.write(reply.read().replace(b"http://", links))

        do_GET = do_POST = do_DELETE = relay

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True)
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield f"trino://ana:hunter2@127.0.0.1:{proxy.server_port}{urlsplit(url).path}"
        finally:
            proxy.shutdown()


def test_trino_is_read_over_verified_tls_or_not_at_all(connect, servers, tmp_path):
    url, authority = servers("trino").load([]), trustme.CA()
    authority.cert_pem.write_to_path(right := tmp_path / "right.pem")
    trustme.CA().cert_pem.write_to_path(wrong := tmp_path / "wrong.pem")
    with tls_in_front_of(url, authority, b"https://") as secure:
        assert connect(f"{secure}?sslrootcert={right}").column("SELECT current_user") == ["ana"]
        for untrusted in (secure, f"{secure}?sslrootcert={wrong}"):
            with pytest.raises(Unreachable, match="certificate"):
                connect(untrusted).column("SELECT 1")
        with pytest.raises(Unreachable, match="refused the login"):
            connect(f"{secure.replace('hunter2', 'other')}?sslrootcert={right}").column("SELECT 1")
    with (
        tls_in_front_of(url, authority, b"http://") as secure,
        pytest.raises(Unreachable, match="without TLS"),
    ):
        connect(f"{secure}?sslrootcert={right}").column("SELECT 1")
