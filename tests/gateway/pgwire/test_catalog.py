import re
from contextlib import suppress
from itertools import chain, product
from pathlib import Path

import psycopg
import pytest

from louver.pipeline.settings import Settings
from louver.sql.system.catalog import SystemCatalog
from louver.sql.system.functions import BY_NAME
from louver.sql.system.relations import keywords, relations
from louver_connectors.store import QueryFailed

TOOLS = dict(
    re.findall(r"(?ms)^-- (\w[^\n]*: [^\n]*)\n(.*?);$", Path(__file__).with_name("tools.sql").read_text())
)


def texts(dsn, sql):
    with psycopg.connect(dsn) as connection:
        result = connection.execute(sql.encode()).pgresult
        return [
            [result.get_value(row, column) for column in range(result.nfields)]
            for row in range(result.ntuples)
        ]


@pytest.mark.parametrize("name", TOOLS)
def test_tools_get_the_answer_of_the_masked_copy(shop, name):
    assert texts(shop.dsn, TOOLS[name]) == texts(shop.copy, TOOLS[name])


def test_no_system_relation_holds_anything_hidden(shop, either):
    with psycopg.connect(either) as connection:
        everything = repr(
            [connection.execute(f"table {schema}.{name}").fetchall() for schema, name in relations()]
        )
    assert "people_country" in everything
    assert [word for word in (*shop.hidden, "'bob'", "'boss'") if word in everything] == []


def test_nothing_is_told_of_data_or_of_other_sessions(ana):
    for relation in ("pg_stats", "pg_stat_activity", "pg_locks", "pg_attrdef", "pg_description"):
        assert ana.execute(f"table {relation}").fetchall() == []
    sizes = """select reltuples, relpages, pg_total_relation_size(oid), n_live_tup
        from pg_class join pg_stat_user_tables on relid = oid where oid = 'people'::regclass"""
    assert ana.execute(sizes).fetchall() == [(-1, 0, None, None)]


@pytest.mark.parametrize(
    ("sql", "hidden", "absent"),
    [
        ("select '{}'::regclass", "doctors", "dentist"),
        ("select name::regclass from (values ('{}')) v (name)", "doctors", "dentist"),
        ("select has_table_privilege('{}', 'select')", "doctors", "dentist"),
        ("select has_column_privilege('people', '{}', 'select')", "ssn", "tin"),
        ("select '{}'::regnamespace", "clinic", "office"),
        ("select '{}'::regtype", "diagnosis", "prognosis"),
        ("select '{}'::regrole", "bob", "eve"),
    ],
)
def test_what_is_hidden_fails_like_what_is_absent(ana, sql, hidden, absent):
    def failure(name):
        with pytest.raises(psycopg.Error, match="does not exist") as failed:
            ana.execute(sql.format(name))
        return failed.value.sqlstate, str(failed.value).replace(name, "?")

    assert failure(hidden) == failure(absent)


def test_only_reading_is_granted(ana):
    asked = [f"has_table_privilege('people', '{what}')" for what in ("select", "insert", "update, SELECT")]
    assert ana.execute(f"select {', '.join(asked)}").fetchone() == (True, False, True)


def test_the_catalog_follows_the_role(ana):
    tables = "select string_agg(tablename, ' ' order by tablename), 'people'::regclass::oid from pg_tables"
    before = ana.execute(tables, prepare=True).fetchone()
    ana.execute("set role boss")
    assert ana.execute(tables, prepare=True).fetchone() == ("people", before[1]) != before


def test_the_lists_of_columns_words_and_functions_are_those_of_postgres(shop):
    with psycopg.connect(shop.copy) as real:
        for (schema, name), relation in relations().items():
            columns = [column.name for column in real.execute(f"table {schema}.{name} limit 0").description]
            if real.info.server_version // 10000 == 15:
                assert [column for column, _ in relation.columns] == columns
        words = dict(real.execute("select word, catcode::text from pg_get_keywords()").fetchall())
        functions = {name for (name,) in real.execute("select proname from pg_proc")}
    assert all(words[word] == code for word, (code, _) in keywords().items() if code == "R")
    assert {name for name in BY_NAME if name.isidentifier()} <= functions | {"user", "current_role"}


def test_no_argument_makes_a_function_fail_without_a_cause():
    catalog = SystemCatalog("shop", "support", list, "C")
    answers = catalog.answers(["public"], "ana", Settings().values)
    odd = {
        "N": ["0", "-1", "1259", "1043", "2147483647"],
        "B": ["t"],
        "S": ["", "pg_class", "a.b.c.d", '"', "select", "int4(", "int; drop", "9" * 30, "(" * 500],
        "A": ["{}", "{NULL,1259}"],
    }
    answered = 0
    for function in chain(*BY_NAME.values()):
        for arguments in product(*([*odd[type.category], None] for type in function.parameters)):
            with suppress(QueryFailed):
                answered += answers.ask(function.key, arguments) is not None
    assert answered > 500
