"""`louver api-keys`."""

import click

from louver.cli.options import Home, known_user, with_home
from louver.cli.printing import Table, notice
from louver.state import State
from louver_policies.loading import load_policy


@click.group("api-keys")
def command() -> None:
    """A key is a user's password for SQL clients, and their bearer token for HTTP."""


@command.command()
@click.argument("user")
@with_home
def create(home: Home, user: str) -> None:
    """Print a new key for a user of the policy. Running gateways accept it at once."""
    known_user(load_policy(home.policy), user)
    with State.open(home.state) as state:
        record, key = state.api_keys.issue(user)
        state.audit.write({"kind": "api key created", "user": user, "key": record.id})
    click.echo(key)
    notice(f"This is the key {record.id} of {user}. It cannot be shown again.")


@command.command("list")
@with_home
def list_keys(home: Home) -> None:
    """List the keys that were created here. Keys that the policy itself sets are not listed."""
    with State.open(home.state) as state:
        keys = state.api_keys.issued()
    Table(("id", "user", "created", "revoked")).print(
        (key.id, key.user, key.created.isoformat(), key.revoked.isoformat() if key.revoked else "")
        for key in keys
    )


@command.command()
@click.argument("key_id", metavar="ID")
@with_home
def revoke(home: Home, key_id: str) -> None:
    """Refuse a key from now on. SQL connections that it has already opened stay open."""
    with State.open(home.state) as state:
        state.api_keys.revoke(key_id)
        state.audit.write({"kind": "api key revoked", "key": key_id})
    click.echo(f"Revoked {key_id}")
