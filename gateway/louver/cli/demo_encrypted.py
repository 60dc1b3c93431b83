"""`louver demo encrypted`: a real worker and gateway, each a process, and what each side could see."""

import secrets
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Final

import click

from louver.cli.demo_stage import listening, started, title
from louver.errors import Refusal
from louver.extras import need

if TYPE_CHECKING:
    from louver.client.encrypted import Encrypted

_USERS: Final = ("ana", "ben", "cleo", "dev")
_POLICY: Final = """\
version: 1
workers: {{cloud: {{url: "{url}", api_key: "env:LOUVER_WORKER_KEY"}}}}
roles: {{staff: {{workers: [cloud]}}}}
users:
"""
_DEPARTMENTS: Final = ("design", "design", "sales", "sales", "sales")
_SALARIES: Final = (61_250, 70_400, 48_900, 52_300, 95_750)
_BY_DEPT: Final = "SELECT dept, count(*), avg(salary), round(stddev(salary)) AS spread FROM pay GROUP BY dept"


@click.command("encrypted")
def command() -> None:
    """Have a worker compute on data that it cannot read."""
    need("he", "Pyfhel")
    from louver import Client
    from louver.state import State

    with tempfile.TemporaryDirectory(prefix="louver-demo-") as name, ExitStack() as processes:
        folder, secret = Path(name), {"LOUVER_WORKER_KEY": secrets.token_urlsafe()}
        worker = listening(processes.enter_context(started(folder, "worker", "--state", "worker", **secret)))
        users = "".join(f"  {user}: {{roles: [staff]}}\n" for user in _USERS)
        (folder / "louver.yaml").write_text(_POLICY.format(url=worker) + users, "utf-8")
        with State.create(folder / ".louver") as state:
            keys = {user: state.api_keys.issue(user)[1] for user in _USERS}
        options = "--policy", "louver.yaml", "--state", ".louver", "--sql", "127.0.0.1:0"
        gateway = listening(processes.enter_context(started(folder, "serve", *options, **secret)))
        clouds = {
            user: Client(gateway, key).encrypted("cloud", folder / "ana.keys" if user == "ana" else None)
            for user, key in keys.items()
        }
        ana = clouds.pop("ana")
        click.echo(
            f"A worker is at {worker} and a gateway at {gateway}. Only ana has her key, {ana.fingerprint}."
        )
        _tables(ana, clouds["ben"])
        _show_worker(folder / "worker")
        _tally(ana, list(clouds.values()))
        _prediction_and_look_up(ana)
        title("What the gateway could see")
        with State.open(folder / ".louver") as state:
            events = (record.event for record in state.history.records() if isinstance(record.event, dict))
            query = next(event for event in events if event.get("job") == "query" and event.get("continued"))
        _say("The gateway", f"passed sealed bodies on, and recorded each job: {query}")


def _tables(ana: "Encrypted", ben: "Encrypted") -> None:
    import pandas as pd

    title("The mean of 1.5 and 2.5, from a worker that cannot decrypt")
    ana.upload("pair", pd.DataFrame({"x": [1.5, 2.5]}), encrypt=["x"])
    _say("ana gets", ana.sql("SELECT avg(x) FROM pair").iloc[0, 0])
    title("Salaries are encrypted, and departments are not", _BY_DEPT)
    ana.upload("pay", pd.DataFrame({"dept": _DEPARTMENTS, "salary": _SALARIES}), encrypt=["salary"])
    click.echo(ana.sql(_BY_DEPT).to_string(index=False))
    _refused("ben tries", lambda: ben.sql(_BY_DEPT))


def _tally(ana: "Encrypted", voters: "list[Encrypted]") -> None:
    title("A secret ballot, which needs three votes")
    invitation = ana.open_tally("lunch", ["pizza", "salad"], least=3)
    voters[0].vote(invitation, "pizza")
    _refused("ben again", lambda: voters[0].vote(invitation, "pizza"))
    _refused("ana, early", lambda: ana.close_tally("lunch"))
    voters[1].vote(invitation, "salad")
    voters[2].vote(invitation, "pizza")
    _say("ana gets", ana.close_tally("lunch").to_dict())


def _prediction_and_look_up(ana: "Encrypted") -> None:
    title("A logistic model scores an income of 52,000 and 2 late payments, without seeing them")
    ana.publish_model("credit", [0.00004, -0.9], 0.3, classes=["defaults", "repays"])
    _say("ana gets", f"a chance of repaying of {ana.predict('credit', [52_000, 2])[0]:.4f}")
    title("Is a password among 5,000 leaked ones? The worker does not learn which was asked for")
    ana.publish_list("leaked", (f"hunter{number}" for number in range(5000)))
    for password in "hunter2", "correct horse":
        _say(password, ana.contains("leaked", password))


def _show_worker(state: Path) -> None:
    """Searches the worker's own files, which must not hold a tally yet.

    A tally's public key has thousands of random five-digit numbers, and one often equals a salary.
    """
    stored = b"".join(path.read_bytes() for path in state.iterdir() if path.is_file())
    departments = sorted({name for name in _DEPARTMENTS if name.encode() in stored})
    salaries = sum(salary.to_bytes(8, "little") in stored for salary in _SALARIES)
    _say(
        "The worker",
        f"has {len(stored):,} bytes of files, with the departments {departments} and {salaries} salaries",
    )


def _refused(who: str, attempt: Callable[[], object]) -> None:
    try:
        _say(who, attempt())
    except Refusal as refusal:
        _say(who, f"refused: {refusal.message}")


def _say(who: str, what: object) -> None:
    click.echo(click.style(f"{who}:".ljust(16), fg="green") + str(what))
