"""Warnings about what roles, users and budgets allow only together. None stops a policy from loading."""

from collections.abc import Iterable, Iterator, Mapping

from louver_policies.model import Role, User
from louver_policies.problems import Problem, some_of


def unbounded(roles: Iterable[Role]) -> Iterator[Problem]:
    """Warns of each budget that does not bound what a joint source's other parties learn."""
    for role in roles:
        for grants in role.statistics.values():
            if grants.source.joint and role.budget and role.budget.all_users_epsilon is None:
                yield Problem(
                    grants.source.place,
                    f"a party sees the answers to all users, so budget {role.budget.name} needs "
                    "all_users_epsilon to bound what it learns",
                )


def overlaps(users: Iterable[User], roles: Mapping[str, Role]) -> Iterator[Problem]:
    """Warns of each user who can read as rows what statistics would keep from them."""
    both: dict[tuple[str, str], str] = {}
    for user in users:
        held = [roles[name] for name in user.roles]
        for reader, counter in ((reader, counter) for reader in held for counter in held if counter.budget):
            if (pair := (reader.name, counter.name)) not in both:
                both[pair] = some_of(
                    f"{source}.{name}"
                    for source, counted in counter.statistics.items()
                    for name in reader.tables.get(source, ())
                    if name in counted and counted.source.tables[name].kinds
                )
            if both[pair]:
                yield Problem(
                    user.place,
                    f"{user.name} has both row access (as {reader.name}) and statistics (as {counter.name}) "
                    f"on {both[pair]}; the budget's guarantee does not cover what they read as rows",
                )
