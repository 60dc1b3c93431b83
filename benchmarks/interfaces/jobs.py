"""Whole commands, from start to exit, beside the scripts of `scripts.py`."""

import itertools
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import urlsplit

import pandas as pd
import psycopg
import pyarrow.parquet as pq
import yaml

from benchmarks.interfaces import shop
from benchmarks.interfaces.cells import Cell
from benchmarks.interfaces.features import masked_by_hand
from benchmarks.interfaces.ways import Sides, printed
from louver.state import State
from testbed import warehouse
from testbed.gateway import LOUVER

_SCRIPTS: Final = (sys.executable, Path(__file__).with_name("scripts.py"))
# Stands for a path that is new on each turn.
OUT: Final = "{out}"
EVENT: Final = {
    "kind": "query", "user": "clerk", "role": "clerk", "source": "shop", "door": "sql",
    "sql": "SELECT name, email FROM members WHERE id = ?",
}  # fmt: skip
_QUASI: Final = "--quasi=age,country,plan"
_TRAINING: Final = {"logistic": "plan", "linear": "balance", "network": "plan", "pate": "plan"}

Words = Sequence[object]


class Job(NamedTuple):
    """`amount` gets what a side printed, and the path that it was given to write.

    `more` readies a turn, before the clock starts, and gives further words for Louver.
    """

    name: str
    ours: Words
    theirs: Words
    amount: Callable[[str, Path], int] = lambda text, out: bool(text) or out.exists()
    more: Callable[[], Words] = tuple


def lines(text: str, out: Path) -> int:
    return (out.read_text() if out.exists() else text).count("\n")


def _rows_copied(text: str, out: Path) -> int:
    return sum(pq.read_metadata(file).num_rows for file in out.rglob("*.parquet"))


def _tables_drafted(text: str, out: Path) -> int:
    return sum(len(own["tables"]) for own in yaml.load(out.read_text(), yaml.CSafeLoader)["sources"].values())


def _records(text: str, out: Path) -> int:
    return int(re.findall(r"([\d,]+) records", text)[0].replace(",", ""))


def cell_of(sides: Sides, table: str, column: str, size: str, job: Job, script: str = "scripts.py") -> Cell:
    def run(*words: object) -> int:
        out = Path(tempfile.mkdtemp(dir=sides.folder), "out")
        command = [str(word).replace(OUT, str(out)) for word in words]
        return job.amount(printed(*command, policy=sides.gateway.policy), out)

    return Cell(
        table, job.name, column, size,
        lambda more: run(*LOUVER, *job.ours, *more),
        lambda _: run(sys.executable, Path(__file__).with_name(script), *job.theirs),
        iter(job.more, None),
    )  # fmt: skip


def on_store(sides: Sides, store: str, members: int) -> Iterator[Cell]:
    """Those whose work depends on the kind of store."""
    url, table = sides.url, "Commands by store"
    for size, rows in ("small", shop.FEW), ("large", members):
        plain = [
            f"SELECT {masked_by_hand(store)}, plan, phone FROM members WHERE id < {rows}",
            f"SELECT * FROM orders WHERE member < {rows}",
            f"SELECT id FROM notes WHERE id < {rows}",
        ]
        ours = ["release", "copy", "--user", size, "--out", OUT]
        yield cell_of(
            sides, table, store, size, Job("release copy", ours, ["copy", url, OUT, *plain], _rows_copied)
        )
    draft = ["draft", url, OUT, *shop.source(url)["tables"]]
    yield cell_of(
        sides, table, store, "small", Job("init", ["init", url, "--policy", OUT], draft, _tables_drafted)
    )
    yield cell_of(sides, table, store, "small", Job("check", ["check"], ["check", url, sides.gateway.policy]))


def of_help(sides: Sides) -> Cell:
    return cell_of(sides, "Commands", "ratio", "small", Job("--help", ["--help"], ["help"]))


def on_postgresql(sides: Sides, members: int) -> Iterator[Cell]:
    """The rest read rows just as `query` does, or read none."""
    for job in (
        Job("state create", ["state", "create", "--state", OUT], ["issue", OUT]),
        Job("api-keys create", ["api-keys", "create", "clerk"], ["issue", sides.folder / "keys.sqlite"]),
    ):
        yield cell_of(sides, "Commands", "ratio", "small", job)
    for size, rows, tables, records in ("small", shop.FEW, 3, 100), ("large", members, 200, 2 * members):
        (folder := sides.folder / size).mkdir()
        for job in itertools.chain(
            _releases(sides.url, size, rows),
            _learning(sides, folder, size, rows),
            _policies(sides, folder, tables),
            _state(folder, records),
        ):
            yield cell_of(sides, "Commands", "ratio", size, job)


def _releases(url: str, user: str, rows: int) -> Iterator[Job]:
    asked = ["members", "--user", user]
    yield Job(
        "release anonymize",
        ["release", "anonymize", *asked, _QUASI, "--drop=joined,balance", "--out", OUT],
        ["anonymize", url, rows, OUT],
        lines,
    )
    options = ["--role=scientist", "--columns=age,balance,country,plan", "--spend=100", "--rows", rows]
    yield Job(
        "release synthesize",
        ["release", "synthesize", *asked, *options, "--out", OUT],
        ["synthesize", url, rows, OUT],
        lines,
    )
    yield Job(
        "release risk",
        ["release", "risk", *asked, _QUASI, "--format=json"],
        ["risk", url, rows],
        lambda text, out: json.loads(text)["people"],
    )


def _learning(sides: Sides, folder: Path, user: str, rows: int) -> Iterator[Job]:
    def training(method: str, ours: object, theirs: object) -> Job:
        target = _TRAINING[method]
        features = ",".join(name for name in ("age", "balance", "country") if name != target)
        options = [
            "--user",
            user,
            "--role=scientist",
            "--spend=100",
            "--target",
            target,
            "--features",
            features,
        ]
        return Job(
            f"train {method}",
            ["train", method, "members", *options, "--out", ours],
            ["train", sides.url, rows, theirs, method],
        )

    yield from (training(method, OUT, OUT) for method in _TRAINING)
    ours, theirs, file, members, others = (
        folder / name for name in ("model", "pickle", "all.csv", "members.csv", "others.csv")
    )
    kept = training("logistic", ours, theirs)
    sides.command(*map(str, kept.ours)), printed(*map(str, (*_SCRIPTS, *kept.theirs)))
    names, found = sides.store.fetch(f"SELECT age, balance, country, plan FROM members WHERE id < {rows}")
    (frame := pd.DataFrame(found, columns=names)).to_csv(file, index=False)
    # An assessment uses at most 5,000 rows of each file.
    for first, path in enumerate((members, others)):
        frame[first:10_000:2].to_csv(path, index=False)
    yield Job("predict", ["predict", ours, file], ["predict", theirs, file], lines)
    files = ["--members", members, "--others", others, "--target=plan", "--format=json"]
    yield Job(
        "assess membership",
        ["assess", "membership", "--model", ours, *files],
        ["assess", theirs, members, others],
        lambda text, out: "auc" in json.loads(text),
    )


def _policies(sides: Sides, folder: Path, tables: int) -> Iterator[Job]:
    sides.store.cursor.execute(f"CREATE DATABASE {folder.name}")
    url = urlsplit(sides.url)._replace(path=folder.name).geturl()
    with psycopg.connect(url, autocommit=True) as owner:
        for statements in warehouse.sql(tables):
            owner.execute(statements.encode())
    whole, stricter, begun = (folder / f"{name}.yaml" for name in ("whole", "stricter", "begun"))
    whole.write_text(text := warehouse.policy(url, tables, roles=1 + tables // 10))
    stricter.write_text(text.replace("name: {default: redact}", "name: {default: hidden}"))
    # With no roles, as a scan leaves out the tables that a row filter would not cover.
    begun.write_text(warehouse.policy(url, 1, 1).partition("roles:")[0])
    draft = ["draft", url, OUT, *warehouse.names(tables)]
    yield Job("init", ["init", url, "--policy", OUT], draft, _tables_drafted)
    yield Job("scan", ["scan", "--all", "--dry-run", "--policy", begun], draft)
    yield Job("check", ["check", "--policy", whole], ["check", url, whole])
    yield Job("diff", ["diff", whole, stricter], ["diff", whole, stricter])


def _state(folder: Path, records: int) -> Iterator[Job]:
    place, ours, theirs = (folder / name for name in ("state", "ours.tar", "theirs.tar"))
    with State.create(place) as state:
        for number in range(records):
            state.audit.write(EVENT | {"rows": number})
    at = ["--state", place]
    yield Job("audit verify", ["audit", "verify", *at], ["verify", place], _records)
    yield Job("audit show", ["audit", "show", *at], ["show", place], lines)
    yield Job("keys rotate", ["keys", "rotate", *at], ["rotate", folder])
    yield Job("state backup", ["state", "backup", OUT, *at], ["backup", place, OUT])
    printed(*LOUVER, "state", "backup", ours, *at), printed(*_SCRIPTS, "backup", place, theirs)
    restore = ["state", "restore", ours, "--state", OUT, "--master-key", place / "master.key"]
    yield Job("state restore", restore, ["restore", theirs, OUT])
