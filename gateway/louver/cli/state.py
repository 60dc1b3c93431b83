"""`louver state`."""

import click

from louver.cli.options import Home, with_home
from louver.state import State


@click.group("state")
def command() -> None:
    """The state holds the keys behind tokens, the ledger of budgets, API keys and the audit log."""


@command.command()
@with_home
def create(home: Home) -> None:
    """Make the state, once. Back it up: without it, every token changes and every budget starts anew."""
    with State.create(home.state) as state:
        click.echo(f"Created the state in {state.path}")
