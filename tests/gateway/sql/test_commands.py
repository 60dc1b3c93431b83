import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from louver.errors import Refusal
from louver.sql.commands import MOST_STATEMENTS, plain_read, read_commands
from louver.sql.commands import kinds as k


def changes(name, value, **rest):
    return k.Set(((name, value),), **rest)


@pytest.mark.parametrize(
    ("sql", "statements"),
    [
        (" ; -- nothing\n;", []),
        ("select 1;select 2;", ["select 1", "select 2"]),
        ("select ';' ; select \"a;b\"", ["select ';'", 'select "a;b"']),
        (r"select e'\';' ; select '\'; select 3", [r"select e'\';'", r"select '\'", "select 3"]),
        (r"select date'\'; select 2", [r"select date'\'", "select 2"]),
        ("select $a$;$$;$a$; select a$$; select $1", ["select $a$;$$;$a$", "select a$$", "select $1"]),
        ("select /* ; /* ; */ ; */ 1 -- ;\r; table t", ["select /* ; /* ; */ ; */ 1", "table t"]),
        (
            "select 1 as into, t.into from t; values ('into')",
            ["select 1 as into, t.into from t", "values ('into')"],
        ),
        ("select delete from t; select (update) from t", ["select delete from t", "select (update) from t"]),
        ("show LOUVER.Budget", ["SHOW louver.budget"]),
    ],
)
def test_strings_are_cut_where_postgres_cuts_them(sql, statements):
    assert read_commands(sql) == [k.Read(text) for text in statements]


@pytest.mark.parametrize(
    ("sql", "command"),
    [
        ("SET TimeZone TO 'Europe/Berlin'", changes("timezone", "Europe/Berlin")),
        ("set local time zone -5", changes("timezone", "-5", local=True)),
        ("set time zone interval '+02:00' hour to minute", changes("timezone", "+02")),
        ("set time zone local", changes("timezone", None)),
        (
            "set session search_path = Sales, \"B c\", '$user'",
            changes("search_path", 'sales, "B c", "$user"'),
        ),
        ("set louver.spend = 2.5", changes("louver.spend", "2.5")),
        ('set role "Support"', changes("role", "Support")),
        ("set role to default", changes("role", None)),
        ("set session authorization default", changes("session_authorization", None)),
        ("reset role", changes("role", None, tag="RESET")),
        (
            "set session characteristics as transaction read only",
            changes("default_transaction_read_only", "on"),
        ),
        ("show transaction isolation level", k.Show("transaction_isolation")),
        (
            "start transaction isolation level serializable",
            k.Begin(changes("transaction_isolation", "serializable", local=True), "START TRANSACTION"),
        ),
        ("end work and chain", k.End(commit=True, chain=True)),
        ("rollback to savepoint", k.Savepoint("ROLLBACK", "savepoint")),
        ("release savepoint A", k.Savepoint("RELEASE", "a")),
        ("declare c binary no scroll cursor with hold for table t", k.Declare("c", "table t", True, True)),
        ("fetch next", k.Fetch("next", "forward", 1)),
        ('fetch forward all from "C"', k.Fetch("C", "forward", None)),
        ("move absolute 7 in c", k.Fetch("c", "absolute", 7, move=True)),
        (
            "prepare p(numeric(5, 2), int[]) as select $1",
            k.Prepare("p", ("numeric(5, 2)", "int[]"), "select $1"),
        ),
        (
            "execute p('it''s', 2, null, array[1, 2])",
            k.Execute("p", ("it's", "2", None, k.Read("array[1, 2]"))),
        ),
        ("deallocate prepare all", k.Deallocate(None)),
        ("discard temporary", k.Ignored("DISCARD TEMP")),
        ('copy s.T (a, "B") to stdout', k.Copy('SELECT "a", "B" FROM "s"."t"')),
        (
            r"COPY ( select 1, 2 ) TO STDOUT with csv header delimiter as e'\t' force quote a, b",
            k.Copy("select 1, 2", "csv", "\t", "", True, force_quote=("a", "b")),
        ),
        (
            "copy (table t) to stdout (format csv, null 'NA', force_quote *)",
            k.Copy("table t", "csv", ",", "NA", force_quote=None),
        ),
        (
            "SELECT pg_catalog.set_config('jit', $1, false) AS new",
            k.SessionCalls((k.SessionCall("set_config", ("jit", 1, "false"), "new"),)),
        ),
    ],
)
def test_session_commands(sql, command):
    assert read_commands(sql) == [command]


@pytest.mark.parametrize(
    "write",
    [
        "delete from people",
        "/* hello */ INSERT into people values (1)",
        "with d as (delete from people returning id) select * from d",
        "with d as materialized (update only public.people as p set id = 1) select 1",
        "with d as (select 1) insert into people table d",
        "with d as (select 1) delete from people",
        "select * into copy from people",
        "select * from (select * from people for no key update) p",
        "copy people from stdin",
        "copy (select * from people for share) to stdout",
        "declare c cursor for delete from people",
        "prepare p as update people set id = 1",
        "prepare transaction 'x'",
        "do $$ begin end $$",
    ],
)
def test_a_write_anywhere_refuses_the_whole_string(write):
    with pytest.raises(Refusal) as refused:
        read_commands(f"select 1; {write}; select 2")
    assert refused.value.sqlstate == "25006"


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("select 'a; select 2", "42601"),
        ("select 1 /* /* */", "42601"),
        ("set timezone", "42601"),
        ("commit now", "42601"),
        ("fetch 1.5 from c", "42601"),
        ("fetch prior from c", "55000"),
        ("declare c scroll cursor for select 1", "0A000"),
        ("copy people to '/tmp/out'", "42501"),
        ("copy people to program 'cat'", "42501"),
        ("copy people to stdout (format xml)", "22023"),
        ("copy people to stdout (quote 'x')", "0A000"),
        ("copy people to stdout (delimiter 'ab')", "0A000"),
        ("copy () to stdout", "42601"),
        ("select 1;" * (MOST_STATEMENTS + 1), "54000"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals(sql, sqlstate):
    with pytest.raises(Refusal) as refused:
        read_commands(sql)
    assert refused.value.sqlstate == sqlstate


PIECES = (  # noqa: SIM905
    "select set local role time zone to = ( ) , ; ' \" $$ $1 e' \\ /* */ -- . * 1 1e9 - all copy stdout csv "
    "fetch declare cursor for prepare execute as begin rollback set_config pg_catalog null é 'a' x"
).split()


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, "\n"]), max_size=12))
def test_any_text_is_read_or_refused_and_the_short_cut_agrees(pieces):
    sql = " ".join(pieces)
    try:
        commands = read_commands(sql)
    except Refusal:
        return
    assert not plain_read(sql) or [type(command) for command in commands] == [k.Read]
