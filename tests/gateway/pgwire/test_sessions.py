"""What is the gateway's own: roles, refusals, limits, and clients that misbehave."""

import asyncio
import random
from pathlib import Path

import psycopg
import pytest

from louver.cli.addresses import Address
from louver.cli.serve import listening
from louver.pgwire.conversation import MESSAGE_LIMIT
from louver.pgwire.portals import MOST_PORTALS, MOST_STATEMENTS
from louver.pgwire.reports import margins_by_row
from louver.pipeline import Gateway
from louver.pipeline.clients import holds
from louver.pipeline.results import Field, Privacy
from louver_connectors.types import TEXT
from louver_connectors.wire.frames import INT32, frame
from louver_connectors.wire.frontend import SYNC, close_statement, describe_statement, execute, parse, query
from louver_policies.loading import load_policy
from testbed.dialogue import Dialogue, bind, describe_portal

NAME = "select name from people where id = 1"


def errors(replies):
    return [reply[1] for reply in replies if reply[0] == "E"]


def test_a_role_lasts_as_long_as_any_other_setting(ana):
    def name():
        return ana.execute(NAME, prepare=True).fetchone()[0]

    with ana.transaction():
        ana.execute("set local role boss")
        assert name() == "Greta"
    assert name() == "XXXX"
    with ana.transaction(force_rollback=True):
        ana.execute("set role boss")
    assert name() == "XXXX"
    ana.execute("select set_config('role', 'boss', false); reset all")
    assert (name(), ana.execute("show role").fetchone()) == ("Greta", ("boss",))
    ana.execute("reset role")
    assert name() == "XXXX"


@pytest.mark.parametrize(
    "sql", ["set role boss", "set session authorization ana", "select set_config('role', 'boss', true)"]
)
def test_nobody_takes_a_role_that_is_not_theirs(shop, sql):
    with Dialogue(shop.gateway.dsn("bob", shop.env["OTHER_KEY"], "shop")) as bob:
        assert errors(bob.say(query(sql))) == ["42501"]
        assert ("D", b"3", b"XXXX") in bob.say(query("select id, name from people"))


def test_a_write_anywhere_stops_the_whole_string(shop):
    with Dialogue(shop.dsn) as gateway:
        assert gateway.say(query(f"{NAME}; delete from people")) == [("E", "25006"), ("Z", "I")]


def test_a_prepared_statement_does_not_outlive_the_right_to_run_it(shop):
    with Dialogue(shop.dsn) as gateway:
        gateway.say(parse(b"s", "select * from things"), SYNC, query("set role boss"), times=2)
        assert errors(gateway.say(bind(statement="s"), execute(), SYNC)) == ["42P01"]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_one_snapshot_is_promised_only_where_it_is_kept(shop, level):
    with Dialogue(shop.dsn) as gateway:
        assert (
            errors(gateway.say(query(f"begin isolation level {level}; select 1; table pg_tables; {NAME}")))
            == []
        )
        assert errors(gateway.say(query(NAME))) == ["0A000"]
        assert errors(gateway.say(query(f"rollback; {NAME}; {NAME}"))) == []


def test_an_isolation_level_chosen_at_login_is_kept(shop):
    with Dialogue(f"{shop.dsn}?options=-cdefault_transaction_isolation%3Dserializable") as gateway:
        assert errors(gateway.say(query(f"begin; {NAME}; {NAME}"))) == ["0A000"]


def test_describing_a_private_query_is_free(shop, ana):
    ana.execute("set role researcher")
    before = ana.execute("show louver.budget").fetchall()
    with Dialogue(shop.dsn) as gateway:
        gateway.say(query("set role researcher"))
        messages = (
            parse(b"", "select sum(total) from orders"),
            describe_statement(b""),
            bind(),
            describe_portal(),
        )
        assert [reply[0] for reply in gateway.say(*messages, SYNC)] == list("1tT2TZ")
    assert ana.execute("show louver.budget").fetchall() == before


def test_margins_that_differ_are_given_row_by_row():
    fields = [Field(name, TEXT) for name in ("country", "n", "revenue")]
    privacy = Privacy([[None, 9.04, 120.4], [None, 9.04, 345.0]], spent=1, queries_left=99, epsilon_used=0.27)
    assert margins_by_row(fields, privacy).splitlines() == [
        "95% margins by row:",
        "  row 1: revenue ±120",
        "  row 2: revenue ±345",
    ]


def test_limits_refuse_and_leave_the_connection_usable(shop):
    with Dialogue(shop.dsn) as gateway:
        huge = "select '" + "x" * MESSAGE_LIMIT + "'"
        assert (
            gateway.say(query(huge))
            == gateway.say(parse(b"", huge), bind(), SYNC)
            == [("E", "54000"), ("Z", "I")]
        )
        statements = gateway.say(*(parse(b"%d" % n, "begin") for n in range(MOST_STATEMENTS + 1)), SYNC)
        assert statements == [("1",)] * MOST_STATEMENTS + [("E", "54000"), ("Z", "I")]
        portals = gateway.say(*(bind(statement="0", portal=str(n)) for n in range(MOST_PORTALS + 1)), SYNC)
        assert portals == [("2",)] * MOST_PORTALS + [("E", "54000"), ("Z", "I")]
        assert ("D", b"XXXX") in gateway.say(query(NAME))


def test_small_cursors_hold_no_connection_of_the_store(ana):
    with ana.transaction():
        for n in range(12):
            ana.execute(f"declare c{n} cursor for select id from orders order by id; fetch c{n}")
        assert ana.execute("fetch c0").fetchall() == [(2,)]


def test_clients_that_vanish_give_their_connections_back(shop, ana):
    for n in range(10):
        with Dialogue(shop.dsn) as gateway:
            gateway.say(
                query("table many" if n % 2 else "begin; declare c cursor for table many; fetch c"), until="D"
            )
    assert ana.execute(NAME).fetchone() == ("XXXX",)


def test_a_slow_reader_holds_the_store_back(shop, ana):
    def megabytes():
        return int(Path(f"/proc/{shop.gateway.process.pid}/statm").read_text().split()[1]) * 4096 / 1e6

    waiting = """select count(*) from pg_stat_activity
        where datname = current_database() and wait_event = 'ClientWrite'"""
    ana.execute("select * from many limit 50000")
    before = megabytes()
    with Dialogue(shop.dsn) as slow, psycopg.connect(shop.store, autocommit=True) as store:
        slow.say(query("table many"), until="D")
        for _ in range(10):
            assert any(
                store.execute(f"select ({waiting}) from pg_sleep(0.05)").fetchone() == (1,)
                for _ in range(200)
            )
        assert megabytes() - before < 40


def test_idle_holders_are_evicted_when_connections_run_short(shop, state, monkeypatch):
    def crowd(dsn):
        with Dialogue(dsn) as stalled, psycopg.connect(dsn) as idle, psycopg.connect(dsn) as other:
            stalled.say(query("table many"), until="D")
            for n in range(4):
                idle.execute(f"declare c{n} cursor for table many; fetch c{n}")
            assert other.execute(NAME).fetchone() == ("XXXX",)
            assert errors(stalled.say()) == ["57014"]
            with pytest.raises(psycopg.errors.QueryCanceled, match="left unread"):
                idle.execute("move all in c0")

    async def run():
        gateway = Gateway(load_policy(shop.gateway.policy), state)
        anywhere = Address("127.0.0.1", 0)
        try:
            async with listening(gateway, anywhere, anywhere) as (door, _):
                await asyncio.to_thread(crowd, shop.dsn.replace(f":{shop.gateway.port}/", f":{door.port}/"))
        finally:
            await gateway.close()

    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(holds, "PATIENCE_WHEN_SHORT", 0.5)
    asyncio.run(run())


VALID = [
    query("begin; declare c cursor for select id from orders; savepoint s"),
    query("fetch 2 c; rollback to s; copy people to stdout csv"),
    query("rollback; prepare p(int) as select $1; execute p(1)"),
    parse(b"", "select id from orders where id = $1 and total > $2", [20, 1700]),
    parse(b"s", "select set_config($1, $2, true)"),
    parse(b"", "fetch c"),
    bind([bytes(8), bytes(8)], formats=[1], results=[1]),
    bind([b"timezone", b"UTC"], "s", "c"),
    bind(),
    describe_statement(b"s"),
    describe_portal(),
    execute(rows=1),
    execute(b"c"),
    close_statement(b"s"),
    SYNC,
    SYNC,
]


def damaged(message, chance):
    body = bytearray(message[5:])
    for _ in range(chance.choice([0, 0, 1, 3])):
        at = chance.randrange(len(body) + 1)
        body[at : at + chance.randrange(3)] = chance.choice([b"", b"\0", b"\xff\xff", chance.randbytes(1)])
    return frame(
        message[:1] if chance.random() < 0.95 else bytes([chance.choice(b"QPBDECSHFdcf")]), bytes(body)
    )


def test_no_damaged_message_is_a_bug_or_ends_the_connection(shop):
    chance, seen = random.Random(1), set()
    with Dialogue(shop.dsn) as gateway:
        for round_ in range(400):
            messages = [damaged(chance.choice(VALID), chance) for _ in range(8)]
            gateway.socket.sendall(b"".join([*messages, SYNC, query(f"rollback; select {round_} as marker")]))
            while ("T", (b"marker", 23)) not in (replies := gateway.say()):
                assert replies[-1][0] == "Z"
                seen.update(errors(replies))
            assert ("D", b"%d" % round_) in replies
    assert {"08P01", "22021", "25P02", "26000", "34000", "42601"} <= seen and "XX000" not in seen


@pytest.mark.parametrize("garbage", [frame(b"?"), b"Q" + INT32.pack(-1)])
def test_a_stream_that_cannot_be_cut_ends_that_connection_only(shop, ana, garbage):
    with Dialogue(shop.dsn) as gateway:
        assert gateway.say(garbage) == [("E", "08P01")]
    assert ana.execute(NAME).fetchone() == ("XXXX",)
