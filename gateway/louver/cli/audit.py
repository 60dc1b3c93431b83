"""`louver audit`."""

import sys
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import msgspec

from louver.cli.options import Home, with_home
from louver.cli.printing import counted, notice, printable
from louver.state import State
from louver.state.places import Shared


@click.group("audit")
def command() -> None:
    """The audit log records who asked what. It holds no protected value."""


@command.command()
@click.option(
    "--also", "others", multiple=True, type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Another folder with files of this log: an archive, or another gateway's audit folder.",
)  # fmt: skip
@click.option("--only-present", is_flag=True, help="Pass over the files that are not here.")
@with_home
def verify(home: Home, others: tuple[Path, ...], only_present: bool) -> None:
    """Check that no record was changed, removed, added or moved. Exits with 1 if one was."""
    with State.open(home.state) as state:
        verdict = state.history.verify(others, only_present)
    for damage in verdict.damage:
        click.echo(printable(str(damage)))
    if verdict.damage:
        notice(f"error: the audit log is damaged in {counted(len(verdict.damage), 'place')}")
        if isinstance(home.state, Shared):
            notice("hint: Each gateway keeps its own files. Name the others' folders with --also.")
        sys.exit(1)
    if verdict.elsewhere:
        notice(f"warning: {counted(verdict.elsewhere, 'file')} not here, and not checked")
    if verdict.pruned:
        notice(f"{counted(verdict.pruned, 'older file')} removed by louver audit prune")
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


@command.command()
@click.option("--keep-days", required=True, metavar="N", type=click.IntRange(2, 36500))
@with_home
def prune(home: Home, keep_days: int) -> None:
    """Remove this machine's sound files whose records are all older than that. The removal is recorded."""
    with State.open(home.state) as state:
        ended = state.history.ended_before(datetime.now(UTC) - timedelta(keep_days))
        for head in ended:
            state.audit.write({"kind": "audit pruned", "file": head.name, "records": head.records})
            state.history.prune(head)
    click.echo(f"Removed {counted(len(ended), 'file')}")
