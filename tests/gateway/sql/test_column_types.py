"""Columns that have a collation or a domain of their own, and tokens on numbers."""

import pytest

SCHEMA = """
create collation blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
create domain positive as int check (value > 0);
create table people (id positive primary key, country text, account numeric(12, 0), card text,
    bytes text collate "C", words text collate "en-x-icu", login text collate blind);
insert into people select n, country, n, repeat(n::text, 8), name, name, name
from (values (1, 'DE', 'b'), (2, 'DE', 'B'), (3, 'DE', 'a'), (4, 'FR', 'Z')) v (n, country, name);
create table notes as select id::int as person, bytes, words, login from people;
"""
POLICY = """
version: 1
sources:
  shop:
    url: {url}
    tables:
      people:
        person: id
        columns: {{id: public, account: account, card: card, bytes: public, words: public, login: public}}
      notes:
        person: person
        columns: {{person: public, bytes: public, words: public, login: public}}
tags:
  account: {{default: token}}
  card: {{default: token}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: "country = 'DE'"}}}}
users:
  ana: {{roles: [support]}}
"""
# Looks inside a token, so that the rest of the query is finished in the gateway.
FINISHED = "from people where card like '%'"


@pytest.fixture(scope="module")
def ana(postgres, gateways):
    url = postgres.database(SCHEMA)
    return gateways(POLICY.format(url=f"{url}?options=-c%20enable_hashjoin%3D0")).session("ana")


@pytest.mark.parametrize("condition", ["bytes < words", "strpos(login, 'z') = 1"])
def test_a_collation_s_error_tells_of_no_hidden_row(ana, condition):
    assert ana.rows(f"select 1 from notes where person = 4 and {condition}") == []
    assert ana.outcome(f"select 1 from notes where person = 3 and {condition}").sqlstate in ("42P22", "0A000")


def test_a_column_with_a_collation_keeps_its_indexes(ana):
    assert "login" in ana.explain("select id from people where login = 'b'").partition("WHERE")[2]
    assert ana.column("select id from people where login = 'b' order by 1") == ["1", "2"]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (f"select words {FINISHED} order by 1", "abB"),
        (f"select bytes {FINISHED} order by 1", "Bab"),
        (f'select words {FINISHED} order by words collate "C"', "Bab"),
        (f"select x from (select left(words || card, 1) as x {FINISHED}) p order by x", "abB"),
        (f'select x from (select bytes collate "en-x-icu" as x {FINISHED}) p order by x', "abB"),
        (f"select max(words) {FINISHED}", "B"),
        (f"select words {FINISHED} group by words order by words", "abB"),
        (f"select login {FINISHED} order by id", "bBa"),
    ],
)
def test_the_gateway_sorts_a_column_in_its_own_collation(ana, sql, expected):
    assert "In the gateway" in ana.explain(sql)
    assert "".join(ana.column(sql)) == expected


def test_the_gateway_refuses_to_compare_in_a_collation_that_it_lacks(ana):
    assert ana.outcome(f"select count(distinct login) {FINISHED}").sqlstate == "0A000"


def test_a_domain_is_its_base_type_in_a_recursive_query(ana):
    sql = "with recursive r (n) as (select id from people where id = 1 union select 2 from r) table r"
    assert ana.column(sql) == ["1", "2"]


def test_a_number_s_token_is_found_however_it_is_written(ana):
    (token,) = ana.column("select account from people where id = 2")
    found = "select id from people where account = "
    assert ana.column(f"{found}{token}.00") == ana.column(f"{found}$1", f"{token}0e-1") == ["2"]
    assert ana.column(f"{found}{token}.40") == []
