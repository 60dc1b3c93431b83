import asyncio
import csv
import io
import sqlite3
from collections import Counter
from contextlib import closing
from urllib.parse import urlsplit

import duckdb
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pymysql
import pytest

from louver.errors import Refusal
from louver.pipeline import Gateway
from louver.pipeline.jobs.releases import releasing
from louver.state import State
from louver_connectors.opening import open_store
from louver_policies.loading import load_policy
from testbed.stores import Table

TABLES = ("doses", "drugs", "patients", "visits")


def seen(home, table, role="doctor"):
    """What a query shows, through the ordinary door."""
    done = home.louver("query", f"select * from {table}", "--format", "csv", "--role", role)
    assert done.exit_code == 0, done.stderr
    return sorted(map(tuple, csv.reader(io.StringIO(done.stdout))))


def parquet(home, folder):
    return {name: pq.read_table(home.out / folder / f"{name}.parquet").to_pylist() for name in TABLES}


def catalog(url, tmp_path):
    async def read():
        store = open_store(str(url), connections=1, spill=tmp_path / "spill")
        try:
            return {table.name: table for table in (await store.catalog()).tables}
        finally:
            await store.close()

    return asyncio.run(read())


def test_files_hold_the_roles_view_whatever_its_limits(home):
    home.clinic().release("copy --out p")
    assert set(home.files()) == {"p", "p/report.html", *(f"p/{name}.parquet" for name in TABLES)}
    found = parquet(home, "p")
    assert [len(found[table.name]) for table in home.tables] == [len(table.rows) for table in home.tables]
    assert {(row["name"], row["email"]) for row in found["patients"]} == {("XXXX", "pXXX@XXXX.com")}
    ids = {row["id"] for row in found["patients"]}
    assert {row["patient_id"] for row in found["visits"]} < ids != set(range(1, 301))
    types = pq.read_schema(home.out / "p/patients.parquet")
    assert [types.field(name).type for name in ("age", "joined", "pay")] == [
        pa.int32(),
        pa.date32(),
        pa.decimal128(8, 2),
    ]
    home.release("copy --role local --format csv --out c")
    for name in ("doses", "drugs", "visits"):
        with (home.out / "c" / f"{name}.csv").open(newline="") as file:
            assert sorted(map(tuple, csv.reader(file))) == seen(home, name, "local")
    assert {row["city"] for row in home.rows("c/patients.csv")} == {"Bonn"}
    assert "gets only statistics" in home.refusal("copy --role analyst --out s")


def test_a_key_that_masks_break_is_told_of(home):
    home.clinic().policy["sources"]["clinic"]["tables"]["visits"]["columns"]["patient_id"] = "public"
    said = home.use(home.policy).release("copy --out c.sqlite")
    assert "visits(patient_id) to patients(id) no longer joins" in said
    assert "Left out the foreign key from visits(patient_id)" in said


@pytest.mark.parametrize("source", ["duckdb", "postgres", "mysql"])
def test_a_sample_is_of_whole_people(home, servers, source):
    home.clinic(servers(source)).release("copy --role doctor --sample 10% --out s")
    found = parquet(home, "s")
    people = {row["id"] for row in found["patients"]}
    visits = {visit[0] for visit in home.tables[2].rows if visit[1] in people}
    assert (len(people), len(found["drugs"])) == (30, 3)
    assert {row["id"] for row in found["visits"]} == visits
    assert Counter(row["visit_id"] for row in found["doses"]) == dict.fromkeys(visits, 2)
    home.release("copy --role stranger --sample 0.1 --out again")
    assert {row["id"] for row in parquet(home, "again")["visits"]} == visits


def test_a_sample_brings_those_whom_it_refers_to(home):
    users = Table("users", {"id": "integer", "boss": "integer"}, [(n, n // 3 or None) for n in range(1, 501)], ("id",), references={"boss": "users.id"})  # fmt: skip
    pairs = [(n, (n * step) % 500 + 1) for n in range(1, 501) for step in (7, 11, 13)]
    mails = Table("mails", {"sender": "integer", "reader": "integer"}, pairs, references={"sender": "users.id", "reader": "users.id"})  # fmt: skip
    for tables in ([users], [users, mails]):
        said = home.people(tables, kind="sqlite").release("copy --sample 20% --overwrite --out s.sqlite")
        with closing(sqlite3.connect(home.out / "s.sqlite")) as copy:
            assert 100 <= copy.execute("select count(*) from users").fetchone()[0] <= 106
            assert copy.execute("pragma foreign_key_list(users)").fetchall()
            assert not copy.execute("pragma foreign_key_check").fetchall()
        assert ("rows of mails are left out" in said) == (mails in tables)


@pytest.mark.parametrize(("mask", "people"), [("clear", 2), ("hidden", 1), ("redact", 1)])
def test_a_sample_follows_no_reference_that_the_role_cannot(home, mask, people):
    users = Table("users", {"id": "integer", "lover": "integer"}, [(n, n ^ 1) for n in range(50)], ("id",), references={"lover": "users.id"})  # fmt: skip
    home.people([users], {"lover": "private"}).policy["tags"] = {"private": {"default": mask}}
    home.use(home.policy).release("copy --sample 2% --format csv --out s")
    assert len(home.rows("s/users.csv")) == people


@pytest.mark.parametrize(
    ("source", "target"),
    [("postgres", "postgres"), ("mysql", "mysql"), ("duckdb", "duckdb"), ("sqlite", "sqlite"), ("sqlite", "mysql"), ("postgres", "sqlite")],
)  # fmt: skip
def test_a_new_database_has_the_rows_keys_indexes_and_types(home, servers, tmp_path, source, target):
    home.clinic(servers(source))
    url = home.out / f"new.{target}" if target in ("duckdb", "sqlite") else servers(target).load([]) + "_new"
    said = home.release("copy --role local --out", url)
    assert "patients(email) is no longer unique" in said
    assert "Left out" not in said
    old, new = catalog(home.url, tmp_path), catalog(url, tmp_path)
    assert set(new) == set(TABLES)
    for name, table in new.items():
        keys = [
            {(key.columns, key.table, key.keys) for key in own.foreign_keys} for own in (table, old[name])
        ]
        assert keys[0] == keys[1]
        indexes = [{(index.columns, index.primary) for index in own.indexes} for own in (table, old[name])]
        assert indexes[0] >= indexes[1]
        if source == target:
            assert [(c.name, c.type, c.nullable) for c in table.columns] == [
                (c.name, c.type, c.nullable) for c in old[name].columns
            ]
    assert "already exists" in home.refusal("copy --out", url)
    home.release("copy --role local --overwrite --out", url)
    home.release("copy --role local --format csv --out old")
    home.policy["sources"]["clinic"]["url"] = str(url)
    home.use(home.policy).release("copy --role doctor --format csv --out new")
    for name in TABLES:
        assert sorted(map(str, home.rows(f"new/{name}.csv"))) == sorted(
            map(str, home.rows(f"old/{name}.csv"))
        )
    assert "source" in home.refusal("copy --overwrite --out", url)


def test_postgresql_keeps_its_own_types_and_numbers_new_rows(home, postgres):
    url = postgres.database("""
        create type mood as enum ('sad', 'it''s ok'); create schema "Odd";
        create table "Odd"."a/b" (id serial primary key, m mood, ms mood[], j jsonb, b bytea, u uuid, i interval,
            at timestamptz(3), c char(3), n numeric, t text, secret text);
        create index on "Odd"."a/b" (secret);
        insert into "Odd"."a/b" values (7, 'sad', '{sad}', '{"a": 1}', '\\x00ff', gen_random_uuid(), '1 mon 2 days',
            '2020-01-02 03:04:05.678+01', 'a', 1.500, E'\\\\.\\n"', 's'), (8, null, null, null, null, null, null, 'infinity', '', 'NaN', '', 's')""")
    names = "id, m, ms, j, b, u, i, at, c, n, t"
    table = {"person": "id", "columns": dict.fromkeys(names.split(", "), "public")}
    roles = {"roles": {"r": {"reads": ["s.*"]}}, "users": {"u": {"roles": ["r"]}}}
    home.use({"version": 1, "sources": {"s": {"url": url, "tables": {"Odd.a/b": table}}}, **roles})
    target = postgres.database("")
    assert "secret" not in home.release("copy --out", target)
    query = f'select ({names})::text, pg_typeof(ms)::text, pg_typeof(at)::text from "Odd"."a/b" order by id'
    with psycopg.connect(url) as old, psycopg.connect(target) as new:
        assert new.execute(query).fetchall() == old.execute(query).fetchall()
        assert new.execute('insert into "Odd"."a/b" default values returning id').fetchone() == (9,)
    home.release("copy --overwrite --out", target)
    home.release("copy --out files")
    assert (home.out / "files" / "Odd.a%2Fb.parquet").exists()
    assert "no release wrote" in home.refusal(
        "copy --overwrite --out", postgres.database("create table mine (a int)")
    )


def execute(url, *statements):
    """The rows of the last."""
    if url.startswith("mysql"):
        parts = urlsplit(url)
        login = {"user": parts.username, "password": parts.password or "", "database": parts.path[1:]}
        link = pymysql.connect(host=parts.hostname, port=parts.port, autocommit=True, **login)
    elif url.startswith("postgres"):
        link = psycopg.connect(url, autocommit=True)
    elif url.endswith("duckdb"):
        link = duckdb.connect(url)
    else:
        link = sqlite3.connect(url, isolation_level=None)
        link.execute("pragma foreign_keys = on")
    with closing(link):
        cursor = link.cursor()
        for statement in statements:
            cursor.execute(statement)
        return list(map(tuple, cursor.fetchall()))


@pytest.mark.parametrize(
    ("source", "target"),
    [("postgres", "postgres"), ("mysql", "mysql"), ("duckdb", "duckdb"), ("sqlite", "sqlite"), ("postgres", "mysql"), ("mysql", "sqlite")],
)  # fmt: skip
def test_an_app_can_write_and_the_schema_tells_nothing_hidden(home, servers, tmp_path, source, target):
    url, cascade = servers(source).load([]), "on delete cascade" * (source != "duckdb")
    execute(
        url,
        """create table users (id integer primary key, plan varchar(9) not null default 'free', debt integer not null default -1,
            active boolean not null default true, made timestamp not null default current_timestamp,
            doctor varchar(20) not null default 'Haddad', hiv integer)""",
        f"create table posts (id integer primary key, user_id integer, foreign key (user_id) references users (id) {cascade})",
        "create index users_by_plan on users (plan)",
        "create index debt_of_hiv on users (debt)" + " where hiv = 1" * (source == "postgres"),
        "insert into users (id) values (1)",
        "insert into posts values (1, 1)",
        "select 1",
    )
    users = {**dict.fromkeys(["id", "plan", "debt", "active", "made"], "public"), "doctor": "name"}
    tables = {"users": {"person": "id", "columns": users}, "posts": {"person": "user_id", "columns": {"id": "public", "user_id": "public"}}}  # fmt: skip
    rest = {"tags": {"name": {"default": "redact"}}, "roles": {"r": {"reads": ["s.*"]}}, "users": {"u": {"roles": ["r"]}}}  # fmt: skip
    new = str(home.out / f"new.{target}") if target in ("duckdb", "sqlite") else servers(target).load([])
    home.use({"version": 1, "sources": {"s": {"url": url, "tables": tables}}, **rest}).release(
        "copy --out", new
    )
    schema = str(catalog(new, tmp_path))
    assert "users_by_plan" in schema and "users_debt_idx" in schema
    assert "hiv" not in schema and "Haddad" not in schema
    query = "select plan, debt, active, made is not null, doctor from users where id = 2"
    assert execute(new, "insert into users (id) values (2)", query) == [("free", -1, True, True, None)]
    if cascade:
        assert execute(new, "delete from users", "select count(*) from posts") == [(0,)]


@pytest.mark.parametrize("target", ["postgres", "mysql"])
def test_a_failure_leaves_a_server_as_it_was(home, servers, tmp_path, monkeypatch, target):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("louver.release.delivery.Delivery.seal", interrupt)
    empty = servers(target).load([])
    for url in (empty, f"{empty}_new"):
        home.clinic().refusal("copy --out", url)
    assert catalog(empty, tmp_path) == {}
    with pytest.raises(Exception, match="does not exist"):
        catalog(f"{empty}_new", tmp_path)
    assert home.audit()[-1]["error"] == "57014"


@pytest.mark.parametrize("target", ["postgres", "mysql"])
def test_a_failure_keeps_the_earlier_copy(home, servers, tmp_path, monkeypatch, target):
    def interrupt(*_):
        raise KeyboardInterrupt

    url = servers(target).load([])
    home.clinic().release("copy --out", url)
    earlier = catalog(url, tmp_path)
    home.release("copy --overwrite --out", url)
    assert catalog(url, tmp_path) == earlier != {}
    monkeypatch.setattr("louver.release.delivery.Delivery.seal", interrupt)
    home.refusal("copy --overwrite --out", url)
    assert catalog(url, tmp_path) == earlier


def test_a_blocked_user_and_a_remote_door_get_nothing(home):
    async def remotely(state):
        gateway = Gateway(load_policy(home.folder / "louver.yaml"), state)
        try:
            async with releasing(gateway.session("ana", door="http"), "copy"):
                pass
        finally:
            await gateway.close()

    with State.open(home.clinic().folder / ".louver") as state, pytest.raises(Refusal, match="command line"):
        asyncio.run(remotely(state))
    assert home.louver("guard", "block", "ana", "--reason", "a test").exit_code == 0
    assert "blocked" in home.refusal("copy --out c")
