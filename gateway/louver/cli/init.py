"""`louver init`."""

from urllib.parse import quote

import click

from louver.cli.addresses import SQL_ADDRESS
from louver.cli.opening import run
from louver.cli.options import Home, with_home
from louver.cli.printing import counted, notice
from louver.cli.scan import has_state, record_sampling, tell
from louver.drafting.findings import Findings, Known, find
from louver.drafting.first import Address, first_text, read_addresses
from louver.drafting.seen import seen_path, seen_text
from louver.errors import BAD_VALUE, Refusal
from louver.files import saving
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.reading import Reading


@click.command("init")
@click.argument("urls", metavar="URL...", nargs=-1, required=True)
@click.option("--user", metavar="NAME", default="analyst", show_default=True, help="The first user.")
@with_home
def command(home: Home, urls: tuple[str, ...], user: str) -> None:
    """Draft a policy from your stores, make the state, and print a psql command with a first API key.

    A URL is postgresql://, mysql://, trino://, a DuckDB or SQLite file, a folder of CSV and Parquet, or
    env:NAME. Write NAME=URL to name its source. A password is kept beside the policy, never in it.
    """
    if home.policy.exists():
        hint = "Add new tables and columns to it with `louver scan`, or choose another file with --policy."
        raise Refusal(BAD_VALUE, f"there is a policy at {home.policy} already", hint)
    run(_init(home, read_addresses(urls, home.policy.parent), user))


async def _init(home: Home, addresses: list[Address], user: str) -> None:
    found: dict[Address, Findings] = {}
    for address in addresses:
        found[address] = findings = await find(address.name, address.url, Known())
        tell(address.name, findings)
        if not findings.tables:
            raise Refusal(BAD_VALUE, f"source {address.name} has no table that its login can read")
    text = first_text(found, user)
    load_policy(home.policy, Reading({home.policy: text}), secrets=False)
    home.policy.parent.mkdir(parents=True, exist_ok=True)
    with (State.open if has_state(home.state) else State.create)(home.state) as state:
        for address in addresses:
            record_sampling(state, address.name, found[address])
            if address.secret:
                address.secret.parent.mkdir(0o700, exist_ok=True)
                saving.replace(address.secret.with_name(".gitignore"), b"*\n")
                saving.replace(address.secret, f"{address.url}\n".encode(), 0o600)
                notice(f"The URL of {address.name} is kept in {address.secret}, which git ignores.")
        record, key = state.api_keys.issue(user)
        state.audit.write({"kind": "api key created", "user": user, "key": record.id})
    seen = seen_text({address.name: found[address].seen for address in addresses})
    saving.replace(seen_path(home.policy), seen.encode())
    saving.replace(home.policy, text.encode())
    notice(f"Wrote {home.policy}, with {counted(len(addresses), 'source')}. It is a draft: read it.")
    notice(f"Run `louver serve`, then connect with this key of {user}, which cannot be shown again:")
    for address in addresses:
        click.echo(f"psql postgresql://{quote(user, safe='')}:{key}@{SQL_ADDRESS}/{quote(address.name)}")
