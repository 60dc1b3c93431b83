"""A policy fitted to a store: what fails the check, and what happens when the store drifts."""

import psycopg
import pytest

from louver_policies.problems import PolicyError

POLICY = """
version: 1
sources:
  shop:
    url: {url}
    tables:
      people:
        person: id
        columns:
          id: public
          age: age
          {column}
      lines:
        person: {{via: owner, table: people, key: {key}}}
        columns: {{owner: public}}
tags:
  age: {{default: {mask}}}
roles:
  support: {{reads: [shop.*], rows: {{shop.people: "{filter}"}}}}
users:
  ana: {{roles: [support], attributes: {{country: DE, countries: [DE, IT]}}}}
"""


@pytest.fixture
def store(postgres, gateways):
    url = postgres.database("""
        create table people (id int primary key, age int, country text, team int);
        insert into people values (1, 37, 'DE', 1), (2, 52, 'FR', 1), (3, 64, 'IT', 2);
        create table lines as select id as owner from people""")

    def gateway(column="", mask="{bucket: 10}", filter="country = :country", key="id"):
        return gateways(POLICY.format(url=url, column=column, mask=mask, filter=filter, key=key))

    with psycopg.connect(url, autocommit=True) as direct:
        yield gateway, direct


def check(embedded):
    return embedded.runner.run(embedded.gateway.check())


def refreshed(embedded):
    embedded.runner.run(embedded.gateway.sources["shop"].refresh())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"column": "contry: public"},
            'louver.yaml:12: table people has no column "contry"; did you mean "country"?',
        ),
        ({"mask": "email"}, "louver.yaml:17: the mask of tag age does not fit column people.age"),
        ({"mask": "{constant: old}"}, "louver.yaml:17: the mask of tag age does not fit"),
        ({"filter": "land = 'DE'"}, 'louver.yaml:19: the row filter on people: column "land" does not exist'),
        ({"filter": "age"}, "must be type boolean"),
        ({"filter": "true; drop table people"}, "only reads"),
        ({"key": "team"}, "people.team repeats a value"),
    ],
)
def test_a_misfit_fails_the_check_at_its_line(store, change, message):
    with pytest.raises(PolicyError) as error:
        check(store[0](**change))
    assert message in str(error.value)


def test_the_check_says_what_is_inherited(store):
    assert "  lines: rows inherited through owner from people (country = :country)" in check(store[0]())


@pytest.mark.parametrize(
    ("filter", "ids"),
    [
        ("country = any(:countries)", ["1", "3"]),
        ("country in (:countries)", ["1", "3"]),
        ("country = any(:country) -- one will do", ["1"]),
        ("team in (select team from people p where p.country = :country)", ["1", "2"]),
        ("length(:user) = id", ["3"]),
    ],
)
def test_a_filter_and_what_inherits_it(store, filter, ids):
    ana = store[0](filter=filter).session("ana")
    assert (
        ana.column("select id from people order by 1") == ana.column("select * from lines order by 1") == ids
    )


@pytest.mark.parametrize("filter", ["country = :region", "country = :countries"])
def test_a_missing_or_unfit_attribute_denies(store, filter):
    assert store[0](filter=filter).session("ana").outcome("select count(*) from lines").sqlstate == "42501"


def test_a_column_whose_type_no_longer_fits_is_blocked_at_once(store):
    gateway, direct = store
    ana = gateway().session("ana")
    assert ana.rows("select age from people") == [("30",)]
    direct.execute("alter table people alter age type text")
    assert ana.outcome("select age from people").sqlstate == "42703"
    assert ana.rows("select * from people") == [("1",)]


def test_a_table_that_lost_its_filter_s_column_is_blocked_with_those_that_inherit(store):
    gateway, direct = store
    ana = (embedded := gateway()).session("ana")
    assert ana.rows("select id from people") == [("1",)]
    direct.execute("alter table people rename country to land")
    assert [ana.outcome(f"select 1 from {table}").sqlstate for table in ("people", "lines")] == ["42501"] * 2
    assert ana.outcome("select id from people").sqlstate == "42501"
    direct.execute("alter table people rename land to country")
    refreshed(embedded)
    assert ana.rows("select id from people") == [("1",)]


@pytest.mark.parametrize(
    "filter",
    ["team in (select team from teams)", "exists (select from teams where team = people.team)"],
)
def test_a_subquery_that_lost_its_column_does_not_take_the_table_s_own(store, filter):
    gateway, direct = store
    direct.execute("create table teams as select 2 as team")
    ana = (embedded := gateway(filter=filter)).session("ana")
    assert ana.column("select id from people") == ["3"]
    direct.execute("alter table teams rename team to number")
    assert ana.outcome("select id from people").sqlstate == "42501"
    with pytest.raises(PolicyError, match='a subquery has no column "team" of its own'):
        check(embedded)


def test_explain_names_hidden_columns_only_to_the_policy_s_author(store):
    embedded = store[0]()
    assert "country" in embedded.session("ana", door="cli").explain("select age from people")
    assert "country" not in embedded.session("ana", door="sql").explain("select age from people")


def test_a_filter_can_test_a_whole_row_of_an_outer_join(store):
    unowned = "id in (select p.id from people p left join lines l on l.owner = p.team + 2 where l is null)"
    assert store[0](filter=unowned).session("ana").column("select id from people") == ["3"]
