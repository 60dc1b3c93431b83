"""`louver check`."""

import gc
import tempfile
from pathlib import Path

import click

from louver.cli.opening import open_gateway, run
from louver.cli.options import Home, with_home
from louver.cli.printing import counted, notice, printable
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.model import Policy


@click.command("check")
@click.option("--offline", is_flag=True, help="Check the policy's files alone, and ask no store.")
@with_home
def command(home: Home, offline: bool) -> None:
    """Check the policy, and that its tables, masks and filters fit its stores. It needs no state."""
    # A large policy is a million objects, and none of them is garbage.
    gc.disable()
    click.get_current_context().call_on_close(gc.enable)
    policy = load_policy(home.policy)
    for warning in policy.warnings:
        notice(f"warning: {warning}")
    if not offline:
        run(_check_stores(policy))
    tables = sum(len(source.tables) for source in policy.sources.values())
    sizes = {
        "source": len(policy.sources),
        "table": tables,
        "role": len(policy.roles),
        "user": len(policy.users),
    }
    summary = ", ".join(counted(count, noun) for noun, count in sizes.items())
    click.echo(
        f"{home.policy} is valid{' (no store was asked)' * offline}: {summary}; version {policy.version}"
    )


async def _check_stores(policy: Policy) -> None:
    # No token or charge comes of a check, so state that is thrown away serves as well as the real one.
    with tempfile.TemporaryDirectory(prefix="louver-check-") as folder:
        async with open_gateway(policy, State.create(Path(folder))) as gateway:
            click.echo("".join(f"{printable(line)}\n" for line in await gateway.check()), nl=False)
