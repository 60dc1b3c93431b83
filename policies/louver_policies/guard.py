"""Reads the guard's settings: who may connect, whom to tell, and which rows are decoys."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

from louver_policies import quantities
from louver_policies.nodes import Node
from louver_policies.variables import secret

Networks = tuple[IPv4Network | IPv6Network, ...]


@dataclass(frozen=True)
class GuardSettings:
    """`allow` is None where any address may connect. `url` is the webhook's. Times are in seconds."""

    allow: Networks | None = None
    deny: Networks = ()
    trusted_proxies: Networks = ()
    url: str | None = field(default=None, repr=False)
    slow_for: float = 600.0
    block_for: float = 900.0


def read_guard(entries: Mapping[str, Node]) -> GuardSettings:
    given: dict[str, Any] = {}
    for key, node in entries.items():
        match node.beside(key).one_of(
            ("allow", "deny", "trusted_proxies", "webhook", "slow_for", "block_for"), "key"
        ):
            case "webhook":
                given["url"] = secret(node, "the webhook's URL")
                if not given["url"].startswith(("http://", "https://")):
                    node.fail("the webhook's URL must begin with https:// or http://")
            case "slow_for" | "block_for":
                given[key] = float(quantities.duration(node, key))
            case "allow" | "deny" | "trusted_proxies":
                given[key] = _networks(node)
    return GuardSettings(**given)


def read_decoys(node: Node, columns: Collection[str]) -> dict[str, tuple[str, ...]]:
    """For each column, the values that mark a row as a decoy."""
    return {
        column: values
        for column, entry in node.entries().items()
        if entry.beside(column).one_of(columns, "column")
        and (values := tuple(item.text("a value") for item in entry.items()))
    }


def _networks(node: Node) -> Networks:
    networks = []
    for item in node.items():
        try:
            networks.append(ip_network(item.name("an address or a network")))
        except ValueError:
            item.fail(f'"{item.value}" is not an address or a network, such as 192.0.2.7 or 10.0.0.0/8')
    return tuple(networks)
