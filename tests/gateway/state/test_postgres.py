import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest

from louver.errors import Fault, LouverError
from louver.state import State
from louver.state.places import Shared
from testbed.postgres import Postgres


@pytest.fixture
def shared(postgres, tmp_path):
    with State.create(Shared(postgres.database(), tmp_path / "state")) as state:
        yield state


def until_usable(state):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        with suppress(Fault):
            return state.check()
        time.sleep(0.05)
    return state.check()


def test_nothing_is_recorded_while_the_server_is_away_and_all_is_when_it_is_back(tmp_path):
    with Postgres() as server, State.create(Shared(server.database(), tmp_path)) as state:
        state.audit.write({"i": 0})
        server.stop()
        with pytest.raises(Fault, match="does not answer"):
            state.check()
        while not state.database.down:
            time.sleep(0.01)
        with pytest.raises(Fault, match="does not answer"):
            state.audit.write({"i": 1})
        server.start()
        until_usable(state)
        state.audit.write({"i": 2})
        assert [record.event["i"] for record in state.history.records()] == [0, 2]
        assert state.history.verify().damage == []


def test_a_frozen_server_fails_the_calls_under_way(shared, postgres):
    name = shared.place.url.rpartition("/")[2]
    with psycopg.connect(postgres.url()) as connection:
        frozen = [
            pid
            for (pid,) in connection.execute("SELECT pid FROM pg_stat_activity WHERE datname = %s", [name])
        ]
    for pid in frozen:
        os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(Fault, match="does not answer"):
            shared.check()
    finally:
        for pid in frozen:
            os.kill(pid, signal.SIGCONT)
    until_usable(shared)


def test_a_transaction_never_goes_on_over_another_connection(shared):
    database = shared.database
    with pytest.raises(Fault), database.writing():
        database.run("UPDATE state SET created = 1")
        with suppress(Fault):
            database.run("SELECT pg_terminate_backend(pg_backend_pid())")
        database.run("UPDATE state SET created = 2")
    assert database.run("SELECT created > 2 FROM state") == [(True,)]


def test_an_error_that_was_passed_over_still_fails_its_transaction(shared):
    with pytest.raises(Fault, match="a transaction failed"), shared.database.writing(), suppress(Fault):
        shared.database.run("SELECT 1 / 0")


def test_errors_repeat_no_value_and_no_password(shared, tmp_path):
    for sql in "SELECT CAST(? AS INTEGER)", "INSERT INTO vault (tag, token) VALUES ('a', ?), ('a', 'secret')":
        with pytest.raises(Fault) as raised:
            shared.database.run(sql, ("secret",))
        assert "secret" not in raised.value.message
    for url in (
        "postgresql://u:secret@[::1/x",
        "mysql://u:secret@h/x",
        shared.place.url.replace("postgres:", "x:secret"),
    ):
        with pytest.raises(LouverError) as raised:
            State.open(Shared(url, tmp_path))
        assert "secret" not in raised.value.message


def test_of_several_machines_that_create_one_wins(postgres, tmp_path):
    url = postgres.database()

    def create(number):
        with suppress(LouverError):
            State.create(Shared(url, tmp_path / str(number))).close()
            return True

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(create, range(3))).count(True) == 1
    assert len(list(tmp_path.glob("*/master.key"))) == 1
