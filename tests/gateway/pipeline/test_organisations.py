"""What a large organisation's policy does to real queries and checks."""

import datetime as dt
import json
from contextlib import closing

import duckdb
import psycopg
import pytest
from click.testing import CliRunner

from louver.cli import main
from louver.pipeline.checking import trials
from louver.sql import fitting
from testbed import mariadb, warehouse
from testbed.embedded import Embedded
from testbed.gateway import write_policy
from testbed.stores import KINDS, Table

PEOPLE = Table(
    "people",
    {"id": "integer", "store": "integer", "name": "text", "mail": "text", "born": "date", "age": "integer"},
    [
        (1, 1, "Ada", "ada@example.org", dt.date(1990, 5, 6), 35),
        (2, 2, "Bo", "bo@example.org", dt.date(1920, 1, 2), 97),
    ],
    key=("id",),
)
SALES = Table("sales", {"id": "integer", "buyer": "integer", "seller": "integer"}, [(10, 1, 2), (20, 2, 1)])
POLICY = """
    include: [pack:hipaa]
    sources:
      s:
        url: {url}
        functions: {functions}
        tables:
          people:
            people: {{customer: id}}
            columns: {{id: public, store: store, name: name, mail: email, born: hipaa_birth_date, age: hipaa_age}}
          sales: {{people: {{customer: buyer, staff: seller}}, columns: {{id: public}}}}
    tags: {{store: {{default: hidden}}, name: {{default: redact}}, email: {{default: token}}}}
    roles:
      all: {{reads: s.*}}
      local: {{extends: all, rows: {{"tag:store": "value = any(:stores)"}}}}
      counter: {{statistics: {{of: s.*, budget: b}}}}
    budgets: {{b: {{epsilon: 1, protects: customer}}}}
    users: {{ana: {{roles: [local, all, counter], attributes: {{stores: [1, 3]}}}}}}
"""


def louver(*arguments):
    return CliRunner().invoke(main, arguments).output


def ask(sql, *options):
    output = louver("query", "--format=json", sql, *options)
    return json.loads(output)["rows"] if output.startswith("{") else output


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    louver("state", "create")
    return lambda url, functions="[]": write_policy(tmp_path, POLICY.format(url=url, functions=functions))


@pytest.mark.parametrize("kind", KINDS)
def test_filters_by_tag_the_hipaa_pack_and_own_functions_work_on_every_store(servers, serve, kind):
    url = servers(kind).load([PEOPLE, SALES])
    name = "soundex" if kind in ("trino", "mysql") else "hex"
    if kind == "postgres":
        with psycopg.connect(url) as owner:
            owner.execute("create function hex(a text) returns text language sql as 'select a'")
    serve(url, f"[{{name: {name}, takes: text, returns: text}}]")
    assert "is valid" in louver("check")
    assert ask("select id, (select id from sales) from people") == [[1, 10]]
    assert ask("select born, age from people order by id", "--role=all") == [["1990-01-01", 35], [None, 90]]
    assert ask(f"select {name}(name) = {name}('XXXX') from people") == [[True]]


def test_a_stores_functions_see_only_what_the_role_sees(servers, serve):
    with psycopg.connect(url := servers("postgres").load([PEOPLE, SALES])) as owner:
        owner.execute("""
            create schema x; create function x.twice(a int, b int default 2) returns int language sql as 'select a * b';
            create function same(a text) returns text language sql as 'select a';
            create function unlisted() returns int language sql as 'select 1';
            create function strict_one(a int) returns int language plpgsql immutable cost 0.0001 as $$ begin
                if a <> 1 then raise division_by_zero using message = (select max(name) from public.people); end if;
                return a; end $$""")
    serve(url, "[x.twice, same, strict_one]")
    assert ask("select x.twice(id), twice(id, 5), same(name), mail is null from people") == [
        [2, 5, "XXXX", False]
    ]
    assert ask("select id from people where strict_one(id) = 1") == [[1]]
    assert "Bo" not in (failure := ask("select strict_one(2)"))
    assert "22012" in failure
    assert "looks inside tokens" in ask("select same(mail) from people")
    assert "42883" in ask("select unlisted()")
    assert "0A000" in ask("select sum(twice(id)) from people", "--role=counter")
    serve(url, "[absent, pg_read_file, {name: LOAD_FILE, takes: text, returns: text}]")
    assert "function absent: the store lists no" in (output := louver("check"))
    assert output.count("it reaches past") == 2


@pytest.mark.parametrize(
    "sql",
    [
        "born::text",
        "people::text",
        "(select max(p.born)::text from people p)",
        "(select x from (select born::text x from people) p)",
    ],
)
def test_the_sql_of_another_tags_mask_is_no_way_round_a_ceiling(servers, serve, sql):
    path = serve(servers("sqlite").load([PEOPLE, SALES]))
    path.write_text(
        path.read_text().replace("all: {reads", f"all: {{sees: {{name: {{sql: '{sql}'}}}}, reads")
    )
    assert "reads people." in (output := louver("check"))
    assert 'under the at_most of "hipaa_birth_date"' in output
    assert "42703" in ask("select name from people")


@pytest.mark.parametrize("kind", ["duckdb", "mysql"])
def test_other_stores_tell_their_functions_types(servers, serve, kind):
    url = servers(kind).load([PEOPLE, SALES])
    if kind == "duckdb":
        duckdb.connect(url).execute("create macro twice(a) as a * 2").close()
    else:
        with mariadb.connect(servers(kind).address) as owner:
            owner.query(f"create function {url.rpartition('/')[2]}.twice(a int) returns int return a * 2")
    serve(url, "[twice]")
    assert ask("select twice(id) + 1 from people where twice(id) > 1") == [[3]]


@pytest.fixture(scope="module")
def big(postgres):
    return warehouse.database(postgres, 60)


def test_a_query_fits_only_the_tables_that_it_names(big, tmp_path, monkeypatch):
    fitted, fit = [], fitting.Fitting.table
    monkeypatch.setattr(
        fitting.Fitting, "table", lambda *given: fitted.append(given[1].rule.name) or fit(*given)
    )
    with closing(Embedded(tmp_path, warehouse.policy(big, 60, 1))) as gateway:
        user = gateway.session("u0")
        assert user.rows("select id::text, current_database() from s0.people where id = 1") == [("1", "big")]
        assert fitted == ["s0.people"]
        assert user.column("select count(*) from pg_tables where schemaname like 's_'") == ["60"]
    assert len(fitted) == 60


def test_a_check_tries_each_case_once(big, tmp_path, monkeypatch):
    tried, fit = [], trials.View
    monkeypatch.setattr(trials, "View", lambda *given: tried.extend(given[-1]) or fit(*given))
    assert "is valid" in louver("check", "--policy", write_policy(tmp_path, warehouse.policy(big, 60, 20)))
    assert 60 < len(tried) < 60 + 20 * 5


@pytest.mark.parametrize(
    ("change", "old", "new", "message"),
    [
        ("alter pay type text", "", "", "does not fit column t57.pay"),
        ("alter store type date using null", "", "", "the row filter on t57"),
        ("alter parent_id type date using null", "", "", "the row filter on t57"),
        ("drop parent_id", "", "", 'no column "parent_id"'),
        ("add x int", "value = 1}", "value = x}", 'column "x" does not exist'),
        ("add x int", "{bucket: 4}", "{sql: value + x}", 'column "x" does not exist'),
    ],
)
def test_one_odd_table_among_many_alike_is_found(big, tmp_path, change, old, new, message):
    with psycopg.connect(big, autocommit=True) as owner:
        owner.execute("alter table s1.t57 rename to kept; create table s1.t57 (like s1.kept including all)")
        owner.execute(f"alter table s1.t57 {change}")
        output = louver(
            "check", "--policy", write_policy(tmp_path, warehouse.policy(big, 60, 4).replace(old, new))
        )
        owner.execute("drop table s1.t57; alter table s1.kept rename to t57")
    assert message in output
