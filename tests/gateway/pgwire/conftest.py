"""One gateway over a PostgreSQL source and a DuckDB one, and a plain PostgreSQL copy of what `ana` sees."""

import os
import subprocess
from typing import NamedTuple

import duckdb
import psycopg
import pytest

from testbed.gateway import Served, write_policy
from testbed.postgres import program

KEY = "a-key-that-is-long-enough-for-any-rule"

TYPED = r"""
create type mood as enum ('sad', 'ok', 'happy');
create table things (
    id int primary key, amount numeric(12, 3), exact numeric, at timestamptz, local timestamp(3),
    span interval, code uuid, doc json, docb jsonb, tags text[], grid int[], mood mood, moods mood[],
    zip postcode, raw bytea, fine boolean, ratio float8, clock time, note text);
insert into things values
    (1, 12.5, 1e-20, '2024-03-31 01:30+00', '2024-01-02 03:04:05.678', '1 year 2 mons 3 days 04:05:06',
     '0e37df36-f698-11e6-8dd4-cb9ced3df976', '{"b": 1,  "a": [true]}', '{"b": 1, "a": null}',
     '{a,"b c",NULL}', '{{1,2},{3,4}}', 'ok', '{sad,happy}', '01234', '\x00ff', true, 0.1, '23:59:59.5',
     e'tab\t, "quote" \\ é\r\n'),
    (3, -1, 1000, '1999-12-31 23:00-05', '1900-01-01', '-1 day', null, '[]', '"x"', '{}', '{}', 'sad', '{}',
     '', '', false, 1e300, '00:00', '\.');
insert into things (id) values (2);
create view many as
    select n, repeat('x', 80) as filler from generate_series(1, 1500) a, generate_series(1, 1000) n;
create schema sales;
create table sales."Targets" ("Year" smallint not null, "user" text, primary key ("Year", "user"));
insert into sales."Targets" values (2024, 'a');
"""
ORDERS = """
insert into orders (id, person_id, total) select n, 1 + n % 2, n / 4.0 from generate_series(1, 250) as g(n);
create view big_orders as select id, total from orders where total > 60;
"""
REAL = f"""
create type diagnosis as enum ('gout');
create table doctors (id int primary key, treats diagnosis);
create table people (
    id int primary key, ssn text unique default 'ssn-default', name text not null, email varchar(60),
    country varchar(2), born date);
create index people_country on people (country);
create index people_by_two on people (country, ssn);
insert into people values
    (1, '078-05-1120', 'Greta', 'greta@example.org', 'DE', '1987-06-05'),
    (2, '219-09-9999', 'Omar', null, 'DE', null),
    (3, '457-55-5462', 'Zoe', 'zoe@example.org', 'FR', '1990-01-02');
create table orders (
    id bigint primary key, doctor_id int references doctors (id),
    person_id int not null references people (id), total numeric(10, 2));
{ORDERS}
"""
PARTITIONED = """
create table events (day date not null, kind text) partition by range (day);
create table events_2024 partition of events for values from ('2024-01-01') to ('2025-01-01');
insert into events values ('2024-05-06', 'visit');
create schema clinic;
create table clinic.notes (body text);
comment on table people is 'has the ssn';
analyze;
"""
COPY = f"""
create table people (
    id int primary key, name text not null, email varchar(60), country varchar(2), born date);
create index people_country on people (country);
insert into people values (1, 'XXXX', 'gXXX@XXXX.com', 'DE', '1987-01-01'), (2, 'XXXX', null, 'DE', null);
create table orders (
    id bigint primary key, person_id int not null references people (id), total numeric(10, 2));
{ORDERS}
{TYPED.replace("zip postcode", "zip varchar(10)")}
create table events (day date not null, kind text);
insert into events values ('2024-05-06', 'visit');
"""
DUCKDB_TYPED = r"""
create table things (
    id int primary key, amount decimal(12, 3), "at" timestamptz, code uuid, tags text[], raw blob);
insert into things values
    (1, 12.5, '2024-03-31 01:30:00+00', '0e37df36-f698-11e6-8dd4-cb9ced3df976',
     ['a', 'b c', null], '\x00\xff'),
    (2, null, null, null, null, null),
    (3, -1, '1999-12-31 23:00:00-05', null, [], '');
"""
HIDDEN = ("ssn", "doctor", "diagnosis", "gout", "clinic", "events_2024", "people_by_two", "Greta", "078-05")


def public(columns):
    return "{person: none, columns: {" + ", ".join(f"{name}: public" for name in columns.split()) + "}}"


THINGS = "id amount exact at local span code doc docb tags grid mood moods zip raw fine ratio clock note"
SHARED_TABLES = f"""
      people: {{person: id, columns: {{id: public, name: name, email: email, country: public, born: born}}}}
      orders: {{person: person_id, columns: {{id: public, person_id: public, total: public}}}}
      big_orders: {public("id total")}"""
POLICY = f"""
version: 1
sources:
  shop:
    url: env:SHOP
    connections: 4
    tables:{SHARED_TABLES}
      things: {public(THINGS)}
      many: {public("n filler")}
      events: {public("day kind")}
      sales.Targets: {public("Year user")}
  duck:
    url: shop.duckdb
    tables:{SHARED_TABLES}
      things: {public("id amount at code tags raw")}
tags:
  name: {{default: redact}}
  email: {{default: email}}
  born: {{default: {{truncate: year}}}}
roles:
  support:
    reads: [shop.*, duck.*]
    rows: {{shop.people: "country = :country", duck.people: "country = :country"}}
  boss:
    reads: [shop.people]
    sees: {{name: clear}}
  researcher:
    statistics: {{of: [shop.people, shop.orders], budget: research}}
budgets:
  research: {{epsilon: 3, delta: 1e-6, queries: 100}}
users:
  ana: {{roles: [support, boss, researcher], attributes: {{country: DE}}, api_key: env:KEY}}
  bob: {{roles: [support], attributes: {{country: FR}}, api_key: env:OTHER_KEY}}
limits: {{requests: 1000000/minute, rows: 100000000/hour}}
"""


class Shop(NamedTuple):
    """Connection strings: `dsn` and `duck` through the gateway, `copy` and `store` straight to PostgreSQL."""

    gateway: Served
    dsn: str
    duck: str
    copy: str
    store: str
    env: dict
    hidden: tuple = HIDDEN


@pytest.fixture(scope="session")
def shop(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with duckdb.connect(folder / "shop.duckdb") as duck:
        duck.execute(REAL + DUCKDB_TYPED)
    store = postgres.database(f"create domain postcode as varchar(10); {REAL} {TYPED} {PARTITIONED}")
    env = {"SHOP": store, "KEY": KEY, "OTHER_KEY": KEY[::-1]}
    with Served(write_policy(folder, POLICY), env=env) as gateway:
        dsns = (gateway.dsn("ana", KEY, source) for source in ("shop", "duck"))
        yield Shop(gateway, *dsns, postgres.database(COPY), store, env)
        assert "Traceback" not in gateway.log() and "bug" not in gateway.log()


@pytest.fixture(params=["dsn", "duck"], ids=["postgres", "duckdb"])
def either(shop, request):
    """The gateway's connection string for each kind of source in turn."""
    return getattr(shop, request.param)


@pytest.fixture
def ana(shop):
    with psycopg.connect(shop.dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def psql():
    """Runs commands, and gives all that psql prints."""

    def run(dsn, *commands):
        arguments = [part for command in commands for part in ("-c", command)]
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {
            "LC_ALL": "C.UTF-8"
        }
        command = [program("psql"), "-X", dsn, *arguments]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env, timeout=60
        ).stdout

    return run
