"""Reads MySQL and MariaDB through read-only sessions whose settings do not depend on the server's.

The connection's collation compares bytes and pads nothing, which the dialect relies on. These engines
answer some failures with a wrong value and a warning; here that ends the result in an error.
"""

import re
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final

import pymysql
from pymysql.cursors import SSCursor

from louver_connectors.addresses import CONNECT_SECONDS, Address, read_address
from louver_connectors.catalog import Catalog
from louver_connectors.conditions import failure
from louver_connectors.drivers import DriverStore
from louver_connectors.mysql.catalog import Rows, read_catalog
from louver_connectors.pool import Crowded
from louver_connectors.rows import batches
from louver_connectors.store import Batch, Layout, QueryFailed, Store, StoreQuery, Unreachable

_SETTINGS: Final = """
    SET sql_mode = 'NO_UNSIGNED_SUBTRACTION', time_zone = '+00:00', lc_messages = 'en_US',
    sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, div_precision_increment = 30,
    group_concat_max_len = 1073741823, max_sort_length = 16384,
    sort_buffer_size = 8388608, net_write_timeout = 86400,
    sql_notes = 0, max_error_count = 1024"""

# The oldest release of each that has all that the dialect writes, and its own settings. The plans that
# are turned off take values that a column's collation calls equal to be the same in every way, and
# both engines can lose the very comparison of an IN whose subquery they materialize.
_FLAVOURS: Final = {
    "MariaDB": (
        (10, 6, 0),
        "collation_connection = utf8mb4_nopad_bin, join_cache_level = 4,"
        " optimizer_switch = 'subquery_cache=off,exists_to_in=off,loosescan=off,materialization=off'",
    ),
    "MySQL": (
        (8, 0, 31),
        "collation_connection = utf8mb4_0900_bin, optimizer_switch = 'loosescan=off,materialization=off'",
    ),
}

_SQLSTATES: Final = {
    1037: "53200",
    1038: "53200",
    1054: "42703",
    1114: "53100",
    1116: "54000",
    1142: "42501",
    1143: "42501",
    1146: "42P01",
    1153: "54000",
    1205: "55P03",
    1235: "0A000",
    1242: "21000",
    1317: "57014",
    1436: "54001",
    1473: "54001",
    1690: "22003",
    1792: "25006",
    1969: "57014",
    3024: "57014",
    3636: "54001",
}
# Warnings that mean a value was cut, dropped or replaced.
_SPOILING: Final = {
    1260: "54000",
    1264: "22003",
    1301: "54000",
    1441: "22008",
    1916: "22003",
    1931: "54001",
}
_LOST: Final = frozenset({1053, 1927, 4031})
_CROWDED: Final = frozenset({1040, 1203, 1226})
_REFUSALS: Final = {
    1044: "the login may not read that database",
    1045: "the store refused the user or password",
    1049: "the database does not exist",
    1698: "the store refused the user or password",
    3159: "the store requires TLS",
}


def tls_of(address: Address) -> dict[str, Any]:
    """The modes are libpq's. Naming an authority makes verification the default."""
    options = address.options
    default = "verify-full" if "sslrootcert" in options else "require" if "sslcert" in options else "prefer"
    modes = dict.fromkeys((default, "disable", "prefer", "require", "verify-ca", "verify-full"))
    mode = address.choice("sslmode", *modes)
    if mode in ("disable", "prefer"):
        return {"ssl_disabled": mode == "disable"}
    try:
        context = ssl.create_default_context(cafile=options.get("sslrootcert"))
        if "sslcert" in options:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"))
    except OSError as error:
        raise Unreachable(f"a certificate or key that the URL names cannot be read: {error}") from None
    context.check_hostname = mode == "verify-full"
    if mode == "require" and "sslrootcert" not in options:
        context.verify_mode = ssl.CERT_NONE
    return {"ssl": context}


class _Session:
    def __init__(self, address: Address, tls: dict[str, Any], booleans: bool) -> None:
        self._address, self._tls, self._booleans = address, tls, booleans
        self._link, self._socket = self._connect()
        try:
            self._set_up()
        except (QueryFailed, Unreachable) as error:
            self.close()
            reason = error.message if isinstance(error, QueryFailed) else error
            raise Unreachable(f"the session could not be set up: {reason}") from None

    def _connect(self) -> tuple["pymysql.Connection[Any]", socket.socket]:
        """Also gives a handle on the socket, which outlives the driver's wrapping of it in TLS."""
        address = self._address
        link = pymysql.Connection(
            host=address.host,
            user=address.user,
            password=address.password.encode(),
            database=address.path[0],
            conv={},
            autocommit=True,
            read_timeout=CONNECT_SECONDS,
            defer_connect=True,
            **self._tls,
        )
        try:
            with socket.create_connection((address.host, address.port or 3306), CONNECT_SECONDS) as handle:
                handle.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                handle.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                link.connect(handle.dup())
                return link, handle.dup()
        except (OSError, RuntimeError, pymysql.Error) as error:
            code = error.args[0] if isinstance(error, pymysql.Error) else None
            if code in _CROWDED:
                raise Crowded("the store takes no more connections") from None
            cause = _REFUSALS.get(code or 0, str(getattr(error, "original_exception", error)))
            raise Unreachable(f"could not connect to the store: {cause}") from None

    def _set_up(self) -> None:
        ((self._version, self._number),) = self._ask("SELECT version(), connection_id()")
        flavour = "MariaDB" if "MariaDB" in self._version else "MySQL"
        oldest, settings = _FLAVOURS[flavour]
        if tuple(map(int, re.findall(r"\d+", self._version)[:3])) < oldest:
            raise Unreachable(f"{flavour} {'.'.join(map(str, oldest))} or newer is needed")
        self._ask(f"{_SETTINGS}, {settings}")
        self._ask("SET SESSION TRANSACTION READ ONLY")
        # The driver has one timeout for logging in and for queries; those have the cursor's.
        self._link._read_timeout = None  # type: ignore[attr-defined]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except pymysql.Error as error:
            code, message = (*error.args, "")[:2]
            if not isinstance(code, int) or code in _LOST or 2000 <= code < 3000 or not self._link.open:
                raise Unreachable("the connection to the store was lost") from None
            raise failure(_SQLSTATES.get(code, "58000"), message) from None
        except UnicodeDecodeError:
            raise Unreachable("the store sent text that is not UTF-8") from None

    def _ask(self, sql: str, name: str | None = None) -> Rows:
        with self._errors(), self._link.cursor() as cursor:
            cursor.execute(sql if name is None else sql % f"_utf8mb4 X'{name.encode().hex()}'")
            rows = cursor.fetchall()
        return [[value.decode() if isinstance(value, bytes) else value for value in row] for row in rows]

    def catalog(self) -> Catalog:
        schemas = list(dict.fromkeys(self._address.path + self._address.schemas))
        return read_catalog(self._ask, schemas, self._booleans, self._version)

    def run(self, query: StoreQuery, constants: Sequence[str | None], layout: Layout) -> Iterator[Batch]:
        cursor = self._link.cursor(SSCursor)

        def fetch(size: int) -> Rows:
            rows: Rows = cursor.fetchmany(size)
            if len(rows) < size and cursor.warning_count:
                self._heed_warnings()
            return rows

        try:
            with self._errors():
                cursor.execute(query.filled(constants))
                yield from batches(fetch, layout)
        finally:
            # Left alone, the driver would read an abandoned result to its end.
            result = cursor._result  # type: ignore[attr-defined]
            if result and result.unbuffered_active:
                result.unbuffered_active = False
                self.close()
            cursor.connection = None  # type: ignore[assignment]

    def _heed_warnings(self) -> None:
        for _, code, _ in self._ask("SHOW WARNINGS"):
            if sqlstate := _SPOILING.get(int(code)):
                raise failure(sqlstate)

    def interrupt(self) -> None:
        """Stops the server's work, and ends the wait for it even if the server no longer answers."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        link, handle = self._connect()
        with link, handle:
            link.query(f"KILL {int(self._number)}")

    def close(self) -> None:
        with self._socket, suppress(pymysql.Error):
            self._link.close()


def open_store(url: str, *, connections: int, spill: Path) -> Store:
    address = read_address(url, "mysql://USER:PASSWORD@HOST:PORT/DATABASE", [1], ["tinyint1"])
    tls, booleans = tls_of(address), address.choice("tinyint1", "boolean", "smallint") == "boolean"
    return DriverStore("mysql", lambda: _Session(address, tls, booleans), connections)
