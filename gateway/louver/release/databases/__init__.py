"""A new database as the target of a copy. It is never a source, and gets the whole copy or none."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Final

from louver.errors import BAD_VALUE, Refusal
from louver.extras import need
from louver.release.databases.building import Database
from louver.release.delivery import Delivery
from louver_connectors.store import DialectName

_CONNECTORS: Final[dict[str, DialectName]] = {
    "postgresql://": "postgres",
    "postgres://": "postgres",
    "mysql://": "mysql",
    "mariadb://": "mysql",
    ".duckdb": "duckdb",
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
}


def connector_for(out: str) -> DialectName | None:
    """The kind of database that `--out` names, or None if it names a folder."""
    scheme, is_url, _ = out.partition("://")
    connector = _CONNECTORS.get(scheme + is_url if is_url else Path(out).suffix.lower())
    if is_url and connector is None:
        raise Refusal(
            BAD_VALUE, "--out must be a folder, a .duckdb or .sqlite file, or a postgresql:// or mysql:// URL"
        )
    return connector


@contextmanager
def new_database(
    connector: DialectName, delivery: Delivery, sources: Sequence[str], dialect: DialectName
) -> Iterator[Database]:
    """`sources` are the policy's URLs, and `dialect` is that of the one that is copied."""
    if connector == "mysql":
        need("mysql", "pymysql")
    alike = [url for url in sources if _CONNECTORS.get(f"{url.partition('://')[0]}://") == connector]
    with import_module(f"{__name__}.{connector}").opened(delivery, alike) as database:
        database.native = dialect == connector
        yield database
