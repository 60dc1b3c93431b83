"""A worker and a gateway in front of it, as child processes; or both within this process, for speed."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import msgspec

from louver import Client, Fault, Refusal
from louver.client.encrypted import Encrypted
from louver.worker.child import do
from louver.worker.children import Order
from louver.worker.storage import Storage
from testbed import Unavailable
from testbed.gateway import LOUVER, Served, environment, write_policy
from testbed.servers import wait_until

WORKER_KEY = "the-worker-admits-this-key"


def need_pyfhel() -> None:
    if not find_spec("Pyfhel"):
        raise Unavailable('Pyfhel is not installed: pip install ".[he]"')


class Worker:
    """`louver worker` on a free port, which it takes again after `stop`."""

    def __init__(self, folder: Path, *options: str | Path) -> None:
        need_pyfhel()
        self._options = options
        self.state, self.port, self._log = folder / "worker", 0, folder / "worker.log"
        self.start()

    def start(self) -> None:
        command = [*LOUVER, "worker", "--http", f"127.0.0.1:{self.port}", "--state", self.state]
        command += self._options
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=environment({"LOUVER_WORKER_KEY": WORKER_KEY}), stderr=log
            )
        wait_until(lambda: "Listening" in self.log(), self.process, self._log, 120)
        self.port = int(re.findall(r"127.0.0.1:(\d+)", self.log())[0])

    def stop(self, how: int = signal.SIGTERM) -> int:
        self.process.send_signal(how)
        return self.process.wait(60)

    def children(self) -> list[int]:
        return [
            int(pid)
            for pid in Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ]

    def log(self) -> str:
        return self._log.read_text()


def key_of(user: str) -> str:
    return f"the-api-key-of-{user}-in-this-test"


@contextmanager
def gateway_to(port: int, folder: Path, users: dict[str, str], more: str = "") -> Iterator[Served]:
    """`users` gives each one's role. The role `analyst` uses the worker `cloud`; `more` may add others."""
    people = ", ".join(
        f"{user}: {{roles: [{role}], api_key: {key_of(user)}}}" for user, role in users.items()
    )
    policy = (
        f"version: 1\nusers: {{{people}}}\n"
        f"workers: {{cloud: {{url: 'http://127.0.0.1:{port}', api_key: {WORKER_KEY}}}}}\n"
        f"roles:\n  analyst: {{workers: [cloud]}}\n{more}"
    )
    with Served(write_policy(folder, policy)) as served:
        yield served


def cloud_of(gateway: Served, user: str, keys: Path | None) -> Encrypted:
    return Client(gateway.url, key_of(user)).encrypted("cloud", keys=keys)


class Direct:
    """A worker's jobs with no processes between. `traffic` gathers every body, both ways."""

    def __init__(self, folder: Path) -> None:
        need_pyfhel()
        self.storage, self.models, self.traffic = Storage(folder), folder / "models", list[bytes]()

    def send(self, user: str, job: str, name: str, body: bytes) -> bytes:
        result = do(self.storage, self.models, Order(job, user, name, body))
        self.traffic += body, result.body
        if result.status == 200:
            return result.body
        problem = msgspec.json.decode(result.body)
        raise (Refusal if result.status < 500 else Fault)(
            problem["sqlstate"], problem["error"], problem["hint"]
        )

    def cloud(self, user: str, keys: Path | None) -> Encrypted:
        return Encrypted(lambda *job: self.send(user, *job), keys)
