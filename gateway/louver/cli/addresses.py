"""Where a door listens, and whether that is safe without TLS."""

import ipaddress
import re
import socket
import ssl
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import click


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback


SQL_ADDRESS, HTTP_ADDRESS = Address("127.0.0.1", 6543), Address("127.0.0.1", 8400)


def read_address(text: str) -> Address:
    """A name is resolved here, once, so that the address that is checked is the one that is bound."""
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise click.BadParameter(f'"{text}" is not HOST:PORT, such as 127.0.0.1:8400 or [::1]:8400')
    try:
        found = socket.getaddrinfo(match[1] or match[2], None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise click.BadParameter(f'the host in "{text}" is not known') from None
    # Clients fall back from IPv6 to IPv4 more surely than the other way.
    *_, (host, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return Address(str(host), int(match[3]))


def tls_for(
    addresses: Iterable[Address], tls_cert: Path | None, tls_key: Path | None, tls_in_front: bool
) -> ssl.SSLContext | None:
    """Refuses an address that other machines could reach in clear."""
    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    tls = tls_context(tls_cert, tls_key) if tls_cert else None
    for address in addresses:
        if not (address.is_loopback or tls or tls_in_front):
            raise click.UsageError(
                f"Other machines can reach {address}, so it needs TLS: give --tls-cert and --tls-key, "
                "or --tls-in-front if a proxy ends TLS."
            )
    return tls


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    def refuse_passphrase() -> str:
        raise click.UsageError("The TLS key has a passphrase; give Louver a copy without one.")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except OSError as error:
        mismatch = getattr(error, "reason", None) == "KEY_VALUES_MISMATCH"
        cause = (
            "the key is not the certificate's" if mismatch else "it needs a PEM certificate and its PEM key"
        )
        raise click.UsageError(f"TLS cannot be set up: {cause}.") from None
    return context
