"""Reads users. In a policy that loads, an API key names exactly one of them."""

from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, timedelta

from louver_policies.model import User
from louver_policies.nodes import Node
from louver_policies.oidc import check_attribute_name
from louver_policies.variables import secret


def read_users(entries: Mapping[str, Node], roles: Collection[str]) -> dict[str, User]:
    users = {name: _user(name, node, roles) for name, node in entries.items()}
    owners: dict[str, str] = {}
    for user in users.values():
        if user.api_key and (owner := owners.setdefault(user.api_key, user.name)) != user.name:
            entries[user.name].fail(f"{user.name} and {owner} have the same API key; give each their own")
    return users


def _user(name: str, node: Node, roles: Collection[str]) -> User:
    fields = node.fields("roles", "attributes", "api_key", "acts_for", "until", "administrator")
    acts_for = tuple(fields.get("acts_for").each_of(roles, "role"))
    administrator = fields.get("administrator", "false").one_of(("true", "false"), "value") == "true"
    held = fields.get("roles") if acts_for or administrator else fields["roles"]
    if not (held.items() or acts_for or administrator):
        held.fail(f"{name} needs at least one role")
    return User(
        name,
        tuple(held.each_of(roles, "role")),
        {key: _attribute(key, entry) for key, entry in fields.get("attributes").entries().items()},
        secret(fields["api_key"], "the user's API key") if "api_key" in fields else None,
        node.place,
        acts_for,
        _end(fields["until"]) if "until" in fields else None,
        administrator,
    )


def end_of(text: str) -> datetime:
    """A date lasts to its end. A time with no zone is in UTC, as a date is. Raises `ValueError`."""
    moment = datetime.fromisoformat(text)
    if len(text) <= len("2027-06-30") and moment.date() < date.max:
        moment += timedelta(days=1)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _end(node: Node) -> datetime | None:
    try:
        return end_of(node.name("a date"))
    except ValueError:
        node.fail("until must be a date such as 2027-06-30, or a time such as 2027-06-30T18:00+02:00")
        return None


def _attribute(name: str, node: Node) -> str | tuple[str, ...]:
    check_attribute_name(name, node)
    if isinstance(node.value, list):
        return tuple(item.text("a value") for item in node.value)
    return node.text("a value or a list of values")
