"""`louver budget`."""

import click
import msgspec

from louver.cli.options import Home, known_user, with_home
from louver.cli.printing import Table
from louver.pipeline.budgets import Budgets
from louver.state import State
from louver_policies.loading import load_policy


@click.command("budget")
@click.option("--user", metavar="NAME", help="Show only this user's budgets.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table", show_default=True)
@with_home
def command(home: Home, user: str | None, form: str) -> None:
    """Show what each user has left. The count of queries heeds the limit on all users too."""
    policy = load_policy(home.policy)
    users = sorted(policy.users) if user is None else [known_user(policy, user)]
    with State.open(home.state) as state:
        budgets = Budgets(policy, state)
        rows = [(name, status) for name in users for status in budgets.status(name)]
    if form == "json":
        listed = [{"user": name, **msgspec.structs.asdict(status)} for name, status in rows]
        click.echo(msgspec.json.encode({"budgets": listed}))
        return
    header = ("user", "budget", "queries_left", "epsilon_used", "epsilon", "renews")
    Table(header, (False, False, True, True, True, False)).print(
        (name, s.name, str(s.queries_left), f"{s.epsilon_used:g}", f"{s.epsilon:g}", s.renews or "never")
        for name, s in rows
    )
