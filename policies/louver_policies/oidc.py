"""Reads single sign-on: whose tokens are accepted, and what their claims stand for."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from louver_policies.nodes import Node
from louver_policies.variables import secret

_KEYS = (
    "issuer", "audience", "jwks_uri", "user_claim", "roles_claim", "roles", "attributes", "require",
    "administrators",
)  # fmt: skip


@dataclass(frozen=True)
class Oidc:
    """`roles` gives, for each role that a token can have, the values of `roles_claim` that grant it.

    `attributes` gives each attribute's claim. Each claim in `require` must hold one of its values.
    """

    issuer: str
    audiences: frozenset[str]
    jwks_uri: str | None
    user_claim: str
    roles_claim: str
    roles: Mapping[str, frozenset[str]]
    attributes: Mapping[str, str]
    require: Mapping[str, frozenset[str]]
    administrators: frozenset[str]


def read_oidc(entries: dict[str, Node], roles: Collection[str]) -> Oidc | None:
    if not entries:
        return None
    section = next(iter(entries.values())).beside(None)
    section.value = entries
    fields = section.fields(*_KEYS)
    granted = {role: frozenset({role}) for role in roles}
    if "roles" in fields:
        listed = fields["roles"]
        if not isinstance(listed.value, dict):
            granted = {role: granted[role] for role in listed.each_of(roles, "role")}
        else:
            known = (item for item in listed.value.items() if item[1].beside(item[0]).one_of(roles, "role"))
            granted = {role: _values(node, "a value of the roles claim") for role, node in known}
    required = fields.get("require").entries()
    return Oidc(
        _address(fields["issuer"], "the provider's issuer URL"),
        _values(fields["audience"], "the audience of the gateway's tokens"),
        _address(fields["jwks_uri"], "the URL of the provider's keys") if "jwks_uri" in fields else None,
        fields.get("user_claim", "sub").name("a claim"),
        fields.get("roles_claim", "roles").name("a claim"),
        granted,
        _attributes(fields.get("attributes")),
        {claim: _values(node, "a value that the claim must hold") for claim, node in required.items()},
        frozenset(item.name("a user's name") for item in fields.get("administrators").items()),
    )


def is_trustworthy(url: str) -> bool:
    """Whether keys that come from there cannot have been swapped on the way."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "https":
            return bool(parts.hostname)
        host = parts.hostname or ""
        return parts.scheme == "http" and (host == "localhost" or ip_address(host).is_loopback)
    return False


def check_attribute_name(name: str, node: Node) -> None:
    if name == "user":
        node.fail(":user is always the user's name; call this attribute something else")
    elif not name.isidentifier():
        node.fail(f'a filter cannot name the attribute "{name}"; use letters, digits and underscores')


def _address(node: Node, what: str) -> str:
    url = secret(node, what)
    if not is_trustworthy(url):
        node.fail(f"{what} must start with https://, or with http:// for this machine alone")
    return url


def _values(node: Node, what: str) -> frozenset[str]:
    if not node.items():
        node.fail(f"expected {what}, but found nothing")
    return frozenset(secret(item, what) for item in node.items())


def _attributes(node: Node) -> dict[str, str]:
    listed = (
        node.value if isinstance(node.value, dict) else {item.name("a claim"): item for item in node.items()}
    )
    for name, claim in listed.items():
        check_attribute_name(name, claim)
    return {name: claim.name("a claim") for name, claim in listed.items()}
