"""The same messages go to the gateway and to a real PostgreSQL, and the same must come back."""

import pytest

from louver_connectors.wire.frames import INT32, frame
from louver_connectors.wire.frontend import (
    FLUSH,
    SYNC,
    close_statement,
    describe_statement,
    execute,
    parse,
    query,
)
from testbed.dialogue import Dialogue, bind, describe_portal

FIVE = "select id from orders where id <= 5 order by id"
# PostgreSQL would work out 1/0 before describing the result.
FAILS = "select 1 / (id - 1) from orders where id = 1"

# The two databases give an enum different identifiers, so it is left out of binary results.
BUILT_IN = "id, amount, exact, at, local, span, code, doc, docb, tags, grid, raw, fine, ratio, clock, note"

SIMPLE = {
    "empty": ["", " ; ", "-- nothing"],
    "several statements": [
        f"select 1 as a; {FIVE}; show timezone",
        f"select 1; {FAILS}; select 3",
        "select 4",
    ],
    "bad syntax": ["select 1; commit now", "select 'open", "select nope from people", "select 1"],
    "a failed transaction": ["begin", "table nope", "select 1", "show timezone", "", "commit", "select 1"],
    "needless words": ["commit", "rollback", "begin", "begin", "end", "set local timezone = 'Asia/Tokyo'"],
    "outside a transaction": ["savepoint a", "release a", "commit and chain", f"declare c cursor for {FIVE}"],
    "settings follow the transaction": [
        "begin; set timezone = 'Asia/Tokyo'; set local application_name = 'inner'",
        "select at from things where id = 1",
        "commit",
        "begin; set timezone = 'Europe/Berlin'",
        "rollback",
        f"set timezone = 'America/Lima'; {FAILS}",
        "show timezone",
        "set local timezone = 'Europe/Rome'; show timezone",
        "reset all",
    ],
    "savepoints": [
        "begin; set timezone = 'Asia/Tokyo'; savepoint a; set timezone = 'Europe/Berlin'; savepoint b",
        FAILS,
        "release b",
        "rollback to nope",
        "rollback to a",
        "rollback to b",
        "rollback to savepoint a; release a; commit",
        "show timezone",
    ],
    "modes": [
        "begin isolation level repeatable read",
        "show transaction_isolation; select count(*) from people",
        "commit and chain",
        "show transaction isolation level",
        "rollback; set session characteristics as transaction isolation level serializable",
        "begin; show transaction_isolation; set transaction isolation level read committed",
        "select count(*) from people; select count(*) from orders",
        "set transaction isolation level serializable",
        "rollback",
    ],
    "search path": [
        'table "Targets"',
        "set search_path = sales, public",
        'show search_path; table "Targets"; select current_schemas(true), current_schema',
        "select set_config('search_path', '', false)",
        "table people",
        "discard all",
        "select count(*) from people",
    ],
    "cursors": [
        f"begin; declare c no scroll cursor for {FIVE}",
        "fetch 0 from c; fetch c; fetch forward 2 in c; move 1 from c; fetch all c; fetch next from c",
        "close c; declare c binary no scroll cursor for select id, total from orders order by id",
        "fetch first c; fetch absolute 7 c; move relative 3 c; fetch relative 2 c; move all c",
        "fetch prior from c",
        "rollback",
        "fetch c",
    ],
    "cursors and savepoints": [
        f"begin; declare a cursor for {FIVE}; savepoint s; declare b cursor for {FIVE}; fetch a",
        f"declare a cursor for {FIVE}",
        "rollback to s; fetch a",
        "fetch b",
        "rollback",
    ],
    "held cursors": [
        f"begin; declare kept cursor with hold for {FIVE}; declare lost cursor for {FIVE}; commit",
        "fetch 2 kept",
        "fetch lost",
        f"begin; declare undone cursor with hold for {FIVE}; rollback; fetch kept",
        "close undone",
        "close all; fetch kept",
    ],
    "prepare": [
        "prepare p(int, text) as select id, $2 from people where id = $1",
        "execute p(1, 'a'); execute p(1.6, upper('b')); execute p(null, null)",
        "execute p(1)",
        "prepare p as select 1",
        "deallocate p",
        "execute p(1, 'a')",
        "deallocate p",
        "deallocate all",
    ],
    "what pools send": [
        "SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;",
        "SET SESSION AUTHORIZATION DEFAULT; RESET ALL; DISCARD TEMP; DISCARD SEQUENCES; DISCARD PLANS",
        "begin",
        "discard all",
        "rollback",
    ],
    "copy": [
        f"copy things to stdout {options}"
        for options in (
            "",
            "csv header",
            "(format text, delimiter '|', null 'NA', header)",
            "(format csv, delimiter ';', quote '''', escape '\\', null '0.1', force_quote (id))",
            "(format csv, force_quote *)",
        )
    ]
    + [
        f"copy things ({BUILT_IN}) to stdout binary",
        "copy things (note) to stdout csv",
        "copy (select id from people where false) to stdout binary",
        "copy (select * from people order by id) to stdout; select 1",
        "copy people (ssn) to stdout",
        f"copy ({FAILS}) to stdout",
    ],
}

EXTENDED = {
    "parameters": [
        [parse(b"", "select id, born from people where id = $1"), describe_statement(b"")],
        [bind([b"1"]), describe_portal(), execute(), bind([None]), execute()],
        [bind([INT32.pack(1)], formats=[1], results=[0, 1]), describe_portal(), execute()],
        [bind([b"1"] * 2)],
        [bind([b"1"], results=[0, 1, 0])],
        [bind([b"\0\0\0\0\1"], formats=[1])],
        [bind([b"\xff"])],
        [parse(b"", "select $1::text, $2", [0, 20]), describe_statement(b""), bind([b"a\0b", b"1"])],
    ],
    "every type in binary": [
        [
            parse(
                b"",
                f"select {BUILT_IN} from things order by id",
            ),
            bind(results=[1]),
            describe_portal(),
            execute(),
        ]
    ],
    "an error skips to the next sync": [
        [parse(b"", FAILS), bind(), execute(), parse(b"a", "select 1"), query("select 2"), FLUSH],
        [bind(statement="a")],
        [parse(b"", "select 1; select 2")],
        [execute(b"nope")],
        [parse(b"", "select 3"), bind(), execute()],
    ],
    "a prepared query run in one go": [
        [parse(b"a", FAILS.replace("= 1", "= $1"))],
        *([bind([value], "a"), execute()] for value in (b"2", b"1", b"9999")),
        [bind([b"2"], "a", results=[1]), describe_portal(), execute()],
        [bind([b"2"], "a", results=[1, 1]), execute()],
        [execute()],
    ],
    "named statements": [
        [parse(b"a", FIVE), parse(b"a", FIVE)],
        [parse(b"", "execute a"), bind(), describe_portal(), execute(rows=2), execute()],
        [close_statement(b"a"), close_statement(b"a"), describe_statement(b"a")],
    ],
    "row limits": [
        [parse(b"", FIVE), bind(portal="p"), *[execute(b"p", 2)] * 4],
        [execute(b"p")],
        [parse(b"begin", "begin"), bind(statement="begin"), execute(), bind(portal="p"), execute(b"p", 5)],
        [execute(b"p", 5), bind(portal="q"), parse(b"", "fetch 2 from q"), bind(), execute(), execute(b"q")],
        [bind(portal="q")],
        [parse(b"", "select 1")],
        [parse(b"", "rollback"), bind(), describe_portal(), execute()],
    ],
    "session commands": [
        [parse(b"", ""), describe_statement(b""), bind(), describe_portal(), execute()],
        [parse(b"", "show datestyle"), describe_statement(b""), bind(results=[1]), execute()],
        [
            parse(b"", "select set_config('timezone', $1, false)"),
            describe_statement(b""),
            bind([b"Asia/Tokyo"]),
            execute(),
        ],
        [parse(b"", "set timezone = 'UTC'"), bind(), execute(), execute()],
        [parse(b"", "copy (select 1) to stdout"), bind(), describe_portal(), execute()],
    ],
    "a declared cursor": [
        [
            parse(
                b"", "declare c cursor with hold for select id, total from orders where id < $1 order by 1"
            ),
            bind([b"6"]),
            describe_portal(),
            execute(),
            describe_portal("c"),
        ],
        [
            parse(b"", "fetch 2 c"),
            bind(results=[1]),
            describe_portal(),
            execute(),
            bind(),
            execute(rows=1),
            execute(),
        ],
        [execute(b"c", 9)],
    ],
    "stray messages": [
        [frame(b"d", b"left over"), frame(b"c"), frame(b"D", b"X\0")],
        [frame(b"B", b"\0")],
        [],
    ],
}


def converse(dsn, turns):
    with Dialogue(dsn) as server:
        return [server.say(*turn) for turn in turns]


def void_as_text(replies):
    return [
        ("T", (b"pg_advisory_unlock_all", 25)) if r == ("T", (b"pg_advisory_unlock_all", 2278)) else r
        for r in replies
    ]


def assert_alike(shop, turns):
    for turn, ours, theirs in zip(turns, converse(shop.dsn, turns), converse(shop.copy, turns), strict=True):
        assert ours == void_as_text(theirs), turn


@pytest.mark.parametrize("name", SIMPLE)
def test_simple_queries(shop, name):
    assert_alike(shop, [[query(sql)] for sql in SIMPLE[name]])


@pytest.mark.parametrize("name", EXTENDED)
def test_extended_queries(shop, name):
    assert_alike(shop, [[*turn, SYNC] for turn in EXTENDED[name]])


def test_flush_sends_what_is_waiting(shop):
    with Dialogue(shop.dsn) as gateway:
        assert gateway.say(parse(b"", FIVE), bind(), execute(rows=1), FLUSH, until="s") == [
            ("1",),
            ("2",),
            ("D", b"1"),
            ("s",),
        ]


def test_messages_may_be_cut_anywhere(shop):
    with Dialogue(shop.dsn) as gateway:
        whole = gateway.say(message := query(FIVE))
        for byte in message[:-1]:
            gateway.socket.sendall(bytes([byte]))
        assert gateway.say(message[-1:]) == whole
