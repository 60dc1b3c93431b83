"""Reads Trino over its HTTP protocol, one page of rows at a time, in UTC.

Trino has no read-only session, but no statement that begins as a query can write, and no other is sent.
"""

import re
from base64 import b64decode
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Final

import requests
from trino.auth import BasicAuthentication
from trino.client import ClientSession, TrinoRequest
from trino.exceptions import Error, HttpError, TrinoQueryError

from louver_connectors.addresses import CONNECT_SECONDS, Address, read_address
from louver_connectors.catalog import Catalog
from louver_connectors.conditions import failure
from louver_connectors.drivers import DriverStore
from louver_connectors.rows import batch_of
from louver_connectors.store import Batch, Layout, Store, StoreQuery, Unreachable, canceled
from louver_connectors.trino.catalog import read_catalog

# A coordinator answers each poll within about a second, with rows or without.
_POLL_SECONDS: Final = 30

_QUERY: Final = re.compile(r"[(\s]*(SELECT|WITH)\b", re.IGNORECASE)

_SQLSTATES: Final = {
    "ADMINISTRATIVELY_KILLED": "57014",
    "COLUMN_NOT_FOUND": "42703",
    "COMPILER_ERROR": "54001",
    "DIVISION_BY_ZERO": "22012",
    "EXCEEDED_TIME_LIMIT": "57014",
    "INVALID_CAST_ARGUMENT": "22003",
    "INVALID_FUNCTION_ARGUMENT": "22023",
    "NOT_SUPPORTED": "0A000",
    "NUMERIC_VALUE_OUT_OF_RANGE": "22003",
    "PERMISSION_DENIED": "42501",
    "QUERY_TEXT_TOO_LARGE": "54000",
    "SUBQUERY_MULTIPLE_ROWS": "21000",
    "TABLE_NOT_FOUND": "42P01",
    "USER_CANCELED": "57014",
}
_UNREACHABLE: Final = {
    "CATALOG_NOT_FOUND": "the catalog does not exist",
    "NO_NODES_AVAILABLE": "the cluster has no workers",
    "PAGE_TRANSPORT_TIMEOUT": "a worker of the cluster stopped answering",
    "REMOTE_HOST_GONE": "a worker of the cluster stopped answering",
    "SERVER_SHUTTING_DOWN": "the store is shutting down",
    "SERVER_STARTING_UP": "the store is starting",
    "TOO_MANY_REQUESTS_FAILED": "a worker of the cluster stopped answering",
}


def _failure(error: TrinoQueryError) -> Exception:
    name = error.error_name or ""
    if name in _UNREACHABLE:
        return Unreachable(_UNREACHABLE[name])
    otherwise = "53000" if error.error_type == "INSUFFICIENT_RESOURCES" else "58000"
    return failure(_SQLSTATES.get(name, otherwise), error.message)


def _root(error: BaseException) -> BaseException:
    """The library's own errors repeat the whole URL."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error


class _Client:
    def __init__(self, address: Address, secure: bool) -> None:
        self._address, self._interrupted = address, False
        self._http = requests.Session()
        # Neither a proxy, a login nor an authority comes from the environment.
        self._http.trust_env = False
        self._http.verify = address.options.get("sslrootcert", True)
        if secure:
            # The store names the address of each next page, which must not lead out of TLS.
            del self._http.adapters["http://"]
        if certificate := address.options.get("sslcert"):
            self._http.cert = (certificate, address.options.get("sslkey", certificate))
        self._request = TrinoRequest(
            address.host,
            address.port or (443 if secure else 8080),
            ClientSession(address.user, catalog=address.path[0], source="louver", timezone="UTC"),
            self._http,
            "https" if secure else "http",
            BasicAuthentication(address.user, address.password) if address.password else None,
            request_timeout=(CONNECT_SECONDS, _POLL_SECONDS),
        )

    def _pages(self, sql: str) -> Generator[list[list[Any]], None, None]:
        if not _QUERY.match(sql):
            raise failure("25006")
        request, following = self._request, None
        try:
            response = request.post(sql)
            while True:
                if not response.ok:
                    refused = response.status_code in (401, 403)
                    cause = "refused the login" if refused else f"answered with HTTP {response.status_code}"
                    raise Unreachable(f"the store {cause}")
                status = request.process(response)
                following = status.next_uri
                if not following and status.stats["state"] != "FINISHED":
                    raise Unreachable("the store ended a query that had not finished")
                if status.rows:
                    yield status.rows  # type: ignore[misc]
                if not following:
                    return
                if self._interrupted:
                    raise canceled()
                response = request.get(following)
        except TrinoQueryError as error:
            following = None
            raise _failure(error) from None
        except requests.exceptions.InvalidSchema:
            raise Unreachable(
                "the store offers its rows without TLS: behind a proxy, set http-server.process-forwarded"
            ) from None
        except OSError as error:
            raise Unreachable(f"could not reach the store: {_root(error)}") from None
        except (Error, HttpError, ValueError, KeyError):
            raise Unreachable("the store's answer is not in Trino's protocol") from None
        finally:
            if following:
                with suppress(OSError):
                    self._http.delete(following, timeout=CONNECT_SECONDS)

    def catalog(self) -> Catalog:
        name, *schemas = self._address.path + self._address.schemas
        return read_catalog(lambda sql: [row for page in self._pages(sql) for row in page], name, schemas)

    def run(self, query: StoreQuery, constants: Sequence[str | None], layout: Layout) -> Iterator[Batch]:
        encoded = [position for position, type in enumerate(layout.types) if type.name == "bytea"]
        with closing(self._pages(query.filled(constants))) as pages:
            for rows in pages:
                for position in encoded:
                    for row in rows:
                        row[position] = row[position] and b64decode(row[position])
                yield batch_of(rows, layout)

    def interrupt(self) -> None:
        self._interrupted = True

    def close(self) -> None:
        self._http.close()


def open_store(url: str, *, connections: int, spill: Path) -> Store:
    address = read_address(url, "trino://USER:PASSWORD@HOST:PORT/CATALOG/SCHEMA", [1, 2])
    needs_tls = address.password or address.options.keys() & {"sslrootcert", "sslcert"}
    modes = (
        ("verify-full", "disable") if needs_tls or address.port in (443, 8443) else ("disable", "verify-full")
    )
    secure = address.choice("sslmode", *modes) != "disable"
    if needs_tls and not secure:
        raise Unreachable("Trino takes a password or a certificate only over TLS: remove sslmode=disable")
    return DriverStore("trino", lambda: _Client(address, secure), connections)
