"""An administrator's commands, console and metrics, on a state that has seen little use, and much."""

import itertools
import json
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from pathlib import Path
from typing import Final
from urllib.parse import urlencode

import pyarrow as pa
import yaml

from benchmarks.interfaces import shop
from benchmarks.interfaces.cells import Cell, at_all
from benchmarks.interfaces.jobs import EVENT, Job, Words, cell_of, lines
from benchmarks.interfaces.ways import Sides, printed, sides_of
from louver.masks.keyed import KeyedMask
from louver.masks.keyring import Keyring
from louver.state import State
from louver.state.standings import Alert
from louver_connectors.types import TEXT
from louver_policies.masks import TOKEN, VAULT
from testbed.gateway import write_policy

_SCRIPT: Final = "upkeep_scripts.py"
# So many each of alerts, charges, audit records and vault tokens. A tenth as many users have an API key.
_SIZES: Final = {"small": 100, "large": 10_000}
# Each page's path and its download's, and what to count in both.
_PAGES: Final = {
    "who sees what": ("", "/matrix.csv", b"fact_"),
    "budgets": ("/budgets", "/budgets.csv", b"spender"),
    "alerts": ("/alerts", "/alerts.csv", b"too many rows"),
    "audit": ("/audit?user=clerk", "/audit.csv?user=clerk", b"SELECT name"),
}
_STATEMENTS: Final = {
    "guard list": "SELECT * FROM alerts ORDER BY raised DESC LIMIT 20",
    "guard explain u1": "SELECT * FROM alerts WHERE subject = 'user u1' ORDER BY raised DESC LIMIT 100",
    "guard block u0": "REPLACE INTO standings VALUES ('user u0', 'block', 1, random(), 0)",
    "guard unblock u0": "UPDATE standings SET ends = random() WHERE subject = 'user u0'",
    "api-keys list": "SELECT * FROM api_keys",
    "api-keys revoke": "UPDATE api_keys SET revoked = random() WHERE id = (SELECT min(id) FROM api_keys)",
    "tokens erase": "DELETE FROM vault WHERE digest = (SELECT max(digest) FROM vault)",
}


def cells(sides: Sides) -> Iterator[Cell]:
    """On the policies of few and of many tables that `jobs.on_postgresql` has left."""
    for size, count in _SIZES.items():
        policy = yaml.load((sides.folder / size / "whole.yaml").read_text(), yaml.CSafeLoader)
        policy["users"]["root"] = {"roles": ["r0"], "administrator": True, "api_key": shop.key_of("root")}
        (folder := sides.folder / size / "upkeep").mkdir()
        path = write_policy(folder, json.dumps(policy | {"budgets": {"research": shop.BUDGET}}, indent=1))
        with State.create(folder / ".louver") as state:
            _use(state, count)
            with sides_of(path, policy["sources"]["big"]["url"]) as own:
                yield from _console(own, size)
            for job in itertools.chain(_records(state, folder), _keys(own, state) if size == "small" else ()):
                yield cell_of(own, "Commands", "ratio", size, job, _SCRIPT)


def _use(state: State, count: int) -> None:
    now, keyring = datetime.now(UTC), Keyring(state)
    with state.database.writing():
        for n in range(count):
            state.standings.add_alert(
                Alert(time.time() - n, f"user u{n % 10}", "r0", "volume", "slow", "too many rows")
            )
            paid = (
                n + 1,
                int((now - timedelta(minutes=count - n)).timestamp()),
                f"spender{n % 50}",
                "research",
            )
            charge = (*paid, "big", "person", "[]", str(Fraction(1, 1000)), "0", "0")
            state.database.run("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", charge)
    for n in range(count):
        state.audit.write(EVENT | {"rows": n})
    for n in range(count // 10):
        state.api_keys.issue(f"u{n}")
    keyring.function(KeyedMask(VAULT, "phone", TEXT)).many(pa.array(f"{n:010}" for n in range(count)))
    keyring.function(KeyedMask(TOKEN, "email", TEXT))


def _console(sides: Sides, size: str) -> Iterator[Cell]:
    def cell(row: str, column: str, path: str, mark: bytes, body: bytes | None = None) -> Cell:
        pair = (
            lambda _: sides.http("root", path, body).count(mark),
            lambda _: sides.bare(path, body).count(mark),
        )
        # These two name each user, or each series, a different number of times.
        loose = path in ("/console/budgets", "/metrics")
        return Cell("Console", row, column, size, *(map(at_all, pair) if loose else pair))

    for name, (page, download, mark) in _PAGES.items():
        yield cell(name, "page", f"/console{page}", mark)
        yield cell(name, "download", f"/console{download}", mark)
    sql = f"SELECT id, store FROM s0.people LIMIT {1 if size == 'small' else 100}"
    form = urlencode({"sql": sql, "role": "r0", "source": "big"}).encode()
    yield cell("try a query", "page", "/console/try", b'<td class="value">', form)
    yield cell("`/metrics`", "page", "/metrics", b"# TYPE")


def _records(state: State, folder: Path) -> Iterator[Job]:
    """The baseline runs one statement on a copy of the state's database."""
    [file], plain = state.path.glob("*.db"), folder / "plain.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("VACUUM INTO ?", [str(plain)])
    values = (f"{n:010}" for n in itertools.count())
    readying: dict[str, Callable[[], Words]] = {
        "api-keys revoke": lambda: [state.api_keys.issue("u0")[0].id],
        "tokens erase": lambda: ["--tag=phone", "--value", next(values)],
    }
    for command, sql in _STATEMENTS.items():
        name = " ".join((words := command.split())[:2])
        yield Job(name, words, ["run", plain, sql], more=readying.get(name, tuple))


def _keys(sides: Sides, state: State) -> Iterator[Job]:
    """These, and the schema, take no longer as the state grows."""

    def new_state() -> Words:
        State.create(place := Path(tempfile.mkdtemp(dir=sides.folder), "state")).close()
        return ["--state", place]

    plain, master, schema = sides.folder / "plain.sqlite", state.path / "master.key", sides.folder / "schema"
    printed(
        *(script := (sys.executable, Path(__file__).with_name(_SCRIPT))),
        "run",
        plain,
        "CREATE TABLE tag_keys (key)",
    )
    renew = "REPLACE INTO tag_keys (rowid, key) VALUES ({}, randomblob(40))".format
    yield Job("keys renew", ["keys", "renew", "--tag=email"], ["run", plain, renew("NULL")])
    yield Job("keys destroy", ["keys", "destroy", "--tag=email", "--yes"], ["run", plain, renew(1)])
    yield Job("keys split", ["keys", "split"], ["split", master], lines, new_state)
    ours = sides.command("keys", "split", *map(str, at := new_state())).splitlines()
    theirs = printed(*script, "split", master).splitlines()
    yield Job("keys combine", ["keys", "combine", *ours[:3], *at], ["combine", *theirs[:3]], lines)
    schema.write_text(sides.command("schema"))
    yield Job("schema", ["schema"], ["schema", schema], lambda text, out: len(json.loads(text)["properties"]))
