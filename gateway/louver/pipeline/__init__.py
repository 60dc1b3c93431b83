"""The one way from a request to data, shared by every door.

Its classes load on first use, so that a command can use one of its modules without the SQL planner.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway
    from louver.pipeline.session import Prepared, Session

__all__ = ["Gateway", "Prepared", "Session"]

_MODULES = {"Gateway": "gateway", "Prepared": "session", "Session": "session"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
