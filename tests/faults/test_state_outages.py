"""While the state or its disk cannot be used nothing leaves, and afterwards all is served again."""

import resource
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest

from louver.state import api_keys
from testbed.faults import (
    COUNT,
    ONE_ROW,
    ask,
    connect,
    fetch,
    frozen,
    key_of,
    processes_of,
    shop_policy,
    until,
)
from testbed.gateway import Served


@pytest.fixture(scope="module")
def gateways(tmp_path_factory, shop, server):
    env, url = {"SHOP": shop}, server.database(name="state")
    with (
        Served(shop_policy(tmp_path_factory.mktemp("sqlite")), env=env) as alone,
        Served(shop_policy(tmp_path_factory.mktemp("postgres")), env=env | {"LOUVER_STATE": url}) as shared,
    ):
        yield {"sqlite": alone, "postgres": shared}
    for gateway in alone, shared:
        assert "intact" in gateway.run("audit", "verify").stdout
        assert "Traceback" not in gateway.log()


@contextmanager
def full_disk(gateway, server):
    """No file of the gateway's can grow, its log included."""
    usual = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def stopped(gateway, server):
    server.stop(crash=True)
    try:
        yield
    finally:
        server.start()


def hung(gateway, server):
    return frozen(processes_of(server))


@contextmanager
def locked(gateway, server):
    """As by another gateway that froze in the midst of a write."""
    if (file := gateway.state / "state.db").exists():
        with closing(sqlite3.connect(file, 60, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
    else:
        with psycopg.connect(server.url("state")) as other:
            other.execute("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(b"louver")])
            yield


def refusal(gateway, door, role):
    """Its SQLSTATE; None for an answer."""
    sql = ONE_ROW if role == "clerk" else COUNT
    if door == "http":
        return ask(gateway, sql, role=role)[1].get("sqlstate")
    try:
        with connect(gateway, role=role) as connection:
            connection.execute(sql)
    except psycopg.Error as error:
        return error.sqlstate or ("58030" if "state cannot be used" in str(error) else str(error))


WAYS = [(door, role) for door in ("sql", "http") for role in ("researcher", "clerk")]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        *(("sqlite", fault) for fault in (full_disk, locked)),
        *(("postgres", fault) for fault in (full_disk, stopped, hung, locked)),
    ],
)
def test_nothing_leaves_until_it_is_over(gateways, server, kind, fault):
    gateway = gateways[kind]
    assert [refusal(gateway, *way) for way in WAYS] == [None] * 4
    left = fetch(gateway, "/v1/budget", key=key_of("ana"))
    with fault(gateway, server), ThreadPoolExecutor(24) as pool:
        began = time.monotonic()
        # More than the gateway has threads, so that a wait for each in turn would show.
        statistics = pool.map(lambda way: refusal(gateway, *way), WAYS[::2] * 12)
        assert set(statistics) == {"58030"}
        took = time.monotonic() - began
        # In PostgreSQL the audit log does without the lock, so rows are still recorded and may leave.
        if (kind, fault) != ("postgres", locked):
            assert {refusal(gateway, *way) for way in WAYS} == {"58030"}
        assert [fetch(gateway, path)[0] for path in ("/livez", "/readyz", "/readyz?only=state")] == [
            200,
            503,
            503,
        ]
    # Five seconds are promised; the rest is for a busy machine.
    assert took < 11
    until(lambda: fetch(gateway, "/v1/budget", key=key_of("ana")) == left)
    until(lambda: [refusal(gateway, *way) for way in WAYS] == [None] * 4)
    assert fetch(gateway, "/readyz")[0] == 200


def test_renewed_leases_spare_requests_the_state_and_end_with_a_revocation(state, monkeypatch):
    keys = state.api_keys
    (kept, secret), (revoked, _) = keys.issue("ana"), keys.issue("ana")
    keys.verifiers("ana")
    keys.find(secret)
    keys.renew()
    keys.revoke(revoked.id)
    monkeypatch.setattr(api_keys, "LEASE_SECONDS", 600)
    keys.renew()
    assert keys.unrevoked_until(revoked.id) == keys.unrevoked_until("unknown") == 0
    monkeypatch.setattr(state.database, "run", None)
    assert keys.unrevoked_until(kept.id) > time.monotonic()
    assert keys.found_lately(secret) == kept
