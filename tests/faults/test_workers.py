"""Connections go to the workers in turn, so whatever is done twice in a row is done at both."""

import os
import select
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psycopg
import pytest

from testbed.faults import (
    GATED,
    ONE_ROW,
    ask,
    connect,
    fetch,
    frozen,
    gate,
    key_of,
    metric,
    send,
    shop_policy,
    until,
)
from testbed.gateway import Served, louver

ANSWERED = 'louver_queries_total{door="http",outcome="answered"'


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, shop):
    policy = shop_policy(tmp_path_factory.mktemp("workers"))
    policy.write_text(policy.read_text().replace("ana: {", "ana: {administrator: true, "))
    with Served(policy, "--workers", "2", env={"SHOP": shop}) as gateway:
        yield gateway
        assert gateway.stop() == 0
    assert "intact" in gateway.run("audit", "verify").stdout
    assert "Traceback" not in gateway.log()


def replace_one(gateway):
    restarts = metric(gateway, "louver_worker_restarts_total")
    os.kill(killed := min(gateway.workers()), signal.SIGKILL)
    until(lambda: killed not in gateway.workers())
    assert ask(gateway, ONE_ROW)[0] == 200
    until(lambda: metric(gateway, "louver_workers") == 2)
    assert metric(gateway, "louver_worker_restarts_total") == restarts + 1


def test_each_worker_has_its_own_chain_and_metrics_add_up(gateway):
    before = metric(gateway, ANSWERED)
    assert [ask(gateway, ONE_ROW)[1]["rows"] for _ in range(6)] == [[["XXXX"]]] * 6
    chains = [path.read_text().count('"query"') for path in (gateway.state / "audit").iterdir()]
    assert sorted(chains)[-2] >= 3
    assert [metric(gateway, ANSWERED) for _ in range(2)] == [before + 6] * 2
    assert metric(gateway, "louver_source_up") == 1
    assert '"ana"' not in fetch(gateway, "/metrics")[1]


def test_a_request_to_cancel_finds_its_statement_in_another_worker(gateway, shop):
    with connect(gateway) as connection, ThreadPoolExecutor() as pool, gate(shop) as waiting:
        for _ in range(2):
            running = pool.submit(connection.execute, GATED)
            waiting(1)
            connection.cancel_safe()
            assert isinstance(running.exception(60), psycopg.errors.QueryCanceled)
            waiting(0)


def test_a_revoked_key_ends_at_every_worker(gateway):
    key = gateway.run("api-keys", "create", "bo").stdout.strip()
    with connect(gateway, "bo", key=key) as one, connect(gateway, "bo", key=key) as other:
        assert one.execute(ONE_ROW).rowcount == other.execute(ONE_ROW).rowcount == 1
        assert [fetch(gateway, "/v1/budget", key=key)[0] for _ in range(2)] == [200, 200]
        gateway.run("api-keys", "revoke", key.rpartition("_")[0]).check_returncode()
        assert [fetch(gateway, "/v1/budget", key=key)[0] for _ in range(2)] == [401, 401]
        for connection in one, other:
            with pytest.raises(psycopg.OperationalError, match="no longer valid"):
                connection.execute(ONE_ROW)


def test_a_sign_in_to_the_console_holds_at_every_worker(gateway):
    connection = HTTPConnection(gateway.url.removeprefix("http://"))
    with closing(connection):
        connection.request("POST", "/console/sign-in", f"secret={key_of('ana')}")
        cookie = connection.getresponse().headers["Set-Cookie"].partition(";")[0]
    assert [fetch(gateway, "/console/budgets", Cookie=cookie)[0] for _ in range(2)] == [200, 200]


def test_a_new_worker_keeps_the_counts_and_the_policy_that_was_served(gateway):
    whole = gateway.policy.read_text() + "limits:\n  requests: 9000/minute  # raised\n"
    gateway.policy.write_text(whole)
    until(lambda: gateway.log().count('"policy reloaded"') == 2)
    gateway.policy.write_text(whole.replace("{default: redact}", "{default: clear}").removesuffix("sed\n"))
    until(lambda: gateway.log().count("has lost its end") == 2)
    before = metric(gateway, ANSWERED)
    replace_one(gateway)
    assert [ask(gateway, ONE_ROW)[1]["rows"] for _ in range(2)] == [[["XXXX"]]] * 2
    assert metric(gateway, ANSWERED) == before + 3
    until(lambda: gateway.log().count("has lost its end") == 3)
    gateway.process.send_signal(signal.SIGHUP)
    until(lambda: gateway.log().count('"policy reloaded"') == 4)
    assert [ask(gateway, ONE_ROW)[1]["rows"] for _ in range(2)] == [[["Person 1"]]] * 2


def test_a_frozen_worker_is_passed_over(gateway):
    def is_answered():
        sent.append(send(gateway, "/livez"))
        return select.select([sent[-1].sock], [], [], 1)[0]

    sent = []
    with frozen(gateway.workers()[:1]):
        until(lambda: is_answered() and is_answered())
    for connection in sent:
        assert connection.getresponse().status == 200
        connection.close()


def test_an_error_at_the_start_is_told_once(tmp_path, shop):
    policy = shop_policy(tmp_path)
    policy.write_text(policy.read_text().replace("age: public", "aeg: public"))
    louver("state", "create", "--policy", policy, env={"SHOP": shop}).check_returncode()
    done = louver("serve", "--workers", "2", "--policy", policy, env={"SHOP": shop})
    assert (done.returncode, done.stderr.count("\n"), "aeg" in done.stderr) == (1, 1, True), done.stderr


def test_shares_are_read_once_and_workers_end_with_a_killed_supervisor(tmp_path, shop):
    policy, env = shop_policy(tmp_path), {"SHOP": shop}
    louver("state", "create", "--policy", policy, env=env).check_returncode()
    shares = tmp_path / "shares"
    shares.write_text(louver("keys", "split", "--policy", policy, env=env).stdout)
    with Served(policy, "--workers", "2", env=env | {"LOUVER_KEY_SHARES": str(shares)}) as gateway:
        shares.unlink()
        replace_one(gateway)
        workers = [Path(f"/proc/{worker}") for worker in gateway.workers()]
        assert not any(b"SHARES" in (worker / "environ").read_bytes() for worker in workers)
        with connect(gateway):
            gateway.stop(signal.SIGKILL)
            until(lambda: not any((worker / "exe").exists() for worker in workers))
