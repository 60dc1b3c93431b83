"""Three gateways on this machine, each a process with a DuckDB store, beside mpyc and openmined-psi.

Queries go through the HTTP door and are charged; nothing is replayed. Every answer is checked.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks.figures import Figure, least_seconds
from benchmarks.peers import output, python_of
from louver import Client
from louver.cli.demo_parties import introduce
from louver.pipeline.joint import Work, lead
from louver.pipeline.joint.exact import SUM, Named
from louver.pipeline.joint.matches import MATCH, Match
from louver.state import State
from testbed.embedded import Embedded
from testbed.gateway import Served
from testbed.parties import joint_policies, write_policies

PARTIES = ("north", "south", "west")
ROWS, VALUES, IDS = 1_000_000, 10_000, 100_000
KEY = "a-key-for-this-benchmark-only"
HERE = Path(__file__).parent
GROUPINGS = {"listed": "region", "private": "product"}
AGGREGATES = {"mean": "avg", "variance": "variance", "median": "median"}
MOMENTS = "select count(*), sum(value), sum(value * value) as squares from samples"
Leading = Callable[[Work[Any, Any], object], Any]


def values_of(number: int) -> list[float]:
    return np.random.default_rng(number).normal(100, 15, -(-VALUES // len(PARTIES))).round(2).tolist()


def source(file: Path, number: int) -> dict[str, object]:
    with duckdb.connect(file) as store:
        store.execute(f"""
            create table sales as select i // 4 as customer, 'region' || hash(i // 4, 1) % 10 as region,
                'product' || hash(i, 2) % 50 as product,
                (hash(i, {number}) % 20000 / 100)::decimal(8, 2) as amount
            from range({ROWS}) t(i);
            create table buyers as select 'person' || i || '@example.org' as email, 1 + i % 99 as spent
            from range({number * IDS // 2}, {number * IDS // 2 + IDS}) t(i);
            create table readings (id int primary key, value double not null);
            create view samples as select value from readings;
        """)
        values = values_of(number)
        store.execute("insert into readings select unnest(range(?)), unnest(?)", [len(values), values])
    regions = {"tag": "public", "values": [f"region{n}" for n in range(10)]}
    tables = {
        "sales": {
            "person": "customer",
            "columns": {"region": regions, "product": "public", "amount": "public"},
        },
        "buyers": {"person": "email", "columns": {"spent": "public"}},
        "samples": {"person": "none", "columns": {"value": "public"}},
        "readings": {"person": "id", "columns": {"value": "public"}},
    }
    return {"url": str(file), "tables": tables}


def check(work: str, value: float, margin: float, truth: float) -> None:
    if abs(value - truth) > 3 * margin:
        raise AssertionError(f"{work} is {value} ± {margin}, and should be {truth}")


def grouping(clients: Mapping[str, Client], kind: str, rounds: int) -> Figure:
    sql = f"select {GROUPINGS[kind]}, count(*) as n, sum(amount) from sales group by 1"

    def joint() -> None:
        answer = clients["north"].sql(sql, source="shared")
        check("the count", answer["n"].sum(), 0.01 * ROWS, len(PARTIES) * ROWS)

    with ThreadPoolExecutor(len(clients)) as pool:
        ours, local = least_seconds(
            joint,
            lambda: list(pool.map(lambda client: client.sql(sql, source="own"), clients.values())),
            rounds=rounds,
        )
    work = f"GROUP BY {kind} keys, 3 x 1M rows, over 3 local at once ({local:.2f} s)"
    return Figure(work, ours - local, "s more", at_most=0.5)


def mpyc_rate(folder: Path, names: list[str], each: int, rounds: int) -> float:
    """Values a second, with `each` from every party."""
    values = [values_of(number)[:each] for number in range(len(PARTIES))]
    addresses = [f"-P{party['address']}" for party in introduce(folder, PARTIES)["north"]["parties"].values()]
    with ExitStack() as stack:
        peers = []
        for number, own in enumerate(values):
            command = [sys.executable, HERE / "peer_mpyc.py", json.dumps([own, names, rounds]), f"-I{number}"]
            peer = subprocess.Popen([*command, *addresses, "--no-log", "--no-uvloop"], stdout=subprocess.PIPE)
            peers.append(stack.enter_context(peer))
            stack.callback(peer.kill)
        seconds, opened = json.loads(peers[0].communicate(timeout=150)[0])
    for name, found in zip(names, opened, strict=True):
        check(f"mpyc's {name}", found, 0.01, getattr(statistics, name)(np.ravel(values).tolist()))
    return np.size(values) / seconds


def beside_mpyc(folder: Path, client: Client, leading: Leading, quick: bool) -> Iterator[Figure]:
    """mpyc's statistics are exact, as is a secure sum. Private SQL also chooses caps and adds noise."""
    everyone = np.concatenate([values_of(number) for number in range(len(PARTIES))]).tolist()
    truth = {name: getattr(statistics, name)(everyone) for name in AGGREGATES}
    each, rounds = len(everyone) // len(PARTIES), 3 if quick else 10

    def exact() -> None:
        count, total, squares = map(float, leading(SUM, Named("moments")).rows[0])
        check("the variance", (squares - total**2 / count) / (count - 1), 1e-6, truth["variance"])

    def private(*names: str) -> None:
        sql = f"select {', '.join(f'{AGGREGATES[name]}(value) as {name}' for name in names)} from readings"
        answer = client.sql(sql, source="shared")
        for name in names:
            check(name, answer[name][0], truth[name] / 10, truth[name])

    works = exact, lambda: private("mean", "variance"), lambda: private("median")
    summed, moments, median = (VALUES / seconds for seconds in least_seconds(*works, rounds=rounds))
    rival = "mpyc.statistics", mpyc_rate(folder, ["mean", "variance"], each, rounds)
    yield Figure("mean and variance of 10,000 values: secure sum", summed, "values/s", rival, at_least=10)
    yield Figure("mean and variance of 10,000 values: private SQL", moments, "values/s", rival, at_least=10)
    # Its median of them all would take too long. Its time grows at least as fast as the values.
    rival = "mpyc.statistics", mpyc_rate(folder, ["median"], 10 if quick else 20, 1)
    yield Figure("median of 10,000 values: private SQL", median, "values/s", rival, at_least=10)


def matching(leading: Leading, quick: bool) -> Figure:
    proposal = Match(("north", "select count(*) from buyers"), ("south", "select sum(spent) from buyers"))
    shared = np.arange(IDS // 2, IDS)

    def joint() -> None:
        for total, truth in zip(
            leading(MATCH, proposal), (len(shared), (1 + shared % 99).sum()), strict=True
        ):
            check(total.label, total.value, total.margin, truth)

    [ours] = least_seconds(joint, rounds=3)
    # Its time is in proportion to the ids.
    count = IDS // 10 if quick else IDS
    python = python_of("openmined-psi", ["openmined-psi==2.0.6"])
    seconds = float(output("openmined-psi", [python, HERE / "peer_psi.py", str(count)]))
    rival = "openmined-psi", 2 * count / seconds
    return Figure("join and sum, 100,000 ids a side", 2 * IDS / ours, "ids/s", rival, at_least=1)


def run(quick: bool) -> Iterator[Figure]:
    rounds = 2 if quick else 5
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        sources = {party: source(folder / f"{party}.duckdb", number) for number, party in enumerate(PARTIES)}
        policies = joint_policies(
            folder, sources, {"epsilon": 20}, jobs=["statistics", "match"], sums={"moments": MOMENTS}
        )
        for party, policy in policies.items():
            policy["sources"]["own"] = sources[party]
            policy["roles"]["analyst"]["statistics"]["of"].append("own.*")
            policy["users"]["ana"]["api_key"] = KEY
        files = write_policies(folder, policies)
        clients = {
            party: Client(stack.enter_context(Served(file)).url, api_key=KEY) for party, file in files.items()
        }
        for kind in GROUPINGS:
            yield grouping(clients, kind, rounds)
        state = stack.enter_context(State.open(files["north"].with_name(".louver")))
        own = stack.enter_context(closing(Embedded(files["north"].parent, files["north"].read_text(), state)))

        def leading(work: Work[Any, Any], proposal: object) -> Any:
            """From this process, as `louver joint` does."""
            return own.runner.run(
                lead(own.gateway.session("ana", source="shared", door="cli"), work, proposal)
            )

        yield from beside_mpyc(folder, clients["north"], leading, quick)
        yield matching(leading, quick)
