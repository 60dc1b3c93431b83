"""The one way from a request to data, shared by every door."""

from louver.pipeline.gateway import Gateway
from louver.pipeline.session import Prepared, Session

__all__ = ["Gateway", "Prepared", "Session"]
