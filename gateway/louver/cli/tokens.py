"""`louver tokens`."""

import click

from louver.cli.options import DASHED_ARGUMENT, Asker, Home, with_asker, with_home
from louver.cli.printing import counted, printable
from louver.errors import BAD_VALUE, Refusal
from louver.pipeline import erasing
from louver.state import State


@click.group("tokens")
def command() -> None:
    """Both commands are recorded in the audit log, without the real value."""


@command.command(context_settings=DASHED_ARGUMENT)
@click.argument("token")
@click.option("--reason", required=True, metavar="TEXT", help="Why the value is needed, for the audit log.")
@click.option("--tag", metavar="NAME", help="The token's tag. [default: any that the role reveals]")
@click.option(
    "--key-version",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Needed once the tag has been given a new key.",
)
@with_asker
@with_home
def reveal(
    home: Home, asker: Asker, token: str, reason: str, tag: str | None, key_version: int | None
) -> None:
    """Print the value behind a token, for a role whose `reveals` lists its tag."""
    from louver.cli.opening import open_session, run
    from louver.pipeline import reveal as crossing

    async def print_value() -> None:
        async with open_session(home, asker) as session:
            value = await crossing.reveal(session, token, reason, tag, key_version)
        if value is None:
            raise Refusal(BAD_VALUE, "this is no token that the role can reveal in its own rows")
        click.echo(printable(value))

    run(print_value())


@command.command()
@click.argument("tokens", nargs=-1)
@click.option("--tag", required=True, metavar="NAME", help="The tag whose mask is vault.")
@click.option("--value", "values", multiple=True, metavar="TEXT", help="Erase the token of this real value.")
@with_home
def erase(home: Home, tokens: tuple[str, ...], tag: str, values: tuple[str, ...]) -> None:
    """Unlink vault tokens from their values, for good. Exits with 1 unless every one was linked."""
    if not tokens and not values:
        raise click.UsageError("Give at least one token, or a --value.")
    with State.open(home.state) as state:
        erased = erasing.erase(state, tag, tokens, values)
    click.echo(f"Erased {counted(erased, 'token')}")
    if missed := len({*tokens}) + len({*values}) - erased:
        hint = "Only the mask vault can be erased, and only what a query has already given a token."
        raise Refusal(BAD_VALUE, f'the vault of tag "{tag}" had no link for {missed} of them', hint)
