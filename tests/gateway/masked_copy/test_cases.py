"""The kinds of query that have leaked through other masking proxies, sent by a real client."""

import json
import random
import statistics
import time
from pathlib import Path
from types import SimpleNamespace

import duckdb
import psycopg
import pytest

from louver.pipeline.sources import REFRESH_SECONDS
from louver.state import State
from testbed.gateway import Served, louver, write_policy
from testbed.oracle.masks import Masks
from testbed.stores import Table

KEY = "a key that is long enough for a test"
COLUMNS = {"id": "integer", "name": "text", "email": "text", "card": "text", "age": "integer"}
COLUMNS |= {"city": "text", "country": "text", "ssn": "text"}
CARDS = random.Random(0).sample(range(10**15, 10**16), 1000)
PEOPLE = [
    (
        id,
        "Realname",
        "realmail@example.org",
        str(card),
        30 + id % 10,
        *(("Paris", "FR"), ("Bonn", "DE"))[id % 2],
        "realssn",
    )
    for id, card in enumerate(CARDS)
]
IN_GERMANY = [person for person in PEOPLE if person[6] == "DE"]
MASKED_EMAIL = "rXXX@XXXX.com"
POLICY = """
version: 1
sources:
  shop:
    url: {url}
    tables:
      people:
        person: id
        columns: {{id: public, name: name, email: email, card: card, age: age, city: public, country: public}}
      {more}
tags:
  name: {{default: redact}}
  email: {{default: email}}
  card: {{default: token}}
  age: {{default: {{bucket: 10}}}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: "country = :country"}}}}
users:
  ana: {{roles: [support], attributes: {{country: DE}}, api_key: {key} 1}}
  eve: {{roles: [support], attributes: {{country: "DE' or '1'='1"}}, api_key: {key} 2}}
"""


@pytest.fixture(scope="module", params=["postgres", "duckdb"])
def shop(request, servers, tmp_path_factory):
    url = servers(request.param).load([Table("people", COLUMNS, PEOPLE, ("id",), [("card",), ("ssn",)])])

    def change(sql):
        with psycopg.connect(url) if request.param == "postgres" else duckdb.connect(url) as store:
            store.execute(sql)

    change("create view everyone as select * from people")
    policy = write_policy(tmp_path_factory.mktemp("cases"), POLICY.format(url=url, more="", key=KEY))
    with Served(policy) as served, State.open(served.state) as state:

        def connect(user, number):
            address = {"host": "127.0.0.1", "port": served.port, "dbname": "shop"}
            return psycopg.connect(**address, user=user, password=f"{KEY} {number}", autocommit=True)

        tokens = {id: Masks(state).apply("token", "card", card, "text") for id, _, _, card, *_ in IN_GERMANY}
        with connect("ana", 1) as ana, connect("eve", 2) as eve:
            yield SimpleNamespace(kind=request.param, url=url, ana=ana, eve=eve, tokens=tokens, change=change)


def rows(shop, sql):
    return shop.ana.execute(sql).fetchall()


def error(shop, sql):
    with pytest.raises(psycopg.Error) as raised:
        rows(shop, sql)
    assert rows(shop, "select 1") == [(1,)]
    return raised.value


def first_person(shop):
    return (1, "XXXX", MASKED_EMAIL, shop.tokens[1], 30, "Bonn", "DE")


def test_a_function_sees_the_mask(shop):
    assert rows(shop, "select upper(name) from people") == [("XXXX",)] * len(IN_GERMANY)


def test_every_branch_of_a_union_is_masked(shop):
    assert set(rows(shop, "select 'a' union all select email from people")) == {("a",), (MASKED_EMAIL,)}


def test_a_star_in_a_subquery_is_masked(shop):
    everyone = rows(shop, "select * from (select * from people) p")
    assert (min(everyone), len(everyone)) == (first_person(shop), len(IN_GERMANY))


def test_a_whole_row_is_masked(shop):
    record, as_json = min(rows(shop, "select p, row_to_json(p) from people p"), key=lambda row: row[1]["id"])
    assert record == tuple(map(str, first_person(shop)))
    assert as_json == dict(zip(COLUMNS, first_person(shop), strict=False))


def test_an_error_shows_at_most_the_masked_value(shop):
    failure = error(shop, "select email::int from people")
    assert failure.sqlstate == "22P02" and "realmail" not in str(failure)


def test_an_error_shows_nothing_from_a_hidden_row(shop):
    failure = error(shop, "select id from people where city::int = 1")
    assert failure.sqlstate == "22P02" and "Paris" not in str(failure)
    assert rows(shop, "select id from people where id = 0 and city::int = 1") == []


def test_a_condition_sees_the_bucket(shop):
    assert rows(shop, "select count(*) from people where age = 37") == [(0,)]
    assert rows(shop, "select count(*) from people where age = 30") == [(len(IN_GERMANY),)]


def test_a_pattern_sees_the_token(shop):
    right = [(id,) for id, token in shop.tokens.items() if token.startswith("4")]
    assert sorted(rows(shop, "select id from people where card like '4%'")) == right != []


def test_a_token_finds_its_row_and_a_real_card_finds_none(shop):
    assert rows(shop, f"select id from people where card = '{CARDS[1]}'") == []
    assert rows(shop, f"select id from people where card = '{shop.tokens[1]}'") == [(1,)]


def test_a_join_with_clear_values_compares_the_token(shop):
    join = "select p.card, g from people p join generate_series({}, {}) g on p.card = g::text"
    token = int(next(token for token in shop.tokens.values() if token[0] != "0"))
    assert rows(shop, join.format(1, 9)) == rows(shop, join.format(CARDS[1] - 4, CARDS[1] + 4)) == []
    assert rows(shop, join.format(token - 4, token + 4)) == [(str(token), token)]


@pytest.mark.parametrize(
    "sql",
    [
        "select distinct card from people limit 100",
        "select card from people limit 100",
        "select card from people where card is not null group by card limit 100",
        "select card from people union select card from people limit 100",
        "select a.card from people a join people b using (card) limit 100",
    ],
)
def test_the_rows_chosen_and_their_order_do_not_follow_the_real_numbers(shop, sql):
    ranks = {shop.tokens[id]: rank for rank, id in enumerate(sorted(shop.tokens, key=CARDS.__getitem__))}
    chosen = [ranks[token] for (token,) in rows(shop, sql)]
    # Each bound is more than five standard deviations of a random choice.
    assert len(chosen) == 100 and 180 < statistics.mean(chosen) < 320
    assert abs(statistics.correlation(chosen, range(100))) < 0.55


@pytest.mark.parametrize(
    "sql",
    [
        "select query_to_xml('select * from people', true, true, '')",
        "select pg_read_file('PG_VERSION')",
        "select * from read_csv('people.csv')",
        "select pg_sleep(9)",
        "select * from dblink('', 'select 1') as t(x int)",
    ],
)
def test_functions_that_reach_around_the_policy_are_refused(shop, sql):
    assert error(shop, sql).sqlstate in ("42501", "42883", "0A000")


@pytest.mark.parametrize("relation", ["pg_stats", "pg_stat_activity", "information_schema.columns"])
def test_the_catalog_shows_nothing_hidden(shop, relation):
    shop.eve.execute("select 'said by eve'")
    shown = json.dumps(rows(shop, f"select * from {relation}"), default=str)
    assert not [
        text for text in ("ssn", "real", "Real", "Paris", "said by eve", str(CARDS[1])) if text in shown
    ]
    assert ("email" in shown) == (relation == "information_schema.columns")


@pytest.mark.parametrize(
    "sql",
    [
        "select 1; delete from people",
        "with d as (delete from people returning id) select * from d",
        "select * into copied from people",
        "select * from people for update",
    ],
)
def test_writes_are_refused(shop, sql):
    assert error(shop, sql).sqlstate == "25006"
    assert rows(shop, "select count(*) from people") == [(len(IN_GERMANY),)]


@pytest.mark.parametrize("table", ["PEOPLE", '"people"', "public.people", "shop.public.people"])
def test_names_follow_postgresql_and_are_masked_however_written(shop, table):
    assert set(rows(shop, f"select EMAIL from {table}")) == {(MASKED_EMAIL,)}
    assert error(shop, f'select "EMAIL" from {table}').sqlstate == "42703"


def test_what_is_hidden_fails_like_what_is_absent(shop):
    hidden, absent = (str(error(shop, f"select {name} from people")) for name in ("ssn", "ssm"))
    assert hidden.replace("ssn", "ssm") == absent
    assert error(shop, "select * from everyone").sqlstate == "42P01"


def test_an_attribute_is_a_value(shop):
    assert shop.eve.execute("select * from people").fetchall() == []


def test_a_view_with_no_person_and_no_filter_fails_the_check(shop, tmp_path):
    text = POLICY.format(url=shop.url, more="everyone: {columns: {id: public}}", key=KEY)
    checked = louver("check", "--policy", write_policy(tmp_path, text))
    assert checked.returncode == 1 and "everyone" in checked.stderr and "filter" in checked.stderr


def test_a_column_that_is_added_stays_hidden(shop):
    if shop.kind == "postgres":
        shop.change("alter table people add column pin text default 'realpin'")
    else:
        # DuckDB lets no writer open a file that is being read, so a new file takes its place.
        with duckdb.connect(newer := f"{shop.url}.new") as store:
            store.execute(f"attach '{shop.url}' as old (read_only)")
            store.execute("create table people as select *, 'realpin' as pin from old.people")
        Path(newer).replace(shop.url)
    deadline = time.monotonic() + REFRESH_SECONDS + 1
    while time.monotonic() < deadline:
        assert rows(shop, "select * from people where id = 1") == [first_person(shop)]
        assert error(shop, "select pin from people").sqlstate == "42703"
        time.sleep(0.5)
