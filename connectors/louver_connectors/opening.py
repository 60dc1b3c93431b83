"""Picks the connector for a source's URL. A connector's libraries are imported only when it is used."""

from importlib import import_module
from pathlib import Path
from typing import Final

from louver_connectors.store import Store, Unreachable

_SCHEMES: Final = {
    "postgresql": "postgres",
    "postgres": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "trino": "trino",
}
_SQLITE_SUFFIXES: Final = frozenset({".sqlite", ".sqlite3"})
_EXTRAS: Final = frozenset({"mysql", "trino"})


def open_store(url: str, *, connections: int, spill: Path) -> Store:
    """Nothing is connected to yet. Raises `Unreachable` for a URL that no installed connector reads."""
    connector = _connector(url)
    try:
        module = import_module(f"louver_connectors.{connector}.store")
    except ModuleNotFoundError as missing:
        if connector not in _EXTRAS:
            raise
        advice = f'run pip install "louver[{connector}]"'
        raise Unreachable(f"the package {missing.name} is not installed: {advice}") from None
    store: Store = module.open_store(url, connections=connections, spill=spill)
    return store


def _connector(url: str) -> str:
    scheme, is_url, _ = url.partition("://")
    if not is_url:
        return "sqlite" if Path(url).suffix.lower() in _SQLITE_SUFFIXES else "duckdb"
    if scheme not in _SCHEMES:
        raise Unreachable("the URL must begin with postgresql://, mysql:// or trino://, or be a path")
    return _SCHEMES[scheme]
