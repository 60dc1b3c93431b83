"""`louver state`."""

from pathlib import Path

import click

from louver.cli.options import Home, with_home
from louver.cli.printing import notice
from louver.state import State, backups
from louver.state.places import name_of

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group("state")
def command() -> None:
    """The state holds the keys behind tokens, the ledger of budgets, API keys and the audit log."""


@command.command()
@with_home
def create(home: Home) -> None:
    """Make the state, once. Back it up: without it, every token changes and every budget starts anew."""
    State.create(home.state).close()
    click.echo(f"Created the state in {name_of(home.state)}")


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_home
def backup(home: Home, file: Path) -> None:
    """Save the state and this machine's audit log in one new file. Gateways may go on running."""
    with State.open(home.state) as state:
        backups.back_up(state, file)
        state.audit.write({"kind": "state backed up"})
    click.echo(f"Saved the state in {file}")
    notice("The backup does not hold the master key, and is of no use without it.")


@command.command()
@click.argument("file", type=_FILE)
@click.option("--master-key", type=_FILE, help="The state's master.key, unless LOUVER_MASTER_KEY is set.")
@with_home
def restore(home: Home, file: Path, master_key: Path | None) -> None:
    """Make the state from a backup, where there is none. No budget can be spent until `resume`."""
    backups.restore(file, home.state, master_key)
    with State.open(home.state) as state:
        state.audit.write({"kind": "state restored", "held": (held := state.ledger.held())})
    click.echo(f"Restored the state in {name_of(home.state)}")
    notice(
        f"warning: {held}. Keys revoked and tokens erased since then are back: revoke and erase them "
        "again. Charges since then are lost, so no budget can be spent until: louver state resume"
    )


@command.command()
@click.option("--reason", required=True, help="Why that is acceptable; it goes into the audit log.")
@with_home
def resume(home: Home, reason: str) -> None:
    """Let budgets be spent after a restore, accepting that users get back what they spent since."""
    with State.open(home.state) as state:
        if (held := state.ledger.held()) is None:
            raise click.ClickException("budgets are not held")
        state.audit.write({"kind": "budgets resumed", "held": held, "reason": reason})
        state.ledger.resume()
    click.echo("Budgets can be spent again")
