"""Louver, a privacy gateway. Programs use `Client`; all else is reached through the `louver` command."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from louver.errors import Fault, LouverError, Refusal, Throttled

if TYPE_CHECKING:
    from louver.client import Client

__all__ = ["Client", "Fault", "LouverError", "Refusal", "Throttled"]


def __getattr__(name: str) -> Any:
    """The client loads pandas, which no command should wait for."""
    if name == "Client":
        return import_module("louver.client").Client
    raise AttributeError(f"module 'louver' has no attribute {name!r}")
