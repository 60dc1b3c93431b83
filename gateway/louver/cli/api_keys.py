"""`louver api-keys`."""

from datetime import UTC, datetime, timedelta

import click

from louver.cli.options import Home, known_user, with_home
from louver.cli.printing import Table, notice
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.quantities import as_seconds
from louver_policies.users import end_of


def _end(text: str) -> datetime:
    now = datetime.now(UTC)
    try:
        end = now + timedelta(seconds=float(seconds)) if (seconds := as_seconds(text)) else end_of(text)
        if end.astimezone(UTC) > now:
            return end
    except (ValueError, OverflowError):
        raise ValueError("give a duration such as 90d, a date such as 2027-06-30, or a time") from None
    raise ValueError("that time has passed")


@click.group("api-keys")
def command() -> None:
    """A key is a user's password for SQL clients, and their bearer token for HTTP."""


@command.command()
@click.argument("user")
@click.option(
    "--expires",
    type=_end,
    metavar="WHEN",
    help="Such as 90d, 12h, 2027-06-30 (to its end, in UTC) or a time.",
)
@with_home
def create(home: Home, user: str, expires: datetime | None) -> None:
    """Print a new key for a user of the policy. Running gateways accept it at once."""
    known_user(load_policy(home.policy), user)
    with State.open(home.state) as state:
        record, key = state.api_keys.issue(user, expires)
        state.audit.write(
            {"kind": "api key created", "user": user, "key": record.id, "expires": record.expires}
        )
    click.echo(key)
    lasting = f", until {record.expires.isoformat()}" if record.expires else ""
    notice(f"This is the key {record.id} of {user}{lasting}. It cannot be shown again.")


@command.command("list")
@with_home
def list_keys(home: Home) -> None:
    """List the keys that were created here. Keys that the policy itself sets are not listed."""
    with State.open(home.state) as state:
        keys = state.api_keys.issued()
    Table(("id", "user", "created", "revoked", "expires")).print(
        (key.id, key.user, *(at.isoformat() if at else "" for at in (key.created, key.revoked, key.expires)))
        for key in keys
    )


@command.command()
@click.argument("key_id", metavar="ID")
@with_home
def revoke(home: Home, key_id: str) -> None:
    """Refuse a key from now on, also on the SQL connections that it has opened."""
    with State.open(home.state) as state:
        state.api_keys.revoke(key_id)
        state.audit.write({"kind": "api key revoked", "key": key_id})
    click.echo(f"Revoked {key_id}")
