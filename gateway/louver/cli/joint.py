"""`louver joint`, and the door that `louver serve` opens to the other parties."""

from __future__ import annotations

import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Final

import click

from louver.cli.opening import open_session, run
from louver.cli.options import Asker, Home, with_asker, with_home
from louver.cli.printing import Table, notice
from louver.pipeline import Gateway

if TYPE_CHECKING:
    from louver.joint.matching import Matched
    from louver.pipeline.joint.exact import Opened

# What another party may propose. Each is loaded when it first is.
WORKS: Final[dict[str, Callable[[], Any]]] = {
    kind: partial(resolve_name, place)
    for kind, place in {
        "statistics": "louver.pipeline.joint.statistics:STATISTICS",
        "match": "louver.pipeline.joint.matches:MATCH",
        "sum": "louver.pipeline.joint.exact:SUM",
        "least squares": "louver.pipeline.joint.exact:LEAST_SQUARES",
        "train": "louver.training.federated:TRAIN",
    }.items()
}

_with_parameters = click.option(
    "--param", "parameters", multiple=True, metavar="VALUE", help="The value of $1; repeat for $2 and on."
)


@asynccontextmanager
async def open_to_parties(gateway: Gateway, reuse_port: bool = False) -> AsyncIterator[None]:
    async with AsyncExitStack() as doors:
        for name, source in gateway.policy.sources.items():
            if source.joint:
                from louver.pipeline.joint import Door

                await doors.enter_async_context(
                    Door(gateway, name, WORKS).listening(source.joint, reuse_port)
                )
        yield


@click.group("joint")
def command() -> None:
    """Jobs between the gateways of a joint source. Its aggregate SQL needs none of these: use any door."""


@command.command()
@click.argument("name")
@click.option(
    "--days", type=click.IntRange(1, 36500), default=730, show_default=True, help="How long it lasts."
)
def certificate(name: str, days: int) -> None:
    """Write a party's private key to NAME.key, and to NAME.pem the certificate to give the others."""
    from louver.joint.credentials import write_certificate

    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise click.UsageError("NAME is up to 64 letters, digits, dots, hyphens and underscores.")
    if taken := next(filter(os.path.lexists, (f"{name}.key", f"{name}.pem")), None):
        raise click.ClickException(f"{taken} exists already")
    write_certificate(Path(), name, days)
    click.echo(f"Wrote {name}.key, which stays here, and {name}.pem, which every party's policy lists.")


@command.command()
@click.option(
    "--among", nargs=2, required=True, metavar="PARTY SQL", help="Whose people: a query with one count."
)
@click.option(
    "--ask", nargs=2, required=True, metavar="PARTY SQL", help="The counts and sums to take over them."
)
@click.option("--spend", metavar="N", default="1", help="Pay N ordinary queries at both, for less noise.")
@with_asker
@with_home
def match(home: Home, asker: Asker, among: tuple[str, str], ask: tuple[str, str], spend: str) -> None:
    """Count the people whom two parties share, and add up one's values over them, with noise."""
    from louver.pipeline.joint.matches import Match

    _require_text(*among, *ask, spend)
    print_matched(_lead(home, asker, "match", Match(among, ask, spend)))


@command.command("sum")
@click.argument("name")
@_with_parameters
@with_asker
@with_home
def add_up(home: Home, asker: Asker, name: str, parameters: tuple[str, ...]) -> None:
    """Add up, cell by cell, the numbers that each party's policy lists as NAME under sums."""
    _run_named("sum", home, asker, name, parameters)


@command.command()
@click.argument("name")
@_with_parameters
@with_asker
@with_home
def solve(home: Home, asker: Asker, name: str, parameters: tuple[str, ...]) -> None:
    """Solve the equations that each party's policy lists as NAME under least_squares."""
    _run_named("least squares", home, asker, name, parameters)


def print_matched(totals: list[Matched]) -> None:
    from louver.statistics.measures.measuring import figure

    cells = [
        "NULL" if t.value is None or t.margin is None else f"{t.value:.15g} ± {figure(t.margin)}"
        for t in totals
    ]
    Table([total.label for total in totals], [True] * len(totals)).print([cells])
    caps = "; ".join(f"{total.label} at most {figure(total.cap)}" for total in totals[1:] if total.cap)
    notice(f"notice: Noisy answer, with 95% margins.{f' Cap on one person: {caps}.' * bool(caps)}")
    if starved := [total.label for total in totals if total.value is None]:
        notice(
            f"notice: Too few people stood out from the noise to measure {', '.join(starved)}. Raise --spend."
        )


def print_opened(opened: Opened) -> None:
    Table(opened.names, [True] * len(opened.names)).print(opened.rows)


def _run_named(kind: str, home: Home, asker: Asker, name: str, parameters: tuple[str, ...]) -> None:
    from louver.pipeline.joint.exact import Named

    _require_text(name, *parameters)
    print_opened(_lead(home, asker, kind, Named(name, list(parameters))))


def _lead(home: Home, asker: Asker, kind: str, proposal: object) -> Any:
    from louver.pipeline.joint import lead

    async def led() -> Any:
        async with open_session(home, asker) as session:
            return await lead(session, WORKS[kind](), proposal)

    return run(led())


def _require_text(*arguments: str) -> None:
    try:
        "".join(arguments).encode()
    except UnicodeError:
        raise click.UsageError("The arguments must be UTF-8 text.") from None
