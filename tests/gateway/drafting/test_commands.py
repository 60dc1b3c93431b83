import shlex
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import psycopg
import pytest
from click.testing import CliRunner

from louver.cli import main
from louver.drafting.seen import read_seen
from louver_policies.loading import load_policy
from louver_policies.model import Nobody, Person, Via
from testbed import mariadb, trino
from testbed.estates import chinook, clear_columns, estates
from testbed.gateway import Served, louver
from testbed.postgres import program
from testbed.stores import Table

SHOP = next(estates("tuned"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


def test_three_commands_lead_to_a_masked_query(servers, postgres, tmp_path):
    made = louver("init", servers("postgres").load(SHOP.tables), cwd=tmp_path)
    written = (tmp_path / "louver.yaml").read_text() + (tmp_path / "louver.seen").read_text()
    values = {v for t in SHOP.tables for row in t.rows for v in row if isinstance(v, str) and len(v) > 7}
    assert not [text for text in (postgres.password, *values) if text in written + made.stdout + made.stderr]
    assert [path.stat().st_mode & 0o777 for path in (tmp_path / ".louver-secrets").glob("*.url")] == [0o600]
    with Served(tmp_path / "louver.yaml") as gateway:
        _, url = shlex.split(made.stdout.replace(":6543/", f":{gateway.port}/"))
        query = "select first_name, country, email from customers where id = 1"
        shown = subprocess.run([program("psql"), url, "-XAtc", query], capture_output=True, text=True).stdout
    real = dict(zip(SHOP.tables[0].columns, SHOP.tables[0].rows[0], strict=True))
    assert shown.startswith(f"XXXX|{real['country']}|")
    assert real["email"] not in shown


@pytest.mark.data
def test_chinook(run, postgres, data_dir, tmp_path):
    labels, url = chinook(postgres, data_dir)
    run("init", f"chinook={url}")
    run("check")
    policy = load_policy(tmp_path / "louver.yaml")
    clear, tables = clear_columns(policy, "chinook"), policy.sources["chinook"].tables
    assert not clear & labels.personal
    assert len(clear) >= 0.8 * len(labels.harmless)
    assert tables["invoice_line"].people == {"customer": Via("invoice_id", "invoice", "invoice_id")}
    assert tables["track"].people == Nobody()


def test_several_stores_with_odd_names_and_types_pass_the_check(run, postgres, tmp_path):
    url = postgres.database("""
        create type mood as enum ('a'); create schema "Sales"; create table empty ();
        create table "Sales"."users" ("none" int primary key, "a: b" jsonb, "*" int, phone char(3), dob text,
            ip inet, m mood, tags text[], age numeric(1), email xml, at point, "NO" money, "😀" interval);
        insert into "Sales".users values (1, '{}', 1, 'a', 'b', '::1', 'a', '{a}', 1, '<a/>', '(1,1)', 1, '1 day');
        create table "a.b" (id int); create table "st*r" (id int); create view broken as select 1 / 0 as x""")
    (tmp_path / "my.files").mkdir()
    (tmp_path / "my.files/people.csv").write_text("id;wer;mail\n1;Anna Berg;a@example.org\n")
    assert "st*r is left out" in run("init", f"pg={url}", "my.files")
    assert "2 sources, 4 tables" in run("check")
    assert "Anna" not in run("query", "--source=my_files", "select * from people")


@pytest.mark.parametrize("kind", ["postgres", "duckdb", "sqlite", "mysql", "trino"])
def test_a_comment_tells_of_a_column_and_is_not_copied(run, servers, kind, tmp_path):
    url = servers(kind).load([Table("orders", {"id": "integer", "c2": "integer"}, [(1, 2)])])
    comment = "comment on column orders.c2 is 'Salary, zebra'"
    if kind == "postgres":
        psycopg.connect(url, autocommit=True).execute(comment).connection.close()
    elif kind == "duckdb":
        duckdb.connect(url).execute(comment).close()
    elif kind == "sqlite":
        with closing(sqlite3.connect(url)) as owner:
            owner.executescript('drop table orders; create table orders (\n"c2" int -- Salary, zebra\n)')
    elif kind == "mysql":
        with mariadb.connect(servers(kind).address) as owner:
            owner.query(f"alter table {url.rpartition('/')[2]}.orders modify c2 int comment 'Salary, zebra'")
    else:
        trino.run(servers(kind).address, comment.replace("orders", f"memory.{url.rpartition('/')[2]}.orders"))
    run("init", url)
    run("check")
    text = (tmp_path / "louver.yaml").read_text()
    assert ("c2: income" in text, "zebra" in text) == (True, False)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("gone.duckdb", "there is no file or folder"),
        ("oracle://a:hunter2@b/c", "must begin with postgresql://"),
        ("host=a password=hunter2", "neither a path nor a URL"),
        ("env:UNSET", "UNSET is not set"),
        (".", "has no table"),
    ],
)
def test_a_failed_init_leaves_nothing(run, tmp_path, argument, message):
    output = run("init", argument, status=1)
    assert (message in output, "hunter2" in output, list(tmp_path.iterdir())) == (True, False, [])


@pytest.fixture
def alter(tmp_path):
    def execute(sql):
        with closing(sqlite3.connect(tmp_path / "s.sqlite")) as owner:
            owner.executescript(sql)

    execute("create table customers (id integer primary key, email text, status text, country text)")
    return execute


def test_a_rescan_only_adds(run, alter, tmp_path):
    run("init", "s.sqlite")
    assert "already" in run("init", "s.sqlite", status=1)
    path = tmp_path / "louver.yaml"
    mine = (
        path.read_text()
        .replace("          status: public\n", "")
        .replace("country: public", "country: email # mine")
    )
    path.write_bytes(saved := mine.replace("\n", "\r\n").encode("utf-8-sig"))
    assert ("nothing new" in run("scan"), path.read_bytes()) == (True, saved)
    alter(
        "alter table customers add x7 text; create table orders (id int, customer_id int references customers)"
    )
    assert ("+          x7: unsure" in run("scan", "--dry-run"), path.read_bytes()) == (True, saved)
    run("scan")
    after = iter(path.read_bytes().splitlines(keepends=True))
    assert all(line in after for line in saved.splitlines(keepends=True))
    tables = load_policy(path).sources["s"].tables
    assert list(tables["customers"].columns) == ["id", "email", "country", "x7"]
    assert tables["orders"].people == {"person": Person("customer_id")}
    assert "+          status: public" in run("scan", "--all")
    run("check")
    assert run("audit", "show").count("scan") == 4


def test_a_scan_follows_the_authors_files_tags_and_filters(run, alter, tmp_path):
    (tmp_path / "t.yaml").write_text(
        "sources: {s: {tables: {Customers: {people: {buyer: ID}, columns: {ID: who, gone: public}}}}}"
    )
    (tmp_path / "louver.yaml").write_text(
        "include: t.yaml\nsources: {s: {url: s.sqlite}}\ntags: {who: {default: token}, email: {default: clear}}\n"
        "roles: {r: {reads: s.*, rows: {s.Customers: id > 1}}}\n"
    )
    alter("create table orders (customer_id int references customers); create table zz (a text)")
    output = run("scan")
    assert "zz is left out, as no filter of role r would cover it" in output
    assert "gone is in the policy, but no longer in the store" in output
    tables = load_policy(tmp_path / "louver.yaml").roles["r"].tables["s"]
    assert list(tables["Customers"].columns) == ["ID", "gone", "status", "country"]
    assert (tables["orders"].columns["customer_id"].tag, len(tables["orders"].filters)) == ("who", 1)
    assert "zz is left out" in run("scan")


def test_a_scan_of_postgres_samples_the_new_columns(run, postgres):
    run("init", url := postgres.database("create table orders as select 1 as id"))
    with psycopg.connect(url) as owner:
        owner.execute("alter table orders add status text default 'ada@example.org'")
    assert "+          status: email" in run("scan")


def test_the_record_of_version_1_opens(tmp_path):
    (tmp_path / "louver.seen").write_text('{"version": 1, "sources": {"s": {"t": ["a"]}}}')
    assert read_seen(tmp_path / "louver.yaml") == {"s": {"t": ["a"]}}
