"""Reads users. In a policy that loads, an API key names exactly one of them."""

from collections.abc import Collection, Mapping

from louver_policies.model import User
from louver_policies.nodes import Node
from louver_policies.variables import secret


def read_users(entries: Mapping[str, Node], roles: Collection[str]) -> dict[str, User]:
    users = {name: _user(name, node, roles) for name, node in entries.items()}
    owners: dict[str, str] = {}
    for user in users.values():
        if user.api_key and (owner := owners.setdefault(user.api_key, user.name)) != user.name:
            entries[user.name].fail(f"{user.name} and {owner} have the same API key; give each their own")
    return users


def _user(name: str, node: Node, roles: Collection[str]) -> User:
    fields = node.fields("roles", "attributes", "api_key", unavailable=("acts_for", "until"))
    held = fields["roles"]
    if not held.items():
        held.fail(f"{name} needs at least one role")
    return User(
        name,
        tuple(held.each_of(roles, "role")),
        {key: _attribute(key, entry) for key, entry in fields.get("attributes").entries().items()},
        secret(fields["api_key"], "the user's API key") if "api_key" in fields else None,
        node.place,
    )


def _attribute(name: str, node: Node) -> str | tuple[str, ...]:
    if name == "user":
        node.fail(":user is always the user's name; call this attribute something else")
    elif not name.isidentifier():
        node.fail(f'a filter cannot name the attribute "{name}"; use letters, digits and underscores')
    if isinstance(node.value, list):
        return tuple(item.text("a value") for item in node.value)
    return node.text("a value or a list of values")
