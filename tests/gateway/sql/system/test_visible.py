"""Which keys and indexes a role is shown."""

import pytest

from louver.sql.system.relations import relations

TABLES = """
create table people (id int primary key, email text not null unique, name text not null unique,
    city text not null);
create table orders (id int primary key, person_id int references people,
    email text references people (email),
    contact text references people (email), total numeric);
"""
HIDDEN = """
create table aaa (id int primary key);
alter table orders add ssn text, add aaa_id int references aaa, add check (ssn <> '');
create index on orders (total) include (ssn);
create index on orders (total, ssn);
create index on orders (lower(ssn));
"""
POLICY = """
version: 1
sources:
  shop:
    url: "%s"
    tables:
      people: {person: id, columns: {id: public, email: email, name: name, city: city}}
      orders:
        person: person_id
        columns: {id: public, person_id: public, email: email, contact: contact, total: public}
tags: {email: {default: token}, contact: {default: token}, name: {default: redact}, city: {default: blank}}
roles: {analyst: {reads: [shop.*]}}
users: {ana: {roles: [analyst]}}
"""


@pytest.fixture(scope="module")
def ana(postgres, gateways):
    return gateways(POLICY % postgres.database(TABLES + HIDDEN)).session("ana")


def test_a_key_shows_only_if_it_is_true_of_the_masked_columns(ana):
    assert ana.column("select conname from pg_constraint order by 1") == [
        "orders_email_fkey",
        "orders_person_id_fkey",
        "orders_pkey",
        "people_email_key",
        "people_pkey",
    ]


def test_a_blanked_column_may_be_null(ana):
    sql = """select column_name from information_schema.columns
        where table_name = 'people' and is_nullable = 'YES'"""
    assert ana.column(sql) == ["city"]


def test_twins_that_differ_in_what_is_hidden_have_one_catalog(ana, postgres, gateways):
    twin = gateways(POLICY % postgres.database(f"{TABLES} create index on orders (total)")).session("ana")
    assert "orders_total_idx" in ana.column("select indexname from pg_indexes")
    for schema, name in relations():
        assert ana.rows(f"table {schema}.{name}") == twin.rows(f"table {schema}.{name}"), name


def test_a_system_table_has_a_tableoid_that_a_star_leaves_out(ana):
    sql = """select c.tableoid::regclass::text, n.tableoid from pg_class c
        left join pg_namespace n on false where relname = 'people'"""
    assert ana.rows(sql) == [("pg_class", None)]
    assert "tableoid" not in [field.name for field in ana.outcome("table pg_class").fields]
    assert ana.outcome("select tableoid, count(*) from pg_class").sqlstate == "42803"
    assert ana.outcome("select tableoid from people").sqlstate == "42703"


def test_no_extension_is_available(ana):
    assert ana.rows("select name from pg_catalog.pg_available_extensions() a (name, version, comment)") == []
