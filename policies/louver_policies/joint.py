"""Reads a source's `joint`: the gateways that answer for it together, and what they may ask of this one.

In a policy that loads, each party has a certificate of its own, and each other party a user to act as.
"""

import re
import ssl
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from louver_policies import quantities
from louver_policies.nodes import Node
from louver_policies.reading import Unreadable
from louver_policies.variables import secret

FEWEST_PARTIES: Final = 3
MOST_PARTIES: Final = 32
JOBS: Final = ("statistics", "train", "match")
_USUAL_JOBS: Final = frozenset({"statistics", "train"})
_ADDRESS: Final = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([A-Za-z0-9_.-]+)):([0-9]{1,5})")
_CERTIFICATE: Final = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Party:
    """`certificate` is in DER. What this party asks is planned, charged and recorded as by `user`."""

    name: str
    address: tuple[str, int]
    certificate: bytes = field(repr=False)
    user: str | None


@dataclass(frozen=True)
class Joint:
    """`party` is this gateway, `file` its private key, and `deadline` in seconds. `parties` are in the order
    of their names. With `separate`, nobody is at two of them. `sums` and `least_squares` name queries."""

    party: str
    parties: Mapping[str, Party]
    listen: tuple[str, int]
    file: Path
    separate: bool
    deadline: float
    jobs: frozenset[str]
    sums: Mapping[str, str]
    least_squares: Mapping[str, str]

    @property
    def overlap(self) -> int:
        """At how many parties one person may be."""
        return 1 if self.separate else len(self.parties)


def read_joint(node: Node, users: Collection[str]) -> Joint:
    fields = node.fields(
        "party", "key", "parties", "listen", "people", "deadline", "jobs", "sums", "least_squares"
    )
    listed = dict(sorted(fields["parties"].entries().items()))
    if not FEWEST_PARTIES <= len(listed) <= MOST_PARTIES:
        fields["parties"].fail(
            f"a joint source has {FEWEST_PARTIES} to {MOST_PARTIES} parties, this gateway among them"
        )
    own = fields["party"].one_of(listed, "party") or ""
    parties = {name: _party(name, entry, users, own) for name, entry in listed.items()}
    holders: dict[bytes, str] = {}
    for party in parties.values():
        if party.certificate and (first := holders.setdefault(party.certificate, party.name)) != party.name:
            listed[party.name].fail(f"{party.name} and {first} have the same certificate; each needs its own")
    address = parties[own].address if own else ("", 0)
    sums, least_squares = (
        {name: entry.name("a query") for name, entry in fields.get(key).entries().items()}
        for key in ("sums", "least_squares")
    )
    return Joint(
        own,
        parties,
        _address(fields["listen"]) if "listen" in fields else address,
        (node.folder / secret(fields["key"], "the path of this party's private key")).absolute(),
        fields.get("people", "shared").one_of(("shared", "separate"), "choice") == "separate",
        float(quantities.duration(fields.get("deadline", "60s"), "deadline")),
        frozenset(fields["jobs"].each_of(JOBS, "job")) if "jobs" in fields else _USUAL_JOBS,
        sums,
        least_squares,
    )


def _party(name: str, node: Node, users: Collection[str], own: str) -> Party:
    fields = node.fields("address", "certificate", "user")
    if name == own and "user" in fields:
        fields["user"].fail(f'{name} is this gateway, whose users ask in their own names; leave "user" out')
    user = fields["user"].one_of(users, "user") if own and name != own else None
    return Party(name, _address(fields["address"]), _certificate(fields["certificate"]), user)


def _address(node: Node) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(secret(node, "HOST:PORT"))
    if found and 0 < int(found[3]) < 65536:
        return found[1] or found[2], int(found[3])
    node.fail("an address is HOST:PORT, such as north.example.org:8500")
    return "", 0


def _certificate(node: Node) -> bytes:
    """The first in its file, which in a chain is the party's own."""
    name = node.name("the path of a PEM certificate")
    try:
        found = _CERTIFICATE.search(node.findings.reading.text(node.folder / name))
        certificate = ssl.PEM_cert_to_DER_cert(found[0] if found else "")
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificate)
    except Unreadable as error:
        node.fail(f"{name} {error}")
    except (ValueError, ssl.SSLError):
        node.fail(f"{name} holds no PEM certificate; make one with: louver joint certificate NAME")
    else:
        return certificate
    return b""
