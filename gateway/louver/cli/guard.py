"""`louver guard`."""

import getpass
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import click
from click.core import ParameterSource

from louver.cli.opening import run
from louver.cli.options import Home, with_home
from louver.cli.printing import Table, notice
from louver.guard import webhook
from louver.guard.doors import parsed, subject_of
from louver.guard.ladder import Ladder, logins_of, moment
from louver.state import State
from louver.state.standings import Alert, Standing
from louver_policies import quantities
from louver_policies.loading import load_policy
from louver_policies.problems import PolicyError

_ALERTS = 20


@click.group("guard", invoke_without_command=True)
@with_home
def command(home: Home) -> None:
    """See whom the guard has noticed, and why. WHO is a user's name or an address.

    Running gateways follow a change within a second. With no command, this is `list`.
    """
    context = click.get_current_context()
    if context.invoked_subcommand is None:
        _list(home, _ALERTS)
    elif ParameterSource.COMMANDLINE in map(context.get_parameter_source, context.params):
        raise click.UsageError(f"Put the options after `{context.invoked_subcommand}`.")


@command.command("list")
@click.option("--alerts", type=click.IntRange(0, 10**6), default=_ALERTS, show_default=True, help="How many.")
@with_home
def list_all(home: Home, alerts: int) -> None:
    """List who is slowed or blocked now, and the latest alerts."""
    _list(home, alerts)


@command.command()
@click.argument("who")
@with_home
def explain(home: Home, who: str) -> None:
    """Say where WHO stands, and give the evidence."""
    subject = _subject(who)
    with State.open(home.state) as state:
        ladder = Ladder(state)
        standings = [each for each in ladder.standings() if each.subject in (subject, logins_of(subject))]
        _print(standings, ladder.alerts(subject), f"The guard is not slowing or blocking {subject}.")


@command.command()
@click.argument("who")
@click.option("--for", "duration", default="1 day", show_default=True, help="Such as 30m or 2 weeks.")
@click.option("--reason", default="no reason given", help="For the audit log. The client is not told.")
@with_home
def block(home: Home, who: str, duration: str, reason: str) -> None:
    """Refuse every request of WHO, on open connections too."""
    if (seconds := quantities.as_seconds(duration)) is None or seconds > 10**10:
        raise click.BadParameter("give a duration with its unit, such as 30m or 2 weeks", param_hint="--for")
    with _changing(home, who) as ladder:
        ladder.block(_subject(who), float(seconds), reason, _operator())
    click.echo(f"Blocked {_subject(who)} for {duration}")


@command.command()
@click.argument("who")
@click.option("--reset-limits", is_flag=True, help="Also forget how much of each limit WHO has used.")
@with_home
def unblock(home: Home, who: str, reset_limits: bool) -> None:
    """End a block, a slowing or a login back-off, and forget the strikes."""
    with _changing(home, who) as ladder:
        ladder.unblock(_subject(who), _operator(), reset_limits)
    click.echo(f"Unblocked {_subject(who)}")


def _list(home: Home, alerts: int) -> None:
    with State.open(home.state) as state:
        ladder = Ladder(state)
        _print(ladder.standings(), ladder.alerts(most=alerts), "Nobody is slowed or blocked.")


def _print(standings: list[Standing], alerts: Iterable[Alert], otherwise: str) -> None:
    if standings:
        Table(("who", "step", "until")).print((s.subject, s.step, moment(s.ends)) for s in sorted(standings))
    else:
        notice(otherwise)
    if rows := [(moment(alert.raised), *alert[1:]) for alert in alerts]:
        click.echo("\n" * bool(standings), nl=False)
        Table(("at", "who", "role", "detector", "step", "evidence")).print(rows)


@contextmanager
def _changing(home: Home, who: str) -> Iterator[Ladder]:
    """A policy that does not load must not keep an operator from blocking someone."""
    policy = None
    with suppress(PolicyError):
        policy = load_policy(home.policy)
    if policy and not policy.oidc and _subject(who) == f"user {who}" and who not in policy.users:
        notice(f'warning: the policy lists no user "{who}"')
    with State.open(home.state) as state:
        yield (ladder := Ladder(state))
    if policy and policy.guard.url:
        run(webhook.tell(policy.guard.url, ladder.untold))


def _subject(who: str) -> str:
    address = who.removesuffix("/64")
    return subject_of(address) if parsed(address) else f"user {who}"


def _operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "an operator"
