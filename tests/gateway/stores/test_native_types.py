"""Each store's own types and collations, as people really declare them, read under a policy."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from testbed import mariadb, trino
from testbed.analyst import Analyst
from testbed.stores import Table


def open_policy(url, tables):
    listed = {
        name: {"person": "none", "columns": dict.fromkeys(names, "public")} for name, names in tables.items()
    }
    return json.dumps(
        {
            "version": 1,
            "sources": {"shop": {"url": url, "tables": listed}},
            "roles": {"reader": {"reads": ["shop.*"], "guard": "observe"}},
            "users": {"ana": {"roles": ["reader"]}},
        }
    )


# A declared type, a value in the store's SQL, and the type and text that a client gets.
VALUES = {
    "sqlite": [
        ("INT", "3000000000", "bigint", "3000000000"),
        ("NVARCHAR(2)", "'long'", "text", "long"),
        ("TEXT COLLATE NOCASE", "'Ab'", "text", "Ab"),
        ("NUMERIC(10,2)", "0.1 + 0.2", "numeric", "0.30"),
        ("NUMERIC(10,2)", "0.3 - 0.1 - 0.2", "numeric", "0.00"),
        ("NUMERIC(19)", "9223372036854775807", "numeric", "9223372036854775807"),
        ("DECIMAL", "1e20", "numeric", "100000000000000000000"),
        ("DATETIME", "'2020-01-02T03:04:05.6+01:00'", "timestamp without time zone", "2020-01-02 02:04:05.6"),
        ("TIMESTAMP", "'2020-01-02'", "timestamp without time zone", "2020-01-02 00:00:00"),
        ("UUID", "'12345678-0000-4000-8000-00000000000f'", "uuid", "12345678-0000-4000-8000-00000000000f"),
        ("JSON", "'[1]'", "text", "[1]"),
        ("", "42", "text", "42"),
    ],
    "mysql": [
        ("int unsigned", "4294967295", "bigint", "4294967295"),
        ("int(5) zerofill", "42", "bigint", "42"),
        ("decimal(6,2) zerofill", "1.5", "numeric", "1.50"),
        ("tinyint(1)", "2", "boolean", "t"),
        ("bit(1)", "b'1'", "boolean", "t"),
        ("bit(9)", "257", "text", "257"),
        ("year", "2020", "smallint", "2020"),
        ("float", "1.1234567", "real", "1.1234567"),
        ("double(6,2)", "1.25", "double precision", "1.25"),
        ("date", "'0000-00-00'", "date", None),
        ("datetime", "'2020-00-15 10:00'", "timestamp without time zone", None),
        ("timestamp null", "'2020-01-02 03:04:05'", "timestamp with time zone", "2020-01-02 03:04:05+00"),
        ("enum('z','a')", "'a'", "text", "a"),
        ("set('x','y')", "'x,y'", "text", "x,y"),
        ("char(5)", "'a '", "character varying", "a"),
        ("varchar(5) character set latin1", "'é€'", "character varying", "é€"),
        ("varchar(5) character set utf16", "'😀'", "character varying", "😀"),
        ("binary(2)", "'a'", "bytea", "\\x6100"),
        ("point", "point(1, 2)", "text", "POINT(1 2)"),
    ],
    "trino": [
        ("tinyint", "127", "smallint", "127"),
        ("char(5)", "'a'", "character varying", "a"),
        ("decimal(38,18)", "0", "numeric", "0.000000000000000000"),
        ("double", "-infinity()", "double precision", "-Infinity"),
        (
            "timestamp(0)",
            "timestamp '2020-01-02 03:04:05'",
            "timestamp without time zone",
            "2020-01-02 03:04:05",
        ),
        (
            "timestamp(9)",
            "timestamp '2020-01-02 03:04:05.123456789'",
            "timestamp without time zone",
            "2020-01-02 03:04:05.123457",
        ),
        (
            "timestamp(3) with time zone",
            "timestamp '2020-01-02 03:04:05 Asia/Tokyo'",
            "timestamp with time zone",
            "2020-01-01 18:04:05+00",
        ),
        (
            "uuid",
            "uuid '12345678-0000-4000-8000-00000000000f'",
            "uuid",
            "12345678-0000-4000-8000-00000000000f",
        ),
        ("array(integer)", "array[1, null]", "text", "[1,null]"),
        ("ipaddress", "ipaddress '192.0.2.1'", "text", "192.0.2.1"),
    ],
}


def execute(kind, url, *statements):
    if kind == "sqlite":
        with closing(sqlite3.connect(url)) as connection:
            connection.executescript(";".join(statements))
    elif kind == "mysql":
        with mariadb.connect(url) as connection, connection.cursor() as cursor:
            for statement in ("set sql_mode = ''", *statements):
                cursor.execute(statement)
    else:
        for statement in statements:
            trino.run(url, statement.replace(" t ", f" {'.'.join(url.split('/')[-2:])}.t ", 1))


@pytest.mark.parametrize("kind", VALUES)
def test_each_type_is_read_and_found_by_its_value(servers, gateways, kind):
    url, names = servers(kind).load([]), [f"c{number}" for number in range(len(VALUES[kind]))]
    declared, values, types, texts = zip(*VALUES[kind], strict=True)
    columns = ", ".join(map(" ".join, zip(names, declared, strict=True)))
    execute(kind, url, f"create table t ({columns})", f"insert into t values ({', '.join(values)})")
    ana = gateways(open_policy(url, {"t": names})).session("ana")
    outcome = ana.outcome("select * from t")
    assert outcome.rows == [texts], outcome.message
    assert tuple(field.type.display for field in outcome.fields) == types
    tests = (
        f"{name} = '{text}'" if text else f"{name} is null" for name, text in zip(names, texts, strict=True)
    )
    sql = f"select count(*) from t where {' and '.join(tests)}"
    assert ana.column(sql) == ["1"]
    assert "In the gateway" not in ana.explain(sql)


def test_mysql_values_that_would_come_out_wrong(servers, gateways):
    url = servers("mysql").load([])
    execute(
        "mysql",
        url,
        "create table t (id bigint unsigned, flag tinyint(1), name varchar(9) character set latin1, body text,"
        " took time, key (name))",
        "insert into t values (1, 2, '?', concat(repeat('a', 30000), 'b'), '01:00'),"
        " (2, 0, 'a', concat(repeat('a', 30000), 'a'), '01:00'),"
        " (18446744073709551615, 0, 'b', concat(repeat('a', 30000), 'b'), '25:00')",
    )
    tables = {"t": ["id", "flag", "name", "body", "took"]}
    ana = gateways(open_policy(url, tables)).session("ana")
    assert ana.column("select id - 5 from t where id = 1") == ["-4"]
    assert ana.outcome("select id from t").sqlstate == ana.outcome("select took from t").sqlstate == "22000"
    assert ana.column("select count(*) from t where name = '😀'") == ["0"]
    assert sorted(ana.column("select count(distinct name) from t group by body")) == ["1", "2"]
    assert ana.column("select length(string_agg(body, '')) from t") == ["90003"]
    ana = gateways(open_policy(f"{url}?tinyint1=smallint", tables)).session("ana")
    assert ana.column("select max(flag) from t") == ["2"]


WORDS = ["ab", "Ab", "AB", "ab ", "áb", "e", "é", "", " ", "😀", "😁"]
SHAPES = [
    "select a.id, b.id from {a} left join {b} on {x} = {y}",
    "select a.id from {a} where {x} in (select {y} from {b})",
    "select a.id from {a} where {x} in (select {y} from {b} where exists (select from {c} where {z} = {y}))",
    "select a.id from {a} where {x} in (select {y} from {b} where {y} in (select {z} from {c}))",
    "select a.id from {a} where not exists (select from {b} where {x} = {y})",
    "select a.id, (select count(*) from {b} where {x} = {y}) from {a}",
    "select {x}, count(distinct {z}) from {a} join {b} on {x} = {y} join {c} on {z} = {y} group by 1",
    "select {x} from {a} except select {y} from {b}",
]


def test_no_plan_of_mysql_confuses_text_that_its_collation_calls_equal(servers, gateways):
    pick = random.Random(1)
    columns = {"id": "integer not null", "v": "varchar(9)", "w": "varchar(9)", "t": "text"}
    tables = [
        Table(
            name,
            columns,
            [(n, *pick.choices([*WORDS, None], k=3)) for n in range(size)],
            ("id",),
            [("v",), ("t",)],
        )
        for name, size in {"p": 12, "q": 60, "r": 200}.items()
    ]
    mysql, postgres = (
        gateways(open_policy(servers(kind).load(tables), dict.fromkeys("pqr", columns))).session("ana")
        for kind in ("mysql", "postgres")
    )
    for _ in range(150):
        parts = {}
        for alias, column in zip("abc", "xyz", strict=True):
            where = pick.choice(
                ["true", "id < 3", "id = 1", f"v = '{pick.choice(WORDS)}'", "v in ('ab', 'é')"]
            )
            parts[alias] = f"(select * from {pick.choice('pqr')} where {where}) {alias}"
            parts[column] = f"{alias}.{pick.choice('vvwt')}"
        sql = pick.choice(SHAPES).format(**parts)
        assert Counter(mysql.rows(sql)) == Counter(postgres.rows(sql)), sql


def test_in_statistics_a_value_of_another_type_is_null(servers):
    rows = [(person, "n/a" if person == 7 else 10) for person in range(3000)]
    url = servers("sqlite").load([Table("t", {"id": "integer", "x": "integer"}, rows, ("id",))])
    tables = {"t": {"person": "id", "columns": {"id": "public", "x": "public"}}}
    with Analyst({"shop": {"url": url, "tables": tables}}) as analyst:
        assert analyst.ask("select avg(x) from t join t u using (id, x)", spend=20).value == pytest.approx(
            10, abs=1
        )


def test_sqlite_statistics_keep_the_rows_that_a_condition_holds_for(servers):
    rows = [(person, "2020-01-01", "0.10" if person % 100 else "1.005") for person in range(3000)]
    columns = {"id": "integer", "day": "date", "price": "numeric(6,2)"}
    url = servers("sqlite").load([Table("t", columns, rows, ("id",))])
    tables = {"t": {"person": "id", "columns": dict.fromkeys(columns, "public")}}
    with Analyst({"shop": {"url": url, "tables": tables}}) as analyst:
        for sql, right in {
            "select count(*) from t where day = timestamp '2020-01-01 00:00'": 3000,
            "select count(*) from t where day >= timestamp '2020-01-01 00:00'": 3000,
            "select count(*) from t where day <= '2020-01-01' and id between 1000 and 2499": 1500,
            "select sum(price) from t": 297,
        }.items():
            assert analyst.ask(sql, spend=20).value == pytest.approx(right, rel=0.05)
