"""What a source's URL says, read by libpq and completed from its PG* variables.

An option that would change where or how safely we connect is either honoured or refused, never ignored.
"""

import os
import ssl
from collections.abc import Mapping
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Final, NamedTuple

from psycopg import ProgrammingError, pq
from psycopg.conninfo import conninfo_to_dict

from louver_connectors.store import Unreachable

_CONNECT_TIMEOUT: Final = 4.0
_HONOURED: Final = {
    *("host", "hostaddr", "port", "user", "password", "dbname", "options", "connect_timeout"),
    *("application_name", "sslrootcert", "sslcrl", "sslcert", "sslkey", "sslpassword"),
}
_HARMLESS: Final = {
    *("client_encoding", "fallback_application_name", "tcp_user_timeout", "sslcompression"),
    *("krbsrvname", "gsslib", "gssdelegation"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
}
_CHOICES: Final = {
    "sslmode": ("disable", "allow", "prefer", "require", "verify-ca", "verify-full"),
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "target_session_attrs": ("any",),
    "load_balance_hosts": ("disable",),
    "sslnegotiation": ("postgres",),
    "sslsni": ("1",),
    "ssl_min_protocol_version": ("TLSv1", "TLSv1.1", "TLSv1.2"),
}
_SOCKET_FOLDERS: Final = ("/var/run/postgresql", "/tmp")


class Host(NamedTuple):
    """`name` is what a certificate must say, and `route` what is dialled: an address or a socket's folder."""

    name: str
    route: str
    port: int


class Address:
    def __init__(self, url: str) -> None:
        defaults = {
            item.keyword.decode(): item.val.decode() for item in pq.Conninfo.get_defaults() if item.val
        }
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items() if value}
            self._options = options = defaults | given
            self.hosts = _hosts(options)
            self.timeout = max(float(options.get("connect_timeout", 0)), 0) or _CONNECT_TIMEOUT
        except (ProgrammingError, ValueError):
            # libpq's message may quote the password.
            raise Unreachable(
                "the URL is not a valid PostgreSQL URL: check its options, and percent-encode the password"
            ) from None
        for key, value in options.items():
            if key in _CHOICES and value not in _CHOICES[key]:
                raise Unreachable(f"the URL's {key} must be one of: {', '.join(_CHOICES[key])}")
            if key not in _CHOICES and key not in _HONOURED | _HARMLESS:
                raise Unreachable(f"the connection option {key} is not supported")
        self.user, self.password = options.get("user", ""), options.get("password")
        self.sslmode = "verify-full" if options.get("sslrootcert") == "system" else options["sslmode"]
        self.channel_binding = options.get("channel_binding", "disable")
        self.startup = {
            "user": self.user,
            "database": options.get("dbname", self.user),
            "application_name": options.get("application_name", "louver"),
            "client_encoding": "UTF8",
        } | ({"options": options["options"]} if "options" in options else {})

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """As in libpq, the server is verified whenever there is a root certificate. Reads files."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.sslmode == "verify-full"
        authority = self._file("sslrootcert", "root.crt")
        try:
            if authority and authority != "system":
                context.load_verify_locations(authority)
            elif authority or context.check_hostname:
                context.load_default_certs()
            elif self.sslmode == "verify-ca":
                raise Unreachable("sslmode=verify-ca needs sslrootcert in the URL")
            else:
                context.verify_mode = ssl.CERT_NONE
            if revoked := self._file("sslcrl", "root.crl"):
                context.load_verify_locations(revoked)
                context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
            if certificate := self._file("sslcert", "postgresql.crt"):
                key = self._file("sslkey", "postgresql.key")
                context.load_cert_chain(certificate, key, self._options.get("sslpassword", ""))
        except OSError as error:
            raise Unreachable(
                f"cannot load sslrootcert, sslcrl, sslcert or sslkey: {error.strerror}"
            ) from None
        return context

    def _file(self, option: str, usual_name: str) -> str | None:
        usual = os.path.expanduser(f"~/.postgresql/{usual_name}")  # noqa: PTH111
        return self._options.get(option) or (usual if os.access(usual, os.F_OK) else None)


def _hosts(options: Mapping[str, str]) -> list[Host]:
    names, routes, ports = (options.get(key, "").split(",") for key in ("host", "hostaddr", "port"))
    hosts = []
    for name, route, number in zip_longest(names, routes, ports, fillvalue=""):
        port = int((number if len(ports) > 1 else ports[0]) or 5432)
        if not 0 < port < 65536:
            raise ValueError("no such port")
        sockets = (folder for folder in _SOCKET_FOLDERS if Path(folder, f".s.PGSQL.{port}").exists())
        route = route or name or next(sockets, _SOCKET_FOLDERS[0])
        hosts.append(Host(name or route, route, port))
    return hosts
