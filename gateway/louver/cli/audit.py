"""`louver audit`."""

import sys
from collections import deque
from collections.abc import Iterable
from typing import Any

import click
import msgspec

from louver.cli.options import Home, with_home
from louver.cli.printing import counted, notice, printable
from louver.state import State


@click.group("audit")
def command() -> None:
    """The audit log records who asked what. It holds no protected value."""


@command.command()
@with_home
def verify(home: Home) -> None:
    """Check that no record was changed, removed, added or moved. Exits with 1 if one was."""
    with State.open(home.state) as state:
        verdict = state.history.verify()
    for damage in verdict.damage:
        click.echo(printable(str(damage)))
    if verdict.damage:
        notice(f"error: the audit log is damaged in {counted(len(verdict.damage), 'place')}")
        sys.exit(1)
    click.echo(
        f"The audit log is intact: {counted(verdict.records, 'record')} in {counted(verdict.chains, 'chain')}"
    )


@command.command()
@click.option("--user", metavar="NAME", help="Show only this user's records.")
@click.option("--last", metavar="N", type=click.IntRange(1, 10**9), help="Show only the latest N records.")
@with_home
def show(home: Home, user: str | None, last: int | None) -> None:
    """Print the records as JSON lines, oldest first, without verifying them."""
    with State.open(home.state) as state:
        events: Iterable[dict[str, Any]] = (
            {"at": record.at, **record.event}
            for record in state.history.records()
            if isinstance(record.event, dict) and user in (None, record.event.get("user"))
        )
        for event in deque(events, last) if last else events:
            sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
        sys.stdout.buffer.flush()
