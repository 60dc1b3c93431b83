"""`louver demo joint`. Five gateways, each a process with a store and a policy of its own, over real TLS.

This process is the one called north, so what is shown of the traffic is what north really received.
"""

import asyncio
import math
import random
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, redirect_stderr
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
from ruamel.yaml import YAML

from louver.cli.demo_parties import introduce
from louver.cli.demo_stage import Process, listening, started, title
from louver.cli.joint import open_to_parties, print_matched, print_opened
from louver.cli.opening import open_gateway, run
from louver.cli.options import Question
from louver.cli.printing import report
from louver.cli.query import print_answer
from louver.cli.serve import until_stopped
from louver.errors import LouverError
from louver.joint.jobs import WITNESS
from louver.pipeline import Gateway
from louver.pipeline.joint import lead
from louver.pipeline.joint.exact import LEAST_SQUARES, Named
from louver.pipeline.joint.matches import MATCH, Match
from louver.state import State
from louver_policies.loading import load_policy

# The people whom each hospital treats, by number, and where each sensor stands, in kilometres.
_PATIENTS: Final = {"north": range(9000), "south": range(6000, 18000), "west": range(15000, 21000)}
_SENSORS: Final = {
    "north": (3.0, 41.0, 0.2),
    "south": (-6.0, -38.0, 0.9),
    "west": (-44.0, 5.0, 0.1),
    "east": (37.0, -9.0, 0.3),
    "peak": (14.0, 12.0, 2.9),
}
_AIRCRAFT: Final = (21.5, -17.25, 10.4)
_LIGHT: Final = 0.000299792458
_WARDS: Final = ["cardiology", "maternity", "oncology"]
_BY_WARD: Final = "SELECT ward, count(*) AS stays, round(avg(cost)) AS cost FROM stays GROUP BY ward"
_AMONG: Final = "north", "SELECT count(*) FROM stays WHERE ward = 'cardiology'"
_ASKED: Final = "south", "SELECT sum(cost) FROM stays"
# The signal left at the time `sent` and travelled to this sensor: |aircraft - sensor| = heard - sent, with
# times as distances. Squared, that is linear in the position, `sent`, and one unknown for their squares.
_EQUATION: Final = (
    "SELECT -2 * x AS x, -2 * y AS y, -2 * z AS z, 2 * heard AS sent, 1 AS squares, "
    "heard * heard - x * x - y * y - z * z AS target "
    f"FROM (SELECT x, y, z, nanoseconds * {_LIGHT}::float8 AS heard FROM signals WHERE flight = $1) AS s"
)
# Five solvers share this one machine.
_SOLVING: Final = {"least_squares": {"position": _EQUATION}, "deadline": "10 minutes"}
_Stay = tuple[int, str, int]


@click.command("joint")
@click.option("--serve", is_flag=True, help="Keep the parties running after the tour.")
def command(serve: bool) -> None:
    """Three hospitals answer together, and five sensors find an aircraft, with nobody's data pooled."""
    with tempfile.TemporaryDirectory(prefix="louver-demo-") as folder, redirect_stderr(sys.stdout):
        run(until_stopped(_demo(Path(folder), serve)))


async def _demo(folder: Path, serve: bool) -> None:
    chance = random.Random(0)
    stays = {
        name: [(n, chance.choice(_WARDS), round(chance.lognormvariate(7, 0.4))) for n in people]
        for name, people in _PATIENTS.items()
    }
    policies = _write_parties(folder, stays)
    click.echo(f"Five gateways, each with made-up data and its own policy, such as {policies['north']}")
    async with AsyncExitStack() as stack:
        others = {n: stack.enter_context(_serving(p)) for n, p in policies.items() if n != "north"}
        state = State.create(policies["north"].with_name(".louver"))
        north = await stack.enter_async_context(open_gateway(load_policy(policies["north"]), state))
        await stack.enter_async_context(open_to_parties(north))
        for process in others.values():
            await asyncio.to_thread(listening, process)
        await _statistics(north, stays, policies["south"])
        await _match(north, stays)
        await _aircraft(north)
        if serve:
            query = f"{shlex.quote(sys.executable)} -m louver query --user ana --source hospitals --policy"
            title("Paste this into another terminal. Ctrl-C stops the demo and removes its files.")
            click.echo(f'{query} {shlex.quote(str(policies["west"]))} "SELECT count(*) FROM stays"')
            await asyncio.Event().wait()
        title("West is killed, and the question is asked again")
        others["west"].kill()
        others["west"].wait()
        await _ask(north, "SELECT count(*) FROM stays")


async def _statistics(north: Gateway, stays: Mapping[str, list[_Stay]], south: Path) -> None:
    received: dict[str, bytes] = {}
    title("Three hospitals answer as one", _BY_WARD)
    WITNESS.set(received.__setitem__)
    await _ask(north, _BY_WARD)
    WITNESS.set(None)
    _seen()
    for name, own in stays.items():
        counts = ", ".join(f"{sum(ward == each for _, ward, _ in own):,}" for each in _WARDS)
        click.echo(f"{name} knows its own stays ({counts}), the query and the noisy answer")
    for name, body in received.items():
        click.echo(f"north got from {name}, for its subtotals: {np.frombuffer(body[-24:], '<i8').tolist()}")
    with State.open(south.with_name(".louver")) as state:
        [budget] = Gateway(load_policy(south), state).budgets.status("north")
    click.echo(f"south charged its own budget, in which north has {budget.queries_left} queries left")
    title("West's policy hides the patient's age", sql := "SELECT avg(age) FROM stays")
    await _ask(north, sql)


async def _match(north: Gateway, stays: Mapping[str, list[_Stay]]) -> None:
    title("How many of north's heart patients did south treat, and at what cost?")
    for party, sql in _AMONG, _ASKED:
        click.secho(f"{party}: {sql}", fg="cyan")
    print_matched(
        await lead(north.session("ana", source="hospitals", door="cli"), MATCH, Match(_AMONG, _ASKED))
    )
    hearts = {number for number, ward, _ in stays["north"] if ward == "cardiology"}
    costs = [cost for number, _, cost in stays["south"] if number in hearts]
    _seen()
    click.echo(f"Nobody learned who they are, or the true {len(costs):,} and {sum(costs):,}")
    click.echo("west compared keyed hashes and decoys, and has no key to tell them apart")


async def _aircraft(north: Gateway) -> None:
    title("Five sensors find an aircraft by when they heard it, in kilometres")
    session = north.session("ana", source="sky", door="cli")
    print_opened(await lead(session, LEAST_SQUARES, Named("position", ["LV123"])))
    _seen()
    click.echo(f"The solution, but no other sensor's place or time. The aircraft was at {_AIRCRAFT}.")


async def _ask(gateway: Gateway, sql: str) -> None:
    try:
        await print_answer(gateway.session("ana", source="hospitals", door="cli"), Question(sql))
    except LouverError as error:
        if "party west" not in error.message:
            raise
        report(error)


def _seen() -> None:
    click.secho("\nWhat each side could see:", fg="green")


def _serving(policy: Path) -> AbstractContextManager[Process]:
    State.create(state := policy.with_name(".louver")).close()
    options = "--policy", str(policy), "--state", str(state), "--sql", "127.0.0.1:0"
    return started(policy.parent, "serve", *options)


def _write_parties(folder: Path, stays: Mapping[str, list[_Stay]]) -> dict[str, Path]:
    hospitals, sensors = introduce(folder, list(stays)), introduce(folder, list(_SENSORS))
    for name, place in _SENSORS.items():
        heard = 50_000 + round(math.dist(place, _AIRCRAFT) / _LIGHT)
        columns = ("flight", "x", "y", "z", "nanoseconds")
        sky = _source(folder / name / "sky", "signals", "none", columns, [("LV123", *place, heard)])
        policy: dict[str, Any] = {
            "version": 1,
            "sources": {"sky": sky | {"joint": sensors[name] | _SOLVING}},
            "roles": {"party": {"reads": ["sky.*"]}},
            "users": {user: {"roles": ["party"]} for user in ("ana", *_SENSORS) if user != name},
        }
        if name in stays:
            rows = [(f"person{n}@example.org", ward, cost, 18 + n % 70) for n, ward, cost in stays[name]]
            source = _source(
                folder / name / "stays", "stays", "email", ("email", "ward", "cost", "age"), rows
            )
            listed = source["tables"]["stays"]["columns"]
            listed["ward"] = {"tag": "public", "values": list(_WARDS)}
            if name == "west":
                del listed["age"]
            policy["sources"]["hospitals"] = source | {
                "joint": hospitals[name] | {"jobs": ["statistics", "match"]}
            }
            policy["roles"]["party"]["statistics"] = {"of": ["hospitals.*"], "budget": "research"}
            policy["budgets"] = {"research": {"epsilon": 5, "queries": 20, "all_users_epsilon": 10}}
        YAML().dump(policy, folder / name / "louver.yaml")
    return {name: folder / name / "louver.yaml" for name in _SENSORS}


def _source(
    folder: Path, table: str, person: str, columns: Sequence[str], rows: Sequence[Sequence[object]]
) -> dict[str, Any]:
    folder.mkdir(parents=True)
    (folder / f"{table}.csv").write_text("".join(f"{','.join(map(str, row))}\n" for row in (columns, *rows)))
    return {
        "url": str(folder),
        "tables": {table: {"person": person, "columns": dict.fromkeys(columns, "public")}},
    }
