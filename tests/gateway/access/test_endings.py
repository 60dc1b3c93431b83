"""Access that ends does so at once, on every door and on what is already open."""

import time
from datetime import UTC, datetime, timedelta

import httpx2 as httpx
import psycopg
import pytest

from louver.errors import Refusal
from louver.identity import Identity
from louver_policies.problems import PolicyError

POINT = "select country from people where id = 2"
ANA = "  ana: {roles: [support, auditor], attributes: {country: DE}, api_key: key-of-ana}\n"


def warm(connection):
    """After this, the query takes the shortest way there is."""
    for prepare in False, False, False, True, True, True:
        assert connection.execute(POINT, prepare=prepare).fetchall() == [("DE",)]
    return connection


@pytest.mark.parametrize("prepare", [False, True])
def test_a_key_revoked_by_another_process_stops_at_once(live, prepare):
    keys = live.state().api_keys
    (record, key), other = keys.issue("ana"), keys.issue("ana")[1]
    revoked, kept = warm(live.connect("ana", key)), warm(live.connect("ana", other))
    assert live.rows(POINT, key) == [["DE"]]
    warm(revoked)
    keys.revoke(record.id)
    with pytest.raises(psycopg.errors.InvalidPassword, match="no longer valid"):
        revoked.execute(POINT, prepare=prepare)
    assert live.post(POINT, key).status_code == 401
    warm(kept)


def test_revoking_a_key_ends_its_cursors_and_its_running_statements(live):
    keys = live.state().api_keys
    record, key = keys.issue("ana")
    fetching, copying = live.connect("ana", key), live.connect("ana", key)
    fetching.execute("declare c cursor with hold for select id from goods")
    asked = {"json": {"sql": "select n from many"}, "headers": {"Authorization": f"Bearer {key}"}}
    with live.http.stream("POST", "/v1/sql", **asked) as streaming:
        rows = copying.cursor().stream("select n from many")
        next(rows)
        keys.revoke(record.id)
        with pytest.raises(psycopg.errors.InvalidPassword):
            fetching.execute("fetch 1 c")
        with pytest.raises(psycopg.errors.InvalidPassword):
            sum(1 for _ in rows)
        with pytest.raises(httpx.RemoteProtocolError):
            streaming.read()


@pytest.mark.parametrize(
    ("instead", "status"),
    [
        ("", 401),
        (ANA.replace("key-of-ana", "a-new-key"), 401),
        (ANA.replace("{roles", "{until: 2020-01-01, roles"), 401),
        (ANA.replace("support, ", ""), 403),
    ],
    ids=["user", "key", "until", "role"],
)
def test_what_a_reload_takes_away_is_gone_at_once(live, instead, status):
    ana = warm(live.connect("ana", options="-c role=support"))
    live.edit(ANA, instead)
    with pytest.raises(psycopg.Error) as raised:
        ana.execute(POINT)
    assert raised.value.sqlstate == {401: "28P01", 403: "42501"}[status]
    assert live.post(POINT, Louver_Role="support").status_code == status


def test_a_session_that_named_no_role_gets_the_one_that_is_left(live):
    ana = live.connect("ana")
    live.edit(ANA, ANA.replace("support, auditor", "auditor, support"))
    assert ana.execute("select name from people where id = 2").fetchall() == [("XXXX",)]
    live.edit(ANA, ANA.replace("support, ", ""))
    assert ana.execute("select name from people where id = 2").fetchall() == [("Name 2",)]


def test_a_key_expires_on_an_open_connection(live):
    record, key = live.state().api_keys.issue("ana", datetime.now(UTC) + timedelta(seconds=3))
    try:
        ana = live.connect("ana", key)
        while True:
            began = time.time()
            ana.execute(POINT)
            assert began < record.ends
            time.sleep(0.005)
    except psycopg.OperationalError:
        assert time.time() >= record.ends
    assert live.post(POINT, key).status_code == 401
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        live.connect("ana", key)


def test_a_key_is_made_with_its_end(live):
    made = live.served.run("api-keys", "create", "ana", "--expires", "90d")
    record = live.state().api_keys.find(made.stdout.strip())
    assert abs(record.expires - record.created - timedelta(days=90)) < timedelta(minutes=1)
    assert record.expires.isoformat() in live.served.run("api-keys", "list").stdout
    late = live.served.run("api-keys", "create", "ana", "--expires", "2020-01-01")
    assert (late.returncode, late.stdout, "has passed" in late.stderr) == (2, "", True)


@pytest.mark.parametrize(
    ("until", "end"),
    [
        ("2027-06-30", "2027-07-01T00:00Z"),
        ("2027-06-30 18:00", "2027-06-30T18:00Z"),
        ("2027-06-30T18:00:00+02:00", "2027-06-30T16:00Z"),
    ],
)
def test_until_is_exact(policy_of, state, monkeypatch, until, end):
    identity = Identity(
        policy_of(f"roles: {{r: {{}}}}\nusers:\n  ana:\n    roles: r\n    until: {until}"), state
    )
    last = datetime.fromisoformat(end).timestamp()
    monkeypatch.setattr(time, "time", lambda: last - 1)
    caller = identity.caller("ana")
    assert identity.holds_until(caller) <= time.monotonic() + 1
    monkeypatch.setattr(time, "time", lambda: last)
    with pytest.raises(Refusal, match="has ended"):
        identity.caller("ana")


@pytest.mark.parametrize("until", ["30/06/2027", "2027-06-31", "soon", "[]", ""])
def test_an_unclear_until_fails_the_policy(policy_of, until):
    with pytest.raises(PolicyError, match=r"louver\.yaml:5: .*a date"):
        policy_of(f"roles: {{r: {{}}}}\nusers:\n  ana:\n    roles: r\n    until: {until}")
