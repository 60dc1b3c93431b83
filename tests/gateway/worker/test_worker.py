"""A real worker behind a real gateway, with a relay between them that keeps all that passes."""

import json
import os
import signal
import socket
import socketserver
import sqlite3
import ssl
import struct
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPSConnection
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import trustme

from louver import Client, Fault, Refusal, Throttled
from louver.encrypted.keys import Keys
from louver.training.encoding import Category, Encoding, Number
from louver.training.model import Card, Model, Recipe
from testbed.cloud import WORKER_KEY, Worker, cloud_of, gateway_to, key_of
from testbed.gateway import louver
from testbed.servers import wait_until

MORE = """\
  outsider: {}
  thrifty: {workers: [cloud], limits: {requests: 2/day}}
  slim: {workers: [cloud], limits: {bytes: 100KB/day}}
  hasty: {workers: [cloud], limits: {timeout: 1s}}
models:
  guarded: {api: open-inference, url: 'http://127.0.0.1:PORT', api_key: KEY}
"""
USERS = {
    "ana": "analyst",
    "ben": "analyst",
    "otto": "outsider",
    "tim": "thrifty",
    "sam": "slim",
    "hal": "hasty",
}
SALARIES = [7_654_321_987, 1_928_374_655, 5_647_382_911]
PAY = pd.DataFrame({"dept": ["marketing", "research", "marketing"], "salary": SALARIES})
TOTAL = "select sum(salary) from pay"


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.onward)) as onward:
            threading.Thread(target=self.copy, args=(onward, self.request), daemon=True).start()
            self.copy(self.request, onward)

    def copy(self, source, sink):
        self.server.captured.append(captured := bytearray())
        with suppress(OSError):
            while data := source.recv(1 << 20):
                captured += data
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    worker = Worker(folder)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.onward, relay.captured, relay.daemon_threads = worker.port, [], True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        port = relay.server_address[1]
        try:
            with gateway_to(
                port, folder, USERS, MORE.replace("PORT", str(port)).replace("KEY", WORKER_KEY)
            ) as gateway:
                keys = folder / "my.keys"
                yield SimpleNamespace(
                    worker=worker, gateway=gateway, relay=relay, keys=keys, ana=cloud_of(gateway, "ana", keys)
                )
        finally:
            relay.shutdown()
            assert worker.stop() == 0


def files_of(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def shows(content, number):
    forms = [str(number).encode(), *(struct.pack(order + kind, number) for order in "<>" for kind in "qd")]
    return any(form in content for form in forms)


def test_the_mean_of_two_numbers(stage):
    stage.ana.upload("pair", pd.DataFrame({"x": [1.5, 2.5]}), encrypt=["x"])
    assert stage.ana.sql("select avg(x) from pair").to_dict("list") == {"avg": [2.0]}


def test_traffic_files_and_logs_hold_no_input_and_no_secret_key(stage):
    ana = stage.ana
    ana.upload("pay", PAY, encrypt=["salary"])
    assert ana.sql("select dept, sum(salary) from pay group by dept")["sum"].tolist() == [
        SALARIES[0] + SALARIES[2],
        SALARIES[1],
    ]
    ana.publish_model("m", [2**-20])
    assert ana.predict("m", [SALARIES[0]]) == pytest.approx([SALARIES[0] / 2**20], abs=1e-4)
    ana.publish_list("l", SALARIES)
    assert ana.contains("l", SALARIES[1])
    invitation = ana.open_tally("t", ["pay"], least=2, most=10**10)
    for cloud, salary in (ana, SALARIES[0]), (cloud_of(stage.gateway, "ben", None), SALARIES[2]):
        cloud.vote(invitation, {"pay": salary})
    assert ana.close_tally("t")["pay"] == SALARIES[0] + SALARIES[2]

    def seen():
        logs = (stage.worker.log() + stage.gateway.log()).encode()
        return (
            b"".join(stage.relay.captured),
            files_of(stage.worker.state),
            files_of(stage.gateway.state) + logs,
        )

    secrets = [pair.secret[5000:5032] for pair in Keys(stage.keys)._file.pairs.values()]
    for content in seen():
        assert not any(shows(content, number) for number in (*SALARIES, SALARIES[0] + SALARIES[2]))
        assert not any(secret in content for secret in secrets) and key_of("ana").encode() not in content
    # The same search finds a column that is left clear.
    ana.upload("careless", PAY.assign(other=1), encrypt=["other"])
    assert [shows(content, SALARIES[1]) for content in seen()] == [True, True, False]


def test_the_policy_limits_and_audit_apply(stage):
    gateway, keys = stage.gateway, stage.keys
    for client, worker in (
        (Client(gateway.url, key_of("otto")), "cloud"),
        (Client(gateway.url, key_of("ana")), "other"),
    ):
        with pytest.raises(Refusal, match="no such worker"):
            client.encrypted(worker).stored()
    with pytest.raises(Refusal) as refused:
        Client(gateway.url, "not a key of anyone's").encrypted("cloud").stored()
    assert refused.value.sqlstate == "28P01"
    with pytest.raises(Refusal, match="outsider"):
        Client(gateway.url, key_of("ana")).encrypted("cloud", role="outsider").stored()
    with pytest.raises(Throttled, match="requests"):
        for _ in range(3):
            cloud_of(gateway, "tim", None).stored()
    with pytest.raises(Throttled, match="bytes"):
        cloud_of(gateway, "sam", keys).upload("pay", PAY, encrypt="salary")
    assert cloud_of(gateway, "sam", None).stored().empty
    stage.ana.upload("pay", PAY, encrypt="salary")
    with pytest.raises(Refusal, match='table "pay" does not exist'):
        cloud_of(gateway, "ben", keys).sql(TOTAL)
    for name in "guarded", "Guarded.json":
        with pytest.raises(Refusal, match="exact scores"):
            stage.ana.predict(name, [1])
    records = [json.loads(line) for line in gateway.run("audit", "show").stdout.splitlines()]
    jobs = {
        (one["user"], one.get("job"), one.get("name"), one.get("outcome"))
        for one in records
        if one["kind"] == "encrypted_job"
    }
    assert jobs >= {
        ("otto", None, None, "refused"),
        ("sam", "upload", "pay", "refused"),
        ("ana", "upload", "pay", None),
        ("ana", "upload", "pay", "answered"),
        ("ben", "table", "pay", "refused"),
    }


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}])
def test_the_worker_admits_only_its_key(stage, headers):
    for path in "/v1/jobs/stored", "/v2/models/m/infer":
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(
                urllib.request.Request(
                    f"http://127.0.0.1:{stage.worker.port}{path}", b"", headers | {"Louver-User": "ana"}
                )
            )


def test_a_model_file_in_the_workers_folder_is_scored_by_name(stage):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"income": random.normal(50_000, 9000, 300).round(), "home": random.choice(["own", "rent"], 300)}
    )
    encoding = Encoding((Number("income", 0, 70_000, 50_000, 9000), Category("home", ("own", "rent"))))
    card = Card(Recipe("logistic", "loans", "repays"), "bank", "2027-01-02", 300, None)
    model = Model(1, card, encoding, ("no", "yes"), [[[1.5], [0.4], [0.0], [-0.2]]])
    (stage.worker.state / "models" / "credit.json").write_bytes(model.to_bytes())
    odds = 1.5 * (frame["income"].clip(0, 70_000) - 50_000) / 9000 + 0.4 * (frame["home"] == "own") - 0.2
    np.testing.assert_allclose(stage.ana.predict("credit", frame), 1 / (1 + np.exp(-odds)), atol=1e-4)
    labels = stage.ana.predict("credit", frame.to_numpy()[:9], labels=True)
    assert labels.tolist() == np.where(odds[:9] > 0, "yes", "no").tolist()


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


@pytest.mark.parametrize(
    ("victim", "message"),
    [("child", "the process doing this job died"), ("worker", "worker cloud broke off")],
)
def test_a_kill_in_the_middle_of_a_job_is_a_clear_error_and_loses_nothing(stage, victim, message):
    ana, worker = stage.ana, stage.worker
    ana.upload("pay", PAY, encrypt="salary")
    (child,) = worker.children()

    def has_read():
        return int(Path(f"/proc/{child}/io").read_text().split()[1])

    # The lock holds the append in the child, until the kill.
    with closing(sqlite3.connect(worker.state / "worker.db")) as lock, ThreadPoolExecutor() as pool:
        lock.execute("begin immediate")
        before, appending = has_read(), pool.submit(ana.append, "pay", PAY)
        wait_until(lambda: has_read() > before + 700_000, worker.process, worker.state / "worker.db", 60)
        os.kill(child, signal.SIGKILL) if victim == "child" else worker.stop(signal.SIGKILL)
        with pytest.raises(Fault, match=message):
            appending.result()
        wait_until(lambda: not is_running(child), stage.gateway.process, worker.state / "worker.db", 60)
    if victim == "worker":
        with pytest.raises(Fault, match="worker cloud"):
            ana.sql(TOTAL)
        worker.start()
    assert ana.sql(TOTAL).iloc[0, 0] == sum(SALARIES)


def test_a_job_past_its_timeout_is_stopped(stage):
    stage.ana.stored()
    (child,) = stage.worker.children()
    os.kill(child, signal.SIGSTOP)
    with pytest.raises(Fault, match="passed the timeout of 1 s"):
        cloud_of(stage.gateway, "hal", None).stored()
    wait_until(lambda: not is_running(child), stage.worker.process, stage.worker.state / "worker.db", 60)


def test_a_worker_needs_a_key(tmp_path):
    assert "Set LOUVER_WORKER_KEY" in louver("worker", "--state", tmp_path).stderr


def test_a_worker_serves_tls(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own.pem")
    worker = Worker(tmp_path, "--tls-cert", tmp_path / "own.pem")
    try:
        with closing(HTTPSConnection("127.0.0.1", worker.port, context=trust)) as connection:
            connection.request("GET", "/livez")
            assert connection.getresponse().read() == b"ok\n"
    finally:
        worker.stop()


def test_the_client_works_without_pyfhel_and_the_worker_loads_no_state(stage):
    program = """
import sys, louver.cli.worker, louver.worker.child
sys.modules["Pyfhel"] = None
from louver import Client, Refusal
try:
    Client(sys.argv[1], "key").encrypted("cloud")
except Refusal as refusal:
    print(refusal.hint, "louver.state" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program, stage.gateway.url], capture_output=True, text=True)
    assert done.stdout.endswith('pip install ".[he]" False\n'), done.stderr


def test_the_demo():
    done = louver("demo", "encrypted")
    assert done.returncode == 0, done.stderr
    for shown in (
        "ana gets:       2.0\n",
        "65825.0",
        "{'pizza': 2, 'salad': 1}",
        "0.6411",
        "hunter2:        True",
        "['design', 'sales'] and 0 salaries",
    ):
        assert shown in done.stdout
