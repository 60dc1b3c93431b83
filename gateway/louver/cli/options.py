"""The options that commands share: where the policy and the state are, and who is asking."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from louver.errors import FORBIDDEN, Refusal
from louver.state.places import Place, Shared
from louver_policies.model import Policy

Command = Callable[..., None]

# SQL may open with a comment, and a token with a minus sign.
DASHED_ARGUMENT = {"ignore_unknown_options": True}


@dataclass(frozen=True)
class Home:
    policy: Path
    state: Place


@dataclass(frozen=True)
class Asker:
    user: str | None
    role: str | None
    source: str | None

    def user_in(self, policy: Policy) -> str:
        """The user who was named, or the only one who could be meant."""
        if self.role is not None and self.role not in policy.roles:
            raise Refusal(FORBIDDEN, f'the policy has no role "{self.role}"')
        if self.user is not None:
            return known_user(policy, self.user)
        users = [name for name, user in policy.users.items() if self.role in (None, *user.roles)]
        if len(users) != 1:
            raise click.UsageError(f"Say who is asking with --user. {_users(policy)}")
        return users[0]


@dataclass(frozen=True)
class Question:
    sql: str
    parameters: tuple[str, ...] = ()
    spend: str | None = None


def known_user(policy: Policy, user: str) -> str:
    if user not in policy.users:
        raise Refusal(FORBIDDEN, f'the policy has no user "{user}"', _users(policy))
    return user


def with_home(command: Command) -> Command:
    """Gives the command `home`."""

    @click.option(
        "--policy", metavar="FILE", default="louver.yaml", envvar="LOUVER_POLICY",
        help="The policy. [default: louver.yaml; variable: LOUVER_POLICY]",
    )  # fmt: skip
    @click.option(
        "--state", metavar="DIR|URL", envvar="LOUVER_STATE",
        help="A folder or PostgreSQL's URL. [default: .louver, beside the policy; variable: LOUVER_STATE]",
    )  # fmt: skip
    @wraps(command)
    def at_home(policy: str, state: str | None, **others: Any) -> None:
        beside = Path(policy).parent / ".louver"
        if state and "://" in state:
            place: Place = Shared(state, Path(os.environ.get("LOUVER_STATE_FOLDER") or beside))
        else:
            place = Path(state or beside)
        command(home=Home(Path(policy), place), **others)

    return at_home


def with_asker(command: Command) -> Command:
    """Gives the command `asker`."""

    @click.option("--user", metavar="NAME", help="Who is asking; needed if the policy has several users.")
    @click.option("--role", metavar="NAME", help="One of the user's roles. [default: their first]")
    @click.option("--source", metavar="NAME", help="Needed if the role reads several sources.")
    @wraps(command)
    def as_asker(user: str | None, role: str | None, source: str | None, **others: Any) -> None:
        command(asker=Asker(user, role, source), **others)

    return as_asker


def with_question(command: Command) -> Command:
    """Gives the command `question`."""

    @click.argument("sql")
    @click.option("--param", multiple=True, metavar="VALUE", help="The value of $1; repeat for $2 and on.")
    @click.option("--spend", metavar="N", help="For statistics: pay N ordinary queries, for less noise.")
    @wraps(command)
    def asking(sql: str, param: tuple[str, ...], spend: str | None, **others: Any) -> None:
        try:
            text = sys.stdin.buffer.read().decode("utf-8-sig") if sql == "-" else sql
            "".join([text, *param]).encode()
        except UnicodeError:
            raise click.UsageError("The SQL and its parameters must be UTF-8 text.") from None
        command(question=Question(text, param, spend), **others)

    return asking


def _users(policy: Policy) -> str:
    names = sorted(policy.users)
    return f"The policy's users: {', '.join(names[:20]) or 'none'}{', ...' * (len(names) > 20)}."
