"""`louver diff`."""

import gc
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from louver.cli.printing import printable
from louver_policies.changes import Change, changes
from louver_policies.loading import load_policy
from louver_policies.model import Policy
from louver_policies.problems import some_of

_MARKS = {"gain": "+", "loss": "-", "neither": " "}
_MOST_NAMED = 40


@click.command("diff")
@click.argument("old", type=Path)
@click.argument("new", type=Path)
@click.option(
    "--format", type=click.Choice(["text", "markdown", "json"]), default="text", show_default=True,
    help="json names every table and column, however many.",
)  # fmt: skip
@click.option(
    "--fail-on", type=click.Choice(["gain", "change", "never"]), default="gain", show_default=True,
    help="What makes the exit status 1, besides a policy that does not load.",
)  # fmt: skip
@click.option("--policy", "--state", hidden=True, multiple=True, expose_value=False)
def command(old: Path, new: Path, format: str, fail_on: str) -> None:
    """Show who gains or loses sight of what between two policy files. It needs no store and no secret.

    The exit status is 1 if anyone gains anything, and 0 otherwise.
    """
    # Two large policies are a million objects, and none of them is garbage.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    policies = [load_policy(path, secrets=False) for path in (old, new)]
    found = list(changes(*policies))
    if format == "json":
        click.echo(json.dumps({"changes": list(map(asdict, found))}))
    else:
        lines = [*map(printable, _lines(found, policies)), _summary(found)]
        click.echo("\n".join(["```diff", *lines, "```"] if format == "markdown" else lines))
    if any(change.gain if fail_on == "gain" else fail_on == "change" for change in found):
        raise click.exceptions.Exit(1)


def _lines(found: Sequence[Change], policies: Sequence[Policy]) -> Iterator[str]:
    holders: dict[str, dict[str, None]] = {}
    for user in (user for policy in policies for user in policy.users.values()):
        for role in (*user.roles, *user.acts_for):
            holders.setdefault(f"role {role}", {})[user.name] = None
    for who, group in groupby(found, lambda change: change.who):
        yield who + (f" ({some_of(holders[who], _MOST_NAMED)})" if who in holders else "")
        for change in sorted(group, key=lambda change: change.effect):
            yield f"{_MARKS[change.effect]} {change.what} {some_of(change.where, _MOST_NAMED)}".rstrip()
        yield ""


def _summary(found: Sequence[Change]) -> str:
    counts = Counter(change.effect for change in found)
    if not found:
        return "No change."
    return f"Gains: {counts['gain']:,}. Losses: {counts['loss']:,}. Other changes: {counts['neither']:,}."
